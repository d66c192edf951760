import json
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka import avro
from confluent_kafka.avro.serializer.message_serializer import MessageSerializer
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import SerializationContext

from rp_connect.kafka import DecodeError, EasyAvroConsumer, EasyAvroProducer, ProduceError
from tests.kafka import clients
from tests.kafka_classes import peers
from tests.support import freeze, thaw


def record_of(name, **types):
    return {"type": "record", "name": name, "fields": [{"name": field, "type": of} for field, of in types.items()]}


ORDER = record_of(
    "Order",
    id="long",
    note=["null", "string"],
    raw="bytes",
    ratio="double",
    at={"type": "long", "logicalType": "timestamp-micros"},
    day={"type": "int", "logicalType": "date"},
    price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    token={"type": "string", "logicalType": "uuid"},
    items={"type": "array", "items": record_of("Item", sku="string")},
)
COUNT = record_of("Count", n="int")


def order(n):
    return {
        "id": 2**60 + n,
        "note": "é" if n % 2 else None,
        "raw": b"\xff\x00",
        "ratio": float("inf") if n % 2 else 2.0,
        "at": datetime(2024, 2, 29, 1, 2, 3, n, UTC),
        "day": date(1969, 12, 31),
        "price": Decimal("-12.30"),
        "token": UUID(int=n),
        "items": [{"sku": "a"}] * n,
    }


CASES = {
    "records": (COUNT, ORDER, [({"n": 1}, order(1)), (None, order(2)), ({"n": 3}, None)]),
    "strings": ("string", "string", [("k", "42"), ("", ""), ("null", '"é"'), (None, None)]),
    "bytes": ("bytes", "bytes", [(b"k", b"42"), (b"\xff", b"\xff")]),
    "numbers": ("long", "double", [(0, 0.0), (-(2**63), 1.5)]),
    "unions": (["long", "string"], ["null", "long", "string"], [(1, "null"), ("1", "1"), ("", 1)]),
}


@pytest.fixture
def registry(registry_url):
    return SchemaRegistryClient({"url": registry_url})


def avro_consumer(broker, topic, registry_url, group=None):
    return peers.easy_consumer(broker, topic, group, EasyAvroConsumer, schema_registry_url=registry_url)


def through(codecs, topic, records):
    contexts = [SerializationContext(topic, part) for part in ("key", "value")]
    return [tuple(code(item, on) for code, item, on in zip(codecs, r, contexts, strict=True)) for r in records]


@pytest.mark.parametrize("case", CASES)
def test_confluent_kafka_reads_what_we_write(broker, registry_url, registry, case):
    key_schema, value_schema, records = CASES[case]
    topic = broker.create_topic()
    schemas = json.dumps(value_schema), json.dumps(key_schema)
    with EasyAvroProducer(registry_url, [broker.address], topic, *schemas) as producer:
        producer.produce(records)
    assert through([AvroDeserializer(registry)] * 2, topic, peers.read_pairs(broker, topic)) == records


@pytest.mark.parametrize("case", CASES)
def test_we_read_what_confluent_kafka_writes(broker, registry_url, registry, case):
    *schemas, records = CASES[case]
    topic = broker.create_topic()
    serializers = [AvroSerializer(registry, json.dumps(schema)) for schema in schemas]
    peers.write(broker, topic, through(serializers, topic, records))
    assert peers.drain(avro_consumer(broker, topic, registry_url)) == records


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_easyavros_serialiser_writes_a_length_before_top_level_bytes_and_we_do_not(dev_broker, registry_url):
    topic = dev_broker.create_topic()
    theirs = MessageSerializer(avro.CachedSchemaRegistryClient({"url": registry_url}))
    written = theirs.encode_record_with_schema(topic, avro.loads('"bytes"'), b"abc")
    peers.write(dev_broker, topic, [(None, written)])
    with EasyAvroProducer(registry_url, [dev_broker.address], topic) as producer:
        producer.produce([(None, b"abc")])
    assert [value[5:] for _, value in peers.read_pairs(dev_broker, topic)] == [b"\x06abc", b"abc"]
    assert peers.drain(avro_consumer(dev_broker, topic, registry_url)) == [(None, b"\x06abc"), (None, b"abc")]


