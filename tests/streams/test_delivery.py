"""Replay, and the outcomes that a source is told."""

import contextlib

import httpx
import pytest

from tests.streams.helpers import DROP, MODES, PRINT, config, delivered, lines, logged, numbers, python, recording

FLAKY = {"init": "import random\nrng = random.Random(4)", "script": "assert rng.random() > 0.1\nprint(this)"}
REJECT_ODD = python("if this % 2:\n  raise ValueError(f'odd {this}')")
SPLIT = python("root = [n for n in this]", batch=True)
SOME_ROWS = {"switch": [{"check": "this % 2 == 1", "processors": [SPLIT]}]}

LISTENER = """
class read:
    {kind} {iterate}(self):
        for n in range({count}):
            yield n
    {kind} ack(self, item):
        record(["ack", item])
    {kind} nack(self, item, error):
        record(["nack", item, error])
    {kind} close(self):
        record(["close"])
"""


def listener(count, kind="def", **fields):
    iterate = "__iter__" if kind == "def" else "__aiter__"
    return recording("heard", LISTENER.format(count=count, kind=kind, iterate=iterate), **fields)


@pytest.mark.parametrize(("batch_size", "mode"), [(1, "global"), (50, "global"), (50, "process")])
def test_an_output_that_fails_at_random_gets_each_message_exactly_once(run_config, batch_size, mode):
    source = numbers(3000, batch_size=batch_size, mode=mode)
    result = run_config(config(source, python("root = this"), output=python(**FLAKY, mode=mode)))
    assert sorted(delivered(result)) == list(range(3000))
    assert "AssertionError" in logged(result)


SCANNER = {"batched_lines": {"max_lines": 50}}
ENGINE_INPUTS = {
    "generate": {"generate": {"mapping": "root = counter() - 1", "interval": "", "count": 200, "batch_size": 50}},
    "file": {"file": {"paths": ["numbers"], "scanner": SCANNER}},
    "nested": {"sequence": {"inputs": [{"file": {"paths": ["numbers"], "scanner": SCANNER}}]}},
    "csv": {
        "csv": {"paths": ["numbers"], "parse_header_row": False, "batch_count": 50},
        "processors": [{"mapping": "root = this.0.number()"}],
    },
}
COUNT_TRIES = "import collections\ntries = collections.Counter()"
STUMBLE = "tries[this] += 1\nassert tries[this] > this % 4"
"""Fails for a number up to three times, so that each replay is a smaller part of the last."""
STUMBLING_OUTPUT = python(STUMBLE + "\nprint(this)", init=COUNT_TRIES)
STEADY_OUTPUT = python("print(this)")
REJECTERS = {
    "output": ([], STUMBLING_OUTPUT),
    "reject_errored": ([python(STUMBLE, init=COUNT_TRIES)], {"reject_errored": PRINT}),
    "switch": (
        [],
        {"switch": {"cases": [{"check": "this % 4 == 0", "output": STEADY_OUTPUT}, {"output": STUMBLING_OUTPUT}]}},
    ),
    "split": ([{"split": {}}], STUMBLING_OUTPUT),
}


@pytest.fixture
def numbers_file(tmp_path):
    (tmp_path / "numbers").write_text("".join(f"{n}\n" for n in range(200)))


@pytest.mark.usefixtures("numbers_file")
@pytest.mark.parametrize(
    ("kind", "rejecter"),
    sorted({*((kind, "reject_errored") for kind in ENGINE_INPUTS), *(("file", rejecter) for rejecter in REJECTERS)}),
)
def test_the_engines_own_inputs_replay_just_what_was_rejected(run_config, kind, rejecter):
    processors, output = REJECTERS[rejecter]
    assert sorted(delivered(run_config(config(ENGINE_INPUTS[kind], *processors, output=output)))) == list(range(200))


@pytest.mark.usefixtures("numbers_file")
def test_a_message_that_keeps_failing_is_replayed_without_its_neighbours(run_config):
    output = python("tries[this] += 1\nassert this != 7 or tries[7] > 4\nprint(this)", init=COUNT_TRIES)
    assert sorted(delivered(run_config(config(ENGINE_INPUTS["file"], output=output)))) == list(range(200))


@pytest.mark.usefixtures("numbers_file")
@pytest.mark.parametrize("source", [ENGINE_INPUTS["file"], numbers(200, batch_size=50)], ids=["file", "python"])
def test_new_rows_that_are_rejected_among_source_messages_are_not_lost(run_config, source):
    assert set(delivered(run_config(config(source, SOME_ROWS, output=STUMBLING_OUTPUT)))) == set(range(200))


