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

# Its sockets. Descriptor 5 brings the runtime's source, and 6 is for the frames of async code.
_REQUESTS, _HOST_CALLS, _ASYNC_FRAMES = 3, 4, 6


def serve(handle: Callable[[bytes], bytes]) -> None:
    """Answer requests until the host has no more use for this process."""
    _follow_host(_REQUESTS, _HOST_CALLS, _ASYNC_FRAMES)
    requests, calls, turn = Socket(_REQUESTS), Socket(_HOST_CALLS), threading.RLock()

    def call_host(frame: bytes, wait: bool) -> bytes:
        with turn:
            calls.send(wait, frame)
            return calls.receive()[1] if wait else b""

    host.connect(call_host)
    arrivals = select.poll()
    arrivals.register(_REQUESTS, select.POLLIN)
    try:
        while True:
            # In place of ids, a request has the microseconds to spin for the next, and a reply those that it took.
            spin, frame = requests.receive()
            started = perf_counter_ns()
            reply = handle(frame)
            ended = perf_counter_ns()
            requests.send(min((ended - started) // 1000, 1_000_000), reply)
            while spin and not arrivals.poll(0) and perf_counter_ns() - ended < spin * 1000:
                os.sched_yield()
    except (EOFError, ConnectionError):
        interpreter.finish()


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
