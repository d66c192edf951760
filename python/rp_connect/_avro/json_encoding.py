"""Avro's JSON encoding, with tagged unions and a line for each record."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from rp_connect._avro import reader as binary
from rp_connect._avro.binary import Source
from rp_connect._avro.errors import Mismatch, expected
from rp_connect._avro.resolution import Converter, Plan, Resolver
from rp_connect._avro.schema import Schema, Type
from rp_connect._avro.values import NON_FINITE
from rp_connect._non_finite import NonFinite
from rp_connect._runtime.values import fast_decode

_NON_FINITE = (*NON_FINITE, "INF", "-INF")
_EXACT_TYPES = {"null": type(None), "boolean": bool, "string": str}
_dumps = json.JSONEncoder(default=lambda data: data.decode("latin-1"), check_circular=False).encode


def write_json(records: Iterable[bytes], schema: Schema) -> bytes:
    """Return the JSON for records in binary form, where their branches and defaults are already chosen."""
    read = _compile_shape(schema)
    return "\n".join([_dumps(binary.read_whole(read, record)) for record in records]).encode()


@lru_cache(maxsize=1024)
def _compile_shape(schema: Schema) -> binary.Reader:
    return _Tagging().compile(_AsStored().plan(schema.root, schema.root))


class _AsStored(Resolver):
    def converter(self, writer: Type, reader: Type) -> Converter | None:
        if writer.kind == "float":
            return lambda value: _spell_non_finite(binary.shortest(value))
        return _spell_non_finite if writer.kind == "double" else None


def _spell_non_finite(value: float) -> float | str:
    return json.dumps(value) if type(value) is NonFinite else value


class _Tagging(binary.Compiler):
    def branch(self, plan: Plan) -> binary.Reader:
        read, name = self.compile(plan), plan.writer.name

        def read_tagged(source: Source) -> dict[str, Any]:
            return {name: read(source)}

        return read if name == "null" else read_tagged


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
def _compile(writer: Schema, reader: Schema) -> Converter:
    return _Compiler().compile(Resolver().plan(writer.root, reader.root))


class _Compiler:
    def __init__(self) -> None:
        self._records: dict[Plan, Converter] = {}

    def compile(self, plan: Plan) -> Converter:
        read, convert = self._stored(plan), plan.convert
        return (lambda value: convert(read(value))) if convert else read

    def _stored(self, plan: Plan) -> Converter:
        type_ = plan.writer
        match type_.kind:
            case "union":
                return _union({part.writer.name: self.compile(part) for part in plan.parts})
            case "record":
                return self._records.get(plan) or self._record(plan)
            case "array":
                return _array(self.compile(plan.parts[0]))
            case "map":
                return _map(self.compile(plan.parts[0]))
            case "enum":
                return _enum(type_.symbols)
            case "bytes" | "fixed":
                return _bytes(type_.size if type_.kind == "fixed" else None)
            case "int" | "long":
                return _integer(type_.kind)
            case "float" | "double":
                return _number
        return _exact(type_.kind)

    def _record(self, plan: Plan) -> Converter:
        type_, drops_fields = plan.writer, None in plan.targets
        fields: list[tuple[str, str | None, Converter]] = []
        own_defaults: dict[str, Callable[[], Any] | None] = {}
        defaults = [(each.name, make) for each in plan.defaults if (make := binary.default_reader(each, each.type))]

        def read(value: Any) -> dict[Any, Any]:
            if type(value) is not dict:
                raise expected(f"an object for record {type_.name}", value)
            record, used = {}, len(fields)
            try:
                for name, target, read_field in fields:
                    if name in value:
                        record[target] = read_field(value[name])
                    elif make := own_defaults[name]:
                        record[target], used = make(), used - 1
                    else:
                        raise Mismatch("expected a value, got none, and the field has no default")
            except Mismatch as mismatch:
                raise mismatch.within(f".{name}") from None
            if used < len(value):  # Leaving it out would lose data in silence.
                raise Mismatch(f"not a field of {type_.name}").within(f".{min(value.keys() - own_defaults.keys())}")
            if drops_fields:
                del record[None]
            if defaults:
                for name, make in defaults:
                    record[name] = make()
            return record

        self._records[plan] = read  # Before its fields, which may refer to it.
        for field, target, part in zip(type_.fields, plan.targets, plan.parts, strict=True):
            fields.append((field.name, target.name if target else None, self.compile(part)))
            own_defaults[field.name] = binary.default_reader(field, target.type if target else None)
        return read


def _union(branches: dict[str, Converter]) -> Converter:
    wanted = " or ".join("null" if name == "null" else f'{{"{name}": ...}}' for name in branches)
    read_null = branches.get("null")

    def read(value: Any) -> Any:
        if value is None and read_null:
            return read_null(None)
        if type(value) is dict and len(value) == 1:
            ((name, inner),) = value.items()
            if name in branches:
                return branches[name](inner)
        raise expected(wanted, value)

    return read


def _exact(kind: str) -> Converter:
    wanted = _EXACT_TYPES[kind]

    def read(value: Any) -> Any:
        if type(value) is wanted:
            return value
        raise expected(kind, value)

    return read


def _integer(kind: str) -> Converter:
    high = 1 << (31 if kind == "int" else 63)
    low = -high

    def read(value: Any) -> int:
        if type(value) is int and low <= value < high:
            return value
        raise expected(kind, value)

    return read


def _number(value: Any) -> float:
    if type(value) is not float:
        if type(value) is not int and value not in _NON_FINITE:
            raise expected("a number", value)
        value = float(value)
    return NonFinite(value) if value - value else value


def _bytes(size: int | None) -> Converter:
    def read(value: Any) -> bytes:
        if type(value) is str and size in (None, len(value)):
            try:
                return value.encode("latin-1")
            except UnicodeError:
                pass
        raise expected("a string of bytes" if size is None else f"a string of {size} bytes", value)

    return read


def _enum(symbols: list[str]) -> Converter:
    known = frozenset(symbols)

    def read(value: Any) -> str:
        if type(value) is str and value in known:
            return value
        raise expected(f"one of {', '.join(symbols)}", value)

    return read


def _array(read_item: Converter) -> Converter:
    def read(value: Any) -> list[Any]:
        if type(value) is not list:
            raise expected("an array", value)
        items = []
        try:
            for item in value:
                items.append(read_item(item))
        except Mismatch as mismatch:
            raise mismatch.within(f"[{len(items)}]") from None
        return items

    return read


def _map(read_item: Converter) -> Converter:
    def read(value: Any) -> dict[str, Any]:
        if type(value) is not dict:
            raise expected("an object", value)
        items = {}
        try:
            for key, item in value.items():
                items[key] = read_item(item)
        except Mismatch as mismatch:
            raise mismatch.within(f"[{key!r}]") from None
        return items

    return read
