"""The three forms of a body, against Apache's avro package and the specification."""

import io
import json
import math
import random
import zlib
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import cramjam
import fastavro
import pytest

from rp_connect import Message, rabbit
from rp_connect.rabbit import InvalidMessageError, InvalidRecordError, RabbitMessage
from tests.rabbit import peers
from tests.rabbit.peers import FORMS, SAMPLE, SAMPLE_AS_V2

every_form = pytest.mark.parametrize("form", FORMS)


def record_of(name="R", **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def logical(kind, name, **extra):
    return {"type": kind, "logicalType": name, **extra}


RICH = record_of(
    "Rich",
    raw="bytes",
    digest={"type": "fixed", "name": "Digest", "size": 2},
    state=["null", {"type": "enum", "name": "State", "symbols": ["NEW", "DONE"]}],
    counts={"type": "map", "values": ["null", "long", "double", "string", {"type": "array", "items": "Digest"}]},
    at=["null", logical("long", "timestamp-micros")],
    day=logical("int", "date"),
    clock=logical("int", "time-millis"),
    price=logical("bytes", "decimal", precision=12, scale=2),
    key=logical("string", "uuid"),
    shape=[record_of("Dot", x="int"), record_of("Line", x="int", y="int")],
    children={"type": "array", "items": "Rich"},
)


def random_rich(rng, depth=2):
    values = [None, rng.randrange(-(2**63), 2**63), rng.random(), 'é"\n', [rng.randbytes(2)]]
    return {
        "raw": rng.randbytes(rng.randrange(6)),
        "digest": rng.randbytes(2),
        "state": rng.choice([None, "NEW", "DONE"]),
        "counts": {f"k{n}": rng.choice(values) for n in range(rng.randrange(4))},
        "at": rng.choice([None, datetime(2024, 2, 29, 1, 2, 3, rng.randrange(10**6), UTC)]),
        "day": date.fromordinal(rng.randrange(700_000, 750_000)),
        "clock": time(rng.randrange(24), 5, 6, 7000),
        "price": Decimal(rng.randrange(-(10**11), 10**11)).scaleb(-2),
        "key": UUID(int=rng.getrandbits(128)),
        "shape": rng.choice([{"x": 1}, {"x": 1, "y": 2}]),
        "children": [random_rich(rng, depth - 1) for _ in range(rng.randrange(3) if depth else 0)],
    }


def container(schema, codec, data, count=1):
    stream, sync = io.BytesIO(), bytes(16)
    stream.write(b"Obj\x01")
    meta = {"avro.schema": json.dumps(schema).encode(), "avro.codec": codec.encode()}
    fastavro.schemaless_writer(stream, {"type": "map", "values": "bytes"}, meta)
    stream.write(sync)
    fastavro.schemaless_writer(stream, record_of(count="long", data="bytes"), {"count": count, "data": data})
    return stream.getvalue() + sync


@every_form
def test_apache_reads_what_we_write(form, encoder, subject):
    records = [SAMPLE] if form == "single" else [SAMPLE, SAMPLE | {"volume": None}]
    body, version = encoder(form, subject).encode(records, 1)
    assert (peers.read(form, body), version) == (records, "1")


@every_form
def test_we_read_what_apache_writes_under_either_version(form, encoder, subject):
    body = peers.write(form, [SAMPLE])
    assert encoder(form, subject).decode(body, "1", "1") == [SAMPLE]
    assert encoder(form, subject).decode(body, "2", "1") == encoder(form, subject).decode(body, "latest", 1)
    assert encoder(form, subject).decode(body, "2", "1") == [SAMPLE_AS_V2]


def test_the_latest_version_is_written_by_its_number(encoder, subject):
    assert encoder("single", subject).encode_single_object(SAMPLE_AS_V2).version == "2"


def test_the_bytes_of_a_single_object(encoder, registry_url):
    body = encoder("single", peers.register(registry_url, "string")).encode(["hi"]).body
    assert body.hex(" ") == "c3 01 c7 03 45 63 72 48 01 8f 04 68 69"


@every_form
def test_random_records_come_back(form, encoder, registry_url):
    added = RICH | {"fields": [*RICH["fields"], {"name": "note", "type": ["null", "string"], "default": None}]}
    ours, rng = encoder(form, peers.register(registry_url, RICH, added)), random.Random(form)
    for _ in range(30):
        record = random_rich(rng)
        assert ours.decode(ours.encode([record], 1).body, 1, 1) == [record]
        record["children"] = []
        assert ours.decode(ours.encode([record], 1).body, 2, 1) == [record | {"note": None}]
        assert ours.decode(ours.encode([record], 2).body, 1, 2) == [record]


@pytest.mark.parametrize("form", [{}, {"encoder_type": "binary"}, {"encoder_type": "binary", "codec": "snappy"}])
def test_what_decode_gives_as_json_encodes_to_the_same_record(form, registry, registry_url):
    subject, rng = peers.register(registry_url, RICH), random.Random(1)
    encode, decode = rabbit.Encode(registry_url, subject, **form), rabbit.Decode(registry_url)
    for _ in range(30):
        record = random_rich(rng)
        body = rabbit.AvroEncoderBinaryMessage(registry, subject).encode([record]).body
        as_json = json.loads(decode(Message(body, peers.headers(subject, "single"))).content)
        encoded = encode(Message(as_json))
        assert RabbitMessage(encoded.metadata, encoded.content).decode(registry) == record


def test_json_is_written_as_fastavro_writes_it(encoder, registry_url):
    spaced, rng = RICH | {"namespace": "lab.test"}, random.Random(2)
    floats = record_of(a="float", c="double", b={"type": "array", "items": ["null", "float"]})
    for schema, records in [
        (spaced, [random_rich(rng) for _ in range(50)]),
        (floats, [{"a": 0.1, "c": float("nan"), "b": [None, 16777216.0, -1.2345678e-20, float("inf")]}]),
        (["null", "string"], [None, "é"]),
    ]:
        theirs = io.StringIO()
        fastavro.json_writer(theirs, schema, records)
        ours = encoder("json", peers.register(registry_url, schema)).encode(records)
        assert ours.body.decode() == theirs.getvalue()


def test_json_is_read_as_other_programs_write_it(encoder, registry_url):
    fields = [
        {"name": "f", "type": ["float", "double"]},
        {"name": "tags", "type": {"type": "array", "items": ["string", "null"]}, "default": ["a"]},
    ]
    first = {"type": "record", "name": "R", "fields": fields}
    second = first | {"fields": [*fields, {"name": "n", "type": "int", "default": 3}]}
    ours = encoder("json", peers.register(registry_url, first, second))
    body = b'\xef\xbb\xbf{\r\n  "f": {"float": 0.1}\r\n}\r\n\r\n{"tags": [null], "f": {"double": "Infinity"}}\n'
    records = [{"f": 0.1, "tags": ["a"]}, {"f": float("inf"), "tags": [None]}]
    assert ours.decode(body, 1, 1) == records
    assert ours.decode(body, 2, 1) == [record | {"n": 3} for record in records]


def test_schema_references(encoder, registry_url):
    referred = peers.register(registry_url, peers.V1)
    references = [{"name": "lab.Sample", "subject": referred, "version": 1}]
    subject = peers.register(registry_url, record_of(a="lab.Sample", b="lab.Sample"), references=references)
    record = {"a": SAMPLE, "b": SAMPLE}
    for form in FORMS:
        assert encoder(form, subject).decode(encoder(form, subject).encode([record]).body) == [record]
    assert peers.read("deflate", encoder("deflate", subject).encode([record]).body) == [record]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"id": "7"}, "id: expected int, got '7'"),
        ({"id": True}, "id: expected int, got True"),
        ({"id": 1.5}, "id: expected int"),
        ({"id": 2**31}, "id: expected int"),
        ({"name": None}, "name: expected string"),
        ({"volume": 1.5}, r'volume: expected null or \{"double": ...\}, got 1.5'),
        ({"volume": {"double": "much"}}, "volume: expected a number"),
        ({"retired": ...}, "retired: expected a value"),
    ],
)
@pytest.mark.parametrize("reader", [1, 2])
def test_invalid_json_names_the_field(change, complaint, reader, encoder, subject):
    value = {key: item for key, item in (SAMPLE | {"volume": None} | change).items() if item is not ...}
    with pytest.raises(InvalidMessageError, match=complaint):
        encoder("json", subject).decode(json.dumps(value).encode(), reader, 1)


