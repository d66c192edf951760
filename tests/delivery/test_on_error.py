"""What becomes of a message that is still flagged when it is about to be written."""

import httpx
import pytest
import yaml

from tests.delivery.helpers import (
    COUNT_TRIES,
    LETTERS,
    PRINT_LINE,
    REFUSE_THREE,
    contents,
    in_batches,
    last_lines,
    numbers_file,
    with_letters,
)
from tests.streams.helpers import (
    DROP,
    PRINT,
    config,
    delivered,
    lines,
    logged,
    numbers,
    parsed,
    printed,
    python,
    recording,
    stream,
)
from tests.support import is_listening, wait_until

USERS = (
    '{"id":1,"email":"a@example.com","password":"one"}\n{"id":2,"password":"two"}\n{"id":3,"email":"c@example.com"}\n'
)
REDACT = python('root.id = this["id"]\nroot.email = this["email"]')


def test_by_default_a_failed_message_is_not_written_and_the_run_says_where_and_why(run_config, tmp_path):
    (tmp_path / "users.jsonl").write_text(USERS)
    source = {"file": {"paths": ["users.jsonl"], "delete_on_finish": True}}
    result = run_config({"input": source, "pipeline": {"processors": [REDACT]}, "output": {"file": {"path": "out"}}})

    assert result.returncode == 1
    assert lines(tmp_path / "out") == [{"id": 1, "email": "a@example.com"}]
    assert (tmp_path / "users.jsonl").exists()
    assert last_lines(result).startswith("users.jsonl, line 2: failed in pipeline.processors.0: KeyError: 'email'")
    assert all(setting in last_lines(result) for setting in ("dead_letter", "action: drop", "action: pass"))


@pytest.mark.parametrize("scanner", [{}, in_batches(500)], ids=["singly", "batches"])
def test_a_stop_delivers_exactly_the_lines_before_the_failure(run_config, tmp_path, scanner):
    result = run_config(config(numbers_file(tmp_path, 20_000, **scanner), python("assert this != 7777")))
    assert (result.returncode, parsed(result.stdout)) == (1, list(range(1, 7777)))
    assert "numbers, line 7777: " in last_lines(result)


def test_a_stop_waits_for_the_replays_of_earlier_messages(run_config, tmp_path):
    output = python("tries[this] += 1\nassert this != 10 or tries[this] > 6\nprint(this)", init=COUNT_TRIES)
    result = run_config(config(numbers_file(tmp_path, 5), REFUSE_THREE, output=output))
    assert (result.returncode, sorted(parsed(result.stdout))) == (1, [10, 20])


