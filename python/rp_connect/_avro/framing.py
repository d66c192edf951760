"""The two ways in which Avro's binary form names its schema: a single object, and a container."""

import json
import math
import os
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import cramjam

from rp_connect._avro.binary import BASE_PARTS, MAX_BYTES, PARTS_PER_BYTE, Source, TooLarge, TooManyParts, allowed_parts
from rp_connect._avro.reader import compile_reader, decode, read_next
from rp_connect._avro.schema import Schema, parse
from rp_connect._avro.values import Form
from rp_connect._avro.writer import encode

SINGLE_OBJECT = b"\xc3\x01"
CONTAINER = b"Obj\x01"
CODECS = ("null", "deflate", "snappy")
MAX_RECORDS = 1_000_000

# A decompressed byte may become a whole dict. So a container that expands more than ordinary data does may take only
# MAX_BYTES once decoded, and BYTES_PER_RECORD for each of its records.
ORDINARY_EXPANSION = 16
BYTES_PER_RECORD = 1024
_SURELY_SMALL_BYTES = 1 << 17


def _ending_in_sync(**types: Any) -> Schema:
    types["sync"] = {"type": "fixed", "name": "Sync", "size": 16}
    fields = [{"name": name, "type": type_} for name, type_ in types.items()]
    return Schema(json.dumps({"type": "record", "name": "Container", "fields": fields}))


_HEADER = _ending_in_sync(meta={"type": "map", "values": "bytes"})
_BLOCK = _ending_in_sync(count="long", data="bytes")


def write_single_object(record: bytes, schema: Schema) -> bytes:
    body = SINGLE_OBJECT + schema.fingerprint + record
    if schema.has_empty_parts:
        _require_readable(read_single_object(body, schema, schema))
    return body


def read_single_object(body: bytes, writer: Schema, reader: Schema) -> Iterator[Any]:
    header = body[:10]
    if len(header) < 10 or not header.startswith(SINGLE_OBJECT):
        raise ValueError(f"expected c3 01 and a fingerprint, got {header.hex(' ') or 'nothing'}")
    # Implementations disagree on whether logical types belong in a fingerprint, so there a mismatch proves nothing.
    if header[2:] != writer.fingerprint and not writer.has_annotations:
        raise ValueError(f"its fingerprint is another schema's: {header[2:].hex()}, not {writer.fingerprint.hex()}")
    yield decode(body[10:], writer, reader)


def write_container(records: Sequence[bytes], schema: Schema, codec: str) -> bytes:
    sync, meta = os.urandom(16), {"avro.schema": schema.standalone_text.encode(), "avro.codec": codec.encode()}
    header = CONTAINER + encode({"meta": meta, "sync": sync}, _HEADER, Form.OBJECTS)
    data = b"".join(records)
    if len(records) > MAX_RECORDS or len(data) > MAX_BYTES:
        raise ValueError(f"a container may hold {MAX_RECORDS:,} records and {MAX_BYTES >> 20} MiB")
    block = {"count": len(records), "data": _compress(data, codec), "sync": sync}
    body = header + encode(block, _BLOCK, Form.OBJECTS) if records else header
    if schema.has_empty_parts or len(data) > max(ORDINARY_EXPANSION * len(body), _SURELY_SMALL_BYTES):
        _require_readable(read_container(body, schema, schema))
    return body


def read_container(body: bytes, _registered: Schema, reader: Schema) -> Iterator[Any]:
    """Yield a container's records, which the schema in its header wrote."""
    if not body.startswith(CONTAINER):
        raise ValueError(f"expected 'Obj' 01, got {body[:4].hex(' ') or 'nothing'}")
    source = Source(body)
    source.seek(len(CONTAINER))
    source.parts, source.memory, parts = allowed_parts(len(body)), math.inf, BASE_PARTS
    header = read_next(compile_reader(_HEADER, _HEADER), source)
    if "avro.schema" not in header["meta"]:
        raise ValueError("the container holds no schema")
    read = compile_reader(parse(header["meta"]["avro.schema"]), reader)
    codec = header["meta"].get("avro.codec", b"null").decode()

    room, records_left, memory = MAX_BYTES, MAX_RECORDS, float(MAX_BYTES)
    while source.tell() < len(body):
        block = read_next(compile_reader(_BLOCK, _BLOCK), source)
        if block["sync"] != header["sync"]:
            raise ValueError("a block does not end with the container's sync marker")
        if not 0 <= block["count"] <= records_left:
            raise ValueError(f"a block claims {block['count']:,} records, and a container may hold {MAX_RECORDS:,}")
        data = _decompress(block["data"], codec, room)
        room, records_left = room - len(data), records_left - block["count"]
        is_dense = MAX_BYTES - room > ORDINARY_EXPANSION * len(body)
        records = Source(data)
        records.parts, records.memory = parts + PARTS_PER_BYTE * len(data), memory if is_dense else math.inf
        for _ in range(block["count"]):
            records.parts += PARTS_PER_BYTE
            records.memory += BYTES_PER_RECORD
            yield read_next(read, records)
        records.expect_end()
        parts, memory = records.parts, records.memory if is_dense else memory


def _require_readable(records: Iterator[Any]) -> None:
    try:
        deque(records, maxlen=0)
    except (TooLarge, TooManyParts) as error:
        raise ValueError(f"no consumer could read it back: {error}") from None


def _compress(data: bytes, codec: str) -> bytes:
    if codec == "deflate":
        return zlib.compress(data, wbits=-zlib.MAX_WBITS)
    return bytes(cramjam.snappy.compress_raw(data)) + zlib.crc32(data).to_bytes(4) if codec == "snappy" else data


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
    raise ValueError(f"it decompresses to more than {MAX_BYTES >> 20} MiB")
