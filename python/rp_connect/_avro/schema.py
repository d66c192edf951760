"""Parses a schema.

Only what leaves the binary form in doubt is refused, since registries hold schemas that break the other rules. A name
may have any characters, and may be defined again. An invalid default or logical type is ignored.
"""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import fastavro.schema

from rp_connect._avro.errors import Mismatch, expected

NAMED = ("record", "enum", "fixed")
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "string", "bytes")
_KINDS = (*_PRIMITIVES, *NAMED, "error", "array", "map")

# Timestamps in nanoseconds are left out, as a datetime could not hold them whole.
_LOGICAL_TYPES = {
    "int": ("date", "time-millis"),
    "long": ("time-micros", "timestamp-millis", "timestamp-micros", "local-timestamp-millis", "local-timestamp-micros"),
    "bytes": ("decimal", "big-decimal"),
    "fixed": ("decimal", "duration", "uuid"),
    "string": ("uuid",),
}
_FIXED_SIZES = {"duration": 12, "uuid": 16}


@dataclass(eq=False, repr=False)
class Type:
    kind: str
    name: str
    """The full name of a named type, and otherwise its kind."""
    attributes: dict[str, Any] = field(default_factory=dict)
    logical: str = ""
    precision: int = 0
    scale: int = 0
    size: int = 0
    symbols: list[str] = field(default_factory=list)
    items: Type = field(init=False)
    """Of an array or a map."""
    fields: list[Field] = field(default_factory=list)
    branches: list[Type] = field(default_factory=list)

    def __str__(self) -> str:
        return " or ".join(map(str, self.branches)) if self.kind == "union" else self.logical or self.name

    @property
    def is_nullable(self) -> bool:
        return any(each.kind == "null" for each in (self, *self.branches))


