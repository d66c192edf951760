"""RabbitSource and RabbitSink."""

import dataclasses
import json
import tracemalloc
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from rp_connect import Message, rabbit
from rp_connect.pipeline import (
    BatchStage,
    CallbackSink,
    ConfigurationError,
    IterableSource,
    MapStage,
    Pipeline,
    RabbitSink,
    RabbitSource,
    SinkError,
    SourceError,
)
from tests.rabbit import peers
from tests.rabbit.peers import SAMPLE, SAMPLE_AS_V2

pytestmark = pytest.mark.full


def collect(source, count, dead_letters=None, stages=()):
    records, pipeline = [], Pipeline("collect", source, stages)

    def keep(record):
        records.append(record)
        if len(records) == count:
            pipeline.stop()

    if dead_letters is not None:
        pipeline.set_error_strategy("dead_letter", sink=CallbackSink(dead_letters.append))
    pipeline.add_sink(CallbackSink(keep)).run_sync()
    return records


def send(records, sink):
    Pipeline("send", IterableSource(records), sinks=[sink]).run_sync()


def test_json_crosses_in_order_and_is_acknowledged(rabbitmq, queue):
    records = [{"n": n} for n in range(5000)]
    send(records, RabbitSink(rabbitmq.url, routing_key=queue))
    assert collect(RabbitSource(rabbitmq.url, queue, prefetch_count=100), 5000) == records
    assert rabbitmq.count(queue) == 0


def test_the_sink_writes_the_envelope_and_routes_by_record(rabbitmq, queue, registry_url, subject):
    queues = [queue, rabbitmq.create_queue()]
    avro = {"registry_url": registry_url, "subject": subject, "version": 1, "encoder_type": "binary", "codec": "snappy"}
    records = [Message(SAMPLE | {"id": n}, {"trace_id": n, "amqp_routing_key": "stale"}) for n in range(2)]
    send(records, RabbitSink(rabbitmq.url, "", lambda message: queues[message.value["id"]], **avro))
    for n, name in enumerate(queues):
        ((properties, body),) = rabbitmq.take(name, 1)
        assert properties.headers == peers.headers(subject, "snappy") | {"trace_id": n}
        assert peers.read("snappy", body) == [SAMPLE | {"id": n}]


def test_the_source_reads_every_form_and_dead_letters_the_rest(rabbitmq, queue, registry_url, subject):
    rabbitmq.publish(queue, [b"{}"], headers=peers.headers(subject))
    for form in peers.FORMS:
        rabbitmq.publish(queue, [peers.write(form, [SAMPLE])], headers=peers.headers(subject, form) | {"form": form})
    source = RabbitSource(rabbitmq.url, queue, registry_url=registry_url, version=2, messages=True)
    with pytest.raises(SourceError, match="id: expected a value"):
        collect(source, 5)
    messages = collect(source, 5, dead_letters := [])
    assert [(each.value, each.metadata["form"]) for each in messages] == [(SAMPLE_AS_V2, form) for form in peers.FORMS]
    assert [letter["record"].content for letter in dead_letters] == [b"{}"]
    assert rabbitmq.count(queue) == 0


def test_values_keep_their_types(rabbitmq, queue, registry_url):
    @dataclasses.dataclass
    class Row:
        at: object
        price: object
        either: object

    types = {
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "either": ["string", "bytes"],
    }
    schema = {"type": "record", "name": "Row", "fields": [{"name": key, "type": kind} for key, kind in types.items()]}
    avro = {"registry_url": registry_url, "subject": peers.register(registry_url, schema)}
    row = {"at": datetime(2024, 1, 2, tzinfo=UTC), "price": Decimal("1.25"), "either": b"\xff"}
    as_text = {"at": "2024-01-02T01:00+01:00", "price": "1.25", "either": "text"}
    send([row, Row(**row), as_text], RabbitSink(rabbitmq.url, "", queue, **avro))
    assert collect(RabbitSource(rabbitmq.url, queue, **avro), 3) == [row, row, row | {"either": "text"}]


def test_a_failed_run_leaves_its_messages_in_the_queue(rabbitmq, queue):
    rabbitmq.publish(queue, [json.dumps(n) for n in range(10)])
    with pytest.raises(SinkError, match="unroutable"):
        Pipeline("lost", RabbitSource(rabbitmq.url, queue), sinks=[RabbitSink(rabbitmq.url, "", "nowhere")]).run_sync()
    assert len(rabbitmq.take(queue, 10)) == 10


def test_a_registry_that_never_answers_ends_the_run_and_loses_nothing(rabbitmq, queue, subject, gateway):
    gateway.reply = 503, {}
    rabbitmq.publish(queue, peers.numbered(3), headers=peers.headers(subject))
    with pytest.raises(SourceError, match="503"):
        collect(RabbitSource(rabbitmq.url, queue, registry_url=gateway.url, connect_timeout=3), 3, dead_letters=[])
    assert len(gateway.requests) > 1
    assert len(rabbitmq.take(queue, 3)) == 3


def test_mistakes_are_named(rabbitmq, queue, registry_url, subject):
    with pytest.raises(ConfigurationError, match="both registry_url and subject"):
        RabbitSink(rabbitmq.url, registry_url=registry_url)
    with pytest.raises(ConfigurationError, match="prefetch"):
        collect(RabbitSource(rabbitmq.url, queue, prefetch=1), 1)
    with pytest.raises(SinkError, match="id: expected long"):
        send(
            [SAMPLE_AS_V2 | {"id": 1.5}],
            RabbitSink(rabbitmq.url, "", queue, registry_url=registry_url, subject=subject),
        )


def test_a_batch_fills_past_the_usual_prefetch(rabbitmq, queue, monkeypatch):
    monkeypatch.setattr("rp_connect.pipeline._runner.holding.IDLE_SECONDS", 3600)
    send(range(2000), RabbitSink(rabbitmq.url, routing_key=queue))
    assert collect(RabbitSource(rabbitmq.url, queue), 1, stages=[BatchStage(2000)]) == [list(range(2000))]
    assert rabbitmq.count(queue) == 0


def test_a_batch_of_containers_is_decoded_a_little_at_a_time(rabbitmq, queue, registry_url):
    registry, subject = rabbit.SchemaRegistry(registry_url), peers.register(registry_url, "string")
    encoder = rabbit.AvroEncoderBinaryFile(registry, subject)
    bodies = [encoder.encode([f"{n:2}" + "x" * 5_000_000]).body for n in range(40)]
    rabbitmq.publish(queue, bodies, headers=peers.headers(subject, "deflate"))
    source = RabbitSource(rabbitmq.url, queue, registry_url=registry, prefetch_count=40)
    tracemalloc.start()
    try:
        assert collect(source, 40, stages=[MapStage(lambda text: int(text[:2]))]) == [*range(40)]
        assert tracemalloc.get_traced_memory()[1] < 60 << 20
    finally:
        tracemalloc.stop()
    assert rabbitmq.count(queue) == 0
