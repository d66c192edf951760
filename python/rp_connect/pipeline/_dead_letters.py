"""Keeping the records that failed."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from rp_connect.pipeline._errors import ConfigurationError, fields_hint, require_count
from rp_connect.pipeline._files.compression import compression_of

Entry = dict[str, Any]

logger = logging.getLogger("rp_connect.pipeline")

_BLOCK_BYTES = 1 << 18


def dead_letter(record: Any, error: BaseException | str, stage_name: str) -> Entry:
    """Return the entry for a record that failed."""
    return {
        "record": record,
        "error": f"{error}{fields_hint(error, record)}",
        "error_type": type(error).__name__,
        "stage": stage_name,
        "timestamp": time.time(),
    }


class DeadLetterQueue:
    """Failed records, oldest first, each a dict of `record`, `error`, `error_type`, `stage` and `timestamp`.

    Past `max_size` the oldest leaves memory: to `persist_path` if there is one, and otherwise with a warning.
    """

    def __init__(self, max_size: int | None = 10_000, persist_path: str | os.PathLike[str] | None = None) -> None:
        if max_size is not None:
            require_count(max_size=max_size)
        self.max_size = max_size
        self.persist_path = None if persist_path is None else Path(persist_path).expanduser()
        if self.persist_path:
            compression_of(self.persist_path)
        self._entries: deque[Entry] = deque()
        self._persisted = 0  # How many of the oldest entries are in the file already.
        self._dropped = 0

    def add(self, record: Any, error: BaseException | str, stage_name: str = "") -> None:
        """Keep a record, and why it failed."""
        self._entries.append(dead_letter(record, error, stage_name))
        if self.max_size is None or len(self._entries) <= self.max_size:
            return
        if self._persisted:
            self._persisted -= 1
        elif self.persist_path:
            _append(self.persist_path, [self._entries[0]])
        else:
            self._dropped += 1
            if self._dropped.bit_count() == 1:  # Ever less often.
                logger.warning(
                    "the dead letter queue is full at %d, and has dropped its %d oldest: give it a persist_path",
                    *(self.max_size, self._dropped),
                )
        self._entries.popleft()

    @property
    def items(self) -> list[Entry]:
        """The entries in memory."""
        return list(self._entries)

    @property
    def size(self) -> int:
        """How many entries are in memory."""
        return len(self._entries)

    def clear(self) -> None:
        """Forget the entries in memory."""
        self._entries.clear()
        self._persisted = 0

    async def persist(self) -> None:
        """Append the entries that are not yet there to `persist_path`, as JSON Lines, in gzip if it is a `.gz`."""
        if self.persist_path is None:
            raise ConfigurationError("this DeadLetterQueue has no persist_path")
        _append(self.persist_path, islice(self._entries, self._persisted, None))
        self._persisted = len(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries)

    def __getitem__(self, index: int | slice) -> Any:
        return self.items[index] if isinstance(index, slice) else self._entries[index]

    def __repr__(self) -> str:
        return f"<DeadLetterQueue of {len(self)}>"


def _append(path: Path, entries: Iterable[Entry]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    form, ending = compression_of(path)(), b""
    with path.open("ab") as file:
        if path.is_file() and file.tell():
            form.require_form(path)
        try:
            for lines in _blocks(entries):
                body, ending = form.pack(lines, b"")
                file.write(body)
        finally:
            file.write(ending)


def _blocks(entries: Iterable[Entry]) -> Iterator[bytes]:
    """Yield JSON Lines, many at a time, since gzip gains little on one."""
    from rp_connect.pipeline._json import to_json

    lines = bytearray()
    for entry in entries:
        try:
            lines += to_json(entry)
        except (TypeError, ValueError):
            lines += to_json(entry | {"record": repr(entry["record"])})
        lines += b"\n"
        if len(lines) >= _BLOCK_BYTES:
            yield bytes(lines)
            lines.clear()
    yield bytes(lines)
