"""The producers."""

import logging
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from rp_connect._link import Link, Output
from rp_connect._link.child import logger
from rp_connect._link.link import CONNECT_TIMEOUT
from rp_connect._runtime.frames import typed
from rp_connect.kafka._config import KEY, TOMBSTONE, encoder_config, output_config
from rp_connect.kafka._delivery import Delivery, Pair
from rp_connect.kafka._librdkafka import parse

_CHUNK_RECORDS = 500
_CHUNK_BYTES = 4 << 20

# In the error of `schema_registry_encode` when the fault lies with the subject, and not with the message.
_NO_SCHEMA = "no usable schema: "


class EasyProducer:
    """Writes `str`, `bytes` or `None` keys and values to one topic. Threads may share it.

    `kafka_conf` and `py_conf` take librdkafka's settings. `debug` sets the logger `rp_connect.engine` to DEBUG.
    """

    def __init__(
        self,
        kafka_brokers: str | Sequence[str],
        kafka_topic: str,
        debug: bool = False,
        kafka_conf: Mapping[str, Any] | None = None,
        py_conf: Mapping[str, Any] | None = None,
    ) -> None:
        if debug:
            logger.setLevel(logging.DEBUG)
        self.kafka_topic = kafka_topic
        self._conf = {**(py_conf or {}), **(kafka_conf or {})}
        self._config = output_config(kafka_brokers, kafka_topic, kafka_conf=self._conf)
        self._message_timeout = parse(self._conf).get("message.timeout.ms", 0) / 1000
        self._lock = threading.RLock()
        self._output: Output | None = None
        self._closed = False
        self._takes_keys = False
        self._link = Link(low_latency=True)
        try:
            self._prepare_values()
            self._open()
        except BaseException:
            self._link.close(0)
            raise

    def produce(self, records: Iterable[Pair], batch: int | None = None, flush_timeout: float | None = 60) -> None:
        """Write `(key, value)` records in order, and return once all are stored. Wait for that after every `batch` too.

        Raise `ProduceError` if a record is refused, or if a wait for confirmation lasts `flush_timeout` seconds.
        """
        if batch is not None and batch < 0:
            raise ValueError(f"batch must be a number of records, got {batch}")
        timeout = None if flush_timeout is None or flush_timeout < 0 else flush_timeout  # -1, as in librdkafka
        if self._message_timeout and (timeout is None or self._message_timeout < timeout):
            timeout = self._message_timeout
        takes_keys = self._takes_keys  # Read first: an output that is opened later takes them if this says so.
        delivery = Delivery(self._open(), timeout)
        in_memory, remaining = isinstance(records, Collection), iter(records)
        try:
            self._feed(delivery, remaining, batch, in_memory, takes_keys, timeout)
        except Exception as error:
            # The records before a bad one are delivered all the same.
            self._finish(delivery, (), error)
            raise
        self._finish(delivery, remaining if in_memory else (), None)

    def close(self) -> None:
        """Disconnect. Closing twice is harmless."""
        self._closed = True
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _feed(
        self,
        delivery: Delivery,
        records: Iterator[Pair],
        batch: int | None,
        in_memory: bool,
        takes_keys: bool,
        timeout: float | None,
    ) -> None:
        buffer, describe, size = delivery.buffer, self._describe, 0
        for index, record in enumerate(records):
            if not isinstance(record, tuple | list) or len(record) != 2:
                raise TypeError(f"record {index}: expected (key, value), got {record!r:.80}")
            key, value = record
            try:
                described = describe(key, value)
            except (TypeError, ValueError) as error:
                error.args = (f"record {index}: {error}",)
                raise
            if not takes_keys and key is not None:
                takes_keys = True
                if (output := self._output_for_keys(timeout)) is not delivery.output:
                    delivery.flush()
                    delivery.output = output
            buffer.append((record, described))
            if type(described[0]) is bytes:
                size += len(described[0])

            if batch and (index + 1) % batch == 0:
                delivery.flush()
            elif len(buffer) >= _CHUNK_RECORDS or size >= _CHUNK_BYTES or (delivery.idle and not in_memory):
                size = 0
                delivery.send()
                delivery.make_room()
            if delivery.failed:
                return

    def _finish(self, delivery: Delivery, unsent: Iterable[Pair], cause: Exception | None) -> None:
        delivery.flush()
        if delivery.timed_out:
            # Otherwise the unconfirmed records would be retried for ever, ahead of later ones.
            with self._lock:
                if self._output is delivery.output:
                    self._output = None
            delivery.output.abandon()
        if delivery.failed:
            raise delivery.error(self.kafka_topic, unsent) from cause

    def _open(self) -> Output:
        with self._lock:
            if self._closed:
                raise RuntimeError("the producer is closed")
            if self._link.ended:
                self._link.close(0)
                self._link, self._output = Link(low_latency=True), None
            if self._output is None:
                self._output = self._link.output(self._config, connect_timeout=None)
            return self._output

    def _prepare_values(self) -> None:
        self._takes_keys = True

    def _output_for_keys(self, timeout: float | None) -> Output:
        return self._open()

    @staticmethod
    def _describe(key: Any, value: Any) -> tuple[Any, dict[str, Any]]:
        if key is not None and type(key) is not bytes:
            key = _as_bytes(key, "key")
        if value is None:
            return b"", {KEY: key, TOMBSTONE: True}
        return value if type(value) is bytes else _as_bytes(value, "value"), {KEY: key}


