"""How each type that JSON lacks is written.

Types are known by name, so that no package is imported before a value of its type exists.
"""

from __future__ import annotations

import binascii
import sys
from collections.abc import Callable
from typing import Any

Converter = Callable[[Any], Any]

TABLES = frozenset({"pandas.DataFrame", "pyarrow.Table", "pyarrow.RecordBatch"})


def _base64(value: Any) -> str:
    return binascii.b2a_base64(bytes(value), newline=False).decode()


def _clock_time(value: Any) -> str:
    offset = value.utcoffset()
    if offset and offset.total_seconds() % 60:  # ISO 8601 has only whole minutes.
        minutes = type(offset)(minutes=round(offset.total_seconds() / 60))
        value = value.replace(tzinfo=sys.modules["datetime"].timezone(minutes))
    text: str = value.isoformat()
    return text[:-6] + "Z" if text.endswith("+00:00") else text


def _duration(value: Any) -> str:
    sign, size = ("-", -value) if value.days < 0 else ("", value)
    days = f"{size.days}D" if size.days else ""
    seconds = f"{size.seconds}.{size.microseconds:06}".rstrip("0") if size.microseconds else str(size.seconds)
    return f"{sign}P{days or '0D'}" if seconds == "0" else f"{sign}P{days}T{seconds}S"


def _numpy(value: Any) -> Any:
    kind = value.dtype.kind
    if kind in "Mm" and str(value.dtype).endswith(("[ns]", "[ps]", "[fs]", "[as]")):
        value = value.astype(f"{kind}8[us]")  # Finer times would come out as integers.
    elif kind in "fc" and value.dtype.char in "gG":
        value = value.astype(float if kind == "f" else complex)  # Python has no long double.
    return value.tolist()


def _records(frame: Any) -> Any:
    # After a groupby the keys are in the index. An index with no name only numbers the rows.
    keys = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if not frame.columns.is_unique:
        raise ValueError(f"a DataFrame's rows need columns of different names, and it has {list(frame.columns)}")
    return (frame.reset_index(keys) if keys else frame).to_dict("records")


def _series(series: Any) -> Any:
    # The labels of a row, a mean or a count are half of the answer.
    index = series.index
    only_numbers_rows = index.dtype.kind in "iu" and index.name is None
    return series.tolist() if only_numbers_rows or series.empty or not index.is_unique else series.to_dict()


def _struct(value: Any) -> Any:
    import datetime
    import decimal
    import uuid

    kept = (bytes, datetime.datetime, datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID)
    return sys.modules["msgspec"].to_builtins(value, builtin_types=kept, enc_hook=convert)


def _fields(names: list[str]) -> Converter:
    return lambda value: {name: getattr(value, name) for name in names if hasattr(value, name)}


def _missing(value: Any) -> None:
    return None


_BY_NAME: dict[str, Converter] = {
    "rp_connect.Root": vars,
    "rp_connect.NonFinite": lambda value: {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[repr(value)],
    "builtins.dict": lambda value: dict(value.items()),
    "builtins.frozendict": dict,
    "builtins.list": list,
    "builtins.tuple": list,
    "builtins.set": list,
    "builtins.frozenset": list,
    "builtins.str": str.__str__,
    "builtins.bool": lambda key: "true" if key else "false",  # Only as a key does it need converting.
    "builtins.int": int.__int__,
    "builtins.float": float.__float__,
    "builtins.bytes": _base64,
    "builtins.bytearray": _base64,
    "builtins.memoryview": _base64,
    "datetime.datetime": _clock_time,
    "datetime.time": _clock_time,
    "datetime.date": lambda value: value.isoformat(),
    "datetime.timedelta": _duration,
    "decimal.Decimal": str,
    "uuid.UUID": str,
    "pathlib.PurePath": str,
    "enum.Enum": lambda value: value.value,
    "msgspec.Struct": _struct,
    "pydantic.BaseModel": lambda value: value.model_dump(),
    # What model_dump leaves as objects. A secret's str is a row of asterisks.
    "pydantic._BaseUrl": str,
    "pydantic._SecretBase": str,
    "ipaddress._IPAddressBase": str,
    "numpy.generic": _numpy,
    "numpy.ndarray": _numpy,
    "pandas.NAType": _missing,
    "pandas.NaTType": _missing,
    "pandas.Period": str,
    "pandas.Interval": str,
    "pandas.DataFrame": _records,
    "pandas.Series": _series,
    "pandas.Index": lambda value: value.tolist(),
    "pandas.ExtensionArray": lambda value: value.tolist(),
    "pyarrow.Scalar": lambda value: value.as_py(),
    "pyarrow.Array": lambda value: value.to_pylist(),
    "pyarrow.ChunkedArray": lambda value: value.to_pylist(),
    "pyarrow.Table": lambda value: value.to_pylist(),
    "pyarrow.RecordBatch": lambda value: value.to_pylist(),
}

# A script can define a class for every message, so the table of known classes is bounded.
_MAX_KNOWN = 1000
_known: dict[type, tuple[str, Converter]] = {}


def classify(cls: type) -> tuple[str, Converter]:
    """Return the rule for a class: the name it goes by, like ``"decimal.Decimal"``, and its converter."""
    rule = _known.get(cls)
    if rule is None:
        if len(_known) >= _MAX_KNOWN:
            _known.clear()
        rule = _known[cls] = _find_rule(cls)
    return rule


def _find_rule(cls: type) -> tuple[str, Converter]:
    names = [f"{base.__module__.partition('.')[0].removeprefix('_py')}.{base.__name__}" for base in cls.__mro__]
    # An enum may be a str or an int too, and a pandas NaT is a datetime.
    for name in ("enum.Enum", "pandas.NaTType", *names):
        if name in names and name in _BY_NAME:
            return name, _BY_NAME[name]
    if hasattr(cls, "__dataclass_fields__"):
        return "dataclass", _fields([field.name for field in sys.modules["dataclasses"].fields(cls)])
    if hasattr(cls, "__attrs_attrs__"):
        return "attrs", _fields([field.name for field in cls.__attrs_attrs__ if not field.name.startswith("_")])
    return "", _refuse


def _refuse(value: Any) -> Any:
    raise TypeError(f"cannot write a value of type {type(value).__name__} as JSON")


def convert(value: Any) -> Any:
    """Take a value one step toward JSON's own types, or raise TypeError."""
    return (_known.get(type(value)) or classify(type(value)))[1](value)
