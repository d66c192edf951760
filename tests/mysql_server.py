"""A real MySQL for tests, as a context manager. It is conda-forge's, and listens only on loopback."""

import contextlib
import getpass
import subprocess
import tempfile
import uuid
from pathlib import Path

import pymysql

from tests.conda_packages import CACHE, installation
from tests.support import Background, free_port, wait_until

VERSION = "9"
_SETTINGS = (
    "--no-defaults --skip-log-bin --skip-performance-schema --innodb-redo-log-capacity=8M --innodb-doublewrite=0"
)


class MySQL:
    def __init__(self):
        self._program = installation(CACHE / f"mysql-{VERSION}", f"mysql-server={VERSION}") / "bin" / "mysqld"
        self._account = {"host": "127.0.0.1", "port": free_port(), "user": "root", "password": uuid.uuid4().hex}

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mysql-")))
            command = [self._program, *_SETTINGS.split(), f"--user={getpass.getuser()}", f"--datadir={folder}/data"]
            subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
            (folder / "start.sql").write_text(f"ALTER USER root@localhost IDENTIFIED BY '{self._account['password']}';")
            command += ["--bind-address=127.0.0.1", f"--port={self._account['port']}", "--mysqlx=0"]
            command += [f"--socket={folder}/socket", f"--init-file={folder}/start.sql"]
            self._process = Background(command, folder / "server")
            cleanup.callback(self._process.close)
            wait_until(self._has_started, timeout=120, what="MySQL to start")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def create_database(self):
        """Make an empty database, and return the keywords of `pymysql.connect` for it."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        with pymysql.connect(**self._account) as connection:
            connection.query(f"create database {name}")
        return self._account | {"database": name}

    def _has_started(self):
        log = self._process.errors()
        assert self._process.poll() is None, f"MySQL did not start:\n{log[-4000:]}"
        return "ready for connections" in log
