"""Refusing an iterator that changes one object and yields it again.

A source is read ahead, so earlier records would take later values. Copying every record would cost more than the rest
of the run. Such an iterator shows itself at once, so only its first records are watched.
"""

from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

_WATCHED = 16


class _Watch:
    def __init__(self) -> None:
        self.count = 0
        self._last: object = self
        self._state: str | None = None

    def __call__(self, record: Any) -> Any:
        is_repeat = record is self._last
        state = _state(record) if is_repeat or (self.count == 0 and isinstance(record, dict | list)) else None
        self.count += 1
        if is_repeat and self._state not in (None, state):
            raise ValueError(
                f"record {self.count} is the same {type(record).__name__} as the one before it, changed. A source is "
                "read ahead, so that would overwrite records on their way: yield a new object or a copy each time"
            )
        self._last, self._state = record, state
        return record


def _state(record: object) -> str | None:
    try:
        return repr((record, getattr(record, "__dict__", None)))
    except Exception:
        return None


def refusing_reuse(records: Iterable[Any]) -> Iterator[Any]:
    """Return the same records. `iter` is called only with the first, and so on the thread that reads."""

    def parts() -> Iterator[Iterable[Any]]:
        iterator, watch = iter(records), _Watch()
        yield map(watch, islice(iterator, _WATCHED))
        if watch.count == _WATCHED:
            yield iterator

    return chain.from_iterable(parts())


async def refusing_reuse_async(records: AsyncIterable[Any]) -> AsyncGenerator[Any, None]:
    """Yield the same records."""
    watch = _Watch()
    try:
        async for record in records:
            yield watch(record) if watch.count < _WATCHED else record
    finally:
        if isinstance(records, AsyncGenerator):
            await records.aclose()
