import base64
import json
import time
from types import SimpleNamespace

import pytest

from tests.kafka.clients import kafka_input, kafka_output, lines, log, stream
from tests.support import free_port, wait_until


def both_sides(broker, topic, **fields):
    return [
        stream({"generate": {"mapping": 'root = "hello"', "count": 1}}, output=kafka_output(broker, topic, **fields)),
        stream(kafka_input(broker, topic, **fields)),
    ]


def secure(kafka, mechanism="SCRAM-SHA-512", password=None):
    login = {"username": kafka.username, "password": password or kafka.password}
    if mechanism == "OAUTHBEARER":
        parts = [{"alg": "none"}, {"sub": kafka.username, "exp": int(time.time()) + 3600}]
        login = {
            "token": "".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts)
        }
    return {
        "seed_brokers": [kafka.secure_address],
        "tls": {"enabled": True, "root_cas_file": str(kafka.ca_file)},
        "sasl": [{"mechanism": mechanism, **login}],
    }


def test_an_unreachable_broker_is_named(start_config):
    nowhere = SimpleNamespace(address=f"127.0.0.1:{free_port()}")
    for config in both_sides(nowhere, "topic"):
        process = start_config(config)
        wait_until(lambda process=process: f"cannot connect to Kafka at {nowhere.address}" in log(process))
        assert "connection refused" in log(process)


def test_echo_hides_passwords_and_tokens(dev_broker, run_config):
    sasl = [
        {"mechanism": "PLAIN", "username": "me", "password": "hunter2"},
        {"mechanism": "OAUTHBEARER", "token": "hunter3"},
    ]
    for config in both_sides(dev_broker, "topic", sasl=sasl):
        echo = run_config(config, command="echo").stdout
        assert "OAUTHBEARER" in echo
        assert "hunter" not in echo


@pytest.mark.full
@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN", "OAUTHBEARER"])
def test_tls_and_a_login_work(apache_kafka, run_config, mechanism):
    write, read = both_sides(apache_kafka, apache_kafka.create_topic(), **secure(apache_kafka, mechanism))
    lines(run_config(write))
    assert lines(run_config(read)) == ["hello"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({}, "authentication failed"),
        ({"tls": {"enabled": True}}, "certificate signed by unknown authority"),
        ({"tls": {"enabled": False}}, "tls"),
        ({"sasl": []}, "sasl"),
    ],
)
def test_a_refused_connection_says_why_and_keeps_the_password(apache_kafka, start_config, change, complaint):
    for config in both_sides(apache_kafka, "topic", **secure(apache_kafka, password="hunter2") | change):
        process = start_config(config | {"logger": {"level": "TRACE"}})
        wait_until(lambda process=process: "Failed to connect" in log(process))
        process.kill()
        assert complaint in log(process)
        assert "hunter2" not in log(process)
