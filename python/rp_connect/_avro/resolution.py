"""The specification's schema resolution: a plan for reading what one schema wrote as another sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rp_connect._avro import logical
from rp_connect._avro.errors import Mismatch
from rp_connect._avro.schema import NAMED, Field, Type, aliases
from rp_connect._avro.writer import default_data

Converter = Callable[[Any], Any]

_PROMOTIONS: dict[tuple[str, str], Converter | None] = {
    ("int", "long"): None,
    ("float", "double"): None,
    **dict.fromkeys([("int", "float"), ("int", "double"), ("long", "float"), ("long", "double")], float),
    ("string", "bytes"): str.encode,
    ("bytes", "string"): bytes.decode,
}


@dataclass(eq=False, repr=False)
class Plan:
    writer: Type
    convert: Converter | None = None
    """From the value as it is stored to the reader's."""
    parts: list[Plan] = field(default_factory=list)
    """For the writer's fields, its branches, or its one type of item."""
    targets: list[Field | None] = field(default_factory=list)
    """The reader's field for each of the writer's."""
    defaults: list[Field] = field(default_factory=list)
    """The reader's fields that the writer lacks."""


class Resolver:
    """Where the schemas do not match, the plan fails only if a value reaches that place."""

    def __init__(self) -> None:
        self._records: dict[tuple[Type, Type | None], Plan] = {}

    def plan(self, writer: Type, reader: Type | None) -> Plan:
        """With no reader, the value is to be passed over."""
        if writer.kind == "union":
            parts = [self.plan(each, each if reader is writer else reader) for each in writer.branches]
            return Plan(writer, parts=parts)
        if reader and reader.kind == "union":
            reader = max([reader, *reader.branches], key=lambda each: _likeness(writer, each))
        if reader and not _likeness(writer, reader):
            passed_over = self.plan(writer, None)
            refusal = _refuse(f"{writer.name} cannot be read as {reader}")
            return Plan(writer, refusal, passed_over.parts, passed_over.targets)
        match writer.kind:
            case "record":
                return self._records.get((writer, reader)) or self._record(writer, reader)
            case "array" | "map":
                return Plan(writer, parts=[self.plan(writer.items, reader and reader.items)])
        return Plan(writer, self.converter(writer, reader) if reader else None)

    def converter(self, writer: Type, reader: Type) -> Converter | None:
        if writer.logical:  # Its own unit or scale says what the value means.
            return logical.loader(writer)
        if writer.kind == "enum" and not set(writer.symbols) <= set(reader.symbols):
            return _symbol_converter(reader)
        return _PROMOTIONS.get((writer.kind, reader.kind))

    def _record(self, writer: Type, reader: Type | None) -> Plan:
        plan = self._records[writer, reader] = Plan(writer)  # Before its fields, which may refer to it.
        written = {each.name for each in writer.fields}
        targets = {each.name: each for each in reader.fields if each.name in written} if reader else {}
        for each in reader.fields if reader else ():
            if each.name in written:
                continue
            if old_names := [name for name in each.names if name in written and name not in targets]:
                targets[old_names[0]] = each
            elif default_data(each) is not None:
                plan.defaults.append(each)
            else:
                plan.convert = _refuse(f"{writer.name} was written without {each.name}, which has no default")
        plan.targets += [targets.get(each.name) for each in writer.fields]
        pairs = zip(writer.fields, plan.targets, strict=True)
        plan.parts += [self.plan(each.type, target.type if target else None) for each, target in pairs]
        return plan


def _refuse(problem: str) -> Converter:
    def convert(value: Any) -> Any:
        raise Mismatch(problem)

    return convert


def _likeness(writer: Type, reader: Type) -> int:
    """Return 0 if the types do not match, and otherwise the more, the better they do."""
    if writer.kind != reader.kind:
        return int((writer.kind, reader.kind) in _PROMOTIONS)
    if writer.size != reader.size:
        return 0
    if writer.kind not in NAMED or writer.name == reader.name:
        return 3
    names = [name.rpartition(".")[2] for name in (reader.name, *aliases(reader.attributes))]
    return 2 if writer.name.rpartition(".")[2] in names else 0


def _symbol_converter(reader: Type) -> Converter:
    known, default = frozenset(reader.symbols), reader.attributes.get("default")

    def convert(symbol: str) -> Any:
        if symbol in known:
            return symbol
        if default in reader.symbols:
            return default
        raise Mismatch(f"{symbol} is not a symbol of {reader.name}, which has no default")

    return convert
