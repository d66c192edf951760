"""What enforces `timeout`."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from rp_connect._runtime import isolation
from rp_connect._runtime.host import Host

_REPEAT = 0.05


class Interrupted(BaseException):
    """Raised in a worker's thread from outside. It is no Exception, so that `except Exception` lets it by."""

    def __init__(self, text: str = "the code ran past `timeout`") -> None:
        super().__init__(text)


Interrupted.__name__ = Interrupted.__qualname__ = "TimeoutError"
Interrupted.__module__ = "builtins"  # So that tracebacks show the bare name.


class Alarm:
    """Stops the code on the thread that made it, unless disarmed in time."""

    def arm(self, seconds: float) -> None:
        raise NotImplementedError

    def disarm(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.disarm()

    def limit(self, step: Callable[..., Any], seconds: float) -> Callable[..., Any]:
        """Return ``step`` with a time limit on each call."""

        def limited(*arguments: Any) -> Any:
            try:
                self.arm(seconds)
                return step(*arguments)
            finally:
                try:
                    self.disarm()
                except Interrupted:  # It landed as the call began, and would be repeated on the messages that follow.
                    self.disarm()

        return limited


class _FatalAlarm(Alarm):
    """In a child process. The kernel ends it whatever it is doing, and the host knows the signal."""

    def __init__(self) -> None:
        import signal

        self._set: Callable[[float], object] = lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)

    def arm(self, seconds: float) -> None:
        self._set(seconds)

    def disarm(self) -> None:
        self._set(0)


class _WatchedFatalAlarm(_FatalAlarm):
    """Holds even if the code takes the alarm signal. For other code the host sees to that, but it cannot tell how long
    async frames may wait on each other. Arming starts a thread, so it is too slow to do for each message."""

    def __init__(self) -> None:
        import faulthandler

        super().__init__()
        self._watchdog = faulthandler

    def arm(self, seconds: float) -> None:
        super().arm(seconds)
        self._watchdog.dump_traceback_later(seconds + 1, exit=True, file=2)

    def disarm(self) -> None:
        super().disarm()
        self._watchdog.cancel_dump_traceback_later()


class _InterruptingAlarm(Alarm):
    """In the host's process. A watching thread has the host raise an exception in the worker's.

    The two share flags and no lock: on 3.14, an exception that lands as `with` takes a lock leaves it taken.
    """

    def __init__(self, host: Host, seconds: float) -> None:
        self._host = host
        self._thread = threading.get_ident()
        self._deadline: float | None = None
        self._is_checking = self._fired = False
        self._closed = threading.Event()
        threading.Thread(target=self._watch, args=(seconds,), name="rp-connect timeout", daemon=True).start()

    def arm(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def disarm(self) -> None:
        while True:
            try:
                self._deadline = None
                while self._is_checking:  # It may have seen the deadline.
                    time.sleep(1e-5)
                if self._fired:  # Withdraw an exception that has not landed, or it would hit the next message.
                    self._host.ask("interrupt", self._thread, 0)
                    self._fired = False
                return
            except Interrupted:
                continue

    def close(self) -> None:
        self.disarm()
        self._closed.set()

    def _watch(self, seconds: float) -> None:
        wait = seconds
        while not self._closed.wait(wait):
            self._is_checking = True
            try:
                deadline = self._deadline
                wait = seconds if deadline is None else deadline - time.monotonic()
                if wait <= 0:
                    self._fired = True
                    self._host.ask("interrupt", self._thread, id(Interrupted))
                    wait = _REPEAT  # The code may catch it and go on.
            finally:
                self._is_checking = False


def make_alarm(host: Host, seconds: float, *, is_async: bool) -> Alarm:
    if isolation.mode != "process":
        return _InterruptingAlarm(host, seconds)
    return _WatchedFatalAlarm() if is_async else _FatalAlarm()
