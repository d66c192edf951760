"""The step for a stage that holds records back."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._feed import Feed
from rp_connect.pipeline._intake import Intake
from rp_connect.pipeline._parts import BaseStage, Failure, Records, Release
from rp_connect.pipeline._runner.failures import Failures
from rp_connect.pipeline._runner.step import Step

IDLE_SECONDS = 1.0


class HoldingStep(Step):
    """Keeps marks while its stage keeps records, and asks for the records when their time comes."""

    def __init__(self, stage: BaseStage, following: Step, ctx: PipelineContext, failures: Failures, feed: Feed) -> None:
        self.following = following
        self._stage = stage
        self._ctx = ctx
        self._failures = failures
        self._feed = feed
        self._intake = Intake()
        self._mark: int | None = None
        self._lock = asyncio.Lock()
        self._changed = asyncio.Event()

    async def push(self, records: Records) -> None:
        async with self._lock:
            due = self._stage.due_at()
            results = await self._stage.process_list(records, self._ctx)
            await self._emit(results)
            if self._stage.due_at() != due:
                self._changed.set()

    async def mark(self, lists: int) -> None:
        async with self._lock:
            if self._mark is None:
                self._changed.set()
            self._mark = lists
            await self._emit([])

    async def finish(self) -> None:
        await self._release(Release.END)
        await self.following.finish()

    def background(self) -> Coroutine[Any, Any, None]:
        return self._watch_clock()

    async def _watch_clock(self) -> None:
        idle_released_at = 0.0
        while True:
            self._changed.clear()
            now = time.monotonic()
            due = self._stage.due_at()
            idle_due = None
            if self._mark is not None:
                idle_due = max(self._feed.idle_since or now, idle_released_at) + IDLE_SECONDS
            if due is not None and due <= now:
                await self._release(Release.TIME)
            elif idle_due is not None and idle_due <= now:
                idle_released_at = now
                await self._release(Release.IDLE)
            else:
                delays = [moment - now for moment in (due, idle_due) if moment is not None]
                timer = asyncio.get_running_loop().call_later(min(delays), self._changed.set) if delays else None
                await self._changed.wait()
                if timer:
                    timer.cancel()

    async def _release(self, why: Release) -> None:
        async with self._lock:
            held = self._stage.held()
            try:
                results = await self._stage.release(why, self._ctx)
            except Exception as error:
                await self._failures.report(self._stage.name, held or None, error)
                results = []
            await self._emit(results)

    async def _emit(self, results: Records) -> None:
        if self._stage.emits_all:
            await self._failures.deliver(self._stage, results, self.following)
        else:
            await self._failures.deliver_watching(self._stage, results, self.following, self._intake)
        emitted_all = self._stage.emits_all and any(type(result) is not Failure for result in results)
        if self._mark is not None and (emitted_all or self._stage.held() is None):
            lists, self._mark = self._mark, None
            await self.following.mark(lists)
