"""The engine's caches and metrics, for code that runs in a component."""

from __future__ import annotations

import functools
import math
import re
import sys
import time
from datetime import timedelta
from typing import Any

from rp_connect._runtime import host
from rp_connect._runtime.values import decode_json, encode_json

_MAX_TTL = 100 * 365 * 86400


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
    if key is None:  # Every message that lacks its id would share one entry.
        raise TypeError("a cache key cannot be None")
    return key if type(key) is bytes else str(key).encode()


def _seconds(ttl: float | timedelta | None) -> float | None:
    if ttl is None:
        return None
    seconds = ttl.total_seconds() if isinstance(ttl, timedelta) else _number(ttl, "ttl, in seconds,")
    if not seconds > 0:
        raise ValueError(f"ttl must be above zero, or None for the cache's default: got {ttl!r}")
    return float(min(seconds, _MAX_TTL))


def _number(value: Any, what: str) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{what} must be a number: got {value!r}")
    return float(value)


def cache(label: str) -> Cache:
    """Return the cache resource with this label."""
    return Cache(label)


@functools.lru_cache(maxsize=1024)
def _check_names(name: str, *labels: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][\w.:-]*", name, re.ASCII):
        raise ValueError(f"a metric's name must be like orders_seen, in ASCII letters, digits and _.:-: got {name!r}")
    for label in labels:
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", label, re.ASCII):
            raise ValueError(f"a label's name must be like region, in ASCII letters, digits and _.-: got {label!r}")


class _Metric:
    __slots__ = ("_series",)

    def __init__(self, kind: str, name: str, labels: dict[str, object]) -> None:
        _check_names(name, *labels)
        self._series = (kind, str(name), *[str(part) for label in sorted(labels.items()) for part in label])


class Counter(_Metric):
    """A total that only grows."""

    __slots__ = ()

    def inc(self, amount: float = 1) -> None:
        step = _number(amount, "a counter's step")
        if not 0 <= step < math.inf:
            raise ValueError(f"a counter can only grow, by a finite step: got {amount!r}")
        host.measure(self._series, step)


class Gauge(_Metric):
    """A level."""

    __slots__ = ()

    def set(self, value: float) -> None:
        host.measure(self._series, _number(value, "a gauge's value"))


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
        host.measure(self._series, float(time.perf_counter_ns() - start))


class Metrics:
    """Series for the engine's metrics exporter. Keyword arguments are labels."""

    def counter(self, name: str, /, **labels: object) -> Counter:
        return Counter("counter", name, labels)

    def gauge(self, name: str, /, **labels: object) -> Gauge:
        return Gauge("gauge", name, labels)

    def timer(self, name: str, /, **labels: object) -> Timer:
        return Timer("timer", name, labels)


metrics = Metrics()
