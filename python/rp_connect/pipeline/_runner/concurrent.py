"""The step for a stage that has several calls in flight."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from rp_connect.pipeline._calls import cancel
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._parts import BaseStage, Records
from rp_connect.pipeline._runner.failures import Failures
from rp_connect.pipeline._runner.step import Step

# Calls may finish this many widths ahead of the oldest, so that one slow call does not idle the rest.
_LEAD = 4


class ConcurrentStep(Step):
    """Starts up to `stage.width` calls, and passes on their results in the order of the records."""

    def __init__(self, stage: BaseStage, following: Step, ctx: PipelineContext, failures: Failures) -> None:
        self.following = following
        self._stage = stage
        self._ctx = ctx
        self._failures = failures
        self._ended = False
        self._slots = asyncio.Semaphore(stage.width)
        self._calls: set[asyncio.Task[Records]] = set()
        self._in_order: asyncio.Queue[asyncio.Task[Records] | int] = asyncio.Queue(_LEAD * stage.width)

    async def push(self, records: Records) -> None:
        share = 1
        if self._stage.takes_lists:
            share = len(records) if self._stage.batches else -(-len(records) // self._stage.width)
        for start in range(0, len(records), share):
            await self._slots.acquire()
            if self._ended:  # A call started now would outlive the run, which is about to cancel this wait.
                await asyncio.Future()
            call = asyncio.create_task(self._call(records[start : start + share]))
            self._calls.add(call)
            await self._in_order.put(call)

    async def mark(self, lists: int) -> None:
        await self._in_order.put(lists)

    async def finish(self) -> None:
        await self._in_order.join()
        await self.following.finish()

    def background(self) -> Coroutine[Any, Any, None]:
        return self._pass_on()

    async def _call(self, records: Records) -> Records:
        try:
            return await self._stage.process_list(records, self._ctx)
        finally:
            self._slots.release()

    async def _pass_on(self) -> None:
        try:
            while True:
                item = await self._in_order.get()
                if isinstance(item, int):
                    await self.following.mark(item)
                else:
                    await self._failures.deliver(self._stage, await item, self.following)
                    self._calls.remove(item)
                self._in_order.task_done()
        finally:
            self._ended = True
            await cancel(*self._calls)
