"""Sources and sinks that are the program's own objects."""

import asyncio
import gc
import sys
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Collection, Iterable, Iterator
from contextlib import aclosing
from types import FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any

from rp_connect._runtime.conversions import TABLES, classify, convert
from rp_connect.pipeline._calls import AWAITABLE, resolve
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ConfigurationError, require_at_least, require_callable
from rp_connect.pipeline._feed import Feed, lists_from_task, lists_from_thread, lists_in_memory, lists_in_place
from rp_connect.pipeline._intake import Intake
from rp_connect.pipeline._parts import BaseSink, BaseSource, Records, Run
from rp_connect.pipeline._weight import light_lists

_TABLE_SLICE = 5000


class IterableSource(BaseSource):
    """The items of any iterable, sync or async, or the rows of a pandas DataFrame or an Arrow table as dicts.

    A sync iterator may block, so it is read on a thread, unless it uses a `sqlite3` connection that forbids that.
    `threaded` overrides the choice.
    """

    def __init__(self, data: Iterable[Any] | AsyncIterable[Any], *, threaded: bool | None = None) -> None:
        if not isinstance(data, Iterable | AsyncIterable) and not hasattr(data, "__getitem__"):
            hint = ": call it, or use PollingSource" if callable(data) else ""
            raise ConfigurationError(f"IterableSource needs an iterable, got a {type(data).__name__}{hint}")
        self.data = data
        self._is_table = classify(type(data))[0] in TABLES
        self.finite = self._is_table or isinstance(data, Collection)
        self._threaded = threaded

    def read_lists(self, ctx: PipelineContext, feed: Feed) -> AsyncGenerator[Records, None]:
        data, threaded = _rows(self.data) if self._is_table else self.data, self._threaded
        if isinstance(data, AsyncIterable):
            return lists_from_task(data, feed)
        if not threaded and (self._is_table or type(data) in (list, tuple, range)):
            return lists_in_memory(data, feed)
        if threaded is None:
            threaded = not self.finite and not _uses_sqlite(data)
        return (lists_from_thread if threaded else lists_in_place)(data, feed)


def _rows(table: Any) -> Iterator[Any]:
    """A table's own iterator gives its columns."""
    by_position = getattr(table, "iloc", table)
    for start in range(0, len(table), _TABLE_SLICE):
        yield from convert(by_position[start : start + _TABLE_SLICE])


def _uses_sqlite(iterable: object) -> bool:
    """Return whether a `sqlite3` connection, which works only on the thread that made it, is in an iterator's reach."""
    sqlite3 = sys.modules.get("sqlite3")
    if sqlite3 is None:
        return False
    reached = [iterable]
    for _ in range(5):
        if any(isinstance(item, sqlite3.Connection | sqlite3.Cursor) for item in reached):
            return True
        reached = [near for item in reached for near in _neighbours(item)][:10_000]
    return False


def _neighbours(item: object) -> list[object]:
    if isinstance(item, type | ModuleType | FrameType) or (type(item) in (list, dict, set) and len(item) > 100):  # type: ignore[arg-type]
        return []
    if isinstance(item, FunctionType):
        return [*map(item.__globals__.get, item.__code__.co_names), *(item.__closure__ or ())]
    if isinstance(item, GeneratorType) and (frame := item.gi_frame):
        return [*map(frame.f_globals.get, frame.f_code.co_names), *frame.f_locals.values()]
    return gc.get_referents(item)


class PollingSource(BaseSource):
    """Calls `poll_fn` with `interval_seconds` between calls, `max_polls` times, or for ever if that is 0.

    `None` emits nothing, a list or an iterator emits its items, and anything else is one record.
    """

    def __init__(self, poll_fn: Callable[[], Any], interval_seconds: float = 10.0, max_polls: int = 0) -> None:
        require_callable(poll_fn=poll_fn)
        require_at_least(0, interval_seconds=interval_seconds, max_polls=max_polls)
        self._poll_fn = poll_fn
        self.interval_seconds = interval_seconds
        self.max_polls = max_polls
        self._kept = False

    async def open_part(self, run: Run) -> None:
        self._kept = run.holds

    async def read_lists(self, ctx: PipelineContext, feed: Feed) -> AsyncGenerator[Records, None]:
        polls, intake = 0, Intake()
        while not feed.stopped:
            result = self._poll_fn()
            if AWAITABLE[type(result)]:
                result = await feed.unless_stopped(resolve(result))
            if isinstance(result, Iterator | AsyncIterable):
                async with aclosing(IterableSource(result).read_lists(ctx, feed)) as lists:
                    async for records in lists:
                        yield records
            elif result is not None:
                records = list(result) if isinstance(result, list) else [result]
                # Each poll's records are written before the next poll, unless a stage keeps them.
                if self._kept:
                    intake.fill(records)
                for light in light_lists(records):
                    yield light
                intake.accept_changes()
            polls += 1
            if polls == self.max_polls:
                return
            await feed.unless_stopped(asyncio.sleep(self.interval_seconds))


class CallbackSink(BaseSink):
    """Calls `fn` on each record."""

    def __init__(self, fn: Callable[[Any], Any]) -> None:
        require_callable(fn=fn)
        self._fn = fn

    async def write_list(self, records: Records, ctx: PipelineContext) -> None:
        fn = self._fn
        for record in records:
            result = fn(record)
            if result is not None and AWAITABLE[type(result)]:
                await result


class ConsoleSink(BaseSink):
    """Prints each record on a line, after `prefix`."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix

    async def write_list(self, records: Records, ctx: PipelineContext) -> None:
        text = "\n".join([f"{self.prefix}{record}" for record in records])
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
