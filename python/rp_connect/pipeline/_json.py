"""Records as JSON, under the runtime's rules for values."""

import re
from typing import Any

from rp_connect._message import Message
from rp_connect._runtime.values import decode_json, encode_json

# Two decoders' exceptions cost ten times as much as this look at a line of text, such as a log's.
_MAY_BE_JSON = re.compile(rb'\s*([{\["\0\xef\xfe\xff]|.\0|([-+.\deE]+|true|false|null|NaN|-?Infinity)\s*$)')


def to_json(record: Any) -> bytes:
    """Return a record as compact JSON."""
    try:
        return encode_json(record)
    except TypeError:
        return encode_json(without_messages(record))


def without_messages(record: Any, depth: int = 3) -> Any:
    """Replace a `Message` with its value, also where a batch, a key or a dead letter has put one."""
    if isinstance(record, Message):
        try:
            return record.value
        except ValueError:
            return value_of(record.content)
    if depth and type(record) in (list, tuple):
        return [without_messages(item, depth - 1) for item in record]
    if depth and type(record) is dict:
        return {key: without_messages(item, depth - 1) for key, item in record.items()}
    return record


def without_nested_messages(record: Any) -> Any:
    """As `without_messages`, but a record that is itself a `Message` stays one."""
    return record if isinstance(record, Message) else without_messages(record)


def value_of(content: bytes) -> Any:
    """Return a message's content parsed if it is JSON, else as a `str` if it is UTF-8, and else as it is."""
    if _MAY_BE_JSON.match(content):
        try:
            return decode_json(content)
        except (ValueError, RecursionError):
            pass
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content


def as_cell(value: Any) -> Any:
    """Return a value as JSON would hold it, with a list or a dict as JSON text."""
    encoded = to_json(value)
    return encoded.decode() if encoded[:1] in b"[{" else decode_json(encoded)
