"""Converts between logical values and the integers, bytes and strings that are stored for them."""

import re
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import MAX_PREC, Context, Decimal
from functools import partial
from typing import Any
from uuid import UUID

from rp_connect._avro.binary import Source, read_bytes, read_long, write_bytes, write_long
from rp_connect._avro.errors import Mismatch, expected, show
from rp_connect._avro.schema import Type

MAX_DECIMAL_DIGITS = 10_000
"""Converting a decimal takes more than linear time."""

_EXACT = Context(prec=MAX_PREC)
_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)
_UNITS = {"date": _DAY, "millis": timedelta(milliseconds=1), "micros": timedelta(microseconds=1)}
_DURATION = struct.Struct("<III")
_MAX_TIMEDELTA_DAYS = 100_000  # The engine's own durations end soon after.
_ISO_DURATION = re.compile(r"P(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.(\d{1,3})\d*)?S)?)?")


def family(type_: Type) -> str:
    """Return a logical type's name without its unit. Those of one family read back alike."""
    return type_.logical.removesuffix("-millis").removesuffix("-micros").removeprefix("big-")


def loader(type_: Type) -> Callable[[Any], Any]:
    """Return a function from what is stored to the logical value."""
    match family(type_):
        case "decimal":
            return _load_big_decimal if type_.logical == "big-decimal" else partial(_load_decimal, type_.scale)
        case "uuid":
            return _parse_uuid if type_.kind == "string" else lambda data: UUID(bytes=data)
        case "duration":
            return _load_duration
    return _moment_loader(type_)


def store(type_: Type, value: Any) -> Any:
    """Return what is stored for a logical value, or for its text."""
    match family(type_):
        case "decimal":
            return _store_decimal(type_, value)
        case "uuid":
            parsed = value if isinstance(value, UUID) else _parse_uuid(value)
            return parsed.bytes if type_.kind == "fixed" else str(value)
        case "duration":
            return _store_duration(value)
    return _store_moment(type_, value)


def _unit(type_: Type) -> timedelta:
    return _UNITS[type_.logical.rpartition("-")[2]]


def _moment_loader(type_: Type) -> Callable[[int], Any]:
    unit, is_clock = _unit(type_), family(type_) == "time"
    epoch = {"date": _EPOCH.date(), "timestamp": _EPOCH.replace(tzinfo=UTC)}.get(family(type_), _EPOCH)
    per_day = _DAY // unit

    def load(count: int) -> Any:
        try:
            if not is_clock:
                return epoch + unit * count
            if 0 <= count < per_day:
                return (_EPOCH + unit * count).time()
        except OverflowError:
            pass
        raise Mismatch(f"{count} is out of range for a {type_}")

    return load


def _store_moment(type_: Type, value: Any) -> int:
    """What is finer than the type's unit is dropped. No value is ever read in this machine's time zone."""
    kind = family(type_)
    moment = _parse_moment(kind, value) if isinstance(value, str) else value
    if isinstance(moment, datetime) and (offset := moment.utcoffset()) is not None:
        wall = datetime.combine(moment.date(), moment.time()) - _EPOCH
        if kind == "timestamp":
            return (wall - offset) // _unit(type_)
        if moment is value:  # The other types hold what the clock on the wall shows.
            return (wall % _DAY if kind == "time" else wall) // _unit(type_)
    elif isinstance(moment, datetime):
        if kind == "local-timestamp":
            return (datetime.combine(moment.date(), moment.time()) - _EPOCH) // _unit(type_)
    elif isinstance(moment, date) and kind == "date":
        return (moment - _EPOCH.date()).days
    elif isinstance(moment, time) and kind == "time" and moment.tzinfo is None:
        return (datetime.combine(_EPOCH, moment) - _EPOCH) // _unit(type_)
    example = {"date": "2030-01-31", "time": "12:30:00", "timestamp": "2030-01-31T12:30:00Z"}
    zone = ", with its time zone" if kind == "timestamp" else ""
    raise expected(f"a {type_} such as {example.get(kind, '2030-01-31T12:30:00')}{zone}", value)


