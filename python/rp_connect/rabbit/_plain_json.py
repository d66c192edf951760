"""Records as pipelines hold them: unions are bare, and bytes and times may be base64 and ISO 8601, as in JSON."""

import base64
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

from rp_connect._runtime.values import plain
from rp_connect.rabbit._json_reader import Defaults
from rp_connect.rabbit._readers import Compiler, Mismatch, Reader, first_match
from rp_connect.rabbit._schema import Node, Schema


def _instant(text: str) -> datetime:
    value = datetime.fromisoformat(text)
    if value.tzinfo is None:
        raise ValueError("it would be read in this machine's time zone")
    return value


# For each logical type: what its text must be, its Python type, and how to read the text.
_LOGICAL_TYPES: dict[str, tuple[str, type, Reader]] = {
    "date": ("an ISO 8601 date", date, date.fromisoformat),
    "decimal": ("a decimal number", Decimal, Decimal),
    "uuid": ("a UUID", UUID, UUID),
    **dict.fromkeys(("time-millis", "time-micros"), ("an ISO 8601 time", time, time.fromisoformat)),
    **dict.fromkeys(("timestamp-millis", "timestamp-micros"), ("an ISO 8601 time with its offset", datetime, _instant)),
    **dict.fromkeys(
        ("local-timestamp-millis", "local-timestamp-micros"),
        ("an ISO 8601 date and time", datetime, datetime.fromisoformat),
    ),
}


_KEPT = ("builtins.bytes", "datetime.datetime", "datetime.date", "datetime.time", "decimal.Decimal", "uuid.UUID")


def to_record(value: Any, schema: Schema) -> Any:
    """Return a value as fastavro must be given it, or raise an error that names the field."""
    try:
        return _compile(schema)(value)
    except Mismatch:
        pass
    # It may hold what is not yet plain: a dataclass, a tuple, one of numpy's numbers.
    return _compile(schema)(plain(value, lambda kind, item: item if kind in _KEPT else None, "the record"))


@lru_cache(maxsize=1024)
def _compile(schema: Schema) -> Reader:
    return _PlainJson(schema).compile(schema.parsed)


class _PlainJson(Compiler):
    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self._defaults = Defaults(schema, tag=True)

    def text_to_bytes(self, text: str) -> bytes:
        return base64.b64decode(text, validate=True)

    def default(self, field: Node) -> Any:
        kind, definition = self.schema.resolve(field["type"])
        if "default" not in field and kind == "union" and "null" in definition:
            return None
        return self._defaults.default(field)

    def union(self, branches: list[Node]) -> Reader:
        readers = [
            (self.schema.label(branch), self.compile(branch)) for branch in sorted(branches, key=self._preference)
        ]
        read = first_match(readers, tag=True)
        resolved = map(self.schema.resolve, branches)
        records = {d["name"]: {field["name"] for field in d["fields"]} for kind, d in resolved if kind == "record"}
        objects = [label for label, _ in readers if label in records or label == "map"]
        if len(objects) < 2:
            return read

        def read_closest(value: Any) -> Any:
            """Try only the branches that would drop the fewest of an object's keys."""
            if type(value) is not dict:
                return read(value)
            dropped = {name: len(value.keys() - records.get(name, value)) for name in objects}
            closest = [reader for reader in readers if dropped.get(reader[0]) == min(dropped.values())]
            return first_match(closest, tag=True)(value)

        return read_closest

    def compile(self, node: Node) -> Reader:
        read_raw = super().compile(node)
        kind, definition = self.schema.resolve(node)
        if kind == "union" or definition.get("logicalType") not in _LOGICAL_TYPES:
            return read_raw
        wanted, own_type, parse = _LOGICAL_TYPES[definition["logicalType"]]
        texts = (str, own_type, int, float) if own_type is Decimal else (str, own_type)

        def read(value: Any) -> Any:
            try:
                return parse(str(value)) if type(value) in texts else read_raw(value)
            except (ValueError, ArithmeticError):
                raise Mismatch(wanted, repr(value)) from None

        return read

    def _preference(self, branch: Node) -> int:
        """Order a union so that a value stays what it is: text is not taken for base64, nor 1 for 1.0."""
        kind, definition = self.schema.resolve(branch)
        if kind == "string" and "logicalType" not in definition:
            return 1  # After the enums and logical types, which accept only some text.
        return {"double": 2, "float": 3, "fixed": 4, "bytes": 5}.get(kind, 0)
