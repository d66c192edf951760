"""The `python` output."""

import textwrap

import pytest

from tests.streams.helpers import MODES, config, delivered, numbers, parsed, printed, python

REJECT_ODD = "if this % 2:\n  raise ValueError('odd')\nprint(f'[\"first\", {this}]')"
SECOND = python("import json\nprint(json.dumps(['second', this, metadata('fallback_error').partition(' (')[0]]))")


@pytest.mark.parametrize("mode", MODES)
def test_each_worker_runs_init_and_close_once_on_its_own_thread(run_config, mode):
    output = python(
        "assert threading.get_ident() == thread\nseen.append(this)",
        init="import threading\nseen, thread = [], threading.get_ident()",
        close="assert threading.get_ident() == thread\nprint(seen)",
        workers=3,
        mode=mode,
    )
    shares = delivered(run_config(config(numbers(90, batch_size=30), output=output)))
    assert len(shares) == 3
    assert sorted(n for share in shares for n in share) == list(range(90))


@pytest.mark.parametrize("batch_size", [1, 100])
def test_messages_are_written_in_order_by_default(run_config, batch_size):
    source = numbers(5000, batch_size=batch_size)
    assert delivered(run_config(config(source, output=python("print(this)")))) == list(range(5000))


@pytest.mark.parametrize(
    ("script", "fields"),
    [
        (REJECT_ODD, {}),
        (REJECT_ODD, {"mode": "process", "workers": 2}),
        ("import asyncio\nawait asyncio.sleep(0)\n" + REJECT_ODD, {}),
    ],
    ids=["plain", "process", "async"],
)
def test_fallback_gets_only_the_rejected_messages(run_config, script, fields):
    output = {"fallback": [python(script, **fields), SECOND]}
    assert sorted(delivered(run_config(config(numbers(20, batch_size=10), output=output)))) == [
        *(["first", n] for n in range(0, 20, 2)),
        *(["second", n, "ValueError: odd"] for n in range(1, 20, 2)),
    ]


def test_retry_writes_a_message_until_it_is_taken(run_config):
    inner = python("tries[this] += 1\nassert tries[this] > this\nprint(this)", init="tries = [0, 0, 0]")
    output = {"retry": {"backoff": {"initial_interval": "1ms", "max_interval": "1ms"}, "output": inner}}
    assert sorted(delivered(run_config(config(numbers(3, auto_replay_nacks=False), output=output)))) == [0, 1, 2]


def test_retry_after_split_repeats_no_neighbour(run_config):
    inner = python("tries[this] += 1\nassert tries[this] > this\nprint(this)", init="tries = [0, 0, 0]")
    output = {"retry": {"backoff": {"initial_interval": "1ms"}, "output": inner}, "processors": [{"split": {}}]}
    assert sorted(delivered(run_config(config(numbers(3, batch_size=3, batch_timeout="1h"), output=output)))) == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("script", "fields", "text"),
    [
        ("raise SystemExit", {}, "SystemExit"),
        ("while True: pass", {"timeout": "200ms"}, "TimeoutError"),
        ("import os; os._exit(1)", {"mode": "process"}, "process"),
    ],
    ids=["exit", "timeout", "death"],
)
def test_the_worst_failures_also_reject_only_their_message(run_config, script, fields, text):
    first = python(f"if this == 1:\n  {script}", **fields)
    output = {"fallback": [first, python("print(this, metadata('fallback_error'))")]}
    result = run_config(config(numbers(3, batch_size=3), output=output))
    assert result.returncode == 0
    [line] = printed(result).splitlines()
    assert line.startswith("1 ")
    assert text in line


def test_batching_with_no_period_still_writes_a_part_batch(start_config, wait_until):
    engine = start_config(config(numbers(5), output=python("print(this)", batch=True, batching={"count": 1000})))
    assert engine.wait(60) == 0
    assert [n for batch in parsed(printed(engine)) for n in batch] == list(range(5))


def test_batching_gathers_messages(run_config):
    output = python("print(this)", batch=True, batching={"count": 3, "period": "1h"})
    assert delivered(run_config(config(numbers(6), output=output))) == [[0, 1, 2], [3, 4, 5]]


OVERLAP = """
import sys, time
sys.inside.append(this)
print(len(sys.inside))
time.sleep(0.02)
sys.inside.remove(this)
"""


def test_each_worker_has_a_batch_in_flight(run_config):
    init = "import sys, threading\nvars(sys).setdefault('barrier', threading.Barrier(3))"
    output = python("sys.barrier.wait(60)\nprint(this)", init=init, workers=3)
    assert sorted(delivered(run_config(config(numbers(6), output=output)))) == list(range(6))


def test_max_in_flight_limits_the_batches_that_are_written_at_once(run_config):
    output = python(OVERLAP, init="import sys\nsys.inside = []", workers=3, max_in_flight=1)
    assert delivered(run_config(config(numbers(10), output=output))) == [1] * 10


def test_async_code_has_messages_in_flight_together_even_in_batches_of_one(run_config):
    output = python(
        "await barrier.wait()\nprint(this)", init="import asyncio\nbarrier = asyncio.Barrier(8)", concurrency=8
    )
    assert sorted(delivered(run_config(config(numbers(16), output=output)))) == list(range(16))


def test_a_class_is_built_from_args_called_and_closed(run_config, tmp_path):
    module = """
        import json
        from rp_connect import Message

        class Sink:
            def __init__(self, key):
                self.key, self.rows = key, []
            def __call__(self, message: Message):
                self.rows.append([message.value, message.metadata[self.key]])
            def close(self):
                print(json.dumps(self.rows))
    """
    (tmp_path / "sinks.py").write_text(textwrap.dedent(module))
    output = {"python": {"function": "sinks.py:Sink", "args": {"key": "k"}}}
    assert delivered(run_config(config(python("read = [Message(1, {'k': 2})]"), output=output))) == [[[1, 2]]]


def test_a_blocked_output_stalls_no_other(start_config, wait_until):
    cases = [
        {"check": "this == 0", "output": python("import time\ntime.sleep(3600)")},
        {"output": python("print(this)")},
    ]
    engine = start_config(config(numbers(50), python("root = this"), output={"switch": {"cases": cases}}))
    wait_until(lambda: parsed(printed(engine)) == list(range(1, 50)))
