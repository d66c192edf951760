"""Messages as they cross the link."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from rp_connect._message import Message, describe, from_batch, pristine_item
from rp_connect._runtime import frames
from rp_connect._runtime.values import fast_decode, fast_encode, to_content

Columns = Mapping[str, Sequence[Any]]


class Batch:
    """Messages from the engine. The views other than `messages` build no `Message`, and are faster."""

    def __init__(self, frame: Any) -> None:
        self._items: list[frames.Item] = frame[0]
        self._metadata: list[dict[str, Any]] | None = frame[1]
        self._errors: list[str | None] | None = frame[2]

    def __len__(self) -> int:
        return len(self._items)

    @cached_property
    def payloads(self) -> list[Any]:
        """Each message as the engine holds it: `bytes`, or a typed value if a processor left one (Avro, Bloblang)."""
        return [item if type(item) is bytes else item[0] for item in self._items]

    @cached_property
    def values(self) -> list[Any]:
        """Each message as `this` would be. Content that is not JSON raises `ValueError`."""
        try:
            return list(map(fast_decode, self._items))
        except Exception:  # A typed value, or content for the careful decoder.
            return list(map(frames.value_of, self._items))

    @cached_property
    def errors(self) -> dict[int, str]:
        """The error of each message that a processor flagged, by index."""
        return {index: str(error) for index, error in enumerate(self._errors or ()) if error is not None}

    @cached_property
    def messages(self) -> list[Message]:
        """Each message, with its metadata and error."""
        return from_batch(self._items, self._metadata, self._errors)

    @cached_property
    def metadata(self) -> list[dict[str, Any]]:
        """Each message's metadata."""
        return self._metadata or [{} for _ in self._items]

    def column(self, key: str) -> list[Any]:
        """Return one metadata key's value for each message, `None` where it is unset."""
        return [metadata.get(key) for metadata in self.metadata]


class ProcessedBatch(Batch):
    """What processors made of a batch."""

    def __init__(self, reply: Any) -> None:
        frame, origins, counts = reply
        super().__init__(frame)
        self.counts: list[int] = counts
        """If the messages ran singly, how many each became."""
        self.origins = {index: origin for index, origin in zip(self.errors, origins, strict=True) if origin >= 0}
        """By the index of a flagged message, that of the one sent from which it came, if that is known."""


class Transient(Exception):
    """A failure that is not its message's fault, such as an outage."""


class InputBatch(Batch):
    """A batch that awaits its outcome. Only the first `ack`, `nack` or `settle` counts."""

    def __init__(self, frame: Any, notify: Callable[..., None], handle: int, number: int) -> None:
        super().__init__(frame)
        self._settle = partial(notify, "settle", handle, number)
        self._progress = partial(notify, "progress", handle, number)

    def ack(self) -> None:
        """Acknowledge every message."""
        self._settle([], len(self))

    def acknowledger(self) -> Callable[[], None]:
        """Return a function that does `ack`, and does not keep the messages in memory meanwhile."""
        return partial(self._settle, [], len(self))

    def progress(self, count: int) -> None:
        """Let Kafka commit the first `count` messages, ahead of the batch's outcome.

        The input's processors must leave its messages in their order, and one for one.
        """
        self._progress(count)

    def nack(self, error: object) -> None:
        """Reject every message. Most inputs then give them again, unless `auto_replay_nacks` is false."""
        self.settle(dict.fromkeys(range(len(self)), error))

    def settle(self, failures: Mapping[int, object], up_to: int | None = None) -> None:
        """Reject the messages at these indexes, each with its error, and acknowledge the others.

        Slow work can report its progress: `up_to` settles only those of the engine's own batches that lie within the
        first so many messages. Each later call must repeat the failures so far.
        """
        for index in failures:
            if not 0 <= index < len(self):
                raise IndexError(f"no message {index} in a batch of {len(self)}")
        rejections = [(int(index), f"{error}", isinstance(error, Transient)) for index, error in failures.items()]
        self._settle(rejections, len(self) if up_to is None else up_to)


def encode(messages: Iterable[Any], columns: Columns | None, typed: bool) -> tuple[list[Any], dict[str, list[Any]]]:
    """Return messages and columns of metadata in the form that the engine reads."""
    if isinstance(messages, str | bytes | Mapping):
        raise TypeError(f"expected a list of messages, got a single {type(messages).__name__}")
    described = _describe_all(list(messages), typed)
    reduced = {key: [frames.typed(item, key) for item in column] for key, column in (columns or {}).items()}
    for key, column in reduced.items():
        if len(column) != len(described):
            raise ValueError(f"column {key!r} has {len(column)} values for {len(described)} messages")
    return described, reduced


def _describe_all(messages: list[Any], typed: bool) -> list[Any]:
    if not typed and set(map(type, messages)) == {dict}:
        with suppress(Exception):  # The careful encoder then says where the fault is.
            return list(map(fast_encode, messages))
    content = _typed_content if typed else to_content
    return [_describe(item, typed) if isinstance(item, Message) else content(item) for item in messages]


def _describe(message: Message, typed: bool) -> tuple[Any, ...]:
    (content, metadata, error), item = describe(message, structured=typed), pristine_item(message)
    if typed and item is None and isinstance(message.value, str):
        content = _typed_content(message.value)
    elif type(item) is tuple and len(item) == 2:
        content = item[1]  # An Avro string comes with its content, which is the text itself and not its JSON.
    if None in metadata.values():  # The message is new to the engine, so there is nothing to remove.
        metadata = {key: frames.NULL if value is None else value for key, value in metadata.items()}
    return content, metadata, error


def _typed_content(value: Any) -> Any:
    return to_content(value) if isinstance(value, bytes | bytearray | memoryview) else (frames.typed(value),)
