"""Ties a child process's life to its host's."""

from __future__ import annotations

import os
import select
import signal
import sys
import threading

from rp_connect._runtime.isolation import restore_signals


def follow_host(*sockets: int) -> None:
    for descriptor in sockets:
        os.set_inheritable(descriptor, False)
    # Ctrl-C and a service manager signal every process. The host drains first, and then ends its children.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    os.register_at_fork(after_in_child=restore_signals)
    if sys.platform != "linux":  # Where the kernel does this, even to a child that is stuck in native code.
        threading.Thread(target=_exit_with_host, daemon=True).start()


def _exit_with_host() -> None:
    parent = os.getppid()
    while os.getppid() == parent:
        select.select([], [], [], 0.5)
    os._exit(1)
