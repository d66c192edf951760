"""Messages as they cross the link."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rp_connect._message import Message


class Batch:
    """Messages from the engine. The views other than `messages` build no `Message`, and are faster."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __len__(self) -> int:
        raise NotImplementedError

    @property
    def payloads(self) -> list[Any]:
        """Each message as the engine holds it: `bytes`, or a typed value if a processor left one (Avro, Bloblang)."""
        raise NotImplementedError

    @property
    def values(self) -> list[Any]:
        """Each message as `this` would be. Content that is not JSON raises `ValueError`."""
        raise NotImplementedError

    @property
    def errors(self) -> dict[int, str]:
        """The error of each message that a processor flagged, by index."""
        raise NotImplementedError

    @property
    def messages(self) -> list[Message]:
        """Each message, with its metadata and error."""
        raise NotImplementedError

    def column(self, key: str) -> list[Any]:
        """Return one metadata key's value for each message, `None` where it is unset."""
        raise NotImplementedError


class InputBatch(Batch):
    """A batch that awaits its outcome. Only the first `ack`, `nack` or `settle` counts."""

    def __init__(self, frame: Any, settle: Callable[[list[tuple[int, str]]], None]) -> None:
        super().__init__(frame)
        self._settle = settle

    def ack(self) -> None:
        """Acknowledge every message."""
        self._settle([])

    def nack(self, error: object) -> None:
        """Reject every message. Most inputs then give them again, unless `auto_replay_nacks` is false."""
        self.settle(dict.fromkeys(range(len(self)), error))

    def settle(self, failures: Mapping[int, object]) -> None:
        """Reject the messages at these indexes, each with its error, and acknowledge the others."""
        for index in failures:
            if not 0 <= index < len(self):
                raise IndexError(f"no message {index} in a batch of {len(self)}")
        self._settle([(index, str(error)) for index, error in failures.items()])


def encode(messages: Sequence[Any], columns: Mapping[str, Sequence[Any]] | None, typed: bool) -> Any:
    """Return messages in the form that the engine reads."""
    raise NotImplementedError
