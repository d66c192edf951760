"""Stages that call a function on each record."""

import asyncio
import contextvars
from collections.abc import AsyncIterable, Callable, Iterator, Sequence, Set, ValuesView
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from rp_connect.pipeline._calls import AWAITABLE, is_async, resolve
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import require_callable, require_count
from rp_connect.pipeline._parts import BaseStage, Failure, Kind, Records, Run

if TYPE_CHECKING:
    from rp_connect.pipeline._stages.workers import WorkerPool

Function = Callable[[Any], Any]


class SimpleStage(BaseStage):
    """A stage that is one function, which both `process` and the joined loop call."""

    def __init__(self, name: str, kind: Kind, call: Function) -> None:
        super().__init__(name)
        self._kind = kind
        self._call = call

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        """Return what `record` becomes."""
        result = self._call(record)
        return self._records(record, await result if AWAITABLE[type(result)] else result)

    def inline(self, ctx: PipelineContext) -> tuple[Kind, Function]:
        return self._kind, self._call

    def _records(self, record: Any, result: Any) -> Records:
        if self._kind is Kind.MAP:
            return [result]
        if self._kind is Kind.FILTER:
            return [record] if result else []
        return list(result)


class _ParallelStage(SimpleStage):
    """A user's function, called in place, on threads or in processes."""

    def __init__(self, name: str, kind: Kind, fn: Function, concurrency: int, workers: int | None) -> None:
        require_callable(fn=fn)
        require_count(concurrency=concurrency, workers=1 if workers is None else workers)
        call = fn
        if kind is Kind.EXPAND:
            call = partial(_expand, fn)
        elif kind is Kind.FILTER and workers:
            call = partial(_test, fn)
        super().__init__(name, kind, call)
        self._concurrency = concurrency
        self._workers = workers
        self._on_threads = concurrency > 1 and not is_async(fn)
        self._threads: ThreadPoolExecutor | None = None
        self._pool: WorkerPool | None = None
        self.takes_lists = bool(workers)
        # A second list waits for each worker, so that none is idle while its results are passed on.
        self.width = concurrency * (2 * workers if workers else 1)

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        """Return what `record` becomes."""
        if self._pool:
            (result,) = await self._pool.call([record])
            if type(result) is Failure:
                raise result.error
            return self._records(record, result)
        if self._threads:
            in_context = contextvars.copy_context().run
            result = await asyncio.get_running_loop().run_in_executor(self._threads, in_context, self._off_loop, record)
            return self._records(record, await resolve(result))
        return await super().process(record, ctx)

    async def process_list(self, records: Records, ctx: PipelineContext) -> Records:
        if not self._pool:
            return await super().process_list(records, ctx)
        out: Records = []
        for record, result in zip(records, await self._pool.call(records), strict=True):
            out += [Failure(record, result.error)] if type(result) is Failure else self._records(record, result)
        return out

    async def open_part(self, run: Run) -> None:
        if self._workers:
            from rp_connect.pipeline._stages.workers import WorkerPool

            self._pool = WorkerPool(self.name, self._call, self._workers, self._concurrency)
            await self._pool.start()
        elif self._on_threads:
            self._threads = ThreadPoolExecutor(self._concurrency, thread_name_prefix=f"pipeline-{self.name}")

    async def close_part(self, failed: bool) -> None:
        threads, pool, self._threads, self._pool = self._threads, self._pool, None, None
        if threads:
            threads.shutdown(wait=False, cancel_futures=True)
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
        super().__init__(name, Kind.EXPAND, _flatten)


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


def _expand(fn: Function, record: Any) -> Any:
    """Return all of a function's items, so that a failure part of the way emits none."""
    items = fn(record)
    if type(items) is list or type(items) is tuple:
        return items
    return _collect(items) if AWAITABLE[type(items)] or isinstance(items, AsyncIterable) else list(items)


async def _collect(items: Any) -> Records:
    items = await resolve(items)
    return [item async for item in items] if isinstance(items, AsyncIterable) else list(items)


def _flatten(record: Any) -> Sequence[Any]:
    if type(record) is list:
        return record
    if isinstance(record, str | bytes | bytearray | memoryview):
        return (record,)
    return list(record) if isinstance(record, Sequence | Set | Iterator | ValuesView) else (record,)
