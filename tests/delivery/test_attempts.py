"""Replays: halves, `max_attempts`, and what a signal leaves."""

import http.server
import itertools
import json
import threading

import pytest

from tests.delivery.helpers import COUNT_TRIES, contents, in_batches, last_lines, numbers_file, with_letters
from tests.streams.helpers import PRINT, config, delivered, lines, logged, numbers, parsed, python, recorder
from tests.support import wait_until

REJECT_SEVEN = python("record(this)\nassert this != 7, 'seven'\nprint(this)", init=recorder("tried"))
ARCHIVE = {"archive": {"format": "json_array"}}


def once(*rejected, label=""):
    script = f"if this in once:\n  once.remove(this)\n  raise ValueError\nprint('{label}', this)"
    return python(script, init=f"once = set({rejected})")


def test_messages_that_are_rejected_in_several_parts_of_a_gathered_batch_are_replayed(run_config):
    source = {"batched": {"child": numbers(12, batch_size=12), "policy": {"count": 12, "period": "5ms"}}}
    assert sorted(delivered(run_config(config(source, {"split": {"size": 3}}, output=once(1, 4, 8))))) == list(
        range(12)
    )


@pytest.mark.parametrize("batching", [{}, {"count": 5}], ids=["", "batching"])
@pytest.mark.parametrize("pattern", ["fan_out_sequential_fail_fast", "fan_out_fail_fast"])
def test_each_output_of_a_fail_fast_broker_gets_every_message(run_config, pattern, batching):
    broker = {"pattern": pattern, "outputs": [once(1, label="first"), once(6, label="second")], "batching": batching}
    result = run_config(config(numbers(12, batch_size=12), output={"broker": broker}))
    assert result.returncode == 0
    assert set(result.stdout.splitlines()) == {f"{label} {n}" for label in ("first", "second") for n in range(12)}


@pytest.mark.parametrize(("max_attempts", "tries"), [(None, 3), (1, 1), (5, 5)])
def test_a_message_that_is_rejected_alone_this_often_is_a_dead_letter(run_config, tmp_path, max_attempts, tries):
    whole = with_letters(numbers(10, batch_size=5), output=REJECT_SEVEN, max_attempts=max_attempts)
    assert sorted(delivered(run_config(whole))) == [n for n in range(10) if n != 7]
    assert lines(tmp_path / "tried").count(7) == tries
    [letter] = lines(tmp_path / "letters")
    assert (letter["content"], letter["metadata"]["error_source"]) == ("7", "output")
    assert letter["metadata"]["error"].startswith("AssertionError: seven")


def test_max_attempts_applies_to_stop_and_drop_too(run_config, tmp_path):
    source = numbers_file(tmp_path, 9)
    stopped = run_config(config(source, output=REJECT_SEVEN, on_error={"max_attempts": 2}))
    assert stopped.returncode == 1
    assert "numbers, line 7: failed in output: AssertionError: seven" in last_lines(stopped)
    dropped = run_config(config(source, output=REJECT_SEVEN, on_error={"action": "drop", "max_attempts": 2}))
    assert delivered(dropped) == [1, 2, 3, 4, 5, 6, 8, 9]


def test_without_a_limit_a_message_is_replayed_until_it_is_taken(run_config):
    output = python("tries[this] += 1\nassert tries[this] > 9\nprint(this)", init=COUNT_TRIES)
    assert delivered(run_config(config(numbers(1), output=output))) == [0]


def test_attempts_are_spaced_by_a_growing_delay(run_config, tmp_path):
    output = python("import time\nrecord(time.monotonic())\n1 / 0", init=recorder("times"))
    delivered(run_config(with_letters(numbers(1), output=output, max_attempts=4)))
    gaps = [later - earlier for earlier, later in itertools.pairwise(lines(tmp_path / "times"))]
    assert [gap >= least for gap, least in zip(gaps, (0.1, 0.2, 0.4), strict=True)] == [True] * 3


WHOLE_WRITES = python("assert 77 not in this\nfor n in this: print(n)")
GATHERED = {"count": 50, "period": "10ms", "processors": [ARCHIVE]}
SHAPES = {
    "archive": lambda source: with_letters(source, ARCHIVE, output=WHOLE_WRITES),
    "input batching": lambda source: with_letters(
        {"batched": {"child": source, "policy": GATHERED}}, output=WHOLE_WRITES
    ),
    "output batching": lambda source: with_letters(
        source, output={"python": {**WHOLE_WRITES["python"], "batching": GATHERED}}
    ),
    "buffer": lambda source: with_letters(source, ARCHIVE, output=WHOLE_WRITES, buffer={"memory": {}}),
    "fan_out": lambda source: with_letters(
        source, ARCHIVE, output={"broker": {"outputs": [WHOLE_WRITES, {"drop": {}}]}}
    ),
}


@pytest.mark.parametrize("size", [1, 40])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_batch_that_is_rejected_whole_is_halved_until_the_bad_row_stands_alone(run_config, tmp_path, shape, size):
    result = run_config(SHAPES[shape](numbers_file(tmp_path, 120, **in_batches(size))))
    assert sorted(delivered(result)) == [n for n in range(1, 121) if n != 77]
    assert contents(lines(tmp_path / "letters")) == ["77"]