ARCHIVE = {"archive": {"format": "json_array"}}
UNARCHIVE = {"unarchive": {"format": "json_array"}}
GATHER = {"mapping": "root = if batch_index() == 0 { json().from_all() } else { deleted() }"}
ROWS_OUTPUT = {**STUMBLING_OUTPUT, "processors": [SPLIT]}
MERGES = {
    "unarchive": ([ARCHIVE, UNARCHIVE], STUMBLING_OUTPUT),
    "from_all": ([GATHER, UNARCHIVE], STUMBLING_OUTPUT),
    "split": ([{"split": {"size": 5}}, ARCHIVE, UNARCHIVE], STUMBLING_OUTPUT),
    "switch": (
        [],
        {"switch": {"cases": [{"check": "this % 2 == 0", "output": STEADY_OUTPUT}, {"output": ROWS_OUTPUT}]}},
    ),
    "reject_errored": ([python(STUMBLE, init=COUNT_TRIES)], {"reject_errored": ROWS_OUTPUT}),
}


@pytest.mark.usefixtures("numbers_file")
@pytest.mark.parametrize(
    ("kind", "merge"), [("file", "unarchive"), ("file", "from_all"), *(("python", merge) for merge in MERGES)]
)
def test_rejecting_what_was_made_of_several_messages_replays_them_all(run_config, kind, merge):
    source = ENGINE_INPUTS.get(kind, numbers(200, batch_size=50))
    processors, output = MERGES[merge]
    assert set(delivered(run_config(config(source, *processors, output=output)))) == set(range(200))


GATHER_IN_METADATA = {"mutation": "meta all = json().from_all()"}
KEEP_FIRST = {"select_parts": {"parts": [0]}}
FIVES = {"split": {"size": 5}}
BLENDS = {
    "split": [FIVES, GATHER],
    "group_by": [{"group_by": [{"check": "this % 3 == 0"}, {"check": "this % 3 == 1"}]}, GATHER],
    "switch": [{"switch": [{"check": "this % 2 == 0", "processors": [GATHER]}, {"processors": [GATHER]}]}],
    "later": [FIVES, GATHER_IN_METADATA, KEEP_FIRST, {"mapping": "root = @all"}],
    "from": [{"split": {"size": 2}}, {"bloblang": "root = [json().from(0), json().from(-1)]"}, KEEP_FIRST],
    "branch": [FIVES, {"resource": "gather"}, KEEP_FIRST],
    "workflow": [FIVES, {"workflow": {"meta_path": "", "branch_resources": ["gather"]}}, KEEP_FIRST],
    "file": [FIVES, {"mapping": 'from "maps/outer.blobl"'}, KEEP_FIRST],
}
GATHERING_BRANCH = {
    "label": "gather",
    "branch": {"request_map": "root = json().from_all()", "processors": [{"noop": {}}], "result_map": "root = this"},
}
EACH_FAILS_ONCE = python("for n in this:\n  tries[n] += 1\nassert tries[max(this)] > 1\nprint(this)", init=COUNT_TRIES)


@pytest.mark.usefixtures("numbers_file")
@pytest.mark.parametrize(("kind", "blend"), [("file", "split"), *(("python", blend) for blend in BLENDS)])
def test_rejecting_what_bloblang_made_of_a_part_of_a_batch_replays_it_all(run_config, tmp_path, kind, blend):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "outer.blobl").write_text('import "./inner.blobl"\nroot = this.apply("all")')
    (tmp_path / "maps" / "inner.blobl").write_text("map all {\n  root = json().from_all()\n}")
    source = ENGINE_INPUTS.get(kind, numbers(200, batch_size=50, batch_timeout="1h"))
    resources = [GATHERING_BRANCH] if blend in ("branch", "workflow") else []
    result = run_config(config(source, *BLENDS[blend], output=EACH_FAILS_ONCE, processor_resources=resources))
    assert {n for merged in delivered(result) for n in merged} == set(range(200))


def test_from_all_in_a_switch_keeps_the_order_of_its_batch(run_config):
    add_up = {"switch": [{"check": "this % 2 == 1", "processors": [{"mapping": "root = json().from_all().sum()"}]}]}
    assert delivered(run_config(config(numbers(6, batch_size=6, batch_timeout="1h"), add_up))) == [0, 9, 2, 9, 4, 9]


def remaking(*processors):
    """One of the engine's outputs, which rejects a part of the rows that its own processors make."""
    return {"reject_errored": STEADY_OUTPUT, "processors": [*processors, python(STUMBLE, init=COUNT_TRIES)]}


