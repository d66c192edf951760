"""Avro's two binary forms: a single object, and a container."""

import os
import zlib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from io import BytesIO
from typing import Any

import cramjam
import fastavro

from rp_connect.rabbit._schema import Node, Schema, parse

SINGLE_OBJECT = b"\xc3\x01"
CONTAINER = b"Obj\x01"
CODECS = ("null", "deflate", "snappy")
MAX_DECOMPRESSED_BYTES = 128 << 20
MAX_RECORDS = 1_000_000

_HEADER = fastavro.parse_schema(
    {
        "type": "record",
        "name": "Header",
        "fields": [
            {"name": "magic", "type": {"type": "fixed", "name": "Magic", "size": 4}},
            {"name": "meta", "type": {"type": "map", "values": "bytes"}},
            {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": 16}},
        ],
    }
)
_BLOCK = fastavro.parse_schema(
    {
        "type": "record",
        "name": "Block",
        "fields": [
            {"name": "count", "type": "long"},
            {"name": "data", "type": "bytes"},
            {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": 16}},
        ],
    }
)


def read_datum(stream: BytesIO, writer: Schema, reader: Schema) -> Any:
    return fastavro.schemaless_reader(stream, writer.parsed, None if reader is writer else reader.parsed)


def write_single_object(record: Any, schema: Schema) -> bytes:
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema.parsed, record)
    return SINGLE_OBJECT + schema.fingerprint + stream.getvalue()


def read_single_object(body: bytes, writer: Schema, reader: Schema) -> Iterator[Any]:
    stream = BytesIO(body)
    header = stream.read(10)
    if len(header) < 10 or not header.startswith(SINGLE_OBJECT):
        raise ValueError(f"expected c3 01 and a fingerprint, got {header.hex(' ') or 'nothing'}")
    # Implementations disagree on whether logical types belong in a fingerprint, so there a mismatch proves nothing.
    if header[2:] != writer.fingerprint and not _has_annotated_primitives(writer):
        raise ValueError(f"its fingerprint is another schema's: {header[2:].hex()}, not {writer.fingerprint.hex()}")
    record = read_datum(stream, writer, reader)
    _expect_end(stream)
    yield record


def write_container(records: Sequence[Any], schema: Schema, codec: str) -> bytes:
    stream = BytesIO()
    fastavro.writer(stream, schema.definition, records, codec=codec, sync_marker=os.urandom(16))
    return stream.getvalue()


def read_container(body: bytes, registered: Schema, reader: Schema) -> Iterator[Any]:
    """Yield a container's records. fastavro's own reader would decompress without bound, and check no checksum."""
    if not body.startswith(CONTAINER):
        raise ValueError(f"expected 'Obj' 01, got {body[:4].hex(' ') or 'nothing'}")
    stream = BytesIO(body)
    header: Any = fastavro.schemaless_reader(stream, _HEADER)
    if "avro.schema" not in header["meta"]:
        raise ValueError("the container holds no schema")
    writer = parse(header["meta"]["avro.schema"])
    if writer.fingerprint != registered.fingerprint and _repeats_for_free(writer):
        raise ValueError("the container's schema is not the registered one, and has records or items of no size")
    codec = header["meta"].get("avro.codec", b"null").decode()

    room, records_left = MAX_DECOMPRESSED_BYTES, MAX_RECORDS
    while stream.tell() < len(body):
        block: Any = fastavro.schemaless_reader(stream, _BLOCK)
        if block["sync"] != header["sync"]:
            raise ValueError("a block does not end with the container's sync marker")
        if not 0 <= block["count"] <= records_left:
            raise ValueError(f"a block claims {block['count']:,} records, and a container may hold {MAX_RECORDS:,}")
        data = _decompress(block["data"], codec, room)
        room, records_left = room - len(data), records_left - block["count"]
        records = BytesIO(data)
        for _ in range(block["count"]):
            yield read_datum(records, writer, reader)
        _expect_end(records)


def _decompress(block: bytes, codec: str, room: int) -> bytes:
    if codec == "null":
        return block
    if codec == "deflate":
        data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(block, room + 1)
        if len(data) <= room:
            return data
    elif codec == "snappy":
        if cramjam.snappy.decompress_raw_len(block[:-4]) <= room:
            data = bytes(cramjam.snappy.decompress_raw(block[:-4]))
            if zlib.crc32(data).to_bytes(4) != block[-4:]:
                raise ValueError("a snappy block fails its checksum")
            return data
    else:
        raise ValueError(f"expected one of the codecs {', '.join(CODECS)}, got {codec!r}")
    raise ValueError(f"it decompresses to more than {MAX_DECOMPRESSED_BYTES >> 20} MiB")


def _expect_end(stream: BytesIO) -> None:
    if rest := stream.read():
        raise ValueError(f"{len(rest)} bytes follow the last record")


@lru_cache(maxsize=1024)
def _has_annotated_primitives(schema: Schema) -> bool:
    return schema.has_logical_types or any(
        isinstance(node, dict) and len(node) > 1 and not node.keys() & {"name", "items", "values"}
        for node in schema.nodes()
    )


@lru_cache(maxsize=1024)
def _repeats_for_free(schema: Schema) -> bool:
    """Whether a few bytes could stand for any amount of work, through items or nested records that take none."""

    @cache
    def record_is_empty(name: str) -> bool:
        return all(is_empty(field["type"]) for field in schema.named[name]["fields"])

    def is_empty(node: Node) -> bool:
        kind, definition = schema.resolve(node)
        if kind == "record":
            return record_is_empty(definition["name"])
        return kind == "null" or (kind == "fixed" and definition["size"] <= 0)

    return any(
        is_empty(node.get("items", node))
        for node in schema.nodes()
        if isinstance(node, dict) and node["type"] in ("array", "record", "error")
    )