class EasyAvroProducer(EasyProducer):
    """Writes Avro keys and values, under the latest schemas of the subjects `<topic>-key` and `<topic>-value`.

    A schema that is passed in (a dict, JSON text, or an object whose `str` is that) is registered and used instead.
    A missing or unusable schema raises `ValueError`: here for values, and for keys once one is not `None`.
    """

    def __init__(
        self,
        schema_registry_url: str,
        kafka_brokers: str | Sequence[str],
        kafka_topic: str,
        value_schema: object = None,
        key_schema: object = None,
        debug: bool = False,
        kafka_conf: Mapping[str, Any] | None = None,
        py_conf: Mapping[str, Any] | None = None,
    ) -> None:
        self._registry_url = schema_registry_url
        self._schemas = {"key": key_schema, "value": value_schema}
        super().__init__(kafka_brokers, kafka_topic, debug, kafka_conf, py_conf)

    def _prepare_values(self) -> None:
        self._config["processors"] = [self._checked_encoder("value", CONNECT_TIMEOUT)]

    def _output_for_keys(self, timeout: float | None) -> Output:
        with self._lock:
            if not self._takes_keys:
                self._config["processors"].append(self._checked_encoder("key", timeout))
                self._output = None  # Other threads may still be using it, so it closes with the link.
                self._takes_keys = True
            return self._open()

    def _checked_encoder(self, part: str, timeout: float | None) -> dict[str, Any]:
        """Return the config of an encoder, once a trial record has shown that its subject has a schema."""
        config = encoder_config(self._registry_url, self.kafka_topic, part, self._schemas[part], self._conf)
        trial = self._link.processor(config, metadata=False)
        try:
            error = trial.submit([b""], columns={KEY: [b""]}).result(timeout).errors.get(0, "")
        except TimeoutError:
            url = config["schema_registry_encode"]["url"]
            raise ConnectionError(f"could not use the schema registry at {url} within {timeout:g} s") from None
        finally:
            trial.abandon()
        if _NO_SCHEMA in error:
            cause = error.partition(_NO_SCHEMA)[2]
            raise ValueError(f"no usable {part}_schema for subject {self.kafka_topic}-{part}: {cause}")
        return config

    @staticmethod
    def _describe(key: Any, value: Any) -> tuple[Any, dict[str, Any]]:
        if value is None:
            return b"", {KEY: typed(key, "key"), TOMBSTONE: True}
        return (typed(value, "value"),), {KEY: typed(key, "key")}


def _as_bytes(data: object, name: str) -> bytes:
    if isinstance(data, str):
        return str.encode(data)
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise TypeError(f"expected a {name} of str, bytes or None, got {type(data).__name__}")
