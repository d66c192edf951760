"""One run of a pipeline, from opening its parts to closing them."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from typing import TypeVar

from rp_connect.pipeline._adapters import part_name, unwrapped
from rp_connect.pipeline._calls import cancel
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._dead_letters import DeadLetterQueue
from rp_connect.pipeline._errors import ConfigurationError, SinkError, SourceError, describe
from rp_connect.pipeline._feed import TURN_SECONDS, Feed
from rp_connect.pipeline._intake import FIRST_RECORDS
from rp_connect.pipeline._parts import BaseSink, BaseSource, BaseStage, Part, Records, Run
from rp_connect.pipeline._runner.concurrent import ConcurrentStep
from rp_connect.pipeline._runner.failures import Failures
from rp_connect.pipeline._runner.holding import HoldingStep
from rp_connect.pipeline._runner.joined import MAX_STAGES, JoinedStep
from rp_connect.pipeline._runner.progress import showing_progress
from rp_connect.pipeline._runner.sinks import SinkStep, blaming_sink
from rp_connect.pipeline._runner.step import Step

T = TypeVar("T")


@dataclass
class Plan:
    """A pipeline's parts, as the runner needs them."""

    source: BaseSource
    stages: Sequence[BaseStage]
    sinks: Sequence[BaseSink]
    strategy: str
    dead_letters: DeadLetterQueue | BaseSink

    def __post_init__(self) -> None:
        for stage in self.stages:
            if stage.holds and self.stages.count(stage) > 1:
                raise ConfigurationError(f"stage {stage.name!r} holds records, and was added twice: make a second one")
        if not self.source.acknowledges:
            return
        cure = 'or give the source ack="on_read" if records may be lost in a crash'
        if self.strategy == "dead_letter" and isinstance(self.dead_letters, DeadLetterQueue):
            raise ConfigurationError(
                f"{part_name(self.source)} acknowledges its records, so dead letters kept in memory could be lost: "
                f'use set_error_strategy("dead_letter", sink=...), {cure}'
            )
        for stage in self.stages:
            if stage.holds_to_end:
                raise ConfigurationError(
                    f"stage {stage.name!r} (an AggregateStage) keeps every record until the end, while "
                    f"{part_name(self.source)} waits for them to be written: use WindowStage or BatchStage, {cure}"
                )


class _StoppedEarly(Exception):
    """`stop` came while parts were connecting. They close as after a failure, so that earlier files stay."""


class Runner:
    """Runs a plan once."""

    def __init__(self, plan: Plan, ctx: PipelineContext, limit: int) -> None:
        self._plan = plan
        self._ctx = ctx
        paced = not any(stage.batches for stage in plan.stages)
        size = limit if any(stage.merges for stage in plan.stages) else 1 if paced else FIRST_RECORDS
        self.feed = Feed(limit, paced, size)
        dead_letters = plan.dead_letters
        self._dead_letter_sinks = [dead_letters] if isinstance(dead_letters, BaseSink) else []
        self._sinks = SinkStep(plan.sinks, self._dead_letter_sinks, plan.source, ctx)
        destination = self._sinks.dead_letters if isinstance(dead_letters, BaseSink) else dead_letters
        self._failures = Failures(ctx, plan.strategy, destination, limit)

    async def run(self) -> None:
        """Open the parts, move every record, and close the parts."""
        self._ctx.start()
        try:
            async with AsyncExitStack() as cleanup:
                holds = any(stage.holds for stage in self._plan.stages)
                run = Run(self._ctx, self._plan.source, self._failures.report, cleanup, holds, self._sink_may_refuse)
                run.stages, run.final_checks = self._plan.stages, self._sinks.final_checks
                if not await self.feed.unless_stopped(self._open(run)):
                    raise _StoppedEarly
                with showing_progress(self._ctx):
                    await self._move_records()
        except _StoppedEarly:
            pass
        finally:
            self._ctx.finish()
            self._failures.log_summary()

    def _sink_may_refuse(self, sink: BaseSink) -> bool:
        # A dead letter that is refused has nowhere else to go.
        return self._plan.strategy != "raise" and sink is not unwrapped(self._plan.dead_letters)

    async def _open(self, run: Run) -> bool:
        plan = self._plan
        # The source opens last, so that it takes nothing from a broker for a pipeline that cannot start.
        parts: list[Part] = [*plan.stages, *plan.sinks, *self._dead_letter_sinks, plan.source]
        for part in {id(part): part for part in parts}.values():
            try:
                await self._blaming(part, part.open_part(run))
            finally:

                async def close(kind: object, error: object, trace: object, part: Part = part) -> None:
                    await self._close(part, failed=kind is not None)

                run.cleanup.push_async_exit(close)
        return True

    async def _close(self, part: Part, failed: bool) -> None:
        try:
            await self._blaming(part, part.close_part(failed))
        except Exception as error:
            if not failed:
                raise
            # The failure that ended the run is the one to raise.
            self._ctx.logger.debug("closing after a failure: %s", error)

    async def _blaming(self, part: Part, call: Awaitable[None]) -> None:
        if isinstance(part, BaseSink):
            await blaming_sink(part, call)
        elif isinstance(part, BaseSource):
            await self._blaming_source(call)
        else:
            await call

    async def _blaming_source(self, call: Awaitable[T]) -> T:
        try:
            return await call
        except (SourceError, SinkError, ConfigurationError):
            raise
        except Exception as error:
            raise SourceError(f"{part_name(self._plan.source)} failed: {describe(error)}") from error

    def _build_steps(self) -> list[Step]:
        steps: list[Step] = [self._sinks]
        joinable: list[BaseStage] = []

        def join() -> None:
            if joinable:
                steps.append(JoinedStep(joinable[::-1], steps[-1], self._ctx, self._failures, self.feed.limit))
                joinable.clear()

        for stage in reversed(self._plan.stages):
            if stage.holds:
                join()
                steps.append(HoldingStep(stage, steps[-1], self._ctx, self._failures, self.feed))
            elif stage.width > 1:
                join()
                steps.append(ConcurrentStep(stage, steps[-1], self._ctx, self._failures))
            else:
                joinable.append(stage)
                if len(joinable) == MAX_STAGES:
                    join()
        join()
        return steps[::-1]

    async def _move_records(self) -> None:
        steps = self._build_steps()
        chores = [asyncio.create_task(chore) for step in steps if (chore := step.background())]
        tasks = [*chores, asyncio.create_task(self._drive(steps[0]))]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                if task.done():
                    task.result()
        finally:
            await cancel(*tasks)

    async def _drive(self, first: Step) -> None:
        source, feed = self._plan.source, self.feed
        turn_ends = 0.0
        count = 0
        async with aclosing(self._read()) as lists:
            while (records := await self._blaming_source(anext(lists, None))) is not None:
                feed.idle_since = None
                done = 0
                while done < len(records):
                    piece = records if done == 0 and len(records) <= feed.size else records[done : done + feed.size]
                    done += len(piece)
                    started = time.monotonic()
                    await first.push(piece)
                    now = time.monotonic()
                    feed.took(piece, now - started)
                    if now > turn_ends:
                        await asyncio.sleep(0)
                        turn_ends = time.monotonic() + TURN_SECONDS
                if source.acknowledges:
                    count += 1
                    await first.mark(count)
                    feed.idle_since = time.monotonic()
        feed.idle_since = None
        await first.finish()

    async def _read(self) -> AsyncGenerator[Records, None]:
        # A generator, so that a source that fails before its first list is blamed like any other.
        async with aclosing(self._plan.source.read_lists(self._ctx, self.feed)) as lists:
            async for records in lists:
                yield records
