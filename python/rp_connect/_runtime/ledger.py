"""Tells a source that has `ack` or `nack` what became of each item."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from rp_connect._message import Message
from rp_connect._runtime.snapshot import snapshot
from rp_connect._runtime.source_thread import needs_own_thread
from rp_connect._runtime.sources import Source


def _as_read(item: Any) -> Any:
    if type(item) is not Message:
        return snapshot(item)
    copy = Message(snapshot(item._value), snapshot(item.metadata))
    copy._item, copy.error = item._item, item.error
    return copy


def _has_changed(item: Any, as_read: Any) -> bool:
    if type(item) is Message:  # Its own `==` would encode the value.
        item, as_read = ([each._item, each._value, each.metadata] for each in (item, as_read))
    try:
        return bool(item != as_read)
    except Exception:  # An array has taken the place of another.
        return True


class Ledger:
    """Items are numbered in the order read, here and in Go."""

    def __init__(self, source: Source, report: Callable[[BaseException], Any]) -> None:
        self.outcomes: deque[tuple[int, str | None]] = deque()
        """Numbers, each with the text of its rejection, that the source has yet to hear."""
        self._source = source
        self._report = report
        self._items: dict[int, tuple[Any, Any]] = {}
        """Each item, and a copy of it as it was read."""
        self._count = 0
        self._turn = threading.Lock()
        self._progress = threading.Condition()
        self._is_tied_to_thread = False

    def add(self, item: Any) -> None:
        self._items[self._count] = item, _as_read(item)
        self._count += 1

    def reject_the_rest(self, reason: str) -> None:
        """Give an outcome to each item that has none."""
        decided = {number for number, _ in self.outcomes.copy()}
        self.outcomes.extend([(number, reason) for number in self._items.copy() if number not in decided])

    def wait(self, seconds: float) -> bool:
        """Return whether the source hears every outcome in time."""
        with self._progress:
            return self._progress.wait_for(lambda: not self.outcomes, seconds)

    def settle(self, call: Callable[..., Any], *, on_source_thread: bool) -> None:
        """Tell the source each outcome, through ``call``."""
        with self._turn:
            while self.outcomes and (on_source_thread or not self._is_tied_to_thread):
                try:
                    call(self._tell_first)
                except BaseException as error:
                    if not on_source_thread and needs_own_thread(error):
                        self._is_tied_to_thread = True
                        return
                    self._report(error)
                self._forget_first()
        with self._progress:
            self._progress.notify()

    async def settle_on_loop(self) -> None:
        while self.outcomes:
            try:
                result = self._tell_first()
                if isinstance(result, Awaitable):
                    await result
            except BaseException as error:
                self._report(error)
            self._forget_first()

    def _tell_first(self) -> Any:
        number, error = self.outcomes[0]
        item, as_read = self._items[number]
        if as_read is not item and _has_changed(item, as_read):
            item = as_read  # The source has used it again, and would else acknowledge a later message.
        if error is None:
            return self._source.ack and self._source.ack(item)
        return self._source.nack and self._source.nack(item, error)

    def _forget_first(self) -> None:
        del self._items[self.outcomes[0][0]]  # First, or `reject_the_rest` could find an item without its outcome.
        self.outcomes.popleft()
