"""In an output, one bad row fails alone."""

import pytest

from tests.streams.helpers import config, delivered, lines, numbers, python, recorder
from tests.streams.output_forms import Form, each_form, each_form_and_mode, each_mode

SET_ERRORS = """
    for message in messages:
        if message.value % 3 == 1:
            message.error = f"no {message.value}"
    record([message.value for message in messages])
"""


def refuse(*bad):
    """Code that writes a batch whole or not at all."""
    return f"""
        if found := set(this) & set({bad}):
            record("failed")
            raise ValueError(min(found))
        record(this)
    """


def stored(events):
    return [number for event in events if type(event) is list for number in event]


@each_form_and_mode
def test_setting_error_rejects_that_message_alone(write, tmp_path, form):
    done = write(form.output(tmp_path, SET_ERRORS, takes_messages=True, batch=True), 6)
    assert (done.events, done.rejected) == ([list(range(6))], {1: "no 1", 4: "no 4"})


@each_form
@pytest.mark.parametrize("ending", ["return messages", "yield 1"])
def test_what_the_code_gives_back_does_not_hide_an_error(write, tmp_path, form, ending):
    done = write(form.output(tmp_path, f"{SET_ERRORS}\n    {ending}", takes_messages=True, batch=True), 3)
    assert done.rejected == {1: "no 1"}


@pytest.mark.parametrize("define", ["def", "async def"])
@pytest.mark.parametrize("ending", ["pass", "return message", "yield message"])
def test_setting_error_also_rejects_without_batch(write, write_function, define, ending):
    function = write_function(f"""
        from rp_connect import Message

        {define} step(message: Message):
            if message.value == 1:
                message.error = "no"
            {ending}
    """)
    assert write({"python": {"function": function}}, 3).rejected == {1: "no"}


def test_a_flag_that_a_message_came_with_rejects_it_only_if_the_code_sets_it_too(write, tmp_path):
    flag = python("root = Message(this)\nroot.error = 'bad row'")
    code = "record([message.error for message in messages])\nmessages[1].error = 'bad row'"
    done = write(Form().output(tmp_path, code, batch=True), 3, flag)
    assert (done.events, done.rejected) == ([["bad row"] * 3], {1: "bad row"})


def test_an_error_with_no_text_still_rejects(write, tmp_path):
    done = write(Form().output(tmp_path, "messages[0].error = str(KeyError())", batch=True), 2)
    assert done.rejected == {0: "the code set the message's `error`"}


@each_form_and_mode
def test_an_exception_has_the_halves_written_in_order(write, tmp_path, form):
    done = write(form.output(tmp_path, refuse(2), batch=True), 8)
    assert done.events == ["failed", "failed", [0, 1], "failed", "failed", [3], [4, 5, 6, 7]]
    assert done.rejected == {2: "ValueError: 2"}
    assert (done.log.count("Traceback"), done.log.count("a batch of 8 messages again in halves")) == (1, 1)


def test_seven_bad_rows_among_500_stand_alone_with_their_own_errors(write, tmp_path):
    bad = range(30, 500, 70)
    done = write(Form().output(tmp_path, refuse(*bad), batch=True, workers=2), 500)
    assert done.rejected == {number: f"ValueError: {number}" for number in bad}
    assert stored(done.events) == [number for number in range(500) if number not in bad]


def test_the_calls_are_bounded_and_what_is_left_is_rejected_together(write, tmp_path):
    done = write(Form().output(tmp_path, refuse(*range(500)), batch=True), 1000)
    assert len(done.events) == 1 + 2 * 64
    assert (list(done.rejected), stored(done.events)) == (list(range(500)), list(range(500, 1000)))


def test_a_batch_that_is_only_too_large_is_written_with_no_rejection(write, tmp_path):
    done = write(Form().output(tmp_path, "assert len(this) < 3\nrecord(this)", batch=True), 4)
    assert (done.events, done.rejected) == ([[0, 1], [2, 3]], {})


@each_form
def test_a_half_does_not_show_what_an_earlier_call_changed(write, tmp_path, form):
    code = """
        if len(messages) == 1:
            record([messages[0].value, messages[0].metadata["tags"], messages[0].error])
            return
        for message in messages:
            message.value.append("changed")
            message.metadata["tags"].append("changed")
            message.error = "changed"
        raise ValueError
    """
    structure = {"mapping": "root = [this]\nmeta tags = []"}
    done = write(form.output(tmp_path, code, takes_messages=True, batch=True), 2, structure)
    assert (done.events, done.rejected) == ([[[0], [], None], [[1], [], None]], {})


def test_a_message_that_is_not_json_fails_alone(run_config, tmp_path):
    source = python("read = [b'1', b'{', b'3']", batch_size=3, batch_timeout="1h")
    second = python("record(content().decode())", init=recorder("rejected"))
    output = {"fallback": [python("print(this)", batch=True), second]}
    assert (delivered(run_config(config(source, output=output))), lines(tmp_path / "rejected")) == ([[1], [3]], ["{"])


def test_a_half_can_lose_the_connection(write, tmp_path):
    code = refuse(0) + "\n        if this == [2, 3] and state.drops:\n            raise state.drops.pop()"
    output = Form().output(
        tmp_path, code, init="state.drops = [ConnectionError]", connect="record('connect')", batch=True
    )
    done = write(output, 4)
    assert (done.events[-4:], list(done.rejected)) == ([[1], [2, 3], "connect", [2, 3]], [0])


@each_form
def test_a_connection_error_is_not_halved_and_ends_the_halving(write, tmp_path, form):
    code = "record(this)\nraise ValueError if len(this) == 8 else ConnectionResetError"
    done = write(form.output(tmp_path, code, batch=True), 8)
    assert done.events == [list(range(8)), list(range(4))]
    assert done.rejected == dict.fromkeys(range(8), "ConnectionResetError")


@each_mode
def test_a_batch_that_runs_past_the_timeout_is_not_halved(write, tmp_path, form):
    hang = "await asyncio.sleep(3600)" if form.is_async else "while True: time.sleep(0.01)"
    done = write(form.output(tmp_path, f"record(this)\n{hang}", batch=True, timeout="500ms"), 4)
    assert (done.events, list(done.rejected)) == ([list(range(4))], list(range(4)))


def test_a_replay_repeats_only_the_bad_row(run_config):
    script = "if 5 in this and failures:\n  raise failures.pop()\nprint(this)"
    output = python(script, init="failures = [ValueError] * 4", batch=True)
    found = delivered(run_config(config(numbers(8, batch_size=8, batch_timeout="1h"), output=output)))
    assert found == [[0, 1, 2, 3], [4], [6, 7], [5]]
