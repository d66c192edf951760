"""Stages that gather records into lists."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from rp_connect.pipeline._calls import resolve
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import require_at_least, require_callable, require_count
from rp_connect.pipeline._parts import BaseStage, Records, Release


class _Gathering(BaseStage):
    holds = True
    emits_all = True

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._records: Records = []

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        """Keep `record`, and return any list that is now complete."""
        return await self.process_list([record], ctx)

    def held(self) -> Records | None:
        return self._records or None

    async def close_part(self, failed: bool) -> None:
        self._records = []

    def _take(self) -> list[Records]:
        records, self._records = self._records, []
        return [records] if records else []


class BatchStage(_Gathering):
    """Emits every `size` records as one list, and the rest at the end."""

    def __init__(self, size: int = 100, name: str = "batch") -> None:
        require_count(size=size)
        super().__init__(name)
        self.size = size

    async def process_list(self, records: Records, ctx: PipelineContext) -> Records:
        held, size = self._records, self.size
        held += records
        if len(held) < size:
            return []
        whole = len(held) - len(held) % size
        self._records = held[whole:]
        return [held[start : start + size] for start in range(0, whole, size)]

    async def release(self, why: Release, ctx: PipelineContext) -> Records:
        return [] if why is Release.TIME else self._take()


class WindowStage(_Gathering):
    """Emits the records of each `window_seconds` as one list. A window opens with its first record."""

    def __init__(self, window_seconds: float = 5.0, name: str = "window") -> None:
        require_at_least(0, window_seconds=window_seconds)
        super().__init__(name)
        self.window_seconds = window_seconds
        self._closes_at = 0.0

    async def process_list(self, records: Records, ctx: PipelineContext) -> Records:
        closed = await self.release(Release.TIME, ctx)
        if not self._records:
            self._closes_at = time.monotonic() + self.window_seconds
        self._records += records
        return closed

    def due_at(self) -> float | None:
        return self._closes_at if self._records else None

    async def release(self, why: Release, ctx: PipelineContext) -> Records:
        return self._take() if why is Release.END or time.monotonic() >= self._closes_at else []


class AggregateStage(_Gathering):
    """At the end, emits the items of `aggregator(records)`. It is not called if there were no records."""

    holds_to_end = True

    def __init__(self, aggregator: Callable[[Records], Any], name: str = "aggregate") -> None:
        require_callable(aggregator=aggregator)
        super().__init__(name)
        self._aggregator = aggregator

    async def process_list(self, records: Records, ctx: PipelineContext) -> Records:
        self._records += records
        return []

    async def release(self, why: Release, ctx: PipelineContext) -> Records:
        if why is not Release.END or not self._records:
            return []
        # The records stay until the call succeeds, so that it can be retried.
        results = await resolve(self._aggregator(list(self._records)))
        if isinstance(results, str | bytes | Mapping) or not hasattr(results, "__iter__"):
            raise TypeError(f"the aggregator must return a list of records, got a {type(results).__name__}")
        emitted = list(results)
        self._records = []
        return emitted
