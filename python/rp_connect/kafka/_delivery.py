"""The records of one `produce` call, from being taken to being confirmed."""

import itertools
import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from rp_connect._link import LinkError, Output, WriteError

Pair = tuple[Any, Any]

_MAX_PENDING_CHUNKS = 4


class ProduceError(RuntimeError):
    """Some records are not confirmed as stored, though one that timed out may have been.

    `unconfirmed` maps the index of each to its `(key, value)`, and `causes` to why. An iterator keeps the records that
    `produce` had not yet taken from it.
    """

    def __init__(self, message: str, unconfirmed: dict[int, Pair], causes: dict[int, str]) -> None:
        super().__init__(message)
        self.unconfirmed = unconfirmed
        self.causes = causes

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.unconfirmed, self.causes)


class Delivery:
    """Sends what its caller appends to `buffer`, in order. Whenever the last pending write ends, it sends the rest.

    So a slow iterator's records never wait for a chunk to fill, and a fast one's travel together.
    """

    def __init__(self, output: Output, timeout: float | None) -> None:
        self.output = output
        self.buffer: list[tuple[Pair, Any]] = []
        """Each record, with its description for the link."""
        self.idle = True
        self.failed = False
        self.timed_out = False
        self._timeout = timeout
        self._lock = threading.RLock()
        self._pending: deque[tuple[int, tuple[Pair, ...], Future[None]]] = deque()
        self._taken = 0
        self._unconfirmed: dict[int, Pair] = {}
        self._causes: dict[int, str] = {}

    def send(self) -> None:
        """Send the buffer. The link's thread calls this too."""
        with self._lock:
            chunk = self.buffer[:]
            if not chunk or self.failed:
                return
            del self.buffer[: len(chunk)]
            records, described = zip(*chunk, strict=True)
            self.idle = False
            write = self.output.submit_described(list(described))
            self._pending.append((self._taken, records, write))
            self._taken += len(records)
            write.add_done_callback(self._on_written)

    def make_room(self) -> None:
        """Wait until few enough writes are pending."""
        self._wait(_MAX_PENDING_CHUNKS)

    def flush(self) -> None:
        """Send the buffer, and wait for every outcome."""
        self.send()
        self._wait(0)

    def error(self, topic: str, unsent: Iterable[Pair]) -> ProduceError:
        """Return the error for a failed delivery, once flushed. `unsent` are the records that were never buffered."""
        for index, record in enumerate(itertools.chain((record for record, _ in self.buffer), unsent), self._taken):
            self._unconfirmed[index], self._causes[index] = record, "not sent, after an earlier failure"
        first, cause = next(iter(self._causes.items()))
        indexes = _ranges(list(self._causes))
        message = f"unconfirmed records for topic {topic}: {indexes}. Record {first}: {cause}"
        return ProduceError(message, self._unconfirmed, self._causes)

    def _on_written(self, write: Future[None]) -> None:
        with self._lock:
            if write.exception() is not None:
                self.failed = True
            if not self._pending or self._pending[-1][2] is write:
                self.idle = True
                self.send()

    def _wait(self, leave: int) -> None:
        while len(self._pending) > leave:
            first, records, write = self._pending[0]
            failures = self._failures(write, len(records))
            with self._lock:
                self._pending.popleft()
                self.failed = self.failed or bool(failures)
            for index, cause in failures.items():
                self._unconfirmed[first + index], self._causes[first + index] = records[index], cause

    def _failures(self, write: Future[None], count: int) -> dict[int, str]:
        try:
            write.result(0 if self.timed_out else self._timeout)
        except WriteError as error:
            return error.failures
        except LinkError as error:
            cause = str(error)
        except TimeoutError:
            self.timed_out = True
            cause = f"not confirmed within {self._timeout:g} s"
            if reason := self.output.connection_error():
                cause += f": {reason}"
        else:
            return {}
        return dict.fromkeys(range(count), cause)


def _ranges(indexes: list[int], most: int = 10) -> str:
    """Write rising numbers like "0-3, 7"."""
    runs = [[index for _, index in run] for _, run in itertools.groupby(enumerate(indexes), lambda at: at[1] - at[0])]
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:most]]
    return ", ".join(texts) + (f" and more, {len(indexes)} in all" if len(runs) > most else "")
