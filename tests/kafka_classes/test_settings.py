import pytest

from rp_connect.kafka import EasyProducer, ProduceError
from tests.kafka_classes import peers

RECORDS = [(b"k", b"v" * 100)]


def test_one_dict_of_librdkafkas_settings_serves_both_sides(broker):
    conf = {
        "bootstrap.servers": f"PLAINTEXT://{broker.address}",
        "client.id": "${HOME}",
        "acks": 1,
        "compression.codec": "zstd",
        "message.max.bytes": 100_000,
        "message.timeout.ms": 60_000,
        "request.timeout.ms": "20000",
        "session.timeout.ms": 10_000,
        "fetch.max.bytes": 1_000_000,
        "fetch.wait.max.ms": 50,
        "auto.commit.interval.ms": 100,
        "isolation.level": "read_uncommitted",
        "default.topic.config": {"auto.offset.reset": "beginning"},
        "debug": "msg",
        "api.version.request": "true",
        "queue.buffering.max.messages": 5,
        "offset.store.method": "broker",
    }
    topic = broker.create_topic()
    with EasyProducer(["127.0.0.1:1"], topic, kafka_conf=conf) as producer:
        producer.produce(RECORDS)
    assert peers.drain(peers.easy_consumer(broker, topic, offset="latest", kafka_conf=conf)) == RECORDS


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ({"transactional.id": "t"}, "'transactional.id' is not supported"),
        ({"bootstrap.servers": "SSL://127.0.0.1:1"}, "given as SSL://, but .* is plaintext"),
        ({"acks": 2}, "acks: expected one of"),
        ({"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"}, "sasl.username and sasl.password"),
        (
            {"security.protocol": "SSL", "ssl.ca.location": "absent.pem"},
            "^bad config: (?!.*cache_resources).*absent.pem",
        ),
    ],
)
def test_a_bad_setting_is_refused(conf, message):
    with pytest.raises(ValueError, match=message):
        EasyProducer(["127.0.0.1:1"], "orders", kafka_conf=conf)


@pytest.mark.full
@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_tls_and_sasl(apache_kafka, mechanism, caplog):
    conf = {
        "bootstrap.servers": apache_kafka.secure_address,
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": apache_kafka.ca_file,
        "sasl.mechanisms": mechanism,
        "sasl.username": apache_kafka.username,
        "sasl.password": apache_kafka.password,
    }
    topic = apache_kafka.create_topic()
    with EasyProducer([], topic, kafka_conf=conf) as producer:
        producer.produce(RECORDS)
    assert peers.drain(peers.easy_consumer(apache_kafka, topic, kafka_conf=conf)) == RECORDS

    with (
        EasyProducer([], topic, kafka_conf=conf | {"sasl.password": "wrong-secret"}) as producer,
        pytest.raises(ProduceError, match="SASL") as raised,
    ):
        producer.produce(RECORDS, flush_timeout=5)
    assert "wrong-secret" not in f"{raised.value} {caplog.text}"
