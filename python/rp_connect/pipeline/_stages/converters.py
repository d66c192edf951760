"""Reading a value as a number, a truth value or a time, where the type itself would lose or invent something."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache, partial
from typing import Any

from rp_connect.pipeline._errors import ConfigurationError

Converter = Callable[[Any], Any]

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPOGRAPHIC = str.maketrans("\N{MINUS SIGN}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019", "-   '")
_THOUSANDS_MARKS = (",", ".", " ", "'", "_")
_NOTATIONS = [(decimal, mark) for mark in (None, *_THOUSANDS_MARKS) for decimal in ".," if decimal != mark]
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
_POINT_OR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
# `fromisoformat` would read 10.30 as 0.3 seconds after ten.
_FRACTION_WITHOUT_SECONDS = re.compile(r"(^|[^\d:])\d\d(:?\d\d)?[.,]")


class Refusal(ValueError):
    """A value cannot be converted. The message is the cure."""


class Notation:
    """How numbers are written."""

    def __init__(self, decimal: str | None, thousands: str | None) -> None:
        self.is_given = decimal is not None or thousands in (",", ".")
        self.decimal = ("," if thousands == "." else ".") if decimal is None else decimal
        self.thousands = thousands.translate(_TYPOGRAPHIC) if isinstance(thousands, str) else thousands
        if (self.decimal, self.thousands) not in _NOTATIONS:
            raise ConfigurationError(
                f"decimal must be '.' or ',', and thousands another of {_THOUSANDS_MARKS}; "
                f"got {decimal!r} and {thousands!r}"
            )
        self.doubted: set[str] = set()
        """The fields in which a point may mark thousands, until a value such as 1.5 shows that it does not."""
        self._pattern = _number_pattern(self.decimal, self.thousands)

    def standard(self, text: str, field: str) -> str:
        """Return a number as Python writes it."""
        text = text.strip() if text.isascii() else text.translate(_TYPOGRAPHIC).strip()
        if not self._pattern.fullmatch(text) and not _NOT_FINITE.fullmatch(text):
            raise Refusal(_cure_for_number(text))
        if field in self.doubted and "." in text:
            if _POINT_OR_THOUSANDS.fullmatch(text):
                raise Refusal(f"in a file with semicolons, the point may mark thousands: {_cure_for_number(text)}")
            self.doubted.discard(field)
        return (text.replace(self.thousands, "") if self.thousands else text).replace(self.decimal, ".")


@cache
def _number_pattern(decimal: str, thousands: str | None) -> re.Pattern[str]:
    whole, point = r"\d+", re.escape(decimal)
    if thousands:
        # Groups of two are India's: 12,34,567.
        mark = re.escape(thousands)
        whole += rf"|[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?")


def _cure_for_number(text: str) -> str:
    """Return the arguments for each number that `text` could be."""
    readings: dict[str, str] = {}
    for decimal, thousands in _NOTATIONS if any(mark in text for mark in _THOUSANDS_MARKS) else ():
        if _number_pattern(decimal, thousands).fullmatch(text):
            arguments = [f"decimal={decimal!r}"] * (decimal in text) + [f"thousands={thousands!r}"] * bool(thousands)
            readings.setdefault(text.replace(thousands or "_", "").replace(decimal, "."), ", ".join(arguments))
    cures = ", or ".join(f"{arguments} if it is {number:.40}" for number, arguments in readings.items())
    return f"give {cures}" if cures else "it is no plain number: correct it, or convert it with a function of your own"


def converter_for(to: Converter, field: str, notation: Notation) -> Converter:
    """Return the function that converts a field's values to a type. Any other callable is its own."""
    careful: dict[object, Converter] = {
        bool: _to_bool,
        str: _to_str,
        int: partial(_to_int, notation, field),
        float: partial(_to_float, notation, field),
        Decimal: partial(_to_decimal, notation, field),
        **{kind: partial(_to_moment, kind) for kind in (datetime, date, time)},
    }
    return careful.get(to, to) if isinstance(to, type) else to


def _to_bool(value: Any) -> bool:
    try:
        return _TRUTH[value.strip().lower()] if isinstance(value, str) else {0: False, 1: True}[value]
    except KeyError:
        raise Refusal("write true, false, yes, no, 1 or 0, or convert it with a function of your own") from None


def _to_str(value: Any) -> str:
    if value is None:
        raise ValueError("None is no text")
    return value.decode() if isinstance(value, bytes) else str(value)


def _to_int(notation: Notation, field: str, value: Any) -> int:
    if not isinstance(value, str):
        if (whole := int(value)) != value and not isinstance(value, bytes):
            raise Refusal("it has a fraction, so use float or Decimal")
        return whole
    text = notation.standard(value, field)
    if not notation.is_given and _POINT_OR_THOUSANDS.fullmatch(text):
        raise Refusal(_cure_for_number(text))
    digits, _, fraction = text.partition(".")
    # A spreadsheet saves a long number as 1.23457E+11, without its last digits.
    if fraction.strip("0") or not digits.lstrip("+-").isdigit():
        raise Refusal("it is not written as a whole number, so use float or Decimal")
    return int(digits)


def _to_float(notation: Notation, field: str, value: Any) -> float:
    if not isinstance(value, str):
        return float(value)
    number = float(text := notation.standard(value, field))
    if math.isinf(number) and not _NOT_FINITE.fullmatch(text):
        raise Refusal("it is too large for a float, so use Decimal")
    return number


def _to_decimal(notation: Notation, field: str, value: Any) -> Decimal:
    if isinstance(value, str):
        return Decimal(notation.standard(value, field))
    return Decimal(repr(value) if type(value) is float else value)


def _to_moment(kind: Any, value: Any) -> Any:
    if type(value) is kind:
        return value
    try:
        moment = kind.fromisoformat(text := value.strip())
        if kind is date or not moment.microsecond or not _FRACTION_WITHOUT_SECONDS.search(text):
            return moment
    except ValueError:
        pass
    raise Refusal("it is not ISO 8601, so give its format, as in lambda text: datetime.strptime(text, '%d/%m/%Y')")
