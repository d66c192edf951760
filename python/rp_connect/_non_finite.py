"""A NaN or an infinity that was read from Avro."""

from __future__ import annotations

from typing import Any


class NonFinite(float):
    """A float that JSON writes as "NaN", "Infinity" or "-Infinity", which Avro's encoders take back.

    Any other NaN is written as null, which under a nullable schema would be stored in its place.
    """

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)  # Whoever unpickles it may lack this package.

    def __copy__(self) -> NonFinite:
        return self

    def __deepcopy__(self, memo: object) -> NonFinite:
        return self


def _keeping_the_type(name: str) -> Any:
    def method(*operands: Any) -> Any:
        result = getattr(float, name)(*operands)
        return NonFinite(result) if type(result) is float and result - result else result

    return method


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
for _name in ("neg", "pos", "abs", "round", *_BINARY, *(f"r{name}" for name in _BINARY)):
    setattr(NonFinite, f"__{_name}__", _keeping_the_type(f"__{_name}__"))
