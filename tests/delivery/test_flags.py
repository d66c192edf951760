"""Configs that handle errors themselves, and flags that must survive on the way to the output."""

import pytest

from tests.delivery.helpers import REFUSE_THREE, contents, last_lines, with_letters
from tests.streams.helpers import PRINT, config, delivered, lines, numbers, parsed, python

ASIDE = {**PRINT, "processors": [{"mapping": "root = -this"}]}
FIVE = numbers(5, batch_size=5, batch_timeout="1h")


def switch(*cases, **fields):
    return {"switch": {"cases": [{"check": check, "output": output} for check, output in cases], **fields}}


HANDLING_OUTPUTS = {
    "errored": switch(("errored()", ASIDE), ("", PRINT)),
    "not errored": switch(("!errored()", PRINT), ("", ASIDE)),
    "error text": switch(('error().or("").contains("three")', ASIDE), ("", PRINT)),
    "nested": switch(("errored()", {"broker": {"outputs": [{"retry": {"output": ASIDE}}]}}), ("", PRINT)),
    "resource": switch(("errored()", {"resource": "aside"}), ("", PRINT)),
    "reject_errored": {"fallback": [{"reject_errored": PRINT}, ASIDE]},
    "later fallback": {"fallback": [{"reject_errored": PRINT}, {"reject": "closed"}, ASIDE]},
    "retried": {
        "fallback": [
            {"retry": {"max_retries": 1, "backoff": {"initial_interval": "1ms"}, "output": {"reject_errored": PRINT}}},
            ASIDE,
        ]
    },
    "reject": {"fallback": [switch(("errored()", {"reject": "${! error() }"}), ("", PRINT)), ASIDE]},
    "python": python("print(-this if error() else this)"),
    "python batch": python("for m in messages: print(-m.value if m.error else m.value)", batch=True),
}


@pytest.mark.parametrize("name", HANDLING_OUTPUTS)
def test_an_output_that_is_chosen_by_the_flag_gets_flagged_messages(run_config, name):
    resources = [{"label": "aside", **ASIDE}] if name == "resource" else []
    source = numbers(5) if name == "retried" else FIVE  # `retry` writes a whole batch again.
    result = run_config(config(source, REFUSE_THREE, output=HANDLING_OUTPUTS[name], output_resources=resources))
    assert sorted(delivered(result)) == [-3, 0, 10, 20, 40]


def test_catch_clears_the_flag_and_a_switch_may_drop_it_on_purpose(run_config):
    assert delivered(run_config(config(FIVE, REFUSE_THREE, {"catch": []}))) == [0, 10, 20, 3, 40]
    only_good = switch(("!errored() && this < 15", PRINT), ("!errored()", PRINT))
    assert sorted(delivered(run_config(config(FIVE, REFUSE_THREE, output=only_good)))) == [0, 10, 20, 40]


FAILS_AGAIN = [{"catch": []}, python("1 / 0")]
UNHANDLING_OUTPUTS = {
    "another error": switch(('error().or("").contains("four")', ASIDE), ("", PRINT)),
    "continue": {
        "switch": {"cases": [{"check": "errored()", "output": {"drop": {}}, "continue": True}, {"output": PRINT}]}
    },
    "text": switch(('content() != "errored()"', PRINT), ("", PRINT)),
    "new failure": switch(("errored()", {**PRINT, "processors": FAILS_AGAIN}), ("", PRINT)),
    "after another rejection": {"fallback": [python("1 / 0", batch=True), PRINT]},
    "beside reject_errored": {
        "broker": {"pattern": "fan_out_fail_fast", "outputs": [PRINT, {"reject_errored": PRINT}]}
    },
    "same resource": {
        "broker": {"outputs": [switch(("errored()", {"drop": {}}), ("", {"drop": {}})), {"resource": "out"}]}
    },
    "python that logs": python("log.error('writing')\nprint(this)"),
}


@pytest.mark.parametrize("name", UNHANDLING_OUTPUTS)
def test_any_other_output_is_guarded(run_config, name):
    resources = [{"label": "out", **PRINT}] if name == "same resource" else []
    result = run_config(config(FIVE, REFUSE_THREE, output=UNHANDLING_OUTPUTS[name], output_resources=resources))
    assert (result.returncode, 3 in parsed(result.stdout)) == (1, False)


def test_a_good_message_that_fails_inside_a_branch_for_good_ones_is_guarded(run_config):
    output = switch(("!errored()", {**PRINT, "processors": [REFUSE_THREE]}), ("", PRINT))
    result = run_config(config(FIVE, output=output))
    assert (result.returncode, parsed(result.stdout)) == (1, [0, 10, 20, 40])


def test_a_message_that_no_case_can_check_is_not_dropped_in_silence(run_config, tmp_path):
    output = switch(("this > 1", PRINT), ("this == 1", PRINT))
    assert sorted(delivered(run_config(with_letters(python("read = [0, 1, 'two', 3]"), output=output)))) == [1, 3]
    assert contents(lines(tmp_path / "letters")) == ["two"]


