"""The `file` and `stdout` outputs."""

import contextlib
import json
import resource
import signal
import subprocess

import pytest

from rp_connect._binary import engine_env
from tests.files.helpers import BATCHED, stdin
from tests.streams.helpers import PRINT, config, delivered, logged, parsed


def to_file(path="out", **fields):
    return {"file": {"path": path, **fields}}


@pytest.mark.parametrize(
    ("codec", "in_file", "on_stdout"),
    [
        ("lines", "a\n\nb;\n", "a\n\nb;\n"),
        ("delim:;", "a;\n;b;", "a;\n;b;"),
        ("append", "a\nb;", "a\nb;"),
        ("all-bytes", "b;", "a\nb;"),
    ],
)
def test_codecs(run_config, tmp_path, codec, in_file, on_stdout):
    both = {"broker": {"outputs": [to_file("new/out", codec=codec), {"stdout": {"codec": codec}}]}}
    quiet = {"level": "none"}
    result = run_config(
        config(stdin(BATCHED), {"mapping": "root = this"}, output=both, logger=quiet), '"a"\n"\\n"\n"b;"'
    )
    assert (result.returncode, (tmp_path / "new/out").read_text(), result.stdout) == (0, in_file, on_stdout)


def test_a_message_with_a_bad_path_fails_alone(run_config, tmp_path):
    rows = [{"to": "a", "n": 1}, {"n": 2}, {"to": "b", "n": 3}, {"to": "x" * 300, "n": 4}, {"to": "a", "n": 5}]
    output = {"fallback": [to_file("out/${! this.to.not_null() }"), to_file("out/failed")]}
    assert delivered(run_config(config(stdin(BATCHED), output=output), "\n".join(map(json.dumps, rows)) + "\n")) == []
    written = {path.name: [row["n"] for row in parsed(path.read_text())] for path in (tmp_path / "out").iterdir()}
    assert written == {"a": [1, 5], "b": [3], "failed": [2, 4]}


@pytest.mark.parametrize("last", ["plain text", '{"n": 0}', "[INFO] started", '"open', "12"])
def test_a_last_line_without_a_newline_is_kept_and_ended(run_config, tmp_path, last):
    (tmp_path / "out").write_text(f"first\n{last}")
    assert delivered(run_config(config(stdin(), output=to_file()), "new\n")) == []
    assert (tmp_path / "out").read_text() == f"first\n{last}\nnew\n"


@pytest.mark.parametrize("is_killed", [True, False])
def test_text_is_moved_aside_only_if_the_last_run_was_killed(start_config, run_config, wait_until, tmp_path, is_killed):
    out, whole = tmp_path / "out", config(stdin(), output=to_file())
    engine = start_config(whole)
    engine.send("first\n")
    wait_until(lambda: out.exists() and out.read_text())
    engine.stop(signal.SIGKILL if is_killed else signal.SIGTERM)
    with out.open("a") as file:
        file.write("sec")
    assert delivered(run_config(whole, "new\n")) == []
    texts = {path.name: path.read_text() for path in tmp_path.glob("out*")}
    assert texts == ({"out": "first\nnew\n", "out.cut-off": "sec\n"} if is_killed else {"out": "first\nsec\nnew\n"})


@pytest.mark.parametrize("before", ["", '{"n": 1}\n'])
@pytest.mark.parametrize("size", [1, 200_000])
def test_json_that_a_killed_run_cut_off_is_moved_aside(run_config, tmp_path, before, size):
    part = json.dumps({"text": "x" * 200_000})[:size]
    (tmp_path / "out").write_text(before + part)
    result = run_config(config(stdin(), output=to_file()), '{"n": 2}\n')
    assert (tmp_path / "out").read_text() == before + '{"n": 2}\n'
    assert (tmp_path / "out.cut-off").read_text() == part + "\n"
    assert "It is now in out.cut-off" in logged(result)


@pytest.fixture
def start_piped(binary, write_config, tmp_path):
    """`start_piped(source, output, stdout)` gives a process whose standard input and log are pipes."""
    with contextlib.ExitStack() as cleanup:

        def start(source, output, stdout, **fields):
            path = write_config(config(source, output=output, logger={"file": {"path": "/dev/stderr"}}, **fields))
            streams = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": subprocess.PIPE}
            engine = subprocess.Popen([binary, "run", path], **streams, text=True, cwd=tmp_path, env=engine_env())
            cleanup.enter_context(engine)
            cleanup.callback(engine.kill)
            return engine

        yield start


@pytest.mark.parametrize("output", [to_file(), PRINT], ids=["file", "stdout"])
def test_a_write_that_fails_part_way_leaves_only_whole_lines(start_piped, tmp_path, output):
    rows = [{"n": n, "text": "x" * 50} for n in range(5)]
    with (tmp_path / "out").open("wb") as stdout:
        engine = start_piped(stdin(), output, stdout)
    # The limit stands for a disk that is full for a while.
    usual = resource.prlimit(engine.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(engine.pid, resource.RLIMIT_FSIZE, (100, usual[1]))
    engine.stdin.write("".join(json.dumps(row) + "\n" for row in rows))
    engine.stdin.close()
    assert any("file too large" in line for line in engine.stderr)
    resource.prlimit(engine.pid, resource.RLIMIT_FSIZE, usual)
    engine.stderr.read()
    assert engine.wait() == 0
    assert sorted(parsed((tmp_path / "out").read_text()), key=str) == rows


@pytest.mark.parametrize("output", [PRINT, to_file("/dev/stdout")], ids=["stdout", "file"])
def test_a_closed_pipe_is_an_error_and_not_a_sigpipe(start_piped, output):
    endless = {"generate": {"mapping": "root = 1", "interval": ""}}
    engine = start_piped(endless, output, subprocess.PIPE, shutdown_timeout="1s")
    assert engine.stdout.readline() == "1\n"
    engine.stdout.close()
    assert any("standard output was closed by its reader" in line for line in engine.stderr)
    engine.terminate()
    engine.stderr.read()
    assert engine.wait() != -signal.SIGPIPE
