"""The last step: writing, flushing and acknowledging."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from rp_connect.pipeline._adapters import part_name
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ConfigurationError, SinkError, describe
from rp_connect.pipeline._parts import BaseSink, BaseSource, Records
from rp_connect.pipeline._runner.step import Step

# How long the records of a source that may never end can wait in a sink's buffer.
_SHOW_SECONDS = 0.5
# Under load one flush serves many acknowledgements: after each, the runner rests for a multiple of its time.
_REST_FACTOR = 4


async def blaming_sink(sink: BaseSink, call: Awaitable[None]) -> None:
    """Await a sink's call, and raise its failure as a `SinkError`."""
    try:
        await call
    except (SinkError, ConfigurationError):
        raise
    except Exception as error:
        raise SinkError(f"{part_name(sink)} failed: {describe(error)}") from error


class _TaskLock:
    """A lock that its holder may take again, as when a sink that is being written makes a dead letter."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._holder: object = None
        self._depth = 0

    async def __aenter__(self) -> None:
        if (task := asyncio.current_task()) is not self._holder:
            await self._lock.acquire()
            self._holder = task
        self._depth += 1

    async def __aexit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._holder = None
            self._lock.release()


class SinkGroup(Step):
    """Sinks that each get every record. Several steps may push to one at once, as they do with dead letters."""

    def __init__(self, sinks: Sequence[BaseSink], ctx: PipelineContext, lock: _TaskLock) -> None:
        self._sinks = sinks
        self._ctx = ctx
        self._lock = lock
        self.unflushed = asyncio.Event()

    async def push(self, records: Records) -> None:
        async with self._lock:
            for sink in self._sinks:
                await blaming_sink(sink, sink.write_list(records, self._ctx))
        self.unflushed.set()


class SinkStep(SinkGroup):
    """The pipeline's sinks. It flushes them and the dead letters' sink before it acknowledges a mark."""

    def __init__(
        self, sinks: Sequence[BaseSink], dead_letter_sinks: Sequence[BaseSink], source: BaseSource, ctx: PipelineContext
    ) -> None:
        super().__init__(sinks, ctx, _TaskLock())
        self.dead_letters = SinkGroup(dead_letter_sinks, ctx, self._lock)
        self.dead_letters.unflushed = self.unflushed
        # The dead letters' sink is flushed last, because flushing the others may add to it.
        others = {id(sink): sink for sink in sinks if not any(sink is last for last in dead_letter_sinks)}
        self._every_sink = [*others.values(), *dead_letter_sinks]
        self._source = source
        self.final_checks: list[Callable[[], None]] = []
        self._marked = 0
        self._mark_arrived = asyncio.Event()

    async def push(self, records: Records) -> None:
        await super().push(records)
        self._ctx.record_count += len(records)

    async def mark(self, lists: int) -> None:
        self._marked = lists
        self._mark_arrived.set()

    async def finish(self) -> None:
        if self._source.acknowledges:  # Or each restart would repeat the last records, and fail again.
            await self._flush_and_acknowledge()
        for check in self.final_checks:
            check()
        if not self._source.acknowledges:
            await self._flush_and_acknowledge()

    def background(self) -> Coroutine[Any, Any, None] | None:
        if self._source.acknowledges:
            return self._acknowledge_marks()
        return None if self._source.finite else self._show_records()

    async def _acknowledge_marks(self) -> None:
        while True:
            await self._mark_arrived.wait()
            started = time.monotonic()
            await self._flush_and_acknowledge()
            await asyncio.sleep(min(_REST_FACTOR * (time.monotonic() - started), _SHOW_SECONDS))

    async def _show_records(self) -> None:
        while True:
            await self.unflushed.wait()
            await asyncio.sleep(_SHOW_SECONDS)
            async with self._lock:
                await self._flush([sink for sink in self._every_sink if sink.flushes_freely])

    async def _flush_and_acknowledge(self) -> None:
        async with self._lock:
            self._mark_arrived.clear()
            marked = self._marked
            await self._flush(self._every_sink)
        if marked:
            self._source.acknowledge(marked)

    async def _flush(self, sinks: Sequence[BaseSink]) -> None:
        self.unflushed.clear()
        for sink in sinks:
            await blaming_sink(sink, sink.flush(self._ctx))
