"""Stages that call a function on each record."""

import asyncio
import contextvars
import copy
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence, Set, ValuesView
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from rp_connect.pipeline._calls import AWAITABLE, is_async, resolve
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import require_callable, require_count
from rp_connect.pipeline._parts import BaseStage, Kind, Run
from rp_connect.pipeline._results import Failure, Records, Rest, or_raise, unfolded, whole
from rp_connect.pipeline._stages.expansion import Expansion

if TYPE_CHECKING:
    from rp_connect.pipeline._stages.workers import Reply, WorkerPool

Function = Callable[[Any], Any]


class SimpleStage(BaseStage):
    """A stage that is one function, which both `process` and the joined loop call."""

    def __init__(self, name: str, kind: Kind, call: Function) -> None:
        super().__init__(name)
        self._kind = kind
        self._call = call

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        """Return what `record` becomes."""
        return await whole(await self.process_lazily(record, ctx))

    async def process_lazily(self, record: Any, ctx: PipelineContext) -> Records | Rest:
        result = self._call(record)
        return self._records(record, await result if AWAITABLE[type(result)] else result)

    def inline(self, ctx: PipelineContext) -> tuple[Kind, Function]:
        return self._kind, self._call

    def _records(self, record: Any, result: Any) -> Records | Rest:
        if self._kind is Kind.MAP:
            return [result]
        if self._kind is Kind.FILTER:
            return [record] if result else []
        return result if type(result) is Rest else list(result)


class _ParallelStage(SimpleStage):
    """A user's function, called in place, on threads or in processes."""

    def __init__(self, name: str, kind: Kind, fn: Function, concurrency: int, workers: int | None) -> None:
        require_callable(fn=fn)
        require_count(concurrency=concurrency, workers=1 if workers is None else workers)
        call = fn
        if kind is Kind.EXPAND:
            call = Expansion(fn)
        elif kind is Kind.FILTER and workers:
            call = partial(_test, fn)
        super().__init__(name, kind, call)
        self._concurrency = concurrency
        self._workers = workers
        self._on_threads = concurrency > 1 and not is_async(fn)
        # Each has one thread, so that a generator is read to its end on the thread that began it.
        self._idle_threads: list[ThreadPoolExecutor] | None = None
        self._pool: WorkerPool | None = None
        self.takes_lists = bool(workers)
        # A second list waits for each worker, so that none is idle while its results are passed on.
        self.width = concurrency * (2 * workers if workers else 1)

    async def process_lazily(self, record: Any, ctx: PipelineContext) -> Records | Rest:
        if self._pool:
            results = await self.process_list([record], ctx)
            return Rest(record, iter([results])) if results and type(results[-1]) is Rest else or_raise(results)
        if (idle := self._idle_threads) is None:
            return await super().process_lazily(record, ctx)
        thread = idle.pop() if idle else ThreadPoolExecutor(1, thread_name_prefix=f"pipeline-{self.name}")
        in_context: Callable[..., Any] = contextvars.copy_context().run
        on_thread: Callable[..., Any] = partial(asyncio.get_running_loop().run_in_executor, thread, in_context)
        result: Any = None
        try:
            result = await on_thread(self._off_loop, record)
        finally:
            if type(result) is not Rest:
                idle.append(thread)

        async def lists() -> AsyncGenerator[Records, None]:
            try:
                while (more := await on_thread(next, result.lists, None)) is not None:
                    yield more
            finally:
                idle.append(thread)

        return Rest(record, lists()) if type(result) is Rest else self._records(record, await resolve(result))

    async def process_list(self, records: Records, ctx: PipelineContext) -> Records:
        if not self._pool:
            return await super().process_list(records, ctx)
        return await self._in_workers(self._pool, records, in_parts=True)

    async def process_each(self, records: Records, ctx: PipelineContext) -> Records:
        if not self._pool:
            return await super().process_each(records, ctx)
        results = await self._in_workers(self._pool, records, in_parts=False)
        return [result async for more in unfolded(results) for result in more]

    async def _in_workers(self, pool: "WorkerPool", records: Records, in_parts: bool) -> Records:
        def convert(reply: "Reply") -> Records:
            out: Records = []
            for index, result in reply:
                record = records[index]
                out += [Failure(record, result.error)] if type(result) is Failure else self._records(record, result)
            return out

        first, later = await pool.call(records, in_parts)
        if later is None:
            return convert(first)
        return [*convert(first), Rest(None, (convert(reply) async for reply in later))]

    def split(self) -> list[BaseStage]:
        # A worker waits while its many results are read, so a stage that is added twice must not share it.
        return [copy.copy(self) if self._workers else self]

    async def open_part(self, run: Run) -> None:
        if self._workers:
            from rp_connect.pipeline._stages.workers import WorkerPool

            self._pool = WorkerPool(self.name, self._call, self._workers, self._concurrency)
            await self._pool.start()
        elif self._on_threads:
            self._idle_threads = []

    async def close_part(self, failed: bool) -> None:
        threads, pool, self._idle_threads, self._pool = self._idle_threads, self._pool, None, None
        for thread in threads or ():
            thread.shutdown(wait=False)
        if pool:
            pool.close(failed)

    def _off_loop(self, record: Any) -> Any:
        try:
            return self._call(record)
        except StopIteration as error:
            # A future cannot hold this exception, and would never finish.
            raise RuntimeError("the function raised StopIteration") from error


