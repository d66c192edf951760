"""An output's worker: it runs `connect`, and says what kind of failure each exception is.

Go decides what follows: when to connect again (internal/worker/reconnect.go), and when to write a batch in halves
(output/halves.go).
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from rp_connect._runtime import errors, isolation, stdio
from rp_connect._runtime.alarm import Interrupted
from rp_connect._runtime.connection_errors import ConnectionErrors
from rp_connect._runtime.rejections import Kind, Rejection
from rp_connect._runtime.runner import Runner
from rp_connect._runtime.spec import Spec

_ADVICE = (
    "this output keeps getting connection errors, and has no way to connect again: if it opens a connection in `init`, "
    "move that code to the `connect` field, or in a class to a `connect()` method, which runs again after each one"
)
_SECONDS_BETWEEN_ADVICE = 60


class OutputRunner(Runner):
    def __init__(self, worker_id: int, spec: Spec) -> None:
        super().__init__(worker_id, spec)
        self._connect_code = self.namespace.compile("connect")
        self._connection_errors = ConnectionErrors(spec.reconnect_on)
        self._advice_due: float | None = None
        self.connect_steps: list[Callable[[], Any]] = []
        """The `connect` field and a class's `connect()`, if there are any. Each may give an awaitable."""

    def open(self) -> dict[str, Any]:
        facts = super().open()
        if self.spec.connect:
            self.connect_steps.append(lambda: self.namespace.run(self._connect_code))
        if callable(self.handler.connect):
            self.connect_steps.append(self.handler.connect)
        if self.connect_steps:
            self.is_disconnected, self._is_open = True, False  # Until it has connected, `close` has nothing to close.
        return facts | {"connects": bool(self.connect_steps)}

    def connect(self) -> Rejection | None:
        """Connect, unless that has been done since the last connection error. `AsyncRunner` does it for async code."""
        if not self.is_disconnected:
            return None
        call = self.alarm.limit(self.call, self.spec.timeout) if self.alarm else self.call
        try:
            for step in self.connect_steps:
                call(step)
        except BaseException as error:
            return self.fail_to_connect(error)
        self.mark_connected()
        return None

    def mark_connected(self) -> None:
        if self._is_open:
            self.host.log("info", "Connected again")
        self.is_disconnected, self._is_open = False, True

    def fail_to_connect(self, error: BaseException) -> Rejection:
        """Whatever `connect` raises, no message is at fault."""
        return "broken_stdout" if stdio.is_broken_stdout(error) else "disconnected", self.report(error)

    def fail(self, error: BaseException, size: int = 1) -> Rejection:
        kind = self._kind_of(error)
        if kind == "raised" and size > 1 and not isolation.is_fork:
            return kind, errors.describe(error)  # The traceback is logged once the halves have found the message.
        text = self.report(error)
        if kind == "disconnected":
            if self.connect_steps:
                self.is_disconnected = True
            else:
                self._advise_connect()
        return kind, text

    def _kind_of(self, error: BaseException) -> Kind:
        if isinstance(error, Interrupted):
            return "aborted"
        if stdio.is_broken_stdout(error):
            return "broken_stdout"
        if isinstance(error, BaseExceptionGroup):  # As from an asyncio.TaskGroup.
            kinds = set(map(self._kind_of, error.exceptions))
            for kind in ("broken_stdout", "disconnected"):
                if kind in kinds:
                    return kind
        return "disconnected" if self._connection_errors.include(error) else "raised"

    def _advise_connect(self) -> None:
        now = time.monotonic()
        if self._advice_due is None:  # One error proves nothing, since some clients connect again by themselves.
            self._advice_due = now
        elif now >= self._advice_due:
            self._advice_due = now + _SECONDS_BETWEEN_ADVICE
            self.host.log("warn", _ADVICE)

    def release(self) -> None:
        self.connect_steps.clear()  # They hold a class's instance.
        super().release()
