"""Writes a value's binary form. Nothing is dropped or guessed."""

import base64
import struct
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from rp_connect._avro import logical
from rp_connect._avro.binary import write_bytes, write_long
from rp_connect._avro.errors import Mismatch, expected
from rp_connect._avro.schema import Field, Schema, Type
from rp_connect._avro.unions import Output, Union, Writer
from rp_connect._avro.values import NON_FINITE, TEXTUAL, Form, classified
from rp_connect._runtime.conversions import convert

_MAX_DEFAULT_SIZE = 1 << 20
"""A default can double with each record whose own defaults it takes."""

_ABSENT = object()
_defaults: WeakKeyDictionary[Field, bytes | None] = WeakKeyDictionary()


def encode(value: Any, schema: Schema, form: Form) -> bytes:
    """Return a value's binary form, or raise `Mismatch`."""
    out = Output()
    try:
        _compile(schema, form)(value, out)
    except Mismatch as mismatch:
        raise mismatch.within(schema.root.name if mismatch.path.startswith(".") else "") from None
    except RecursionError:
        raise Mismatch("the value is nested too deeply") from None
    return bytes(out)


def default_data(field: Field) -> bytes | None:
    """Return the binary form of a field's default, if it has a valid one."""
    return _Compiler(Form.DEFAULT).default_data(field)


@lru_cache(maxsize=1024)
def _compile(schema: Schema, form: Form) -> Writer:
    return _Compiler(form).compile(schema.root)


class _Compiler:
    def __init__(self, form: Form) -> None:
        self._form = form
        self._records: dict[Type, Writer] = {}
        self._pending: set[Field] = set()

    def compile(self, type_: Type) -> Writer:
        write = self._stored(type_)
        if not type_.logical or self._form is Form.DEFAULT:
            return write
        takes_counts = type_.kind in ("int", "long")

        def write_logical(value: Any, out: Output) -> None:
            have, value = classified(value)
            write(value if takes_counts and have not in TEXTUAL else logical.store(type_, value), out)

        return write_logical

    def default_data(self, field: Field) -> bytes | None:
        if self._form is not Form.DEFAULT:
            return default_data(field) if field not in _defaults else _defaults[field]
        if field not in _defaults and field not in self._pending and "default" in field.attributes:
            self._pending.add(field)  # A default that needs itself finds none, and so is invalid.
            out = Output()
            try:
                self.compile(field.type)(field.attributes["default"], out)
                _defaults[field] = bytes(out) if len(out) <= _MAX_DEFAULT_SIZE else None
            except Mismatch:
                _defaults[field] = _null_data(field.type)
        return _defaults.get(field)

    def _absent_data(self, field: Field) -> bytes | None:
        data = self.default_data(field) if "default" in field.attributes else None
        return _null_data(field.type) if data is None else data

    def _stored(self, type_: Type) -> Writer:
        match type_.kind:
            case "union":
                writers = list(map(self.compile, type_.branches))
                return Union(type_, writers, self._form, lambda field: self._absent_data(field) is not None).writer()
            case "record":
                return self._records.get(type_) or self._record(type_)
            case "array":
                return _array(self.compile(type_.items))
            case "map":
                return _map(self.compile(type_.items))
            case "enum":
                return _enum(type_)
            case "bytes" | "fixed":
                return self._bytes(type_)
            case "int" | "long":
                return _integer(type_)
            case "float" | "double":
                return _float(type_)
        return {"null": _null, "boolean": _boolean, "string": _string}[type_.kind]

    def _record(self, type_: Type) -> Writer:
        fields: list[tuple[str, Writer, Field]] = []

        def write(value: Any, out: Output) -> None:
            if type(value) is not dict:
                value = _as("map", value, type_)
            used = len(fields)
            for name, write_field, field in fields:
                try:
                    item = value.get(name, _ABSENT)
                    if item is not _ABSENT:
                        write_field(item, out)
                    elif aliases := [alias for alias in field.names if alias in value]:
                        write_field(value[aliases[0]], out)
                    else:
                        used -= 1
                        self._write_absent(type_, field, out)
                except Mismatch as mismatch:
                    raise mismatch.within(f".{name}") from None
            if used < len(value):  # Leaving it out would lose data in silence.
                taken = {next((name for name in field.names if name in value), None) for field in type_.fields}
                raise Mismatch(f"not a field of {type_}").within(f".{min(value.keys() - taken, key=str)}")

        self._records[type_] = write  # Before its fields, which may refer to it.
        fields += [(field.name, self.compile(field.type), field) for field in type_.fields]
        return write

    def _write_absent(self, record: Type, field: Field, out: Output) -> None:
        data = self._absent_data(field)
        if data is None:
            raise Mismatch(f"missing, and {record} has no default for it")
        if self._form is Form.DEFAULT and len(out) > _MAX_DEFAULT_SIZE:
            raise Mismatch("the default is too large")
        out += data

    def _bytes(self, type_: Type) -> Writer:
        def write(value: Any, out: Output) -> None:
            have, data = classified(value)
            if have == "string" and self._form is not Form.OBJECTS:
                try:
                    data = (
                        data.encode("latin-1") if self._form is Form.DEFAULT else base64.b64decode(data, validate=True)
                    )
                except ValueError:
                    raise expected("bytes, or text in base64", value) from None
            elif have != "bytes":
                raise expected(type_, value)
            if type_.kind == "bytes":
                write_bytes(data, out)
            elif len(data) == type_.size:
                out += data
            else:
                raise Mismatch(f"expected the {type_.size} bytes of {type_.name}, got {len(data)}")

        return write


