"""Runs async code. Frames arrive on a socket while others are in flight, and the event loop never stops for them."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any, cast

from rp_connect._runtime import isolation
from rp_connect._runtime.alarm import Interrupted
from rp_connect._runtime.frames import HEADER, Item, dumps, loads
from rp_connect._runtime.handler import Outcome
from rp_connect._runtime.rejections import NOT_TRIED, Rejection, is_failure
from rp_connect._runtime.runner import NO_METADATA, Runner
from rp_connect._runtime.worker import call_and_await

if TYPE_CHECKING:
    from rp_connect._runtime.output_runner import OutputRunner

_TIME_TO_CANCEL = 1.0


class AsyncRunner:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._timeout = runner.spec.timeout
        self._slots = asyncio.Semaphore(runner.spec.concurrency)
        self._frames: set[asyncio.Task[None]] = set()
        self._heartbeat: asyncio.TimerHandle | None = None
        self._limits: set[asyncio.Timeout] = set()

    def serve(self, descriptor: int) -> None:
        """Answer frames until the host ends its side of the socket."""
        loop = self._runner.loop
        reading = loop.create_task(self._read(socket.socket(fileno=descriptor)))
        while not reading.done():
            try:
                loop.run_until_complete(reading)
            except BaseException as error:  # A task of the user's raised SystemExit, or stopped the loop.
                self._runner.report(error)
        if self._heartbeat:
            self._heartbeat.cancel()
        if self._runner.alarm:
            self._runner.alarm.disarm()

    async def _read(self, connection: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=connection, limit=1 << 20)
        try:
            while True:
                size, frame_id = HEADER.unpack(await reader.readexactly(HEADER.size))
                task = asyncio.create_task(self._answer(writer, frame_id, await reader.readexactly(size)))
                self._frames.add(task)
                task.add_done_callback(self._frames.discard)
                if self._runner.alarm and self._heartbeat is None:
                    self._beat()
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.transport.abort()

    def _beat(self) -> None:
        """Keep the alarm from going off while the loop turns. Code that blocks it escapes `asyncio.timeout`."""
        alarm = self._runner.alarm
        assert alarm is not None
        alarm.disarm()
        self._heartbeat = None
        if isolation.mode == "process" and self._defies_cancellation():
            alarm.arm(1e-6)  # Which ends the process.
        elif self._frames:
            alarm.arm(1.25 * self._timeout)
            self._heartbeat = self._runner.loop.call_later(self._timeout / 4, self._beat)

    def _defies_cancellation(self) -> bool:
        overdue = self._runner.loop.time() - max(_TIME_TO_CANCEL, self._timeout)
        return any(limit.expired() and (limit.when() or 0) < overdue for limit in self._limits)

    async def _answer(self, writer: asyncio.StreamWriter, frame_id: int, frame: bytes) -> None:
        try:
            request = loads(frame)
            if request[0] == "connect":
                reply = dumps(await self._connect())
            else:
                reply = dumps(self._runner.reply(await self._run(request[2], request[3], request[4])))
        except BaseException as error:
            reply = dumps(self._runner.report(error))
        if isolation.is_fork:
            isolation.end_fork()
        writer.write(HEADER.pack(len(reply), frame_id) + reply)

    async def _run(self, items: list[Item], metadata: Any, errors: Any) -> Any:
        if self._runner.spec.batch:
            outcome = await self._step(items, metadata, errors, len(items))
            return [outcome] * len(items) if is_failure(outcome) else outcome
        outcomes: list[Outcome] = [None] * len(items)
        waiting = zip(range(len(items)), items, metadata or repeat(NO_METADATA), errors or repeat(None), strict=False)
        # A few tasks that each take the next message cost less than a task for each.
        lanes = min(len(items), self._runner.spec.concurrency)
        if lanes == 1:
            await self._lane(waiting, outcomes)
        else:
            await asyncio.gather(*[self._lane(waiting, outcomes) for _ in range(lanes)])
        return outcomes

    async def _lane(self, waiting: Iterator[tuple[int, Item, Any, Any]], outcomes: list[Outcome]) -> None:
        for index, item, metadata, error in waiting:
            outcomes[index] = await self._step(item, metadata, error)

    async def _step(self, item: Any, metadata: Any, error: Any, size: int = 1) -> Outcome:
        await self._slots.acquire()
        try:
            if self._runner.is_disconnected:
                return NOT_TRIED
            if not self._timeout:
                return await self._runner.handler.step(item, metadata, error)
            return await self._call_in_time(self._runner.handler.step, item, metadata, error)
        except BaseException as failure:
            return self._runner.fail(failure, size)
        finally:
            self._slots.release()

    async def _connect(self) -> Rejection | None:
        """As `OutputRunner.connect`."""
        runner = cast("OutputRunner", self._runner)
        if not runner.is_disconnected:
            return None
        # Calls that are under way finish first. One that began a transaction on the old connection must not go on with
        # the new, and its failure must not be taken for the loss of the new.
        if others := self._frames - {asyncio.current_task()}:
            await asyncio.wait(others)
        try:
            for step in runner.connect_steps:
                await self._call_in_time(call_and_await, step)
        except BaseException as failure:
            return runner.fail_to_connect(failure)
        runner.mark_connected()
        return None

    async def _call_in_time(self, function: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        limit = asyncio.timeout(self._timeout or None)
        try:
            async with limit:
                self._limits.add(limit)
                return await function(*arguments)
        except BaseException as failure:
            if self._heartbeat and self._runner.alarm:
                self._runner.alarm.disarm()
                self._runner.alarm.arm(1.25 * self._timeout)
            if limit.expired() and failure.__cause__ is not None:
                # The cancellation knows the line that was waiting.
                raise Interrupted().with_traceback(failure.__cause__.__traceback__) from None
            raise
        finally:
            self._limits.discard(limit)