class MapStage(_ParallelStage):
    """Replaces each record with `fn(record)`, even if that is `None`.

    `concurrency` is the number of async calls or threads in flight. `workers` runs `fn` in that many processes, each
    with that concurrency. Order is kept either way.
    """

    def __init__(self, fn: Function, name: str = "map", *, concurrency: int = 1, workers: int | None = None) -> None:
        super().__init__(name, Kind.MAP, fn, concurrency, workers)


class FilterStage(_ParallelStage):
    """Keeps the records for which `predicate` is true. `concurrency` and `workers` are as for `MapStage`."""

    keeps_table = True

    def __init__(
        self, predicate: Function, name: str = "filter", *, concurrency: int = 1, workers: int | None = None
    ) -> None:
        super().__init__(name, Kind.FILTER, predicate, concurrency, workers)


class FlatMapStage(_ParallelStage):
    """Replaces each record with the items of `fn(record)`. `concurrency` and `workers` are as for `MapStage`."""

    def __init__(
        self, fn: Function, name: str = "flatmap", *, concurrency: int = 1, workers: int | None = None
    ) -> None:
        super().__init__(name, Kind.EXPAND, fn, concurrency, workers)


class FlattenStage(SimpleStage):
    """Emits the items of a list, tuple, set or iterator. Strings, bytes, dicts and scalars pass whole."""

    def __init__(self, name: str = "flatten") -> None:
        super().__init__(name, Kind.EXPAND, Expansion(_flatten))


class KeyByStage(SimpleStage):
    """Emits `(key_fn(record), record)`."""

    def __init__(self, key_fn: Function, name: str = "key_by") -> None:
        require_callable(key_fn=key_fn)

        async def pair_later(key: Any, record: Any) -> tuple[Any, Any]:
            return await key, record

        def pair(record: Any) -> Any:
            key = key_fn(record)
            return pair_later(key, record) if AWAITABLE[type(key)] else (key, record)

        super().__init__(name, Kind.MAP, pair)


def _test(predicate: Function, record: Any) -> Any:
    """Return only the truth of a predicate's result, which itself (a regex match, say) may not leave a process."""

    async def later() -> bool:
        return bool(await result)

    result = predicate(record)
    return later() if AWAITABLE[type(result)] else bool(result)


def _flatten(record: Any) -> Any:
    if type(record) is list:
        return record
    if isinstance(record, str | bytes | bytearray | memoryview):
        return (record,)
    return record if isinstance(record, Sequence | Set | Iterator | ValuesView) else (record,)
