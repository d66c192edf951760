"""The short cuts for quick calls: a child's shared memory, and quick processors that run in one call."""

import json
import random

import psutil
import pytest

from tests.modes.helpers import pipeline, python, results

SHOW = {
    "mapping": 'root = {"content": content().string(), "metadata": @.without("path", "mod_time"), "error": error()}'
}


@pytest.fixture
def run_lines(run_config, tmp_path):
    """`run_lines(values, processors)` gives the sorted lines of output, and standard error."""

    def run(values, processors, threads=2, batch_size=1, **sections):
        path = tmp_path / "values.jsonl"
        text = "".join(json.dumps(value) + "\n" for value in values)
        if not path.exists() or path.read_text() != text:  # Its time is in the metadata.
            path.write_text(text)
        config = {
            "input": {"file": {"paths": [str(path)], "scanner": {"batched_lines": {"max_lines": batch_size}}}},
            "pipeline": {"threads": threads, "processors": [*processors, SHOW, {"catch": []}]},
            "output": {"stdout": {}},
            "http": {"enabled": False},
            "logger": {"level": "NONE"},
        }
        done = run_config(config | sections)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in sorted(done.stdout.splitlines())], done.stderr

    return run


CHILD_INIT = "import gc, os, resource, time\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))"
CHILD_SCRIPT = """
number, action, size = this[:3]
if action == "pause":
    time.sleep(size / 1e7)
elif action == "crash":
    os.abort()
elif action == "hang":
    time.sleep(60)
root = [number, len(this[3]), "r" * size if action == "answer" else ""]
"""
MAILBOX_USES = 'print(*(each._number for each in gc.get_objects() if type(each).__name__ == "Mailbox"))'


@pytest.mark.parametrize("threads", [1, 8])
def test_each_message_gets_its_own_reply_from_a_child(run_lines, python_exe, threads):
    """Sizes lie around a box's, and pauses around the time that each side spins for."""
    rng = random.Random(threads)
    values = []
    for number in range(10_000):
        action = {3000: "crash", 6000: "hang"}.get(number) or rng.choice(["pause", "answer", "ask", *[""] * 60])
        size = rng.choice([rng.randrange(16_300, 16_400), rng.randrange(20_000)])
        values.append([number, action, size, "q" * size if action == "ask" else ""])
    step = python(CHILD_SCRIPT, init=CHILD_INIT, close=MAILBOX_USES, mode="process", timeout="2s", exe=python_exe)
    shown, printed = run_lines(values, [step], threads)

    made = sorted((json.loads(each["content"]), each["error"]) for each in shown)
    for (number, action, size, asked), (value, error) in zip(values, made, strict=True):
        if action in ("crash", "hang"):
            assert value[0] == number
            assert ("the Python process ended" if action == "crash" else "TimeoutError") in error
        else:
            assert (value, error) == ([number, len(asked), "r" * size if action == "answer" else ""], None)
    assert sum(map(int, printed.split())) > 0, "shared memory was never used"


STEPS = [
    "root = this\nroot.n += 1",
    'root = this\nroot.seen = [*this.get("seen", []), len(content())]',
    'if this["n"] % 7 == 0: root = None',
    'if this["n"] % 5 == 0: raise ValueError(this["n"])',
    'if this["n"] % 11 == 0: root = "no longer JSON"',
    'if this["n"] % 3 == 0:\n yield this\n yield this | {"n": 1}',
    'meta["parity"] = this["n"] % 2',
    'meta["tag"] = "set"',
    'root = this | {"parity": metadata("parity")}',
    'root = {"n": 4, "was": error()} if error() else this',
    'root = content().replace(b"1", b"2")',
    'root = Message(this, {"wrapped": True})',
    'root = {"n": this["n"], "pair": (1, {2}), "kind": type(this.get("pair")).__name__}',
    "pass",
]


