"""Where `print` goes."""

from __future__ import annotations

import io
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from rp_connect._runtime import host
from rp_connect._runtime.redaction import redact_bytes

_STDOUT, _STDERR = 1, 2
_MAX_PART_LINE = 1 << 20
_FROM_STDOUT = "_rp_from_stdout"


class _Lines(io.BufferedIOBase):
    """Writes each thread's output in whole lines, as soon as they are complete."""

    def __init__(self, choose_descriptor: Callable[[], int]) -> None:
        self._choose_descriptor = choose_descriptor
        self._parts: dict[tuple[int, int], bytes] = {}
        self._lock = threading.RLock()

    def fileno(self) -> int:
        return self._choose_descriptor()

    @property
    def name(self) -> str:
        return "<stdout>" if self.fileno() == _STDOUT else "<stderr>"

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return os.isatty(self.fileno())

    def write(self, data: Any) -> int:
        key = (self._choose_descriptor(), threading.get_ident())
        text = self._parts.pop(key, b"") + bytes(data)
        end = len(text) if len(text) > _MAX_PART_LINE else text.rfind(b"\n") + 1
        if end < len(text):
            self._parts[key] = text[end:]
        if end:
            self._send(key[0], text[:end])
        return len(data)

    def flush(self) -> None:
        descriptor = self._choose_descriptor()
        self._send(descriptor, self._parts.pop((descriptor, threading.get_ident()), b""))

    def flush_every_thread(self) -> None:
        while self._parts:
            (descriptor, _), text = self._parts.popitem()
            self._send(descriptor, text)

    def close(self) -> None:
        """Stay open: other components write here too."""

    def _send(self, descriptor: int, text: bytes) -> None:
        if descriptor == _STDERR:
            text = redact_bytes(text)
        # Only a write that a pipe may split needs the lock, but then every write must wait for it.
        lock = self._lock if descriptor == _STDERR else _stdout_lock
        try:  # On 3.14, a time-out that lands as `with` takes a lock leaves it taken.
            lock.acquire()
            while text:
                text = text[os.write(descriptor, text) :]
        except ConnectionError as error:
            vars(error)[_FROM_STDOUT] = descriptor == _STDOUT
            raise
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:
                pass


def _descriptor_for_print() -> int:
    found = host.find()
    return _STDOUT if found and found.prints_to_stdout else _STDERR


_stdout_lock = threading.RLock()
_streams = (_Lines(_descriptor_for_print), _Lines(lambda: _STDERR))


class _Text(io.TextIOWrapper):
    """Hands each write straight to `_Lines`. TextIOWrapper's own buffer would mix the text of threads."""

    def write(self, text: str) -> int:
        self.buffer.write(str.encode(text, self.encoding, self.errors or "strict"))
        return len(text)


def install() -> None:
    sys.stdout = _Text(_streams[0], sys.stdout.encoding, sys.stdout.errors)
    sys.stderr = _Text(_streams[1], sys.stderr.encoding, sys.stderr.errors)


def is_broken_stdout(error: BaseException) -> bool:
    """Whether an exception says that standard output has lost its reader. A socket raises the same classes."""
    return isinstance(error, ConnectionError) and bool(vars(error).get(_FROM_STDOUT))


def flush() -> None:
    """Write what is left of unfinished lines."""
    for stream in _streams:
        stream.flush_every_thread()
