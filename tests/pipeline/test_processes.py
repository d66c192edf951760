"""Whole programs: signals, children, the terminal and memory."""

import json
import os
import pty
import signal
import subprocess
import sys

import psutil
import pytest

ENDLESS = """
def show(record):
    print(record, flush=True)
    return record

source = Input({"generate": {"mapping": "root = counter()", "interval": "1ms"}})
stages = [MapStage(lambda n: n, workers=1), MapStage(show), WindowStage(3600), FlattenStage()]
pipeline = Pipeline("endless", source, stages, [JSONSink("out.json")])

async def notebook():
    pipeline.run_sync()

"""
RUNS = ["pipeline.run_sync()", "asyncio.run(pipeline.run())", "asyncio.new_event_loop().run_until_complete(notebook())"]


def gone(processes):
    try:
        return all(not each.is_running() or each.status() == "zombie" for each in processes)
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("run", RUNS)
def test_ctrl_c_drains_flushes_and_leaves_no_child(start_program, wait_until, tmp_path, run):
    program = start_program(ENDLESS + run)
    wait_until(program.output)
    children = psutil.Process(program.pid).children()
    os.killpg(program.pid, signal.SIGINT)
    assert program.wait(60) == -signal.SIGINT
    assert json.loads((tmp_path / "out.json").read_text()) == list(map(int, program.output().split()))
    assert (len(children), gone(children)) == (2, True)


@pytest.mark.parametrize("run", RUNS)
def test_a_second_ctrl_c_abandons_the_run(start_program, wait_until, tmp_path, run):
    stuck = "pipeline.add_stage(MapStage(lambda _: print('stuck', flush=True) or asyncio.sleep(3600)))\n"
    (tmp_path / "out.json").write_text("earlier")
    program = start_program(ENDLESS + stuck + run)
    wait_until(program.output)
    children = psutil.Process(program.pid).children()
    program.send_signal(signal.SIGINT)
    wait_until(lambda: "stuck" in program.output())
    assert program.stop(signal.SIGINT) == -signal.SIGINT
    assert ((tmp_path / "out.json").read_text(), gone(children)) == ("earlier", True)
    assert not list(tmp_path.glob(".*"))


def test_no_child_outlives_a_killed_program(start_program, wait_until):
    busy = "pipeline.stages[0] = MapStage(lambda n: print(n, flush=True) or time.sleep(3600), workers=1)\n"
    program = start_program(ENDLESS + busy + RUNS[0])
    wait_until(program.output)
    children = psutil.Process(program.pid).children()
    program.kill()
    assert len(children) == 2
    wait_until(lambda: gone(children))


def test_progress_shows_on_a_terminal_and_only_there():
    program = """
from rp_connect.pipeline import *
Pipeline("slow", PollingSource(lambda: 1, 0.1, max_polls=25), sinks=[CallbackSink(id)]).run_sync()
"""
    screen, terminal = pty.openpty()
    with subprocess.Popen([sys.executable, "-c", program], stderr=terminal):
        assert subprocess.run([sys.executable, "-c", program], stderr=subprocess.PIPE).stderr == b""
    assert b"slow: 25 records in " in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("megabytes", [pytest.param(1000, marks=[pytest.mark.full, pytest.mark.timeout(900)]), 100])
@pytest.mark.parametrize("kind", ["csv", "json", "jsonl"])
def test_a_large_file_streams_through_in_little_memory(start_program, tmp_path, kind, megabytes):
    # The peak that the kernel reports includes the parent's at the fork, so the program samples its own.
    program = start_program(
        """
import psutil
kind, count, peak = sys.argv[1], int(sys.argv[2]), 0
source = CSVSource if kind == "csv" else JSONSource
sink = {"csv": CSVSink, "json": JSONSink, "jsonl": JSONLSink}[kind]

def watch(record):
    global peak
    if record["id"].endswith("000"):
        peak = max(peak, psutil.Process().memory_info().rss)

records = ({"id": str(n), "a": "é" * 100, "b": "x, y" * 100, "c": "z" * 400} for n in range(count))
Pipeline("write", IterableSource(records), sinks=[sink("first"), CallbackSink(watch)]).run_sync()
copied = Pipeline("copy", source("first"), sinks=[sink("second"), CallbackSink(watch)]).run_sync()
print(copied.record_count, peak >> 20, os.path.getsize("first"), os.path.getsize("second"))
os.remove("first"), os.remove("second")
""",
        kind,
        megabytes * 1000,
    )
    assert program.wait() == 0
    count, peak_mib, size, copied_size = map(int, program.output().split())
    assert count == megabytes * 1000
    assert size == copied_size > megabytes * 10**6
    assert peak_mib < 90
