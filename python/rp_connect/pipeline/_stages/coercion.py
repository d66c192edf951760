"""Converting the fields of dicts."""

import reprlib
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from itertools import takewhile
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE, compiled, resolve
from rp_connect.pipeline._errors import ValidationError, field_mapping, list_fields, require_callable
from rp_connect.pipeline._parts import Kind, Run
from rp_connect.pipeline._stages.converters import Converter, Notation, Refusal, converter_for
from rp_connect.pipeline._stages.functions import SimpleStage

# A loop over the fields would cost as much as converting them, so their steps are compiled in a row.
_START = """\
def function(record):
    if not isinstance(record, dict):
        return record
    if unseen:
        note_fields(record)
    coerced = {**record}
"""
# Text is the usual case, and the types read most of it as we would.
_INT_FIELD = """\
    try:
        value = coerced[field{i}]
        coerced[field{i}] = int(value) if type(value) is str and "_" not in value else convert{i}(value)
    except Exception:
        convert_again(record, coerced, field{i}, convert{i})
"""
# A number less itself is zero, unless it is NaN or has overflowed.
_FRACTION_FIELD = """\
    try:
        value = coerced[field{i}]
        if (
            type(value) is not str
            or "_" in value
            or (doubted and field{i} in doubted and "." in value)
            or (number := to{i}(value)) - number
        ):
            number = convert{i}(value)
        coerced[field{i}] = number
    except Exception:
        convert_again(record, coerced, field{i}, convert{i})
"""
_OTHER_FIELD = """\
    if field{i} in coerced:
        try:
            coerced[field{i}] = value = convert{i}(coerced[field{i}])
        except Exception as error:
            failed(record, coerced, field{i}, error)
        else:
            if AWAITABLE[type(value)]:
                return coerce_later(record, coerced, field{i})
"""