def test_the_latest_schema_is_used_and_a_key_schema_is_needed_only_for_a_key(dev_broker, registry_url, registry):
    topic = dev_broker.create_topic()
    with pytest.raises(ValueError, match=f"value_schema for subject {topic}-value"):
        EasyAvroProducer(registry_url, [dev_broker.address], topic)

    wider = record_of("Count", n="long")
    for schema in (COUNT, wider):
        registry.register_schema(f"{topic}-value", Schema(json.dumps(schema)))
    records = [(None, {"n": 2**40}), ("k", {"n": 2}), (None, {"n": 3})]
    with EasyAvroProducer(registry_url, [dev_broker.address], topic) as producer:
        with pytest.raises(ValueError, match=f"key_schema for subject {topic}-key"):
            producer.produce(records)
        registry.register_schema(f"{topic}-key", Schema('"string"'))
        producer.produce(records)
    assert peers.drain(avro_consumer(dev_broker, topic, registry_url)) == [records[0], *records]


def test_a_key_schema_is_not_examined_until_it_is_needed(dev_broker, registry_url):
    topic = dev_broker.create_topic()
    with EasyAvroProducer(registry_url, [dev_broker.address], topic, COUNT, key_schema="not a schema") as producer:
        producer.produce([(None, {"n": 1})])
        with pytest.raises(ValueError, match="not a valid Avro schema"):
            producer.produce([("k", {"n": 1})])


def test_a_value_that_does_not_fit_is_named_and_never_stored(dev_broker, registry_url):
    topic = dev_broker.create_topic()
    with EasyAvroProducer(registry_url, [dev_broker.address], topic, COUNT, '"long"') as producer:
        with pytest.raises(ProduceError, match=r"1-2\. Record 1: .*\bn\b") as raised:
            producer.produce([(0, {"n": 0}), (1, {"n": "one"}), ("two", {"n": 2})])
        assert "encode the key" in raised.value.causes[2]
        with pytest.raises(TypeError, match=r"record 0: .*value\['n'\]"):
            producer.produce([(0, {"n": object()})])
    assert peers.drain(avro_consumer(dev_broker, topic, registry_url)) == [(0, {"n": 0})]


def test_an_iterator_may_reuse_its_record(dev_broker, registry_url):
    def counts(value={}):  # noqa: B006
        for value["n"] in range(2000):
            yield None, value

    topic = dev_broker.create_topic()
    with EasyAvroProducer(registry_url, [dev_broker.address], topic, COUNT) as producer:
        producer.produce(counts())
    assert peers.drain(avro_consumer(dev_broker, topic, registry_url)) == [(None, {"n": n}) for n in range(2000)]


def test_an_undecodable_record_ends_the_run_uncommitted_unless_on_error_takes_it(broker, registry_url, registry):
    topic, group = broker.create_topic(), clients.unique("group")
    records = through([AvroSerializer(registry, json.dumps(COUNT))] * 2, topic, [(None, {"n": n}) for n in range(6)])
    records[2] = (None, b"plain")
    peers.write(broker, topic, records)
    consumer = avro_consumer(broker, topic, registry_url, group)
    for run in (peers.drain, list):
        with pytest.raises(DecodeError, match=f"topic {topic}, partition 0, offset 2: cannot decode the value"):
            run(consumer)
        assert clients.committed(broker, group, topic) == [2]

    calls = []
    consumer.start(
        lambda records: calls.extend((record.value()["n"], record.headers()) for record in records),
        loop=False,
        num_messages=2,
        receive_messages_in_callback=True,
        on_error=lambda error, record: calls.append((record.value(), record.error() is not None)),
    )
    assert calls == [(b"plain", True), (3, None), (4, None), (5, None)]
    assert clients.committed(broker, group, topic) == [6]


def test_a_run_that_ends_waits_for_a_slow_broker_to_commit_and_leave(dev_broker, registry_url):
    topic, group = dev_broker.create_topic(), clients.unique("group")
    with EasyAvroProducer(registry_url, dev_broker.address, topic, COUNT) as producer:
        producer.produce([(None, {"n": n}) for n in range(6)])
    thawing = threading.Timer(1, thaw, [dev_broker.process])

    def fail_at_two(key, value):
        if value["n"] == 2:
            freeze(dev_broker.process)
            thawing.start()
            raise KeyError

    with pytest.raises(KeyError):
        avro_consumer(dev_broker, topic, registry_url, group).start(fail_at_two)
    thawing.join()
    admin = dev_broker.admin()
    assert admin.describe_consumer_groups([group])[group].result(60).members == []
    assert clients.committed(dev_broker, group, topic) == [2]
