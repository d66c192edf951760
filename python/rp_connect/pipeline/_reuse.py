"""Refusing code that changes an object and gives it again.

Records move in lists, so the earlier record would take the later values. Records are the user's own objects, and are
not replaced by copies. A copy is kept on the side, and compared if the object comes again.
"""

import gc
import time
from collections import deque
from functools import lru_cache
from typing import Any

from rp_connect.pipeline._errors import ObjectReused
from rp_connect.pipeline._weight import weigh

CONTAINERS = frozenset({dict, list, set, bytearray, deque})

# An object is remembered for at least this many others, which is how far a source is read ahead.
_REMEMBERED = 1000
# Fewer are remembered when they come slowly, for they may hold files or connections open.
_REMEMBERED_IF_SLOW, _SLOW_SECONDS = 32, 0.1
_CONTAINERS_COPIED = 200
_BYTES_COMPARED = 4096
# A large object that keeps coming is compared once for so many of its bytes, so that the cost of a record is bounded.
_BYTES_PER_REPEAT = 1 << 16


class _Snapshot:
    """An object, and a copy of its contents."""

    __slots__ = ("copy", "is_deep", "period", "skips", "value")

    def __init__(self, value: Any, copy: Any) -> None:
        self.value, self.copy = value, copy
        self.is_deep = False
        self.period = self.skips = 0

    def has_changed(self) -> bool:
        value = self.value
        return _differ(value if type(value) is dict else _contents(value), self.copy)

    def deepen(self) -> None:
        self.copy, self.is_deep = _copy(_contents(self.value), [_CONTAINERS_COPIED]), True
        self.period = weigh(self.value) // _BYTES_PER_REPEAT


class _Generation:
    """The objects of one stretch of a run, by their ids, which stay theirs because they are kept alive here.

    The usual object is a dict that never comes again. It gets a bare copy, and any other a `_Snapshot`.
    """

    __slots__ = ("copies", "dicts", "known", "shown")

    def __init__(self) -> None:
        self.known: dict[int, Any] = {}
        self.dicts: list[dict[Any, Any]] = []
        # These two hold only what has come since the last `accept_changes`.
        self.copies: list[dict[Any, Any]] = []
        self.shown: set[_Snapshot] = set()

    def accept_changes(self) -> bool:
        changed = False
        if self.copies:
            dicts, copies, self.copies = self.dicts[-len(self.copies) :], self.copies, []
            if _differ(dicts, copies):
                for value, copy in zip(dicts, copies, strict=True):
                    copy.clear()
                    copy.update(value)
        while self.shown:
            if (snapshot := self.shown.pop()).has_changed():
                snapshot.copy, snapshot.is_deep = _copy(_contents(snapshot.value), [1]), False
                changed = True
        return changed


class ReuseWatch:
    """Remembers recent objects, in two generations."""

    __slots__ = ("_aged_at", "_older", "_recent")

    def __init__(self) -> None:
        self._older = self._recent = _Generation()
        self._aged_at = 0.0

    def show(self, value: Any, deeply: bool = False) -> None:
        """Raise `ObjectReused` if `value` came before, and has changed. A first copy is shallow unless `deeply`."""
        key, recent = id(value), self._recent
        if key in recent.known:
            known = recent.known[key]
        elif key in self._older.known:
            known = recent.known[key] = self._older.known[key]
        elif type(value) is dict and not deeply:
            recent.known[key] = copy = value.copy()
            recent.dicts.append(value)
            recent.copies.append(copy)
            return
        else:
            if (contents := _contents(value)) is not None:
                recent.known[key] = snapshot = _Snapshot(value, _copy(contents, [1]))
                recent.shown.add(snapshot)
                if deeply:
                    snapshot.deepen()
            return
        if type(known) is dict:
            known = recent.known[key] = _Snapshot(value, known)
        recent.shown.add(known)
        if known.skips:
            known.skips -= 1
            return
        if known.has_changed():
            raise ObjectReused(
                f"a record is, or holds, the same {type(value).__name__} as an earlier one, changed. Records move in "
                "lists, so that would overwrite the earlier one on its way: give a new object or a copy each time"
            )
        if not known.is_deep:
            known.deepen()
        known.skips = known.period

    def accept_changes(self) -> bool:
        """Take the latest objects as they are now. Later steps have had them, and may change what they are given.

        Return whether they changed one that has a snapshot.
        """
        if not (self._older.known or self._recent.known):
            return False
        return self._older.accept_changes() | self._recent.accept_changes()

    def age(self, force: bool = False) -> None:
        """Forget the older generation, if its time has come or `force` is given."""
        count, now = len(self._recent.known), time.monotonic()
        if force or count >= _REMEMBERED or (count >= _REMEMBERED_IF_SLOW and now > self._aged_at + _SLOW_SECONDS):
            self._older, self._recent, self._aged_at = self._recent, _Generation(), now


def _differ(one: Any, other: Any) -> bool:
    try:
        return bool(one != other)
    except Exception:  # Only values that are not the same objects are compared, and two arrays refuse that.
        return True


def _contents(value: Any) -> Any:
    """Return what shows the state of `value`, or `None` if it cannot change."""
    kind: Any = type(value)
    if kind in CONTAINERS:
        return value
    if kind.__hash__ not in (None, object.__hash__):
        return None
    if issubclass(kind, dict):
        return dict.copy(value)
    if issubclass(kind, list | set | deque):
        return list(value)
    try:
        with memoryview(value) as view:
            data = view.cast("B") if view.c_contiguous else view.tobytes()
            return bytes(data[:: len(data) // _BYTES_COMPARED | 1])
    except (TypeError, ValueError, BufferError):
        pass
    if kind.__module__ == "rp_connect._message":  # Reading its value changes its slots.
        return [value._value if value._item is None else value._item, value.metadata]
    if type(attributes := getattr(value, "__dict__", None)) is dict:
        caches = _cached_properties(kind)  # Private attributes are often caches too.
        return {name: item for name, item in attributes.copy().items() if name[:1] != "_" and name not in caches}
    return gc.get_referents(value) if hasattr(kind, "__slots__") or hasattr(kind, "__struct_fields__") else None


@lru_cache(maxsize=256)
def _cached_properties(kind: type) -> frozenset[str]:
    members = (member for base in kind.__mro__ for member in vars(base).items())
    return frozenset(name for name, member in members if type(member).__name__ == "cached_property")


def _copy(value: Any, allowance: list[int]) -> Any:
    """Copy `value` and the containers in it, up to the number in `allowance`."""
    if type(value) not in CONTAINERS or allowance[0] <= 0:
        return value
    allowance[0] -= 1
    copy = value.copy()
    if allowance[0] and type(copy) in (dict, list) and len(copy) <= _REMEMBERED:
        for key, item in copy.items() if type(copy) is dict else enumerate(copy):
            if type(item) in CONTAINERS:
                copy[key] = _copy(item, allowance)
    return copy