def counting(position, script, **fields):
    init = """
import sys
calls = chained = 0

def is_chained():
    frame = sys._getframe()
    while frame and frame.f_code.co_name != "_run_followers":
        frame = frame.f_back
    return bool(frame)
"""
    script = f"calls += 1\nchained += is_chained()\n{script}"
    return python(script, init=init, close=f"print({position}, calls, chained)", **fields)


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("seed", range(12))
def test_a_chain_of_processors_does_what_they_do_apart(run_lines, seed, batch_size):
    rng = random.Random(seed)
    scripts = [*STEPS[:2], *rng.sample(STEPS, 4)] if seed % 2 else [*rng.sample(STEPS, 4), *STEPS[:2]]
    steps = [counting(position, script) for position, script in enumerate(scripts)]
    first = [{"mapping": "root = this"}] if seed % 3 == 0 else []  # Which makes messages structured.
    values = [{"n": number} for number in range(1500)]

    def run(processors):
        shown, printed = run_lines(values, [*first, *processors], batch_size=batch_size)
        _, calls, chained = zip(*sorted(tuple(map(int, line.split())) for line in printed.splitlines()), strict=True)
        return shown, calls, sum(chained)

    apart, calls_apart, chained_apart = run([each for step in steps for each in (step, {"noop": {}})])
    together, calls, chained = run(steps)
    assert (together, calls) == (apart, calls_apart)
    assert chained_apart == 0 < chained


def test_a_step_that_fails_as_a_whole_leaves_the_result_of_the_one_before(run_lines):
    break_the_runtime = """
if this % 100 == 0:
    import time
    def fail(real=time.monotonic):
        time.monotonic = real
        raise MemoryError
    time.monotonic = fail
    raise ValueError
"""
    shown, printed = run_lines(range(1000), [counting(0, "root = this + 1"), counting(1, break_the_runtime)], 1)
    assert {int(each["content"]) for each in shown if each["error"]} == set(range(100, 1001, 100))
    _, calls, chained = map(int, max(printed.splitlines()).split())
    assert calls == 1000
    assert chained > 0


def test_each_step_of_a_chain_keeps_its_own_logs_metrics_and_timeout(run_lines, python_exe):
    scripts = [
        "root = this",
        'metrics.counter("seen").inc()\nif this == 700: log.warning("from the second")',
        "while this == 800: pass",
        'if this == 900: cache("memo").set("key", "cached"); root = cache("memo").get("key")',
    ]
    steps = [counting(i, script, exe=python_exe) | {"label": f"step{i}"} for i, script in enumerate(scripts)]
    steps[2]["python"]["timeout"] = "1s"
    metrics = {"logger": {}, "mapping": 'root = "%s %s".format(@label | "", this)'}
    sections = {"logger": {"format": "json"}, "metrics": metrics}
    shown, printed = run_lines(range(1000), steps, 1, cache_resources=[{"label": "memo", "memory": {}}], **sections)

    assert {each["content"] for each in shown} == {*map(str, range(1000)), "cached"} - {"900"}
    assert [(each["content"], each["error"][:12]) for each in shown if each["error"]] == [("800", "TimeoutError")]
    log = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    assert [(line["label"], line["level"]) for line in log if line["level"] != "info"] == [
        ("step1", "warning"),
        ("step2", "error"),
    ]
    counts = {line["name"]: int(line["value"]) for line in log if line["msg"] == "Counter metric"}
    for name, expected in (
        ("processor_sent", [1000] * 4),
        ("processor_error", [0, 0, 1, 0]),
        ("seen", [0, 1000, 0, 0]),
    ):
        assert [counts.get(f"step{i} {name}", 0) for i in range(4)] == expected
    assert sum(int(line.split()[2]) for line in printed.splitlines() if line[0].isdigit()) > 0


def test_a_slow_processor_is_left_out_of_a_chain(run_lines):
    """Or its time would count as the first one's."""
    steps = [counting(0, "root = this"), counting(1, "root = this"), counting(2, "import time\ntime.sleep(0.001)")]
    _, printed = run_lines(range(500), steps, threads=1)
    assert [line.split()[2] != "0" for line in sorted(printed.splitlines())] == [False, True, False]


def test_a_large_message_is_left_out_of_a_chain(run_lines):
    """Or every step's copy of it would be held at once."""
    grow = counting(0, 'root = b"x" * 1_000_000 if this == 499 else this')
    tell = counting(1, "root = [len(content()), is_chained()]")
    shown, _ = run_lines(range(500), [grow, tell], threads=1)
    seen = {tuple(json.loads(each["content"])) for each in shown}
    assert seen >= {(3, True), (1_000_000, False)}


def test_an_idle_child_does_not_hold_its_last_message(start_config, wait_until):
    size = 64 << 20  # Large enough that freeing it gives it back to the system.
    step = python("root = content()", mode="process", workers=1)
    grow, measure = {"mapping": f'root = "x".repeat({size})'}, {"mapping": "root = content().length()"}
    engine = start_config(pipeline(grow, step, measure))
    engine.send("[1]\n")
    wait_until(lambda: results(engine.output()) == [size])
    [child] = psutil.Process(engine.pid).children()
    wait_until(lambda: child.memory_info().rss < size, timeout=10)
