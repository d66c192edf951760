"""The two ways in which Avro's binary form names its schema: a single object, and a container."""

import json
import os
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import cramjam

from rp_connect._avro.binary import PARTS_PER_BYTE, Source, TooManyParts, allowed_parts
from rp_connect._avro.reader import compile_reader, decode, read_next
from rp_connect._avro.schema import Schema, parse
from rp_connect._avro.values import Form
from rp_connect._avro.writer import encode

SINGLE_OBJECT = b"\xc3\x01"
CONTAINER = b"Obj\x01"
CODECS = ("null", "deflate", "snappy")
MAX_DECOMPRESSED_BYTES = 128 << 20
MAX_RECORDS = 1_000_000

# A decompressed byte may become a whole dict, so the fields and items that compression earns go by the body's own size.
COMPRESSED_PARTS_PER_BYTE = 256
MAX_COMPRESSED_PARTS = 5_000_000


def _ending_in_sync(**types: Any) -> Schema:
    types["sync"] = {"type": "fixed", "name": "Sync", "size": 16}
    fields = [{"name": name, "type": type_} for name, type_ in types.items()]
    return Schema(json.dumps({"type": "record", "name": "Container", "fields": fields}))


_HEADER = _ending_in_sync(meta={"type": "map", "values": "bytes"})
_BLOCK = _ending_in_sync(count="long", data="bytes")


def write_single_object(record: bytes, schema: Schema) -> bytes:
    return SINGLE_OBJECT + schema.fingerprint + record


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
    block = {"count": len(records), "data": _compress(b"".join(records), codec), "sync": sync}
    return header + encode(block, _BLOCK, Form.OBJECTS) if records else header


def read_container(body: bytes, _registered: Schema, reader: Schema) -> Iterator[Any]:
    """Yield a container's records, which the schema in its header wrote."""
    if not body.startswith(CONTAINER):
        raise ValueError(f"expected 'Obj' 01, got {body[:4].hex(' ') or 'nothing'}")
    source = Source(body)
    source.seek(len(CONTAINER))
    source.parts = parts = allowed_parts(len(body))
    header = read_next(compile_reader(_HEADER, _HEADER), source)
    if "avro.schema" not in header["meta"]:
        raise ValueError("the container holds no schema")
    read = compile_reader(parse(header["meta"]["avro.schema"]), reader)
    codec = header["meta"].get("avro.codec", b"null").decode()
    if codec != "null":
        parts += min(COMPRESSED_PARTS_PER_BYTE * len(body), MAX_COMPRESSED_PARTS)

    room, records_left = MAX_DECOMPRESSED_BYTES, MAX_RECORDS
    while source.tell() < len(body):
        block = read_next(compile_reader(_BLOCK, _BLOCK), source)
        if block["sync"] != header["sync"]:
            raise ValueError("a block does not end with the container's sync marker")
        if not 0 <= block["count"] <= records_left:
            raise ValueError(f"a block claims {block['count']:,} records, and a container may hold {MAX_RECORDS:,}")
        data = _decompress(block["data"], codec, room)
        room, records_left = room - len(data), records_left - block["count"]
        records = Source(data)
        records.parts = parts
        for _ in range(block["count"]):
            records.parts += PARTS_PER_BYTE
            try:
                yield read_next(read, records)
            except TooManyParts as error:
                if codec != "null":
                    error.problem += (
                        f", plus {COMPRESSED_PARTS_PER_BYTE} a byte up to {MAX_COMPRESSED_PARTS:,} if compressed"
                    )
                raise
        records.expect_end()
        parts = records.parts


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
    raise ValueError(f"it decompresses to more than {MAX_DECOMPRESSED_BYTES >> 20} MiB")
