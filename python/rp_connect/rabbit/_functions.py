"""The envelope for YAML: `function: rp_connect.rabbit:Decode` and `function: rp_connect.rabbit:Encode`."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from rp_connect._message import Message
from rp_connect._runtime.values import encode_json
from rp_connect.rabbit._envelope import EnvelopeWriter, RabbitMessage
from rp_connect.rabbit._errors import TransientRabbitError
from rp_connect.rabbit._registry import LATEST, SchemaRegistry, Version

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
        self._writer = EnvelopeWriter(_registry(registry, options), subject, version, encoder_type, codec)

    def __call__(self, message: Message) -> Message:
        return Message(*_patiently(lambda: self._writer.write(message)))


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
