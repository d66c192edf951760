"""Dropping repeats."""

import dataclasses
import pickle
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Set
from functools import cache
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE
from rp_connect.pipeline._errors import require_callable, require_count
from rp_connect.pipeline._parts import Kind
from rp_connect.pipeline._stages.functions import SimpleStage


class DeduplicateStage(SimpleStage):
    """Keeps the first record of each key: `key_fn(record)`, or the record itself.

    Keys need not be hashable, and those of different types differ. With `max_keys`, the oldest key is forgotten.
    """

    keeps_table = True

    def __init__(
        self, key_fn: Callable[[Any], Any] | None = None, max_keys: int | None = None, name: str = "dedup"
    ) -> None:
        if key_fn is not None:
            require_callable(key_fn=key_fn)
        if max_keys is not None:
            require_count(max_keys=max_keys)
        self._seen: set[Hashable] = set()
        self._by_age: deque[Hashable] = deque()
        seen, by_age = self._seen, self._by_age

        async def is_first_later(key: Any) -> Any:
            return is_first(await key, None)

        def is_first(record: Any, key_fn: Callable[[Any], Any] | None = key_fn) -> Any:
            key = record if key_fn is None else key_fn(record)
            if type(key) is not str and type(key) is not int:
                if AWAITABLE[type(key)]:
                    return is_first_later(key)
                key = _frozen(key)
            if key in seen:
                return False
            seen.add(key)
            if max_keys:
                by_age.append(key)
                if len(by_age) > max_keys:
                    seen.remove(by_age.popleft())
            return True

        super().__init__(name, Kind.FILTER, is_first)

    def reset(self) -> None:
        """Forget every key. Otherwise they last from one successful run to the next."""
        self._seen.clear()
        self._by_age.clear()

    async def close_part(self, failed: bool) -> None:
        # What a failed run saw may never have been written, so the next must not drop it.
        if failed:
            self.reset()


_PLAIN = frozenset({str, int, type(None)})


@cache
def _json_codec() -> tuple[Callable[[Any], bytes], Callable[[bytes], Any]]:
    import msgspec.json

    return msgspec.json.Encoder(order="deterministic").encode, msgspec.json.Decoder().decode


def _as_json(key: Any) -> bytes | None:
    """Return a key as JSON with sorted fields, if that loses nothing of it."""
    encode, decode = _json_codec()
    try:
        text = encode(key)
        return text if decode(text) == key else None
    except Exception:
        return None


def _frozen(key: Any) -> Hashable:
    """Return a hashable snapshot of `key` that tells `1`, `1.0` and `True` apart at any depth."""
    kind: Any = type(key)
    if kind in _PLAIN:
        return key  # type: ignore[no-any-return]
    # A whole record is the usual case, and as text it takes the least time and memory.
    if kind is dict and (text := _as_json(key)):
        return text
    if isinstance(key, list | tuple):
        return (kind, *(key if _PLAIN.issuperset(map(type, key)) else map(_frozen, key)))
    if isinstance(key, Mapping):
        if kind is not dict:
            return _frozen(dict(key))
        return dict, frozenset(zip(map(_frozen, key), map(_frozen, key.values()), strict=True))
    if isinstance(key, float):
        return float, key if key == key else "nan"
    if isinstance(key, Set):
        return set, frozenset(map(_frozen, key))
    try:
        hash(key)
    except TypeError:
        if dataclasses.is_dataclass(key):
            return kind, _frozen([getattr(key, field.name) for field in dataclasses.fields(key) if field.compare])
        # What pickle would save is the object's whole state: arguments, attributes, and any items.
        state = key.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        return kind, _frozen([*state[1:3], *(list(items or ()) for items in state[3:5])])
    return kind, key
