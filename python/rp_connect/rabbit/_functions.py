"""The envelope for YAML: `function: rp_connect.rabbit:Decode` and `function: rp_connect.rabbit:Encode`."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from rp_connect._message import Message
from rp_connect._runtime.values import encode_json, plain
from rp_connect.rabbit._encoders import misfit
from rp_connect.rabbit._envelope import RabbitMessage, encoder_for, headers_for
from rp_connect.rabbit._errors import InvalidRecordError, TransientRabbitError, UnknownSchemaError
from rp_connect.rabbit._plain_json import record_reader
from rp_connect.rabbit._registry import LATEST, SchemaRegistry, Version
from rp_connect.rabbit._schema import fetch

logger = logging.getLogger("rp_connect.rabbit")

_MAX_RETRY_DELAY = 5.0


class Decode:
    """Replaces a message in the envelope with its record, as `version` sees it; by default, as it was written.

    If `subject` is given, a message of another is invalid. Other arguments are `SchemaRegistry`'s.
    """

    def __init__(
        self, registry: str, subject: str | None = None, version: Version | None = None, **options: Any
    ) -> None:
        self._registry = _registry(registry, options)
        self._subject = subject
        self._version = version

    def __call__(self, message: Message) -> Message:
        enveloped = RabbitMessage(message.metadata, message.content)
        enveloped.expect_subject(self._subject)
        record = _patiently(lambda: enveloped.decode(self._registry, self._version))
        return Message(encode_json(None) if record is None else record)  # None would drop the message.


class Encode:
    """Puts a JSON message in the envelope. A `codec` makes a `binary` body a container.

    Other arguments are `SchemaRegistry`'s.
    """

    def __init__(
        self,
        registry: str,
        subject: str,
        version: Version = LATEST,
        encoder_type: str = "json",
        codec: str | None = None,
        **options: Any,
    ) -> None:
        self._registry = _registry(registry, options)
        self._subject = subject
        self._version = version
        self._encoder_type = encoder_type
        self._encoder = encoder_for(self._registry, subject, encoder_type, codec)

    def __call__(self, message: Message) -> Message:
        try:
            schema, version = _patiently(lambda: fetch(self._registry, self._subject, self._version))
        except UnknownSchemaError as error:
            raise InvalidRecordError(str(error)) from None
        try:
            match schema.parsed:
                case "string" | {"type": "string"}:
                    record: Any = message.content.decode()
                case "bytes" | {"type": "bytes"} if not schema.has_logical_types:
                    record = message.content
                case _:
                    record = _from_json(record_reader(schema), message)
        except (ValueError, OverflowError, RecursionError) as error:
            raise misfit(self._subject, version, error) from None
        body, _ = self._encoder.encode([record], version)
        return Message(body, headers_for(self._subject, version, self._encoder_type))


def _from_json(read: Callable[[Any], Any], message: Message) -> Any:
    try:
        return read(message.value)
    except ValueError:
        # A structured message may hold the engine's own bytes and timestamps, where its JSON has text.
        return read(plain(message.value))


def _registry(url: str, options: dict[str, Any]) -> SchemaRegistry:
    if isinstance(auth := options.get("basic_auth"), Mapping):
        options["basic_auth"] = auth["username"], auth["password"]
    return SchemaRegistry(url, **options)


def _patiently(call: Callable[[], Any]) -> Any:
    """Wait out the registry's failures. Flagging the message instead would let it pass on unconverted."""
    delay = 0.1
    while True:
        try:
            return call()
        except TransientRabbitError as error:
            logger.warning("%s; trying again in %.1f s", error, delay)
            time.sleep(delay)
            delay = min(2 * delay, _MAX_RETRY_DELAY)