MAPPING = {"mapping": 'root = if this == 3 { throw("three") } else { this * 10 }'}
BATCHING = {"count": 2, "period": "10ms"}
PLACES = {
    "input": lambda step: {"input": {**numbers(5), "processors": [step]}},
    "input batching": lambda step: {
        "input": {"batched": {"child": numbers(5), "policy": {**BATCHING, "processors": [step]}}}
    },
    "buffer": lambda step: {
        "buffer": {"memory": {"batch_policy": {"enabled": True, **BATCHING, "processors": [step]}}}
    },
    "pipeline": lambda step: {"pipeline": {"processors": [step]}},
    "resource": lambda step: {
        "pipeline": {"processors": [{"resource": "step"}]},
        "processor_resources": [{"label": "step", **step}],
    },
    "output": lambda step: {"output": {**PRINT, "processors": [step]}},
    "output batching": lambda step: {"output": python("print(this)", batching={**BATCHING, "processors": [step]})},
    "broker batching": lambda step: {
        "output": {"broker": {"outputs": [PRINT], "batching": {**BATCHING, "processors": [step]}}}
    },
    "inner output": lambda step: {
        "output": {"fallback": [{"retry": {"output": {**PRINT, "processors": [step]}}}, PRINT]}
    },
    "output resource": lambda step: {
        "output": {"resource": "out"},
        "output_resources": [{"label": "out", **PRINT, "processors": [step]}],
    },
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("step", [REFUSE_THREE, MAPPING], ids=["python", "mapping"])
def test_a_failure_is_caught_wherever_its_processor_stands(run_config, tmp_path, place, step):
    stopped = run_config(config(numbers(5)) | PLACES[place](step))
    assert stopped.returncode == 1
    assert {0, 10, 20} <= set(parsed(stopped.stdout)) <= {0, 10, 20, 40}

    assert sorted(delivered(run_config(with_letters(numbers(5)) | PLACES[place](step)))) == [0, 10, 20, 40]
    assert contents(lines(tmp_path / "letters")) == ["3"]


@pytest.mark.parametrize(
    "output",
    [
        {"broker": {"outputs": [PRINT, PRINT]}},
        {"fallback": [PRINT, PRINT]},
        {"retry": {"output": PRINT}},
        {"drop_on": {"error": True, "output": PRINT}},
        {"dynamic": {"outputs": {"only": PRINT}}},
        {"switch": {"cases": [{"check": "this < 0", "output": PRINT}, {"output": PRINT}]}},
        {"switch": {"cases": [{"check": "this == 10", "output": PRINT}, {"check": "this == 20", "output": PRINT}]}},
        DROP,
    ],
    ids=["fan_out", "fallback", "retry", "drop_on", "dynamic", "switch", "no case", "drop"],
)
def test_no_output_around_the_one_that_writes_hides_a_failure(run_config, tmp_path, output):
    stopped = run_config(config(numbers_file(tmp_path, 3), REFUSE_THREE, output=output))
    assert (stopped.returncode, 3 in parsed(stopped.stdout)) == (1, False)
    delivered(run_config(with_letters(numbers_file(tmp_path, 3), REFUSE_THREE, output=output)))
    assert contents(lines(tmp_path / "letters")) == ["3"]


LISTENER = """
class read:
    def __iter__(self): return iter(range(5))
    def ack(self, item): record(["ack", item])
    def nack(self, item, error): record(["nack", item])
"""


@pytest.mark.parametrize("replays", [True, False])
def test_a_stop_is_neither_an_acknowledgement_nor_a_rejection(run_config, tmp_path, replays):
    source = recording("heard", LISTENER, auto_replay_nacks=replays, batch_size=5, batch_timeout="1h")
    assert run_config(config(source, REFUSE_THREE)).returncode == 1
    assert sorted(lines(tmp_path / "heard")) == [["ack", n] for n in (0, 1, 2, 4)]


def test_an_input_that_cannot_rewind_first_delivers_the_good_messages_that_it_gave(run_config, tmp_path):
    script = "given = 0\ndef read():\n  global given\n  while True: yield (given := given + 1)"
    result = run_config(config(recording("given", script, close="record(given)"), REFUSE_THREE))
    [given] = lines(tmp_path / "given")
    assert (result.returncode, parsed(result.stdout)) == (1, [10 * n for n in range(1, given + 1) if n != 3])
    assert "three" in last_lines(result).splitlines()[-5]


def test_standard_input_delivers_the_lines_that_it_took_and_does_not_wait_for_more(start_config):
    engine = start_config(config({"stdin": {}}, REFUSE_THREE))
    engine.send("".join(f"{n}\n" for n in range(500)))
    assert engine.wait(60) == 1
    assert parsed(engine.output()) == [10 * n for n in range(500) if n != 3]
    assert "standard input, line 4: " in engine.errors()


def test_a_buffer_first_delivers_the_good_messages_that_it_holds(run_config, tmp_path):
    whole = config(numbers_file(tmp_path, 200, **in_batches(200)), {"split": {}}, REFUSE_THREE, buffer={"memory": {}})
    result = run_config(whole)
    assert (result.returncode, parsed(result.stdout)) == (1, [10 * n for n in range(1, 201) if n != 3])


@pytest.mark.parametrize("name", ["generate", "resource", "sequence"])
def test_a_stop_ends_an_endless_input(run_config, name):
    endless = {"generate": {"mapping": "root = counter()", "interval": ""}}
    source = {
        "generate": endless,
        "resource": {"resource": "in"},
        "sequence": {"sequence": {"inputs": [endless, numbers(1)]}},
    }
    resources = [{"label": "in", **endless}] if name == "resource" else []
    result = run_config(config(source[name], REFUSE_THREE, input_resources=resources))
    assert (result.returncode, parsed(result.stdout)[:2]) == (1, [10, 20])
    assert ", message 3: failed" in last_lines(result)


def test_drop_logs_counts_and_acknowledges(start_config, tmp_path, free_port):
    port = free_port()
    source = {"sequence": {"inputs": [numbers_file(tmp_path, 4, delete_on_finish=True), {"stdin": {}}]}}
    http = {"address": f"127.0.0.1:{port}"}
    engine = start_config(config(source, REFUSE_THREE, on_error={"action": "drop"}, http=http))
    wait_until(lambda: not (tmp_path / "numbers").exists() and is_listening(port))
    metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text

    assert engine.stop() == 0
    assert parsed(engine.output()) == [10, 20, 40]
    assert "Dropped numbers, line 3: failed in pipeline.processors.0: AssertionError: three" in engine.errors()
    assert [line.split()[-1] for line in metrics.splitlines() if line.startswith("on_error_dropped")] == ["1"]


def test_pass_writes_the_message_as_it_is(run_config):
    assert delivered(run_config(config(numbers(5), REFUSE_THREE, on_error={"action": "pass"}))) == [0, 10, 20, 3, 40]


def test_a_dead_letter_is_the_message_as_it_was_read_with_its_metadata_and_the_error(run_config, tmp_path):
    (tmp_path / "users.jsonl").write_text(USERS)
    change = {"mutation": 'root.password = deleted()\nmeta path = "changed"\nmeta added = 1'}
    result = run_config(with_letters({"file": {"paths": ["users.jsonl"]}}, change, {"label": "redact", **REDACT}))

    assert [user["id"] for user in delivered(result)] == [1, 3]
    [letter] = lines(tmp_path / "letters")
    assert letter["content"] == USERS.splitlines()[1]
    assert sorted(letter["metadata"]) == ["error", "error_source", "mod_time", "mod_time_unix", "path"]
    assert (letter["metadata"]["path"], letter["metadata"]["error_source"]) == ("users.jsonl", "redact")
    assert letter["metadata"]["error"].startswith("KeyError: 'email' (script line 2")
    assert "1 messages failed" in logged(result)


def test_a_dead_letter_is_acknowledged_only_once_it_is_written(start_config, tmp_path):
    letters = python("import os\nassert os.path.exists('open')\nprint('letter', this)")
    engine = start_config(config(recording("heard", LISTENER), REFUSE_THREE, on_error={"dead_letter": letters}))
    wait_until(lambda: len(lines(tmp_path / "heard")) == 4 and logged(engine).count("Failed to send") > 4)
    assert ["ack", 3] not in lines(tmp_path / "heard")

    (tmp_path / "open").touch()
    assert engine.wait(60) == 0
    assert (lines(tmp_path / "heard")[-1], "letter 3\n" in printed(engine)) == (["ack", 3], True)


def test_a_dead_letter_that_is_never_written_fails_the_run(start_config, tmp_path):
    on_error = {"dead_letter": python("1 / 0")}
    engine = start_config(config(numbers_file(tmp_path, 3, delete_on_finish=True), REFUSE_THREE, on_error=on_error))
    wait_until(lambda: "ZeroDivisionError" in logged(engine))
    assert (engine.stop(), (tmp_path / "numbers").exists()) == (1, True)


def test_a_dead_letter_that_fails_in_its_own_processors_stops_the_run(run_config):
    letters = {**PRINT_LINE, "processors": [{"mapping": 'root = throw("no")'}]}
    result = run_config(config(numbers(5), REFUSE_THREE, on_error={"dead_letter": letters}))
    assert (result.returncode, 3 in parsed(result.stdout)) == (1, False)
    assert "its dead letter failed too" in last_lines(result)


def test_a_message_whose_copies_fail_is_one_dead_letter(run_config, tmp_path):
    copies = python("yield this\nyield this\nyield 0")
    assert delivered(run_config(with_letters(python("read = [3]"), copies, REFUSE_THREE))) == [0]
    assert contents(lines(tmp_path / "letters")) == ["3"]


ROWS = python("root = list(this)", batch=True)


def test_a_failed_row_is_traced_to_the_one_line_that_it_came_from(run_config, tmp_path):
    source, step = numbers_file(tmp_path, 1000, **in_batches(300)), python("assert this not in (333, 334, 900)")
    written = delivered(run_config(with_letters(source, ROWS, step)))
    assert sorted(written) == [n for n in range(1, 1001) if n not in (333, 334, 900)]
    assert contents(lines(tmp_path / "letters")) == ["333", "334", "900"]

    stopped = run_config(config(source, ROWS, step))
    assert set(range(1, 333)) <= set(parsed(stopped.stdout))
    assert "numbers, line 333: " in last_lines(stopped)


def test_a_failed_window_is_not_split_and_takes_all_its_messages_with_it(run_config, tmp_path):
    source = numbers(4, batch_size=4, batch_timeout="1h")
    total = python("root = [sum(this)]", batch=True)
    window = {"system_window": {"size": "50ms", "timestamp_mapping": "root = @at"}}
    source["processors"] = [{"mapping": "meta at = timestamp_unix() + 2"}, {"mapping": "meta at = @at.from(0)"}]
    assert delivered(run_config(with_letters(source, total, python("assert this != 6"), buffer=window))) == []
    assert contents(lines(tmp_path / "letters")) == ["0", "1", "2", "3"]


def test_a_value_that_json_cannot_hold_is_not_written_as_an_empty_line(run_config):
    result = run_config(config(numbers(2), {"mapping": 'root.n = if this == 1 { "NaN".number() } else { 0 }'}))
    assert (result.returncode, result.stdout) == (1, '{"n":0}\n')
    assert "JSON cannot" in last_lines(result)


@pytest.mark.parametrize(
    ("on_error", "problem"),
    [
        ({"action": "drop", "dead_letter": DROP}, "not both"),
        ({"action": "skip"}, "skip"),
        ({"max_attempts": 0}, "at least 1"),
        ({"action": "pass", "max_attempts": 2}, "another action"),
        ({"dead_letter": {"flie": {}}}, "flie"),
    ],
)
def test_a_wrong_setting_fails_the_lint_and_the_start(run_config, on_error, problem):
    for command, args in [("lint", []), ("run", ["--chilled"])]:
        result = run_config(config(numbers(1), on_error=on_error), command=command, args=args)
        assert (result.returncode, result.stdout) == (1, "")
        assert problem in result.stderr


def test_in_streams_mode_the_main_config_sets_the_policy(start_binary, write_config, tmp_path):
    (tmp_path / "one.yaml").write_text(yaml.safe_dump(stream(numbers(5), REFUSE_THREE)))
    main = write_config({"http": {"enabled": False}, "on_error": {"dead_letter": LETTERS}})
    engine = start_binary("streams", "--observability", main, "one.yaml")
    wait_until(lambda: lines(tmp_path / "letters") and len(parsed(engine.output())) == 4)
    assert (engine.stop(), contents(lines(tmp_path / "letters"))) == (0, ["3"])


def test_in_streams_mode_a_stop_ends_only_that_stream(start_binary, tmp_path, free_port):
    port = free_port()
    endless = {"generate": {"mapping": "root = counter()", "interval": "5ms"}}
    (tmp_path / "bad.yaml").write_text(yaml.safe_dump(stream(endless, REFUSE_THREE, output=DROP)))
    (tmp_path / "good.yaml").write_text(yaml.safe_dump(stream(endless)))
    engine = start_binary("streams", "--set", f"http.address=127.0.0.1:{port}", "bad.yaml", "good.yaml")
    wait_until(lambda: "Launching" in logged(engine) and is_listening(port))
    wait_until(lambda: not httpx.get(f"http://127.0.0.1:{port}/streams/bad", trust_env=False).json()["active"])

    so_far = len(parsed(engine.output()))
    wait_until(lambda: len(parsed(engine.output())) > so_far + 20)
    assert engine.stop() == 0
    assert "message 3: failed in pipeline.processors.0" in logged(engine)


def test_a_flag_travels_through_inproc_to_the_stream_that_handles_it(start_binary, tmp_path):
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(stream(numbers(5), REFUSE_THREE, output={"inproc": "pipe"})))
    (tmp_path / "b.yaml").write_text(yaml.safe_dump(stream({"inproc": "pipe"}, {"catch": [{"mapping": "root = -1"}]})))
    engine = start_binary("streams", "--set", "http.enabled=false", "a.yaml", "b.yaml")
    wait_until(lambda: parsed(engine.output()) == [0, 10, 20, -1, 40])
    assert engine.stop() == 0


def test_the_test_command_still_shows_flagged_messages(run_config):
    case = {"name": "flag", "target_processors": "/pipeline/processors", "input_batch": [{"content": "3"}]}
    case["output_batches"] = [[{"content_equals": "3", "bloblang": 'error().contains("three")'}]]
    whole = config(numbers(1), REFUSE_THREE, tests=[case], on_error={"action": "drop"})
    result = run_config(whole, command="test")
    assert (result.returncode, "succeeded" in result.stdout) == (0, True)