def halves(odd):
    return {"switch": {"cases": [{"check": "this % 2 == 0", "output": STEADY_OUTPUT}, {"output": odd}]}}


FLAG_ONCE = python("tries[this] += 1\nassert this % 50 or tries[this] > 1", init=COUNT_TRIES)
ROUTES = {
    "switch": ([], halves(remaking(SPLIT))),
    "archive": ([], halves(remaking(ARCHIVE, UNARCHIVE))),
    "from_all": ([], halves(remaking(GATHER, UNARCHIVE))),
    "reject_errored": ([FLAG_ONCE], {"reject_errored": remaking(SPLIT)}),
    "fallback": ([], {"fallback": [remaking(SOME_ROWS), STEADY_OUTPUT]}),
    "deeper": (
        [],
        halves({"broker": {"pattern": "round_robin", "outputs": [remaking(), remaking()]}, "processors": [SPLIT]}),
    ),
    "resource": ([], halves({"resource": "rows"})),
}


@pytest.mark.usefixtures("numbers_file")
@pytest.mark.parametrize(("kind", "route"), [("file", "switch"), *(("python", route) for route in ROUTES)])
def test_rows_that_an_inner_output_makes_and_rejects_are_not_lost(run_config, kind, route):
    source = ENGINE_INPUTS.get(kind, numbers(200, batch_size=50, batch_timeout="1h"))
    processors, output = ROUTES[route]
    resources = [{"label": "rows", **remaking(SPLIT)}] if route == "resource" else []
    result = run_config(config(source, *processors, output=output, output_resources=resources))
    assert set(delivered(result)) == set(range(200))


def test_a_fallback_gets_just_what_an_output_with_processors_rejects(run_config):
    output = {"fallback": [remaking({"mapping": "root = this"}), STEADY_OUTPUT]}
    assert sorted(delivered(run_config(config(numbers(200, batch_size=50), output=output)))) == list(range(200))


@pytest.mark.usefixtures("numbers_file")
@pytest.mark.parametrize("kind", ["file", "python"])
def test_a_part_that_holds_a_new_row_does_not_hide_the_rejection_of_another_part(run_config, kind):
    source = ENGINE_INPUTS.get(kind, numbers(200, batch_size=50, batch_timeout="1h"))
    one_row = {"switch": [{"check": "this % 50 == 0", "processors": [SPLIT]}]}
    output = python("tries[this] += 1\nassert this % 10 != 3 or tries[this] > 1\nprint(this)", init=COUNT_TRIES)
    assert set(delivered(run_config(config(source, one_row, FIVES, output=output)))) == set(range(200))


TWINS = python("yield 4 * this\nyield 4 * this + 1")
TENS = {"count": 10, "period": "10ms"}
FLAGGED = python(STUMBLE, init=COUNT_TRIES)
FILTER = {"reject_errored": STEADY_OUTPUT}
TWINS_OF_TENS = {**TENS, "processors": [TWINS]}
FLAGGING_BROKER = {"pattern": "round_robin", "outputs": [FILTER], "batching": {**TENS, "processors": [TWINS, FLAGGED]}}
GATHERERS = {
    "batched": config({"batched": {"child": numbers(50), "policy": TENS}}, TWINS, FLAGGED, output=FILTER),
    "input broker": config(
        {"broker": {"inputs": [numbers(50)], "batching": TENS}, "processors": [TWINS]}, FLAGGED, output=FILTER
    ),
    "output": config(numbers(50), output={"python": {**STUMBLING_OUTPUT["python"], "batching": TWINS_OF_TENS}}),
    "output broker": config(numbers(50), output={"broker": FLAGGING_BROKER}),
}


@pytest.mark.parametrize("whole", GATHERERS.values(), ids=GATHERERS)
def test_a_gathered_message_is_replayed_if_only_its_second_copy_is_rejected(run_config, whole):
    assert set(delivered(run_config(whole))) == {4 * n + twin for n in range(50) for twin in (0, 1)}


def test_the_last_line_of_a_file_is_replayed(run_config, tmp_path):
    (tmp_path / "numbers").write_text("7\n")
    output = python("import time\ntime.sleep(0.05)\ntries += 1\nassert tries > 2\nprint(this)", init="tries = 0")
    assert delivered(run_config(config({"file": {"paths": ["numbers"]}}, output=output))) == [7]


