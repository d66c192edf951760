import contextlib

import httpx
import pytest

from tests.streams.output_forms import write_numbers
from tests.support import is_listening, wait_until


@pytest.fixture
def write(run_config, tmp_path):
    """`write(output, count)` sends that many numbers to an output, and gives what it recorded and rejected."""
    return lambda *arguments, **options: write_numbers(run_config, tmp_path, *arguments, **options)


@pytest.fixture
def start_server(start_binary, free_port):
    """`start_server(*settings)` gives an engine in streams mode, with its `url`, and `api` to call its streams."""
    with contextlib.ExitStack() as clients:

        def start(*settings, host="127.0.0.1", **options):
            port = free_port()
            flags = [f"--set={setting}" for setting in (f"http.address={host}:{port}", *settings)]
            engine = start_binary("streams", *flags, **options)
            wait_until(lambda: "Launching" in engine.errors() and is_listening(port))
            engine.url = f"http://127.0.0.1:{port}"
            client = httpx.Client(base_url=f"{engine.url}/streams/", timeout=60, trust_env=False)
            engine.api = clients.enter_context(client)
            return engine

        yield start
