"""`connect`, and what an output does after a connection error."""

import pytest

from tests.streams.helpers import MODES, config, delivered, lines, logged, numbers, python
from tests.streams.output_forms import Form, each_form, each_form_and_mode, each_mode, generated

CONNECT = "record('connect')\nstate.is_open = True"
# The server goes for good at the first message.
CONNECT_ONCE = """
    record("connect")
    if os.path.exists("down"):
        {}
"""
GO_DOWN = "open('down', 'w').close()\nraise ConnectionResetError('lost')"
SHORT_WAITS = {"timeout": "1s"}


def drop_at(*numbers):
    """Code whose connection is dropped, once, at each of these messages."""
    return {
        "init": f"record('init')\nstate.drops = {list(numbers)}",
        "connect": CONNECT,
        "write": """
            if state.drops and state.drops[0] in (this if isinstance(this, list) else [this]):
                state.is_open = False
                del state.drops[0]
            if not state.is_open:
                record("lost")
                raise ConnectionResetError("lost")
            record(this)
        """,
    }


@each_form_and_mode
def test_connect_runs_after_init_and_after_each_error_and_the_order_holds(write, tmp_path, form):
    done = write(form.output(tmp_path, **drop_at(1, 3)), 5)
    assert done.events == ["init", "connect", 0, "lost", "connect", 1, 2, "lost", "connect", 3, 4]
    assert done.rejected == {}
    assert done.log.count("Connected again") == 2


@each_form_and_mode
def test_a_batch_is_tried_again_whole(write, tmp_path, form):
    done = write(form.output(tmp_path, **drop_at(4), batch=True), 6, batch_size=3)
    assert (done.events, done.rejected) == (["init", "connect", [0, 1, 2], "lost", "connect", [3, 4, 5]], {})


@pytest.mark.parametrize("batch_size", [1, 40])
def test_a_connection_that_keeps_dropping_rejects_nothing(write, tmp_path, batch_size):
    done = write(Form().output(tmp_path, **drop_at(*range(40))), 40, batch_size=batch_size)
    assert ([event for event in done.events if type(event) is int], done.rejected) == (list(range(40)), {})


@each_form
def test_a_message_is_rejected_after_five_tries_and_the_next_is_written(write, tmp_path, form):
    done = write(form.output(tmp_path, **drop_at(*[1] * 5), **SHORT_WAITS), 3)
    assert done.events == ["init", "connect", 0, *["lost", "connect"] * 5, 2]
    assert done.rejected == {1: "ConnectionResetError: lost"}


@each_mode
def test_a_failed_connect_counts_as_a_try_of_every_waiting_message(write, tmp_path, form):
    connect = CONNECT_ONCE.format("raise OSError('no route')")
    done = write(form.output(tmp_path, GO_DOWN, init="record('init')", connect=connect, **SHORT_WAITS), 3)
    assert done.events == ["init", *["connect"] * 5]
    assert done.rejected == dict.fromkeys(range(3), "OSError: no route")


def test_an_outage_that_outlasts_the_tries_ends_in_a_replay(run_config, tmp_path):
    code = drop_at(1) | {
        "connect": "record('connect')\nstate.is_open = len(open('events').readlines()) not in range(3, 20)"
    }
    assert delivered(run_config(config(numbers(2), output=Form().output(tmp_path, **code, **SHORT_WAITS)))) == []
    events = lines(tmp_path / "events")
    assert (events.count("init"), events.count("lost") > 5, events[-1]) == (1, True, 1)


@each_mode
def test_the_timeout_stops_a_connect_that_hangs(write, tmp_path, form):
    hang = "await asyncio.sleep(3600)" if form.is_async else "while True: time.sleep(0.01)"
    done = write(form.output(tmp_path, GO_DOWN, connect=CONNECT_ONCE.format(hang), timeout="500ms"), 2)
    assert done.events == ["connect"] * 5
    assert ["TimeoutError: the code ran past `timeout`" in error for error in done.rejected.values()] == [True] * 2