GATHER = {"mapping": "root = if batch_index() == 0 { json().from_all() } else { deleted() }"}
MERGES = {
    "archive": {"archive": {"format": "json_array"}},
    "from_all": GATHER,
    "script": python("root = [list(this)]", batch=True),
    "yield": python("yield list(this)", batch=True),
    "nested": {"processors": [{"switch": [{"processors": [GATHER]}]}]},
}


@pytest.mark.parametrize("first", [0, 3])
@pytest.mark.parametrize("merge", MERGES)
def test_a_flagged_message_passes_by_a_merge(run_config, tmp_path, merge, first):
    source = python(f"read = [{first}, 1, {3 - first}, 4]", batch_size=4, batch_timeout="1h")
    [merged] = delivered(run_config(with_letters(source, REFUSE_THREE, MERGES[merge])))
    assert (sorted(merged), contents(lines(tmp_path / "letters"))) == ([0, 10, 40], ["3"])


def test_a_flagged_message_is_set_aside_although_new_rows_were_made_of_its_batch(run_config):
    source = python("read = [1, -2, 3]", batch_size=3)
    steps = [python("assert this > 0"), python("root = [n * 2 for n in this]", batch=True)]
    output = {"fallback": [{"reject_errored": python('print("written", this)')}, python('print("set aside", this)')]}
    result = run_config(config(source, *steps, output=output))
    assert (result.returncode, sorted(result.stdout.splitlines())) == (0, ["set aside -2", "written 2", "written 6"])


def test_merging_code_gets_flagged_messages_inside_a_catch_or_if_it_reads_the_flag(run_config):
    mended = {"catch": [python("root = [-n for n in this]", batch=True)]}
    assert delivered(run_config(config(FIVE, REFUSE_THREE, mended))) == [0, 10, 20, -3, 40]
    good_ones = python("root = [m.value for m in messages if not m.error]", batch=True)
    assert delivered(run_config(config(FIVE, REFUSE_THREE, good_ones))) == [0, 10, 20, 40]


def test_a_branch_still_matches_rows_to_messages_when_one_passes_by(run_config, tmp_path):
    steps = [REFUSE_THREE, python("root = [n + 1 for n in this]", batch=True)]
    branch = {"branch": {"request_map": "root = this.n", "processors": steps, "result_map": "root.made = this"}}
    result = run_config(with_letters(FIVE, {"mapping": "root.n = this"}, branch))
    assert sorted((each["n"], each["made"]) for each in delivered(result)) == [(0, 1), (1, 11), (2, 21), (4, 41)]
    assert contents(lines(tmp_path / "letters")) == ["3"]


@pytest.mark.parametrize(
    "step",
    [
        {"retry": {"processors": [{"noop": {}}]}},
        {"dedupe": {"cache": "seen", "key": '${! if this == 3 { throw("no key") } else { this } }'}},
    ],
    ids=["retry", "dedupe"],
)
def test_a_processor_that_would_clear_or_drop_a_flagged_message_does_not(run_config, tmp_path, step):
    caches = [{"label": "seen", "memory": {}}]
    assert delivered(run_config(with_letters(FIVE, REFUSE_THREE, step, cache_resources=caches))) == [0, 10, 20, 40]
    assert contents(lines(tmp_path / "letters")) == ["3"]


def test_dedupe_flags_a_message_that_has_no_key(run_config, tmp_path):
    step = {"dedupe": {"cache": "seen", "key": "${! this }"}}
    source = python("read = [1, 1, 'two', 3]", batch_size=4)
    assert delivered(run_config(with_letters(source, step, cache_resources=[{"label": "seen", "memory": {}}]))) == [
        1,
        3,
    ]
    assert contents(lines(tmp_path / "letters")) == ["two"]


DECODE = {"schema_registry_decode": {"url": "http://127.0.0.1:9"}}


@pytest.mark.parametrize(
    "later",
    [
        python("root = this['a']"),
        {"mapping": "root = this.a"},
        {"branch": {"request_map": "root = this.a", "processors": [{"noop": {}}]}},
    ],
    ids=["python", "mapping", "branch"],
)
def test_the_first_error_is_the_one_that_is_reported(run_config, later):
    source = python("read = ['not avro']")
    assert "failed in pipeline.processors.0: cannot decode the value" in last_lines(
        run_config(config(source, DECODE, later))
    )
    [seen] = delivered(run_config(config(source, DECODE, later, {"catch": [{"mapping": "root = [error()]"}]})))
    assert seen[0].startswith("cannot decode the value")


def test_a_failure_after_a_catch_is_a_new_one(run_config):
    result = run_config(config(python("read = [3]"), REFUSE_THREE, *FAILS_AGAIN))
    assert "failed in pipeline.processors.2: ZeroDivisionError" in last_lines(result)


def test_an_output_whose_path_is_chosen_by_the_flag_gets_flagged_messages(run_config, tmp_path):
    output = {"file": {"path": '${! if errored() { "bad" } else { "good" } }'}}
    assert delivered(run_config(config(FIVE, REFUSE_THREE, output=output))) == []
    assert (lines(tmp_path / "good"), lines(tmp_path / "bad")) == ([0, 10, 20, 40], [3])
