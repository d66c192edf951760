"""Builds a function's typed parameter from a message."""

from __future__ import annotations

import dataclasses
import enum
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rp_connect._runtime import values
from rp_connect._runtime.conversions import classify
from rp_connect._runtime.frames import Item, value_of
from rp_connect._runtime.inspection import models

Builder = Callable[[Any, str], Any]
"""Makes a typed value from a plain one, which lies at a path like ``$.items[0]``."""

_JSON_NAMES = {dict: "object", list: "array", type(None): "null"}

# `fromisoformat` alone takes more than msgspec does: it reads "1.10" or a bare date as a time, for one.
_DATE, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:?\d\d)?"
_TIME_FORMATS = {
    "datetime.date": _DATE,
    "datetime.time": _CLOCK,
    "datetime.datetime": f"{_DATE}[Tt ]{_CLOCK}",
    "datetime.timedelta": r"(?i)[+-]?P(?=.)(?:(?P<days>[\d.]+)D)?"
    r"(?:T(?=.)(?:(?P<hours>[\d.]+)H)?(?:(?P<minutes>[\d.]+)M)?(?:(?P<seconds>[\d.]+)S)?)?",
}


class ValidationError(ValueError):
    """A message does not match the function's parameter."""


def readers(annotation: Any) -> tuple[values.Decoder, Callable[[Item], Any]]:
    """Return a quick reader of JSON text, and a reader of any item whose errors name the field."""
    if any(hasattr(model, "__pydantic_validator__") for model in models(annotation)):
        return _pydantic_readers(annotation)
    if values.HAS_MSGSPEC:
        import msgspec

        try:
            return msgspec.json.Decoder(annotation).decode, lambda item: msgspec.convert(value_of(item), annotation)
        except TypeError:  # It refuses some unions.
            pass
    build = _builder(annotation, {})
    return lambda content: build(values.fast_decode(content), "$"), lambda item: build(value_of(item), "$")


def _pydantic_readers(annotation: Any) -> tuple[values.Decoder, Callable[[Item], Any]]:
    pydantic = sys.modules["pydantic"]
    validator = pydantic.TypeAdapter(annotation).validator

    def adapt(item: Item) -> Any:
        try:
            if type(item) is bytes:  # Strict fields read JSON more freely than they read Python values.
                return validator.validate_json(values.encode_json(value_of(item)))
            return validator.validate_python(item[0])
        except pydantic.ValidationError as error:  # Its own text takes several lines, and quotes the data.
            problems = [f"{each['msg']} - at `{'.'.join(map(str, ('$', *each['loc'])))}`" for each in error.errors()]
            raise ValidationError("; ".join(problems)) from None

    return validator.validate_json, adapt


def _mismatch(wanted: str, value: Any, path: str) -> ValidationError:
    return ValidationError(
        f"Expected `{wanted}`, got `{_JSON_NAMES.get(type(value), type(value).__name__)}` - at `{path}`"
    )


def _builder(annotation: Any, known: dict[type, Builder]) -> Builder:
    """Follow msgspec's rules, for the modes in which it cannot load."""
    annotation = getattr(annotation, "__supertype__", annotation)
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is typing.Annotated:
        return _builder(arguments[0], known)
    if origin is typing.Literal:
        return _one_of({option: option for option in arguments})
    if origin is typing.Union or origin is types.UnionType:
        return _union([_builder(option, known) for option in arguments])
    if origin is Any or origin is object or not isinstance(origin, type):
        return lambda value, path: value
    if dataclasses.is_dataclass(origin) or typing.is_typeddict(origin):
        return known.get(origin) or _record(origin, known)
    if issubclass(origin, enum.Enum):
        return _one_of({member.value: member for member in origin})
    if issubclass(origin, Mapping):
        key, value = arguments if len(arguments) == 2 else (Any, Any)
        return _mapping(_builder(key, known), _builder(value, known), key is int)
    if origin in (list, tuple, set, frozenset, Sequence):
        fixed = origin is tuple and bool(arguments) and arguments[-1] is not ...
        items = [_builder(argument, known) for argument in (arguments if fixed else arguments[:1] or (Any,))]
        return _array(list if origin is Sequence else origin, items, fixed)
    return _scalar(origin)