@every_form
@pytest.mark.parametrize("change", [{"id": 1.5}, {"retired": "no"}, {"name": None}])
def test_a_record_that_does_not_fit_is_not_written(form, change, encoder, subject):
    with pytest.raises(InvalidRecordError, match=f"Sample.{next(iter(change))}"):
        encoder(form, subject).encode([SAMPLE | change], 1)
    with pytest.raises(fastavro.validation.ValidationError):
        encoder(form, subject).validate(SAMPLE | change, 1)
    assert encoder(form, subject).validate(SAMPLE, 1)


@every_form
def test_a_damaged_body_is_invalid_and_nothing_else(form, registry, subject):
    body, rng = peers.write(form, [SAMPLE]), random.Random(form)
    for damaged in [body[:size] for size in range(len(body))] + [body + b"\x02"]:
        with pytest.raises(InvalidMessageError):
            RabbitMessage(peers.headers(subject, form), damaged).decode(registry, 2)
    for _ in range(300):
        damaged = bytearray(body)
        damaged[rng.randrange(len(body))] = rng.randrange(256)
        try:
            record = RabbitMessage(peers.headers(subject, form), bytes(damaged)).decode(registry, 2)
        except InvalidMessageError:
            continue
        assert record.keys() == SAMPLE_AS_V2.keys()


