"""What the runner asks of a part. Built-in parts derive from these classes, and `_adapters` wraps users' own.

The public calls (`read`, `process`, `write`) handle one record. The runner uses their counterparts for lists.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from rp_connect.pipeline._calls import eagerly
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._feed import Feed
from rp_connect.pipeline._intake import Intake
from rp_connect.pipeline._results import Failure as Failure
from rp_connect.pipeline._results import Records as Records
from rp_connect.pipeline._results import Rest, unfolded


@dataclass
class Run:
    """What a part may know of the run that it is in."""

    ctx: PipelineContext
    source: "BaseSource"
    report: Callable[[str, Any, Exception], Awaitable[None]]
    """Applies the error strategy to the failure of a named stage on a record."""
    cleanup: AsyncExitStack
    """Unwinds after the parts that were opened later have closed."""
    holds: bool
    """A stage holds records back, so a source must give many ahead of their acknowledgements."""
    sink_may_refuse: Callable[["BaseSink"], bool]
    """Says whether a sink is to `report` a record that it cannot store, in place of ending the run."""
    stages: Sequence["BaseStage"] = ()
    final_checks: list[Callable[[], None]] = field(default_factory=list)
    """Called once every record is written. One that raises fails the run, before any new file takes its path."""
    shared: dict[object, Any] = field(default_factory=dict)
    """What several parts use together, such as the child engine."""


class Part:
    """Anything in a pipeline."""

    async def open_part(self, run: Run) -> None:
        """Prepare for a run. `close_part` follows, even if this raises."""

    async def close_part(self, failed: bool) -> None:
        """Let go of what the run needed."""


class BaseSource(Part):
    """A source that gives lists."""

    finite = False
    """It is known to end, so the sinks need no flush before then."""
    acknowledges = False
    """It wants `acknowledge` called."""
    resumes = False
    """The next run goes on from where this one stopped, so files are appended to."""
    is_table = False
    """All its records have the same fields."""

    def read_lists(self, ctx: PipelineContext, feed: Feed) -> AsyncGenerator[Records, None]:
        """Yield whatever has arrived, about `feed.size` records at a time, and end soon after `feed.stopped`."""
        raise NotImplementedError

    def acknowledge(self, lists: int) -> None:
        """Learn that all that came from the first `lists` lists of this run is written and flushed."""

    async def read(self, ctx: PipelineContext) -> AsyncGenerator[Any, None]:
        """Yield the records."""
        feed = Feed(limit=1000)
        async with aclosing(self.read_lists(ctx, feed)) as lists:
            async for records in lists:
                for record in records:
                    yield record
                feed.took(records, 0.0)


class Release(Enum):
    """Why a stage is asked for what it holds."""

    TIME = auto()
    """Its `due_at` has come."""
    IDLE = auto()
    """The source has given nothing for a second, and may be waiting for acknowledgements."""
    END = auto()


class Kind(Enum):
    """What the joined loop does with the result of a stage's `call`."""

    MAP = auto()
    FILTER = auto()
    EXPAND = auto()


class BaseStage(Part):
    """A stage. The defaults are those of one that handles a record at a time and holds nothing back."""

    width = 1
    """How many calls of `process_list` may be in flight."""
    takes_lists = False
    """`process_list` is faster with many records than with one."""
    batches = False
    """A list costs it about as much as a record, so slow lists are not to be shortened."""
    merges = False
    """Its results depend on which records come in one list, so lists are shortened only if they are heavy."""
    holds = False
    """It may keep records until `release`."""
    holds_to_end = False
    """It releases nothing before the end."""
    emits_all = False
    """Whenever it emits, everything that it held before is in the result."""
    keeps_table = False
    """If all its records have the same fields, so have its results."""

    def __init__(self, name: str) -> None:
        self.name = name

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        """Return what `record` becomes."""
        raise NotImplementedError

    async def process_lazily(self, record: Any, ctx: PipelineContext) -> Records | Rest:
        """As `process`, but results that are too many to hold come as a `Rest`."""
        return await self.process(record, ctx)

    def inline(self, ctx: PipelineContext) -> tuple[Kind, Callable[[Any], Any]]:
        """Return the function that the joined loop calls on each record in place of `process_lazily`."""
        process = self.process if type(self).process_lazily is BaseStage.process_lazily else self.process_lazily
        return Kind.EXPAND, lambda record: process(record, ctx)

    async def process_list(self, records: Records, ctx: PipelineContext) -> Records:
        """Return what `records` become, with a `Failure` in the place of each that failed, and perhaps a `Rest`."""
        results = await self.process_several(records, ctx)
        return [results] if isinstance(results, Rest) else results

    async def process_several(self, records: Records, ctx: PipelineContext, raising: bool = False) -> Records | Rest:
        """Call `process_lazily` on each record. If the results fill a list, the later calls wait until it is read."""
        pending, intake = iter(records), Intake(0) if len(records) > 1 else None
        first, is_full = await self._process_some(pending, intake, ctx, raising)
        if not is_full:
            return first

        async def lists() -> AsyncGenerator[Records, None]:
            yield first
            is_full = True
            while is_full:
                if intake:
                    intake.accept_changes()
                results, is_full = await self._process_some(pending, intake, ctx, raising)
                yield results

        return Rest(None, lists())

    async def _process_some(
        self, records: Iterator[Any], intake: Intake | None, ctx: PipelineContext, raising: bool
    ) -> tuple[Records, bool]:
        results: Records = []
        for record in records:
            try:
                made = await self.process_lazily(record, ctx)
                if isinstance(made, Rest):
                    return [*results, made], True
                if made and intake and intake.fill(made):
                    return results + made, True
                results += made
            except Exception as error:
                if raising:
                    raise
                results.append(Failure(record, error))
        return results, False

    async def process_each(self, records: Records, ctx: PipelineContext) -> Records:
        """As `process_list`, but each record stands alone: its `Failure` holds it, and is all that it became."""
        return [result async for results in unfolded(await self.process_list(records, ctx)) for result in results]

    def split(self) -> "list[BaseStage]":
        """Return the stages that the runner is to use in place of this one."""
        return [self]

    def held(self) -> Records | None:
        """Return the records held back: `None` if there are none, and an empty list if they cannot be seen."""
        return None

    def due_at(self) -> float | None:
        """Return when, on the monotonic clock, held records must leave."""
        return None

    async def release(self, why: Release, ctx: PipelineContext) -> Records:
        """Return what is to leave for this reason, and forget it."""
        return []

    def drain(self) -> Any:
        """Return the rest, as `process` would. The result is an awaitable only if async code had to wait."""
        return eagerly(self.release(Release.END, PipelineContext(self.name)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r})"


class BaseSink(Part):
    """A sink that takes lists."""

    flushes_freely = True
    """`flush` may be called on a timer, so that an endless run shows its records."""

    async def write_list(self, records: Records, ctx: PipelineContext) -> None:
        """Take records. The list is shared with the other sinks, and must not be changed."""
        raise NotImplementedError

    async def write(self, record: Any, ctx: PipelineContext) -> None:
        """Take one record."""
        await self.write_list([record], ctx)

    async def flush(self, ctx: PipelineContext) -> None:
        """Store all that was written. More may follow."""
