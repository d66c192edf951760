"""`timeout` in every mode, and what `process` mode contains: crashes, runaway native calls and its own children."""

import contextlib
import os
import re
import signal
import subprocess

import psutil
import pytest

from rp_connect._binary import engine_env
from tests.modes.helpers import Flagged, batches, pipeline, python, results

TIMED_OUT = "TimeoutError: the code ran past `timeout`"
INIT = """
import asyncio, os, re, resource, signal, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

def spin():
    while True:
        pass

def stubborn():
    try:
        spin()
    except BaseException:
        pass
    while True:
        try:
            sum(range(100))
        except Exception:
            pass

def regex():
    re.match("(a+)+$", "a" * 99 + "b")

def deaf():
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    regex()

def segfault():
    import ctypes
    ctypes.string_at(0)
"""
# A number passes, and a string is code to run.
SYNC = "root = eval(this) if isinstance(this, str) else -this"
ASYNC = "await asyncio.sleep(0)\nroot = await eval(this) if isinstance(this, str) else -this"


def check(made, given, errors):
    """Each string of `given` must be flagged with the next of `errors`, and each number negated."""
    assert [each.content.strip('"') if isinstance(each, Flagged) else -each for each in made] == given
    for flag, error in zip([each for each in made if isinstance(each, Flagged)], errors, strict=True):
        assert error in flag


def test_timeout_flags_only_the_slow_message(python_exe, mode, process):
    given = [1, "spin()", 2, "stubborn()", 3]
    made = process(given, python(SYNC, init=INIT, timeout="300ms", workers=1, mode=mode, exe=python_exe))
    check(made, given, [TIMED_OUT] * 2)


def test_timeouts_that_land_as_the_code_ends_or_prints_do_not_hang(python_exe, process):
    script = """
end = time.monotonic() + 0.002 + this % 40 * 0.0001
while time.monotonic() < end:
    print(end="", flush=True)
"""
    made = process(range(400), python(script, init=INIT, timeout="4ms", workers=2, exe=python_exe))
    assert [int(each.content) if isinstance(each, Flagged) else each for each in made] == list(range(400))
    assert {TIMED_OUT in each for each in made if isinstance(each, Flagged)} == {True}


def test_timeout_in_async_code(python_exe, mode, run_config):
    given = [[1, "asyncio.sleep(999)", 2], ["spin()"], [3]]
    step = python(ASYNC, init=INIT, timeout="300ms", workers=1, mode=mode, exe=python_exe)
    done = run_config(pipeline(step), batches(*given))
    assert done.returncode == 0, done.stderr
    check(results(done.stdout), [each for batch in given for each in batch], [TIMED_OUT] * 2)


@pytest.mark.parametrize("mode", ["global", "isolated_legacy", "process"])
def test_timeout_is_for_each_message_or_for_one_call_under_batch(mode, process):
    fields = {"init": INIT, "timeout": "1s", "workers": 1, "mode": mode}
    each = python("time.sleep(0.05)\nmeta['slept'] = True", **fields)
    made = process(
        range(25), each, python("assert all(m.metadata['slept'] for m in messages)\nspin()", batch=True, **fields)
    )
    assert [TIMED_OUT in flag for flag in made] == [True] * 25


@pytest.mark.parametrize("mode", ["global", "process"])
def test_timeout_in_an_output_rejects_only_its_message(mode, run_config, tmp_path):
    slow = python(f"{SYNC}\nprint(root)", init=INIT, timeout="300ms", mode=mode)
    config = pipeline(output={"fallback": [slow, {"file": {"path": "rejected"}}]}, logger={"level": "OFF"})
    del config["pipeline"]
    done = run_config(config, batches([1, "spin()", 2]))
    assert (done.returncode, set(done.stdout.split())) == (0, {"-1", "-2"})
    assert (tmp_path / "rejected").read_text() == '"spin()"\n'


@pytest.mark.needs_no_libpython
def test_a_child_that_dies_flags_only_the_message_that_killed_it(python_exe, process):
    given = [1, 2, "segfault()", 3, 4, 5, "os._exit(7)", 6]
    made = process(given, python(SYNC, init=INIT, workers=2, mode="process", exe=python_exe))
    check(made, given, ["segmentation fault", "exit status 7"])


def test_a_death_in_async_code_spares_the_other_messages_in_flight(run_config):
    given = [[1, "segfault()", 2], [3, 4], [5, "os.abort()"], [6]]
    config = pipeline(python(ASYNC, init=INIT, workers=1, mode="process"))
    config["pipeline"]["threads"] = 4
    done = run_config(config, batches(*given))
    assert done.returncode == 0, done.stderr
    made = results(done.stdout)
    assert sorted(-each for each in made if not isinstance(each, Flagged)) == [1, 2, 3, 4, 5, 6]
    assert sorted(each.content for each in made if isinstance(each, Flagged)) == ['"os.abort()"', '"segfault()"']


def test_timeout_stops_native_code_in_a_child(process):
    given = [1, "regex()", 2, "time.sleep(999)", 3]
    check(process(given, python(SYNC, init=INIT, timeout="300ms", workers=2, mode="process")), given, [TIMED_OUT] * 2)


