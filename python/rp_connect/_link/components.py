"""The three kinds of open component."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Future
from functools import partial
from typing import Any, Self

from rp_connect._link.batch import Columns, InputBatch, ProcessedBatch, encode
from rp_connect._link.child import GRACE, Child
from rp_connect._link.errors import EndOfInput, EngineExited, LinkError
from rp_connect._message import Message


class _Component:
    def __init__(self, child: Child, handle: int) -> None:
        self._child = child
        self._handle = handle

    def close(self, grace: float = GRACE) -> None:
        """Give work in flight `grace` seconds, fail the rest, and wait for the component to close.

        Closing twice, or after the link, is harmless.
        """
        try:
            self._child.call("close", self._handle, float(grace)).result()
        except EngineExited:
            if not self._child.closed:
                raise

    def abandon(self) -> None:
        """Fail the work in flight and close, without waiting for either."""
        with contextlib.suppress(EngineExited):
            self._child.notify("close", self._handle, 0.0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Connected(_Component):
    def connection_error(self) -> str | None:
        """Return why the component is not connected, or `None` if it is."""
        try:
            self._child.call("status", self._handle).result()
        except LinkError as failure:
            return str(failure)
        return None

    @property
    def connected(self) -> bool:
        """Whether the component is connected now."""
        return self.connection_error() is None


class Input(_Connected):
    """Gives batches in order, each of whatever has arrived. Any number may await acknowledgement.

    Iterating reads to the end. Most inputs end only once all that they gave is acknowledged. `close` passes on the
    outcomes given so far, and abandons the rest as a crash would, so a broker delivers those again.
    """

    def __init__(self, child: Child, handle: int) -> None:
        super().__init__(child, handle)
        self.gathers = True
        """Whether a batch may await its outcome until more have come. If so, a broker's input reads on past it."""
        self._lock = threading.Lock()
        self._wakers: set[Callable[[], object]] = set()
        self._next = self._request()

    def read(self, timeout: float | None = None) -> InputBatch | None:
        """Return the next batch, or `None` after `timeout` seconds. Raise `EndOfInput` at the end, or once closed."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while (batch := self._take()) is None:
            if not futures.wait([self._next], None if deadline is None else deadline - time.monotonic()).done:
                return None
        return batch

    async def read_async(self, timeout: float | None = None) -> InputBatch | None:
        """As `read`. Cancelling it loses nothing."""
        import asyncio  # It is slow to import, and already loaded if this runs.

        arrived = asyncio.Event()
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, arrived.set)
        self._wakers.add(wake)
        try:
            async with asyncio.timeout(timeout):
                while (batch := self._take()) is None:
                    await arrived.wait()
                    arrived.clear()
                return batch
        except TimeoutError:
            return None
        finally:
            self._wakers.discard(wake)

    def drain(self) -> None:
        """Have a queue's input fetch no more, so that reading ends once it has given what it has fetched."""
        self._child.notify("drain", self._handle)

    def __iter__(self) -> Iterator[InputBatch]:
        try:
            while True:
                if (batch := self.read()) is not None:
                    yield batch
        except EndOfInput:
            return

    def _request(self) -> Future[Any]:
        request = self._child.call("read", self._handle, self.gathers)
        request.add_done_callback(partial(_wake, self._wakers))
        return request

    def _take(self) -> InputBatch | None:
        with self._lock:
            if not self._next.done():
                return None
            reply = self._next.result()
            if reply is None:
                raise EndOfInput
            # The engine prepares the next batch while the caller works on this one.
            self._next = self._request()
        number, frame = reply
        return InputBatch(frame, self._child.notify, self._handle, number)


class Processor(_Component):
    """Runs the engine's processors. A message that fails is returned with its `error` set."""

    def __init__(self, child: Child, handle: int, typed: bool) -> None:
        super().__init__(child, handle)
        self._typed = typed

    def submit(
        self, messages: Iterable[Any], *, columns: Columns | None = None, singly: bool = False
    ) -> Future[ProcessedBatch]:
        """Queue `messages` as one batch, or `singly` as a batch each, without waiting. Batches run in order.

        The other arguments are as for an output.
        """
        encoded = encode(messages, columns, self._typed)
        return self._child.call("process", self._handle, *encoded, singly, convert=ProcessedBatch)

    def process(self, messages: Iterable[Any], *, columns: Columns | None = None) -> list[Message]:
        """Return what `messages` become."""
        return self.submit(messages, columns=columns).result().messages


class Output(_Connected):
    """Delivers batches."""

    def __init__(self, child: Child, handle: int, typed: bool) -> None:
        super().__init__(child, handle)
        self._typed = typed

    def submit(self, messages: Iterable[Any], *, columns: Columns | None = None) -> Future[None]:
        """Queue `messages` as one batch, without waiting. The future ends on delivery, or with a `WriteError`.

        Each is a `Message` or a bare value. `columns` adds metadata without `Message`s: a key, and its value for each
        message, where `None` leaves it unset. A value that cannot be encoded raises here, and nothing is sent.

        The output gets batches in the order of the calls, and keeps it if its `max_in_flight` is 1. The caller
        bounds how many are pending; past 16,384 a write fails.
        """
        return self._child.call("write", self._handle, *encode(messages, columns, self._typed))

    def submit_described(self, messages: list[Any]) -> Future[None]:
        """As `submit`, for messages already in the form that `rp_connect._runtime.frames` gives for Go."""
        return self._child.call("write", self._handle, messages)

    def write(self, messages: Iterable[Any], *, columns: Columns | None = None, timeout: float | None = None) -> None:
        """Submit and wait. After a `TimeoutError` the messages may still be delivered."""
        self.submit(messages, columns=columns).result(timeout)


def _wake(wakers: set[Callable[[], object]], _: object) -> None:
    for wake in wakers.copy():
        with contextlib.suppress(RuntimeError):  # Its loop has closed.
            wake()
