"""Shorthands for the engine's Kafka components."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE
from rp_connect.pipeline._connectors.engine import CONNECT_TIMEOUT, TOMBSTONE, Ack, Columns, Input, Output
from rp_connect.pipeline._errors import ConfigurationError, require_callable, require_count
from rp_connect.pipeline._parts import Records


class KafkaSource(Input):
    """The values of Kafka topics, read as a member of `group`: JSON, or Avro if given `registry_url`.

    A tombstone is `None`. With `messages=True`, keys, offsets and headers are in each `Message`'s metadata. `offset` is
    where a new group starts. `stop_at_end` ends the run at the end that the topics had when it began. `kafka_conf`
    takes librdkafka's names, for security above all. `max_unacknowledged` is the most records of one partition that a
    window or a batch can get, and so bounds its memory when there is a backlog.
    """

    def __init__(
        self,
        brokers: str | Sequence[str],
        topics: str | Sequence[str],
        group: str,
        *,
        offset: str = "earliest",
        stop_at_end: bool = False,
        registry_url: str | None = None,
        decode_keys: bool = False,
        kafka_conf: Mapping[str, Any] | None = None,
        messages: bool = False,
        ack: Ack = "on_write",
        max_unacknowledged: int = 100_000,
        connect_timeout: float | None = CONNECT_TIMEOUT,
    ) -> None:
        from rp_connect.kafka._config import input_config

        require_count(max_unacknowledged=max_unacknowledged)
        try:
            config = input_config(
                brokers,
                topics,
                group,
                offset=offset,
                registry_url=registry_url,
                decode_keys=decode_keys,
                stop_at_end=stop_at_end,
                kafka_conf=kafka_conf,
            )
        except ValueError as error:
            raise ConfigurationError(f"KafkaSource: {error}") from error
        config["redpanda"]["unordered_processing"]["checkpoint_limit"] = max_unacknowledged
        super().__init__(config, messages=messages, ack=ack, connect_timeout=connect_timeout)


class KafkaSink(Output):
    """Writes to a topic, in order: JSON, or Avro if given `registry_url`. `None` is a tombstone.

    `key` makes a record's key. Without it a `Message` keeps its `kafka_key`; its other metadata become headers: a
    null one for `None`, and one for each item of a list.
    `value_schema` is registered; without it the latest of `<topic>-value` is used.
    """

    def __init__(
        self,
        brokers: str | Sequence[str],
        topic: str,
        *,
        key: Callable[[Any], Any] | None = None,
        registry_url: str | None = None,
        value_schema: object = None,
        kafka_conf: Mapping[str, Any] | None = None,
        connect_timeout: float | None = CONNECT_TIMEOUT,
    ) -> None:
        from rp_connect.kafka._config import NOT_HEADERS, output_config

        if key is not None:
            require_callable(key=key)
        if value_schema is not None and not registry_url:
            raise ConfigurationError("KafkaSink: value_schema needs registry_url")
        try:
            config = output_config(
                brokers, topic, registry_url=registry_url, value_schema=value_schema, kafka_conf=kafka_conf
            )
        except ValueError as error:
            raise ConfigurationError(f"KafkaSink: {error}") from error
        config["redpanda"]["metadata"] = {"include_patterns": [f"^{_any_text_but(NOT_HEADERS)}"]}
        super().__init__(config, connect_timeout=connect_timeout)
        self.typed = bool(registry_url)
        self._key = key

    async def to_messages(self, records: Records) -> tuple[Records, Columns | None]:
        from rp_connect._runtime.values import to_content
        from rp_connect.kafka._config import KEY

        columns: dict[str, list[Any]] = {}
        if self._key is not None:
            keys = [await key if AWAITABLE[type(key := self._key(record))] else key for record in records]
            columns[KEY] = [None if key is None else to_content(key) for key in keys]
        if type(None) in map(type, records):
            columns[TOMBSTONE] = [True if record is None else None for record in records]
            records = [b"" if record is None else record for record in records]
        return records, columns


def _any_text_but(names: Collection[str]) -> str:
    """Return a pattern for the start of any text that is none of `names`. The engine's patterns have no look-ahead."""
    firsts = sorted({name[0] for name in names if name})
    options = [f"[^{''.join(firsts)}]" if firsts else "(?s:.)", *([] if "" in names else ["$"])]
    options += [first + _any_text_but([name[1:] for name in names if name.startswith(first)]) for first in firsts]
    return f"(?:{'|'.join(options)})"
