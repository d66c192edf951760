"""Processes that run a stage's function.

They are started afresh rather than by `multiprocessing`, which would import the user's main module again. The function,
records and results travel by cloudpickle, over one socket for each of a worker's threads. Results that are
too large for one reply take several, and the worker waits while they are read.
"""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import cloudpickle

from rp_connect.pipeline._calls import needs_await, resolve
from rp_connect.pipeline._errors import ConfigurationError, HelperExited, ObjectReused, describe
from rp_connect.pipeline._intake import Intake
from rp_connect.pipeline._results import Failure, Records, Rest

Reply = list[tuple[int, Any]]
"""Results or `Failure`s, each after the index of its record. A record's many items take several entries."""
_Channel = tuple["subprocess.Popen[bytes]", Connection]

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from rp_connect.pipeline._stages.workers import serve; serve(int(sys.argv[1]), sys.argv[2].split(','))"
)
_EXIT_SECONDS = 5.0
_PARENT_CHECK_SECONDS = 0.5
_MORE, _LAST = b"+", b"."


class WorkerPool:
    """Calls one function on lists of records, in `workers` processes of `threads` threads each."""

    def __init__(self, name: str, fn: Callable[[Any], Any], workers: int, threads: int) -> None:
        self._name = name
        self._fn = fn
        self._workers = workers
        self._threads = threads
        self._processes: list[subprocess.Popen[bytes]] = []
        self._channels: list[_Channel] = []
        self._idle: SimpleQueue[_Channel] = SimpleQueue()
        # Results are read in the order of the calls, so a later call must not take the channel from an earlier one.
        self._turns = ThreadPoolExecutor(1, thread_name_prefix=f"pipeline-{name}")
        # There is one for each call in flight, and one for the further replies.
        self._waiters = ThreadPoolExecutor(2 * workers * threads + 1, thread_name_prefix=f"pipeline-{name}")

    async def start(self) -> None:
        """Start the processes, and wait until each has loaded the function."""
        try:
            function = cloudpickle.dumps(self._fn)
        except Exception as error:
            raise ConfigurationError(
                f"stage {self._name!r} has workers, but its function cannot be sent to a process: {describe(error)}. "
                "Open connections, files and locks inside the function, or use concurrency= instead"
            ) from error
        for _ in range(self._workers):
            self._spawn()
        for channel in self._channels[:: self._threads]:
            reply = await asyncio.wrap_future(self._waiters.submit(self._exchange, channel, function))
            if reply:
                raise ConfigurationError(f"stage {self._name!r}: a worker cannot load its function: {reply.decode()}")
        for thread in range(self._threads):
            for channel in self._channels[thread :: self._threads]:
                self._idle.put(channel)

    async def call(self, records: Records, in_parts: bool) -> tuple[Reply, AsyncGenerator[Reply, None] | None]:
        """Return the first reply, and any others. Unless `in_parts`, all of a record's items are one entry."""
        try:
            request = cloudpickle.dumps((records, in_parts))
        except Exception:
            request = cloudpickle.dumps(([_sendable(record, "record", "enter") for record in records], in_parts))
        turn = self._turns.submit(self._idle.get)
        reply, is_last = await self._reply(turn, request)
        return reply, None if is_last else self._further_replies(turn)

    async def _further_replies(self, turn: Future[_Channel]) -> AsyncGenerator[Reply, None]:
        is_last = False
        while not is_last:
            reply, is_last = await self._reply(turn, None)
            yield reply

    async def _reply(self, turn: Future[_Channel], request: bytes | None) -> tuple[Reply, bool]:
        def exchange() -> bytes:
            reply = b""
            try:
                return (reply := self._exchange(turn.result(), request))
            finally:
                if not reply.endswith(_MORE):
                    self._idle.put(turn.result())

        reply = await asyncio.wrap_future(self._waiters.submit(exchange))
        return pickle.loads(reply), reply.endswith(_LAST)

    def close(self, failed: bool) -> None:
        """End the processes: at once after a failure, and otherwise after their exit handlers."""
        if failed:
            for process in self._processes:
                process.kill()
        for channel in self._channels:  # One whose replies were not all read has not come back.
            self._idle.put(channel)
        self._turns.shutdown(cancel_futures=True)
        self._waiters.shutdown(cancel_futures=True)
        for _, connection in self._channels:
            connection.close()
        for process in self._processes:
            try:
                process.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def _spawn(self) -> None:
        ours, theirs = zip(*(socket.socketpair() for _ in range(self._threads)), strict=True)
        descriptors = [end.fileno() for end in theirs]
        command = [sys.executable, "-c", _START, str(os.getpid()), ",".join(map(str, descriptors)), *sys.path]
        # In a session of its own it misses Ctrl-C, and can finish the records in hand.
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=descriptors, start_new_session=True)
        self._processes.append(process)
        self._channels += [(process, Connection(end.detach())) for end in ours]
        for end in theirs:
            end.close()

    def _exchange(self, channel: _Channel, request: bytes | None) -> bytes:
        process, connection = channel
        try:
            if request is not None:
                connection.send_bytes(request)
            return connection.recv_bytes()
        except (EOFError, OSError):
            status = process.wait()
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise HelperExited(f"stage {self._name!r}: a worker process {how}") from None


