"""The engine's caches and metrics, for code that runs in a component."""

from __future__ import annotations

import sys
import time
from datetime import timedelta
from typing import Any

from rp_connect._runtime import host
from rp_connect._runtime.values import decode_json, encode_json


class Cache:
    """A cache resource. Values travel as JSON."""

    __slots__ = ("_label",)

    def __init__(self, label: str) -> None:
        self._label = str(label)

    def get(self, key: object, default: Any = None) -> Any:
        """Return the value under a key. One that another component stored, and that is not JSON, comes as text."""
        stored = host.current().ask("cache_get", self._label, _key_bytes(key))
        if stored is None:
            return default
        try:
            return decode_json(stored)
        except ValueError:
            return stored.decode(errors="surrogateescape")

    def set(self, key: object, value: Any, ttl: float | timedelta | None = None) -> None:
        """Store a value, for ``ttl`` seconds if the cache supports that."""
        host.current().ask("cache_set", self._label, _key_bytes(key), encode_json(value), _seconds(ttl))

    def add(self, key: object, value: Any, ttl: float | timedelta | None = None) -> bool:
        """Store a value and return True, or return False if the key is present."""
        return bool(host.current().ask("cache_add", self._label, _key_bytes(key), encode_json(value), _seconds(ttl)))

    def delete(self, key: object) -> None:
        """Remove a key, if it is present."""
        host.current().ask("cache_delete", self._label, _key_bytes(key))


def _key_bytes(key: object) -> bytes:
    return key if type(key) is bytes else str(key).encode()


def _seconds(ttl: float | timedelta | None) -> float | None:
    if ttl is None:
        return None
    return ttl.total_seconds() if isinstance(ttl, timedelta) else float(ttl)


def cache(label: str) -> Cache:
    """Return the cache resource with this label."""
    return Cache(label)


class _Metric:
    __slots__ = ("_series",)

    def __init__(self, kind: str, name: str, labels: dict[str, object]) -> None:
        self._series = (kind, str(name), *[str(part) for label in sorted(labels.items()) for part in label])


class Counter(_Metric):
    """A total that only grows."""

    __slots__ = ()

    def inc(self, amount: float = 1) -> None:
        if not amount >= 0:
            raise ValueError(f"a counter can only grow: got {amount!r}")
        host.current().measure(self._series, float(amount))


class Gauge(_Metric):
    """A level."""

    __slots__ = ()

    def set(self, value: float) -> None:
        host.current().measure(self._series, float(value))


class Timer(_Metric):
    """A context manager that records how long its block takes."""

    __slots__ = ("_starts",)

    def __init__(self, kind: str, name: str, labels: dict[str, object]) -> None:
        super().__init__(kind, name, labels)
        self._starts: dict[object, int] = {}  # By the frame of the `with`, as tasks and threads may share a timer.

    def __enter__(self) -> Timer:
        self._starts[sys._getframe(1)] = time.perf_counter_ns()
        return self

    def __exit__(self, *exception: object) -> None:
        start = self._starts.pop(sys._getframe(1), None) or self._starts.popitem()[1]
        host.current().measure(self._series, float(time.perf_counter_ns() - start))


class Metrics:
    """Series for the engine's metrics exporter. Keyword arguments are labels."""

    def counter(self, name: str, /, **labels: object) -> Counter:
        return Counter("counter", name, labels)

    def gauge(self, name: str, /, **labels: object) -> Gauge:
        return Gauge("gauge", name, labels)

    def timer(self, name: str, /, **labels: object) -> Timer:
        return Timer("timer", name, labels)


metrics = Metrics()
