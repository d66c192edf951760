import random

import pytest

from tests.kafka.clients import kafka_input, kafka_output, lines, produce, read_all, stream, unique, values


@pytest.fixture
def write(broker, run_config):
    """`write(text, *processors, **fields)` sends lines to a new topic, and gives its records."""

    def run(text, *processors, partitions=1, **fields):
        topic = broker.create_topic(partitions)
        output = kafka_output(broker, topic, max_in_flight=1, **fields)
        source = {"stdin": {"scanner": {"batched_lines": {}}}}
        lines(run_config(stream(source, *processors, output=output, threads=1), text))
        return read_all(broker, topic)

    return run


def test_null_empty_and_binary_keys_and_values_all_survive(broker, run_config):
    source, sink = broker.create_topic(), broker.create_topic()
    kinds = [None, b"", b"null", b"\xff\x00\xfe"]
    pairs = [(key, value) for key in kinds for value in kinds]
    produce(broker, source, [{"key": key, "value": value} for key, value in pairs])
    lines(run_config(stream(kafka_input(broker, source), output=kafka_output(broker, sink))))
    assert [(record.key(), record.value()) for record in read_all(broker, sink)] == pairs


def test_partitions_timestamps_and_chosen_headers_can_be_copied(broker, run_config):
    source, sink = broker.create_topic(3), broker.create_topic(3)
    headers = [("secret", b"x"), ("x-binary", b"\xff"), ("x-empty", b""), ("x-null", None), ("trace7", b"t")]
    produce(broker, source, [{"value": "v", "partition": 2, "timestamp": 1700000000123, "headers": headers}])
    output = kafka_output(
        broker,
        sink,
        partitioner="manual",
        partition="${! @kafka_partition }",
        timestamp_ms="${! @kafka_timestamp_ms / 1 }",
        metadata={"include_prefixes": ["x-"], "include_patterns": [r"^trace\d$"]},
    )
    lines(run_config(stream(kafka_input(broker, source), output=output)))
    (record,) = read_all(broker, sink)
    assert (record.partition(), record.timestamp()[1], record.headers()) == (2, 1700000000123, sorted(headers[1:]))


@pytest.mark.parametrize(
    "processors",
    [
        [],
        [{"python": {"script": "meta['seen'] = len(meta['hop'])"}}],
        [{"python": {"script": "messages[0].metadata['seen'] = 1", "batch": True}}],
    ],
    ids=["plain", "python", "batch"],
)
def test_repeated_headers_are_a_list_and_are_written_back(dev_broker, run_config, processors):
    source, sink = dev_broker.create_topic(), dev_broker.create_topic()
    hops = [("hop", value) for value in (None, b"z", b"\xff", b"", *(b"%d" % -n for n in range(20)))]
    produce(dev_broker, source, [{"value": "v", "headers": [hops[0], ("hops", None), *hops[1:]]}])
    output = kafka_output(dev_broker, sink, metadata={"include_prefixes": ["hop"]})
    describe = {"mapping": 'root = "%v %v".format(@hop.length(), @hop.index(1))'}
    lines(run_config(stream(kafka_input(dev_broker, source), *processors, describe, output=output)))
    assert [(r.value(), r.headers()) for r in read_all(dev_broker, sink)] == [(b"24 z", [*hops, ("hops", None)])]


def test_crc32_spreads_empty_keys_as_librdkafka_does(write):
    records = write(
        "a" * 500 + ("\n" + "a" * 500) * 60, partitions=3, key='${! "" }', partitioner="crc32", max_message_bytes="1KB"
    )
    assert {record.key() for record in records} == {b""}
    assert len({record.partition() for record in records}) > 1


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("${! this.id }", [b"7", None, b"null"]),
        ('${! if this.id == 7 { "seven" } }', [b"seven", None, None]),
        ("id-${! this.id }", [b"id-7", b"id-null", b"id-null"]),
        ("${! this.id }-{x}", [b"7-{x}", b"null-{x}", b"null-{x}"]),
        ("", [None, None, None]),
    ],
)
def test_only_a_lone_expression_gives_a_null_key(write, key, expected):
    assert [record.key() for record in write('{"id":7}\n{"id":null}\n{"id":"null"}\n', key=key)] == expected


