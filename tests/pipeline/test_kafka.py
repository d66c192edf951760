"""Pipelines from and to Kafka, with confluent-kafka on the other side."""

import json
import signal
from datetime import UTC, datetime

import pytest

from rp_connect import Message
from rp_connect.pipeline import (
    BatchStage,
    CallbackSink,
    JSONSource,
    KafkaSink,
    KafkaSource,
    MapStage,
    SinkError,
    SourceError,
)
from tests.kafka.clients import committed, produce, read_all, unique
from tests.pipeline.helpers import build, collect, fail_on

SCHEMA = {
    "type": "record",
    "name": "Reading",
    "fields": [
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "raw", "type": ["null", "bytes"]},
    ],
}


def to_end(broker, topic, group=None, **options):
    return KafkaSource(broker.address, topic, group or unique("group"), stop_at_end=True, **options)


def test_kafka_to_kafka_keeps_order_and_commits(broker):
    first, second, group = broker.create_topic(), broker.create_topic(), unique("group")
    produce(broker, first, [json.dumps({"n": n}) for n in range(5000)])
    sink = KafkaSink(broker.address, second, key=lambda record: record["n"] % 2)
    collect(to_end(broker, first, group), MapStage(lambda record: {"n": -record["n"]}), sinks=[sink])
    records = [(record.key(), json.loads(record.value())) for record in read_all(broker, second)]
    assert records == [(b"%d" % (n % 2), {"n": -n}) for n in range(5000)]
    assert committed(broker, group, first) == [5000]


def test_keys_headers_and_tombstones_survive(dev_broker):
    first, second, third = (dev_broker.create_topic() for _ in range(3))
    sent = [(b"\xff", b"text", [("kind", b"a")]), (None, b"", None), (b"", None, None)]
    produce(dev_broker, first, [{"key": key, "value": value, "headers": headers} for key, value, headers in sent])

    messages = collect(to_end(dev_broker, first, messages=True), sinks=[KafkaSink(dev_broker.address, second)])
    assert [(type(m), m.metadata["kafka_offset"]) for m in messages] == [(Message, n) for n in range(3)]
    assert [(r.key(), r.value(), r.headers()) for r in read_all(dev_broker, second)] == sent

    assert collect(to_end(dev_broker, first), sinks=[KafkaSink(dev_broker.address, third)]) == ["text", "", None]
    assert [record.value() for record in read_all(dev_broker, third)] == [b"text", b"", None]


def test_repeated_and_null_headers_survive_whatever_their_names(dev_broker):
    first, second = dev_broker.create_topic(), dev_broker.create_topic()
    names = ["k", "kafka_", "kafka_dlt-original-topic", "kafka_keys", "kafka_timestamp", "kafka_topic\n"]
    headers = [("absent", None), ("hop", b"b"), ("hop", None), ("hop", b"\xff"), *((name, b"v") for name in names)]
    produce(dev_broker, first, [{"value": b'{"a":  1}', "headers": headers}])

    (message,) = collect(to_end(dev_broker, first, messages=True), sinks=[KafkaSink(dev_broker.address, second)])

    assert (message.metadata["absent"], message.metadata["hop"]) == (None, ["b", None, b"\xff"])
    assert [(r.key(), r.value(), r.headers()) for r in read_all(dev_broker, second)] == [(None, b'{"a":  1}', headers)]


def test_avro_keeps_types_and_a_bad_record_is_a_dead_letter(dev_broker, registry_url):
    topic, letters = dev_broker.create_topic(), []
    records = [{"at": datetime(2026, 1, 2, tzinfo=UTC), "raw": b"\xff"}, None]
    produce(dev_broker, topic, [b"not avro"])
    sink = KafkaSink(dev_broker.address, topic, registry_url=registry_url, value_schema=SCHEMA)
    collect(records, sinks=[sink])
    with pytest.raises(SinkError, match="at"):
        collect([{"at": [], "raw": None}], sinks=[sink])

    pipeline, out = build(to_end(dev_broker, topic, registry_url=registry_url))
    with pytest.raises(SourceError, match="KafkaSource"):
        pipeline.run_sync()
    out.clear()
    pipeline.set_error_strategy("dead_letter", sink=CallbackSink(letters.append)).run_sync()
    assert (out, [(d["stage"], d["record"]) for d in letters]) == (records, [("KafkaSource", "not avro")])


def test_what_a_failed_run_held_is_read_again(dev_broker):
    topic, group = dev_broker.create_topic(), unique("group")
    produce(dev_broker, topic, [b"1", b"2", b"3"])
    with pytest.raises(SinkError):
        collect(to_end(dev_broker, topic, group), BatchStage(2), sinks=[CallbackSink(fail_on([3]))])
    assert collect(to_end(dev_broker, topic, group))[-1] == 3


@pytest.mark.parametrize("holder", ["BatchStage(777)", "WindowStage(0.3)"])
def test_a_killed_pipeline_delivers_every_record_after_a_restart(broker, start_program, wait_until, tmp_path, holder):
    topic, group, count = broker.create_topic(partitions=2), unique("group"), 60_000
    produce(broker, topic, [b"%d" % n for n in range(count)], **{"batch.num.messages": 100})
    code = f"""
first_run = sys.argv[1] == "first"
conf = {{"session.timeout.ms": 6000, "auto.commit.interval.ms": 100}}
source = KafkaSource({broker.address!r}, {topic!r}, {group!r}, stop_at_end=not first_run, kafka_conf=conf)
seen = itertools.count()

async def stall(record):
    if first_run and next(seen) > 30_000:
        print("stalled", flush=True)
        await asyncio.sleep(3600)
    return record

Pipeline("killed", source, [MapStage(stall), {holder}, FlattenStage()], [JSONSink("out.json")]).run_sync()
"""
    first = start_program(code, "first")
    wait_until(lambda: first.output() and any(committed(broker, group, topic)))
    first.kill()
    first.wait()
    assert len(collect(JSONSource(tmp_path / "out.json"))) < count

    assert start_program(code, "second").wait(150) == 0
    delivered = collect(JSONSource(tmp_path / "out.json"))
    assert set(delivered) == set(range(count))
    assert len(delivered) < count + 30_000


def test_a_batch_gets_as_many_records_as_may_be_unacknowledged(dev_broker, monkeypatch):
    topic = dev_broker.create_topic()
    produce(dev_broker, topic, [b"1"] * 30_000)
    stages = BatchStage(30_000), MapStage(len)
    sizes = collect(to_end(dev_broker, topic, max_unacknowledged=20_000), *stages)
    assert (max(sizes) <= 20_000, sum(sizes)) == (True, 30_000)
    monkeypatch.setattr("rp_connect.pipeline._runner.holding.IDLE_SECONDS", 3600)
    assert collect(to_end(dev_broker, topic), *stages) == [30_000]


def test_sigterm_ends_a_program_once_what_it_wrote_is_committed(dev_broker, start_program, wait_until):
    topic, group = dev_broker.create_topic(), unique("group")
    produce(dev_broker, topic, map(str, range(2000)))
    sink = "CallbackSink(lambda n: time.sleep(0.05) or print(n, flush=True))"
    source = f"KafkaSource({dev_broker.address!r}, {topic!r}, {group!r})"
    program = start_program(f"Pipeline('slow', {source}, [], [{sink}]).run_sync()\nprint('went on')")
    wait_until(lambda: "\n30\n" in program.output())
    assert program.stop() == -signal.SIGTERM
    assert program.output().split() == [str(n) for n in range(*committed(dev_broker, group, topic))]
