"""Sorts values and types into classes. Avro types of one class, such as int and long, read back alike."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from rp_connect._avro.logical import family
from rp_connect._avro.schema import Type
from rp_connect._runtime.conversions import classify

NON_FINITE = ("NaN", "Infinity", "-Infinity")

TEXTUAL = frozenset({"string", "bytes", "date", "time", "timestamp", "local-timestamp", "decimal", "duration", "uuid"})
"""The classes that JSON writes as strings."""

_OF_KINDS = {"int": "long", "float": "double", "enum": "string", "fixed": "bytes", "record": "map"}
_OF_TYPES = {type(None): "null", bool: "boolean", int: "long", float: "double", str: "string", bytes: "bytes"}
_OF_TYPES |= {list: "array", dict: "map"}
_OF_RULES = {
    "datetime.date": "date",
    "datetime.time": "time",
    "datetime.timedelta": "duration",
    "decimal.Decimal": "decimal",
    "uuid.UUID": "uuid",
    "rp_connect.NonFinite": "double",
}


class Form(Enum):
    """Where a value comes from, which decides what a string may stand for."""

    OBJECTS = auto()
    """A program's own objects, whose bytes are `bytes`."""
    RECORD = auto()
    """A pipeline's record, whose bytes may also be base64."""
    JSON = auto()
    """Parsed JSON, where a string is as likely to be bytes or a date as to be text."""
    DEFAULT = auto()
    """A field's default, which has no logical type, and a character for each byte."""


def class_of_type(type_: Type) -> str:
    return family(type_) or _OF_KINDS.get(type_.kind, type_.kind)


def classified(value: Any) -> tuple[str, Any]:
    """Return a value's class, and the value, converted if it is a dataclass, a tuple, one of numpy's or the like."""
    while type(value) not in _OF_TYPES:
        rule, convert = classify(type(value))
        if rule in _OF_RULES:
            return _OF_RULES[rule], value
        if rule == "datetime.datetime":
            return "local-timestamp" if value.utcoffset() is None else "timestamp", value
        if isinstance(value, bytes | bytearray | memoryview):
            value = bytes(value)
        elif rule:
            value = convert(value)
        elif isinstance(value, Mapping | Sequence):
            value = dict(value) if isinstance(value, Mapping) else list(value)
        else:
            return "other", value
    return _OF_TYPES[type(value)], value
