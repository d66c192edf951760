"""Publishing from a Python program: an `amqp_0_9` output in a child engine."""

import logging
import threading
import time
from collections.abc import Mapping
from concurrent import futures
from typing import Any, Self

from rp_connect._link import ConfigError, Link, LinkError, Output, WriteError
from rp_connect._message import Message
from rp_connect.rabbit._envelope import RabbitMessage, headers_for
from rp_connect.rabbit._errors import PublishError
from rp_connect.rabbit._registry import Version
from rp_connect.rabbit._server import RabbitServerDetails, connection_fields

logger = logging.getLogger("rp_connect.rabbit")

_CONFIRM_SECONDS = 30
_CONNECT_SECONDS = 5.0
_POLL_SECONDS = 0.1


class BasicPublisher:
    """Publishes persistent messages, and waits for the broker to confirm each. It may be shared among threads.

    It connects on first use, and keeps its connection until `close`, or until it is collected.
    """

    def __init__(
        self,
        server_details: RabbitServerDetails,
        publish_retry_delay: float,
        publish_max_retries: int,
        verify_cert: bool = True,
    ) -> None:
        self._retry_delay = float(publish_retry_delay)
        self._attempts = 1 + max(0, int(publish_max_retries))
        self._fields = connection_fields(server_details, verify_cert) | {
            "exchange": "${! @amqp_exchange }",
            "key": "${! @amqp_routing_key }",
            "timeout": f"{_CONFIRM_SECONDS}s",
        }
        self._lock = threading.Lock()
        self._open: tuple[Link, Output] | None = None

    def publish_message(
        self,
        exchange: str,
        routing_key: str | None,
        body: bytes | str,
        subject: str,
        schema_version: Version,
        encoder_type: str = "default",
    ) -> None:
        """Publish an encoded body, or raise `PublishError` once the retries are spent."""
        self._publish(exchange, routing_key, body, headers_for(subject, schema_version, encoder_type))

    def publish_rabbit_message(self, message: RabbitMessage, exchange: str, routing_key: str | None) -> None:
        """Publish a message's body and all its headers, as `publish_message` does."""
        self._publish(exchange, routing_key, message.encoded_body, message.headers)

    def close(self) -> None:
        """Disconnect. A later publish connects again."""
        with self._lock:
            opened, self._open = self._open, None
        if opened is not None:
            opened[0].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _publish(self, exchange: str, routing_key: str | None, body: bytes | str, headers: Mapping[str, Any]) -> None:
        if not isinstance(body, bytes | bytearray | memoryview | str):
            raise TypeError(f"expected the body that an encoder gave, as bytes, got a {type(body).__name__}")
        message = Message(body, {**headers, "amqp_exchange": exchange or "", "amqp_routing_key": routing_key or ""})
        for attempt in range(1, self._attempts + 1):
            if (failure := self._attempt(message)) is None:
                return
            problem = f"cannot publish to exchange {exchange!r} (attempt {attempt} of {self._attempts}): {failure}"
            if attempt == self._attempts:
                raise PublishError(problem)
            logger.warning("%s", problem)
            time.sleep(self._retry_delay)

    def _attempt(self, message: Message) -> str | None:
        """Return why the message was not confirmed, or `None` if it was."""
        opened = link, output = self._connect()
        confirmation = output.submit([message])
        connected_at = time.monotonic()
        try:
            while not futures.wait([confirmation], _POLL_SECONDS).done:
                if (error := output.connection_error()) is None:
                    connected_at = time.monotonic()
                elif time.monotonic() - connected_at > _CONNECT_SECONDS:
                    raise LinkError(error)
            confirmation.result()
        except WriteError as refusal:
            return refusal.failures[0]
        except LinkError as failure:
            # Left open, the output would go on trying, and deliver a message that was reported as failed.
            with self._lock:
                if self._open == opened:
                    self._open = None
            link.close(grace=0)
            return str(failure)
        return None

    def _connect(self) -> tuple[Link, Output]:
        with self._lock:
            if self._open is None or self._open[0].ended:
                link = Link(low_latency=True)
                try:
                    self._open = link, link.output({"amqp_0_9": self._fields}, connect_timeout=None)
                except ConfigError:
                    link.close()
                    raise
            return self._open