@dataclass(eq=False, repr=False)
class Field:
    name: str
    type: Type
    attributes: dict[str, Any]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Its name, and then its aliases."""
        return self.name, *aliases(self.attributes)


def aliases(attributes: dict[str, Any]) -> list[str]:
    names = attributes.get("aliases")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


class Schema:
    """A whole schema. `references` define the names that it uses, each after those that it needs itself."""

    def __init__(self, text: str | bytes, references: tuple[str, ...] = ()) -> None:
        parser = _Parser()
        for each in (*references, text):
            self.root = parser.parse(json.loads(each), "")
        self.has_annotations = parser.has_annotations
        """Whether it has a logical type, or a primitive with other attributes."""
        self.has_empty_parts = parser.has_empty_parts
        """Whether it has a field or an item that takes no bytes."""

    @cached_property
    def fingerprint(self) -> bytes:
        """CRC-64-AVRO, little-endian."""
        canonical = json.dumps(_export(self.root, {}, canonical=True), ensure_ascii=False, separators=(",", ":"))
        return bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))

    @cached_property
    def standalone_text(self) -> str:
        """Its text, with what it refers to written out."""
        return json.dumps(_export(self.root, {}, canonical=False))


parse = lru_cache(maxsize=1024)(Schema)
"""Equal texts give the same object, so it serves as a key for whatever is compiled from it."""


class _Parser:
    def __init__(self) -> None:
        self._named: dict[str, Type] = {}
        self.has_annotations = self.has_empty_parts = False

    def parse(self, node: Any, namespace: str) -> Type:
        if isinstance(node, list):
            branches = [self.parse(each, namespace) for each in node]
            if any(branch.kind == "union" for branch in branches):
                raise Mismatch("a union cannot be a branch of a union")
            return Type("union", "union", branches=branches)
        if isinstance(node, dict):
            return (
                self._define(node, namespace) if node.get("type") in _KINDS else self.parse(node.get("type"), namespace)
            )
        if not isinstance(node, str):
            raise expected("a type", node)
        if node in _PRIMITIVES:
            return Type(node, node)
        if known := self._named.get(_full_name(namespace, node)) or self._named.get(node):
            return known
        raise Mismatch(f"unknown type {node!r}")

    def _define(self, node: dict[str, Any], namespace: str) -> Type:
        kind = "record" if node["type"] == "error" else node["type"]
        new = Type(kind, kind, node)
        if kind in NAMED:
            name, own = node.get("name"), node.get("namespace")
            if not name or not isinstance(name, str):
                raise Mismatch(f"a type of kind {kind} has no name")
            new.name = _full_name(own if isinstance(own, str) else namespace, name)
            namespace = new.name.rpartition(".")[0]
            self._named[new.name] = new

        match kind:
            case "fixed":
                new.size = _count(node.get("size"))
                if new.size < 0:
                    raise expected(f"a size for {new.name}", node.get("size"))
            case "enum":
                symbols = node.get("symbols")
                if not isinstance(symbols, list) or len({s for s in symbols if isinstance(s, str)}) < len(symbols):
                    raise Mismatch(f"expected a list of different strings as the symbols of {new.name}")
                new.symbols = symbols
            case "array" | "map":
                new.items = self.parse(node.get("items" if kind == "array" else "values"), namespace)
            case "record":
                new.fields = self._fields(new.name, node.get("fields"), namespace)
        parts = [new.items] if kind == "array" else [each.type for each in new.fields]
        self.has_empty_parts |= any(each.kind == "null" for each in parts)
        self.has_empty_parts |= kind in ("record", "fixed") and not (new.fields or new.size)
        _set_logical_type(new)
        self.has_annotations |= "logicalType" in node or (kind in _PRIMITIVES and len(node) > 1)
        return new

    def _fields(self, record: str, nodes: Any, namespace: str) -> list[Field]:
        if not isinstance(nodes, list):
            raise expected(f"a list of fields for {record}", nodes)
        fields: dict[str, Field] = {}
        for node in nodes:
            name = node.get("name") if isinstance(node, dict) else None
            if not isinstance(name, str):
                raise Mismatch(f"a field of {record} has no name")
            if name in fields:
                raise Mismatch(f"{record} has two fields named {name}")
            try:
                fields[name] = Field(name, self.parse(node.get("type"), namespace), node)
            except Mismatch as mismatch:
                raise mismatch.within(f".{name}") from None
        return list(fields.values())


def _set_logical_type(new: Type) -> None:
    name, scale = new.attributes.get("logicalType"), new.attributes.get("scale")
    if name not in _LOGICAL_TYPES.get(new.kind, ()):
        return
    if name == "decimal":
        new.precision, new.scale = _count(new.attributes.get("precision")), 0 if scale is None else _count(scale)
        fits = new.kind == "bytes" or new.precision <= math.log10(2) * (8 * new.size - 1)
        valid = fits and new.precision > 0 and 0 <= new.scale <= new.precision
    else:
        valid = new.kind != "fixed" or new.size == _FIXED_SIZES[name]
    if valid:
        new.logical = name


def _count(attribute: Any) -> int:
    return attribute if type(attribute) is int and 0 <= attribute < 2**31 else -1


def _full_name(namespace: str, name: str) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name.removeprefix(".")


def _export(type_: Type, defined: dict[str, Type], *, canonical: bool) -> Any:
    """Return a type as JSON's values: in the specification's Parsing Canonical Form, or with all its attributes."""
    if type_.kind == "union":
        return [_export(branch, defined, canonical=canonical) for branch in type_.branches]
    if type_.kind in _PRIMITIVES:
        return type_.kind if canonical else type_.attributes or type_.kind

    node: dict[str, Any] = {"type": type_.kind}
    if type_.kind in NAMED:
        if (earlier := defined.get(type_.name)) and (canonical or _is_same(earlier, type_)):
            return type_.name
        defined[type_.name] = type_
        node = {"name": type_.name} | node
        if not canonical and "." not in type_.name:
            node["namespace"] = ""  # Or it would take that of the record around it.
    match type_.kind:
        case "fixed":
            node["size"] = type_.size
        case "enum":
            node["symbols"] = type_.symbols
        case "array" | "map":
            node["items" if type_.kind == "array" else "values"] = _export(type_.items, defined, canonical=canonical)
        case "record":
            node["fields"] = [
                ({} if canonical else each.attributes)
                | {"name": each.name, "type": _export(each.type, defined, canonical=canonical)}
                for each in type_.fields
            ]
    return node if canonical else type_.attributes | node


def _is_same(a: Type, b: Type) -> bool:
    return a is b or bool(_export(a, {}, canonical=True) == _export(b, {}, canonical=True))