def test_a_batch_that_is_too_large_gets_through_in_halves(run_config, tmp_path):
    output = python("assert len(this) <= 10\nfor n in this: print(n)")
    result = run_config(config(numbers_file(tmp_path, 100, **in_batches(100)), ARCHIVE, output=output))
    assert delivered(result) == list(range(1, 101))


@pytest.fixture
def service(free_port):
    """An HTTP server that is down until `start()`, then answers 503 six times, and then refuses only 7."""
    port, stored, statuses = free_port(), [], iter([503] * 6)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            n = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = next(statuses, 400 if n == 7 else 200)
            if status == 200:
                stored.append(n)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = http.server.HTTPServer(("127.0.0.1", port), Handler, bind_and_activate=False)
    serving = threading.Thread(target=server.serve_forever, args=[0.05])

    def start():
        server.server_bind()
        server.server_activate()
        serving.start()

    with server:
        yield f"http://127.0.0.1:{port}", stored, start
        if serving.is_alive():
            server.shutdown()


def test_an_outage_makes_no_dead_letters(start_config, tmp_path, service):
    url, stored, start = service
    output = {"http_client": {"url": url, "retries": 0, "max_in_flight": 1}}
    engine = start_config(with_letters(python("read = [6, 7]"), output=output, max_attempts=2))
    wait_until(lambda: logged(engine).count("connection refused") > 6)
    start()
    assert (engine.wait(60), stored, contents(lines(tmp_path / "letters"))) == (0, [6], ["7"])


def test_a_replay_is_not_taken_for_a_duplicate(run_config):
    dedupe = {"dedupe": {"cache": "seen", "key": "${! this }"}}
    whole = config(
        python("read = [1, 2, 1, 3]"), dedupe, output=once(2), cache_resources=[{"label": "seen", "memory": {}}]
    )
    assert sorted(delivered(run_config(whole))) == [1, 2, 3]


def test_read_until_replays_an_earlier_message_after_its_last(run_config):
    source = {
        "read_until": {"check": "this == 5", "input": {"generate": {"mapping": "root = counter()", "interval": ""}}}
    }
    output = python("tries[this] += 1\nassert this != 2 or tries[2] > 6\nprint(this)", init=COUNT_TRIES)
    assert sorted(delivered(run_config(config(source, output=output)))) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("period", ["", "1h"])
def test_the_last_part_batch_does_not_keep_a_run_from_ending(run_config, tmp_path, period):
    policy = {"count": 10, "period": period, "processors": [ARCHIVE]}
    for source in (
        numbers_file(tmp_path, 15),
        {"generate": {"mapping": "root = counter()", "interval": "", "count": 15}},
    ):
        result = run_config(config({"batched": {"child": source, "policy": policy}}))
        assert [n for batch in delivered(result) for n in batch] == list(range(1, 16))


def test_a_slow_processor_does_not_cut_the_last_batch_short(run_config, tmp_path):
    output = {"broker": {"outputs": [PRINT], "batching": {"count": 10, "processors": [ARCHIVE]}}}
    assert delivered(
        run_config(config(numbers_file(tmp_path, 3), {"sleep": {"duration": "300ms"}}, output=output))
    ) == [[1, 2, 3]]


REJECTING = {
    "reject": {"reject": "closed"},
    "fan_out": {"broker": {"outputs": [{"drop": {}}, {"reject": "closed"}]}},
    "fallback": {"fallback": [{"reject": "closed"}, {"reject": "closed"}]},
    "retry": {"retry": {"output": {"reject": "closed"}}},
    "unconnected": {"socket": {"network": "unix", "address": "nobody.sock"}},
}


@pytest.mark.parametrize(
    ("kind", "output"),
    [*(("file", name) for name in REJECTING), ("stdin", "reject"), ("generate", "reject"), ("buffer", "reject")],
)
def test_a_signal_that_leaves_a_rejected_message_fails_the_run(start_config, tmp_path, kind, output):
    file = numbers_file(tmp_path, 1)
    source = {"stdin": {"stdin": {}}, "generate": {"generate": {"mapping": "root = 1", "count": 1}}}.get(kind, file)
    seen = {"log": {"message": "on its way"}}
    buffer = {"memory" if kind == "buffer" else "none": {}}
    engine = start_config(config(source, seen, output=REJECTING[output], buffer=buffer, shutdown_timeout="2s"))
    engine.send("1\n")
    wait_until(lambda: "on its way" in logged(engine))
    assert engine.stop() == 1
    assert "delivered" in engine.errors().splitlines()[-1]


def test_a_signal_after_a_rejection_was_made_good_exits_with_0(start_config):
    engine = start_config(config({"stdin": {}}, output=once(1)))
    engine.send("1\n")
    wait_until(lambda: parsed(engine.output()) == [1])
    assert engine.stop() == 0


def test_a_rejection_that_is_not_replayed_is_a_dead_letter_at_once(run_config, tmp_path):
    source = numbers_file(tmp_path, 3, auto_replay_nacks=False)
    assert delivered(run_config(with_letters(source, output=python("assert this != 2\nprint(this)")))) == [1, 3]
    assert contents(lines(tmp_path / "letters")) == ["2"]