def _null_data(type_: Type) -> bytes | None:
    out = bytearray()
    kinds = [branch.kind for branch in type_.branches]
    if "null" in kinds:
        write_long(kinds.index("null"), out)
    return bytes(out) if type_.is_nullable else None


def _as(wanted: str, value: Any, name: object) -> Any:
    have, value = classified(value)
    if have != wanted:
        raise expected(name, value)
    return value


def _null(value: Any, out: Output) -> None:
    _as("null", value, "null")


def _boolean(value: Any, out: Output) -> None:
    out.append(value if type(value) is bool else _as("boolean", value, "boolean"))


def _string(value: Any, out: Output) -> None:
    try:
        data = (value if type(value) is str else _text(value)).encode()
    except UnicodeError:
        raise expected("a string that is UTF-8", value) from None
    write_long(len(data), out)
    out += data


def _text(value: Any) -> str:
    """Return a string, bytes as text, or the text that JSON has for a logical value."""
    have, value = classified(value)
    if have not in TEXTUAL:
        raise expected("string", value)
    return str(value.decode() if have == "bytes" else convert(value))


def _integer(type_: Type) -> Writer:
    high = 1 << (31 if type_.kind == "int" else 63)

    def write(value: Any, out: Output) -> None:
        if type(value) is not int:
            have, value = classified(value)
            if have != "long" and not (have == "double" and value.is_integer() and abs(value) <= 2**53):
                raise expected(type_, value)
            value = int(value)
        if not -high <= value < high:
            raise expected(type_, value)
        write_long(value, out)

    return write


def _float(type_: Type) -> Writer:
    pack = struct.Struct("<f" if type_.kind == "float" else "<d").pack

    def write(value: Any, out: Output) -> None:
        if type(value) is not float:
            have, value = classified(value)
            if have not in ("long", "double") and value not in NON_FINITE:
                raise expected(type_, value)
        try:
            out += pack(float(value))
        except OverflowError:
            raise Mismatch(f"the number is too large for a {type_}") from None

    return write


def _enum(type_: Type) -> Writer:
    numbers = {symbol: number for number, symbol in enumerate(type_.symbols)}

    def write(value: Any, out: Output) -> None:
        have, symbol = classified(value)
        if have != "string" or symbol not in numbers:
            raise expected(f"one of {', '.join(numbers)}", value)
        write_long(numbers[symbol], out)

    return write


def _array(write_item: Writer) -> Writer:
    def write(value: Any, out: Output) -> None:
        items = value if type(value) is list else _as("array", value, "array")
        if items:
            write_long(len(items), out)
        for index, item in enumerate(items):
            try:
                write_item(item, out)
            except Mismatch as mismatch:
                raise mismatch.within(f"[{index}]") from None
        out.append(0)

    return write


def _map(write_item: Writer) -> Writer:
    def write(value: Any, out: Output) -> None:
        entries = value if type(value) is dict else _as("map", value, "map")
        if entries:
            write_long(len(entries), out)
        for key, item in entries.items():
            try:
                _string(key, out)
                write_item(item, out)
            except Mismatch as mismatch:
                raise mismatch.within(f"[{key!r}]") from None
        out.append(0)

    return write
