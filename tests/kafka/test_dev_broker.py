import socket

import pytest
import requests
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from tests.support import wait_until


def test_it_serves_the_named_topics_and_makes_others_on_demand(start_binary):
    server = start_binary("dev-broker", "--port", 0, "--registry-port", 0, "--topic", "orders:3", "--topic", "plain")
    wait_until(lambda: "registry" in server.output())
    _, address, _, registry = server.output().split()
    assert address.startswith("127.0.0.1:")
    assert registry.startswith("http://127.0.0.1:")

    producer = Producer({"bootstrap.servers": address})
    producer.produce("new", b"x")
    assert producer.flush(60) == 0
    topics = AdminClient({"bootstrap.servers": address}).list_topics(timeout=60).topics
    assert {name: len(topic.partitions) for name, topic in topics.items()} == {"orders": 3, "plain": 1, "new": 1}
    assert requests.get(f"{registry}/subjects", timeout=60).json() == []
    assert server.stop() == 0


@pytest.mark.parametrize("topic", ["orders:0", "orders:many", ":3"])
def test_a_wrong_topic_flag_is_named(run_binary, topic):
    result = run_binary("dev-broker", "--port", 0, "--registry-port", 0, "--topic", topic)
    assert result.returncode != 0
    assert f"--topic {topic}" in result.stderr


@pytest.mark.parametrize(("taken", "other"), [("--port", "--registry-port"), ("--registry-port", "--port")])
def test_a_port_in_use_names_its_flag(run_binary, taken, other):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run_binary("dev-broker", taken, listener.getsockname()[1], other, 0)
    assert result.returncode != 0
    assert f"see {taken}" in result.stderr
