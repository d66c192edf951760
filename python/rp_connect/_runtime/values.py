"""Python values to message content, and back.

msgspec does the work where it can load, and the standard library elsewhere. Whatever the fast codec refuses takes a
careful path, which is the definition of the rules and says where a bad value lies.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from typing import Any

from rp_connect._runtime.conversions import classify, convert

Encoder = Callable[[Any], bytes]
Decoder = Callable[[bytes], Any]

_OWN_TYPES = frozenset({str, int, bool, type(None)})
_BINARY = (bytes, bytearray, memoryview)


def _standard_codec() -> tuple[Encoder, Decoder]:
    # json.dumps and json.loads set these up again for every call, which doubles the cost of a small document.
    write = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
        None, convert, json.encoder.encode_basestring, None, ":", ",", False, False, False
    )
    scan = json.JSONDecoder().scan_once  # type: ignore[attr-defined]

    def encode(value: Any) -> bytes:
        return "".join(write(value, 0)).encode()

    def decode(content: bytes) -> Any:
        text = content.decode()
        value, end = scan(text, 0)
        return value if end == len(text) else json.loads(text)

    return encode, decode


fast_encode: Encoder
"""Compact JSON. After any exception, call `careful_encode`."""
fast_decode: Decoder
"""Parsed JSON. After any exception, call `careful_decode`."""
try:
    import msgspec.json
except ImportError:
    HAS_MSGSPEC = False
    fast_encode, fast_decode = _standard_codec()
else:
    HAS_MSGSPEC = True
    fast_encode, fast_decode = msgspec.json.Encoder(enc_hook=convert).encode, msgspec.json.Decoder().decode


def heed_moved_keys(source: str) -> None:
    """Stop encoding with msgspec if some code reorders an OrderedDict, whose new order it would miss."""
    global fast_encode
    if "move_to_end" in source:
        fast_encode = _standard_codec()[0]


def encode_json(value: Any) -> bytes:
    """Return a value as compact JSON."""
    try:
        return fast_encode(value)
    except Exception:
        pass
    return careful_encode(value)


def decode_json(content: bytes) -> Any:
    """Parse whatever `json.loads` would, or raise ValueError."""
    try:
        return fast_decode(content)
    except Exception:
        pass
    return careful_decode(content)


def to_content(value: Any) -> bytes:
    """Return the bytes of a message whose result is ``value``: bytes as they are, a str as UTF-8, the rest as JSON."""
    if type(value) is not dict:
        if type(value) is bytes:
            return value
        if isinstance(value, str):
            return str.encode(value)
        if isinstance(value, _BINARY):
            return bytes(value)
        if isinstance(value, dict):
            value = convert(value)  # msgspec would miss an OrderedDict's own order.
    return encode_json(value)


def careful_encode(value: Any) -> bytes:
    text = json.dumps(plain(value), ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # Which, for a lone surrogate, is JSON's own escape.


def careful_decode(content: bytes) -> Any:
    try:
        return json.loads(content)
    except ValueError as error:
        raise ValueError(f"the message is not JSON: {error}") from None
    except RecursionError:
        raise ValueError("the message's JSON is nested too deeply to read") from None


def _cure(cls: type) -> str:
    if cls.__name__ == "Message":
        return "; hint: `yield` each Message to emit several"
    if hasattr(cls, "__await__"):
        return "; hint: `await` it"
    if hasattr(cls, "__iter__"):
        return f"; hint: make a {'dict' if hasattr(cls, 'keys') else 'list'}() of it"
    return ""


def plain(value: Any, keep: Callable[[str, Any], Any] | None = None, name: str = "root") -> Any:
    """Return a value in JSON's own types, or raise an error that says where it cannot be, under ``name``.

    ``keep(kind, value)`` may give another form for a float or a type that JSON lacks; None leaves it to the rules.
    """
    path: list[Any] = []
    ancestors: set[int] = set()

    def place() -> str:
        return name + "".join(f"[{step!r}]" for step in path)

    def walk(value: Any) -> Any:
        cls = type(value)
        if cls in _OWN_TYPES:
            return value
        if cls is float:
            return value if keep or math.isfinite(value) else None
        if id(value) in ancestors:
            raise ValueError(f"cannot write a cycle as JSON: the {cls.__name__} at {place()} contains itself")
        ancestors.add(id(value))
        result: Any
        if cls is dict:
            result = {}
            for key, item in value.items():
                path.append(key)
                result[key if type(key) is str else key_text(key)] = walk(item)
                path.pop()
        elif cls is list:
            result = []
            for index, item in enumerate(value):
                path.append(index)
                result.append(walk(item))
                path.pop()
        else:
            kind, converter = classify(cls)
            if not kind:
                raise TypeError(f"cannot write a value of type {cls.__name__} as JSON, at {place()}{_cure(cls)}")
            result = keep(kind, value) if keep else None
            if result is None:
                result = walk(converter(value))
        ancestors.remove(id(value))
        return result

    def key_text(key: Any) -> str:
        simple = repr(key) if type(key) is float else plain(key, name=f"the key of {place()}")
        if isinstance(simple, dict | list):
            raise TypeError(f"cannot write a key of type {type(key).__name__} as JSON, at {place()}")
        return simple if isinstance(simple, str) else json.dumps(simple)

    return walk(value)
