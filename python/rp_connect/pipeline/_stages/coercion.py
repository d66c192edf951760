"""Converting the fields of dicts."""

import reprlib
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE, resolve
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ValidationError, require_callable
from rp_connect.pipeline._parts import Kind, Run
from rp_connect.pipeline._stages.functions import SimpleStage

Converter = Callable[[Any], Any]

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class TypeCoercion(SimpleStage):
    """Converts the fields that are present, each with its type or function.

    A value that cannot be converted stays as it is, and is counted in a warning at the end; if `strict`, it fails.
    """

    def __init__(self, mapping: Mapping[str, Converter], strict: bool = False, name: str = "type_coercion") -> None:
        for field, convert in mapping.items():
            require_callable(**{f"the type of {field!r}": convert})
        super().__init__(name, Kind.MAP, self._coerce)
        self.mapping = dict(mapping)
        self.strict = strict
        # Text is the usual case, and `int` and `float` read it as we would.
        self._converters = [
            (field, to if to in (int, float) else None, _careful(to)) for field, to in self.mapping.items()
        ]
        self._ctx: PipelineContext | None = None
        self._failures: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def _coerce(self, record: Any) -> Any:
        if not isinstance(record, dict):
            return record
        coerced = {**record}
        for field, from_text, convert in self._converters:
            try:
                value = coerced[field]
            except KeyError:
                continue
            try:
                if from_text and type(value) is str:
                    coerced[field] = from_text(value)
                    continue
                coerced[field] = value = convert(value)
            except Exception as error:
                self._failed(record, field, error)
                continue
            if AWAITABLE[type(value)]:
                return self._coerce_later(record, coerced, field)
        return coerced

    async def _coerce_later(self, record: dict[Any, Any], coerced: dict[Any, Any], waiting: str) -> Any:
        for field, _, convert in self._converters[list(self.mapping).index(waiting) :]:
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

    async def close_part(self, failed: bool) -> None:
        if self._ctx is not None:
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
    careful: dict[object, Converter] = {bool: _to_bool, int: _to_int, str: _to_str, Decimal: _to_decimal}
    return careful.get(to, to) if isinstance(to, type) else to


def _to_bool(value: Any) -> bool:
    if isinstance(value, str):
        return _TRUTH[value.strip().lower()]
    return {0: False, 1: True}[value]


def _to_int(value: Any) -> int:
    whole = int(value)
    if not isinstance(value, str | bytes) and whole != value:
        raise ValueError("it has a fraction")
    return whole


def _to_str(value: Any) -> str:
    if value is None:
        raise ValueError("None is no text")
    return value.decode() if isinstance(value, bytes) else str(value)


def _to_decimal(value: Any) -> Decimal:
    return Decimal(repr(value) if type(value) is float else value)
