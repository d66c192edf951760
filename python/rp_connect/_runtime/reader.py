"""An input's worker.

The user's code runs on a thread of its own, since it may block for ever. The worker's thread stays free for Go's
calls. It leaves `ack`, `nack` and `close` to the source's thread, unless that is blocked.
"""

from __future__ import annotations

import reprlib
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from types import GeneratorType
from typing import Any

from rp_connect._runtime import loading, values
from rp_connect._runtime.errors import StartError
from rp_connect._runtime.ledger import Ledger
from rp_connect._runtime.outbox import MAX_BYTES, Outbox, size_of
from rp_connect._runtime.results import Results
from rp_connect._runtime.sources import Source, needs_loop
from rp_connect._runtime.spec import Spec
from rp_connect._runtime.worker import Worker

_SETTLE_PATIENCE = 0.005
_STOP_PATIENCE = 1.0


class Reader(Worker):
    def __init__(self, worker_id: int, spec: Spec) -> None:
        super().__init__(worker_id, spec)
        self._code = self.namespace.compile("script")
        self._results = Results(spec)
        self._source: Source | None = None
        self._ledger: Ledger | None = None
        self._outbox = Outbox(lambda chunk: self.host.ask("emit", self.reply(chunk)), spec.batch_size)
        self._thread = threading.Thread(target=self._live, name="rp-connect source", daemon=True)
        self._found, self._started, self._stopping, self._ended, self._woken = (threading.Event() for _ in range(5))
        self._closing = self._thread_is_abandoned = False
        self._start_error: BaseException | None = None
        self._close_failure: str | None = None
        self._wake_loop: Callable[[], Any] = lambda: None

    def open(self) -> bool:
        """Run the script, and return whether the source wants to hear outcomes."""
        self._thread.start()
        self._found.wait()
        if self._start_error:
            raise self._start_error
        return self._ledger is not None

    def start(self) -> None:
        self._started.set()

    def settle(self, outcomes: list[tuple[int, str | None]]) -> None:
        assert self._ledger is not None
        self._ledger.caught_up.clear()
        self._ledger.outcomes.extend(outcomes)
        self._wake()
        if not (self.is_async or self._ended.is_set() or self._ledger.caught_up.wait(_SETTLE_PATIENCE)):
            self._ledger.settle(_call_off_loop, on_source_thread=False)

    def stop(self) -> None:
        """End the reading, after a short wait for a source that is in the middle of an item."""
        if not self._stopping.is_set():
            self._stopping.set()
            self._started.set()
            self._wake()
            if self._thread.is_alive():
                self._ended.wait(_STOP_PATIENCE)
            self._outbox.send()

    def close(self) -> str | None:
        self.stop()
        if self._ended.is_set():
            self._closing = True
            self._wake()
            self._thread.join()
        else:
            self._thread_is_abandoned = True
            self._close_here(_call_off_loop)
        return self._close_failure

    def _wake(self) -> None:
        self._outbox.needs_attention = True
        self._woken.set()
        self._wake_loop()

    def _close_here(self, call: Callable[..., Any]) -> None:
        self._close_failure = self.run_close_code(self._source and self._source.close, call)
        self._source = self._ledger = None
        self._outbox.close()
        self.release()

    def _live(self) -> None:
        """The life of the source's thread."""
        self.host.enter()
        try:
            self._find_source()
        except BaseException as error:
            self._start_error = error
        self._found.set()
        self._started.wait()
        if not self._stopping.is_set():
            self._read()
        self._ended.set()
        while not self._thread_is_abandoned:
            closing = self._closing
            if self._ledger:
                self._ledger.settle(self.call, on_source_thread=True)
            if closing:
                self._close_here(self.call)
                return
            self._woken.wait()
            self._woken.clear()

    def _find_source(self) -> None:
        spec, names = self.spec, self.namespace.names
        if spec.function:
            target, keywords = loading.load(spec.function, spec.folders), spec.args
        else:
            self.call(self.namespace.run, self._code)
            if spec.name not in names:
                own = [name for name in names if name[0] != "_" and name not in self.namespace.provided]
                raise StartError(
                    f"name: the script defines no {spec.name!r}; it defines: {', '.join(own) or 'nothing'}"
                )
            target, keywords = names[spec.name], {}
        self.is_async = needs_loop(target)
        self._source = source = self.call(Source, target, keywords, self.report, self._stopping.wait)
        self._ledger = Ledger(source, self.report) if source.ack or source.nack else None
        self._is_open = True

    def _read(self) -> None:
        assert self._source is not None
        items, failure = self._source.items, None
        try:
            if isinstance(items, AsyncIterator):
                self.loop.run_until_complete(self._read_async(items))
            else:
                self._read_sync(items)
        except BaseException as error:
            failure = None if self._thread_is_abandoned else self.report.always(error)
        self._outbox.send()
        self.host.tell("end", failure)

    def _read_sync(self, items: Iterator[Any]) -> None:
        outbox, pending, describe, ledger = self._outbox, self._outbox.pending, self._describe, self._ledger
        encoded_type = dict if self.spec.serializer == "bloblang" and not ledger else None
        encode = values.fast_encode
        bytes_left = MAX_BYTES
        for item in items:
            if type(item) is encoded_type:  # The commonest case, without the calls.
                try:
                    description = encode(item)
                except Exception:
                    description = describe(item)
            else:
                description = describe(item)
            if description is not None:
                pending.append(description)
                bytes_left -= len(description) if type(description) is bytes else size_of(description)
                if len(pending) >= outbox.size or bytes_left < 0:
                    item = description = None  # A large object is not kept while the source makes the next.
                    outbox.send()
                    bytes_left = MAX_BYTES
            if outbox.needs_attention:
                outbox.attend()
                if ledger:
                    ledger.settle(self.call, on_source_thread=True)
                if self._stopping.is_set():
                    if type(items) is GeneratorType:
                        items.close()
                    return

    async def _read_async(self, items: AsyncIterator[Any]) -> None:
        import asyncio

        woken, pump = asyncio.Event(), asyncio.create_task(self._pump(items))
        pump.add_done_callback(lambda _: woken.set())
        self._wake_loop = lambda: self.loop.call_soon_threadsafe(woken.set)
        try:
            while not pump.done():
                if self._stopping.is_set() and not pump.cancelling():
                    pump.cancel()
                if self._ledger:
                    await self._ledger.settle_on_loop()
                await woken.wait()
                woken.clear()
        finally:
            self._wake_loop = lambda: None
        if not (pump.cancelled() and self._stopping.is_set()):
            pump.result()

    async def _pump(self, items: AsyncIterator[Any]) -> None:
        import asyncio

        outbox, bytes_left = self._outbox, MAX_BYTES
        async for item in items:
            description = self._describe(item)
            if description is not None:
                outbox.pending.append(description)
                bytes_left -= size_of(description)
            if len(outbox.pending) >= outbox.size or bytes_left < 0:
                await asyncio.to_thread(outbox.send)  # The source's other tasks go on under back-pressure.
                bytes_left = MAX_BYTES
            if outbox.needs_attention:
                outbox.attend()
                await asyncio.sleep(0)

    def _describe(self, item: Any) -> Any:
        """Return an item as a message for Go, or None. One that cannot be written is flagged, and holds its repr."""
        try:
            if type(item) is GeneratorType:
                raise TypeError("an item is a generator: write `yield from`")
            description = self._results.outcome(item)
        except Exception as error:
            description = reprlib.repr(item).encode(errors="backslashreplace"), {}, self.report(error)
        if self._ledger and description is not None:
            self._ledger.add(item)
        return description


def _call_off_loop(function: Callable[..., Any], *arguments: Any) -> None:
    result = function(*arguments)
    if isinstance(result, Awaitable):
        import asyncio

        asyncio.run(asyncio.wait_for(result, None))