def _parse_moment(kind: str, text: str) -> date | time | None:
    """Python would also take bare digits for any of these, and a date for a date and time."""
    try:
        if kind == "date":
            return date.fromisoformat(text) if text.count("-") == 2 else None
        return (time if kind == "time" else datetime).fromisoformat(text) if ":" in text else None
    except ValueError:
        return None


def _too_many_digits() -> Mismatch:
    return Mismatch(f"a decimal has more than {MAX_DECIMAL_DIGITS} digits")


def _load_decimal(scale: int, data: bytes) -> Decimal:
    if len(data) > MAX_DECIMAL_DIGITS // 2 or abs(scale) > MAX_DECIMAL_DIGITS:
        raise _too_many_digits()
    return Decimal(int.from_bytes(data, signed=True)).scaleb(-scale, _EXACT)


def _load_big_decimal(data: bytes) -> Decimal:
    source = Source(data)
    try:
        unscaled, scale = read_bytes(source), read_long(source)
        source.expect_end()
    except (IndexError, Mismatch):
        raise Mismatch("a big-decimal is malformed") from None
    return _load_decimal(scale, unscaled)


def _store_decimal(type_: Type, value: Any) -> bytes:
    """It never rounds: a number with more digits than the schema allows is an error."""
    try:
        number = Decimal(str(value)) if isinstance(value, Decimal | str | int | float) else None
    except (ArithmeticError, ValueError):
        number = None
    if number is None or not number.is_finite():
        raise expected(type_, value)
    _, digits, exponent = number.as_tuple()
    if max(len(digits), abs(int(exponent)), type_.scale) > MAX_DECIMAL_DIGITS:
        raise _too_many_digits()

    if type_.logical == "big-decimal":
        data = bytearray()
        write_bytes(_twos_complement(int(number.scaleb(-int(exponent), _EXACT)), 0), data)
        write_long(-int(exponent), data)
        return bytes(data)
    unscaled = number.scaleb(type_.scale, _EXACT)
    if unscaled != int(unscaled) or (unscaled and unscaled.adjusted() >= type_.precision):
        raise Mismatch(f"{show(value)} does not fit in {type_.precision} digits, {type_.scale} of them after the point")
    return _twos_complement(int(unscaled), type_.size)


def _twos_complement(number: int, least_size: int) -> bytes:
    return number.to_bytes(max(least_size, max(number, ~number).bit_length() // 8 + 1), signed=True)


def _parse_uuid(text: Any) -> UUID:
    try:
        return UUID(text if isinstance(text, str) else "")
    except ValueError:
        raise expected("uuid", text) from None


def _load_duration(data: bytes) -> timedelta | str:
    """Months have no fixed length, so a duration that has them is ISO 8601 text."""
    months, days, millis = _DURATION.unpack(data)
    if months == 0 and days <= _MAX_TIMEDELTA_DAYS:
        return timedelta(days=days, milliseconds=millis)
    return f"P{months}M{days}DT{millis // 1000}.{millis % 1000:03}S"


def _store_duration(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, timedelta):
        months, days, millis = 0, value.days, value.seconds * 1000 + value.microseconds // 1000
    elif isinstance(value, str) and (match := _ISO_DURATION.fullmatch(value)):
        *whole, fraction = match.groups("0")
        months, days, hours, minutes, seconds = map(int, whole)
        millis = ((hours * 60 + minutes) * 60 + seconds) * 1000 + int(fraction.ljust(3, "0"))
    else:
        raise expected('a duration such as "P1M2DT3.5S"', value)
    try:
        return _DURATION.pack(months, days, millis)
    except struct.error:
        raise Mismatch(f"{show(value)} is out of range for a duration") from None
