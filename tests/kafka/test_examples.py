"""Runs examples/kafka on bad records, and with a login."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.kafka.avro_clients import Registry
from tests.kafka.clients import lines, produce, read_all, unique, values
from tests.kafka_servers import DevBroker
from tests.manual import ROOT

EXAMPLES = ROOT / "examples/kafka"


@pytest.fixture
def run_example(run_config):
    def run(name, broker, registry_url, **options):
        config = (EXAMPLES / name).read_text().replace("127.0.0.1:9092", broker.address)
        return lines(run_config(config.replace("http://127.0.0.1:8081", registry_url), cwd=ROOT, **options))

    return run


def test_what_fails_at_any_step_is_a_dead_letter_with_its_bytes_intact(broker, run_example):
    with DevBroker() as server:
        registry = Registry(server.registry_url)
        run_example("avro_load.yaml", broker, registry.url)
        (good,) = values(broker, "sales")
        sale = registry.serializer("sales", registry.latest("sales-value"))
        causes = {
            b"\xff\xfe not Avro": "expected a zero byte",
            b"": "expected a zero byte",
            b'{"id": 1}': "expected a zero byte",
            good[:-1]: "field total: the data ends too soon",
            sale({"id": 1, "placed": datetime(9999, 12, 31, tzinfo=UTC), "total": Decimal(1)}): "OverflowError",
            sale({"id": 2, "placed": datetime(2030, 1, 1, tzinfo=UTC), "total": Decimal(9999999)}): "field gross",
        }
        produce(broker, "sales", [{"key": b"\xff", "value": value} for value in [*causes, None, good]])

        run_example("avro_invoices.yaml", broker, registry.url)

        invoice = {"id": 1001, "due": date(2030, 3, 2), "gross": Decimal("25.19")}
        assert [registry.deserialize("invoices", v) for v in values(broker, "invoices")] == [invoice, None, invoice]
    dead = read_all(broker, "sales-dead")
    assert [(record.key(), record.value()) for record in dead] == [(b"\xff", value) for value in causes]
    for record, cause in zip(dead, causes.values(), strict=True):
        assert cause in dict(record.headers())["error"].decode()


@pytest.mark.full
def test_the_secure_example_logs_in(apache_kafka, run_example):
    order = unique("order")
    produce(apache_kafka, "orders", [order])
    env = {
        "KAFKA_BROKERS": apache_kafka.secure_address,
        "KAFKA_CA_FILE": str(apache_kafka.ca_file),
        "KAFKA_USER": apache_kafka.username,
        "KAFKA_PASSWORD": apache_kafka.password,
    }
    assert order in run_example("secure.yaml", apache_kafka, "", env=env)
