"""Confluent's serialisers write, we decode and encode, and they read back."""

import json
import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer

from tests.kafka.avro_clients import record
from tests.kafka.clients import kafka_input, kafka_output, lines, produce, read_all, stream, unique, values

COPY = {"python": {"script": "root = this"}}
EXPLAIN = {"catch": [{"mapping": 'root = "error: " + error()'}]}


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


# Each field: its Avro type, then an ordinary value and an extreme one.
EVERYTHING = {
    "nothing": ("null", None, None),
    "flag": ("boolean", True, False),
    "small": ("int", 7, -(2**31)),
    "large": ("long", 2**53 + 1, -(2**63)),
    "single": ("float", 0.5, -(2.0**127)),
    "double": ("double", 2.0, 5e-324),
    "text": ("string", 'é "東京" \0 😀', ""),
    "blob": ("bytes", b"\x00\xff", b""),
    "digest": ({"type": "fixed", "name": "Digest", "size": 3}, b"abc", b"\xff\xfe\x00"),
    "colour": ({"type": "enum", "name": "Colour", "symbols": ["RED", "BLUE"]}, "BLUE", "RED"),
    "list": ({"type": "array", "items": ["null", "Colour"]}, ["RED", None], []),
    "table": ({"type": "map", "values": "Digest"}, {"": b"123", "a": b"xyz"}, {}),
    "chain": (record("Link", next=["null", "Link"]), {"next": {"next": None}}, {"next": None}),
    "either": (["null", "long", "double", "string", record("Point", x="int")], {"x": 1}, 3.0),
    "day": (logical("int", "date"), date(2030, 1, 31), date.min),
    "clock_ms": (logical("int", "time-millis"), time(12, 30, 1, 5000), time.min),
    "clock_us": (logical("long", "time-micros"), time(1, 2, 3, 4), time.max),
    "at_ms": (
        logical("long", "timestamp-millis"),
        datetime(2030, 1, 31, 1, 2, 3, 4000, UTC),
        datetime(1969, 12, 31, 23, 59, 59, 999000, UTC),
    ),
    "at_us": (["null", logical("long", "timestamp-micros")], datetime.max.replace(tzinfo=UTC), None),
    "at_ns": (logical("long", "timestamp-nanos"), 1700000000123456789, -1),
    "local_ms": (logical("long", "local-timestamp-millis"), datetime(2030, 1, 31, 1, 2, 3, 4000), datetime(1900, 1, 1)),
    "local_us": (logical("long", "local-timestamp-micros"), datetime(2030, 1, 31, 1, 2, 3, 4), datetime(1970, 1, 1)),
    "price": (logical("bytes", "decimal", precision=38, scale=4), Decimal("-1.2800"), Decimal("9" * 34 + ".9999")),
    "rate": (logical("fixed", "decimal", name="Rate", size=4, precision=9, scale=9), Decimal("-1E-9"), Decimal("0E-9")),
    "id": (logical("string", "uuid"), UUID(int=12345), UUID(int=2**128 - 1)),
    "span": (logical("fixed", "duration", name="Span", size=12), timedelta(3, 4000, 5000), timedelta(0)),
}
SCHEMA = record("Everything", **{name: kind for name, (kind, *_) in EVERYTHING.items()})
VALUES = [{name: row[column] for name, row in EVERYTHING.items()} for column in (1, 2)]


@pytest.fixture
def relay(broker, registry, run_config):
    """`relay(schema, values, *processors)` sends values through us under one schema, and gives what comes back."""

    def run(schema, sent, *processors, decode=None, encode=None):
        source, sink = broker.create_topic(), broker.create_topic()
        produce(broker, source, map(registry.serializer(source, schema), sent))
        encoder = registry.encoder(f"{sink}-value", schema=json.dumps(schema), **(encode or {}))
        steps = [registry.decoder(**(decode or {})), *processors, encoder]
        source = kafka_input(broker, source, auto_replay_nacks=False)
        result = run_config(stream(source, *steps, output=kafka_output(broker, sink)))
        assert "level=error" not in result.stdout + result.stderr
        assert result.returncode == 0, result.stderr
        return [registry.deserialize(sink, value) for value in values(broker, sink)]

    return run


