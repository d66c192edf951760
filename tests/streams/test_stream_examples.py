"""The examples that need a server or write a file."""

import sys

from tests.manual import EXAMPLES
from tests.streams.helpers import delivered
from tests.support import Background, is_listening, wait_until


def test_the_paged_api_is_read_to_its_end(run_binary, free_port, tmp_path):
    port = free_port()
    server = Background([sys.executable, EXAMPLES / "input/paged_server.py", str(port)], tmp_path / "server")
    try:
        wait_until(lambda: is_listening(port))
        env = {"API_URL": f"http://127.0.0.1:{port}", "NO_PROXY": "127.0.0.1"}
        products = delivered(run_binary("run", EXAMPLES / "input/paged_api.yaml", env=env))
    finally:
        server.close()
    assert [product["id"] for product in products] == list(range(250))


def test_the_jobs_are_told_their_outcomes(run_binary, tmp_path):
    assert delivered(run_binary("run", EXAMPLES / "input/acknowledged.yaml")) == [10, 20]
    assert (tmp_path / "jobs.txt").read_text() == "{10: 'done', 5000: 'failed: too large', 20: 'done'}\n"
