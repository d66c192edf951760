import subprocess

import pytest

from tests.proxy.support import QUICK, Proxy


@pytest.fixture
def launch(start_binary):
    """`launch(*flags)` starts a proxy with just those flags, by default on a free port."""
    started = []

    def start(*flags, listen="127.0.0.1:0", **options):
        started.append(Proxy(start_binary("proxy", "--listen", listen, *flags, **options)))
        return started[-1]

    yield start
    for each in started:
        each.channel.close()


@pytest.fixture
def start_proxy(launch, broker):
    """`start_proxy(*flags)` starts a quick proxy for `broker`."""
    return lambda *flags, **options: launch("--brokers", broker.address, *QUICK, *flags, **options)


@pytest.fixture
def proxy(start_proxy):
    return start_proxy()


@pytest.fixture
def certificate(tmp_path):
    """`certificate(name)` gives the paths of a new self-signed certificate and its key."""

    def make(name):
        pem, key = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*command.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
        return pem, key

    return make
