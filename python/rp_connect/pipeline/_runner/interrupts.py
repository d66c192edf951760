"""Ctrl-C: the first drains the pipelines that are running, and the second abandons them."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from rp_connect.pipeline._runner.signals import SharedHandler


class _Handler(SharedHandler):
    """Stands in for the program's SIGINT handler while any pipeline runs."""

    def __init__(self, previous: Callable[[int, FrameType | None], object]) -> None:
        super().__init__()
        self.previous = previous
        self.presses = 0

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.presses += 1
        if self.presses > 1:
            self.previous(number, frame)
            return
        for stop in self.stops:
            stop()
        if sys.stderr is not None and sys.stderr.isatty():
            with open(2, "w", closefd=False) as terminal:  # sys.stderr may be in the middle of a write.
                terminal.write("\nFinishing the records in hand. Press Ctrl-C again to abandon them.\n")


@contextmanager
def draining_on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` on Ctrl-C, and put off the program's own handler (`KeyboardInterrupt`) until the block has ended."""
    current = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(current):
        yield
        return
    handler = current if isinstance(current, _Handler) else _Handler(current)
    with handler.installed(signal.SIGINT, stop, handler.previous):
        yield
    if handler.presses == 1 and not handler.stops:
        handler.previous(signal.SIGINT, None)