class TypeCoercion(SimpleStage):
    """Converts the fields that are present, each with its type or function.

    A value that cannot be converted fails, unless it is empty, which becomes `None`. A field that no record has fails
    the run. If not `strict`, all such values stay as they are, and are counted in a warning at the end.
    `decimal` and `thousands` are the marks in the text of numbers.
    """

    keeps_table = True

    def __init__(
        self,
        mapping: Mapping[str, Converter],
        strict: bool = True,
        name: str = "type_coercion",
        *,
        decimal: str | None = None,
        thousands: str | None = None,
    ) -> None:
        self.mapping = field_mapping(mapping, "TypeCoercion")
        for field, convert in mapping.items():
            require_callable(**{f"the type of {field!r}": convert})
        self.strict = strict
        self._notation = Notation(decimal, thousands)
        self._converters = [(field, converter_for(to, field, self._notation)) for field, to in self.mapping.items()]
        self._unseen: set[str] = set()
        self._first_fields: list[Any] | None = None
        self._lookalikes: dict[Any, str] = {}
        self._is_given_table = False
        super().__init__(name, Kind.MAP, self._compile())
        self._run: Run | None = None
        self._failures: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def _compile(self) -> Converter:
        code = _START
        names: dict[str, Any] = {
            "AWAITABLE": AWAITABLE,
            "unseen": self._unseen,
            "doubted": self._notation.doubted,
            "note_fields": self._note_fields,
            "failed": self._failed,
            "convert_again": self._convert_again,
            "coerce_later": self._coerce_later,
        }
        for i, (field, convert) in enumerate(self._converters):
            to = self.mapping[field] if self._notation.decimal == "." else None
            code += (_INT_FIELD if to is int else _FRACTION_FIELD if to in (float, Decimal) else _OTHER_FIELD).format(
                i=i
            )
            names |= {f"field{i}": field, f"to{i}": to, f"convert{i}": convert}
        return compiled(f"{code}    return coerced\n", "type coercion", names)

    def _note_fields(self, record: dict[Any, Any]) -> None:
        self._unseen.difference_update(record)
        if self._first_fields is None:
            self._first_fields = list(record)
            if self.strict and self._run:
                self._begin_checks(self._run, record)
        for other, field in self._lookalikes.items():
            if other in record and field in self._unseen:
                message = f"Cannot coerce field {field!r}: the record has {other!r}; use that name, or RenameFields"
                raise self._invalid(message, record, field, "missing")
        if self._is_given_table:
            self._require_every_field(record)

    def _begin_checks(self, run: Run, first: dict[Any, Any]) -> None:
        wanted = {_letters(field): field for field in self._unseen}
        others = (other for other in first if other not in self.mapping)
        self._lookalikes = {other: wanted[_letters(other)] for other in others if _letters(other) in wanted}
        if not self._notation.is_given and getattr(run.source, "suggests_decimal_comma", False):
            self._notation.doubted.update(field for field, to in self.mapping.items() if to in (float, Decimal))
        run.final_checks.append(self._require_every_field)
        earlier = takewhile(lambda stage: stage is not self, run.stages)
        is_given_table = run.source.is_table and all(stage.keeps_table for stage in earlier)
        self._is_given_table = is_given_table and self in run.stages

    def _require_every_field(self, record: Any = None) -> None:
        if self._unseen:
            field = next(field for field in self.mapping if field in self._unseen)
            message = f"{self._describe_unseen()}; correct the name, or give strict=False if the field may be absent"
            raise self._invalid(message, record, field, "missing")

    def _describe_unseen(self) -> str:
        unseen = list_fields(field for field in self.mapping if field in self._unseen)
        return f"stage {self.name!r} found {unseen} in no record. The first has {list_fields(self._first_fields or ())}"

    def _convert_again(self, record: dict[Any, Any], coerced: dict[Any, Any], field: str, convert: Converter) -> None:
        if field in record:
            try:
                coerced[field] = convert(record[field])
            except Exception as error:
                self._failed(record, coerced, field, error)

    async def _coerce_later(self, record: dict[Any, Any], coerced: dict[Any, Any], waiting: str) -> Any:
        for field, convert in self._converters[list(self.mapping).index(waiting) :]:
            if field in record:
                try:
                    coerced[field] = await resolve(coerced[field] if field == waiting else convert(record[field]))
                except Exception as error:
                    coerced[field] = record[field]
                    self._failed(record, coerced, field, error)
        return coerced

    def _failed(self, record: dict[Any, Any], coerced: dict[Any, Any], field: str, error: Exception) -> None:
        value = record[field]
        if self.strict and (value is None or (isinstance(value, str) and not value.strip())):
            coerced[field] = None
            return
        if self.strict or field not in self._failures:
            cure = error if isinstance(error, Refusal) else "correct it, or convert it with a function that accepts it"
            message = f"Cannot coerce field {field!r} to {self._type_name(field)}: got {reprlib.repr(value)}; {cure}"
            if self.strict:
                raise self._invalid(message, record, field, type(value).__name__) from error
            self._examples[field] = message
        self._failures[field] += 1

    def _invalid(self, message: str, record: Any, field: str, got: str) -> ValidationError:
        return ValidationError(message, self.name, record, field=field, expected=self._type_name(field), got=got)

    def _type_name(self, field: str) -> str:
        return getattr(self.mapping[field], "__name__", "the wanted type")

    async def open_part(self, run: Run) -> None:
        self._run = run
        self._failures.clear()
        self._unseen.update(self.mapping)
        self._first_fields = None
        self._lookalikes, self._is_given_table = {}, False

    async def close_part(self, failed: bool) -> None:
        run, self._run = self._run, None
        if run is not None:
            if self._unseen and self._first_fields is not None and not failed:
                run.ctx.logger.warning("%s: %s", run.ctx.pipeline_name, self._describe_unseen())
            for field, count in self._failures.items():
                run.ctx.logger.warning(
                    "%s: stage %r left %d value(s) of %r unconverted. The first: %s",
                    *(run.ctx.pipeline_name, self.name, count, field, self._examples[field]),
                )
        self._unseen.clear()
        self._notation.doubted.clear()


def _letters(field: object) -> str:
    """Return a field's name without what people vary in it: case, spaces and punctuation."""
    return "".join(filter(str.isalnum, str(field).casefold())) or str(field)
