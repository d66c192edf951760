"""Users' own parts, made to answer the runner's calls."""

from collections.abc import AsyncGenerator, AsyncIterable
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE, resolve
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ConfigurationError
from rp_connect.pipeline._feed import Feed, lists_from_task, lists_from_thread
from rp_connect.pipeline._parts import BaseSink, BaseSource, BaseStage, Part, Records, Release, Run


def as_source(source: Any) -> BaseSource:
    """Return `source` as the runner needs it."""
    _require(source, "source", ["read"], "IterableSource(...) makes one of a list or a generator")
    return source if isinstance(source, BaseSource) and _built_in(source.read) else _OwnSource(source)


def as_stage(stage: Any) -> BaseStage:
    """Return `stage` as the runner needs it."""
    _require(stage, "stage", ["process"], "MapStage(...) makes one of a function")
    return stage if isinstance(stage, BaseStage) and _built_in(stage.process, stage.drain) else _OwnStage(stage)


def as_sink(sink: Any) -> BaseSink:
    """Return `sink` as the runner needs it."""
    _require(sink, "sink", ["write", "flush"], "CallbackSink(...) makes one of a function")
    return sink if isinstance(sink, BaseSink) and _built_in(sink.write) else _OwnSink(sink)


def unwrapped(part: object) -> object:
    """Return the part as the user gave it."""
    return part.own if isinstance(part, _Own) else part


def part_name(part: object) -> str:
    """Return the name of a part's class, for messages."""
    return type(unwrapped(part)).__name__


def _require(part: object, role: str, methods: list[str], hint: str) -> None:
    if not all(callable(getattr(part, method, None)) for method in methods):
        wanted = " and ".join(f"{method}()" for method in methods)
        got = f"the class {part.__name__}" if isinstance(part, type) else f"a {type(part).__name__}"
        raise ConfigurationError(f"a {role} must have {wanted}, got {got}; {hint}")
    if isinstance(part, type):
        raise ConfigurationError(f"a {role} must be an instance, got the class itself: write {part.__name__}(...)")


def _built_in(*methods: Any) -> bool:
    """Return whether no subclass or mock has replaced these methods, which the faster calls would bypass."""
    return all(str(getattr(method, "__module__", "")).startswith("rp_connect.") for method in methods)


class _Own(Part):
    own: Any

    async def open_part(self, run: Run) -> None:
        if isinstance(self.own, Part):
            await self.own.open_part(run)

    async def close_part(self, failed: bool) -> None:
        if isinstance(self.own, Part):
            await self.own.close_part(failed)


class _OwnSource(_Own, BaseSource):
    def __init__(self, own: Any) -> None:
        self.own = own
        if isinstance(own, BaseSource):
            if own.acknowledges:
                raise ConfigurationError(
                    f"{type(own).__name__} replaces read() of a source that acknowledges, which would hide from it "
                    "what was delivered: do that work in a stage"
                )
            self.finite, self.resumes = own.finite, own.resumes

    def read_lists(self, ctx: PipelineContext, feed: Feed) -> AsyncGenerator[Records, None]:
        records = self.own.read(ctx)
        if isinstance(records, AsyncIterable):
            return lists_from_task(records, feed)
        return lists_from_thread(records, feed)


class _OwnStage(_Own, BaseStage):
    def __init__(self, own: Any) -> None:
        super().__init__(getattr(own, "name", type(own).__name__))
        self.own = own
        self._undrained = False
        self.holds = callable(getattr(own, "drain", None))
        if isinstance(own, BaseStage):
            self.holds = own.holds or not _built_in(own.drain)
            self.holds_to_end, self.width = own.holds_to_end, own.width

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        self._undrained = self.holds
        results = self.own.process(record, ctx)
        if AWAITABLE[type(results)]:
            results = await results
        return results if type(results) is list else _as_list(results, "process")

    def held(self) -> Records | None:
        return [] if self._undrained else None

    def due_at(self) -> float | None:
        return self.own.due_at() if isinstance(self.own, BaseStage) else None

    async def release(self, why: Release, ctx: PipelineContext) -> Records:
        if not self.holds or not (self._undrained or why is Release.END):
            return []
        if why is (Release.TIME if self.due_at() is None else Release.IDLE):
            return []
        self._undrained = False
        rest = await resolve(self.own.drain())
        return [] if rest is None else _as_list(rest, "drain")


def _as_list(results: Any, method: str) -> Records:
    if not isinstance(results, list | tuple):
        raise TypeError(f"{method}() must return a list of records, got a {type(results).__name__}")
    return list(results)


class _OwnSink(_Own, BaseSink):
    def __init__(self, own: Any) -> None:
        self.own = own
        self.flushes_freely = isinstance(own, BaseSink) and own.flushes_freely

    async def write_list(self, records: Records, ctx: PipelineContext) -> None:
        write = self.own.write
        for record in records:
            if AWAITABLE[type(result := write(record, ctx))]:
                await result

    async def flush(self, ctx: PipelineContext) -> None:
        await resolve(self.own.flush(ctx))
