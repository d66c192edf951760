"""Processors that would lose a failure, or blame it on the wrong message."""

import pytest

from tests.delivery.helpers import REFUSE_THREE, contents, in_batches, last_lines, numbers_file, with_letters
from tests.streams.helpers import config, delivered, lines, numbers, parsed, python

FIVE = numbers(5, batch_size=5, batch_timeout="1h")
SEEN = [{"label": "seen", "memory": {}}]
ARCHIVE, UNARCHIVE = {"archive": {"format": "json_array"}}, {"unarchive": {"format": "json_array"}}


def lookup(*steps):
    return {"request_map": "root = this.n", "processors": [REFUSE_THREE, *steps], "result_map": "root.made = this"}


BATCHED_LOOKUP = lookup(ARCHIVE, UNARCHIVE)
BRANCHES = {
    "branch": {"branch": BATCHED_LOOKUP},
    "split": {"branch": lookup(ARCHIVE, {"split": {}}, UNARCHIVE)},
    "python": {"branch": lookup(python("root = [list(this)]", batch=True), UNARCHIVE)},
    "inner resource": {"branch": lookup({"resource": "archive"}, UNARCHIVE)},
    "resource": {"resource": "lookup"},
    "workflow": {"workflow": {"meta_path": "", "branches": {"lookup": BATCHED_LOOKUP}}},
    "workflow of resources": {"workflow": {"meta_path": "", "branch_resources": ["lookup"]}},
}


@pytest.mark.parametrize("name", BRANCHES)
def test_a_branch_that_merges_and_expands_gives_each_message_its_own_result(run_config, tmp_path, name):
    resources = [{"label": "lookup", "branch": BATCHED_LOOKUP}, {"label": "archive", **ARCHIVE}]
    steps = [{"mapping": "root.n = this"}, BRANCHES[name]]
    result = run_config(with_letters(FIVE, *steps, processor_resources=resources))
    assert [(each["n"], each["made"]) for each in delivered(result)] == [(0, 0), (1, 10), (2, 20), (4, 40)]
    assert contents(lines(tmp_path / "letters")) == ["3"]


DROP_THREE = python("root = None if this == 3 else this")
FILTERS = {
    "python": [DROP_THREE],
    "python, then more": [DROP_THREE, python("root = this")],
    "mapping": [{"mapping": "root = if this == 3 { deleted() }"}],
    "jq": [{"jq": {"query": "select(. != 3)"}}],
    "nested": [{"for_each": [{"switch": [{"check": "this == 3", "processors": [{"mapping": "root = deleted()"}]}]}]}],
}


@pytest.mark.parametrize("batch_size", [1, 5])
@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_does_not_drop_a_message_that_failed_before_it(run_config, tmp_path, name, batch_size):
    source = python("read = list(range(5)) * 200", batch_size=batch_size)  # Enough for quick scripts to share a call.
    assert delivered(run_config(with_letters(source, REFUSE_THREE, *FILTERS[name]))) == [0, 10, 20, 40] * 200
    assert contents(lines(tmp_path / "letters")) == ["3"] * 200


DELETE = {"mapping": "root = deleted()"}
DROPS_ON_PURPOSE = {
    "catch": [{"processors": [{"catch": [DELETE]}]}],
    "mapping": [{"mapping": "root = if errored() { deleted() }"}],
    "python": [python("if error(): root = None")],
    "switch": [{"switch": [{"check": "errored()", "processors": [DELETE]}]}],
    "metadata": [{"mutation": "meta bad = errored()"}, {"mapping": "root = if @bad { deleted() }"}],
}


@pytest.mark.parametrize("name", DROPS_ON_PURPOSE)
def test_a_config_that_reads_the_flag_may_drop_the_message(run_config, name):
    assert delivered(run_config(config(FIVE, REFUSE_THREE, *DROPS_ON_PURPOSE[name]))) == [0, 10, 20, 40]


