"""A message with its metadata."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rp_connect._runtime.frames import Item, content_of, typed, typed_metadata, value_of
from rp_connect._runtime.values import to_content

_UNREAD: Any = ...  # A singleton that survives copying and pickling.
_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None)})


class Message:
    """A value with metadata. One that came from the engine parses its content when ``value`` is first read."""

    __slots__ = ("_item", "_value", "error", "metadata")

    metadata: dict[str, Any]
    error: str | None
    """The text of the message's error flag."""

    def __init__(self, value: Any, metadata: Mapping[str, Any] | None = None) -> None:
        self._item: Item = None
        self._value = value
        self.metadata = {} if metadata is None else dict(metadata)
        self.error = None

    @property
    def value(self) -> Any:
        """The message as Python values. Raises ValueError if it came from the engine and is not JSON."""
        if self._value is _UNREAD:
            self._value = value_of(self._item)
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        self._item, self._value = None, value

    @property
    def content(self) -> bytes:
        """The bytes that the message came with, or those of the value that it was given."""
        return to_content(self._value) if self._item is None else content_of(self._item)

    @content.setter
    def content(self, content: bytes) -> None:
        self._item, self._value = to_content(content), _UNREAD

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Message):
            return NotImplemented
        return (self.content, self.metadata, self.error) == (other.content, other.metadata, other.error)

    def __repr__(self) -> str:
        shown = self.content if self._value is _UNREAD else self._value
        error = "" if self.error is None else f", error={self.error!r}"
        return f"Message({shown!r}, metadata={self.metadata!r}{error})"


def incoming(item: Item, metadata: dict[str, Any], error: str | None = None) -> Message:
    """Return the Message for an item of a frame."""
    message = Message.__new__(Message)
    message._item, message._value, message.metadata, message.error = item, _UNREAD, metadata, error
    return message


def from_batch(items: list[Item], metadata: list[dict[str, Any]] | None, errors: list[Any] | None) -> list[Message]:
    """Return the Messages for the three values of a batch."""
    return list(map(incoming, items, metadata or [{} for _ in items], errors or [None] * len(items)))


def pristine_item(message: Message) -> Item:
    """Return the item that a message came with, or None if its value may have changed since."""
    value = message._value
    return message._item if value is _UNREAD or type(value) in _IMMUTABLE else None


def describe(message: Message, *, structured: bool = False) -> tuple[Any, ...]:
    """Return a message for a frame. If ``structured``, a value other than bytes or a str keeps its types."""
    item = pristine_item(message)
    content: Any
    if type(item) is bytes:
        content = item
    elif item is not None:
        content = (typed(item[0]),)
    elif structured and not isinstance(message._value, str | bytes | bytearray | memoryview):
        content = (typed(message._value),)
    else:
        content = to_content(message._value)
    return content, typed_metadata(message.metadata), message.error
