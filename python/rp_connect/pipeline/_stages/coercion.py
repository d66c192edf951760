"""Converting the fields of dicts."""

import re
import reprlib
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE, compiled, resolve
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ValidationError, field_mapping, list_fields, require_callable
from rp_connect.pipeline._parts import Kind, Run
from rp_connect.pipeline._stages.functions import SimpleStage

Converter = Callable[[Any], Any]

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# Three digits after a point may be thousands.
_WHOLE = re.compile(r"\s*([-+]?\d+)\.(0|00|0{4,})\s*")

# A loop over the fields would cost as much as converting them, so their steps are compiled in a row.
_START = """\
def function(record):
    if not isinstance(record, dict):
        return record
    if unseen:
        note_fields(record)
    coerced = {**record}
"""
# Text is the usual case, and `int` and `float` read most of it as we would.
_NUMBER_FIELD = """\
    try:
        value = coerced[field{i}]
        coerced[field{i}] = to{i}(value) if type(value) is str else convert{i}(value)
    except Exception:
        convert_again(record, coerced, field{i}, convert{i})
"""
_OTHER_FIELD = """\
    if field{i} in coerced:
        try:
            coerced[field{i}] = value = convert{i}(coerced[field{i}])
        except Exception as error:
            failed(record, field{i}, error)
        else:
            if AWAITABLE[type(value)]:
                return coerce_later(record, coerced, field{i})
"""


class TypeCoercion(SimpleStage):
    """Converts the fields that are present, each with its type or function.

    A value that cannot be converted stays as it is, and is counted in a warning at the end; if `strict`, it fails.
    """

    def __init__(self, mapping: Mapping[str, Converter], strict: bool = False, name: str = "type_coercion") -> None:
        self.mapping = field_mapping(mapping, "TypeCoercion")
        for field, convert in mapping.items():
            require_callable(**{f"the type of {field!r}": convert})
        self.strict = strict
        self._converters = [(field, _careful(to)) for field, to in self.mapping.items()]
        self._unseen: set[str] = set()
        self._first_fields: str | None = None
        super().__init__(name, Kind.MAP, self._compile())
        self._ctx: PipelineContext | None = None
        self._failures: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def _compile(self) -> Converter:
        code = _START
        names: dict[str, Any] = {
            "AWAITABLE": AWAITABLE,
            "unseen": self._unseen,
            "note_fields": self._note_fields,
            "failed": self._failed,
            "convert_again": self._convert_again,
            "coerce_later": self._coerce_later,
        }
        for i, (field, convert) in enumerate(self._converters):
            to = self.mapping[field]
            code += (_NUMBER_FIELD if to in (int, float) else _OTHER_FIELD).format(i=i)
            names |= {f"field{i}": field, f"to{i}": to, f"convert{i}": convert}
        return compiled(f"{code}    return coerced\n", "type coercion", names)

    def _note_fields(self, record: dict[Any, Any]) -> None:
        self._first_fields = self._first_fields or list_fields(record)
        self._unseen.difference_update(record)

    def _convert_again(self, record: dict[Any, Any], coerced: dict[Any, Any], field: str, convert: Converter) -> None:
        if field in record:
            try:
                coerced[field] = convert(record[field])
            except Exception as error:
                self._failed(record, field, error)

    async def _coerce_later(self, record: dict[Any, Any], coerced: dict[Any, Any], waiting: str) -> Any:
        for field, convert in self._converters[list(self.mapping).index(waiting) :]:
            if field in record:
                try:
                    coerced[field] = await resolve(coerced[field] if field == waiting else convert(record[field]))
                except Exception as error:
                    coerced[field] = record[field]
                    self._failed(record, field, error)
        return coerced

    def _failed(self, record: dict[Any, Any], field: str, error: Exception) -> None:
        if self.strict or field not in self._failures:
            value = record[field]
            expected = getattr(self.mapping[field], "__name__", "the wanted type")
            message = f"Cannot coerce field {field!r} to {expected}: got {reprlib.repr(value)}"
            if self.mapping[field] in (int, float, Decimal) and isinstance(value, str) and "," in value:
                message += " (a comma may mark thousands or decimals: convert it with a function of your own)"
            if self.strict:
                got = type(value).__name__
                raise ValidationError(message, self.name, record, field=field, expected=expected, got=got) from error
            self._examples[field] = message
        self._failures[field] += 1

    async def open_part(self, run: Run) -> None:
        self._ctx = run.ctx
        self._failures.clear()
        self._unseen.update(self.mapping)
        self._first_fields = None

    async def close_part(self, failed: bool) -> None:
        if self._ctx is not None:
            if self._unseen and self._first_fields and not failed:
                unseen = list_fields(field for field in self.mapping if field in self._unseen)
                self._ctx.logger.warning(
                    "%s: stage %r found %s in no record. The first has %s",
                    *(self._ctx.pipeline_name, self.name, unseen, self._first_fields),
                )
            for field, count in self._failures.items():
                self._ctx.logger.warning(
                    "%s: stage %r left %d value(s) of %r unconverted. The first: %s",
                    *(self._ctx.pipeline_name, self.name, count, field, self._examples[field]),
                )


def _careful(to: Converter) -> Converter:
    """Return a converter that refuses where the type itself would lose or invent something."""
    if to in (datetime, date, time):
        kind: Any = to
        return lambda value: value if type(value) is kind else kind.fromisoformat(value.strip())
    careful: dict[object, Converter] = {
        bool: _to_bool,
        int: _to_int,
        float: _to_float,
        str: _to_str,
        Decimal: _to_decimal,
    }
    return careful.get(to, to) if isinstance(to, type) else to


def _to_bool(value: Any) -> bool:
    if isinstance(value, str):
        return _TRUTH[value.strip().lower()]
    return {0: False, 1: True}[value]


def _to_int(value: Any) -> int:
    if isinstance(value, str):
        text = _plain_minus(value)
        return int(digits[1] if (digits := _WHOLE.fullmatch(text)) else text)
    whole = int(value)
    if not isinstance(value, bytes) and whole != value:
        raise ValueError("it has a fraction")
    return whole


def _to_float(value: Any) -> float:
    return float(_plain_minus(value))


def _to_str(value: Any) -> str:
    if value is None:
        raise ValueError("None is no text")
    return value.decode() if isinstance(value, bytes) else str(value)


def _to_decimal(value: Any) -> Decimal:
    return Decimal(repr(value) if type(value) is float else _plain_minus(value))


def _plain_minus(value: Any) -> Any:
    return value.replace("\N{MINUS SIGN}", "-") if isinstance(value, str) else value