def test_under_pass_a_filter_and_a_catch_do_as_the_engines(run_config):
    passing = {"on_error": {"action": "pass"}}
    assert delivered(run_config(config(FIVE, REFUSE_THREE, DROP_THREE, **passing))) == [0, 10, 20, 40]
    assert delivered(run_config(config(FIVE, REFUSE_THREE, FAILING_CATCH, **passing))) == [0, 10, 20, 3, 40]


FAILING_CATCH = {"catch": [python("1 / 0")]}


def test_a_message_on_which_a_catch_fails_is_still_flagged(run_config):
    result = run_config(config(FIVE, REFUSE_THREE, FAILING_CATCH))
    assert (result.returncode, parsed(result.stdout)) == (1, [0, 10, 20, 40])
    assert "failed in pipeline.processors.1.catch.0: ZeroDivisionError" in last_lines(result)
    assert "while handling: AssertionError: three" in last_lines(result)


@pytest.mark.parametrize(
    "steps", [[FAILING_CATCH, {"catch": []}], [{"catch": [python("1 / 0"), {"catch": []}]}]], ids=["after", "inside"]
)
def test_another_catch_handles_the_failure_of_a_catch(run_config, steps):
    assert delivered(run_config(config(FIVE, REFUSE_THREE, *steps))) == [0, 10, 20, 3, 40]


SUMS = {
    "from_all": [{"mapping": "root = if batch_index() == 0 { json().from_all().sum() } else { deleted() }"}],
    "archive": [ARCHIVE, {"mapping": "root = this.sum()"}],
    "python": [python("root = sum(this)", batch=True)],
}


@pytest.mark.parametrize("action", ["drop", "dead_letter"])
@pytest.mark.parametrize("name", SUMS)
def test_when_one_message_makes_a_whole_batch_fail_only_that_one_fails(run_config, tmp_path, name, action):
    parts = python("""read = [1, 2, 4, '"x"', 8]""", batch_size=5, batch_timeout="1h"), *SUMS[name]
    result = run_config(config(*parts, on_error={"action": "drop"}) if action == "drop" else with_letters(*parts))
    assert sum(delivered(result)) == 15
    assert contents(lines(tmp_path / "letters")) == ['"x"'] * (action == "dead_letter")


@pytest.mark.parametrize("skip_on", [{}, {"skip_on": "this == 10"}, {"skip_on": "root = this == 10"}], ids=str)
def test_cached_does_not_store_a_failure(run_config, tmp_path, skip_on):
    counting = python("calls += 1\nmeta['call'] = calls", init="calls = 0")
    step = {"cached": {"cache": "seen", "key": "${! this }", "processors": [REFUSE_THREE, counting], **skip_on}}
    parts = python("read = [3, 3, 2, 2, 1, 1]"), step, {"mapping": "root = [this, @call != null]"}
    result = run_config(with_letters(*parts, cache_resources=SEEN))
    assert delivered(result) == [[20, True], [20, False], [10, True], [10, bool(skip_on)]]
    assert contents(lines(tmp_path / "letters")) == ["3", "3"]


def test_dedupe_forgets_the_messages_that_a_run_did_not_deliver(run_config, tmp_path):
    (tmp_path / "keys").mkdir()
    caches = {"cache_resources": [{"label": "seen", "file": {"directory": "keys"}}]}
    parts = numbers_file(tmp_path, 5, **in_batches(5)), {"dedupe": {"cache": "seen", "key": "${! this }"}}, REFUSE_THREE
    assert parsed(run_config(config(*parts, **caches)).stdout) == [10, 20]
    assert delivered(run_config(with_letters(*parts, **caches))) == [40, 50]
    assert contents(lines(tmp_path / "letters")) == ["3"]


def test_dedupe_does_not_drop_messages_while_its_cache_fails(run_config):
    caches = [{"label": "seen", "file": {"directory": "missing"}}]
    step = {"dedupe": {"cache": "seen", "key": "${! this }"}}
    result = run_config(config(FIVE, step, cache_resources=caches))
    assert (result.returncode, "no such file" in last_lines(result)) == (1, True)
