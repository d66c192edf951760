"""A real RabbitMQ for tests and benchmarks, as a context manager. It is conda-forge's, and listens only on loopback."""

import contextlib
import os
import subprocess
import tempfile
import uuid
from pathlib import Path

import pika

from tests.conda_packages import CACHE, installation
from tests.support import Background, free_port, is_listening, wait_until

VERSION = "4.2"
START_TIMEOUT = 180


class RabbitMQ:
    """`url` is plain, and `tls_url` wants the certificate in `ca_file`. `stop` then `start` keeps ports and data."""

    username = "tester"
    password = "correct horse/@$"
    max_message_size = 6 << 20

    def __init__(self):
        self._prefix = installation(CACHE / f"rabbitmq-{VERSION}", f"rabbitmq-server={VERSION}")
        self.port, self.tls_port, self._epmd_port, self._distribution_port = (free_port() for _ in range(4))
        self.url = f"amqp://tester:correct%20horse%2F%40%24@127.0.0.1:{self.port}/"
        self.tls_url = self.url.replace("amqp:", "amqps:").replace(f":{self.port}/", f":{self.tls_port}/")

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rabbitmq-")))
            self.ca_file = self._folder / "certificate.pem"
            self._configure()
            # Left to itself, Erlang starts its port mapper as a daemon on every interface, and never stops it.
            command = [self._prefix / "bin/epmd", "-address", "127.0.0.1", "-port", str(self._epmd_port)]
            self.epmd = Background(command, self._folder / "epmd")
            cleanup.callback(self.epmd.close)
            wait_until(lambda: is_listening(self._epmd_port), what="epmd")
            self.process = None
            cleanup.callback(self.kill)
            self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start(self):
        command = [self._prefix / "lib/rabbitmq/sbin/rabbitmq-server"]
        self.process = Background(command, self._folder / "server", env=self._environment(), cwd=self._folder)
        wait_until(self._has_started, START_TIMEOUT, what="RabbitMQ to start")

    def stop(self):
        self.process.stop(timeout=START_TIMEOUT)
        self.kill()

    def kill(self):
        if self.process is not None:
            self.process.close()
            self.process = None

    @contextlib.contextmanager
    def channel(self):
        """Give a pika channel on a connection of its own."""
        with pika.BlockingConnection(pika.URLParameters(self.url)) as connection:
            yield connection.channel()

    def create_queue(self, **arguments):
        """Declare a durable queue, whose dead letters go to `<name>.dead`, and return its name."""
        name = f"queue-{uuid.uuid4().hex[:12]}"
        route = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": f"{name}.dead"}
        with self.channel() as channel:
            channel.queue_declare(f"{name}.dead", durable=True)
            channel.queue_declare(name, durable=True, arguments=route | arguments)
        return name

    def publish(self, queue, bodies, **properties):
        """Store persistent messages, and return once the broker has them on disk."""
        properties = pika.BasicProperties(delivery_mode=2, **properties)
        with self.channel() as channel:
            channel.tx_select()
            for body in bodies:
                channel.basic_publish("", queue, body, properties)
            channel.tx_commit()

    def count(self, queue):
        """Return how many messages are ready, which leaves out those that a consumer holds."""
        with self.channel() as channel:
            return channel.queue_declare(queue, passive=True).method.message_count

    def consumers(self, queue):
        with self.channel() as channel:
            return channel.queue_declare(queue, passive=True).method.consumer_count

    def take(self, queue, count=0):
        """Wait for `count` messages, then remove and return all that are ready, as (properties, body)."""
        wait_until(lambda: self.count(queue) >= count, what=f"{count} messages in {queue}")
        taken = []
        with self.channel() as channel:
            while (reply := channel.basic_get(queue, auto_ack=True))[0]:
                taken.append(reply[1:])
        return taken

    def close_connections(self):
        self._control("close_all_connections", "closed by a test")

    @contextlib.contextmanager
    def memory_alarm(self):
        """Have the broker block its publishers, as it does when it is short of memory."""
        self._control("set_vm_memory_high_watermark", "absolute", "1")
        try:
            yield
        finally:
            self._control("set_vm_memory_high_watermark", "0.6")

    def _control(self, *arguments):
        command = [self._prefix / "lib/rabbitmq/sbin/rabbitmqctl", *arguments]
        subprocess.run(command, env=self._environment(), check=True, capture_output=True, timeout=START_TIMEOUT)

    def _has_started(self):
        log = self.process.output()
        assert self.process.poll() is None, f"RabbitMQ did not start:\n{log[-4000:]}{self.process.errors()[-4000:]}"
        return "Server startup complete" in log

    def _configure(self):
        key = self._folder / "key.pem"
        request = (
            "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=rabbit -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run([*request.split(), "-keyout", key, "-out", self.ca_file], check=True, capture_output=True)
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self.port}",
            "listeners.ssl.1": f"127.0.0.1:{self.tls_port}",
            "distribution.listener.interface": "127.0.0.1",
            "ssl_options.certfile": self.ca_file,
            "ssl_options.keyfile": key,
            "ssl_options.verify": "verify_none",
            "default_user": self.username,
            "default_pass": self.password,
            "max_message_size": self.max_message_size,
            # RabbitMQ 4.3 refuses these by default.
            "deprecated_features.permit.transient_nonexcl_queues": "false",
            "deprecated_features.permit.global_qos": "false",
        }
        (self._folder / "rabbitmq.conf").write_text("".join(f"{name} = {value}\n" for name, value in settings.items()))
        (self._folder / "plugins").write_text("[].\n")

    def _environment(self):
        return {
            "PATH": f"{self._prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self._folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            # These also reach the short-lived node that RabbitMQ starts while it boots.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(self._distribution_port),
            "RABBITMQ_CONFIG_FILE": str(self._folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self._folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self._folder / "data"),
            "RABBITMQ_LOG_BASE": str(self._folder),
            "RABBITMQ_LOGS": "-",
        }