@pytest.mark.parametrize(("ours", "theirs"), [("murmur2_hash", "murmur2"), ("crc32", "consistent"), ("fnv1a", "fnv1a")])
def test_keys_land_where_librdkafka_puts_them(broker, write, ours, theirs):
    keys = [random.Random(n).randbytes(1 + n % 12).hex() for n in range(300)]
    reference = broker.create_topic(7)
    produce(broker, reference, [{"key": key, "value": key} for key in keys], partitioner=theirs)
    written = write("\n".join(keys), partitions=7, key="${! content() }", partitioner=ours)
    assert {r.key(): r.partition() for r in written} == {r.key(): r.partition() for r in read_all(broker, reference)}


@pytest.mark.parametrize(
    "fields",
    [
        *({"compression": name} for name in ("none", "gzip", "lz4", "zstd")),
        {"acks": "leader", "idempotent_write": False},
        {"partitioner": "least_backup"},
        {"batching": {"count": 1000}},
    ],
    ids=str,
)
def test_other_settings_deliver_the_same(write, fields):
    assert [record.value() for record in write("abc\n" * 100, **fields)] == [b"abc"] * 100


def test_round_robin_spreads_one_key(write):
    records = write("a\n" * 6, partitions=3, key="same", partitioner="round_robin")
    assert sorted(record.partition() for record in records) == [0, 0, 1, 1, 2, 2]


def test_a_missing_topic_is_created(broker, run_config):
    topic = unique("made")
    lines(run_config(stream({"stdin": {}}, output=kafka_output(broker, topic)), "a\n"))
    assert values(broker, topic) == [b"a"]


@pytest.mark.parametrize(
    ("fields", "mapping", "complaint"),
    [
        ({"max_message_bytes": "1KB"}, 'root = "x".repeat(2000)', "MESSAGE_TOO_LARGE"),
        ({"timestamp_ms": "${! @at.or(5) }"}, 'meta at = "noon"', "timestamp_ms: expected a whole number"),
        ({"topic": "${! @sink }"}, "meta sink = deleted()", "topic: expected a name, got null"),
        ({}, 'root.x = "NaN".number()', "JSON cannot"),
        ({"topic": "${! @to.or(@sink) }", "allow_auto_topic_creation": False}, 'meta to = "absent"', "topic absent"),
    ],
)
def test_a_record_that_cannot_be_written_fails_alone(broker, run_config, fields, mapping, complaint):
    sink = broker.create_topic()
    output = kafka_output(broker, sink)
    output["redpanda"] |= fields
    explain = {"stdout": {}, "processors": [{"mapping": "root = @fallback_error"}]}
    spoil = {"switch": [{"check": 'content() == "bad"', "processors": [{"mapping": mapping}]}]}
    source = {"stdin": {"scanner": {"batched_lines": {}}}}
    config = stream(source, {"mapping": f'meta sink = "{sink}"'}, spoil, output={"fallback": [output, explain]})

    (error,) = lines(run_config(config, "a\nbad\nb\n"))

    assert complaint in error
    assert sorted(values(broker, sink)) == [b"a", b"b"]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"partition": "1"}, "must be set together"),
        ({"partitioner": "manual"}, "must be set together"),
        ({"acks": "leader"}, "idempotent_write: false"),
        ({"compression": "brotli"}, "brotli"),
    ],
)
def test_conflicting_fields_fail_the_lint(dev_broker, run_config, fields, complaint):
    result = run_config(stream({"stdin": {}}, output=kafka_output(dev_broker, "a", **fields)), command="lint")
    assert result.returncode != 0
    assert complaint in result.stderr
