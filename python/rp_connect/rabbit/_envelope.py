"""The envelope: three headers that say how to read a body."""

from collections.abc import Mapping
from typing import Any

from rp_connect.rabbit._avro_binary import CONTAINER, SINGLE_OBJECT
from rp_connect.rabbit._encoders import AvroEncoder, AvroEncoderBinaryFile, AvroEncoderBinaryMessage, AvroEncoderJson
from rp_connect.rabbit._errors import InvalidMessageError
from rp_connect.rabbit._registry import SchemaRegistry, Version, is_version_number

ENCODER_TYPES = ("json", "default", "binary")
HEADERS = ("subject", "version", "encoder_type")


class RabbitMessage:
    """A message in the envelope. One given to a processor is decoded already, and holds exactly one record."""

    def __init__(self, headers: Mapping[str, Any] | None, encoded_body: bytes) -> None:
        self.headers = headers or {}
        self.encoded_body = encoded_body
        self._records: list[Any] = []

    @property
    def subject(self) -> str:
        return self._header("subject")

    @property
    def writer_schema_version(self) -> str:
        return self._header("version")

    @property
    def encoder_type(self) -> str:
        return "default" if self.headers.get("encoder_type") is None else self._header("encoder_type")

    @property
    def message(self) -> Any:
        """The record, once decoded."""
        return self._records[0] if self._records else None

    @property
    def contains_single_message(self) -> bool:
        return len(self._records) == 1

    def expect_subject(self, subject: str | None) -> None:
        """Raise `InvalidMessageError` if a subject is given, and the message has another."""
        if subject is not None and self.subject != subject:
            raise InvalidMessageError(f"expected the subject {subject!r}, got {self.subject!r:.200}")

    def decode(self, schema_registry: SchemaRegistry, reader_version: Version | None = None) -> Any:
        """Read and return the one record, by default at the writer's version. It raises as the encoders do."""
        subject, version = self.subject, self.writer_schema_version
        if not is_version_number(version):
            raise InvalidMessageError(f"expected a version number in the header 'version', got {version!r:.80}")
        encoder = self._encoder_class()(schema_registry, subject)
        self._records = encoder.decode(self.encoded_body, reader_version, version, limit=2)
        if len(self._records) != 1:
            raise InvalidMessageError(f"expected one record in the body, got {'several' if self._records else 'none'}")
        return self._records[0]

    def _encoder_class(self) -> type[AvroEncoder]:
        encoder_type = self.encoder_type
        if encoder_type not in ENCODER_TYPES:
            raise InvalidMessageError(_unknown_encoder_type(encoder_type))
        if encoder_type != "binary":
            return AvroEncoderJson
        if self.encoded_body.startswith(SINGLE_OBJECT):
            return AvroEncoderBinaryMessage
        if self.encoded_body.startswith(CONTAINER):
            return AvroEncoderBinaryFile
        start = self.encoded_body[:4].hex(" ") or "nothing"
        raise InvalidMessageError(f"expected a binary body to start with c3 01 or 'Obj' 01, got {start}")

    def _header(self, name: str) -> str:
        value = self.headers.get(name)
        if type(value) is str:
            return value
        if value is None:
            raise InvalidMessageError(f"the header {name!r} is missing")
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def headers_for(subject: str, version: Version, encoder_type: str) -> dict[str, str]:
    """Return the headers of a body, or raise `ValueError` for ones that no consumer could use."""
    if not is_version_number(str(version)):
        raise ValueError(f"expected the number of the version that the body was written under, got {version!r}")
    if encoder_type not in ENCODER_TYPES:
        raise ValueError(_unknown_encoder_type(encoder_type))
    return {"subject": subject, "version": str(version), "encoder_type": encoder_type}


def _unknown_encoder_type(encoder_type: str) -> str:
    return f"expected the encoder_type json, default or binary, got {encoder_type!r:.80}"


def encoder_for(registry: SchemaRegistry, subject: str, encoder_type: str, codec: str | None) -> AvroEncoder:
    """Return the encoder that writes a form: a `codec` asks for a container."""
    if encoder_type not in ENCODER_TYPES:
        raise ValueError(_unknown_encoder_type(encoder_type))
    if codec is None:
        return (AvroEncoderBinaryMessage if encoder_type == "binary" else AvroEncoderJson)(registry, subject)
    if encoder_type != "binary":
        raise ValueError(f"a codec needs the encoder_type binary, got {encoder_type!r}")
    container = AvroEncoderBinaryFile(registry, subject)
    container.set_compression_codec(codec)
    return container
