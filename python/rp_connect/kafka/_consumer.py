"""The consumers."""

import contextlib
import inspect
import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from typing import Any, Self

from rp_connect._link import EndOfInput, InputBatch, Link
from rp_connect.kafka._config import KEY, NOT_HEADERS, OFFSET, PARTITION, TOMBSTONE, TOPIC, input_config
from rp_connect.kafka._librdkafka import parse
from rp_connect.kafka._record import DecodeError, Record, as_bytes

logger = logging.getLogger("rp_connect.kafka")

OnError = Callable[[Exception, Any], object]

# How soon `stop` is noticed while idle, and how often slow callbacks report how far they have come.
_TICK = 0.1


class _Fetched:
    """A batch as keys and values."""

    def __init__(self, batch: InputBatch, avro: bool) -> None:
        self.batch = batch
        self.keys = batch.column(KEY) if avro else list(map(as_bytes, batch.column(KEY)))
        self.values = batch.payloads
        tombstones = batch.column(TOMBSTONE)
        if any(tombstones):
            self.values = [None if null else value for value, null in zip(self.values, tombstones, strict=True)]
        self._not_headers = NOT_HEADERS | {"schema_id", "key_schema_id"} if avro else NOT_HEADERS
        self._done, self._reported, self._report_at = 0, 0, time.monotonic() + _TICK

    def record(self, index: int) -> Record:
        metadata, error = self.batch.metadata[index], None
        if (cause := self.batch.errors.get(index)) is not None:
            place = f"topic {metadata[TOPIC]}, partition {metadata[PARTITION]}, offset {metadata[OFFSET]}"
            error = DecodeError(f"{place}: {cause}")
        return Record(self.keys[index], self.values[index], metadata, self._not_headers, error)

    def advance(self, done: int) -> None:
        """Note that the first `done` records are dealt with. The engine is told at the last, and now and then."""
        self._done = done
        if done == len(self.keys) or time.monotonic() > self._report_at:
            self.close()

    def close(self) -> None:
        """Tell the engine how far the records are dealt with."""
        if self._reported < self._done == len(self.keys):
            self.batch.ack()
        elif self._reported < self._done:
            self.batch.progress(self._done)
        self._reported, self._report_at = self._done, time.monotonic() + _TICK


_Fetches = Generator[_Fetched | None, None, None]


