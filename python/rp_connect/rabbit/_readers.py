"""Compiles a schema to nested functions that check parsed JSON, and give the values that fastavro would write."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from rp_connect.rabbit._schema import Node, Schema

Reader = Callable[[Any], Any]

_INTEGER_BOUNDS = {"int": 1 << 31, "long": 1 << 63}
_EXACT_TYPES = {"null": type(None), "boolean": bool, "string": str}
_NON_FINITE = ("NaN", "Infinity", "-Infinity", "INF", "-INF")


class Mismatch(ValueError):
    """A value does not fit its type. Each level that it passes on the way out adds its step to `path`."""

    def __init__(self, wanted: str, got: str) -> None:
        self.problem = f"expected {wanted}, got {got:.80}"
        self.path = ""

    def __str__(self) -> str:
        return f"{self.path.removeprefix('.')}: {self.problem}" if self.path else self.problem


class Compiler(ABC):
    """The rules that all JSON forms share. They differ in unions, bytes and logical types."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._records: dict[str, Reader] = {}

    @abstractmethod
    def union(self, branches: list[Node]) -> Reader: ...

    @abstractmethod
    def text_to_bytes(self, text: str) -> bytes: ...

    @abstractmethod
    def default(self, field: Node) -> Any:
        """Return the value of a field that is missing, or raise `Mismatch`."""

    def compile(self, node: Node) -> Reader:
        kind, definition = self.schema.resolve(node)
        match kind:
            case "union":
                return self.union(definition)
            case "record":
                return self._records.get(definition["name"]) or self._record(definition)
            case "array":
                return _array(self.compile(definition["items"]))
            case "map":
                return _map(self.compile(definition["values"]))
            case "enum":
                return _enum(definition["symbols"])
            case "bytes" | "fixed":
                return self._bytes(definition["size"] if kind == "fixed" else None)
            case "int" | "long":
                return _integer(kind)
            case "float" | "double":
                return _number
            case _:
                return _exact(kind)

    def _record(self, definition: Node) -> Reader:
        fields: list[tuple[str, Reader, Node]] = []

        def read(value: Any) -> dict[str, Any]:
            if type(value) is not dict:
                raise Mismatch(f"an object for record {definition['name']}", repr(value))
            record = {}
            try:
                for name, read_field, field in fields:
                    record[name] = read_field(value[name]) if name in value else self.default(field)
            except Mismatch as mismatch:
                mismatch.path = f".{name}{mismatch.path}"
                raise
            return record

        self._records[definition["name"]] = read  # Before its fields, which may refer to it.
        fields += [(field["name"], self.compile(field["type"]), field) for field in definition["fields"]]
        return read

    def _bytes(self, size: int | None) -> Reader:
        def read(value: Any) -> bytes:
            try:
                data = self.text_to_bytes(value) if type(value) is str else value
            except ValueError:
                data = None
            if type(data) is not bytes or size not in (None, len(data)):
                raise Mismatch("a string of bytes" if size is None else f"a string of {size} bytes", repr(value))
            return data

        return read


def first_match(branches: list[tuple[str, Reader]], tag: bool) -> Reader:
    """Return the reader of a union whose value does not name its branch."""

    def read(value: Any) -> Any:
        inner = None
        for label, read_branch in branches:
            try:
                return (label, read_branch(value)) if tag else read_branch(value)
            except Mismatch as mismatch:
                inner = mismatch if mismatch.path else inner
        raise inner or Mismatch(" or ".join(label for label, _ in branches), repr(value))

    return read


def _exact(kind: str) -> Reader:
    wanted = _EXACT_TYPES[kind]

    def read(value: Any) -> Any:
        if type(value) is wanted:
            return value
        raise Mismatch(kind, repr(value))

    return read


def _integer(kind: str) -> Reader:
    low, high = -_INTEGER_BOUNDS[kind], _INTEGER_BOUNDS[kind]

    def read(value: Any) -> int:
        if type(value) is int and low <= value < high:
            return value
        raise Mismatch(kind, repr(value))

    return read


def _number(value: Any) -> float:
    if type(value) is float:
        return value
    if type(value) is int or value in _NON_FINITE:
        return float(value)
    raise Mismatch("a number", repr(value))


def _enum(symbols: list[str]) -> Reader:
    known = frozenset(symbols)

    def read(value: Any) -> str:
        if type(value) is str and value in known:
            return value
        raise Mismatch(f"one of {', '.join(symbols)}", repr(value))

    return read


def _array(read_item: Reader) -> Reader:
    def read(value: Any) -> list[Any]:
        if type(value) is not list:
            raise Mismatch("an array", repr(value))
        items = []
        try:
            for item in value:
                items.append(read_item(item))
        except Mismatch as mismatch:
            mismatch.path = f"[{len(items)}]{mismatch.path}"
            raise
        return items

    return read


def _map(read_item: Reader) -> Reader:
    def read(value: Any) -> dict[str, Any]:
        if type(value) is not dict:
            raise Mismatch("an object", repr(value))
        items = {}
        try:
            for key, item in value.items():
                items[key] = read_item(item)
        except Mismatch as mismatch:
            mismatch.path = f"[{key!r}]{mismatch.path}"
            raise
        return items

    return read