@pytest.mark.parametrize(("script", "error"), [(SYNC, TIMED_OUT), (ASYNC, "process ended")], ids=["sync", "async"])
def test_timeout_holds_in_a_child_that_ignores_the_alarm_signal(script, error, process):
    given = [1, "deaf()", 2]
    check(process(given, python(script, init=INIT, timeout="300ms", workers=1, mode="process")), given, [error])


def test_a_child_that_is_killed_while_idle_costs_no_message(start_config, wait_until):
    engine = start_config(pipeline(python("root = -this", mode="process", workers=1)))
    engine.send(batches([1]))
    wait_until(engine.output)
    (child,) = psutil.Process(engine.pid).children()
    child.kill()
    engine.send(batches([2], [3, 4]))
    wait_until(lambda: len(results(engine.output())) == 4)
    assert results(engine.output()) == [-1, -2, -3, -4]
    assert engine.stop() == 0


def test_timeout_holds_in_a_child_that_catches_its_cancellation(process):
    init = f"""{INIT}
async def retry():
    while True:
        try:
            await asyncio.sleep(999)
        except BaseException:
            pass
"""
    given = [1, "retry()", 2]
    check(process(given, python(ASYNC, init=init, timeout="300ms", workers=1, mode="process")), given, [TIMED_OUT])


def test_a_message_is_not_blamed_for_an_earlier_timeout(run_config):
    """The first replacement fails to start, so the next message finds the child that timed out."""
    init = f"{INIT}\nif os.path.exists('down'):\n    os.remove('down')\n    raise OSError('no database')"
    given = [["open('down', 'w').close() or spin()"], [1]]
    done = run_config(pipeline(python(SYNC, init=init, timeout="300ms", workers=1, mode="process")), batches(*given))
    assert done.returncode == 0, done.stderr
    slow, innocent = results(done.stdout)
    assert (TIMED_OUT in slow, "no database" in slow, innocent) == (True, True, -1)


def test_an_input_whose_child_dies_ends_the_run_with_a_failure(run_config):
    source = python("import os\ndef read():\n    yield 1\n    os._exit(7)", mode="process")
    done = run_config(pipeline(input=source))
    assert (done.returncode, results(done.stdout)) == (1, [1])
    assert "exit status 7" in done.stderr


def test_a_crash_in_init_stops_the_start(run_config):
    done = run_config(pipeline(python("pass", init=f"{INIT}\nsegfault()", mode="process", workers=2)))
    assert done.returncode == 1
    assert re.search(r"the Python process ended \(signal: segmentation fault", done.stderr)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE  # A container may have nobody to reap it.
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def run_in_session(binary, write_config, tmp_path):
    """Runs a config for one message, in a session of its own, with no terminal or with that of a descriptor."""

    def run(step, terminal=None):
        config = write_config(pipeline(step, input={"generate": {"mapping": "root = 1", "count": 1}}))
        start = os.setsid if terminal is None else lambda: os.login_tty(os.dup(terminal))
        subprocess.run(
            [binary, "run", config], cwd=tmp_path, env=engine_env(), preexec_fn=start, timeout=60, check=True
        )

    return run


def test_the_programs_that_a_child_started_end_with_its_timeout(run_in_session, wait_until, tmp_path):
    script = "subprocess.run('echo $$ > started; exec sleep 90', shell=True)"
    run_in_session(python(script, init="import subprocess", timeout="2s", workers=1, mode="process"))
    with contextlib.suppress(psutil.NoSuchProcess):
        program = psutil.Process(int((tmp_path / "started").read_text()))
        wait_until(lambda: is_gone(program))


def test_a_child_can_read_the_terminal(run_in_session, tmp_path):
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb"):
        keys.write(b"typed\n")
        run_in_session(python("open(input(), 'w').close()", workers=1, mode="process"), terminal)
    assert (tmp_path / "typed").exists()


def test_no_child_outlives_a_killed_host(start_config, wait_until, tmp_path):
    source = python("import time\ndef read():\n    yield 1\n    time.sleep(999)", mode="process")
    stuck = python("open('stuck', 'w').close()\nregex()", init=INIT, mode="process", workers=2)
    engine = start_config(pipeline(stuck, input=source, output=python("pass", mode="process")))
    wait_until((tmp_path / "stuck").exists)
    children = psutil.Process(engine.pid).children()
    assert len(children) == 4
    assert engine.stop(signal.SIGKILL) == -signal.SIGKILL
    wait_until(lambda: all(map(is_gone, children)))


def test_a_signal_to_every_process_lets_the_children_finish(start_config, wait_until, tmp_path):
    """As Ctrl-C and a service manager send it."""
    script = "open('working', 'a').write('x')\nwhile not os.path.exists('signalled'): time.sleep(0.01)\nroot = -this"
    engine = start_config(pipeline(python(script, init=INIT, close="print('closed')", mode="process", workers=1)))
    engine.send(batches([1]))
    wait_until((tmp_path / "working").exists)
    host = psutil.Process(engine.pid)
    for each in (*host.children(), host):
        each.send_signal(signal.SIGINT)
    (tmp_path / "signalled").touch()
    assert engine.wait(60) == 0
    assert (results(engine.output()), (tmp_path / "working").read_text()) == ([-1], "x")
    assert "closed\n" in engine.errors()
