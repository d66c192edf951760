"""Stages made of other stages."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import AsyncExitStack
from typing import Any

from rp_connect.pipeline._adapters import as_stage
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._parts import BaseStage, Records, Release, Run
from rp_connect.pipeline._protocols import Stage
from rp_connect.pipeline._results import Rest, or_raise, unfolded


class Wrapper(BaseStage):
    """Adds to the `process` of another stage, and leaves the rest of its behaviour as it is."""

    def __init__(self, inner: Stage, name: str | None) -> None:
        self.inner = inner
        self._inner = stage = as_stage(inner)
        super().__init__(stage.name if name is None else name)
        self.width, self.merges = stage.width, stage.merges
        self.holds, self.holds_to_end, self.emits_all = stage.holds, stage.holds_to_end, stage.emits_all

    def held(self) -> Records | None:
        return self._inner.held()

    def due_at(self) -> float | None:
        return self._inner.due_at()

    async def release(self, why: Release, ctx: PipelineContext) -> Records:
        return await self._inner.release(why, ctx)

    async def open_part(self, run: Run) -> None:
        await self._inner.open_part(run)

    async def close_part(self, failed: bool) -> None:
        await self._inner.close_part(failed)


class ChainStage(BaseStage):
    """Several stages as one.

    A failure is the chain's, on the chain's input, unless a child holds records or has several calls in flight. The
    record that fails may then not be the one that came in, so the failure is the child's, on the child's input.
    """

    def __init__(self, children: Iterable[Stage], name: str = "chain") -> None:
        super().__init__(name)
        self.children = list(children)
        self._stages = [part for child in self.children for part in as_stage(child).split()]
        self._run: Run | None = None
        self.holds = any(stage.holds for stage in self._stages)
        self.holds_to_end = any(stage.holds_to_end for stage in self._stages)
        self._is_plain = not self.holds and all(stage.width == 1 for stage in self._stages)

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        """Return what `record` becomes after every child."""
        records = [record]
        for stage in self._stages:
            records = await self._through(stage, records, ctx)
        return records

    async def process_lazily(self, record: Any, ctx: PipelineContext) -> Records | Rest:
        if not self._is_plain:
            return await self.process(record, ctx)
        results = await self._from(0, [record], ctx)
        # Whichever child fails, the failure is on the chain's input, and ends its results.
        return Rest(record, (or_raise(more) async for more in unfolded(results))) if type(results) is Rest else results

    async def _from(self, first: int, records: Records, ctx: PipelineContext) -> Records | Rest:
        """Return what the children from this place on make of the records."""
        for place, stage in enumerate(self._stages[first:], first):
            if len(records) == 1:
                made = await stage.process_lazily(records[0], ctx)
            else:
                made = await stage.process_several(records, ctx, raising=True)
            if isinstance(made, Rest):
                return Rest(None, self._onwards(place, made, ctx))
            records = made
        return records

    async def _onwards(self, place: int, rest: Rest, ctx: PipelineContext) -> AsyncGenerator[Any, None]:
        async for results in unfolded(rest):
            yield await self._from(place + 1, or_raise(results), ctx)

    def split(self) -> list[BaseStage]:
        return [self] if self._is_plain else self._stages

    def held(self) -> Records | None:
        return [] if any(stage.held() is not None for stage in self._stages) else None

    def due_at(self) -> float | None:
        return min((due for stage in self._stages if (due := stage.due_at()) is not None), default=None)

    async def release(self, why: Release, ctx: PipelineContext) -> Records:
        records: Records = []
        for stage in self._stages:
            records = await self._through(stage, records, ctx)
            held = stage.held()
            try:
                records += await stage.release(why, ctx)
            except Exception as error:
                await self._failed(stage, held or None, error)
        return records

    async def open_part(self, run: Run) -> None:
        self._run = run
        for stage in self._stages:
            await stage.open_part(run)

    async def close_part(self, failed: bool) -> None:
        self._run = None
        async with AsyncExitStack() as closing:
            for stage in self._stages:
                closing.push_async_callback(stage.close_part, failed)

    async def _through(self, stage: BaseStage, records: Records, ctx: PipelineContext) -> Records:
        results: Records = []
        for record in records:
            try:
                results += await stage.process(record, ctx)
            except Exception as error:
                await self._failed(stage, record, error)
        return results

    async def _failed(self, stage: BaseStage, record: Any, error: Exception) -> None:
        if self._run is None or not self.holds:
            raise error
        await self._run.report(stage.name, record, error)
