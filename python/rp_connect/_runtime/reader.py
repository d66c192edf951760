"""An input's worker.

The user's code runs on a thread of its own, since it may block for ever. The worker's thread stays free for Go's
calls. It leaves `ack`, `nack` and `close` to the source's thread, unless that is blocked.
"""

from __future__ import annotations

import reprlib
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from rp_connect._runtime import errors, loading, values
from rp_connect._runtime.errors import StartError
from rp_connect._runtime.ledger import Ledger
from rp_connect._runtime.outbox import MAX_BYTES, Outbox, size_of
from rp_connect._runtime.results import Results
from rp_connect._runtime.source_thread import SourceThread, Stopped, needs_own_thread
from rp_connect._runtime.sources import Source, needs_loop
from rp_connect._runtime.spec import Spec
from rp_connect._runtime.worker import Worker

# Seconds that a source has, in the middle of an item, before it counts as blocked.
_SETTLE_PATIENCE = 0.005
_STOP_PATIENCE = 1.0
# An async source waits once its `ack` is this far behind.
_MAX_UNHEARD_OUTCOMES = 1024


class Reader(Worker):
    _thread: SourceThread
    _outbox: Outbox

    def __init__(self, worker_id: int, spec: Spec) -> None:
        super().__init__(worker_id, spec)
        self._code = self.namespace.compile("script")
        self._results = Results(spec)
        self._source: Source | None = None
        self._ledger: Ledger | None = None
        self._stopping = threading.Event()
        self._was_stopped = self._is_cut_off = False
        self._wake_loop: Callable[[], Any] = lambda: None

    def load(self) -> bool:
        self._thread, self._outbox = SourceThread(self.host), Outbox(self._emit, self.spec.batch_size)
        return super().load()

    def open(self) -> bool:
        """Run the script, and return whether the source wants to hear outcomes."""
        self._thread.call(self._find_source)
        return self._ledger is not None

    def start(self) -> None:
        if not self._stopping.is_set():
            self._thread.begin(self._read, afterwards=self._settle_here)

    def settle(self, outcomes: list[tuple[int, str | None]]) -> None:
        assert self._ledger is not None
        self._ledger.outcomes.extend(outcomes)
        self._wake()
        if self._thread.is_idle():
            self._thread.call(self._settle_here)
        elif not (self.is_async or self._ledger.wait(_SETTLE_PATIENCE)):
            self._ledger.settle(_call_off_loop, on_source_thread=False)

    def reject_the_rest(self) -> None:
        """Hand back, through `nack`, the items that will now never be delivered."""
        assert self._ledger is not None
        self.stop()
        self._ledger.reject_the_rest("the input closed before the message was delivered")

    def stop(self) -> None:
        """End the reading, after a short wait for a source that is in the middle of an item."""
        if self._was_stopped:
            return
        self._was_stopped = True
        self._stopping.set()
        self._wake()
        self._thread.is_idle(_STOP_PATIENCE * (2 if self.is_async else 1))  # An async one is cancelled half way.
        self._outbox.send()

    def close(self) -> str | None:
        self.stop()
        if self._ledger:
            self.settle([])
            if self._ledger.outcomes:  # They can be told only on the source's thread, or its loop.
                self._thread.interrupt()
                self._thread.call(self._settle_here)
        failure = self.run_close_code(self._source.close if self._source else None, self._call_for_close)
        self._is_cut_off = True
        self._source = self._ledger = None
        self._outbox.close()
        if self._thread.is_idle():
            self._thread.call(self.release)
            self._thread.close()
        else:
            self._thread.close()
            self.release()
        return failure

    def _call_for_close(self, function: Callable[[], Any]) -> None:
        if not self._thread.is_idle():
            try:
                return _call_off_loop(function)
            except Exception as error:
                if not needs_own_thread(error):
                    raise
            self._thread.interrupt()
        self._thread.call(self.call, function)

    def _wake(self) -> None:
        self._outbox.needs_attention = True
        self._wake_loop()

    def _emit(self, chunk: list[Any]) -> int:
        """Hand messages to Go. After a failure none may follow, since Go would number them wrongly."""
        if not self._is_cut_off:
            try:
                if size := int(self.host.ask("emit", self.reply(chunk))):
                    return size
            except Exception as error:
                self._is_cut_off = True
                self.host.tell("end", f"{len(chunk)} messages could not be passed on: {errors.describe(error)}")
            self._stopping.set()
            self._wake()
        return 1

    # The rest runs on the source's thread.

    def _settle_here(self) -> None:
        if ledger := self._ledger:
            ledger.settle(self.call, on_source_thread=True)

    def _find_source(self) -> None:
        spec, names = self.spec, self.namespace.names
        if spec.function:
            target, keywords = loading.load(spec.function, spec.folders), spec.args
        else:
            self.call(self.namespace.run, self._code)
            if spec.name not in names:
                own = sorted(name for name in self.namespace.bound_names() if name[0] != "_")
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
        except Stopped:
            raise
        except BaseException as error:
            failure = None if self._is_cut_off else self.report.always(error)
        self._outbox.send()
        self.host.tell("end", failure)

    def _read_sync(self, items: Iterator[Any]) -> None:
        outbox, pending, describe, ledger = self._outbox, self._outbox.pending, self._describe, self._ledger
        encoded_type = dict if self.spec.serializer == "bloblang" and not ledger else None
        encode = values.fast_encode
        bytes_left = MAX_BYTES
        description: Any
        for item in items:
            if type(item) is encoded_type:  # The commonest case, without the calls.
                try:
                    description = encode(item)
                except Exception:
                    description = None
                if description is None:  # Out here, a failure is not logged with the first one as its context.
                    description = describe(item)
            elif type(item) is bytes and encoded_type:
                description = item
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
                self._settle_here()
                if self._stopping.is_set():
                    if type(items) is GeneratorType:
                        items.close()
                    return

    async def _read_async(self, items: AsyncIterator[Any]) -> None:
        import asyncio

        woken, heard = asyncio.Event(), asyncio.Event()
        pump, cancellation = asyncio.create_task(self._pump(items, heard.wait)), None
        pump.add_done_callback(lambda _: woken.set())
        self._wake_loop = lambda: self.loop.call_soon_threadsafe(woken.set)
        try:
            while not pump.done():
                if self._stopping.is_set() and cancellation is None:
                    cancellation = self.loop.call_later(_STOP_PATIENCE, pump.cancel)
                if self._ledger:
                    heard.clear()
                    await self._ledger.settle_on_loop()
                heard.set()
                await woken.wait()
                woken.clear()
        finally:
            self._wake_loop = lambda: None
        if not (pump.cancelled() and cancellation) and (error := pump.result()):
            raise error

    async def _pump(
        self, items: AsyncIterator[Any], outcomes_heard: Callable[[], Awaitable[Any]]
    ) -> BaseException | None:
        """Read the source. An exit that it raises is returned, since asyncio would log it once more."""
        import asyncio

        outbox, ledger, bytes_left = self._outbox, self._ledger, MAX_BYTES
        try:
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
                    if self._stopping.is_set():
                        break
                    await asyncio.sleep(0)
                    if ledger and len(ledger.outcomes) > _MAX_UNHEARD_OUTCOMES:
                        await outcomes_heard()
        except (SystemExit, KeyboardInterrupt) as error:
            return error
        finally:
            if type(items) is AsyncGeneratorType:
                await items.aclose()
        return None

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
