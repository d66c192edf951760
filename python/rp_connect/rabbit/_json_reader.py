"""Reads Avro's JSON encoding.

fastavro's reader for it checks no types, and builds a parser for every body. Ours is compiled once for a schema, and
leaves schema resolution and logical types to fastavro by passing the record through the binary encoding.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from io import BytesIO
from typing import Any

import fastavro

from rp_connect._runtime.values import fast_decode
from rp_connect.rabbit._avro_binary import read_datum
from rp_connect.rabbit._readers import Compiler, Mismatch, Reader, first_match
from rp_connect.rabbit._schema import Node, Schema


def read_json(body: bytes, writer: Schema, reader: Schema) -> Iterator[Any]:
    try:
        values = [fast_decode(body)]
    except Exception:  # Several records, or what only the standard library reads.
        return map(_compile(writer, reader), _parse_all(body))
    return map(_compile(writer, reader), values)


def _parse_all(body: bytes) -> Iterator[Any]:
    text, position, decoder = body.decode("utf-8-sig"), 0, json.JSONDecoder()
    while position < len(text):
        if text[position].isspace():
            position += 1
        else:
            value, position = decoder.raw_decode(text, position)
            yield value


@lru_cache(maxsize=1024)
def _compile(writer: Schema, reader: Schema) -> Reader:
    if reader is writer and not writer.has_logical_types:
        return _AvroJson(writer, tag=False).compile(writer.parsed)

    read = _AvroJson(writer, tag=True, widen=True).compile(writer.parsed)
    wide_writer = Schema(_widen(writer.definition))
    wide_reader = wide_writer if reader is writer else Schema(_widen(reader.definition))

    def read_and_resolve(value: Any) -> Any:
        stream = BytesIO()
        fastavro.schemaless_writer(stream, wide_writer.parsed, read(value))
        stream.seek(0)
        return read_datum(stream, wide_writer, wide_reader)

    return read_and_resolve


def _widen(node: Node) -> Node:
    """Return a schema with double for float, so that 0.1 is still 0.1 after the binary encoding."""
    if isinstance(node, list):
        widened = list(map(_widen, node))
        return [branch for index, branch in enumerate(widened) if branch not in widened[:index]]
    if isinstance(node, dict):
        return node | {key: _widen(node[key]) for key in ("type", "items", "values", "fields") if key in node}
    return "double" if node == "float" else node


class _AvroJson(Compiler):
    """If `tag`, a union gives `(branch, value)`, which fastavro's writer understands."""

    def __init__(self, schema: Schema, *, tag: bool, widen: bool = False) -> None:
        super().__init__(schema)
        self._tag = tag
        self._widen = widen
        self._defaults = self if isinstance(self, Defaults) else Defaults(schema, tag=tag, widen=widen)

    def text_to_bytes(self, text: str) -> bytes:
        return text.encode("latin-1")

    def default(self, field: Node) -> Any:
        if "default" not in field:
            raise Mismatch("a value", "none, and the field has no default")
        return self._defaults.compile(field["type"])(field["default"])

    def tag_of(self, branch: Node) -> str:
        label = self.schema.label(branch)
        return "double" if self._widen and label == "float" else label

    def union(self, branches: list[Node]) -> Reader:
        readers = {self.schema.label(branch): (self.tag_of(branch), self.compile(branch)) for branch in branches}
        wanted = " or ".join("null" if label == "null" else f'{{"{label}": ...}}' for label in readers)
        nullable, tag = "null" in readers, self._tag

        def read(value: Any) -> Any:
            if value is None and nullable:
                return None
            if type(value) is dict and len(value) == 1:
                ((label, inner),) = value.items()
                if label in readers:
                    name, read_branch = readers[label]
                    return (name, read_branch(inner)) if tag else read_branch(inner)
            raise Mismatch(wanted, repr(value))

        return read


class Defaults(_AvroJson):
    """Reads the defaults in a schema, which are Avro's JSON except that their unions are not tagged."""

    def union(self, branches: list[Node]) -> Reader:
        return first_match([(self.tag_of(branch), self.compile(branch)) for branch in branches], self._tag)