def serve(parent: int, descriptors: list[str]) -> None:
    """Be a worker process."""
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    for descriptor in descriptors:
        os.set_inheritable(int(descriptor), False)
    first, *others = [Connection(int(descriptor)) for descriptor in descriptors]
    try:
        fn = pickle.loads(first.recv_bytes())
    except Exception as error:
        first.send_bytes(describe(error).encode())
        return
    first.send_bytes(b"")
    for connection in others:
        threading.Thread(target=_answer, args=[fn, connection], daemon=True).start()
    _answer(fn, first)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(1)


def _answer(fn: Callable[[Any], Any], connection: Connection) -> None:
    def send(reply: Reply, end: bytes) -> None:
        try:
            pickled = cloudpickle.dumps(reply)
        except Exception:
            pickled = cloudpickle.dumps([(index, _sendable(result, "result", "leave")) for index, result in reply])
        sys.stdout.flush()
        connection.send_bytes(pickled + end)

    try:
        with asyncio.Runner() as runner:
            while True:
                records, in_parts = pickle.loads(connection.recv_bytes())
                reply: Reply = []
                intake = Intake(2)
                for index, record in enumerate(records):
                    try:
                        result = record if type(record) is Failure else fn(record)
                        if needs_await(result):
                            result = runner.run(resolve(result))
                        if type(result) is Rest and in_parts:
                            for items in _lists(result, runner):
                                send([*reply, (index, items)], _MORE)
                                reply = []
                            continue
                        if type(result) is Rest:
                            result = [item for items in _lists(result, runner) for item in items]
                        is_full = type(result) is not int and intake.fills(result)
                    except Exception as error:
                        result, is_full = _failure(error), False
                        if isinstance(error, ObjectReused):
                            reply = []
                    reply.append((index, result))
                    if is_full:
                        send(reply, _MORE)
                        reply, intake = [], Intake(2)
                send(reply, _LAST)
    except (EOFError, ConnectionError):
        return
    except BaseException:
        # On any thread this must end the process, or the parent would wait for ever.
        traceback.print_exc()
        os._exit(1)


def _lists(rest: Rest, runner: asyncio.Runner) -> Iterator[Records]:
    if isinstance(rest.lists, Iterator):
        yield from rest.lists
    else:
        while (items := runner.run(resolve(anext(rest.lists, None)))) is not None:
            yield items


def _failure(error: Exception) -> Failure:
    trace = "".join(traceback.format_tb(error.__traceback__)[1:])
    try:
        sendable: Exception = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        sendable = RuntimeError(describe(error))
    sendable.add_note(f"In the worker process:\n{trace}".rstrip())
    return Failure(None, sendable)


def _sendable(value: Any, what: str, crossing: str) -> Any:
    try:
        cloudpickle.dumps(value)
    except Exception as error:
        return Failure(None, TypeError(f"the {what} cannot {crossing} the worker process: {error}"))
    return value
