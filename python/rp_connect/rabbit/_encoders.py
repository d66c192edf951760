"""The three forms of a body, each tied to a subject in the registry."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import fastavro

from rp_connect.rabbit import _avro_binary, _json_reader, _json_writer
from rp_connect.rabbit._errors import (
    InvalidMessageError,
    InvalidRecordError,
    TransientRabbitError,
    UnknownSchemaError,
    describe,
)
from rp_connect.rabbit._registry import LATEST, SchemaRegistry, Version
from rp_connect.rabbit._schema import Schema, fetch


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
        schema, number = fetch(self._registry, self._subject, version or LATEST)
        records = list(records)
        try:
            for record in records:
                fastavro.validate(record, schema.parsed)  # The writers would turn 1.5 into 1.
            return EncodedMessage(self.write(records, schema), number)
        except Exception as error:  # fastavro's errors have no common base.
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
        writer, number = fetch(self._registry, self._subject, writer_version or reader_version or LATEST)
        reader = self._reader_schema(reader_version) if reader_version and writer_version else writer
        try:
            return list(islice(self._read(body, writer, reader), limit))
        except Exception as error:
            resolved = "" if reader is writer else f", read as version {reader_version}"
            cause = "it ends too soon" if isinstance(error, EOFError) else describe(error)
            raise InvalidMessageError(
                f"the body is not {self._form} of version {number} of subject {self._subject!r}{resolved}: {cause}"
            ) from error

    def validate(self, obj: Any, version: Version | None = None) -> bool:
        """Return true, or raise fastavro's `ValidationError`."""
        return fastavro.validate(obj, fetch(self._registry, self._subject, version or LATEST)[0].parsed)

    def _reader_schema(self, version: Version) -> Schema:
        try:
            return fetch(self._registry, self._subject, version)[0]
        except UnknownSchemaError as error:
            # The fault is in the reader's settings, so the message must not be given up on.
            raise TransientRabbitError(f"the reader's schema is missing: {error}") from error

    @abstractmethod
    def write(self, records: Sequence[Any], schema: Schema) -> bytes:
        """Return the body for records that are known to fit."""

    @staticmethod
    @abstractmethod
    def _read(body: bytes, writer: Schema, reader: Schema, /) -> Iterator[Any]: ...


class AvroEncoderJson(AvroEncoder):
    """Avro's JSON encoding, with a line for each record."""

    encoder_type = "json"
    _form = "Avro JSON"
    _read = staticmethod(_json_reader.read_json)

    def write(self, records: Sequence[Any], schema: Schema) -> bytes:
        return _json_writer.write_json(records, schema)


class AvroEncoderBinaryMessage(AvroEncoder):
    """Avro's single-object encoding: one record, after the fingerprint of its schema."""

    encoder_type = "binary"
    _form = "an Avro single object"
    _read = staticmethod(_avro_binary.read_single_object)

    def encode_single_object(self, record: Any, version: Version | None = None) -> EncodedMessage:
        return self.encode([record], version)

    def write(self, records: Sequence[Any], schema: Schema) -> bytes:
        if len(records) != 1:
            raise ValueError(f"a single object holds one record, got {len(records)}")
        return _avro_binary.write_single_object(records[0], schema)


class AvroEncoderBinaryFile(AvroEncoder):
    """An Avro container, which carries its schema. The default codec is `deflate`, which every Avro library reads."""

    encoder_type = "binary"
    _form = "an Avro container"
    _read = staticmethod(_avro_binary.read_container)
    _codec = "deflate"

    def set_compression_codec(self, compression_codec: str = "deflate") -> None:
        if compression_codec not in _avro_binary.CODECS:
            raise ValueError(f"expected one of the codecs {', '.join(_avro_binary.CODECS)}, got {compression_codec!r}")
        self._codec = compression_codec

    def write(self, records: Sequence[Any], schema: Schema) -> bytes:
        return _avro_binary.write_container(records, schema, self._codec)


def misfit(subject: str, version: str, error: Exception) -> InvalidRecordError:
    return InvalidRecordError(f"the record does not fit version {version} of subject {subject!r}: {describe(error)}")
