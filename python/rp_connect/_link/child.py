"""The child process, and requests to it. The Go half, internal/link, describes the protocol."""

import atexit
import contextlib
import itertools
import logging
import os
import signal
import socket
import subprocess
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from rp_connect._binary import engine_env, find_binary
from rp_connect._link.errors import ConfigError, ConnectError, EngineExited, LinkError, WriteError
from rp_connect._runtime import frames

logger = logging.getLogger("rp_connect.engine")

GRACE = 10.0
"""Seconds that closing gives to work in flight."""

_EXIT_TIMEOUT = 15.0
_FAILURES = {"request": LinkError, "config": ConfigError, "connect": ConnectError}

_children: "weakref.WeakSet[Child]" = weakref.WeakSet()

Convert = Callable[[Any], Any]


class Child:
    """A child engine. It ends when its socket does, so it cannot outlive this process, or this object."""

    def __init__(self, low_latency: bool = False) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)  # Whatever socket.setdefaulttimeout says.
        with theirs:
            # In its own session, a terminal's Ctrl-C reaches only this program, which may still need the engine.
            process = subprocess.Popen(
                [find_binary(), "link", "--fd", str(theirs.fileno()), f"--low-latency={low_latency}"],
                env=engine_env(),
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.pid = process.pid
        self.closed = False
        self._ids = itertools.count()
        self._send_lock = threading.Lock()
        self._replies = _Replies(process, frames.Socket(os.dup(self._socket.fileno())))
        self._finalizer = weakref.finalize(self, _hang_up, self._socket)
        self._finalizer.atexit = False  # At exit, _close_all lets components finish first.
        self._replies.start()
        _children.add(self)

    @property
    def ended(self) -> bool:
        return self.closed or self._replies.ended is not None

    def call(self, *request: Any, convert: Convert | None = None) -> Future[Any]:
        """Send a request, and return the future of its result, passed through `convert`. It cannot be cancelled."""
        frame = frames.dumps(request)
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        request_id = next(self._ids) % 0xFFFFFFFF + 1
        if self._replies.expect(request_id, future, convert):
            self._send(request_id, frame)
        return future

    def notify(self, *request: Any) -> None:
        """Send a request that has no reply."""
        if self._replies.ended is None:
            self._send(0, frames.dumps(request))
        elif not self.closed:
            raise EngineExited(self._replies.ended)

    def close(self, grace: float = GRACE) -> None:
        """Close every component, and wait for the child to end."""
        if self.closed:
            return
        self.closed = self._replies.closing = True
        try:
            with contextlib.suppress(EngineExited):
                self.call("close_all", 0, float(grace)).result(grace + _EXIT_TIMEOUT)
        finally:
            _hang_up(self._socket)
            self._replies.wait_for_exit()

    def disown(self) -> None:
        """After a fork, let go of the socket, whose copy would keep the child alive past its parent."""
        if self.closed:
            return
        self.closed = True
        self._finalizer.detach()
        self._socket.close()
        self._replies.disown()

    def _send(self, request_id: int, frame: bytes) -> None:
        data = frames.HEADER.pack(len(frame), request_id) + frame
        with self._send_lock:
            try:
                self._socket.sendall(data)
            except OSError:
                _hang_up(self._socket)  # The reader then fails every request, with the child's exit status.
            except BaseException:
                _hang_up(self._socket)  # Nothing can follow half a frame.
                raise


class _Replies(threading.Thread):
    """Reads the socket. It holds no reference to its `Child`, so a forgotten one is collected."""

    def __init__(self, process: subprocess.Popen[bytes], frame_socket: frames.Socket) -> None:
        super().__init__(name="rp-connect-link", daemon=True)
        self.closing = False
        self.ended: str | None = None
        self._process = process
        self._socket = frame_socket
        self._lock = threading.Lock()
        self._pending: dict[int, tuple[Future[Any], Convert | None]] = {}

    def expect(self, request_id: int, future: Future[Any], convert: Convert | None) -> bool:
        """Have `future` get the reply to a request. If none can come, fail it and return false."""
        with self._lock:
            if self.ended is None:
                self._pending[request_id] = future, convert
                return True
        future.set_exception(EngineExited(self.ended))
        return False

    def run(self) -> None:
        try:
            with contextlib.suppress(EOFError, OSError):
                while True:
                    self._deliver(*self._socket.receive())
        finally:
            self._end()

    def _end(self) -> None:
        status = self._reap()
        with self._lock:
            self.ended = "the link is closed" if self.closing else f"the engine {_describe_exit(status)}"
        self._socket.close()
        while self._pending:
            self._pending.popitem()[1][0].set_exception(EngineExited(self.ended))

    def wait_for_exit(self) -> None:
        self._reap()
        if threading.current_thread() is not self:
            self.join()

    def disown(self) -> None:
        self._lock = threading.Lock()
        if self.ended is not None:
            return
        self.ended = "the link belongs to the process that this one was forked from: open another"
        # The reader's buffer may be locked by a thread that the fork left behind, so its descriptor is swapped.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), self._socket.descriptor, inheritable=False)

    def _deliver(self, request_id: int, frame: bytes) -> None:
        if request_id == 0:
            level, text = frames.loads(frame)
            logger.log(level, "%s", text)
            return
        future, convert = self._pending.pop(request_id)
        try:
            failure, result = frames.loads(frame)
            if failure is not None:
                raise _exception(failure, result)
        except Exception as error:
            future.set_exception(error.with_traceback(None))
        else:
            future.set_result(result if convert is None else convert(result))

    def _reap(self) -> int:
        try:
            return self._process.wait(_EXIT_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()


def _exception(failure: str, detail: Any) -> LinkError:
    if failure != "write":
        return _FAILURES[failure](detail)
    failures = dict(sorted(detail))
    index, cause = next(iter(failures.items()))
    others = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
    return WriteError(f"message {index}{others} was not delivered: {cause}", failures)


def _describe_exit(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}" + (": its last words are on standard error" if status else "")


def _hang_up(connection: socket.socket) -> None:
    with connection, contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_WR)


@atexit.register
def _close_all() -> None:
    for child in list(_children):
        child.close()


def _disown_all() -> None:
    for child in _children:
        child.disown()


os.register_at_fork(after_in_child=_disown_all)
