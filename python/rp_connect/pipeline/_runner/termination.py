"""SIGTERM: pipelines that read from a broker drain, and the signal then ends the program as it would have at once."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from rp_connect.pipeline._runner.signals import SharedHandler

_DRAIN_SECONDS = 20


class _Handler(SharedHandler):
    def __init__(self) -> None:
        super().__init__()
        self.was_called = False
        self._pid = os.getpid()

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.was_called = True
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if os.getpid() != self._pid:  # A forked child has the handler, but none of the pipelines.
            _terminate()
        for stop in self.stops:
            stop()
        deadline = threading.Timer(_DRAIN_SECONDS, _terminate)
        deadline.daemon = True
        deadline.start()


def _terminate() -> None:
    os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def draining_on_termination(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on SIGTERM, and put off the end until the block has ended. A program's own handler is left alone."""
    current = signal.getsignal(signal.SIGTERM)
    is_ours = current is signal.SIG_DFL or isinstance(current, _Handler)
    if threading.current_thread() is not threading.main_thread() or not is_ours:
        yield
        return
    handler = current if isinstance(current, _Handler) else _Handler()
    with handler.installed(signal.SIGTERM, stop, signal.SIG_DFL):
        yield
    if handler.was_called and not handler.stops:
        _terminate()
