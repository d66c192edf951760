"""Frames: Go writes them as pickle, and Python as marshal. The Go half is internal/frame.

A batch from Go is three values: items, metadata (a list of dicts, or None) and errors (a list, or None). An item
is a message's content as bytes, or for a structured message ``(value,)`` or ``(value, content)``.

A message for Go is a content, or ``(content, metadata[, error])``. A content is bytes, or ``(value,)``.
"""

from __future__ import annotations

import marshal
import os
import struct
from _pickle import loads
from typing import Any

from rp_connect._runtime.conversions import classify
from rp_connect._runtime.values import decode_json, encode_json, plain

__all__ = ["NULL", "Item", "Socket", "content_of", "dumps", "loads", "typed", "typed_metadata", "value_of"]

Item = Any

NULL = ..., "null", ""
"""Sets a metadata key to null, where None would remove it."""

HEADER = struct.Struct("<II")
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_MAX_GO_DURATION_DAYS = 106_750


def dumps(value: Any) -> bytes:
    """Return a frame for Go. Users' values must pass through `typed` first: marshal misreads other types silently."""
    return marshal.dumps(value, 2)


def value_of(item: Item) -> Any:
    """Return what ``this`` is for an item."""
    return decode_json(item) if type(item) is bytes else item[0]


live_objects: dict[int, Any] = {}
"""What messages under ``serializer: none`` stand for, by handle, until Go releases them."""


def live_object(handle: int) -> Any:
    """Find a live object for a frame from Go."""
    return live_objects[handle]


def content_of(item: Item) -> bytes:
    """Return what ``content()`` is for an item."""
    if type(item) is bytes:
        return item
    return item[1] if len(item) == 2 else encode_json(item[0])


def typed(value: Any, name: str = "root") -> Any:
    """Reduce a value for `dumps`, so that Go gets its bytes, times, Decimals, UUIDs and NaNs as such."""
    if type(value) in _SCALARS:
        return value
    try:
        return _copy_ordinary(value)
    except (_Unusual, RecursionError):
        pass  # Or the user's traceback would start with this one.
    return plain(value, _keep_type, name)


class _Unusual(Exception):
    """A value needs the whole of `plain`'s rules."""


def _copy_ordinary(value: Any) -> Any:
    """Do `plain`'s work on what Avro records are made of, several times faster, since it tracks no path."""
    cls = type(value)
    if cls is dict:
        copy = value.copy()
        for key, item in value.items():
            if type(key) is not str:
                raise _Unusual
            if type(item) not in _SCALARS:
                copy[key] = _copy_ordinary(item)
        return copy
    if cls is list:
        return [item if type(item) in _SCALARS else _copy_ordinary(item) for item in value]
    if (kept := _keep_type(classify(cls)[0], value)) is None:
        raise _Unusual
    return kept


def typed_metadata(metadata: dict[Any, Any]) -> dict[str, Any]:
    """Reduce metadata for `dumps`."""
    for key, value in metadata.items():
        if type(key) is not str or type(value) not in _SCALARS:
            reduced: dict[str, Any] = typed(metadata, "meta")
            return reduced
    return {**metadata}


def _keep_type(kind: str, value: Any) -> Any:
    match kind:
        case "builtins.bytes" | "builtins.bytearray" | "builtins.memoryview":
            return bytes(value)
        case "datetime.datetime":
            offset = value.utcoffset()
            if offset is None:
                return ..., "local", value.isoformat()
            if offset.seconds % 60 or offset.microseconds:  # RFC 3339 has only whole minutes.
                return ..., "datetime", (value - offset).replace(tzinfo=None).isoformat() + "Z"
            return ..., "datetime", value.isoformat()
        case "datetime.date":
            return ..., "date", value.isoformat()
        case "datetime.time" if value.tzinfo is None:
            return ..., "time", value.isoformat()
        case "datetime.timedelta" if abs(value.days) < _MAX_GO_DURATION_DAYS:
            return ..., "timedelta", f"{(value.days * 86400 + value.seconds) * 10**6 + value.microseconds}us"
        case "rp_connect.NonFinite":
            return float(value)
        case "decimal.Decimal":
            return ..., "decimal", str(value)
        case "uuid.UUID":
            return ..., "uuid", str(value)
    return None


def uuid_from_text(text: str) -> Any:
    """Build a UUID for a frame from Go. Other text stays text, since an exception would fail the whole frame."""
    import uuid

    try:
        return uuid.UUID(text)
    except ValueError:
        return text


class Socket:
    """Frames over a file descriptor, each after its size and an id. One thread sends at a time, and one receives."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._reader = open(descriptor, "rb", buffering=1 << 16)  # noqa: SIM115

    def send(self, frame_id: int, frame: bytes) -> None:
        data = HEADER.pack(len(frame), frame_id) + frame
        sent = os.write(self.descriptor, data)
        while sent < len(data):
            sent += os.write(self.descriptor, memoryview(data)[sent:])

    def receive(self) -> tuple[int, bytes]:
        """Return the next id and frame, or raise EOFError."""
        header = self._reader.read(HEADER.size)
        if len(header) == HEADER.size:
            size, frame_id = HEADER.unpack(header)
            frame = self._reader.read(size)
            if len(frame) == size:
                return frame_id, frame
        raise EOFError("the other end of the socket has closed")

    def close(self) -> None:
        self._reader.close()
