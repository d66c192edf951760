"""Which exceptions are connection errors, and the fields `connect` and `reconnect_on`."""

import os
import subprocess

import pytest

from rp_connect._binary import engine_env
from tests.streams.helpers import config, lines, logged, numbers, python
from tests.streams.output_forms import SET_ASIDE, Form, each_form, each_mode, generated

ADVICE = "move that code to the `connect` field"
HELPERS = """
    import socket, sqlite3, httpx, urllib.error, urllib.request
    state.failed = False
    def named(name, base=Exception, **attributes):
        return type(name, (base,), attributes)
    def break_socket():
        ours, theirs = socket.socketpair()
        theirs.close()
        ours.send(b"x")
    def refuse(get):
        with socket.socket() as deaf:  # It holds a port, and does not listen.
            deaf.bind(("127.0.0.1", 0))
            get("http://127.0.0.1:%d/" % deaf.getsockname()[1])
    def answer(status):
        httpx.Response(status, request=httpx.Request("GET", "http://127.0.0.1/")).raise_for_status()
"""


@pytest.fixture
def reconnects(write, tmp_path):
    """`reconnects(statement)` says whether an output connects again after failing so, or rejects the message."""

    def reconnects(statement, **fields):
        code = f"if not state.failed:\n    state.failed = True\n    {statement}"
        done = write(Form().output(tmp_path, code, init=HELPERS, connect="record('connect')", **fields), 1)
        assert (len(done.events), len(done.rejected)) in [(2, 0), (1, 1)]
        assert "NameError" not in done.log
        return not done.rejected

    return reconnects


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("raise ConnectionRefusedError", True),
        ("break_socket()", True),
        ("raise named('ConnectionError', OSError)", True),
        ("raise named('AdminShutdown', named('OperationalError'))", True),
        ("raise named('InterfaceError')", True),
        ("raise ExceptionGroup('tasks', [ValueError(), ConnectionResetError()])", True),
        ("raise ExceptionGroup('tasks', [ValueError()])", False),
        ("raise OSError('ConnectionError')", False),
        ("raise httpx.ConnectError('with no cause')", False),
        ("refuse(httpx.Client(trust_env=False).get)", True),
        ("refuse(urllib.request.build_opener(urllib.request.ProxyHandler({})).open)", True),
        ("raise ValueError('bad row') from ConnectionResetError()", False),
        ("raise socket.timeout", True),
        ("answer(503)", True),
        ("answer(400)", False),
        ("raise urllib.error.HTTPError('url', 429, 'slow down', None, None)", True),
        ("sqlite3.connect(':memory:').execute('select * from missing')", False),
        ("raise sqlite3.InterfaceError", False),
        ("raise named('OperationalError', sqlstate='57P01')", True),
        ("raise named('OperationalError', sqlstate='22007')", False),
        ("raise named('OperationalError', pgcode='54000')", False),
        ("raise named('OperationalError', orig=sqlite3.OperationalError())", False),
    ],
)
def test_the_default(reconnects, statement, expected):
    assert reconnects(statement) == expected


@pytest.mark.parametrize(
    ("names", "statement", "expected"),
    [
        (["TransportError"], "raise httpx.ConnectError('down')", True),
        (["httpx.TransportError"], "raise httpx.ConnectError('down')", True),
        (["http.TransportError"], "raise httpx.ConnectError('down')", False),
        (["asyncio.QueueFull"], "raise asyncio.QueueFull", True),
        (["sqlite3.OperationalError"], "raise sqlite3.OperationalError", True),
        (["KeyError"], "raise ConnectionResetError", False),
        ([], "raise ConnectionResetError", False),
    ],
)
def test_reconnect_on_replaces_the_default(reconnects, names, statement, expected):
    assert reconnects(statement, reconnect_on=names) == expected


@each_mode
def test_running_past_the_timeout_is_no_connection_error(write, tmp_path, form):
    hang = "await asyncio.sleep(3600)" if form.is_async else "while True: time.sleep(0.01)"
    done = write(form.output(tmp_path, hang, connect="pass", timeout="300ms", reconnect_on=["TimeoutError"]), 1)
    assert (list(done.rejected), "Connected again" in done.log) == ([0], False)


@each_mode
def test_a_broken_standard_output_is_neither_reconnected_nor_halved(binary, write_config, tmp_path, form):
    output = form.output(tmp_path, "record(this)\nprint(this)", connect="record('connect')", batch=True)
    path = write_config(config(generated(2), output={"fallback": [output, SET_ASIDE]}))
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        options = {"stderr": subprocess.PIPE, "text": True, "cwd": tmp_path, "env": engine_env(), "timeout": 120}
        result = subprocess.run([binary, "run", path], stdout=closed, **options)
    assert lines(tmp_path / "events") == ["connect", [0, 1]]
    assert "BrokenPipeError: [Errno 32] Broken pipe (script line" in result.stderr


@each_form
@pytest.mark.parametrize(("count", "advised"), [(1, 0), (20, 1)])
def test_without_connect_each_is_rejected_and_repeated_errors_name_the_cure(write, tmp_path, form, count, advised):
    done = write(form.output(tmp_path, "record(this)\nraise ConnectionResetError"), count)
    assert done.events == list(done.rejected) == list(range(count))
    assert done.log.count(ADVICE) == advised


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"script": "pass", "connect": "x = 1\ndb = ("}, "(connect line 2: db = ()"),
        ({"function": "sinks:Sink", "connect": "return"}, "'return' outside function (connect line 1"),
        ({"script": "pass", "connect": 'port = 1\nprint(f"${port:.2f}")'}, "connect line 2: the engine took ${port}"),
        ({"script": "pass", "reconnect_on": "OSError"}, "expected array value"),
        ({"script": "pass", "reconnect_on": ["OSError, KeyError"]}, "`reconnect_on` must hold names like"),
    ],
)
def test_the_lint_finds_a_wrong_field(run_config, fields, problem):
    result = run_config(config(numbers(1), output={"python": fields}), command="lint")
    assert result.returncode == 1
    assert problem in logged(result)


def test_a_processor_has_no_connect(run_config):
    result = run_config(config(numbers(1), python("pass", connect="pass")), command="lint")
    assert (result.returncode, "field connect not recognised" in logged(result)) == (1, True)


def test_a_secret_in_connect_is_kept_out_of_the_log(run_config):
    output = python("pass", connect='raise OSError("cannot log in with ${DB_PASSWORD}")')
    log = logged(run_config(config(numbers(1), output=output), env={"DB_PASSWORD": "hunter2hunter2"}))
    assert "OSError: cannot log in with ${DB_PASSWORD} (connect line 1: " in log
    assert "hunter2" not in log
