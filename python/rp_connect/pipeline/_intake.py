"""The checks on records that a user's code makes, as they are gathered into lists."""

from collections.abc import Callable
from itertools import islice
from sys import getrefcount
from time import monotonic
from typing import Any

from rp_connect.pipeline._reuse import CONTAINERS, ReuseWatch
from rp_connect.pipeline._weight import LIST_BYTES, weigh

FIRST_RECORDS = 16
"""So many of the first records are all inspected."""

# Memory takes time to fill, so inspecting one record this often finds the large ones, and costs the small ones little.
_INSPECTION_SECONDS = 0.001
_CLOCK_READS = 32
_MOST_BETWEEN_CLOCK_READS = 32
_FIELDS_WATCHED = 100


def _references(through: Callable[[object], int] | None = None) -> int:
    value = object()
    return getrefcount(value) if through is None else through(value)


# The reference count of an object that one variable holds, read in place and read in a call. It varies with Python's
# version. An object with no other reference cannot come again, so it needs no copy.
UNSHARED = _references()
_UNSHARED_ARGUMENT = _references(lambda value: getrefcount(value))


class Intake:
    """Says when a list is heavy enough, and refuses a reused object. Numbers need not be shown to it.

    If it `reads_ahead`, later steps run beside the code that gives the records, and a change could be anyone's. So each
    of the first records that holds a shared container goes alone, and is awaited. Once later steps have changed
    such a container, as they would a cache, only the first records are looked into.
    """

    __slots__ = (
        "_count",
        "_due",
        "_first",
        "_looks_inside",
        "_reads_ahead",
        "_watch",
        "_weight",
        "must_wait",
        "stride",
        "until_check",
    )

    def __init__(self, first: int = FIRST_RECORDS, reads_ahead: bool = False) -> None:
        self.must_wait = False
        """Later steps must have the last record, and `accept_changes` be called, before the next is made."""
        self._reads_ahead, self._looks_inside = reads_ahead, True
        self.stride = self.until_check = 1 if first else 4
        self._first = first
        self._count = self._weight = 0
        self._due = monotonic() + _INSPECTION_SECONDS
        self._watch: ReuseWatch | None = None

    @property
    def watch(self) -> ReuseWatch:
        """It is made when first needed, since most short generators need none."""
        if self._watch is None:
            self._watch = ReuseWatch()
        return self._watch

    def fills(self, record: Any) -> bool:
        """Return whether the list should end with `record`, which is not in it yet."""
        shared = getrefcount(record) > _UNSHARED_ARGUMENT and type(record) is not str
        if shared:
            (self._watch or self.watch).show(record)
        self.until_check -= 1
        return not self.until_check and self.check(record, shared)

    def accept_changes(self) -> None:
        """Learn that later steps have had the records so far, and may have changed them."""
        if self._watch and self._watch.accept_changes():
            self._looks_inside = False
        self.must_wait = False

    def fill(self, records: list[Any]) -> bool:
        """As `fills`, for several records."""
        return True in [self.fills(record) for record in records]

    def check(self, record: Any, shared: bool) -> bool:
        """As `fills`, for every `stride`th record."""
        self._count += self.stride
        self.until_check = self.stride
        if not self._first and monotonic() < self._due:
            return False
        weight = weigh(record)
        self._weight += self._count * weight
        if self._first or self._looks_inside:
            self._watch_inside(record, shared)
        self._first = max(self._first - 1, 0)
        is_full = self._weight >= LIST_BYTES
        stride = min(self._count // _CLOCK_READS + 1, _MOST_BETWEEN_CLOCK_READS)
        self.stride = self.until_check = 1 if weight * stride >= LIST_BYTES else stride
        self._count, self._due = 0, monotonic() + _INSPECTION_SECONDS
        if is_full:
            self._weight = 0
        self.watch.age(force=is_full)
        return is_full or self.must_wait

    def _watch_inside(self, record: Any, shared: bool) -> None:
        if shared:
            self.watch.show(record, deeply=True)
        if type(record) in (dict, list, tuple):
            for item in list(islice(record.values() if type(record) is dict else record, _FIELDS_WATCHED)):
                # The record and the list above hold it too.
                if type(item) in CONTAINERS and getrefcount(item) > UNSHARED + 2:
                    self.watch.show(item, deeply=True)
                    self.must_wait = self._reads_ahead and self._first > 0
