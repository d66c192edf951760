"""Consumed records."""

from typing import Any

from rp_connect.kafka._config import OFFSET, PARTITION, TIMESTAMP, TIMESTAMP_TYPE, TOPIC

_CREATE_TIME, _LOG_APPEND_TIME = 1, 2


class DecodeError(ValueError):
    """A record's key or value is not Avro under a schema of the registry."""


class Record:
    """A consumed record, with the methods of confluent-kafka's `Message`."""

    __slots__ = ("_error", "_key", "_metadata", "_not_headers", "_value")

    def __init__(
        self, key: Any, value: Any, metadata: dict[str, Any], not_headers: frozenset[str], error: DecodeError | None
    ) -> None:
        self._key, self._value, self._metadata = key, value, metadata
        self._not_headers, self._error = not_headers, error

    def key(self) -> Any:
        return self._key

    def value(self) -> Any:
        return self._value

    def topic(self) -> str:
        return str(self._metadata[TOPIC])

    def partition(self) -> int:
        return int(self._metadata[PARTITION])

    def offset(self) -> int:
        return int(self._metadata[OFFSET])

    def timestamp(self) -> tuple[int, int]:
        """Return 1 if the producer set the time, or 2 if the broker did, and the milliseconds since 1970."""
        return _LOG_APPEND_TIME if TIMESTAMP_TYPE in self._metadata else _CREATE_TIME, self._metadata[TIMESTAMP]

    def headers(self) -> list[tuple[str, bytes | None]] | None:
        """Return the headers, sorted by name, or `None` if there are none. Those of one name keep their order."""
        headers: list[tuple[str, bytes | None]] = []
        for name in sorted(self._metadata.keys() - self._not_headers, key=str):
            values = self._metadata[name]
            headers += [(name, as_bytes(value)) for value in (values if isinstance(values, list) else [values])]
        return headers or None

    def error(self) -> DecodeError | None:
        """Return why the record could not be decoded. Only `on_error` is given such a record."""
        return self._error

    def __repr__(self) -> str:
        return f"<Record {self.topic()}:{self.partition()}:{self.offset()} {self._key!r:.60} {self._value!r:.200}>"


def as_bytes(metadata: str | bytes | None) -> bytes | None:
    """Undo the link's decoding of metadata that happens to be UTF-8."""
    return metadata.encode() if isinstance(metadata, str) else metadata
