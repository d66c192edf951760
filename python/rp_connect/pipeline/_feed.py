"""Turning iterables into lists of records, without ever waiting for a list to fill."""

import asyncio
import contextvars
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Iterable
from contextlib import aclosing, suppress
from itertools import islice
from typing import Any, TypeVar

from rp_connect.pipeline._calls import cancel
from rp_connect.pipeline._errors import ObjectReused
from rp_connect.pipeline._intake import Intake
from rp_connect.pipeline._weight import fitting, light_lists

T = TypeVar("T")

# A list should pass through in about this time, which bounds how late a record, a timer or `stop()` can be.
_LIST_SECONDS = 0.05
# Code that never awaits gives other tasks a turn this often.
TURN_SECONDS = 0.005
# After a list this long, the next is awaited for a moment without the event loop, which would double the wake-ups.
_BRISK_RECORDS, _BRISK_SECONDS = 100, 0.001
# On `stop()`, an iterator that is in the middle of `next` gets this long to hand over its record.
_STOP_GRACE_SECONDS = 1.0


class Feed:
    """What the runner and the source tell each other: how many records to give at a time, and when to stop."""

    def __init__(self, limit: int, paced: bool = True, size: int = 1) -> None:
        self.limit = limit
        self.size = min(size, limit)
        self.wants_full_lists = size >= limit > 1
        """A stage merges the records of a list, so none is to go alone without need."""
        self.stopped = False
        self.idle_since: float | None = None
        """When the runner began to wait for the source, if it is waiting."""
        self.wake = asyncio.Event()
        """Set by `stop`: the event on which the source now waits for records."""
        self._paced = paced
        self._loop = asyncio.get_running_loop()
        self._stop = self._loop.create_future()

    def took(self, records: list[Any], seconds: float) -> None:
        """Fit the size of lists to the time that these records took."""
        count = len(records)
        if self._paced and seconds > 2 * _LIST_SECONDS:
            self.size = max(1, int(count * _LIST_SECONDS / seconds))
        elif not self._paced or seconds < _LIST_SECONDS / 2:
            self.size = min(max(self.size, 2 * count), self.limit)
        if seconds > TURN_SECONDS:  # That is time enough for a stage to have put much into them.
            self.size = min(self.size, fitting(records))

    def stop(self) -> None:
        """Ask the source to end. Safe from any thread, and from a signal handler."""
        self.stopped = True
        self.call_soon(self._interrupt)

    def _interrupt(self) -> None:
        self._stop.cancel()
        self.wake.set()

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Run `callback` on the pipeline's thread, unless the run is long over."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)

    async def unless_stopped(self, awaitable: Awaitable[T]) -> T | None:
        """Return the result of `awaitable`, or cancel it and return `None` once the source is to end."""
        task = asyncio.ensure_future(awaitable)
        try:
            await asyncio.wait([task, self._stop], return_when=asyncio.FIRST_COMPLETED)
            return task.result() if task.done() else None
        finally:
            if not task.done():
                await cancel(task)


async def lists_in_memory(records: Iterable[Any], feed: Feed) -> AsyncGenerator[list[Any], None]:
    """Read records that exist already."""
    iterator = iter(records)
    while not feed.stopped and (taken := list(islice(iterator, feed.size))):
        for light in [taken] if type(records) is range else light_lists(taken):
            yield light


async def lists_in_place(records: Iterable[Any], feed: Feed) -> AsyncGenerator[list[Any], None]:
    """Read an iterable that does not block, on this thread."""
    iterator, intake = iter(records), Intake()
    fills = intake.fills
    while not feed.stopped:
        taken: list[Any] = []
        try:
            for record in islice(iterator, feed.size):
                if type(record) is not int and fills(record):
                    taken.append(record)
                    break
                taken.append(record)
        except ObjectReused:
            raise
        except Exception:
            yield taken
            raise
        if not taken:
            return
        yield taken
        intake.accept_changes()


