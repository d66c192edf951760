import grpc
import pytest

from rp_connect.proxy import Client
from rp_connect.proxy import kafkapixy_pb2 as pb
from tests.kafka_servers import DevBroker
from tests.proxy.support import refusal
from tests.support import wait_until

METHODS = pb.DESCRIPTOR.services_by_name["KafkaPixy"].methods


def codes_of_every_call(stub, metadata=None, **fields):
    requests = {method.name: getattr(pb, method.input_type.name)(**fields) for method in METHODS}
    return [refusal(getattr(stub, name), request, metadata=metadata)[0] for name, request in requests.items()]


def clusters(**brokers):
    return {"clusters": {name: {"seed_brokers": [broker.address]} for name, broker in brokers.items()}}


@pytest.mark.parametrize("config", [{}, {"token": "secret"}])
def test_an_open_address_is_refused(broker, run_binary, write_config, config):
    result = run_binary("proxy", "--listen=0.0.0.0:0", "--config", write_config(clusters(main=broker) | config))
    assert result.returncode == 1
    assert "not a loopback address" in result.stderr
    assert "--insecure" in result.stderr


def test_every_call_needs_the_token(broker, launch, write_config):
    token = "s3cret: #'{x}"
    proxy = launch("--config", write_config(clusters(main=broker) | {"token": "${TOKEN}"}), env={"TOKEN": token})

    for value in (None, "Bearer wrong", "Bearer ", token, f"Basic {token}"):
        assert codes_of_every_call(proxy.stub, value and [("authorization", value)]) == ["UNAUTHENTICATED"] * 8
    with Client(proxy.address, token=token) as client:
        assert client.produce(broker.create_topic(), "key", "value").offset == 0
    assert "s3cret" not in proxy.process.errors()


def test_tls_with_client_certificates(dev_broker, launch, write_config, certificate):
    (server, server_key), trusted, stranger = map(certificate, ("server", "trusted", "stranger"))
    tls = {"cert_file": str(server), "key_file": str(server_key), "client_ca_file": str(trusted[0])}
    proxy = launch("--config", write_config(clusters(main=dev_broker) | {"tls": tls}))
    topic = dev_broker.create_topic()

    def produce(*identity):
        credentials = grpc.ssl_channel_credentials(*(path.read_bytes() for path in (server, *reversed(identity))))
        with Client(proxy.address, credentials=credentials) as client:
            return client.produce(topic, None, "value")

    assert refusal(produce)[0] == "UNAVAILABLE"
    assert refusal(produce, *stranger)[0] == "UNAVAILABLE"
    assert refusal(proxy.stub.Produce, pb.ProdRq(topic=topic))[0] == "UNAVAILABLE"
    assert produce(*trusted).offset == 0


def test_requests_choose_their_cluster(dev_broker, launch, write_config):
    with DevBroker() as other:
        topic = other.create_topic()
        config = clusters(west=other, east=dev_broker)

        def has_topic(proxy, cluster):
            return topic in proxy.stub.ListTopics(pb.ListTopicRq(cluster=cluster)).topics

        proxy = launch("--config", write_config(config))
        assert [has_topic(proxy, name) for name in ("", "west", "east")] == [True, True, False]
        assert codes_of_every_call(proxy.stub, cluster="north") == ["INVALID_ARGUMENT"] * 8
        assert not has_topic(launch("--config", write_config(config | {"default_cluster": "east"})), "")


@pytest.mark.full
def test_a_cluster_behind_tls_and_sasl(apache_kafka, launch, write_config):
    def start(password):
        cluster = {
            "seed_brokers": [apache_kafka.secure_address],
            "tls": {"enabled": True, "root_cas_file": str(apache_kafka.ca_file)},
            "sasl": [{"mechanism": "SCRAM-SHA-512", "username": apache_kafka.username, "password": password}],
        }
        return launch("--config", write_config({"clusters": {"main": cluster}, "start_offset": "earliest"}))

    proxy, topic = start(apache_kafka.password), apache_kafka.create_topic()
    proxy.stub.Produce(pb.ProdRq(topic=topic, message=b"value"))
    assert proxy.reader(topic).take()[0].message == b"value"

    refused = start("not-the-password")
    assert refusal(refused.reader(topic).poll)[0] == "INTERNAL"
    wait_until(lambda: "check the sasl username and password" in refused.process.errors())
    assert "not-the-password" not in refused.process.errors()
