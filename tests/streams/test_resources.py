"""A resource is one thing, however many come to it at once."""

from tests.streams.helpers import config, delivered, lines, numbers, python, recording

SLOW_START = "import time\ntime.sleep(0.2)\nrecord('made')\n"


def test_an_input_with_several_readers_is_made_once(run_config, tmp_path):
    source = {"label": "shared", **recording("made", f"{SLOW_START}read = range(100)")}
    readers = {"broker": {"inputs": [{"resource": "shared"}] * 4}}
    assert sorted(delivered(run_config(config(readers, input_resources=[source])))) == list(range(100))
    assert lines(tmp_path / "made") == ["made"]


def test_workers_that_start_together_share_one_cache(run_config):
    filled = {"init_values": {str(n): "" for n in range(20_000)}}  # Which takes a while to make.
    step = python("root = cache('seen').add('key', 1)", workers=4, mode="process")
    caches = [{"label": "seen", "memory": filled}]
    result = run_config(config(numbers(8, batch_size=8), step, cache_resources=caches))
    assert sorted(delivered(result)) == [False] * 7 + [True]