@pytest.fixture
def show(dev_broker, registry, run_config):
    """`show(schema, values, *processors)` decodes values, and gives the lines that the processors make of them."""

    def run(schema, sent, *processors, **fields):
        topic = dev_broker.create_topic()
        produce(dev_broker, topic, map(registry.serializer(topic, schema), sent))
        return lines(run_config(stream(kafka_input(dev_broker, topic), registry.decoder(**fields), *processors)))

    return run


@pytest.mark.parametrize("steps", [[], [COPY], [{"mapping": "root = this"}]], ids=str)
def test_every_type_comes_back_the_same(relay, steps):
    assert repr(relay(SCHEMA, VALUES, *steps)) == repr(VALUES)


def test_every_type_comes_back_equal_from_the_engines_json(relay):
    """That JSON writes 3.0 as 3, so a union of numbers may take another branch."""
    assert relay(SCHEMA, VALUES, {"mapping": "root = content()"}) == VALUES


def test_every_type_comes_back_the_same_in_tagged_form(relay):
    decode = {"avro": {"raw_unions": False, "preserve_logical_types": False}}
    assert relay(SCHEMA, VALUES, COPY, decode=decode, encode={"avro_raw_json": False}) == VALUES


def test_python_sees_real_types(show):
    seen = show(SCHEMA, VALUES, {"python": {"script": "root = ascii(sorted(this.items()))"}})
    assert seen == [ascii(sorted(value.items())) for value in VALUES]


def test_bloblang_can_compare_and_convert_every_logical_type(show):
    mapping = """root = [
        this.day == "2030-01-31", this.id.has_suffix("3039"), this.price.number() < -1, this.clock_ms.length() == 12,
        this.at_ms.ts_unix_milli() % 1000 == 4, this.local_ms.has_prefix("2030"), this.blob.encode("hex") == "00ff",
        this.large > 0, "%v".format(this.rate) == "-0.000000001"
    ]"""
    assert json.loads(show(SCHEMA, VALUES[:1], {"mapping": mapping})[0]) == [True] * 9


def test_python_sees_a_mappings_changes_rather_than_the_original(show):
    steps = [{"mutation": 'root.day = "changed"'}, {"python": {"script": 'root = this["day"]'}}]
    assert show(SCHEMA, VALUES[:1], *steps) == ["changed"]


def test_the_two_options_give_the_tagged_form(show):
    schema = record("Tagged", a=["null", "string"], b=["null", "string"], c=["null", logical("int", "date")])
    sent = [{"a": "x", "b": None, "c": date(1970, 1, 3)}]
    (line,) = show(schema, sent, avro={"raw_unions": False, "preserve_logical_types": False})
    assert json.loads(line) == {"a": {"string": "x"}, "b": None, "c": {"int.date": 2}}


READING = record(
    "Reading", a=["null", "double"], b=["float", "null"], c=["null", "long", "double"], d=["null", "double"]
)
NON_FINITE = [{"a": math.nan, "b": -math.inf, "c": math.inf, "d": None}]


def test_a_non_finite_float_is_text_in_json_and_a_float_in_python(show):
    assert show(READING, NON_FINITE) == ['{"a":"NaN","b":"-Infinity","c":"Infinity","d":null}']
    assert show(READING, NON_FINITE, {"python": {"script": "root = repr(this)"}}) == [repr(NON_FINITE[0])]


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [COPY, COPY],
        [{"python": {"script": "root = {key: x and round(2 * x + 1, 2) for key, x in this.items()}"}}],
        [{"python": {"script": "import copy\nmeta['b'] = this['b']\nroot = copy.deepcopy(this)", "mode": "process"}}],
        [{"mapping": "root = this"}],
        [{"mutation": "root.d = null"}],
        [{"mapping": "root = content()"}],
    ],
    ids=str,
)
def test_a_non_finite_float_survives(relay, steps):
    assert repr(relay(READING, NON_FINITE, *steps)) == repr(NON_FINITE)


