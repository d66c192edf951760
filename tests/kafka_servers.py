"""Kafka servers for tests and benchmarks, on loopback ports. Each is a context manager.

tests/kafka_fixtures.py wraps them for pytest.
"""

import base64
import fcntl
import shutil
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from rp_connect._binary import find_binary
from tests.support import free_port, wait_until

KAFKA_VERSION = "4.1.2"
CACHE = Path.home() / ".cache" / "rp-connect-python"
START_TIMEOUT = 180

POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
"""


def count_leaders(admin, name):
    topic = admin.list_topics(timeout=60).topics.get(name)
    return sum(partition.leader >= 0 for partition in topic.partitions.values()) if topic else 0


def make_certificate(certificate, key):
    """Write a self-signed certificate for 127.0.0.1, and its key."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)


class Broker:
    """What both brokers offer: `address` ("127.0.0.1:PORT"), `create_topic`, `start` and `stop`."""

    address: str
    process: subprocess.Popen

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def admin(self):
        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def create_topic(self, partitions=1, name=None, config=None):
        """Create a topic, by default under a new name, and return the name once every partition has a leader."""
        name = name or f"topic-{uuid.uuid4().hex[:12]}"
        admin = self.admin()
        admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[name].result(60)
        wait_until(lambda: count_leaders(admin, name) == partitions, what=f"the leaders of {name}")
        return name

    def configure_topic(self, topic, name, value):
        """Change one of a topic's settings, and return once it has taken effect."""
        admin, entry = self.admin(), ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        (change,) = admin.incremental_alter_configs(
            [ConfigResource("topic", topic, incremental_configs=[entry])]
        ).values()
        change.result(60)
        resource = ConfigResource("topic", topic)
        wait_until(lambda: admin.describe_configs([resource])[resource].result(60)[name].value == value)

    def delete_records(self, topic, before):
        """Do as retention does, in partition 0."""
        admin = self.admin()
        (deletion,) = admin.delete_records([TopicPartition(topic, 0, before)]).values()
        deletion.result(60)


class DevBroker(Broker):
    """`rp-connect-python dev-broker`. Its schema registry is at `registry_url`."""

    def start(self):
        command = [find_binary(), "dev-broker", "--port", "0", "--registry-port", "0"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().split()[1]
        self.registry_url = self.process.stdout.readline().split()[1]

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=30)


class ApacheKafka(Broker):
    """A one-node Apache Kafka. `stop` then `start`, or `restart`, keeps its ports and data.

    `secure_address` wants TLS, with the certificate in `ca_file`, and `username` and `password` by SCRAM or PLAIN.
    It also takes an unsigned JWT by OAUTHBEARER.
    """

    username = "tester"
    password = "correct-horse"

    def __init__(self, jvm_options=("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"), settings=None):
        """The default JVM options favour a quick start. Benchmarks should pass none. `settings` are the broker's."""
        self._settings = settings or {}
        self.address = f"127.0.0.1:{free_port()}"
        self.secure_address = f"127.0.0.1:{free_port()}"
        self._java = ["java", "-Xmx1g", *jvm_options, "-cp", f"{kafka_jars()}/*"]

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="kafka-"))
        self._properties = self._folder / "server.properties"
        self.ca_file = self._folder / "certificate.pem"
        self._configure()
        self._format()
        return super().__enter__()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)

    def start(self):
        log = self._folder / "kafka.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._properties], stdout=output, stderr=output
            )
        deadline = time.monotonic() + START_TIMEOUT
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-4000:]}")

    def stop(self):
        self.process.terminate()
        self.process.wait(START_TIMEOUT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def _answers(self):
        try:
            return bool(self.admin().list_topics(timeout=1).brokers)
        except KafkaException:
            return False

    def _configure(self):
        key, keystore = self._folder / "key.pem", self._folder / "keystore.pem"
        make_certificate(self.ca_file, key)
        keystore.write_text(key.read_text() + self.ca_file.read_text())

        controller = f"127.0.0.1:{free_port()}"
        listeners = f"PLAINTEXT://{self.address},SASL_SSL://{self.secure_address}"
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        plain = (
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{self.username}="{self.password}";'
        )
        oauth = (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";'
        )
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512,PLAIN,OAUTHBEARER",
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": oauth,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "log.dirs": self._folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            **self._settings,
        }
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))

    def _format(self):
        cluster_id = base64.urlsafe_b64encode(b"rp-connect-tests").decode().rstrip("=")
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={self.username},password={self.password}]" for bits in (256, 512)]
        command = [*self._java, "kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", self._properties, *users]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr


def kafka_jars():
    """Return the folder of Kafka's jars, fetching them from Maven Central the first time."""
    folder = CACHE / f"kafka-{KAFKA_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    jars = folder / "lib"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            (folder / "pom.xml").write_text(POM)
            fetch = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=partial"]
            subprocess.run(fetch, cwd=folder, check=True)
            (folder / "partial").rename(jars)
    return jars
