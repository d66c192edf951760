"""Fixtures for every test, which drive the built binary. Import helpers by their full name, as `tests.support`."""

import itertools
import signal
import subprocess
import sys

import pytest
import yaml

from rp_connect._binary import engine_env, find_binary
from scripts.conda_python import VERSIONS, conda_python
from tests import support

pytest_plugins = [
    "tests.kafka_fixtures",
    "tests.mysql_fixtures",
    "tests.postgres_fixtures",
    "tests.rabbit_fixtures",
    "tests.script_fixtures",
]

# A shell starts a background job with SIGINT ignored, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def binary():
    return find_binary()


@pytest.fixture(
    scope="session",
    params=["default", *(pytest.param(v, marks=[pytest.mark.full, pytest.mark.timeout(900)]) for v in VERSIONS)],
)
def python_exe(request):
    """Each Python in turn, for `exe`: the one that runs the tests, then conda-forge's."""
    return sys.executable if request.param == "default" else str(conda_python(request.param))


@pytest.fixture(scope="session")
def free_port():
    """`free_port()` gives an unused port on 127.0.0.1."""
    return support.free_port


@pytest.fixture(scope="session")
def wait_until():
    """`wait_until(condition, timeout=60)` gives the condition's first true result."""
    return support.wait_until


@pytest.fixture
def write_config(tmp_path):
    """`write_config(config)` saves a dict or YAML text in `tmp_path`, and gives the path."""
    numbers = itertools.count(1)

    def write(config):
        path = tmp_path / f"config{next(numbers)}.yaml"
        text = config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def run_binary(binary, tmp_path):
    """`run_binary(*args, stdin="")` runs the binary in `tmp_path` to its end, and gives the CompletedProcess.

    Its output is bytes if `stdin` is, and text otherwise. The exit code is the caller's to check.
    """

    def run(*args, stdin="", env=None, cwd=tmp_path, timeout=120):
        return subprocess.run(
            [binary, *map(str, args)],
            input=stdin,
            capture_output=True,
            encoding=None if isinstance(stdin, bytes) else "utf-8",
            env=engine_env() | (env or {}),
            cwd=cwd,
            timeout=timeout,
        )

    return run


@pytest.fixture
def run_config(run_binary, write_config):
    """`run_config(config, stdin="")` is `run_binary` on `run CONFIG`. `args` go before the path."""

    def run(config, stdin="", *, command="run", args=(), **options):
        return run_binary(command, *args, write_config(config), stdin=stdin, **options)

    return run


@pytest.fixture
def start_binary(binary, tmp_path):
    """`start_binary(*args)` gives a `support.Background` process, which is killed when the test ends."""
    started = []

    def start(*args, env=None, cwd=tmp_path):
        logs = tmp_path / f"process{len(started) + 1}"
        started.append(support.Background([binary, *map(str, args)], logs, env=engine_env() | (env or {}), cwd=cwd))
        return started[-1]

    yield start
    for process in started:
        process.close()
        print(process.errors()[-5000:], file=sys.stderr)  # pytest shows this if the test failed.


@pytest.fixture
def start_config(start_binary, write_config):
    """`start_config(config)` is `start_binary` on `run CONFIG`. `args` go before the path."""

    def start(config, *, args=(), **options):
        return start_binary("run", *args, write_config(config), **options)

    return start
