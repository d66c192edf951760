"""Estimating the memory of records, so that lists are bounded in bytes as well as in number."""

import gc
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any

LIST_BYTES = 4 << 20
"""A list of records ends once it weighs this much."""

_NUMBERS = frozenset({int, float, bool, type(None)})
_OBJECT_BYTES = 48
_FIELDS_SEEN = 1024
_SAMPLES = 4


def weigh(value: Any, visits: int = 200) -> int:
    """Return roughly the bytes that `value` keeps alive, from at most `visits` of the containers in it."""
    size = _OBJECT_BYTES
    parts: Any
    if type(value) is str or type(value) is bytes:
        return size + len(value)
    if type(value) in _NUMBERS or issubclass(type(value), type | ModuleType | FunctionType | FrameType):
        return size
    if issubclass(type(value), dict):
        count, parts = dict.__len__(value), list(islice(dict.values(value), _FIELDS_SEEN))
    elif type(value) is list or type(value) is tuple:
        count, parts = len(value), value if len(value) <= 4 * _SAMPLES else _sample(value)
    elif type(value) in (set, frozenset, deque):
        count, parts = len(value), list(islice(value, _SAMPLES))
    else:
        with suppress(Exception):  # An array that is a view of another leaves its data out of its size.
            size = max(sys.getsizeof(value), int(value.nbytes) if hasattr(type(value), "nbytes") else 0)
        parts = gc.get_referents(value)
        count, parts = len(parts), parts[:_FIELDS_SEEN]
    inside, nested = _OBJECT_BYTES * len(parts), []
    for part in parts:
        if type(part) is str:
            inside += len(part)
        elif type(part) not in _NUMBERS:
            nested.append(part)
    if nested and visits > 0:
        share = (visits - 1) // len(nested) * 3 // 4
        inside += sum([weigh(part, share) for part in nested])
    return size + inside * count // max(len(parts), 1)


def weigh_list(records: list[Any]) -> int:
    """Return roughly the bytes of all the records, from a few of them."""
    sample = _sample(records)
    return sum(map(weigh, sample)) * len(records) // max(len(sample), 1)


def fitting(records: list[Any]) -> int:
    """Return how many records like these make a full list."""
    return max(1, LIST_BYTES * len(records) // max(weigh_list(records), 1))


def light_lists(records: list[Any]) -> Iterator[list[Any]]:
    """Yield the records in lists that are not too heavy to encode at once."""
    if len(records) == 1 or (count := fitting(records)) >= len(records):
        yield records
        return
    count = min(count, len(records) // 2)
    for start in range(0, len(records), count):
        yield from light_lists(records[start : start + count])


def _sample(items: Any) -> Any:
    # The step is odd, so that items of two kinds in turn are both seen.
    return items[:: len(items) // _SAMPLES | 1]
