"""One queue's consumer: an `amqp_0_9` input in a child engine, and the threads that serve it."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import Any, NamedTuple

from rp_connect._link import Input, InputBatch, Link, LinkError, Transient
from rp_connect._message import Message
from rp_connect.rabbit._envelope import RabbitMessage
from rp_connect.rabbit._errors import InvalidMessageError, TransientRabbitError
from rp_connect.rabbit._registry import SchemaRegistry, Version

logger = logging.getLogger("rp_connect.rabbit")

REJECT, REQUEUE = "reject", "requeue"
_DRAIN_SECONDS = 5.0
_RESTART_SECONDS = 1.0
_SETTLE_SECONDS = 0.02

# The metadata that the input adds to a message's headers.
_PROPERTIES = frozenset(
    f"amqp_{name}"
    for name in (
        *("app_id", "cc", "consumer_tag", "content_encoding", "content_type", "correlation_id", "delivery_mode"),
        *("delivery_tag", "exchange", "expiration", "message_id", "priority", "redelivered", "reply_to"),
        *("routing_key", "timestamp", "type", "user_id"),
    )
)


class Handler(NamedTuple):
    process: Callable[[RabbitMessage], bool]
    reader_version: Version | None


class Consumer:
    """Starts at once, and runs until `stop`.

    One thread reads ahead of the one that processes, as far as the input has fetched, since the engine reports a
    lost connection only while it is being read.
    """

    def __init__(self, fields: Mapping[str, Any], handlers: Mapping[str, Handler], registry: SchemaRegistry) -> None:
        self._config = {"amqp_0_9": {**fields, "nack_reject_patterns": [f"^{REJECT}$"]}}
        self._queue = fields["queue"]
        self._handlers = handlers
        self._registry = registry
        self._stopping = threading.Event()
        self._deadline = math.inf
        # None ends the processing thread.
        self._backlog: SimpleQueue[InputBatch | None] = SimpleQueue()
        # The input makes up a consumer tag for each connection.
        self._connection: str | None = None
        self._link, self._input = self._open()
        self._reader = threading.Thread(target=self._read, name=f"rabbit-read-{self._queue}", daemon=True)
        self._worker = threading.Thread(target=self._work, name=f"rabbit-{self._queue}", daemon=True)
        self._opening = threading.Lock()
        self._reader.start()
        self._worker.start()

    @property
    def is_connected(self) -> bool:
        return self._reader.is_alive() and self._worker.is_alive() and self._input.connected

    def stop(self) -> None:
        """Fetch no more, and finish what has been fetched: a quorum queue counts its return against a delivery limit.

        A processor that stops its own stack gets no further message.
        """
        patience = 0 if threading.current_thread() is self._worker else _DRAIN_SECONDS
        self._deadline = min(self._deadline, time.monotonic() + patience)
        self._stopping.set()
        with contextlib.suppress(LinkError):
            self._input.drain()

    def join(self) -> None:
        if threading.current_thread() is not self._worker:  # A processor may stop its own stack.
            self._worker.join()
            self._reader.join()

    def _open(self) -> tuple[Link, Input]:
        link = Link()
        try:
            source = link.input(self._config, connect_timeout=None)
        except BaseException:
            link.close()
            raise
        source.gathers = False
        return link, source

    def _read(self) -> None:
        try:
            while True:
                try:
                    for batch in self._input:
                        self._connection = batch.metadata[-1]["amqp_consumer_tag"]
                        self._backlog.put(batch)
                    return
                except LinkError as error:
                    self._restart(error)
                    if self._stopping.is_set():
                        return
        finally:
            self._backlog.put(None)

    def _restart(self, cause: Exception) -> None:
        self._connection = None
        if not threading.main_thread().is_alive():  # The program is exiting, which closes every link.
            self._stopping.set()
        if self._stopping.is_set():
            return
        logger.error("The engine that consumes queue %r has ended, and will be started again: %s", self._queue, cause)
        self._link.close()
        self._stopping.wait(_RESTART_SECONDS)
        with self._opening:
            try:
                if not self._stopping.is_set():
                    self._link, self._input = self._open()
            except (LinkError, OSError) as error:
                logger.error("Cannot start the engine that consumes queue %r: %s", self._queue, error)

    def _work(self) -> None:
        try:
            while (batch := self._backlog.get()) is not None:
                with contextlib.suppress(LinkError):  # The engine has ended, which the reader sees to.
                    self._process(batch)
        finally:
            self._stopping.set()
            with self._opening:
                self._link.close()

    def _process(self, batch: InputBatch) -> None:
        failures: dict[int, object] = {}
        connections = batch.column("amqp_consumer_tag")
        settled_at = time.monotonic()
        for index, message in enumerate(batch.messages):
            # What came on an earlier connection is back in the queue, and would be processed twice.
            if time.monotonic() >= self._deadline or connections[index] != self._connection:
                failures[index] = Transient(REQUEUE)
            elif failure := self._handle(message):
                failures[index] = failure
            if (now := time.monotonic()) - settled_at > _SETTLE_SECONDS:
                batch.settle(failures, up_to=index + 1)
                settled_at = now
        batch.settle(failures)

    def _handle(self, incoming: Message) -> str | Transient | None:
        """Process a message, and return `REJECT`, `REQUEUE` (perhaps as `Transient`), or `None` to acknowledge it."""
        headers = {name: value for name, value in incoming.metadata.items() if name not in _PROPERTIES}
        message = RabbitMessage(headers, incoming.content)
        try:
            try:
                handler = self._handler_of(message.subject)
                message.decode(self._registry, handler.reader_version)
            except InvalidMessageError as error:
                logger.error("Rejected a message from queue %r: %s", self._queue, error)
                return REJECT
            if handler.process(message):
                return None
            logger.warning("Rejected a message from queue %r: its processor returned false", self._queue)
            return REJECT
        except TransientRabbitError as error:
            logger.warning("Will requeue a message from queue %r: %s", self._queue, error)
            return Transient(REQUEUE)
        except BaseException as error:  # Even SystemExit would end only this thread, in silence.
            logger.exception("Will requeue a message from queue %r, as its processor raised", self._queue)
            return Transient(REQUEUE) if isinstance(error, ConnectionError | TimeoutError) else REQUEUE

    def _handler_of(self, subject: str) -> Handler:
        if subject not in self._handlers:
            raise InvalidMessageError(f"expected one of the subjects {', '.join(self._handlers)}, got {subject!r:.200}")
        return self._handlers[subject]
