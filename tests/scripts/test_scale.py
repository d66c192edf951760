"""Many messages: each comes out once, and memory stays level."""

import json
import statistics


def generate(count):
    return {"generate": {"mapping": "root.n = counter()", "interval": "", "batch_size": 500, "count": count}}


def test_each_message_comes_out_once_from_sixteen_threads(run_lines):
    count = 100_000
    step = {"python": {"script": "root.n = this['n']; root.square = this['n'] ** 2"}}
    config = {
        "input": {"stdin": {"scanner": {"batched_lines": {"max_lines": 7}}}},
        "pipeline": {"threads": 16, "processors": [step]},
    }
    result = run_lines(None, "".join(f'{{"n":{n}}}\n' for n in range(count)), config=config)
    assert sorted(result.stdout.splitlines()) == sorted(f'{{"n":{n},"square":{n * n}}}' for n in range(count))


def test_memory_is_level_over_a_million_messages_with_errors_and_drops(run_lines):
    init = "import gc, sys, psutil\ncount, samples = 0, []"
    script = """
count += 1
if count % 50_000 == 0:
    gc.collect()
    samples.append([sys.getallocatedblocks(), psutil.Process().memory_info().rss / 2**20])
meta["n"] = this["n"]
if count % 10 == 0:
    raise ValueError(f"message {count}")
root = None if count % 10 < 4 else {"text": str(this)}
"""
    fields = {"init": init, "script": script, "close": "import json\nprint(json.dumps(samples))"}
    config = {"input": generate(1_000_000), "output": {"drop": {}}, "logger": {"level": "NONE"}}
    samples = json.loads(run_lines(fields, config=config).stderr)

    assert len(samples) == 20
    for series, slack in zip(zip(*samples, strict=True), (2000, 15), strict=True):
        assert statistics.median(series[-5:]) < statistics.median(series[3:8]) + slack, series
