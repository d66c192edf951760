"""What becomes of a record on which a stage fails."""

import asyncio
import time
from collections import Counter
from contextlib import aclosing
from typing import Any

from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._dead_letters import DeadLetterQueue, dead_letter
from rp_connect.pipeline._errors import HelperExited, ObjectReused, StageError, ValidationError, describe
from rp_connect.pipeline._intake import Intake
from rp_connect.pipeline._parts import BaseStage
from rp_connect.pipeline._results import Failure, Records, Rest, unfolded
from rp_connect.pipeline._runner.step import Step

STRATEGIES = ("raise", "skip", "dead_letter")
_SUMMARY_SECONDS = 60.0


class Failures:
    """Applies a run's error strategy. Dead letters go to `destination`."""

    def __init__(self, ctx: PipelineContext, strategy: str, destination: DeadLetterQueue | Step, limit: int) -> None:
        self._limit = limit
        self._ctx = ctx
        self._strategy = strategy
        self._destination = destination
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self._summary_due = time.monotonic() + _SUMMARY_SECONDS
        self._fatal: Exception | None = None

    async def report(self, name: str, record: Any, error: Exception) -> None:
        """Count, keep or raise one failure."""
        # A stage inside another may have ended the run already, which the outer one sees as a failure of its own.
        if self._fatal is not None:
            raise self._fatal
        try:
            await self._apply(name, record, error)
        except Exception as fatal:
            self._fatal = fatal
            raise

    async def report_after(
        self, earlier: Records, following: Step, stage: BaseStage, record: Any, error: Exception
    ) -> Records:
        """Report a failure once the `earlier` results have had their turn, and return those still to be pushed."""
        if earlier and self._strategy != "skip" and not isinstance(error, ObjectReused):
            await following.push(earlier)
            earlier = []
        await self.report(stage.name, record, error)
        return earlier

    async def deliver(self, stage: BaseStage, results: Records, following: Step) -> None:
        """Push on the results of `process_list`, and report the failures among them."""
        if results and type(results[-1]) is Rest:
            async with aclosing(unfolded(results)) as lists:
                async for more in lists:
                    for start in range(0, len(more), self._limit):
                        await self.deliver(stage, more[start : start + self._limit], following)
                    await asyncio.sleep(0)
            return
        if Failure in set(map(type, results)):
            mixed, results = results, []
            for result in mixed:
                if type(result) is Failure:
                    results = await self.report_after(results, following, stage, *result)
                else:
                    results.append(result)
        if results:
            await following.push(results)

    async def deliver_watching(self, stage: BaseStage, results: Records, following: Step, intake: Intake) -> None:
        """As `deliver`, for results that may be objects which the stage has given before."""
        try:
            intake.fill(results)
        except ObjectReused as error:
            await self.report(stage.name, None, error)
        await self.deliver(stage, results, following)
        intake.accept_changes()

    def log_summary(self) -> None:
        """Log the failures since the last summary, a line for each stage."""
        outcome = "skipped" if self._strategy == "skip" else "sent to the dead letters"
        for name, count in self._counts.items():
            self._ctx.logger.warning(
                "%s: stage %r failed on %d record(s), which were %s. The first: %s",
                *(self._ctx.pipeline_name, name, count, outcome, self._first[name]),
            )
        self._counts.clear()
        self._summary_due = time.monotonic() + _SUMMARY_SECONDS

    async def _apply(self, name: str, record: Any, error: Exception) -> None:
        if isinstance(error, HelperExited):
            raise error
        if self._strategy == "raise" or isinstance(error, ObjectReused):
            raise _stage_error(name, record, error) from error
        if self._strategy == "dead_letter":
            if isinstance(self._destination, Step):
                await self._destination.push([dead_letter(record, error, name)])
            else:
                self._destination.add(record, error, name)
        self._ctx.error_count += 1
        if name not in self._counts:
            self._first[name] = describe(error, record)
        self._counts[name] += 1
        if time.monotonic() > self._summary_due:
            self.log_summary()


def _stage_error(name: str, record: Any, error: Exception) -> StageError:
    message = f"stage {name!r} failed: {describe(error, record)}"
    if isinstance(error, ValidationError):
        return ValidationError(message, name, record, field=error.field, expected=error.expected, got=error.got)
    return StageError(message, name, record)
