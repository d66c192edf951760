"""A real Postgres for tests, as a context manager. It is conda-forge's, and listens only on loopback."""

import contextlib
import os
import pwd
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.conda_packages import CACHE, installation
from tests.support import Background, free_port, wait_until

VERSION = "18"
# Postgres refuses to run as root, and the user who runs it then cannot read root's home.
CACHE_FOR_ROOT = Path("/var/cache/rp-connect-python")


class Postgres:
    """`stop` then `start` keeps the port and the data."""

    def __init__(self):
        self._user, cache = {}, CACHE
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._user, cache = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}, CACHE_FOR_ROOT
        self._programs = installation(cache / f"postgresql-{VERSION}", f"postgresql={VERSION}") / "bin"
        self._port, self._password = free_port(), uuid.uuid4().hex

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="postgres-")))
            (self._folder / "password").write_text(self._password)
            if self._user:
                os.chown(self._folder, self._user["user"], self._user["group"])
            options = "--username=tester --pwfile=password --auth=password --encoding=UTF8 --no-locale --no-sync data"
            command = [self._programs / "initdb", *options.split()]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=self._folder, **self._user)
            self._process = None
            cleanup.callback(self.stop)
            self.start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start(self):
        settings = ["--listen_addresses=127.0.0.1", f"--port={self._port}", "--unix_socket_directories=", "--fsync=off"]
        command = [self._programs / "postgres", "-D", "data", *settings]
        self._process = Background(command, self._folder / "server", cwd=self._folder, **self._user)
        wait_until(self._has_started, what="Postgres to start")

    def stop(self):
        """Shut down as `pg_ctl stop` does, which ends every connection."""
        if self._process is not None:
            self._process.stop(signal.SIGINT)
            self._process.close()
            self._process = None

    def create_database(self):
        """Make an empty database, and return its URL."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        query(self._url("postgres"), f"create database {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://tester:{self._password}@127.0.0.1:{self._port}/{database}"

    def _has_started(self):
        log = self._process.errors()
        assert self._process.poll() is None, f"Postgres did not start:\n{log[-4000:]}"
        return "ready to accept connections" in log


def query(url, statement):
    """Run a statement on a connection of its own, and return its rows if it has any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None