@pytest.mark.parametrize("mode", ["global", "process"])
@pytest.mark.parametrize("failure", ["raise OSError", "time.sleep(3600)"])
def test_an_outage_cannot_outlast_the_shutdown_timeout(start_config, wait_until, tmp_path, mode, failure):
    output = Form(mode=mode).output(tmp_path, GO_DOWN, connect=CONNECT_ONCE.format(failure))
    engine = start_config(config(numbers(100), output=output, shutdown_timeout="1s"))
    wait_until(lambda: len(lines(tmp_path / "events")) > 1)
    assert engine.stop() == 1
    assert "not delivered" in logged(engine)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("batch_size", [1, 64])
def test_concurrent_messages_share_one_reconnect_which_waits_for_them_all(write, tmp_path, mode, batch_size):
    code = """
        used = state.connections
        if used == 1:
            await state.all_started.wait()
            await asyncio.sleep(this / 500)
            assert state.connections == used, "the connection was replaced in the middle of a call"
            raise ConnectionResetError
        record(this)
    """
    init = "state.connections, state.all_started = 0, asyncio.Barrier(64)"
    connect = "record('connect')\nstate.connections += 1"
    output = Form(is_async=True, mode=mode).output(tmp_path, code, init=init, connect=connect, concurrency=64)
    done = write(output, 64, batch_size=batch_size)
    assert (done.events[:2], sorted(done.events[2:]), done.rejected) == (["connect"] * 2, list(range(64)), {})


def test_concurrent_messages_share_the_tries_of_an_outage(write, tmp_path):
    code = "await state.all_started.wait()\n" + GO_DOWN
    fields = {"init": "state.all_started = asyncio.Barrier(64)", "connect": CONNECT_ONCE.format("raise OSError")}
    done = write(Form(is_async=True).output(tmp_path, code, **fields, concurrency=64), 64, batch_size=1)
    assert len(done.rejected) == 64
    assert len(done.events) < 64  # It would be 257 if each message made its own.


def test_only_the_worker_that_lost_its_connection_connects_again(write, tmp_path):
    done = write(Form(mode="process").output(tmp_path, **drop_at(0), workers=3), 9)
    assert (done.events.count("init"), done.events.count("connect"), done.rejected) == (3, 4, {})


@pytest.mark.parametrize("is_async", [False, True])
def test_a_new_child_connects_and_keeps_its_init_if_that_fails(write, tmp_path, is_async):
    connect = "record('connect')\nassert len(open('events').readlines()) not in (4, 5)"
    code = "if this == 0:\n    os._exit(1)\nrecord(this)"
    done = write(
        Form(is_async=is_async, mode="process").output(tmp_path, code, init="record('init')", connect=connect), 2
    )
    assert done.events[:6] == ["init", "connect", "init", "connect", "connect", "connect"]
    assert (done.events[-1], list(done.rejected)) == (1, [0])


@each_form_and_mode
def test_a_failure_at_start_stops_the_start(run_config, tmp_path, form):
    output = form.output(
        tmp_path, "record(this)", connect="raise ConnectionRefusedError('down')", close="open('closed', 'w')"
    )
    result = run_config(config(generated(1), output=output))
    assert (result.returncode, lines(tmp_path / "events"), (tmp_path / "closed").exists()) == (1, [], False)
    assert f"ConnectionRefusedError: down ({tmp_path / 'sink.py' if form.is_class else 'connect'} line " in logged(
        result
    )


def test_variables_of_connect_are_kept_and_can_be_rebound(run_config):
    connect = """
        import asyncio
        count = await asyncio.sleep(0, 10)
        def helper():
            global total
            total, own = 100, 0
        helper()
        try:
            raise OSError
        except OSError as error:
            log.info("in connect")
    """
    script = "count += 1\ntotal += 1\nown = 1\nprint([count, total, int(error() is None)])"
    result = run_config(
        config(numbers(2), output=python(script, connect=connect, close="print([count, int('own' in dir())])"))
    )
    assert delivered(result) == [[11, 101, 1], [12, 102, 1], [12, 0]]
    assert 'msg="in connect"' in logged(result)


def test_the_field_runs_before_a_classes_method_and_a_processors_method_is_left_alone(write, tmp_path):
    output = Form(is_class=True).output(tmp_path, "return this", connect="record('method')")
    processor = {"python": output["python"].copy()}
    output["python"]["connect"] = "open('events', 'a').write('\"field\"\\n')"
    assert write(output, 1, processor).events == ["field", "method"]
