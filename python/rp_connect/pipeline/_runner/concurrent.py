"""The step for a stage that has several calls in flight."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any

from rp_connect.pipeline._calls import cancel
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ObjectReused
from rp_connect.pipeline._intake import FIRST_RECORDS, Intake
from rp_connect.pipeline._parts import BaseStage
from rp_connect.pipeline._results import Failure, Records, Rest
from rp_connect.pipeline._runner.failures import Failures
from rp_connect.pipeline._runner.step import Step
from rp_connect.pipeline._weight import LIST_BYTES, light_lists, weigh_list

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
        self._intake = Intake()
        # Results may be much larger than records, which only the first calls can tell.
        self._most = sys.maxsize if stage.merges else FIRST_RECORDS if stage.takes_lists else 1
        self._slots = asyncio.Semaphore(stage.width)
        self._calls: set[asyncio.Task[Records]] = set()
        self._in_order: asyncio.Queue[asyncio.Task[Records] | int] = asyncio.Queue(_LEAD * stage.width)

    async def push(self, records: Records) -> None:
        share = len(records) if self._stage.batches else -(-len(records) // self._stage.width)
        for light in light_lists(records) if self._stage.takes_lists else [records]:
            start = 0
            while start < len(light):
                await self._slots.acquire()
                if self._ended:  # A call started now would outlive the run, which is about to cancel this wait.
                    await asyncio.Future()
                piece = light[start : start + min(share, self._most)]
                start += len(piece)
                call = asyncio.create_task(self._call(piece))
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
            results = await self._stage.process_list(records, self._ctx)
            if not self._stage.takes_lists:
                self._intake.fill(results)
            elif not self._stage.merges and not (results and type(results[-1]) is Rest):
                self._most = max(1, min(8 * self._most, LIST_BYTES * len(records) // max(weigh_list(results), 1)))
            return results
        except ObjectReused as error:
            return [Failure(records[0], error)]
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
                    self._intake.accept_changes()
                self._in_order.task_done()
        finally:
            self._ended = True
            await cancel(*self._calls)
