"""Reading the items that a function gives for one record."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterator
from itertools import chain, islice
from types import GeneratorType
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE, resolve
from rp_connect.pipeline._intake import FIRST_RECORDS, Intake
from rp_connect.pipeline._results import Records, Rest

# Up to so many items are read before any is emitted, so that a function that fails part of the way emits none.
_HELD_ITEMS = 10_000


class Expansion:
    """Calls `fn`, and returns its items: as a list, as a `Rest` if they are many or large, or as an awaitable."""

    def __init__(self, fn: Callable[[Any], Any]) -> None:
        self._fn = fn
        self._inspections = FIRST_RECORDS

    def __call__(self, record: Any) -> Any:
        items = self._fn(record)
        if type(items) is list or type(items) is tuple:
            return items
        if type(items) is not GeneratorType and (AWAITABLE[type(items)] or isinstance(items, AsyncIterable)):
            return self._read_later(record, items)
        return self._read(record, iter(items))

    def _read(self, record: Any, items: Iterator[Any]) -> Records | Rest:
        intake = self._intake()
        first, is_full = _take(items, intake)
        return Rest(record, chain(iter([first]), _lists(items, intake))) if is_full else first

    async def _read_later(self, record: Any, items: Any) -> Records | Rest:
        items = await resolve(items)
        if not isinstance(items, AsyncIterable):
            return list(items) if type(items) is list else self._read(record, iter(items))
        items, intake = aiter(items), self._intake()
        first, is_full = await _take_async(items, intake)
        return Rest(record, _lists_async(first, items, intake)) if is_full else first

    def _intake(self) -> Intake:
        if self._inspections <= 0:
            return Intake(0)
        self._inspections -= 1
        return Intake()


def _take(items: Iterator[Any], intake: Intake) -> tuple[Records, bool]:
    """Return the next items, and whether more may follow."""
    taken: Records = []
    for item in islice(items, _HELD_ITEMS):
        if type(item) is not int and intake.fills(item):
            return [*taken, item], True
        taken.append(item)
    return taken, len(taken) == _HELD_ITEMS


async def _take_async(items: AsyncIterator[Any], intake: Intake) -> tuple[Records, bool]:
    taken: Records = []
    async for item in items:
        if intake.fills(item) or len(taken) + 1 == _HELD_ITEMS:
            return [*taken, item], True
        taken.append(item)
    return taken, False


def _lists(items: Iterator[Any], intake: Intake) -> Iterator[Records]:
    is_full = True
    while is_full:
        intake.accept_changes()
        taken, is_full = _take(items, intake)
        yield taken


async def _lists_async(taken: Records, items: AsyncIterator[Any], intake: Intake) -> AsyncGenerator[Records, None]:
    yield taken
    is_full = True
    while is_full:
        intake.accept_changes()
        taken, is_full = await _take_async(items, intake)
        yield taken
