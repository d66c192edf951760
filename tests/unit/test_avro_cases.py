"""The cases that the Go implementation runs too, and what only Python has: schema resolution."""

import io
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import fastavro
import pytest

from rp_connect._avro.errors import Mismatch
from rp_connect._avro.json_encoding import read_json, write_json
from rp_connect._avro.reader import decode
from rp_connect._avro.schema import Schema
from rp_connect._avro.values import Form
from rp_connect._avro.writer import encode

TYPES = {
    "$bytes": bytes.fromhex,
    "$date": date.fromisoformat,
    "$time": time.fromisoformat,
    "$timestamp": datetime.fromisoformat,
    "$local": datetime.fromisoformat,
    "$decimal": Decimal,
    "$uuid": UUID,
    "$float": float,
    "$duration": lambda millis: timedelta(milliseconds=int(millis)),
}


def with_types(node):
    key = next(iter(node), None)
    return TYPES[key](node[key]) if key in TYPES else node


CASES = json.loads(Path(__file__).with_name("avro_cases.json").read_bytes(), object_hook=with_types)["cases"]


def cases(keep):
    return pytest.mark.parametrize("case", list(filter(keep, CASES)), ids=lambda case: case["name"])


def schema_of(definition, references=()):
    return Schema(json.dumps(definition), tuple(map(json.dumps, references)))


def record(name="R", /, **fields):
    """A field is a type, or a type and its default."""
    pairs = {key: kind if type(kind) is tuple else (kind,) for key, kind in fields.items()}
    fields = [{"name": key, **dict(zip(("type", "default"), pair, strict=False))} for key, pair in pairs.items()]
    return {"type": "record", "name": name, "fields": fields}


def encoded(case, schema):
    return encode(case["value"], schema, Form.JSON if case.get("json") else Form.RECORD)


@cases(lambda case: "refusal" not in case)
def test_a_value_and_its_bytes(case):
    schema, data = schema_of(case["schema"], case.get("references", ())), bytes.fromhex(case["hex"])
    wanted = repr(case.get("decoded", case.get("value")))
    if "value" in case:
        assert encoded(case, schema).hex() == case["hex"]
    assert repr(decode(data, schema, schema)) == wanted
    standalone = Schema(schema.standalone_text)
    assert repr(decode(data, standalone, schema)) == wanted
    if case.get("fastavro", True):
        assert repr(fastavro.schemaless_reader(io.BytesIO(data), case["schema"])) == wanted
        canonical = fastavro.schema.to_parsing_canonical_form(case["schema"])
        assert schema.fingerprint.hex() == fastavro.schema.fingerprint(canonical, "CRC-64-AVRO")


@cases(lambda case: "refusal" in case)
def test_a_refusal(case):
    with pytest.raises(Mismatch) as raised:
        schema = schema_of(case["schema"])
        if "value" in case:
            encoded(case, schema)
        elif "hex" in case:
            decode(bytes.fromhex(case["hex"]), schema, schema)
    assert case["refusal"] in str(raised.value)


def enum(*symbols, **more):
    return {"type": "enum", "name": "E", "symbols": symbols, **more}


def resolved(form, writer, value, reader):
    writer, reader = schema_of(writer), schema_of(reader)
    data = encode(value, writer, Form.OBJECTS)
    return (
        decode(data, writer, reader)
        if form == "binary"
        else next(read_json(write_json([data], writer), writer, reader))
    )


MILLIS, MICROS = ({"type": "long", "logicalType": f"timestamp-{unit}"} for unit in ("millis", "micros"))
NOON = datetime(2030, 1, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize("form", ["binary", "json"])
@pytest.mark.parametrize(
    ("writer", "value", "reader", "wanted"),
    [
        ("int", 1, "double", 1.0),
        ("int", 1, ["double", "int"], 1),
        ("string", "é", "bytes", "é".encode()),
        (["null", "bytes"], b"a", "string", "a"),
        (enum("A", "B"), "B", enum("B", "C"), "B"),
        (enum("A", "B"), "A", enum("B", "C", default="C"), "C"),
        (MILLIS, NOON, MICROS, NOON),
        (record("a.Old", x="int"), {"x": 1}, record("b.New", x="long") | {"aliases": ["a.Old"]}, {"x": 1}),
        (record("a.R", x="int"), {"x": 1}, [record("b.R", y=("int", 2)), record("a.R", x="int")], {"x": 1}),
        (record(x=MILLIS, y="int"), {"x": 2**62, "y": 1}, record(y="int", z=("float", 0.1)), {"y": 1, "z": 0.1}),
        (record(), {}, record(x=(["int", "null"], "null")), {"x": None}),
        (record(next=["null", "R"]), {"next": {}}, record(next=["R", "null"]), {"next": {"next": None}}),
    ],
)
def test_resolution(form, writer, value, reader, wanted):
    assert repr(resolved(form, writer, value, reader)) == repr(wanted)


@pytest.mark.parametrize("form", ["binary", "json"])
@pytest.mark.parametrize(
    ("writer", "value", "reader", "complaint"),
    [
        ("long", 1, "int", "long cannot be read as int"),
        (["null", "int"], None, "int", "null cannot be read as int"),
        (record(x="string"), {"x": ""}, record(x=["null", "int"]), "x: string cannot be read as null or int"),
        (record("A", x="int"), {"x": 1}, record("B", x="int"), "A cannot be read as B"),
        (record(), {}, record(x="int"), "without x, which has no default"),
        (enum("A", "B"), "A", enum("B"), "A is not a symbol of E"),
    ],
)
def test_what_cannot_be_resolved(form, writer, value, reader, complaint):
    with pytest.raises(Mismatch, match=complaint):
        resolved(form, writer, value, reader)
