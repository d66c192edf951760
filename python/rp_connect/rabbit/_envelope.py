"""The envelope: three headers that say how to read a body."""

from collections.abc import Mapping
from typing import Any

from rp_connect._avro.framing import CONTAINER, SINGLE_OBJECT
from rp_connect._avro.schema import Schema
from rp_connect._avro.values import Form
from rp_connect._avro.writer import encode
from rp_connect._message import Message
from rp_connect.rabbit._encoders import (
    AvroEncoder,
    AvroEncoderBinaryFile,
    AvroEncoderBinaryMessage,
    AvroEncoderJson,
    misfit,
)
from rp_connect.rabbit._errors import InvalidMessageError, InvalidRecordError, UnknownSchemaError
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


class EnvelopeWriter:
    """Puts the values of a pipeline in the envelope. A `codec` makes a `binary` body a container."""

    def __init__(
        self, registry: SchemaRegistry, subject: str, version: Version, encoder_type: str, codec: str | None
    ) -> None:
        if encoder_type not in ENCODER_TYPES:
            raise ValueError(_unknown_encoder_type(encoder_type))
        self._encoder: AvroEncoder
        if codec is None:
            self._encoder = (AvroEncoderBinaryMessage if encoder_type == "binary" else AvroEncoderJson)(
                registry, subject
            )
        elif encoder_type == "binary":
            self._encoder = AvroEncoderBinaryFile(registry, subject)
            self._encoder.set_compression_codec(codec)
        else:
            raise ValueError(f"a codec needs the encoder_type binary, got {encoder_type!r}")
        self._subject, self._version, self._encoder_type = subject, version, encoder_type

    def write(self, value: Any) -> tuple[bytes, dict[str, str]]:
        """Return a body and its headers. Raise `TransientRabbitError`, or else `InvalidRecordError`.

        The value of a `Message` is its content if the schema is a bare string or bytes.
        """
        try:
            schema, version = self._encoder.writer_schema(self._version)
        except UnknownSchemaError as error:
            raise InvalidRecordError(str(error)) from None
        try:
            body = self._encoder.write([_encode(value, schema)], schema)
        except (ValueError, TypeError) as error:
            raise misfit(self._subject, version, error) from None
        return body, headers_for(self._subject, version, self._encoder_type)


def _encode(value: Any, schema: Schema) -> bytes:
    if not isinstance(value, Message):
        return encode(value, schema, Form.RECORD)
    if schema.root.kind in ("string", "bytes") and not schema.root.logical:
        return encode(value.content, schema, Form.RECORD)
    form = Form.JSON if type(value._item) is bytes else Form.RECORD
    return encode(value.value, schema, form)
