"""Keeps a value as it was, though the code that made it goes on to change it."""

from __future__ import annotations

import copy
from collections import Counter, OrderedDict, defaultdict, deque
from typing import Any

_CONTAINERS = frozenset({dict, list, tuple, set, bytearray, defaultdict, OrderedDict, Counter, deque})
_MAX_DEPTH = 200


def snapshot(value: Any) -> Any:
    """Return a value with each of Python's own containers in it copied. Other objects are shared."""
    return _copy(value, {}, _MAX_DEPTH) if type(value) in _CONTAINERS else value


def _copy(value: Any, copies: dict[int, Any], depth: int) -> Any:
    cls = type(value)
    if id(value) in copies or not depth:
        return copies.get(id(value), value)
    result = copies[id(value)] = list(value) if cls is tuple else value.copy() if cls is dict else copy.copy(value)
    if cls is tuple:
        del copies[id(value)]  # A cycle through a tuple also passes through a list or a dict.
    if cls is not set and cls is not bytearray:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if type(item) in _CONTAINERS:
                result[key] = _copy(item, copies, depth - 1)
    return copies.setdefault(id(value), tuple(result)) if cls is tuple else result
