"""`Pipeline`: the builder, and the ways to run it."""

import asyncio
import contextvars
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, Self

from rp_connect.pipeline._adapters import as_sink, as_source, as_stage
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._dead_letters import DeadLetterQueue
from rp_connect.pipeline._errors import ConfigurationError, PipelineError, require_count
from rp_connect.pipeline._parts import BaseSource
from rp_connect.pipeline._protocols import Sink, Source, Stage
from rp_connect.pipeline._runner.failures import STRATEGIES
from rp_connect.pipeline._runner.interrupts import draining_on_interrupt
from rp_connect.pipeline._runner.run import Plan, Runner
from rp_connect.pipeline._runner.termination import draining_on_termination


class Pipeline:
    """A source, stages and sinks. Records keep their order, and each sink gets each record.

    `max_queue_size` bounds how many records move together, and how far the source is read ahead. Large records move
    in fewer, of about 4 MiB in all.
    """

    def __init__(
        self,
        name: str,
        source: Source | None = None,
        stages: Iterable[Stage] = (),
        sinks: Iterable[Sink] = (),
        config: Mapping[str, Any] | None = None,
        max_queue_size: int = 1000,
        on_error: str = "raise",
    ) -> None:
        require_count(max_queue_size=max_queue_size)
        self.name = name
        self.source = source
        self.stages = list(stages or ())
        self.sinks = list(sinks or ())
        self.config = dict(config or {})
        self.max_queue_size = max_queue_size
        self.dead_letter_queue = DeadLetterQueue(max_size=None)
        self._runner: Runner | None = None
        self._has_run = False
        self._stopping = False
        self.set_error_strategy(on_error)

    def add_source(self, source: Source) -> Self:
        """Set the source, in place of any other."""
        self.source = source
        return self

    def add_stage(self, stage: Stage) -> Self:
        """Add a stage after the others."""
        self.stages.append(stage)
        return self

    def add_sink(self, sink: Sink) -> Self:
        """Add a sink."""
        self.sinks.append(sink)
        return self

    def set_error_strategy(self, strategy: str, sink: Sink | None = None) -> Self:
        """Choose what a stage's failure does: `raise`, `skip`, or `dead_letter`, to `sink` or `dead_letter_queue`."""
        if strategy not in STRATEGIES:
            raise ConfigurationError(f"the error strategy must be one of {', '.join(STRATEGIES)}; got {strategy!r}")
        if sink is not None and strategy != "dead_letter":
            raise ConfigurationError(f'only the "dead_letter" strategy takes a sink; got {strategy!r}')
        self.on_error = strategy
        self._dead_letter_sink = sink
        return self

    async def run(self) -> PipelineContext:
        """Run until the source ends or `stop` is called. Cancelling abandons the run, as a failure would."""
        with self._draining_on_signals():
            return await self._run()

    def run_sync(self) -> PipelineContext:
        """As `run`, for ordinary code. Where a loop is already running, as in a notebook, it uses another thread."""
        with self._draining_on_signals():
            if _loop_is_running():
                return self._run_on_a_thread()
            # With a loop factory, the thread's own event loop setting is left alone.
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                return runner.run(self._run())

    def stop(self) -> None:
        """End the run once what was read is drained and flushed. Safe from any thread, stage or signal handler."""
        # One that comes just before the first run counts, but a late one must not end the next.
        self._stopping = not self._has_run
        if (runner := self._runner) is not None:
            runner.feed.stop()

    @contextmanager
    def _draining_on_signals(self) -> Iterator[None]:
        # SIGTERM abandons a run that would start afresh, so that a part of its results never replaces a whole file.
        resumes = isinstance(self.source, BaseSource) and self.source.resumes
        with draining_on_interrupt(self.stop), draining_on_termination(self.stop) if resumes else nullcontext():
            yield

    def _run_on_a_thread(self) -> PipelineContext:
        loop = asyncio.new_event_loop()
        task = loop.create_task(self._run(), context=contextvars.copy_context())

        def serve() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))

        with ThreadPoolExecutor(1, thread_name_prefix="pipeline") as thread:
            try:
                thread.submit(serve).result()
            finally:
                if not task.done():
                    loop.call_soon_threadsafe(task.cancel)
        return task.result()

    async def _run(self) -> PipelineContext:
        if self._runner is not None:
            raise PipelineError(f"pipeline {self.name!r} is already running")
        ctx = PipelineContext(self.name, self.config)
        self._runner = runner = Runner(self._plan(), ctx, self.max_queue_size)
        try:
            if self._stopping:
                runner.feed.stop()
            await runner.run()
        finally:
            self._runner, self._has_run, self._stopping = None, True, False
        return ctx

    def _plan(self) -> Plan:
        if self.source is None:
            raise ConfigurationError(f"pipeline {self.name!r} requires a source")
        if not self.sinks:
            raise ConfigurationError(f"pipeline {self.name!r} requires at least one sink")
        return Plan(
            as_source(self.source),
            [part for stage in self.stages for part in as_stage(stage).split()],
            [as_sink(sink) for sink in self.sinks],
            self.on_error,
            self.dead_letter_queue if self._dead_letter_sink is None else as_sink(self._dead_letter_sink),
        )

    def __repr__(self) -> str:
        return f"Pipeline({self.name!r}, stages={len(self.stages)}, sinks={len(self.sinks)})"


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
