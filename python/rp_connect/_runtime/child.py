"""A worker's child process: it answers its host over sockets, and lives as long as the host does."""

from __future__ import annotations

import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from time import perf_counter_ns

from rp_connect._runtime import host, interpreter
from rp_connect._runtime.frames import Socket
from rp_connect._runtime.mailbox import Mailbox

# Its descriptors. Number 5 brings the runtime's source, and 6 is for the frames of async code.
_REQUESTS, _HOST_CALLS, _ASYNC_FRAMES, _MAILBOX = 3, 4, 6, 7


def serve(handle: Callable[[bytes], bytes]) -> None:
    """Answer requests until the host has no more use for this process."""
    _follow_host(_REQUESTS, _HOST_CALLS, _ASYNC_FRAMES)
    requests, calls, turn = Socket(_REQUESTS), Socket(_HOST_CALLS), threading.RLock()

    def call_host(frame: bytes, wait: bool) -> bytes:
        with turn:
            calls.send(wait, frame)
            return calls.receive()[1] if wait else b""

    host.connect(call_host)
    try:
        _answer(handle, requests, Mailbox(_MAILBOX))
    except (EOFError, ConnectionError):
        interpreter.finish()


def _answer(handle: Callable[[bytes], bytes], requests: Socket, mailbox: Mailbox) -> None:
    """A request's note is the microseconds to spin for the next one, and a reply's is those that it took."""
    socket_events = select.poll()
    socket_events.register(requests.descriptor, select.POLLIN)
    spin, took, reply, ended = 0, 0, b"", 0
    while True:
        posted = None
        while spin and not (posted := mailbox.take()):
            if socket_events.poll(0) or perf_counter_ns() - ended > spin * 1000:
                break
            os.sched_yield()
        request: tuple[int, bytes] | None = posted or requests.receive()
        if request and not request[1]:  # The host has stopped watching the mailbox, and wants its reply by socket.
            request = mailbox.take()
        if request:
            started = perf_counter_ns()
            spin, reply = request[0], handle(request[1])
            ended = perf_counter_ns()
            took, request = min((ended - started) // 1000, 1_000_000), None
        if posted:
            mailbox.send(took, reply)
        else:
            requests.send(took, reply)
            reply = b""  # It may be large, and cannot be asked for again.


def _follow_host(*sockets: int) -> None:
    for descriptor in sockets:
        os.set_inheritable(descriptor, False)
    # Ctrl-C and a service manager signal every process. The host drains first, and then ends its children.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    if sys.platform != "linux":  # Where the kernel does this, even to a child that is stuck in native code.
        threading.Thread(target=_exit_with_host, daemon=True).start()


def _exit_with_host() -> None:
    parent = os.getppid()
    while os.getppid() == parent:
        select.select([], [], [], 0.5)
    os._exit(1)
