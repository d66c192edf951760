"""Helpers for tests that wait on other processes."""

import contextlib
import itertools
import os
import random
import signal
import socket
import subprocess
import time

# Each pytest worker has ports of its own, below those that the system gives to connections. So none is taken between
# being chosen and being used.
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = itertools.cycle(random.Random().sample(range(10_000 + _worker % 16, 32_000, 16), 1375))


def free_port():
    for port in _ports:
        with socket.socket() as listener, contextlib.suppress(OSError):
            listener.bind(("127.0.0.1", port))
            return port


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, timeout=60, what=None):
    """Call `condition` until its result is true, and return that result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}")
        time.sleep(0.02)
    return result


def freeze(process):
    """Suspend a child process, and wait until all its threads have stopped: they run on for a moment after SIGSTOP."""
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)


def thaw(process):
    process.send_signal(signal.SIGCONT)


class Background(subprocess.Popen):
    """A process in a group of its own. Its output goes to files, so that it never blocks on a full pipe."""

    def __init__(self, command, logs, **options):
        self._stdout, self._stderr = logs.with_suffix(".stdout"), logs.with_suffix(".stderr")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            super().__init__(command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, process_group=0, **options)
        del self.errors  # Popen's attribute, for text mode, would hide our method.

    def send(self, text):
        """Write to standard input, which stays open."""
        self.stdin.write(text.encode())
        self.stdin.flush()

    def output(self):
        """Standard output so far."""
        return self._stdout.read_text(encoding="utf-8", errors="replace")

    def errors(self):
        """Standard error so far."""
        return self._stderr.read_text(encoding="utf-8", errors="replace")

    def stop(self, how=signal.SIGTERM, timeout=60):
        """Send a signal, and return the exit code."""
        self.send_signal(how)
        return self.wait(timeout)

    def close(self):
        """Kill the process and whatever it started."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        with contextlib.suppress(BrokenPipeError):
            self.stdin.close()
        self.wait()
