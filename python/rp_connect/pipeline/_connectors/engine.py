"""The engine's inputs, processors and outputs as parts of a pipeline. One child engine serves a whole run.

A shorthand for a connector subclasses `Input` or `Output`, builds the config, and overrides the hooks that it needs:
`Input.metadata_keys`, `Input.to_records` and `Output.to_messages`.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ConfigurationError, HelperExited, SourceError, StageError
from rp_connect.pipeline._feed import Feed
from rp_connect.pipeline._parts import BaseSink, BaseSource, BaseStage, Failure, Part, Records, Run
from rp_connect.pipeline._results import or_raise
from rp_connect.pipeline._weight import light_lists

if TYPE_CHECKING:
    from concurrent.futures import Future

    from rp_connect import _link

Config = Mapping[str, Any]
Columns = Mapping[str, Sequence[Any]]
Ack = Literal["on_write", "on_read"]
Component = TypeVar("Component")

TOMBSTONE = "kafka_tombstone_message"
CONNECT_TIMEOUT = 20.0

# These give everything again in each run. Any other input is taken to go on from where it stopped.
_STARTS_AFRESH = frozenset({"generate", "file", "csv", "stdin"})
_WRITES_IN_FLIGHT = 8


class _EnginePart(Part, Generic[Component]):
    def __init__(self, config: Any, resources: Config | None) -> None:
        self.config = config
        self.resources = resources
        self._component: Component | None = None
        self._own_link: _link.Link | None = None

    def _connect(self, link: "_link.Link") -> Component:
        raise NotImplementedError

    async def open_part(self, run: Run) -> None:
        from rp_connect._link import Link

        if Link not in run.shared:
            run.shared[Link] = link = Link()

            async def close(kind: object, error: object, trace: object) -> None:
                # Every write is confirmed by now, unless the run failed, and then none is worth waiting for.
                await asyncio.to_thread(link.close, 0)

            run.cleanup.push_async_exit(close)
        await self._open(run.shared[Link])

    async def close_part(self, failed: bool) -> None:
        component: Any = self._component
        link, self._component, self._own_link = self._own_link, None, None
        try:
            if component is not None and (not failed or isinstance(self, Input)):
                await asyncio.to_thread(component.close)
        finally:
            if link is not None:
                await asyncio.to_thread(link.close)

    async def _opened(self) -> Component:
        """Return the component. A part that is used alone starts an engine of its own, which ends when it does."""
        if self._component is None:
            from rp_connect._link import Link

            self._own_link = self._own_link or Link()
            return await self._open(self._own_link)
        return self._component

    async def _open(self, link: "_link.Link") -> Component:
        from rp_connect._link import ConfigError

        try:
            self._component = component = await asyncio.to_thread(self._connect, link)
        except ConfigError as error:
            raise ConfigurationError(f"{type(self).__name__}: {error}") from error
        return component


class Input(_EnginePart["_link.Input"], BaseSource):
    """Any input of the engine, given what would stand under `input:` in YAML.

    A record is a message's parsed JSON or structured value; other content comes as `str`, or failing that `bytes`.
    With `messages=True` records are `Message`s. A message that the input's own processors flagged goes to the error
    strategy. A message is acknowledged once all that came of it is flushed, or with `ack="on_read"`, at once.
    """

    metadata_keys: Sequence[str] = (TOMBSTONE,)
    """The metadata that `to_records` needs when records are not `Message`s."""

    def __init__(
        self,
        config: Config,
        *,
        messages: bool = False,
        ack: Ack = "on_write",
        resources: Config | None = None,
        connect_timeout: float | None = CONNECT_TIMEOUT,
    ) -> None:
        if ack not in ("on_write", "on_read"):
            raise ConfigurationError(f'ack must be "on_write" or "on_read", got {ack!r}')
        super().__init__(_require_config(config, "Input"), resources)
        self.messages = messages
        self.connect_timeout = connect_timeout
        self.acknowledges = ack == "on_write"
        self.resumes = _resumes(config)
        self._run: Run | None = None
        self._unacknowledged: deque[Callable[[], None]] = deque()
        self._acknowledged = 0

    async def to_records(self, batch: "_link.InputBatch", feed: Feed) -> Records | None:
        """Return a record for each message, or a `Failure` for one that goes to the error strategy.

        An override that waits returns `None` if the feed stops meanwhile, which leaves the batch unacknowledged.
        """
        return records_of(batch, self.messages, ValueError)

    def has_more_records(self) -> bool:
        """Return whether `to_records` gave only a part of its batch, and is to be called for the next."""
        return False

    async def open_part(self, run: Run) -> None:
        self._run = run
        await super().open_part(run)

    async def close_part(self, failed: bool) -> None:
        self._run, self._acknowledged = None, 0
        self._unacknowledged.clear()
        await super().close_part(failed)

    async def read_lists(self, ctx: PipelineContext, feed: Feed) -> AsyncGenerator[Records, None]:
        from rp_connect._link import EndOfInput

        component = await self._opened()
        while not feed.stopped:
            try:
                if (batch := component.read(0)) is None:
                    batch = await feed.unless_stopped(component.read_async())
            except EndOfInput:
                return
            if batch is None:
                return
            has_more = True
            while has_more:
                if (records := await self.to_records(batch, feed)) is None:
                    return
                records, has_more = await self._without_failures(records), self.has_more_records()
                if self.acknowledges:
                    self._unacknowledged.append((lambda: None) if has_more else batch.acknowledger())
                elif not has_more:
                    batch.ack()
                yield records

    def acknowledge(self, lists: int) -> None:
        from rp_connect._link import LinkError

        try:
            while self._acknowledged < lists:
                self._unacknowledged.popleft()()
                self._acknowledged += 1
        except LinkError as error:
            raise SourceError(f"{type(self).__name__} could not acknowledge: {error}") from error

    async def read(self, ctx: PipelineContext) -> AsyncGenerator[Any, None]:
        """Yield the records. A batch is acknowledged when the record after its last is asked for."""
        try:
            async with aclosing(self.read_lists(ctx, Feed(limit=1))) as lists:
                async for records in lists:
                    for record in records:
                        yield record
                    self.acknowledge(self._acknowledged + len(self._unacknowledged))
        finally:
            await self.close_part(failed=False)

    def _connect(self, link: "_link.Link") -> "_link.Input":
        metadata = self.messages or self.metadata_keys
        return link.input(
            self.config, resources=self.resources, metadata=metadata, connect_timeout=self.connect_timeout
        )

    async def _without_failures(self, records: Records) -> Records:
        if Failure not in set(map(type, records)):
            return records
        for failure in records:
            if type(failure) is Failure:
                if self._run is None:
                    raise SourceError(f"{type(self).__name__} failed: {failure.error}") from failure.error
                await self._run.report(type(self).__name__, *failure)
        return [record for record in records if type(record) is not Failure]


class Processor(_EnginePart["_link.Processor"], BaseStage):
    """Any processor of the engine, or a list of them: `Processor({"mapping": "root = this.name"})`.

    Results are as the records of `Input`, and are `Message`s if the records were. A flagged message is a failure.
    """

    width = 2
    takes_lists = True
    batches = True

    def __init__(
        self, config: Config | Sequence[Config], name: str = "processor", *, resources: Config | None = None
    ) -> None:
        for each in config if isinstance(config, list | tuple) else [config]:
            _require_config(each, "Processor")
        _EnginePart.__init__(self, config, resources)
        BaseStage.__init__(self, name)
        self.merges = _merges(config)

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        """Return what `record` becomes."""
        return or_raise(await self.process_list([record], ctx))

    async def process_list(self, records: Records, ctx: PipelineContext) -> Records:
        return await self._process(records, singly=False)

    async def process_each(self, records: Records, ctx: PipelineContext) -> Records:
        from rp_connect._message import Message

        results: Records = []
        for _, alike in groupby(records, lambda record: type(record) is Message):
            results += await self._process(list(alike), singly=True)
        return results

    async def _process(self, records: Records, singly: bool) -> Records:
        from rp_connect._message import Message

        component = await self._opened()
        with self._engine_alive():
            try:
                reply = component.submit(records, singly=singly)
            except (TypeError, ValueError, RecursionError) as error:
                if len(records) == 1:
                    return [Failure(records[0], error)]
                half = len(records) // 2
                return await self._process(records[:half], singly) + await self._process(records[half:], singly)
            batch = await asyncio.wrap_future(reply)
        results = records_of(batch, Message in set(map(type, records)), lambda error: StageError(error, self.name))
        if singly and batch.errors:
            return _failing_whole(records, results, batch.counts)
        if batch.origins and not self.merges:
            for index, origin in batch.origins.items():
                results[index] = Failure(records[origin], results[index].error)
        return results

    def _connect(self, link: "_link.Link") -> "_link.Processor":
        return link.processor(self.config, resources=self.resources)

    @contextmanager
    def _engine_alive(self) -> Iterator[None]:
        from rp_connect._link import LinkError

        try:
            yield
        except LinkError as error:
            raise HelperExited(f"stage {self.name!r} failed: {error}") from error


class Output(_EnginePart["_link.Output"], BaseSink):
    """Any output of the engine, given what would stand under `output:` in YAML.

    `bytes` and `str` records are sent as they are, a `Message` with its metadata, and anything else as JSON.
    """

    typed = False
    """Values keep their types (`bytes`, `datetime`, `Decimal`) on their way to the engine, as Avro needs."""

    def __init__(
        self, config: Config, *, resources: Config | None = None, connect_timeout: float | None = CONNECT_TIMEOUT
    ) -> None:
        super().__init__(_require_config(config, "Output"), resources)
        self.connect_timeout = connect_timeout
        self._writes: deque[Future[None]] = deque()

    async def to_messages(self, records: Records) -> tuple[Records, Columns | None]:
        """Return the values or `Message`s to send, and any metadata as a list of values for each key."""
        return records, None

    async def write_list(self, records: Records, ctx: PipelineContext) -> None:
        for light in light_lists(records):
            await self._submit(light)

    async def _submit(self, records: Records) -> None:
        component = await self._opened()
        messages, columns = await self.to_messages(records)
        try:
            write = component.submit(messages, columns=columns)
        except TypeError:
            from rp_connect.pipeline._json import without_nested_messages

            write = component.submit(list(map(without_nested_messages, messages)), columns=columns)
        self._writes.append(write)
        await self._confirm(leaving=_WRITES_IN_FLIGHT)

    async def flush(self, ctx: PipelineContext) -> None:
        """Wait until all that was written is delivered."""
        await self._confirm(leaving=0)

    async def close_part(self, failed: bool) -> None:
        self._writes.clear()
        await super().close_part(failed)

    def _connect(self, link: "_link.Link") -> "_link.Output":
        return link.output(
            self.config, resources=self.resources, typed=self.typed, connect_timeout=self.connect_timeout
        )

    async def _confirm(self, leaving: int) -> None:
        while self._writes and (self._writes[0].done() or len(self._writes) > leaving):
            write = self._writes.popleft()
            write.result() if write.done() else await asyncio.wrap_future(write)


def records_of(batch: "_link.Batch", messages: bool, make_error: Callable[[str], Exception]) -> Records:
    """Return a batch as values or `Message`s, with a `Failure` for each flagged message."""
    from rp_connect.pipeline._json import value_of

    records: Records
    if messages:
        records = list(batch.messages)
    else:
        try:
            records = list(batch.values)
        except (ValueError, RecursionError):
            records = [value_of(item) if type(item) is bytes else item for item in batch.payloads]
            for index, tombstone in enumerate(batch.column(TOMBSTONE)):
                if tombstone is True and batch.payloads[index] == b"":
                    records[index] = None
    for index, error in batch.errors.items():
        records[index] = Failure(records[index], make_error(error))
    return records


def _failing_whole(records: Records, results: Records, counts: list[int]) -> Records:
    """Put one `Failure` in place of all that a record became, if any of that failed."""
    rest = iter(results)
    kept: Records = []
    for record, count in zip(records, counts, strict=True):
        made = list(islice(rest, count))
        kept += [Failure(record, result.error) for result in made if type(result) is Failure][:1] or made
    return kept


def _require_config(config: Any, part: str) -> Any:
    if not isinstance(config, Mapping):
        raise ConfigurationError(f"{part} needs a dict with a component's name as a key, got a {type(config).__name__}")
    return config


def _merges(config: Any) -> bool:
    """Return whether a message may hold several records, so that its dead letter must be the whole of it."""
    if isinstance(config, Mapping):
        return "archive" in config or _merges(list(config.values()))
    return isinstance(config, list | tuple) and any(map(_merges, config))


def _resumes(config: Any) -> bool:
    if not isinstance(config, Mapping):
        return True
    for name, fields in config.items():
        settings = fields if isinstance(fields, Mapping) else {}
        if name in _STARTS_AFRESH:
            return bool(settings.get("delete_on_finish"))
        if name in ("redpanda", "kafka_franz"):
            return bool(settings.get("consumer_group"))
        if children := settings.get("inputs") or [settings[key] for key in ("input", "child") if key in settings]:
            return any(map(_resumes, children))
    return True
