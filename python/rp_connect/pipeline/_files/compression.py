"""The two forms in which a file's bytes are stored: as they are, or in gzip."""

import gzip
import io
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rp_connect.pipeline._errors import ConfigurationError, SinkError, SourceError

_GZIP_START = b"\x1f\x8b"
_GZIP_WBITS = 16 + zlib.MAX_WBITS
_OTHER_SUFFIXES = (".bz2", ".xz", ".zst", ".lz4", ".zip")


def read_blocks(file: "io.BufferedReader[Any]", size: int, name: object) -> Iterator[bytes]:
    """Yield a file's content as it arrives, unpacked if it is gzip."""
    if not file.peek(2).startswith(_GZIP_START):
        yield from iter(partial(file.read1, size), b"")
        return
    line = 1
    try:
        with gzip.GzipFile(fileobj=file) as unpacked:
            while block := unpacked.read1(size):
                line += block.count(b"\n")
                yield block
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        cause = "cut off" if isinstance(error, EOFError) else f"damaged ({error})"
        raise SourceError(f"{name}, line {line}: the gzip data is {cause}", {"path": str(name), "line": line}) from None


class Uncompressed:
    """Stores a body that grows, and a footer that stays behind it."""

    def pack(self, more: bytes, footer: bytes) -> tuple[bytes, bytes]:
        """Return what to store for more of the body, and what must then follow it to make the file whole."""
        return more, footer

    def require_form(self, path: Path) -> None:
        """Refuse to append to a file that is in the other form."""
        if _is_gzip(path):
            raise SinkError(f"cannot append to {path}, which is gzip: give it a name that ends with .gz")

    def unpack_tail(self, path: Path, tail: bytes) -> bytes:
        """Return the end of the content of a file that is to be appended to, and whose stored bytes end with `tail`."""
        self.require_form(path)
        return tail

    def find_footer(self, path: Path, tail: bytes, footer: bytes) -> bytes:
        """Return the end of `tail` that stores `footer`."""
        return footer


class Gzip(Uncompressed):
    """Stores each run's body as one gzip member, and the footer as another, which a later run can take off."""

    def __init__(self) -> None:
        self._compressor = zlib.compressobj(wbits=_GZIP_WBITS)

    def pack(self, more: bytes, footer: bytes) -> tuple[bytes, bytes]:
        body = self._compressor.compress(more) + self._compressor.flush(zlib.Z_SYNC_FLUSH)
        # A copy ends the member, so that this one can go on over that ending.
        return body, self._compressor.copy().flush() + (footer and zlib.compress(footer, wbits=_GZIP_WBITS))

    def require_form(self, path: Path) -> None:
        if not _is_gzip(path):
            raise SinkError(f"cannot append to {path}, which is not gzip: compress it, or take .gz off its name")

    def unpack_tail(self, path: Path, tail: bytes) -> bytes:
        self.require_form(path)
        # Reading it all also shows that it is whole. Nothing could be read that followed a member that is cut off.
        content = b""
        with path.open("rb") as file:
            try:
                for block in read_blocks(file, 1 << 16, path):
                    content = (content + block)[-4096:]
            except SourceError as error:
                raise SinkError(f"cannot append to {error}", error.details) from None
        return content

    def find_footer(self, path: Path, tail: bytes, footer: bytes) -> bytes:
        if not footer:
            return b""
        for start in reversed(range(len(tail))):
            try:
                if tail.startswith(_GZIP_START, start) and gzip.decompress(tail[start:]) == footer:
                    return tail[start:]
            except (EOFError, gzip.BadGzipFile, zlib.error):
                continue  # Those two bytes were there by chance.
        raise SinkError(f"cannot append to the array in {path}, which another program compressed: unpack it first")


def compression_of(path: Path) -> type[Uncompressed]:
    """Return the form that a file's name asks for."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_SUFFIXES:
        raise ConfigurationError(f"cannot write {path}: the only compression is gzip, for a name that ends with .gz")
    return Gzip if suffix == ".gz" else Uncompressed


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == _GZIP_START
