"""Runs the example on each page of docs/reference/, with what it leaves out added around it."""

import contextlib
import sqlite3

import pytest
import yaml

from tests.kafka.avro_clients import Registry, record
from tests.kafka.clients import kafka_input, lines, produce, read_all
from tests.kafka_servers import DevBroker
from tests.manual import REFERENCE_PAGES, blocks, fenced
from tests.streams.helpers import delivered
from tests.support import wait_until
from tests.terminal import readdress

QUIET = {"http": {"enabled": False}, "logger": {"file": {"path": "/dev/stderr"}}}
STANDARD = {"input": {"stdin": {}}, "output": {"stdout": {}}}
RUN = []


def example_of(name):
    page = f"docs/reference/{name}.md"
    RUN.append(page)
    return pytest.mark.parametrize("example", blocks(page, "yaml"), ids=[name])


def config(example, addresses=None, **around):
    return QUIET | STANDARD | around | yaml.safe_load(readdress(example, addresses) if addresses else example)


def test_every_example_is_run():
    assert {page: len(fenced(page)) for page in REFERENCE_PAGES if fenced(page)} == dict.fromkeys(RUN, 1)


@pytest.fixture(scope="module")
def kafka():
    """A broker for this file alone, as the examples name their topics."""
    with DevBroker() as broker:
        broker.addresses = {"localhost:9092": broker.address, "http://localhost:8081": broker.registry_url}
        yield broker


@example_of("python-input")
def test_the_generator_makes_a_message_of_each_item(example, run_config):
    assert sorted(message["n"] for message in delivered(run_config(config(example)))) == [0, 1, 2]


@example_of("python-processor")
def test_orders_are_totalled_or_dropped(example, run_config):
    orders = '{"status": "cancelled"}\n{"id": 1, "status": "paid", "items": [{"price": 2}, {"price": 3}]}\n'
    assert delivered(run_config(config(example), orders)) == [{"id": 1, "total": 5}]


@example_of("python-output")
def test_events_are_stored_in_a_new_database(example, run_config, tmp_path):
    assert lines(run_config(config(example), '{"id": 1}\n')) == []
    with contextlib.closing(sqlite3.connect(tmp_path / "events.db")) as database:
        assert database.execute("select * from event").fetchall() == [(1, b'{"id": 1}')]


@example_of("batched_lines-scanner")
def test_a_file_is_read_as_a_batch(example, run_config, tmp_path):
    (tmp_path / "orders.jsonl").write_text("1\n2\n")
    sizes = {"processors": [{"mapping": "root = [this, batch_size()]"}]}
    assert delivered(run_config(config(example, pipeline=sizes))) == [[1, 2], [2, 2]]


@example_of("redpanda-input")
def test_a_group_reads_the_orders(example, kafka, start_config):
    produce(kafka, "orders", [b"first"])
    engine = start_config(config(example, kafka.addresses))
    assert wait_until(engine.output).strip() == "first"


@example_of("redpanda-output")
def test_null_and_binary_keys_survive(example, kafka, run_config):
    topic, keys = kafka.create_topic(), [None, b"\xff"]
    produce(kafka, topic, [{"key": key, "value": b"{}"} for key in keys])
    lines(run_config(config(example, kafka.addresses, input=kafka_input(kafka, topic))))
    assert [stored.key() for stored in read_all(kafka, "invoices")] == keys


@example_of("schema_registry_decode-processor")
def test_keys_and_values_are_decoded(example, kafka, run_config):
    registry, topic = Registry(kafka.registry_url), kafka.create_topic()
    key = registry.serializer(topic, {"type": "long"}, "key")
    value = registry.serializer(topic, record("Sale", id="long"))
    produce(kafka, topic, [{"key": key(7), "value": value({"id": 1})}])
    show = {"stdout": {}, "processors": [{"mapping": "root = [@kafka_key, this]"}]}
    result = run_config(config(example, kafka.addresses, input=kafka_input(kafka, topic), output=show))
    assert delivered(result) == [[7, {"id": 1}]]


@example_of("schema_registry_encode-processor")
def test_the_latest_schema_encodes(example, kafka, run_config):
    registry = Registry(kafka.registry_url)
    registry.register("invoices-value", record("Invoice", id="long"))
    result = run_config(config(example, kafka.addresses), b'{"id": 1}\n')
    assert registry.deserialize("invoices", result.stdout.removesuffix(b"\n")) == {"id": 1}


@pytest.mark.full
@example_of("amqp_0_9-input")
def test_what_is_not_json_is_a_dead_letter(example, rabbitmq, start_config):
    queue = rabbitmq.create_queue()
    rabbitmq.publish(queue, ["not JSON", '{"id":1}'])
    engine = start_config(config(example, {"amqp://guest:guest@127.0.0.1:5672/": rabbitmq.url, "samples": queue}))
    assert [body for _, body in rabbitmq.take(f"{queue}.dead", 1)] == [b"not JSON"]
    assert wait_until(engine.output).strip() == '{"id":1}'


@pytest.mark.full
@example_of("amqp_0_9-output")
def test_a_line_is_routed_by_its_site(example, rabbitmq, run_config):
    queue = rabbitmq.create_queue()
    with rabbitmq.channel() as channel:
        channel.exchange_declare("lab", "topic", durable=True)
        channel.queue_bind(queue, "lab", "sample.north")
    lines(run_config(config(example, {"amqp://guest:guest@127.0.0.1:5672/": rabbitmq.url}), '{"site":"north"}\n'))
    ((properties, body),) = rabbitmq.take(queue, 1)
    assert (properties.content_type, body) == ("application/json", b'{"site":"north"}')
