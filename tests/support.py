"""Helpers for tests that wait on other processes."""

import contextlib
import os
import signal
import socket
import subprocess
import time


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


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
