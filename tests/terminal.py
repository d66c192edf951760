"""A reader's terminal, in a copy of the repository. It differs from a page only in using free ports."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

from tests.install.tools import copy_checkout
from tests.manual import EXAMPLES, steps
from tests.support import Background, free_port, is_listening, wait_until

NOT_RUN = {"make test": "It would start this suite again. `.ci/run` runs its commands, as part of `make test-all`."}
# What the suite's own `make` and a developer's shell would pass on.
INHERITED = ("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "PYTHONPATH", "RP_CONNECT_PYTHON")


def installs(page):
    return any(re.search(r"^(pip install|make) ", commands, re.MULTILINE) for commands, _ in steps(page))


class Terminal:
    """With `empty`, it has a new virtualenv and the whole source. Otherwise it has the tests' Python and examples/."""

    def __init__(self, folder, *, empty=False, rabbitmq=None):
        self.cwd, self._folder, self._jobs = folder / "clone", folder, []
        self._starting = []  # The jobs that are servers, each with its port.
        kafka, registry, proxy = free_port(), free_port(), free_port()
        self.address = f"127.0.0.1:{kafka}"
        self._servers = {
            "rp-connect-python dev-broker": (f"--port {kafka} --registry-port {registry}", registry),
            "rp-connect-python proxy": (f"--listen 127.0.0.1:{proxy}", proxy),
        }
        self._addresses = {
            "127.0.0.1:9092": self.address,
            "127.0.0.1:8081": f"127.0.0.1:{registry}",
            "127.0.0.1:19091": f"127.0.0.1:{proxy}",
        }
        if rabbitmq:
            self._addresses |= {
                "amqp://guest:guest@127.0.0.1:5672/": rabbitmq.url,
                '5672, "guest", "guest"': f"{rabbitmq.port}, {rabbitmq.username!r}, {rabbitmq.password!r}",
            }
        self._env = self._start_empty() if empty else self._start_installed()
        for path in (self.cwd / "examples").rglob("*"):
            if path.suffix in (".py", ".yaml"):
                path.write_text(readdress(path.read_text(encoding="utf-8"), self._addresses), encoding="utf-8")

    def follow(self, page):
        """Paste each block of commands, and check that its last prints what the page shows."""
        for commands, shown in steps(page):
            *first, last = [line for line in commands.splitlines() if line not in NOT_RUN]
            for line in first:
                self.run(line)
            if last.endswith("# Ctrl-C ends it"):
                printed = self.interrupt(last, lambda job, shown=shown: len(job.output()) >= len(shown))
            else:
                printed = self.run(last)
            if last.startswith("make "):
                printed = printed[-len(shown) :]  # It first tells of the build.
            assert printed == shown, last
            # A reader sees the servers start before going on to the next block, but not within one.
            for job, port in self._starting:
                wait_until(lambda job=job, port=port: job.poll() is not None or is_listening(port), what=job.args)
                assert job.poll() is None, job.errors()

    def run(self, line):
        """Return the standard output of a command, which must succeed, or None if it ends with `&`."""
        if shlex.split(line, comments=True)[-1] == "&":
            command = line.rpartition("&")[0]
            ((flags, port),) = [server for name, server in self._servers.items() if command.startswith(name)]
            self._starting.append((self._start(f"exec {command} {flags}"), port))
            return None
        job = self._start(line)
        job.stdin.close()
        assert job.wait() == 0, f"{line}\n{job.output()}{job.errors()}"
        return job.output()

    def interrupt(self, line, condition):
        """Press Ctrl-C once `condition(job)` holds, and return the standard output."""
        job = self._start(f"exec {line}")
        wait_until(lambda: job.poll() is not None or condition(job), what=line)
        assert job.poll() is None, job.errors()
        assert job.stop(signal.SIGINT) in (0, -signal.SIGINT), job.errors()
        return job.output()

    def close(self):
        for job in self._jobs:
            job.close()
            print(job.args[-1], job.errors()[-2000:], file=sys.stderr)  # pytest shows this if the test failed.

    def _start(self, line):
        command = ["sh", "-c", readdress(line, self._addresses)]
        self._jobs.append(Background(command, self._folder / f"job{len(self._jobs)}", cwd=self.cwd, env=self._env))
        return self._jobs[-1]

    def _start_empty(self):
        copy_checkout(self.cwd)
        subprocess.run([sys.executable, "-m", "venv", self._folder / "venv"], check=True)
        env = {name: value for name, value in os.environ.items() if name not in INHERITED}
        return env | {"PATH": f"{self._folder / 'venv/bin'}{os.pathsep}{env['PATH']}"}

    def _start_installed(self):
        shutil.copytree(EXAMPLES, self.cwd / "examples")
        commands = self._folder / "bin"
        commands.mkdir()
        for name, arguments in {"python": "", "rp-connect-python": "-m rp_connect"}.items():
            (commands / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
            (commands / name).chmod(0o755)
        return os.environ | {"PATH": f"{commands}{os.pathsep}{os.environ['PATH']}"}


def readdress(text, addresses):
    return re.sub("|".join(map(re.escape, addresses)), lambda found: addresses[found[0]], text)
