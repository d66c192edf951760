"""Processes that run a stage's function.

They are started afresh rather than by `multiprocessing`, which would import the user's main module again. The function,
records and results travel by cloudpickle, over one socket for each of a worker's threads.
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
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import cloudpickle

from rp_connect.pipeline._calls import needs_await, resolve
from rp_connect.pipeline._errors import ConfigurationError, HelperExited, describe
from rp_connect.pipeline._parts import Failure, Records

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from rp_connect.pipeline._stages.workers import serve; serve(int(sys.argv[1]), sys.argv[2].split(','))"
)
_EXIT_SECONDS = 5.0
_PARENT_CHECK_SECONDS = 0.5


class WorkerPool:
    """Calls one function on lists of records, in `workers` processes of `threads` threads each."""

    def __init__(self, name: str, fn: Callable[[Any], Any], workers: int, threads: int) -> None:
        self._name = name
        self._fn = fn
        self._workers = workers
        self._threads = threads
        self._processes: list[subprocess.Popen[bytes]] = []
        self._channels: list[tuple[subprocess.Popen[bytes], Connection]] = []
        self._idle: SimpleQueue[tuple[subprocess.Popen[bytes], Connection]] = SimpleQueue()
        self._waiters = ThreadPoolExecutor(workers * threads, thread_name_prefix=f"pipeline-{name}")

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

    async def call(self, records: Records) -> Records:
        """Return the function's result for each record, or a `Failure`."""
        try:
            request = cloudpickle.dumps(records)
        except Exception as error:
            return await self._call_singly(records, error)
        reply = await asyncio.wrap_future(self._waiters.submit(self._exchange_with_any, request))
        results: Records = pickle.loads(reply)
        return results

    def close(self, failed: bool) -> None:
        """End the processes: at once after a failure, and otherwise after their exit handlers."""
        if failed:
            for process in self._processes:
                process.kill()
        self._waiters.shutdown(cancel_futures=True)
        for _, connection in self._channels:
            connection.close()
        for process in self._processes:
            try:
                process.wait(_EXIT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    async def _call_singly(self, records: Records, error: Exception) -> Records:
        if len(records) == 1:
            return [Failure(None, error)]
        return [(await self.call([record]))[0] for record in records]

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

    def _exchange_with_any(self, request: bytes) -> bytes:
        channel = self._idle.get()
        try:
            return self._exchange(channel, request)
        finally:
            self._idle.put(channel)

    def _exchange(self, channel: "tuple[subprocess.Popen[bytes], Connection]", request: bytes) -> bytes:
        process, connection = channel
        try:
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
    try:
        with asyncio.Runner() as runner:
            while True:
                results = [_attempt(fn, record, runner) for record in pickle.loads(connection.recv_bytes())]
                try:
                    reply = cloudpickle.dumps(results)
                except Exception:
                    reply = cloudpickle.dumps([_sendable(result) for result in results])
                sys.stdout.flush()
                connection.send_bytes(reply)
    except (EOFError, ConnectionError):
        return
    except BaseException:
        # On any thread this must end the process, or the parent would wait for ever.
        traceback.print_exc()
        os._exit(1)


def _attempt(fn: Callable[[Any], Any], record: Any, runner: asyncio.Runner) -> Any:
    try:
        result = fn(record)
        return runner.run(resolve(result)) if needs_await(result) else result
    except Exception as error:
        trace = "".join(traceback.format_tb(error.__traceback__)[1:])
        try:
            sendable: Exception = pickle.loads(cloudpickle.dumps(error))
        except Exception:
            sendable = RuntimeError(describe(error))
        sendable.add_note(f"In the worker process:\n{trace}".rstrip())
        return Failure(None, sendable)


def _sendable(result: Any) -> Any:
    try:
        cloudpickle.dumps(result)
    except Exception as error:
        return Failure(None, TypeError(f"the result cannot leave the worker process: {error}"))
    return result
