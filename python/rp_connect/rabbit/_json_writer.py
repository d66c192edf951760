"""Writes Avro's JSON encoding.

fastavro's writer for it builds a parser for every body. Its binary writer makes the same choices of branches, defaults
and logical values far faster, so a record is written as binary, and read back under a schema that has the JSON's shape.
"""

import itertools
import json
import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from rp_connect.rabbit._schema import Node, Schema

_AS_JSON = "rp-connect-json"  # A logical type of our own, which is how fastavro lets a value be adjusted.
_FLOAT = struct.Struct("f")
_encode = json.JSONEncoder(default=lambda data: data.decode("latin-1"), check_circular=False).encode


def write_json(records: Sequence[Any], schema: Schema) -> bytes:
    stream, shape = BytesIO(), _json_shape(schema)
    for record in records:
        fastavro.schemaless_writer(stream, schema.parsed, record)
    stream.seek(0)
    return "\n".join([_encode(fastavro.schemaless_reader(stream, shape)) for _ in records]).encode()


@lru_cache(maxsize=1024)
def _json_shape(schema: Schema) -> Any:
    """Drop the logical types, and put each branch of a union in a record, whose binary form is that of its field."""
    names: dict[str, str] = {}
    new_names = (f"n{number}" for number in itertools.count())

    def tagged(branch: Node) -> Node:
        if (label := schema.label(branch)) == "null":
            return label
        return {"type": "record", "name": next(new_names), "fields": [{"name": label, "type": shape(branch)}]}

    def shape(node: Node) -> Node:
        kind, definition = schema.resolve(node)
        match kind:
            case "union":
                return list(map(tagged, definition))
            case "array":
                return {"type": kind, "items": shape(definition["items"])}
            case "map":
                return {"type": kind, "values": shape(definition["values"])}
            case "float" | "double":
                return {"type": kind, "logicalType": _AS_JSON}
            case "record" | "enum" | "fixed":
                return names.get(definition["name"]) or define(kind, definition)
        return kind

    def define(kind: str, definition: Node) -> Node:
        name = names[definition["name"]] = next(new_names)
        if kind == "record":
            fields = [{"name": field["name"], "type": shape(field["type"])} for field in definition["fields"]]
            return {"type": kind, "name": name, "fields": fields}
        return {"type": kind, "name": name} | {key: definition[key] for key in ("symbols", "size") if key in definition}

    return fastavro.parse_schema(shape(schema.parsed))


def _double(value: float, *_schemas: object) -> float | str:
    """JSON has no NaN or infinity, so they go as text."""
    return value if math.isfinite(value) else json.dumps(value)


def _float(value: float, *_schemas: object) -> float | str:
    """Return 0.1 for the 32-bit float that is nearest to it, and not 0.10000000149011612."""
    for digits in (6, 7, 8):
        if _FLOAT.unpack(_FLOAT.pack(rounded := float(f"{value:.{digits}g}")))[0] == value:
            return _double(rounded)
    return _double(value)


LOGICAL_READERS.update({f"float-{_AS_JSON}": _float, f"double-{_AS_JSON}": _double})
