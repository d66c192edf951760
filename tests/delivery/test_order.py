"""Messages reach the output in the order in which they were read, with `pipeline.threads` unset."""

import pytest

from tests.delivery.helpers import PRINT_LINE, in_batches, numbers_file
from tests.kafka.clients import values
from tests.streams.helpers import PRINT, delivered, lines, python

COUNT = 5000
UNEVEN = python(
    "if this % 97 == 0: time.sleep(0.002)\nroot = this if this % 10 else None", init="import time", workers=2
)
STEPS = [UNEVEN, {"mapping": "root = this"}, {"mutation": "meta seen = true"}]
KEPT = [n for n in range(1, COUNT + 1) if n % 10]


def plain(source, processors, output, **fields):
    return {
        "input": source,
        "pipeline": {"processors": processors},
        "output": output,
        "http": {"enabled": False},
        **fields,
    }


@pytest.mark.parametrize("kind", ["file", "stdin", "python", "batches"])
@pytest.mark.parametrize("output", [PRINT, PRINT_LINE, {"file": {"path": "out"}}], ids=["stdout", "python", "file"])
def test_the_order_is_kept(run_config, tmp_path, kind, output):
    sources = {
        "file": numbers_file(tmp_path, COUNT),
        "batches": numbers_file(tmp_path, COUNT, **in_batches(30)),
        "stdin": {"stdin": {}},
        "python": python(f"read = range(1, {COUNT + 1})"),
    }
    result = run_config(plain(sources[kind], STEPS, output), (tmp_path / "numbers").read_text())
    assert delivered(result) + lines(tmp_path / "out") == KEPT


@pytest.mark.parametrize("scanner", [{}, in_batches(30)], ids=["singly", "batches"])
def test_the_order_is_kept_into_kafka(run_config, tmp_path, broker, scanner):
    topic = broker.create_topic()
    output = {"redpanda": {"seed_brokers": [broker.address], "topic": topic}}
    delivered(run_config(plain(numbers_file(tmp_path, COUNT, **scanner), STEPS, output)))
    assert list(map(int, values(broker, topic))) == KEPT


@pytest.mark.parametrize("buffer", [{"memory": {}}, {"system_window": {"size": "10ms"}}], ids=["memory", "window"])
def test_a_buffers_results_keep_their_order_although_they_are_split(run_config, tmp_path, buffer):
    whole = plain(
        numbers_file(tmp_path, COUNT, **in_batches(30)), [{"split": {"size": 7}}, *STEPS], PRINT, buffer=buffer
    )
    assert delivered(run_config(whole)) == KEPT


def test_the_threads_still_work_side_by_side(run_config):
    meet = python(
        "barrier.wait(60)",
        init="import sys, threading\nbarrier = sys.__dict__.setdefault('barrier', threading.Barrier(2))",
        workers=2,
    )
    whole = plain(python("read = range(6)"), [meet], PRINT)
    whole["pipeline"]["threads"] = 2
    assert delivered(run_config(whole)) == list(range(6))


def test_little_runs_ahead_of_a_slow_message(run_config):
    script = """
        if this == 0:
            seen = -1
            while seen != (seen := getattr(sys, "latest", 0)):
                time.sleep(0.3)
            root = [seen]
        else:
            sys.latest = this
    """
    whole = plain(python("read = range(3000)"), [python(script, init="import sys, time", workers=2)], PRINT)
    whole["pipeline"]["threads"] = 2
    [ahead], *others = delivered(run_config(whole))
    assert (ahead < 300, others) == (True, list(range(1, 3000)))
