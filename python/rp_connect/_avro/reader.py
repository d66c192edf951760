"""Reads a value's binary form."""

import math
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from rp_connect._avro.binary import (
    COLLECTION_BYTES,
    FIELD_BYTES,
    ITEM_BYTES,
    TRUNCATED,
    Source,
    TooLarge,
    TooManyParts,
    allowed_parts,
    read_bytes,
    read_long,
)
from rp_connect._avro.errors import Mismatch
from rp_connect._avro.resolution import Converter, Plan, Resolver
from rp_connect._avro.schema import Field, Schema, Type
from rp_connect._avro.writer import default_data
from rp_connect._non_finite import NonFinite

Reader = Callable[[Source], Any]

# The readers leave these to rise, which costs nothing while the data is good.
_BAD_DATA = (Mismatch, IndexError, struct.error, UnicodeError)
_FLOAT = struct.Struct("<f")


def decode(data: bytes, writer: Schema, reader: Schema) -> Any:
    """Return the value that is the whole of `data`, as `reader` sees it, or raise `Mismatch`."""
    return read_whole(compile_reader(writer, reader), data)


@lru_cache(maxsize=1024)
def compile_reader(writer: Schema, reader: Schema) -> Reader:
    return Compiler().compile(Resolver().plan(writer.root, reader.root))


def read_whole(read: Reader, data: bytes) -> Any:
    source = Source(data)
    source.parts, source.memory = allowed_parts(len(data)), math.inf
    value = read_next(read, source)
    source.expect_end()
    return value


def read_next(read: Reader, source: Source) -> Any:
    try:
        return read(source)
    except _BAD_DATA as error:
        raise _as_mismatch(error) from None
    except RecursionError:
        raise Mismatch("the value is nested too deeply") from None


def default_reader(field: Field, reader: Type | None) -> Callable[[], Any] | None:
    """Return a function that makes a field's default, with its logical types, if the field has one."""
    data = default_data(field)
    if data is None:
        return None
    compiled = cache(lambda: Compiler().compile(ShortFloats().plan(field.type, reader)))
    made: list[Any] = []

    def make() -> Any:
        if made:
            return made[0]
        value = read_whole(compiled(), data)
        if not isinstance(value, list | dict):  # Records must not share what can be changed.
            made.append(value)
        return value

    return make


class ShortFloats(Resolver):
    """Gives 0.1 for the 32-bit float that is nearest to it, and not 0.10000000149011612."""

    def converter(self, writer: Type, reader: Type) -> Converter | None:
        return shortest if writer.kind == "float" else super().converter(writer, reader)


def shortest(value: float) -> float:
    for digits in () if value - value else (6, 7, 8):
        with suppress(OverflowError):
            if _FLOAT.unpack(_FLOAT.pack(rounded := float(f"{value:.{digits}g}")))[0] == value:
                return rounded
    return value


class Compiler:
    def __init__(self) -> None:
        self._records: dict[Plan, Reader] = {}

    def compile(self, plan: Plan) -> Reader:
        read, convert = self._stored(plan), plan.convert
        return (lambda source: convert(read(source))) if convert else read

    def branch(self, plan: Plan) -> Reader:
        return self.compile(plan)

    def _stored(self, plan: Plan) -> Reader:
        type_ = plan.writer
        match type_.kind:
            case "union":
                return _union(type_, list(map(self.branch, plan.parts)))
            case "record":
                return self._records.get(plan) or self._record(plan)
            case "array":
                return _array(self.compile(plan.parts[0]), _item_bytes(plan.parts[0]), _weight(plan.parts[0]))
            case "map":
                return _map(self.compile(plan.parts[0]), _item_bytes(plan.parts[0]), _weight(plan.parts[0]))
            case "enum":
                return _enum(type_)
            case "fixed":
                return _fixed(type_.size)
        return _PRIMITIVES[type_.kind]

    def _record(self, plan: Plan) -> Reader:
        fields: list[tuple[str | None, Reader]] = []
        defaults = [(each.name, make) for each in plan.defaults if (make := default_reader(each, each.type))]
        size, drops_fields = len(plan.parts), None in plan.targets
        weight = _weight(plan)

        def read(source: Source) -> dict[Any, Any]:
            source.parts -= size
            source.memory -= weight
            if source.parts < 0 or source.memory < 0:
                raise TooManyParts if source.parts < 0 else TooLarge
            record = {}
            try:
                for name, read_field in fields:
                    record[name] = read_field(source)
            except _BAD_DATA as error:
                raise _as_mismatch(error).within(f".{name}" if name else "") from None
            if drops_fields:
                del record[None]
            if defaults:
                for name, make in defaults:
                    record[name] = make()
            return record

        self._records[plan] = read  # Before its fields, which may refer to it.
        for target, part in zip(plan.targets, plan.parts, strict=True):
            fields.append((target.name if target else None, self.compile(part)))
        return read


