"""Bytes to text, a block at a time."""

import codecs
import io
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from rp_connect.pipeline._errors import ConfigurationError, SourceError
from rp_connect.pipeline._files.compression import read_blocks

logger = logging.getLogger("rp_connect.pipeline")

BLOCK_BYTES = 1 << 16

_FOREIGN_WORD = re.compile(rb"[\xc0-\xff]{4}")  # No Western word has four accented letters in a row.
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed with gzip",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}


def located(name: object, line: int, cause: str) -> SourceError:
    """Return the error for a fault at a line of a file."""
    return SourceError(f"{name}, line {line}: {cause}", {"path": str(name), "line": line})


def gathered(fill: Callable[[list[Any]], object]) -> Iterator[list[Any]]:
    """Yield the list that `fill` appends records to. If it meets a fault, the records before that come first."""
    records: list[Any] = []
    try:
        fill(records)
    except SourceError:
        if records:
            yield records
        raise
    yield records


def require_encoding(encoding: str | None) -> None:
    """Refuse an encoding that Python does not know."""
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ConfigurationError(f"unknown encoding {encoding!r}") from None


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[Iterator[str]]:
    """Give a file's text in blocks."""
    try:
        with io.BufferedReader(io.FileIO(path), BLOCK_BYTES) as file:
            yield decode_blocks(read_blocks(file, BLOCK_BYTES, path), encoding, path)
    except OSError as error:
        cause = "file not found" if isinstance(error, FileNotFoundError) else error.strerror
        raise SourceError(f"cannot read {path}: {cause}", {"path": str(path)}) from error


def decode_blocks(blocks: Iterable[bytes], encoding: str | None, name: object) -> Iterator[str]:
    """Yield text, without a byte-order mark, from UTF-8, UTF-16 or Windows-1252 unless `encoding` says which.

    The choice between UTF-8 and Windows-1252 waits for the first byte that is not ASCII, however far in it lies.
    """
    blocks = iter(blocks)
    head = b""
    while len(head) < 2 and (more := next(blocks, b"")):
        head += more
    for signature, kind in _NOT_TEXT.items():
        if head.startswith(signature):
            raise SourceError(f"{name} is {kind}, not text: save or unpack it as text first")
    if encoding is None and (marked := json.detect_encoding(head)) != "utf-8":
        encoding = marked
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    line = 1
    started = False
    for block in chain([head], filter(None, blocks), [b""]):
        if decoder is None and not block.isascii():
            while block[-1] > 0x7F and len(block) < 2 * BLOCK_BYTES and (more := next(blocks, b"")):
                block += more  # It may end in the middle of a character.
            encoding = "cp1252" if block.decode("utf-8", "ignore").isascii() else "utf-8"
            if encoding == "cp1252":
                if word := _FOREIGN_WORD.search(block):
                    cause = "the text is not UTF-8, UTF-16 or Windows-1252; give the file's encoding="
                    raise located(name, line + block.count(b"\n", 0, word.start()), cause)
                logger.warning("%s is not UTF-8, and is read as Windows-1252; give encoding= to settle it", name)
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(block, final=not block) if decoder else block.decode("ascii")
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            cause = f"byte 0x{error.object[error.start]:02x} is not {encoding}; give the file's encoding="
            raise located(name, line, cause) from None
        if (nul := text.find("\0")) >= 0:
            cause = "a NUL byte: the file is damaged, is not text, or needs its encoding= given"
            raise located(name, line + text.count("\n", 0, nul), cause)
        if text and not started:
            text, started = text.lstrip("\ufeff"), True
        line += text.count("\n")
        if text:
            yield text