class _Inbox:
    """Records that a task or a thread has read ahead."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.records: list[Any] = []
        self.arrived = asyncio.Event()
        self.awaited = False
        self.followed: object = self
        """A record that the reader waits to see through the pipeline."""
        self.ended = False
        self.error: BaseException | None = None
        feed.wake = self.arrived

    def take(self) -> list[Any]:
        # The reading thread may append between these two lines.
        taken = self.records[:]
        del self.records[: len(taken)]
        return [] if isinstance(self.error, ObjectReused) else taken

    async def lists(self, make_room: Callable[[], None], passed: Callable[[], None]) -> AsyncGenerator[list[Any], None]:
        while not self.feed.stopped:
            self.arrived.clear()
            self.awaited = True
            ended = self.ended
            if self.records:
                self.awaited = False
                taken = self.take()
                is_followed = bool(taken) and taken[-1] is self.followed
                make_room()
                yield taken
                if is_followed:
                    self.followed = self
                    passed()
            elif ended:
                break
            else:
                await self.arrived.wait()

    def raise_error(self) -> None:
        if self.error is not None:
            raise self.error


async def lists_from_task(records: AsyncIterable[Any], feed: Feed) -> AsyncGenerator[list[Any], None]:
    """Read an async iterable in a task of its own."""
    inbox = _Inbox(feed)
    room, passed = asyncio.Event(), asyncio.Event()

    async def pump() -> None:
        buffer, clock, intake = inbox.records, time.monotonic, Intake(reads_ahead=not feed.wants_full_lists)
        fills, turn_ends = intake.fills, clock() + TURN_SECONDS
        try:
            async for record in records:
                is_heavy = type(record) is not int and fills(record)
                buffer.append(record)
                if inbox.awaited:
                    inbox.awaited = False
                    inbox.arrived.set()
                if is_heavy and intake.must_wait:
                    inbox.followed = record
                    await passed.wait()
                    passed.clear()
                    intake.accept_changes()
                elif is_heavy or len(buffer) >= feed.size or feed.stopped:
                    room.clear()
                    await room.wait()
                    turn_ends = clock() + TURN_SECONDS
                elif clock() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = clock() + TURN_SECONDS
        except Exception as error:
            inbox.error = error
        finally:
            inbox.ended = True
            inbox.arrived.set()
            if isinstance(records, AsyncGenerator):
                await records.aclose()

    task = asyncio.create_task(pump())
    try:
        async for taken in inbox.lists(room.set, passed.set):
            yield taken
    finally:
        await cancel(task)
    yield inbox.take()
    inbox.raise_error()


async def lists_from_thread(
    records: Iterable[Any], feed: Feed, ahead: int | None = None
) -> AsyncGenerator[list[Any], None]:
    """Read an iterable that may block, on a thread of its own, at most `ahead` items or one list in advance."""
    inbox = _Inbox(feed)
    room, full, passed = threading.Event(), threading.Event(), threading.Event()
    abandoned = False

    def make_room() -> None:
        full.clear()
        room.set()

    def pump() -> None:
        buffer, is_heavy, intake = inbox.records, False, Intake(reads_ahead=not feed.wants_full_lists)
        fills = intake.fills if ahead is None else lambda _: False
        try:
            iterator = iter(records)
            while not (abandoned or feed.stopped):
                room.clear()
                wanted = (ahead or feed.size) - len(buffer)
                if wanted <= 0 or (is_heavy and buffer):
                    full.set()
                    if not abandoned:
                        room.wait()
                    continue
                record, is_heavy = inbox, False
                for record in islice(iterator, wanted):
                    if type(record) is not int and fills(record):
                        if intake.must_wait:
                            inbox.followed = record
                        buffer.append(record)
                        is_heavy = True
                        feed.call_soon(inbox.arrived.set)
                        break
                    buffer.append(record)
                    if inbox.awaited:
                        inbox.awaited = False
                        feed.call_soon(inbox.arrived.set)
                        if abandoned:
                            return
                if record is inbox:
                    return
                if intake.must_wait:
                    passed.wait()
                    passed.clear()
                    intake.accept_changes()
        except BaseException as error:
            inbox.error = error
        finally:
            inbox.ended = True
            full.set()
            feed.call_soon(inbox.arrived.set)

    threading.Thread(target=contextvars.copy_context().run, args=[pump], name="pipeline-source", daemon=True).start()
    try:
        async for taken in inbox.lists(make_room, passed.set):
            is_brisk = len(taken) >= _BRISK_RECORDS
            yield taken
            if is_brisk:
                full.wait(_BRISK_SECONDS)
    finally:
        abandoned = inbox.awaited = True
        room.set()
        passed.set()
    with suppress(TimeoutError):
        async with asyncio.timeout(_STOP_GRACE_SECONDS):
            while not inbox.ended:
                await inbox.arrived.wait()
                inbox.arrived.clear()
    yield inbox.take()
    inbox.raise_error()


async def lists_from_blocking(lists: Iterable[list[Any]], feed: Feed) -> AsyncGenerator[list[Any], None]:
    """Read an iterable of lists that may block, on a thread of its own."""
    async with aclosing(lists_from_thread(lists, feed, ahead=2)) as arriving:
        async for several in arriving:
            for records in several:
                yield records
