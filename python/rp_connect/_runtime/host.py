"""Calls from Python to the engine: logs, caches, metrics and an input's messages."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from rp_connect._runtime.frames import dumps, loads
from rp_connect._runtime.redaction import redact

Transport = Callable[[bytes, bool], bytes]
"""Sends a frame to the host, and returns its reply if asked to wait for one."""

SCRIPT_LOGGER = "rp_connect.script"
"""The name of a script's ``log``."""

_MAX_HELD_MEASURES = 4096

_transport: Transport | None = None
_current: ContextVar[Host | None] = ContextVar("rp_connect.host", default=None)
open_hosts: list[Host] = []


class Host:
    """The engine, as one worker of one component sees it."""

    def __init__(self, worker_id: int, *, prints_to_stdout: bool = False) -> None:
        self.worker_id = worker_id
        self.prints_to_stdout = prints_to_stdout
        self.holds_measures = False
        """While true, metrics wait for `send_measures`, so that a frame's worth cross together."""
        self.measures: deque[tuple[tuple[str, ...], float]] = deque()

    def enter(self) -> None:
        """Make this the host of the code that now runs on this thread, and of its tasks and threads."""
        if _current.get() is not self:
            _current.set(self)

    def ask(self, operation: str, *arguments: Any) -> Any:
        if _transport is None:
            raise RuntimeError("the engine cannot be reached from a forked process")
        value, error = loads(_transport(dumps((self.worker_id, operation, *arguments)), True))
        if error is not None:
            raise RuntimeError(error)
        return value

    def tell(self, operation: str, *arguments: Any) -> None:
        if _transport is not None:
            _transport(dumps((self.worker_id, operation, *arguments)), False)

    def log(self, level: str, text: str) -> None:
        if _transport is None:
            os.write(2, f"{redact(text)}\n".encode(errors="backslashreplace"))
        self.tell("log", level, text)

    def measure(self, series: tuple[str, ...], value: float) -> None:
        self.measures.append((series, value))
        if not self.holds_measures or len(self.measures) > _MAX_HELD_MEASURES:
            self.send_measures()

    def send_measures(self) -> None:
        by_series: dict[tuple[str, ...], list[float]] = {}
        try:
            while True:
                series, value = self.measures.popleft()
                by_series.setdefault(series, []).append(value)
        except IndexError:
            pass
        for series, values in by_series.items():
            self.tell("measure", series, [sum(values)] if series[0] == "counter" else values)


def find() -> Host | None:
    """Return the host of the running code. A thread that outlives its component gets the newest one's."""
    host = _current.get() or getattr(threading.current_thread(), "_rp_host", None)
    if host in open_hosts:
        return host
    return open_hosts[-1] if open_hosts else None


def current() -> Host:
    """Return the host for a cache call."""
    host = find()
    if host is None:
        raise RuntimeError(
            "a cache belongs to the engine, and no `python` component is running this code. From a test, use "
            "rp_connect.testing.run_config, or run_processor(..., resources={'cache_resources': [...]})"
        )
    return host


def measure(series: tuple[str, ...], value: float) -> None:
    """Record a value. With no engine, as when a test calls a function, there is nowhere for it to go."""
    if host := find():
        host.measure(series, value)


def connect(transport: Transport) -> None:
    global _transport
    _transport = transport
    os.register_at_fork(after_in_child=_disconnect)

    start = threading.Thread.start

    def start_with_host(thread: threading.Thread) -> None:
        thread._rp_host = find()  # type: ignore[attr-defined]
        start(thread)

    # Threads do not inherit context variables, yet their logs and prints belong to the component that started them.
    threading.Thread.start = start_with_host  # type: ignore[method-assign, assignment]


def _disconnect() -> None:
    global _transport
    _transport = None
