"""A signal handler that the running pipelines share."""

import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


class SharedHandler(ABC):
    """Holds the `stop` of each running pipeline."""

    def __init__(self) -> None:
        self.stops: list[Callable[[], None]] = []

    @abstractmethod
    def __call__(self, number: int, frame: FrameType | None) -> None: ...

    @contextmanager
    def installed(
        self, number: int, stop: Callable[[], None], previous: Callable[[int, FrameType | None], object] | int
    ) -> Iterator[None]:
        """Handle the signal during the block. The last pipeline restores `previous`, unless another handler was set."""
        self.stops.append(stop)
        signal.signal(number, self)
        try:
            yield
        finally:
            self.stops.remove(stop)
            if not self.stops and signal.getsignal(number) is self:
                signal.signal(number, previous)
