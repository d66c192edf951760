"""The three forms of a body, each tied to a subject in the registry."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, ClassVar, NamedTuple

from fastavro.validation import ValidationError

from rp_connect._avro import framing, json_encoding
from rp_connect._avro.errors import Mismatch
from rp_connect._avro.schema import Schema
from rp_connect._avro.values import Form
from rp_connect._avro.writer import encode
from rp_connect.rabbit._errors import (
    InvalidMessageError,
    InvalidRecordError,
    RuleError,
    TransientRabbitError,
    UnknownSchemaError,
    describe,
)
from rp_connect.rabbit._registry import LATEST, SchemaRegistry, Version
from rp_connect.rabbit._schema import fetch, refuse_migrations


class EncodedMessage(NamedTuple):
    body: bytes
    version: str
    """The number of the version that it was written under."""


class AvroEncoder(ABC):
    encoder_type: ClassVar[str]
    """What the `encoder_type` header says of this form."""
    _form: ClassVar[str]

    def __init__(self, schema_registry: SchemaRegistry, subject: str) -> None:
        self._registry = schema_registry
        self._subject = subject

    def encode(self, records: Iterable[Any], version: Version | None = None) -> EncodedMessage:
        """Write records under a version, by default the latest, or raise `InvalidRecordError`."""
        if isinstance(records, Mapping | str | bytes):
            raise TypeError(f"encode takes a list of records, got a {type(records).__name__}")
        schema, number = self.writer_schema(version or LATEST)
        records = list(records)
        try:
            return EncodedMessage(self.write([encode(each, schema, Form.OBJECTS) for each in records], schema), number)
        except (ValueError, TypeError) as error:
            raise misfit(self._subject, number, error) from error

    def decode(
        self,
        body: bytes,
        reader_version: Version | None = None,
        writer_version: Version | None = None,
        *,
        limit: int | None = None,
    ) -> list[Any]:
        """Return a body's records, or the first `limit`, as `reader_version` sees them.

        Each version defaults to the other. Raise `InvalidMessageError` if the body can never be read, and
        `TransientRabbitError` if it cannot be yet.
        """
        writer, number = fetch(self._registry, self._subject, writer_version or reader_version or LATEST, "read")
        reader = self._reader_schema(reader_version, number) if reader_version and writer_version else writer
        try:
            return list(islice(self._read(body, writer, reader), limit))
        except Exception as error:  # Those of zlib and cramjam have no other base in common.
            resolved = "" if reader is writer else f", read as version {reader_version}"
            cause = describe(error)
            raise InvalidMessageError(
                f"the body is not {self._form} of version {number} of subject {self._subject!r}{resolved}: {cause}"
            ) from error

    def validate(self, obj: Any, version: Version | None = None) -> bool:
        """Return true, or raise fastavro's `ValidationError`."""
        schema, _ = self.writer_schema(version or LATEST)
        try:
            encode(obj, schema, Form.OBJECTS)
        except Mismatch as mismatch:
            raise ValidationError(mismatch) from None  # type: ignore[no-untyped-call]
        return True

    def writer_schema(self, version: Version) -> tuple[Schema, str]:
        """Return a schema and its version's number. One that has a rule raises `InvalidRecordError`."""
        try:
            return fetch(self._registry, self._subject, version, "write")
        except RuleError as error:
            raise InvalidRecordError(str(error)) from None

    def _reader_schema(self, version: Version, written: str) -> Schema:
        try:
            schema, number = fetch(self._registry, self._subject, version, "read")
        except UnknownSchemaError as error:
            # The fault is in the reader's settings, so the message must not be given up on.
            raise TransientRabbitError(f"the reader's schema is missing: {error}") from error
        if number != written:
            refuse_migrations(self._registry, self._subject, int(written), int(number))
        return schema

    @abstractmethod
    def write(self, records: Sequence[bytes], schema: Schema) -> bytes:
        """Return the body for records in binary form."""

    @staticmethod
    @abstractmethod
    def _read(body: bytes, writer: Schema, reader: Schema, /) -> Iterator[Any]: ...


class AvroEncoderJson(AvroEncoder):
    """Avro's JSON encoding, with a line for each record."""

    encoder_type = "json"
    _form = "Avro JSON"
    _read = staticmethod(json_encoding.read_json)

    def write(self, records: Sequence[bytes], schema: Schema) -> bytes:
        return json_encoding.write_json(records, schema)


class AvroEncoderBinaryMessage(AvroEncoder):
    """Avro's single-object encoding: one record, after the fingerprint of its schema."""

    encoder_type = "binary"
    _form = "an Avro single object"
    _read = staticmethod(framing.read_single_object)

    def encode_single_object(self, record: Any, version: Version | None = None) -> EncodedMessage:
        return self.encode([record], version)

    def write(self, records: Sequence[bytes], schema: Schema) -> bytes:
        if len(records) != 1:
            raise ValueError(f"a single object holds one record, got {len(records)}")
        return framing.write_single_object(records[0], schema)


class AvroEncoderBinaryFile(AvroEncoder):
    """An Avro container, which carries its schema. The default codec is `deflate`, which every Avro library reads."""

    encoder_type = "binary"
    _form = "an Avro container"
    _read = staticmethod(framing.read_container)
    _codec = "deflate"

    def set_compression_codec(self, compression_codec: str = "deflate") -> None:
        if compression_codec not in framing.CODECS:
            raise ValueError(f"expected one of the codecs {', '.join(framing.CODECS)}, got {compression_codec!r}")
        self._codec = compression_codec

    def write(self, records: Sequence[bytes], schema: Schema) -> bytes:
        return framing.write_container(records, schema, self._codec)


def misfit(subject: str, version: str, error: Exception) -> InvalidRecordError:
    return InvalidRecordError(f"the record does not fit version {version} of subject {subject!r}: {describe(error)}")
