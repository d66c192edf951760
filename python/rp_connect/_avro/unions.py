"""Chooses a union's branch. If two suit a value equally and would not read back alike, a guess would change it."""

import math
import struct
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from rp_connect._avro.binary import write_long
from rp_connect._avro.errors import Mismatch, expected, show
from rp_connect._avro.schema import Field, Type
from rp_connect._avro.values import TEXTUAL, Form, class_of_type, classified

_MAX_TRIALS = 10
"""The nesting of unions that must each try several branches, as the work doubles at each level."""

_SCALARS = TEXTUAL | {"long", "double"}
_FLOAT = struct.Struct("<f")


class Output(bytearray):
    trials = 0
    """How many unions around the value being written are trying more than one branch."""


Writer = Callable[[Any, Output], None]


class Ambiguous(Mismatch):
    def __init__(self, value: Any, a: Type, b: Type) -> None:
        super().__init__(f'{show(value)} is ambiguous, as it could be {a} or {b}: tag it, as in {{"{a.name}": ...}}')


class _Fit(IntEnum):
    """How well a branch suits a value, judged without looking into the value's parts."""

    NONE = 0
    TAGGED = 1
    CONVERTED = 2
    CLOSE = 3
    EXACT = 4


class _Branch(NamedTuple):
    number: int
    type: Type
    class_: str
    write: Writer


class Union:
    """`is_optional` says whether a record's field may be left out."""

    def __init__(self, type_: Type, writers: list[Writer], form: Form, is_optional: Callable[[Field], bool]) -> None:
        self._type, self._form, self._is_optional = type_, form, is_optional
        pairs = enumerate(zip(type_.branches, writers, strict=True))
        self._branches = [_Branch(number, each, class_of_type(each), write) for number, (each, write) in pairs]
        self._tags = {each.type.name: each for each in self._branches}
        self._tags |= {f"{each.type.kind}.{each.type.logical}": each for each in self._branches if each.type.logical}
        self._bytes = next((each for each in type_.branches if each.kind == "bytes" and not each.logical), None)

    def writer(self) -> Writer:
        if self._form is Form.DEFAULT:
            return self._write_first
        if len(self._branches) != 2 or "null" not in self._tags:
            return self._write_best
        null = self._tags["null"].number
        write_other = self._branches[1 - null].write

        def write_nullable(value: Any, out: Output) -> None:
            cls = type(value)
            if value is None:
                out.append(2 * null)
            elif cls is str or cls is int or cls is float or cls is list or (cls is dict and len(value) != 1):
                out.append(2 - 2 * null)
                write_other(value, out)
            else:
                self._write_best(value, out)

        return write_nullable

    def _write_first(self, value: Any, out: Output) -> None:
        if all(_try(branch, value, out) for branch in self._branches):
            raise expected(self._type, value)

    def _write_best(self, value: Any, out: Output) -> None:
        if type(value) is tuple and len(value) == 2 and type(value[0]) is str and value[0] in self._tags:
            return _write(self._tags[value[0]], value[1], out)  # As fastavro's users name a branch.
        have, value = classified(value)
        candidates = [(fit, each, value) for each in self._branches if (fit := self._fit(each, have, value))]
        candidates.sort(key=lambda candidate: -candidate[0])
        if have == "map" and len(value) == 1:
            candidates += [(_Fit.TAGGED, self._tags[key], inner) for key, inner in value.items() if key in self._tags]

        if len(candidates) == 1:
            return _write(*candidates[0][1:], out)
        if not candidates:
            records = [each for each in self._branches if each.type.kind == "record"]
            if have == "map" and len(records) == 1:
                records[0].write(value, out)  # Its error names the field at fault.
            raise expected(self._type, value)
        if out.trials >= _MAX_TRIALS:
            raise Ambiguous(value, candidates[0][1].type, candidates[1][1].type)
        out.trials += 1
        try:
            chosen = self._try_each(candidates, have, value, out)
        finally:
            out.trials -= 1
        # Whether some text happens to be base64 is chance, so failing only then would be a trap.
        if self._form is Form.JSON and have == chosen.kind == "string" and self._bytes:
            raise Ambiguous(value, chosen, self._bytes)

    def _try_each(self, candidates: list[tuple[_Fit, _Branch, Any]], have: str, value: Any, out: Output) -> Type:
        chosen, best, first_error = None, _Fit.NONE, None
        for fit, branch, inner in candidates:
            if fit < best:
                break
            if chosen and branch.type.kind != "record" and branch.class_ == chosen.class_:
                continue
            if error := _try(branch, inner, out):
                first_error = first_error or error
            elif chosen:
                raise Ambiguous(value, chosen.type, branch.type)
            else:
                chosen, best = branch, fit
        if chosen:
            return chosen.type
        raise first_error if first_error and have in ("map", "array") else expected(self._type, value)

    def _fit(self, branch: _Branch, have: str, value: Any) -> _Fit:
        want = branch.class_
        if have == want == "map":
            return self._record_fit(branch.type, value) if branch.type.kind == "record" else _Fit.CLOSE
        if have in ("long", "double") and want == "double":
            if branch.type.kind == "float" and not _is_single(value):
                return _Fit.CONVERTED
            return _Fit.CLOSE if have == "long" else _Fit.EXACT
        if have == want or (have == "string" and self._form is Form.JSON and (want in TEXTUAL or want == "double")):
            return _Fit.EXACT
        return _Fit.CONVERTED if have in _SCALARS and want in _SCALARS else _Fit.NONE

    def _record_fit(self, record: Type, value: dict[str, Any]) -> _Fit:
        absent = [field for field in record.fields if value.keys().isdisjoint(field.names)]
        if len(record.fields) - len(absent) < len(value) or not all(map(self._is_optional, absent)):
            return _Fit.NONE
        return _Fit.CONVERTED if absent else _Fit.EXACT


def _write(branch: _Branch, value: Any, out: Output) -> None:
    write_long(branch.number, out)
    branch.write(value, out)


def _try(branch: _Branch, value: Any, out: Output) -> Mismatch | None:
    start = len(out)
    try:
        _write(branch, value, out)
    except Ambiguous:
        raise
    except Mismatch as mismatch:
        del out[start:]
        return mismatch
    return None


def _is_single(number: float) -> bool:
    try:
        return math.isnan(number) or bool(_FLOAT.unpack(_FLOAT.pack(float(number)))[0] == number)
    except OverflowError:
        return False