def test_a_script_can_replace_a_non_finite_float_with_null(relay):
    (back,) = relay(READING, NON_FINITE, {"python": {"script": 'root = this | {"a": None}'}})
    assert back == NON_FINITE[0] | {"a": None}


@pytest.mark.parametrize(("kind", "value"), [("double", math.inf), (logical("int", "date"), date(2030, 1, 31))])
def test_what_a_mapping_saw_as_text_is_not_stored_as_a_string(show, registry, kind, value):
    schema = record("Either", v=[kind, "string"])
    steps = [{"mapping": "root.v = this.v"}, registry.encoder(unique("subject"), schema=json.dumps(schema)), EXPLAIN]
    assert "is ambiguous" in show(schema, [{"v": value}], *steps)[0]


def test_a_top_level_decimal_has_no_length(dev_broker, registry, run_config):
    source, sink, schema = (
        dev_broker.create_topic(),
        dev_broker.create_topic(),
        logical("bytes", "decimal", precision=9),
    )
    key, value = registry.serializer(source, schema, "key"), registry.serializer(source, schema)
    sent = [{"key": key(data), "value": value(data)} for data in (b"\x02\x05", b"\xff")]
    produce(dev_broker, source, sent)
    steps = [registry.decoder(), registry.decoder(part="key")]
    show = {"python": {"script": 'root = repr([meta["kafka_key"], this])'}}
    assert lines(run_config(stream(kafka_input(dev_broker, source), *steps, show))) == [
        repr([Decimal(n)] * 2) for n in (517, -1)
    ]

    encoders = [registry.encoder(f"{source}-{part}", part=part) for part in ("key", "value")]
    lines(run_config(stream(kafka_input(dev_broker, source), *steps, *encoders, output=kafka_output(dev_broker, sink))))
    assert [{"key": r.key(), "value": r.value()} for r in read_all(dev_broker, sink)] == sent


MONEY = record("shop.Money", cents="long")


@pytest.mark.parametrize(
    ("schema", "body", "shown"),
    [
        (record("Value", n="int") | {"namespace": "shop-db.public.orders"}, b"\x02", {"n": 1}),
        (record("R") | {"fields": [{"name": "n", "type": ["int", "null"], "default": "null"}]}, b"\x02", {"n": None}),
        (record("R", n=logical("bytes", "decimal", precision=64, scale=127)), b"\x02\x01", {"n": "AQ=="}),
        (record("R", a=MONEY, b="shop.Money"), b"\x02\x04", {"a": {"cents": 1}, "b": {"cents": 2}}),
    ],
    ids=["name", "default", "logical type", "defined twice"],
)
def test_a_schema_that_breaks_only_rules_of_style_is_used(dev_broker, registry, run_config, schema, body, shown):
    source, sink, money = dev_broker.create_topic(), dev_broker.create_topic(), unique("money")
    registry.register(money, MONEY)
    sent = b"\0" + registry.register(f"{source}-value", schema, {"shop.Money": money}).to_bytes(4) + body
    produce(dev_broker, source, [sent])
    steps = [registry.decoder()]
    assert list(map(json.loads, lines(run_config(stream(kafka_input(dev_broker, source), *steps))))) == [shown]
    lines(
        run_config(
            stream(
                kafka_input(dev_broker, source),
                *steps,
                COPY,
                registry.encoder(f"{source}-value"),
                output=kafka_output(dev_broker, sink),
            )
        )
    )
    assert values(dev_broker, sink) == [sent]


