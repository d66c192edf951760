"""Fixtures that run many scripts and functions on one engine, which is the built binary."""

import itertools
import textwrap
import venv

import pytest

from rp_connect._link import Link
from scripts.conda_python import WITHOUT_LIBPYTHON

CACHES = {"cache_resources": [{"label": "memo", "memory": {"compaction_interval": "1ms"}}]}


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_no_libpython: runs on every Python, since it embeds none")


def pytest_collection_modifyitems(items):
    """A Python that cannot be embedded is paired only with tests of `mode: process`."""

    def is_possible(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        is_child = params.get("mode") == "process" or item.get_closest_marker("needs_no_libpython")
        return is_child or params.get("python_exe") not in WITHOUT_LIBPYTHON

    items[:] = filter(is_possible, items)


@pytest.fixture(scope="module")
def shared_engine():
    with Link() as link:
        yield link


@pytest.fixture
def run_chain(shared_engine):
    """`run_chain(processors, messages)` gives the Messages that one batch becomes. There is a cache called memo."""

    def run(processors, messages):
        with shared_engine.processor(processors, resources=CACHES) as chain:
            return chain.process(messages)

    return run


@pytest.fixture
def run_script(run_chain):
    """`run_script(script, *messages, **fields)` is `run_chain` with one processor, on `{}` if nothing else."""

    def run(script, *messages, **fields):
        return run_chain([{"python": {"script": textwrap.dedent(script), **fields}}], messages or [{}])

    return run


@pytest.fixture
def write_function(tmp_path):
    """`write_function(source)` saves a module, and gives the `function` field for its `step`."""
    numbers = itertools.count(1)

    def write(source):
        path = tmp_path / f"steps{next(numbers)}.py"
        path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return f"{path}:step"

    return write


@pytest.fixture
def run_function(run_chain, write_function):
    """As `run_script`, for a module's `step`."""

    def run(source, *messages, **fields):
        return run_chain([{"python": {"function": write_function(source), **fields}}], messages or [{}])

    return run


@pytest.fixture
def run_lines(run_config):
    """`run_lines(fields, stdin)` runs a `python` processor from standard input to standard output, flagged or not."""

    def run(fields, stdin="{}\n", *, config=None, **options):
        whole = {
            "input": {"stdin": {"scanner": {"batched_lines": {}}}},
            "pipeline": {"processors": [{"label": "mine", "python": fields}]},
            "output": {"stdout": {}},
            "http": {"enabled": False},
            "on_error": {"action": "pass"},
        }
        return run_config(whole | (config or {}), stdin, **options)

    return run


@pytest.fixture(scope="session")
def without_msgspec(tmp_path_factory):
    """The fields for a Python in which nothing is installed."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return {"mode": "process", "workers": 1, "exe": str(folder / "bin/python")}


def values(messages):
    """Return the values of messages, none of which may have failed."""
    assert [message.error for message in messages if message.error] == []
    return [message.value for message in messages]
