"""Debian's build of the Prometheus Pushgateway, which is unpacked once and then kept."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

from tests.conda_packages import CACHE
from tests.support import Background, free_port, is_listening, wait_until


def _executable():
    path = CACHE / "prometheus-pushgateway"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            subprocess.run(["apt-get", "download", "--quiet", path.name], cwd=folder, check=True)
            subprocess.run(["dpkg", "--extract", *Path(folder).glob("*.deb"), folder], check=True)
            Path(folder, "usr/bin", path.name).rename(path)
    return path


@contextlib.contextmanager
def pushgateway(folder):
    """Give the URL of an empty gateway."""
    port = free_port()
    server = Background(
        [_executable(), f"--web.listen-address=127.0.0.1:{port}", "--persistence.file="], folder / "gateway"
    )
    try:
        wait_until(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        server.close()
