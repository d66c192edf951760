"""The thread of an input's code. It runs the script, reads the source, and then stays for `ack` and `close`."""

from __future__ import annotations

import queue
import re
import threading
import time
from collections.abc import Callable
from typing import Any

from rp_connect._runtime import isolation
from rp_connect._runtime.host import Host


class Stopped(BaseException):
    """Raised in a blocked source when its input has closed."""


def needs_own_thread(error: BaseException) -> bool:
    """Whether an object refused to be used from another thread, as those of sqlite3, Django and greenlet do."""
    return re.search(r"\b(same|different|another) thread", str(error)) is not None


class SourceThread:
    """Does jobs in turn. Only one other thread, the worker's, gives it any."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._idle = threading.Event()
        self._idle.set()
        self._may_interrupt = False
        self._interrupting = threading.Lock()
        self._thread = threading.Thread(target=self._serve, name="rp-connect source", daemon=True)
        self._thread.start()

    def call(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Run a function on the thread, after its other jobs, and raise what it raises."""
        results: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

        def job() -> None:
            try:
                function(*arguments)
            except BaseException as error:
                results.put(error)
            else:
                results.put(None)

        self._jobs.put(job)
        if (error := results.get()) is not None:
            raise error

    def begin(self, read: Callable[[], None], afterwards: Callable[[], None]) -> None:
        """Start the one job that may never end, and which can be interrupted."""

        def job() -> None:
            try:
                self._may_interrupt = True
                read()
                with self._interrupting:
                    self._may_interrupt = False
                time.sleep(0)  # An interruption that is on its way lands here, and not in a later job.
            except Stopped:
                self._may_interrupt = False
            self._idle.set()
            afterwards()

        self._idle.clear()
        self._jobs.put(job)

    def is_idle(self, patience: float = 0) -> bool:
        """Whether the reading is over, or is within some seconds."""
        return self._idle.wait(patience)

    def interrupt(self) -> None:
        """End the reading as soon as the source next runs Python code."""
        with self._interrupting:
            if not self._may_interrupt:
                return
            self._may_interrupt = False
            if isolation.mode == "process":
                from ctypes import c_ulong, py_object, pythonapi

                pythonapi.PyThreadState_SetAsyncExc(c_ulong(self._thread.ident or 0), py_object(Stopped))
            else:
                self._host.ask("interrupt", self._thread.ident, id(Stopped))

    def close(self) -> None:
        """End the thread after its jobs, and wait for that unless the source is blocked."""
        self._jobs.put(None)
        if self.is_idle():
            self._thread.join()
        elif isolation.mode != "process":  # A child is about to exit.
            self.interrupt()

    def _serve(self) -> None:
        self._host.enter()
        for job in iter(self._jobs.get, None):
            job()
