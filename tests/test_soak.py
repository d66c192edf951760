"""Ten million messages through three modes, while outputs fail, workers are killed and the config is reloaded."""

import contextlib
import http.client
import os
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import yaml

from scripts.conda_python import conda_python

MESSAGES = int(os.environ.get("SOAK_MESSAGES", 10_000_000))
REQUEST_SIZE = 1000

OPEN_LEDGER = """
import os, random, struct
ledger = os.open("ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
"""
WRITE_LEDGER = """
if random.random() < 1 / 20_000:
    raise ConnectionError("the output failed")
os.write(ledger, struct.pack("qq", this["id"], this["value"]))
"""


def make_config(port, generation):
    exe = str(conda_python("3.14"))
    steps = [
        {"mode": "global", "script": 'root.id = this\nroot.value = this + 1\nmeta["step"] = 1'},
        {"mode": "process", "workers": 2, "script": 'root = this\nroot["value"] *= 3'},
        {"mode": "isolated", "workers": 2, "script": 'root = this\nroot["value"] -= metadata("step")'},
    ]
    processors = [{"python": {**step, "exe": exe, "args": {"generation": generation}}} for step in steps]
    ledger = {"init": OPEN_LEDGER, "script": WRITE_LEDGER, "close": "os.close(ledger)", "exe": exe}
    config = {
        "input": {"http_server": {"address": f"127.0.0.1:{port}", "timeout": "60s"}},
        "pipeline": {"processors": [{"unarchive": {"format": "lines"}}, *processors]},
        "output": {"reject_errored": {"python": ledger}},
        "http": {"enabled": False},
    }
    return yaml.safe_dump(config)


def deliver(engine, port, first):
    """Post a run of ids until it is acknowledged, and return the number of tries."""
    body = "\n".join(map(str, range(first, first + REQUEST_SIZE)))
    deadline, tries = time.monotonic() + 120, 0
    while engine.poll() is None and time.monotonic() < deadline:
        tries += 1
        with (
            contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=90)) as connection,
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            connection.request("POST", "/post", body)
            if connection.getresponse().status == 200:
                return tries
        time.sleep(0.02)
    engine.kill()  # So that the other requests give up too.
    raise AssertionError(f"the ids from {first} were never acknowledged")


def disturb(process, reload, done):
    """Kill a worker, then reload, over and over. Return what the engine held before each round."""
    rng, samples = random.Random(0), []
    while not done.wait(2):
        children = process.children()
        samples.append((process.memory_info().rss / 2**20, process.num_threads(), process.num_fds(), len(children)))
        rng.choice(children).kill()
        done.wait(1)
        reload(len(samples))
    return samples


@pytest.mark.soak
@pytest.mark.timeout(7200)
def test_every_message_is_delivered_and_nothing_grows(start_binary, free_port, wait_until, tmp_path):
    port, config, done = free_port(), tmp_path / "soak.yaml", threading.Event()

    def reload(generation):
        config.write_text(make_config(port, generation))
        wait_until(lambda: engine.errors().count("Updated main config") >= generation, what="the reload")

    config.write_text(make_config(port, 0))
    engine = start_binary("run", "--watcher", config)
    wait_until(lambda: "Launching" in engine.errors())
    with ThreadPoolExecutor(5) as pool:
        disturbing = pool.submit(disturb, psutil.Process(engine.pid), reload, done)
        try:
            tries = list(pool.map(lambda first: deliver(engine, port, first), range(0, MESSAGES, REQUEST_SIZE)))
        finally:
            done.set()
    samples = disturbing.result()
    engine.stop()

    ids, values = np.fromfile(tmp_path / "ledger", dtype=np.int64).reshape(-1, 2).T
    copies = np.bincount(ids, minlength=MESSAGES)
    print(f"\n{MESSAGES:,} messages, {len(ids) - MESSAGES:,} repeats, {len(samples)} kills and reloads")
    assert np.array_equal(values, (ids + 1) * 3 - 1)
    assert copies.min() == 1
    assert (copies <= np.repeat(tries, REQUEST_SIZE)).all(), "a message came out more often than it was sent"
    assert max(tries) > 1
    assert "Starting a new worker" in engine.errors()
    assert len(samples) >= 8, "too short a run to show growth: raise SOAK_MESSAGES"

    quarter = len(samples) // 4
    for (name, slack), series in zip(
        [("MiB", 20), ("threads", 4), ("file descriptors", 4), ("children", 0)], zip(*samples, strict=True), strict=True
    ):
        early, late = statistics.median(series[quarter : 2 * quarter]), statistics.median(series[-quarter:])
        print(f"{name}: {early:.0f} in the second quarter, {late:.0f} in the last")
        assert late <= early * 1.1 + slack, f"{name} grew: {series}"