class EasyConsumer:
    """Reads topics as a member of a consumer group, with `bytes` or `None` keys and values.

    `offset` is where to start in a partition that has no committed offset, or one that is outside the log: `latest`
    or `earliest`. The default is `latest`, but with `loop=False`, where that could read nothing, it is `earliest`.
    `topic_config` and `kafka_conf` take librdkafka's settings, and win over the other arguments.
    """

    def __init__(
        self,
        kafka_brokers: str | Sequence[str],
        consumer_group: str,
        kafka_topics: str | Sequence[str] | None = None,
        kafka_topic: str | None = None,
        topic_config: Mapping[str, Any] | None = None,
        offset: str | None = None,
        kafka_conf: Mapping[str, Any] | None = None,
        schema_registry_url: str | None = None,
    ) -> None:
        topics = [kafka_topics] if isinstance(kafka_topics, str) else list(kafka_topics or ())
        self.kafka_topics = [topic for topic in dict.fromkeys([*topics, kafka_topic]) if topic]
        if not self.kafka_topics:
            raise ValueError("no topic to consume: pass kafka_topics or kafka_topic")
        conf = {**(topic_config or {}), **(kafka_conf or {})}
        self._config = input_config(
            kafka_brokers,
            self.kafka_topics,
            consumer_group,
            offset=offset or "latest",
            registry_url=self._registry(schema_registry_url, conf),
            decode_keys=True,
            kafka_conf=conf,
        )
        if not self._config["redpanda"]["consumer_group"]:
            raise ValueError("consumer_group is empty: without a group, nothing that is read could be committed")
        self._offset_given = bool(offset) or "auto.offset.reset" in parse(conf)
        self._stopping = False
        self._finished = False

    def start(
        self,
        on_receive: Callable[..., object] | None = None,
        on_receive_timeout: float | None = None,
        timeout: float | None = None,
        loop: bool = True,
        num_messages: int = 1,
        receive_messages_in_callback: bool = False,
        initial_wait: float | None = None,
        cleanup_every: int = 1000,
        on_error: OnError | None = None,
    ) -> None:
        """Call `on_receive(key, value)` for each record, in this thread, until `stop`. Commit it once that returns.

        With `loop=False`, return at the end of every partition. With `receive_messages_in_callback`, call
        `on_receive(records)` with lists of up to `num_messages` `Record`s. `initial_wait` seconds pass between
        connecting and the first call.

        An exception or an undecodable record ends the call with that error, and the record is not committed. Or
        `on_error(error, record)` takes it, with the list where a list failed, and it is committed if that returns.

        `on_receive_timeout`, `timeout` and `cleanup_every` have no effect, as there are no callback threads or polls.
        """
        if num_messages < 1:
            raise ValueError(f"num_messages must be at least 1, got {num_messages}")
        on_receive = on_receive or _log
        if not callable(on_receive) or _is_deferred(on_receive) or _is_deferred(on_error):
            raise TypeError("on_receive and on_error must be plain functions: a record is committed when they return")
        if receive_messages_in_callback:
            fetches = self._fetches(loop, True, num_messages > 1, initial_wait)
            with contextlib.closing(self._lists(fetches, num_messages)) as lists:
                for records in lists:
                    first = records[0]
                    try:
                        _raise_for(first)
                        on_receive(records)
                    except Exception as error:
                        if on_error is None:
                            raise
                        on_error(error, first if first.error() else records)
            return
        with contextlib.closing(self._each(self._fetches(loop, on_error is not None, False, initial_wait))) as places:
            for fetched, index in places:
                try:
                    if index in fetched.batch.errors:
                        _raise_for(fetched.record(index))
                    on_receive(fetched.keys[index], fetched.values[index])
                except Exception as error:
                    if on_error is None:
                        raise
                    on_error(error, fetched.record(index))

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        """Give `(key, value)` until `stop`. A record is committed once the next is asked for."""
        with contextlib.closing(self._each(self._fetches(True, False, False, None))) as places:
            for fetched, index in places:
                if index in fetched.batch.errors:
                    _raise_for(fetched.record(index))
                yield fetched.keys[index], fetched.values[index]

    def stop(self) -> None:
        """End `start` or iteration after the record in hand. Any thread, a callback or a signal handler may call it."""
        self._stopping = not self._finished

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _registry(self, url: str | None, conf: Mapping[str, Any]) -> str | None:
        return None

    def _fetches(self, loop: bool, whole_records: bool, gathers: bool, initial_wait: float | None) -> _Fetches:
        """Join the group, and give what arrives, or `None` after each moment in which nothing does."""
        self._finished = False
        fields = self._config["redpanda"] | {"stop_at_end": not loop}
        if not loop and not self._offset_given:
            fields["start_offset"] = "earliest"
        config = self._config | {"redpanda": fields}
        avro = "processors" in config
        metadata = whole_records or [KEY, TOMBSTONE, *((TOPIC, PARTITION, OFFSET) if avro else ())]
        try:
            with Link() as link, contextlib.suppress(EndOfInput):
                source = link.input(config, metadata=metadata)
                source.gathers = gathers
                first_call = time.monotonic() + (initial_wait or 0)
                while not self._stopping:
                    if time.monotonic() < first_call:
                        time.sleep(_TICK)
                    else:
                        yield None if (batch := source.read(_TICK)) is None else _Fetched(batch, avro)
        finally:
            self._stopping, self._finished = False, True

    def _each(self, fetches: _Fetches) -> Generator[tuple[_Fetched, int], None, None]:
        """Give each record's place. A record counts as done when the generator is resumed."""
        with contextlib.closing(fetches):
            for fetched in filter(None, fetches):
                with contextlib.closing(fetched):
                    for index in range(len(fetched.keys)):
                        yield fetched, index
                        fetched.advance(index + 1)
                        if self._stopping:
                            break

    def _lists(self, fetches: _Fetches, size: int) -> Generator[list[Record], None, None]:
        """Give lists of `size` records, and an undecodable one alone. A list is done when the generator is resumed.

        A list is filled from several fetches, since the first ones are small, but waits only a moment for them.
        """
        waiting: deque[tuple[_Fetched, int]] = deque()
        given: dict[_Fetched, int] = {}
        with contextlib.closing(fetches):
            for arrived in fetches:
                if not waiting:
                    due = time.monotonic() + _TICK
                if arrived is not None:
                    waiting.extend((arrived, index) for index in range(len(arrived.keys)))
                try:
                    while waiting and (len(waiting) >= size or time.monotonic() > due) and not self._stopping:
                        places = _take_list(waiting, size)
                        yield [fetched.record(index) for fetched, index in places]
                        given = dict(places)
                        for fetched, last in given.items():
                            fetched.advance(last + 1)
                        due = due if len(places) < size else time.monotonic() + _TICK
                finally:
                    for fetched in given:
                        fetched.close()


class EasyAvroConsumer(EasyConsumer):
    """An `EasyConsumer` that decodes Avro keys and values, with the schemas at `schema_registry_url`."""

    def _registry(self, url: str | None, conf: Mapping[str, Any]) -> str | None:
        url = parse(conf).get("schema.registry.url", url)
        if not url:
            raise ValueError("EasyAvroConsumer needs a schema_registry_url")
        return str(url)


def _take_list(waiting: deque[tuple[_Fetched, int]], size: int) -> list[tuple[_Fetched, int]]:
    """Take up to `size` places of decoded records, or the place of one that is undecodable."""
    count = sum(1 for _ in takewhile(lambda place: place[1] not in place[0].batch.errors, islice(waiting, size)))
    return [waiting.popleft() for _ in range(max(count, 1))]


def _raise_for(record: Record) -> None:
    if error := record.error():
        raise error


def _is_deferred(callback: object) -> bool:
    return inspect.iscoroutinefunction(callback) or inspect.isgeneratorfunction(callback)


def _log(*received: object) -> None:
    logger.info("Received %r", received)