def test_a_single_object_of_another_version_than_its_headers_say_is_invalid(encoder, subject):
    with pytest.raises(InvalidMessageError, match="another schema"):
        encoder("single", subject).decode(peers.write("single", [SAMPLE]), 2, 2)


@pytest.mark.parametrize("codec", ["deflate", "snappy"])
def test_decompression_is_bounded(codec, encoder, subject):
    zeros = bytes((256 << 20) + 1)
    data = zlib.compress(zeros, 1, -15) if codec == "deflate" else bytes(cramjam.snappy.compress_raw(zeros)) + bytes(4)
    with pytest.raises(InvalidMessageError, match="more than 256 MiB"):
        encoder(codec, subject).decode(container(peers.V1, codec, data), 1, 1)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (container("null", "null", b"", count=2**60), "may hold 1,000,000"),
        (
            container({"type": "array", "items": "null"}, "null", b"\xfe" + b"\xff" * 6 + b"\x7f"),
            "too many fields and items",
        ),
        (container(peers.V1, "xz", b""), "null, deflate, snappy, got 'xz'"),
        (container(peers.V1, "snappy", bytes(cramjam.snappy.compress_raw(b"abc")) + bytes(4)), "checksum"),
    ],
    ids=["count", "items", "codec", "checksum"],
)
def test_a_bad_container_is_refused_at_once(body, complaint, encoder, subject):
    with pytest.raises(InvalidMessageError, match=complaint):
        encoder("null", subject).decode(body, 1, 1)


@pytest.mark.parametrize("headers", [{}, {"encoder_type": "default"}, {"encoder_type": b"json", "version": 1}])
def test_headers_as_other_clients_send_them(headers, registry, subject):
    message = RabbitMessage({"subject": subject, "version": "1"} | headers, peers.write("json", [SAMPLE]))
    message.decode(registry)
    assert (message.message, message.contains_single_message, message.writer_schema_version) == (SAMPLE, True, "1")


def with_defaults(schema, **fields):
    added = [{"name": name, "type": kind, "default": default} for name, (kind, default) in fields.items()]
    return schema | {"fields": [*schema["fields"], *added]}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"ntoe": "x"}, "ntoe: not a field"),
        ({"event": {"id": 1}}, "event: .* could be Created or Deleted"),
        ({"at": datetime(2030, 1, 31, 12)}, "at: expected a timestamp-millis"),
    ],
)
def test_no_writer_drops_or_guesses(change, complaint, encoder, registry_url):
    schema = with_defaults(
        record_of(),
        note=(["null", "string"], None),
        event=(["null", record_of("Created", id="int"), record_of("Deleted", id="int")], None),
        at=(["null", logical("long", "timestamp-millis")], None),
    )
    subject = peers.register(registry_url, schema)
    for form in FORMS:
        with pytest.raises(InvalidRecordError, match=complaint):
            encoder(form, subject).encode([change])
    with pytest.raises(InvalidRecordError, match=complaint):
        rabbit.Encode(registry_url, subject)(Message(change))


def test_a_branch_can_be_named_as_for_fastavro(encoder, registry_url):
    ours = encoder("json", peers.register(registry_url, [record_of("A", id="int"), record_of("B", id="int")]))
    assert ours.encode([("B", {"id": 1})]).body == ours.encode([{"B": {"id": 1}}]).body == b'{"B": {"id": 1}}'


def test_a_misspelt_field_in_a_json_body_is_invalid(encoder, registry_url):
    subject = peers.register(registry_url, with_defaults(record_of(), note=("string", "")))
    with pytest.raises(InvalidMessageError, match="ntoe: not a field"):
        encoder("json", subject).decode(b'{"ntoe": "x"}')