def test_a_schema_id_in_a_header_is_read_and_not_forwarded(dev_broker, registry, run_config):
    source, sink, schema = dev_broker.create_topic(), dev_broker.create_topic(), record("Count", n="long")
    _, number = (b"\0" + registry.register(f"{source}-{part}", schema).to_bytes(4) for part in ("key", "value"))
    latest = {"use.latest.version": True, "auto.register.schemas": False}
    in_header, headers = latest | {"schema.id.serializer": header_schema_id_serializer}, []
    by_guid = {
        part: registry.serializer(source, schema, part, conf=in_header)({"n": 0}, headers) for part in ("key", "value")
    }
    guid = headers[1][1]
    sent = [
        by_guid | {"headers": headers},
        {"value": b"\x02", "headers": [("__value_schema_id", b"\0\x7f\0\0\0"), ("__value_schema_id", number)]},
        {"value": guid + b"\x04"},
    ]
    produce(dev_broker, source, sent)
    steps = [registry.decoder(), registry.decoder(part="key")]
    steps += [registry.encoder(f"{source}-{part}", part=part) for part in ("key", "value")]
    output = kafka_output(dev_broker, sink, metadata={"include_prefixes": ["__"]})
    lines(run_config(stream(kafka_input(dev_broker, source), *steps, output=output)))

    written = read_all(dev_broker, sink)
    assert [registry.deserialize(sink, r.value(), headers=r.headers()) for r in written] == [{"n": n} for n in range(3)]
    assert registry.deserialize(sink, written[0].key(), "key", written[0].headers()) == {"n": 0}


def test_a_batch_of_huge_arrays_of_nulls_is_refused(dev_broker, registry, run_config):
    topic = dev_broker.create_topic()
    header = b"\0" + registry.register(f"{topic}-value", {"type": "array", "items": "null"}).to_bytes(4)
    produce(dev_broker, topic, [header + b"\x80\x89\x7a\0"] * 20 + [header + b"\xd0\x0f\0"])
    count = {"try": [{"mapping": "root = this.length()"}]}
    *huge, small = lines(run_config(stream(kafka_input(dev_broker, topic), registry.decoder(), count, EXPLAIN)))
    assert [line.rpartition(": ")[2] for line in huge] == ["the limit is 4096, plus 8 for each byte"] * 20
    assert small == "1000"


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        ({"type": "long"}, [0, -5]),
        ({"type": "array", "items": "string"}, [[], ["a"]]),
        ({"type": "enum", "name": "Bit", "symbols": ["ON", "true"]}, ["ON", "true"]),
        ({"type": "fixed", "name": "Pair", "size": 2}, [b"\xff\x00", b"12"]),
        (["null", "string"], ["plain", "123"]),
        (logical("string", "uuid"), [UUID(int=5)]),
    ],
    ids=str,
)
def test_a_schema_need_not_be_a_record(relay, schema, sent):
    assert relay(schema, sent, COPY) == sent


def test_under_a_string_schema_the_content_is_the_value(relay):
    shout = {"python": {"script": "root = content().upper()"}}
    assert relay({"type": "string"}, ["k", "", '"quoted"', "null"], shout) == ["K", "", '"QUOTED"', "NULL"]


