"""Carries an input's messages to Go, several at a time, yet promptly when the source blocks."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

_SWEEP_DELAY = 0.001
MAX_BYTES = 1 << 20


def size_of(description: Any) -> int:
    """Return the bytes that a message counts for. A live object's are unknown, so few of those are gathered."""
    content = description[0] if type(description) is tuple else description
    return len(content) if type(content) is bytes else MAX_BYTES // 8


class Outbox:
    """The source's thread appends to ``pending``, and calls `send` when that is full or `attend` when asked to.

    A sweeping thread sends what is left there, so a message never waits for the source's next one.
    """

    def __init__(self, emit: Callable[[list[Any]], int], size: int) -> None:
        """``emit`` waits for the pipeline to have room, and returns how many messages to gather next."""
        self.pending: list[Any] = []
        self.size = size
        self.needs_attention = True
        self._emit = emit
        self._lock = threading.Lock()
        self._sweep_due = threading.Event()
        self._closed = False
        threading.Thread(target=self._sweep, name="rp-connect sweeper", daemon=True).start()

    def attend(self) -> None:
        self.needs_attention = False
        self._sweep_due.set()

    def send(self) -> None:
        with self._lock:
            if chunk := self.pending[:]:
                del self.pending[: len(chunk)]
                self.size = self._emit(chunk)

    def close(self) -> None:
        self._closed = True
        self._sweep_due.set()

    def _sweep(self) -> None:
        while self._sweep_due.wait() and not self._closed:
            time.sleep(_SWEEP_DELAY)
            self._sweep_due.clear()
            self.needs_attention = True  # First, so that a message which this sweep misses asks for another.
            if self._closed:
                return
            self.send()
