"""Reading an HTTP response: its body, its next page, and how long it asks us to wait."""

import codecs
import re
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from itertools import chain
from typing import TYPE_CHECKING

from rp_connect.pipeline._errors import SourceError
from rp_connect.pipeline._files.text import BLOCK_BYTES, decode_blocks

if TYPE_CHECKING:
    import httpx

# Real JSON compresses 10 to 50 times, and gzip allows 1,032.
_MAX_EXPANSION, _ANY_EXPANSION_BYTES = 250, 256 << 20

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_LINK = re.compile(rf'<([^<>]*+)>((?:{_QUOTED}|[^",<])*+)')
_LINK_PARAMETER = re.compile(rf";\s*+([^\s;=]++)\s*+=\s*+({_QUOTED}|[^;]*+)")


def next_link(response: "httpx.Response") -> str | None:
    """Return the target of the `Link` whose `rel` has `next`. `response.links` misreads several forms of RFC 8288."""
    for target, rest in _LINK.findall(response.headers.get("link", "")):
        parameters = {name.lower(): value.strip("\"' ") for name, value in reversed(_LINK_PARAMETER.findall(rest))}
        if "next" in parameters.get("rel", "").lower().split() and not parameters.get("anchor"):
            return str(target).strip()
    return None


def retry_after(response: "httpx.Response") -> float | None:
    """Return the seconds after which a busy server wants the request again, if it says."""
    value = response.headers.get("retry-after", "").strip()
    if response.status_code not in (429, 503):
        return None
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    if (then := _moment(value)) is None:
        return None
    # The server's clock may differ from ours.
    return max(then - (_moment(response.headers.get("date", "")) or time.time()), 0.0)


def _moment(date: str) -> float | None:
    with suppress(ValueError, OverflowError):
        if fields := parsedate_tz(date):
            return mktime_tz((*fields[:9], fields[9] or 0))
    return None


def body_blocks(response: "httpx.Response", name: str) -> Iterator[bytes]:
    """Yield the body, decompressed a block at a time. httpx would expand all that has arrived at once."""
    coding = response.headers.get("content-encoding", "").strip().lower()
    if coding in ("gzip", "x-gzip", "deflate"):
        return _decompressed(response.iter_raw(), name)
    if re.search(r"\b(gzip|deflate|br|zstd|compress)\b", coding):
        raise SourceError(f"{name} answered with Content-Encoding {coding!r}, though only gzip was asked for")
    return response.iter_raw()


def _decompressed(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    inflater, read, written = None, 0, 0
    for block in blocks:
        read += len(block)
        while block or (inflater and not inflater.eof):
            if inflater is None or inflater.eof:  # One gzip stream may follow another.
                # This takes a gzip or a zlib header. Some servers send `deflate` with neither.
                has_header = block[0] == 0x1F or block[0] & 0x0F == zlib.DEFLATED
                inflater = zlib.decompressobj(zlib.MAX_WBITS + 32 if has_header else -zlib.MAX_WBITS)
            try:
                plain = inflater.decompress(block, BLOCK_BYTES)
            except zlib.error as error:
                raise SourceError(f"{name}: the compressed body is damaged: {error}") from None
            block = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            written += len(plain)
            if written > max(_ANY_EXPANSION_BYTES, _MAX_EXPANSION * read):
                raise SourceError(
                    f"{name}: the body expands more than {_MAX_EXPANSION} times, past {_ANY_EXPANSION_BYTES >> 20} MiB"
                )
            if plain:
                yield plain
            elif not block:
                break
    if inflater and not inflater.eof:
        raise SourceError(f"{name}: the compressed body is cut short")


def json_text(blocks: Iterator[bytes], charset: str | None, name: str) -> Iterator[str]:
    """Yield text. JSON is UTF-8 whatever `charset` says (RFC 8259), so that counts only for bytes which are not."""
    for block in blocks:
        if block.isascii() and b"\0" not in block and not block.startswith(b"\x1f"):
            yield block.decode()
            continue
        if block[-1] > 0x7F:  # It may end in the middle of a character.
            block += next(blocks, b"")
        with suppress(UnicodeDecodeError):
            codecs.getincrementaldecoder("utf-8")().decode(block)
            charset = None
        yield from decode_blocks(chain([block], blocks), charset, name)