def _weight(plan: Plan) -> int:
    """Return the bytes that a value takes, apart from the collections and items in it."""
    if plan.writer.kind == "record":
        return COLLECTION_BYTES + FIELD_BYTES * len(plan.writer.fields)
    return COLLECTION_BYTES if plan.writer.kind in ("array", "map") else 0


def _item_bytes(plan: Plan) -> int:
    """Return the bytes for an item's place, and for an object of its own if it does not claim those itself."""
    if plan.writer.kind == "union":
        return max(map(_item_bytes, plan.parts), default=ITEM_BYTES)
    if plan.writer.logical or plan.writer.kind in ("string", "bytes", "fixed"):
        return 4 * ITEM_BYTES
    return 2 * ITEM_BYTES if plan.writer.kind in ("float", "double") else ITEM_BYTES


def _as_mismatch(error: Exception) -> Mismatch:
    if isinstance(error, Mismatch):
        return error
    return Mismatch("a string is not UTF-8" if isinstance(error, UnicodeError) else TRUNCATED)


def _boolean(source: Source) -> bool:
    byte = source.read(1)[0]
    if byte > 1:
        raise Mismatch(f"{byte} is not a boolean")
    return byte == 1


def _int(source: Source) -> int:
    byte = source.read(1)[0]
    if byte < 0x80:
        return (byte >> 1) ^ -(byte & 1)
    source.seek(-1, 1)
    number = read_long(source)
    if not -0x80000000 <= number <= 0x7FFFFFFF:
        raise Mismatch(f"{number} is too large for an int")
    return number


def _float(code: str) -> Reader:
    unpack, size = struct.Struct(code).unpack, struct.calcsize(code)

    def read(source: Source) -> Any:
        (number,) = unpack(source.read(size))
        return NonFinite(number) if number - number else number

    return read


def _string(source: Source) -> str:
    byte = source.read(1)[0]
    if byte & 0x81:  # The length takes more bytes, or is negative.
        source.seek(-1, 1)
        return read_bytes(source).decode()
    data = source.read(byte >> 1)
    if len(data) != byte >> 1:
        raise Mismatch(TRUNCATED)
    return data.decode()


_PRIMITIVES: dict[str, Reader] = {
    "null": lambda source: None,
    "boolean": _boolean,
    "int": _int,
    "long": read_long,
    "float": _float("<f"),
    "double": _float("<d"),
    "string": _string,
    "bytes": read_bytes,
}


def _fixed(size: int) -> Reader:
    def read(source: Source) -> bytes:
        data = source.read(size)
        if len(data) != size:
            raise Mismatch(TRUNCATED)
        return data

    return read


def _enum(type_: Type) -> Reader:
    symbols, count = type_.symbols, len(type_.symbols)

    def read(source: Source) -> str:
        number = read_long(source)
        if not 0 <= number < count:
            raise Mismatch(f"{type_} has no choice number {number}")
        return symbols[number]

    return read


def _union(type_: Type, branches: list[Reader]) -> Reader:
    count = len(branches)

    def read(source: Source) -> Any:
        number = read_long(source)
        if not 0 <= number < count:
            raise Mismatch(f"{type_} has no choice number {number}")
        return branches[number](source)

    return read


def _block(source: Source, item_bytes: int, item_weight: int) -> int:
    """Return how many items follow. The last block has none."""
    count = read_long(source)
    if count < 0:  # The block's size in bytes comes next.
        count = -count
        read_long(source)
    source.parts -= count
    if source.parts < 0:
        raise TooManyParts
    source.memory -= item_bytes * count if count else COLLECTION_BYTES
    if source.memory < item_weight * count:  # The items will claim that, so the refusal need not wait for them.
        raise TooLarge
    return count


def _array(read_item: Reader, item_bytes: int, item_weight: int) -> Reader:
    def read(source: Source) -> list[Any]:
        items: list[Any] = []
        while count := _block(source, item_bytes, item_weight):
            try:
                for _ in range(count):
                    items.append(read_item(source))
            except _BAD_DATA as error:
                raise _as_mismatch(error).within(f"[{len(items)}]") from None
        return items

    return read


def _map(read_item: Reader, item_bytes: int, item_weight: int) -> Reader:
    def read(source: Source) -> dict[str, Any]:
        entries = {}
        while count := _block(source, item_bytes, item_weight):
            for _ in range(count):
                key = _string(source)
                try:
                    entries[key] = read_item(source)
                except _BAD_DATA as error:
                    raise _as_mismatch(error).within(f"[{key!r}]") from None
        return entries

    return read