def test_keys_null_keys_and_tombstones(broker, registry, run_config):
    source, sink = broker.create_topic(), broker.create_topic()
    key_schema, value_schema = record("Key", id=logical("string", "uuid")), record("Value", kind="string")
    key, value = registry.serializer(source, key_schema, "key"), registry.serializer(source, value_schema)
    one, two = {"id": UUID(int=1)}, {"id": UUID(int=2)}
    sent = [(one, {"kind": ""}), (None, {"kind": ""}), (one, None), (None, None), (one, {"kind": "erase"})]
    produce(broker, source, [{"key": key(k), "value": value(v)} for k, v in sent])
    script = """
import uuid
if metadata("kafka_key") is not None:
    meta["kafka_key"] = {"id": uuid.UUID(int=meta["kafka_key"]["id"].int + 1)}
if meta["kafka_tombstone_message"]:
    return
if this["kind"] == "erase":
    root = b""
    meta["kafka_tombstone_message"] = True
else:
    root.kind = "seen"
"""
    steps = [
        registry.decoder(),
        registry.decoder(part="key"),
        {"python": {"script": script}},
        registry.encoder(f"{sink}-value", schema=json.dumps(value_schema)),
        registry.encoder(f"{sink}-key", schema=json.dumps(key_schema), part="key"),
    ]
    lines(run_config(stream(kafka_input(broker, source), *steps, output=kafka_output(broker, sink))))

    assert [
        (registry.deserialize(sink, r.key(), "key"), registry.deserialize(sink, r.value()))
        for r in read_all(broker, sink)
    ] == [(two, {"kind": "seen"}), (None, {"kind": "seen"}), (two, None), (None, None), (two, None)]


@pytest.mark.parametrize(
    ("schema", "key", "body"), [("string", "k", b"\x02k"), ("string", "", b"\0"), ("long", "1", b"\x02")]
)
def test_a_key_is_framed_as_confluent_frames_it(dev_broker, registry, run_config, schema, key, body):
    sink = dev_broker.create_topic()
    schema_id = registry.register(f"{sink}-key", schema)
    steps = [{"mapping": f'meta kafka_key = "{key}"'}, registry.encoder(f"{sink}-key", part="key")]
    lines(run_config(stream({"stdin": {}}, *steps, output=kafka_output(dev_broker, sink)), "v\n"))
    assert read_all(dev_broker, sink)[0].key() == b"\0" + schema_id.to_bytes(4) + body


def test_each_record_is_read_under_its_own_version_and_written_under_the_chosen_one(broker, registry, run_config):
    source = broker.create_topic()
    old, new = record("User", name="string"), record("User", name="string")
    new["fields"].append({"name": "plan", "type": "string", "default": "free"})
    write_old, write_new = registry.serializer(source, old), registry.serializer(source, new)
    produce(
        broker, source, [write_old({"name": "a"}), write_new({"name": "b", "plan": "pro"}), write_old({"name": "c"})]
    )

    def through(script, **fields):
        sink = broker.create_topic()
        steps = [registry.decoder(), {"python": {"script": script}}, registry.encoder(f"{source}-value", **fields)]
        lines(run_config(stream(kafka_input(broker, source), *steps, output=kafka_output(broker, sink))))
        return [registry.deserialize(source, value) for value in values(broker, sink)]

    assert [user["plan"] for user in through("root = this")] == ["free", "pro", "free"]
    ids = [str(registry.register(f"{source}-value", schema)) for schema in (old, new, old)]
    assert through('root.name = str(meta["schema_id"])', version=1) == [{"name": name} for name in ids]


def test_references_are_followed(broker, registry, run_config):
    source, sink, money, line = broker.create_topic(), broker.create_topic(), unique("money"), unique("line")
    registry.register(money, record("shop.Money", cents="long"))
    registry.register(line, record("shop.Line", price="shop.Money"), {"shop.Money": money})
    order = record("shop.Order", lines={"type": "array", "items": "shop.Line"}, total="shop.Money")
    references = {"shop.Line": line, "shop.Money": money}
    registry.register(f"{sink}-value", order, references)
    sent = {"lines": [{"price": {"cents": 5}}], "total": {"cents": 5}}
    produce(broker, source, [registry.serializer(source, order, references=references)(sent)])

    steps = [registry.decoder(), COPY, registry.encoder(f"{sink}-value")]
    lines(run_config(stream(kafka_input(broker, source), *steps, output=kafka_output(broker, sink))))

    assert [registry.deserialize(sink, value) for value in values(broker, sink)] == [sent]