def test_an_output_that_rejects_everything_holds_back_the_source(run_config):
    # The count is taken at the output, since how far the source reads ahead depends on the machine's speed.
    script = "seen.append(this)\nif len(seen) == 300:\n  print(len(set(seen)))\n  os._exit(0)\n1 / 0"
    output = python(script, init="import os\nseen = []")
    [distinct] = delivered(run_config(config(numbers(10**9), output=output)))
    assert distinct < 50  # 32 batches may wait for a replay, and a few more are on their way.


@pytest.mark.parametrize(
    ("processors", "fields"),
    [
        pytest.param([SPLIT], {}, id="new-rows"),
        pytest.param([python("yield this\nyield this")], {}, id="fan-out"),
        pytest.param([{"split": {"size": 2}}], {}, id="split"),
        pytest.param([], {"batching": {"count": 7, "period": "5ms"}, "workers": 3}, id="batching"),
    ],
)
def test_every_message_arrives_at_least_once_however_batches_are_remade(run_config, processors, fields):
    result = run_config(config(numbers(500, batch_size=5), *processors, output=python(**FLAKY, **fields)))
    assert set(delivered(result)) == set(range(500))


@pytest.mark.parametrize(("kind", "mode"), [("async def", "global"), *(("def", mode) for mode in MODES)])
def test_with_replay_a_source_hears_one_ack_for_each_item_and_no_nack(run_config, tmp_path, kind, mode):
    delivered(run_config(config(listener(300, kind, batch_size=10, mode=mode), output=python(**FLAKY))))
    *outcomes, last = lines(tmp_path / "heard")
    assert sorted(outcomes) == [["ack", n] for n in range(300)]
    assert last == ["close"]


@pytest.mark.parametrize(("kind", "batch_size"), [("def", 1), ("def", 10), ("async def", 10)])
def test_without_replay_a_source_hears_each_rejection(run_config, tmp_path, kind, batch_size):
    source = listener(40, kind, batch_size=batch_size, auto_replay_nacks=False)
    delivered(run_config(config(source, python("root = this if this else None"), output=REJECT_ODD)))
    outcomes = sorted(lines(tmp_path / "heard")[:-1], key=lambda outcome: outcome[1])
    assert [outcome[:2] for outcome in outcomes] == [["nack" if n % 2 else "ack", n] for n in range(40)]
    assert all(outcome[2].startswith(f"ValueError: odd {outcome[1]} ") for outcome in outcomes[1::2])


def test_rejecting_a_new_row_rejects_its_whole_batch(run_config, tmp_path):
    source = listener(4, batch_size=4, batch_timeout="1h", auto_replay_nacks=False)
    delivered(run_config(config(source, SPLIT, output=REJECT_ODD)))
    assert [outcome[0] for outcome in lines(tmp_path / "heard")] == ["nack"] * 4 + ["close"]


def test_a_source_that_waits_for_each_ack_gets_it_with_the_very_item(run_config):
    source = python("""
        import queue
        class read:
            acked = queue.Queue()
            def __iter__(self):
                for n in range(20):
                    yield None
                    yield (item := Message({"n": n}))
                    assert self.acked.get() is item
            def ack(self, item):
                self.acked.put(item)
    """)
    assert delivered(run_config(config(source))) == [{"n": n} for n in range(20)]


def test_a_source_that_is_tied_to_its_thread_can_ack_and_close(run_config):
    script = """
        import sqlite3, time
        db = sqlite3.connect(":memory:")
        db.execute("create table done (n)")
        class read:
            def __iter__(self):
                for n in range(5):
                    yield n
                    time.sleep(0.03)
            def ack(self, n):
                db.execute("insert into done values (?)", [n])
    """
    source = python(script, close="print('acked', *db.execute('select count(*) from done').fetchone())")
    result = run_config(config(source, output=DROP))
    assert result.returncode == 0
    assert "acked 5\n" in logged(result)


def test_an_ack_that_raises_is_logged_and_the_rest_are_told(run_config, tmp_path):
    script = "class read:\n  def __iter__(self): return iter([0, 1])\n  def ack(self, n): record(1 // n)"
    result = run_config(config(recording("heard", script)))
    assert delivered(result) == [0, 1]
    assert lines(tmp_path / "heard") == [1]
    assert "ZeroDivisionError" in logged(result)


def test_a_merged_message_still_answers_its_http_client(start_config, wait_until, free_port):
    address = f"127.0.0.1:{free_port()}"
    start_config(config({"http_server": {"address": address}}, UNARCHIVE, SPLIT, ARCHIVE, output={"sync_response": {}}))

    def answer():
        with contextlib.suppress(httpx.ConnectError):
            return httpx.post(f"http://{address}/post", content="[1, 2]", trust_env=False).json()

    wait_until(answer)
    assert answer() == [1, 2]
