"""Draining, `close` and exit codes."""

import signal

import pytest

from tests.streams.helpers import MODES, config, delivered, lines, logged, numbers, parsed, printed, python, recording

COUNTING = """
given = 0
{} read():
    global given
    while True:
        given += 1
        yield given
"""
SLEEP = "import time\ntime.sleep(3600)"
STUCK = "open('stuck', 'w').close()\n" + SLEEP


def counting(header="def", **fields):
    return recording("given", COUNTING.format(header), close="record(given)", **fields)


@pytest.mark.parametrize(
    ("how", "header", "fields"),
    [
        (signal.SIGINT, "def", {}),
        (signal.SIGTERM, "async def", {}),
        (signal.SIGTERM, "def", {"auto_replay_nacks": False}),
        *((signal.SIGTERM, "def", {"mode": mode, "batch_size": 64}) for mode in MODES),
    ],
)
def test_a_signal_delivers_all_that_was_read_and_then_closes(start_config, wait_until, tmp_path, how, header, fields):
    step = python("count += 1", init="count = 0", close="print('processed', count)")
    engine = start_config(config(counting(header, **fields), step, output=python("print(this)", close="print(0)")))
    wait_until(lambda: len(printed(engine)) > 5000)

    assert engine.stop(how) == 0

    [given] = lines(tmp_path / "given")
    assert parsed(printed(engine)) == [*range(1, given + 1), 0]
    assert f"processed {given}\n" in logged(engine)


def test_rejected_messages_are_replayed_during_the_drain(start_config, wait_until, tmp_path):
    output = python("assert rng.random() > 0.2\nprint(this)", init="import random\nrng = random.Random(1)")
    engine = start_config(config(counting(batch_size=20), output=output))
    wait_until(lambda: len(printed(engine)) > 2000)
    assert engine.stop() == 0
    [given] = lines(tmp_path / "given")
    assert sorted(parsed(printed(engine))) == list(range(1, given + 1))


def test_a_signal_sends_a_part_batch_and_runs_a_generators_finally(start_config, wait_until, tmp_path):
    script = """
        import time
        def read():
            try:
                yield 1
                record("polling")
                while True:
                    yield time.sleep(0.01)
            finally:
                record("finally")
    """
    engine = start_config(config(recording("steps", script, batch_size=10, batch_timeout="1h")))
    wait_until(lambda: lines(tmp_path / "steps"))
    assert engine.stop() == 0
    assert (printed(engine), lines(tmp_path / "steps")) == ("1\n", ["polling", "finally"])


def test_a_signal_does_not_start_the_next_input_of_a_sequence(start_config, wait_until):
    engine = start_config(config({"sequence": {"inputs": [counting(), python("read = [-1]")]}}))
    wait_until(lambda: printed(engine))
    assert engine.stop() == 0
    assert -1 not in parsed(printed(engine))


def test_a_signal_drains_under_a_shutdown_delay(start_config, wait_until, tmp_path):
    engine = start_config(config(counting(), shutdown_delay="50ms"))
    wait_until(lambda: printed(engine))
    assert engine.stop() == 0
    assert [len(parsed(printed(engine)))] == lines(tmp_path / "given")


@pytest.mark.parametrize("failing", ["input", "processor", "output"])
def test_a_failed_close_fails_the_run_and_the_others_still_close(run_config, failing):
    def close(kind):
        return f"import sys\nprint('closing {kind}', file=sys.stderr)\nassert {kind != failing}, 'cannot flush'"

    steps = [python("pass", close=close("processor")), python("pass", close=close("last"))]
    result = run_config(
        config(numbers(2, close=close("input")), *steps, output=python("print(this)", close=close("output")))
    )

    assert (result.returncode, printed(result)) == (1, "0\n1\n")
    assert "close failed: AssertionError: cannot flush" in logged(result)
    assert [logged(result).count(f"closing {kind}\n") for kind in ("input", "processor", "last", "output")] == [1] * 4


@pytest.mark.parametrize("mode", ["global", "process"])
@pytest.mark.parametrize("place", ["processor", "output"])
def test_blocked_code_cannot_outlast_the_timeout(start_config, wait_until, tmp_path, place, mode):
    stuck = python(STUCK, mode=mode)
    whole = config(numbers(3), output=stuck) if place == "output" else config(numbers(3), stuck)
    engine = start_config(whole | {"shutdown_timeout": "1s"})
    wait_until((tmp_path / "stuck").exists)
    assert engine.stop(timeout=15) == 1
    assert "messages that the source gave were not delivered" in logged(engine)


def test_a_blocked_close_cannot_outlast_the_timeout(run_config):
    whole = config(numbers(1, close=SLEEP), output=python("print(this)", close=SLEEP), shutdown_timeout="1s")
    result = run_config(whole, timeout=30)
    assert (result.returncode, printed(result)) == (1, "0\n")
    assert "close did not finish within `shutdown_timeout`" in logged(result)


@pytest.mark.parametrize(
    "source", [numbers(1), {"generate": {"mapping": "root = 1", "count": 1}}], ids=["ours", "other"]
)
def test_messages_that_an_output_keeps_rejecting_fail_the_run(start_config, wait_until, source):
    engine = start_config(config(source, output=python("1 / 0"), shutdown_timeout="2s"))
    wait_until(lambda: "ZeroDivisionError" in logged(engine))
    assert engine.stop() == 1
    assert "delivered" in logged(engine)


def test_inputs_that_run_out_close_without_an_error(run_config):
    result = run_config(config({"broker": {"inputs": [numbers(1)] * 30}}))
    assert delivered(result) == [0] * 30
    assert "level=error" not in logged(result)


def test_a_rejected_message_that_read_until_leaves_behind_fails_the_run(run_config):
    source = {"read_until": {"check": "this == 20", "input": numbers(100)}}
    result = run_config(config(source, output=python("assert this != 5\nprint(this)"), shutdown_timeout="1s"))
    assert result.returncode == 1
    assert "messages that the source gave were not delivered" in logged(result)


@pytest.mark.parametrize("mode", MODES)
def test_what_is_left_running_or_open_neither_delays_the_exit_nor_loses_data(run_config, tmp_path, mode):
    init = """
        import atexit, threading, time
        threading.Thread(target=time.sleep, args=[3600]).start()
        file = open("unclosed", "w")
        atexit.register(open, "exited", "w")
    """
    output = python("print(this, file=file)", init=init, mode=mode)
    assert delivered(run_config(config(numbers(2), output=output, shutdown_timeout="1h"), timeout=60)) == []
    assert lines(tmp_path / "unclosed") == [0, 1]
    assert (tmp_path / "exited").exists()
