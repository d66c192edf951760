"""Shorthands for the engine's RabbitMQ components. Avro needs the extra `rabbit`, so it is imported on demand."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any

from rp_connect.pipeline._calls import cancel, resolve
from rp_connect.pipeline._connectors.engine import CONNECT_TIMEOUT, Ack, Columns, Input, Output
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ConfigurationError
from rp_connect.pipeline._feed import Feed
from rp_connect.pipeline._parts import Failure, Records, Run
from rp_connect.pipeline._weight import LIST_BYTES, weigh

if TYPE_CHECKING:
    from rp_connect import _link
    from rp_connect.rabbit import SchemaRegistry

logger = logging.getLogger("rp_connect.rabbit")

_RETRY_SECONDS = 1.0
_DRAIN_SECONDS = 5.0
# After `stop()`, a batch is decoded only if the registry answers this soon.
_STOP_GRACE_SECONDS = 1.0


class _Registry:
    """Runs work that needs the schema registry, off the loop."""

    def __init__(self, address: "str | SchemaRegistry", connect_timeout: float | None) -> None:
        from rp_connect.rabbit import SchemaRegistry

        try:
            self.client = SchemaRegistry(address) if isinstance(address, str) else address
        except ValueError as error:
            raise ConfigurationError(f"registry_url: {error}") from error
        self._patience = connect_timeout

    async def run(self, work: Callable[[], Records]) -> Records:
        """Wait out an outage, which is no record's fault. Until the first success, wait only as for a connection."""
        from rp_connect.rabbit import TransientRabbitError

        start = time.monotonic()
        while True:
            try:
                result = await asyncio.to_thread(work)
            except TransientRabbitError as error:
                if self._patience is not None and time.monotonic() - start > self._patience:
                    raise
                logger.warning("%s; trying again", error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._patience = None
                return result


class RabbitSource(Input):
    """Consumes a queue: JSON, or Avro in the envelope if given `registry_url` (an address or a `SchemaRegistry`).

    Avro records are read as `version`, by default as written. A message that is invalid, or not of `subject` if that
    is given, goes to the error strategy. Other keywords are fields of the `amqp_0_9` input, such as `tls`.
    """

    def __init__(
        self,
        urls: str | Sequence[str],
        queue: str,
        *,
        registry_url: "str | SchemaRegistry | None" = None,
        subject: str | None = None,
        version: int | str | None = None,
        messages: bool = False,
        ack: Ack = "on_write",
        connect_timeout: float | None = CONNECT_TIMEOUT,
        **fields: Any,
    ) -> None:
        if not registry_url and (subject or version):
            raise ConfigurationError("RabbitSource: subject and version need registry_url")
        config = {"amqp_0_9": {"urls": _as_list(urls), "queue": queue, **fields}}
        super().__init__(config, messages=messages, ack=ack, connect_timeout=connect_timeout)
        self._registry = _Registry(registry_url, connect_timeout) if registry_url else None
        self._subject, self._version = subject, version
        self._has_left_a_batch = False
        self._resume_at = 0  # In the batch in hand.
        if registry_url:
            from rp_connect.rabbit._envelope import HEADERS

            self.metadata_keys = HEADERS

    async def open_part(self, run: Run) -> None:
        await super().open_part(run)
        (await self._opened()).gathers = run.holds

    async def read_lists(self, ctx: PipelineContext, feed: Feed) -> AsyncGenerator[Records, None]:
        """After a stop, also give what has been fetched: a quorum queue counts its return against a delivery limit."""
        self._has_left_a_batch, self._resume_at = False, 0
        async with aclosing(super().read_lists(ctx, feed)) as lists:
            async for records in lists:
                yield records
        if not feed.stopped or self._has_left_a_batch:
            return
        (await self._opened()).drain()
        rest = Feed(feed.limit)
        overdue = asyncio.get_running_loop().call_later(_DRAIN_SECONDS, rest.stop)
        try:
            async with aclosing(super().read_lists(ctx, rest)) as lists:
                async for records in lists:
                    yield records
        finally:
            overdue.cancel()

    async def to_records(self, batch: "_link.InputBatch", feed: Feed) -> Records | None:
        if self._registry is None:
            return await super().to_records(batch, feed)
        decoding = asyncio.create_task(self._registry.run(partial(self._decode, batch, self._registry.client)))
        try:
            if await feed.unless_stopped(asyncio.shield(decoding)) is None:
                done, _ = await asyncio.wait([decoding], timeout=_STOP_GRACE_SECONDS)
                self._has_left_a_batch = not done
                if not done:
                    return None
            records = decoding.result()
            self._resume_at = (self._resume_at + len(records)) % max(len(batch.messages), 1)
            return records
        finally:
            if not decoding.done():
                await cancel(decoding)

    def has_more_records(self) -> bool:
        return self._resume_at > 0

    def _decode(self, batch: "_link.InputBatch", registry: "SchemaRegistry") -> Records:
        """Decode the next messages, up to a list's weight: a batch of small containers may expand a thousandfold."""
        from rp_connect._avro.framing import CONTAINER
        from rp_connect._message import Message
        from rp_connect.rabbit import InvalidMessageError, RabbitMessage

        records: Records = []
        weight = 0
        for message in batch.messages[self._resume_at :]:
            enveloped = RabbitMessage(message.metadata, message.content)
            try:
                enveloped.expect_subject(self._subject)
                record = enveloped.decode(registry, self._version)
            except InvalidMessageError as error:
                records.append(Failure(message, error))  # With its headers, so that a dead letter can be replayed.
            else:
                records.append(Message(record, message.metadata) if self.messages else record)
                if message.content.startswith(CONTAINER) and (weight := weight + weigh(record)) >= LIST_BYTES:
                    break
        return records


class RabbitSink(Output):
    """Publishes in order: JSON, or Avro in the envelope if given `registry_url` and `subject`.

    `routing_key` is text, or a function of the record. A `Message`'s metadata become headers. `encoder_type` is `json`
    or `binary`, where a `codec` makes a container. Other keywords are fields of the `amqp_0_9` output.
    """

    def __init__(
        self,
        urls: str | Sequence[str],
        exchange: str = "",
        routing_key: str | Callable[[Any], Any] = "",
        *,
        registry_url: "str | SchemaRegistry | None" = None,
        subject: str | None = None,
        version: int | str = "latest",
        encoder_type: str = "json",
        codec: str | None = None,
        connect_timeout: float | None = CONNECT_TIMEOUT,
        **fields: Any,
    ) -> None:
        if bool(registry_url) != bool(subject):
            raise ConfigurationError("RabbitSink: Avro needs both registry_url and subject")
        if not registry_url and (version, encoder_type, codec) != ("latest", "json", None):
            raise ConfigurationError("RabbitSink: version, encoder_type and codec need registry_url and subject")
        if "key" in fields:
            raise ConfigurationError("RabbitSink: give the key as routing_key")
        # The names travel as metadata, so that the engine never interpolates them.
        route = {"exchange": "${! @amqp_exchange }", "key": "${! @amqp_routing_key }"}
        config = {"amqp_0_9": {"urls": _as_list(urls), "max_in_flight": 1, **fields, **route}}
        super().__init__(config, connect_timeout=connect_timeout)
        self._exchange, self._routing_key = exchange, routing_key
        self._registry = None
        if registry_url and subject:
            from rp_connect.rabbit._envelope import EnvelopeWriter

            self._registry = _Registry(registry_url, connect_timeout)
            try:
                self._writer = EnvelopeWriter(self._registry.client, subject, version, encoder_type, codec)
            except ValueError as error:
                raise ConfigurationError(f"RabbitSink: {error}") from error

    async def to_messages(self, records: Records) -> tuple[Records, Columns | None]:
        key = self._routing_key
        keys = [await resolve(key(record)) or "" for record in records] if callable(key) else [key] * len(records)
        if self._registry is not None:
            records = await self._registry.run(partial(self._encode, records))
        return records, {"amqp_exchange": [self._exchange] * len(records), "amqp_routing_key": keys}

    def _encode(self, records: Records) -> Records:
        from rp_connect._message import Message

        messages = []
        for record in records:
            body, headers = self._writer.write(record)
            messages.append(Message(body, record.metadata | headers if isinstance(record, Message) else headers))
        return messages


def _as_list(urls: str | Sequence[str]) -> list[str]:
    return [urls] if isinstance(urls, str) else list(urls)