def _one_of(options: dict[Any, Any]) -> Builder:
    def build(value: Any, path: str) -> Any:
        if (type(value), value) not in ((type(option), option) for option in options):  # True and 1.0 are not 1.
            raise ValidationError(f"Invalid enum value {value!r} - at `{path}`")
        return options[value]

    return build


def _union(options: list[Builder]) -> Builder:
    def build(value: Any, path: str) -> Any:
        failures = []
        for option in options:
            try:
                built = option(value, path)
            except ValidationError as error:
                failures.append(error)
            else:
                if type(value) is not int or type(built) is not float or option is options[-1]:
                    return built
                return next((value for other in options if getattr(other, "takes", None) is int), built)
        raise max(failures, key=lambda error: len(str(error).rpartition(" - at ")[2]))

    return build


def _record(cls: Any, known: dict[type, Builder]) -> Builder:
    """For a dataclass or a TypedDict."""
    fields: list[tuple[str, bool, Builder]] = []

    def build(value: Any, path: str) -> Any:
        if type(value) is cls:
            return value
        if type(value) is not dict:
            raise _mismatch("object", value, path)
        for name, required, _ in fields:
            if required and name not in value:
                raise ValidationError(f"Object missing required field `{name}` - at `{path}`")
        return cls(**{name: inner(value[name], f"{path}.{name}") for name, _, inner in fields if name in value})

    known[cls] = build  # Before its fields, which may refer to it.
    hints = typing.get_type_hints(cls)
    if typing.is_typeddict(cls):
        fields += [(name, name in cls.__required_keys__, _builder(hint, known)) for name, hint in hints.items()]
        return build
    for field in dataclasses.fields(cls):
        if field.init:
            required = field.default is field.default_factory is dataclasses.MISSING
            fields.append((field.name, required, _builder(hints[field.name], known)))
    return build


def _mapping(keys: Builder, items: Builder, int_keys: bool) -> Builder:
    def build(value: Any, path: str) -> Any:
        if type(value) is not dict:
            raise _mismatch("object", value, path)
        return {
            keys(int(key) if int_keys and str(key).lstrip("-").isdecimal() else key, path): items(item, f"{path}[...]")
            for key, item in value.items()
        }

    return build


def _array(container: type, items: list[Builder], fixed: bool) -> Builder:
    def build(value: Any, path: str) -> Any:
        if type(value) is not list or (fixed and len(value) != len(items)):
            raise _mismatch(f"array of length {len(items)}" if fixed else "array", value, path)
        return container(items[i if fixed else 0](item, f"{path}[{i}]") for i, item in enumerate(value))

    return build


def _time(cls: Any, found: re.Match[str] | None) -> Any:
    if found is None:
        raise ValueError
    if hasattr(cls, "fromisoformat"):
        return cls.fromisoformat(found[0].upper())
    duration = cls(**{unit: float(amount) for unit, amount in found.groupdict("0").items()})
    return -duration if found[0].startswith("-") else duration


def _scalar(cls: Any) -> Builder:
    kind = classify(cls)[0]
    sources: tuple[type, ...] = ()
    parse: Callable[[Any], Any] = cls
    if cls is float:
        sources = (int,)
    elif kind in _TIME_FORMATS:
        sources, parse = (str,), lambda text: _time(cls, re.fullmatch(_TIME_FORMATS[kind], text))
    elif kind == "decimal.Decimal":
        sources, parse = (str, int, float), lambda value: cls(str(value))
    elif kind == "uuid.UUID":
        sources = (str,)
    elif cls is bytes:
        import base64

        sources, parse = (str,), lambda text: base64.b64decode(text, validate=True)

    def build(value: Any, path: str) -> Any:
        if type(value) is cls:
            return value
        if type(value) not in sources:
            raise _mismatch(_JSON_NAMES.get(cls, cls.__name__), value, path)
        try:
            return parse(value)
        except (ValueError, ArithmeticError):
            raise ValidationError(f"Invalid {cls.__name__} - at `{path}`") from None

    build.takes = cls  # type: ignore[attr-defined]
    return build