@every_form
def test_defaults_have_their_logical_types(form, encoder, registry_url):
    newer = with_defaults(
        record_of(id="int"),
        day=(logical("int", "date"), 0),
        price=(logical("bytes", "decimal", precision=5, scale=2), "\0"),
        raw=("bytes", "\xff"),
        days=({"type": "array", "items": [logical("int", "date"), "null"]}, [1]),
    )
    ours = encoder(form, peers.register(registry_url, record_of(id="int"), newer))
    wanted = {"id": 1, "day": date(1970, 1, 1), "price": Decimal("0.00"), "raw": b"\xff", "days": [date(1970, 1, 2)]}
    for version in (1, 2, 1):
        (record,) = ours.decode(ours.encode([{"id": 1}], version).body, 2, version)
        assert repr(record) == repr(wanted)
        record["days"].clear()


@every_form
def test_a_schema_that_breaks_only_rules_of_style_is_used(form, encoder, registry_url):
    schema = record_of(a=peers.V1, n=logical("bytes", "decimal", precision=64, scale=127))
    schema = with_defaults(schema, i=(["int", "null"], "null")) | {"namespace": "shop-db.public.orders"}
    references = [{"name": "lab.Sample", "subject": peers.register(registry_url, peers.V1), "version": 1}]
    ours = encoder(form, peers.register(registry_url, schema, references=references))
    assert ours.decode(ours.encode([{"a": SAMPLE, "n": b"1"}]).body) == [{"a": SAMPLE, "n": b"1", "i": None}]


def test_a_non_finite_float_survives_decode_and_encode(encoder, subject, registry_url):
    ours = encoder("single", subject)
    decoded = rabbit.Decode(registry_url)(
        Message(ours.encode([SAMPLE | {"volume": -math.inf}], 1).body, peers.headers(subject, "single"))
    )
    again = rabbit.Encode(registry_url, subject, 1, "binary")(Message(json.loads(decoded.content)))
    assert ours.decode(again.content, 1) == [SAMPLE | {"volume": -math.inf}]


MILLION = b"\x80\x89\x7a"


@pytest.mark.parametrize(
    ("items", "codec", "data"),
    [
        ("null", None, MILLION + b"\0"),
        (record_of(), "null", MILLION + b"\0"),
        (record_of(a="boolean"), "deflate", zlib.compress((b"\x80\x92\xf4\x01" + bytes(2 * 10**6 + 1)), 9, -15)),
        ("string", "deflate", zlib.compress(b"\x80\xad\xe2\x04" + b"\4ab" * 5 * 10**6 + b"\0", 1, -15)),
    ],
    ids=["nulls", "empty records", "compressed", "short strings"],
)
def test_a_small_body_cannot_decode_to_much(items, codec, data, encoder, registry_url):
    schema = {"type": "array", "items": items}
    ours = encoder(codec or "single", peers.register(registry_url, schema))
    body = container(schema, codec, data) if codec else ours.encode([[]]).body[:10] + data
    with pytest.raises(InvalidMessageError, match=r"too many fields and items: the limit is|more than 256 MiB once"):
        ours.decode(body)


def test_a_very_repetitive_container_is_read_whoever_wrote_it(encoder, registry_url):
    schema = record_of(readings={"type": "array", "items": "int"})
    ours, record = encoder("deflate", peers.register(registry_url, schema)), {"readings": [0] * 500_000}
    fastavro.writer(theirs := io.BytesIO(), schema, [record], codec="deflate")
    assert ours.decode(theirs.getvalue()) == ours.decode(ours.encode([record]).body) == [record]


@pytest.mark.parametrize(
    ("form", "items", "value"),
    [("single", "null", [None] * 5000), ("deflate", {"type": "array", "items": "int"}, [[]] * 2_000_000)],
    ids=["nulls", "compressed"],
)
def test_what_could_not_be_read_is_not_written(form, items, value, encoder, registry_url):
    with pytest.raises(InvalidRecordError, match="no consumer could read it back"):
        encoder(form, peers.register(registry_url, {"type": "array", "items": items})).encode([value])


def test_many_equal_records_compress_well_and_are_read(encoder, subject):
    ours = encoder("deflate", subject)
    assert ours.decode(ours.encode([SAMPLE] * 20_000, 1).body, 1) == [SAMPLE] * 20_000


def test_deep_data_is_invalid(encoder, registry_url):
    ours = encoder("single", peers.register(registry_url, record_of(next=["null", "R"])))
    with pytest.raises(InvalidMessageError, match="nested too deeply"):
        ours.decode(ours.encode([{"next": None}]).body[:10] + b"\x02" * 10**6 + b"\0")
