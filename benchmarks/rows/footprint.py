"""What the `python` processor costs besides throughput, on the default Python: delays, memory and CPU."""

import contextlib
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import IO

import psutil

from benchmarks import data, workloads
from benchmarks.engine import ENCODE_AND_DROP, PRINT, Config, arguments, file_input, python
from benchmarks.harness import Bench, BenchmarkError, Result, Row, json_lines
from rp_connect._binary import find_binary

SCRIPT = python(workloads.RESHAPE)
ORDER = (
    b'{"id":1,"status":"paid","customer":{"email":"Ada@Example.com","country":"GB"},'
    b'"items":[{"sku":"A-1","quantity":2,"price":1.25}]}\n'
)
RESHAPED = b'{"id":1,"email":"ada@example.com","country":"GB","total":2.5,"skus":["A-1"]}\n'


@contextlib.contextmanager
def serving(bench: Bench, processor: Config) -> Iterator[tuple[psutil.Process, IO[bytes], IO[bytes]]]:
    """Start the command that pip installs, between two pipes, and wait for its first message."""
    command = [sys.executable, "-m", "rp_connect", *arguments(bench, {"stdin": {}}, [processor], {"stdout": {}})]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        try:
            send(process.stdin)
            expect_reshaped(process.stdout.readline(), 1)
            yield psutil.Process(process.pid), process.stdin, process.stdout
        finally:
            process.kill()


def send(pipe: IO[bytes]) -> None:
    pipe.write(ORDER)
    pipe.flush()


def expect_reshaped(output: bytes, count: int) -> None:
    if json_lines(output) != json_lines(RESHAPED * count):
        raise BenchmarkError(f"wanted {count} reshaped orders, got {output[:300]!r}")


def start_up(bench: Bench) -> Result:
    def milliseconds() -> float:
        start = time.perf_counter()
        with serving(bench, SCRIPT):
            return (time.perf_counter() - start) * 1000

    return bench.repeat(milliseconds)


def peak_mib(bench: Bench, count: int) -> float:
    source = file_input(data.jsonl(bench.folder, data.order, bench.size(count)))
    run = bench.run(
        [find_binary(), *arguments(bench, source, [SCRIPT], ENCODE_AND_DROP)], watch_memory=True, quiet=True
    )
    assert run.peak_mib is not None
    return run.peak_mib


def cpu_percent(bench: Bench, processor: Config, per_second: int) -> float:
    """Return the share of one core that the engine uses while it is sent messages at an even pace."""
    seconds = 4 * bench.scale
    count = round(seconds * per_second)
    with serving(bench, processor) as (process, stdin, stdout):
        lines: list[bytes] = []
        reader = threading.Thread(target=lambda: lines.extend(stdout.readline() for _ in range(count)), daemon=True)
        reader.start()
        process.cpu_percent()
        start = time.perf_counter()
        for number in range(count):
            time.sleep(max(0, start + number / per_second - time.perf_counter()))
            send(stdin)
        time.sleep(max(0, start + seconds - time.perf_counter()))
        reader.join(30)
        percent = process.cpu_percent()
    expect_reshaped(b"".join(lines), count)
    return percent


def waiting(bench: Bench) -> Result:
    source = file_input(data.jsonl(bench.folder, data.order, 1000))
    script = python('import asyncio\nawait asyncio.sleep(0.1)\nroot = this["id"]')

    def seconds() -> float:
        run = bench.run([find_binary(), *arguments(bench, source, [script], PRINT)], quiet=True)
        if json_lines(run.output) != {b"%d" % number: 1 for number in range(1000)}:
            raise BenchmarkError(f"wanted each of 1,000 ids once, got {run.output!r:.300}")
        return run.seconds

    return bench.repeat(seconds)


def memory(bench: Bench) -> Result:
    return bench.repeat(lambda: peak_mib(bench, 200_000))


def memory_growth(bench: Bench) -> Result:
    return bench.repeat(lambda: peak_mib(bench, 2_000_000) / peak_mib(bench, 200_000))


def idle_cpu(bench: Bench) -> Result:
    return bench.repeat(lambda: cpu_percent(bench, SCRIPT, 0))


def trickle_cpu(bench: Bench) -> Result:
    mapping = {"mapping": workloads.RESHAPE_BLOBLANG}
    return bench.repeat(lambda: cpu_percent(bench, SCRIPT, 1000) - cpu_percent(bench, mapping, 1000))


ROWS = [
    Row(name, work, against, measure, must, unit=unit, lower_is_better=True)
    for name, work, against, measure, must, unit in (
        ("async-waits", "1,000 waits of 100 ms on one worker", "", waiting, 3, " s"),
        ("start-up", "from the command to the first message out", "", start_up, 250, " ms"),
        ("memory", "peak memory on reshape", "", memory, 100, " MiB"),
        ("memory-growth", "peak memory on 2,000,000 orders", "200,000 orders", memory_growth, 1.1, "×"),
        ("idle-cpu", "share of a core with no messages", "", idle_cpu, 1, "%"),
        ("trickle-cpu", "added share of a core at 1,000 messages a second", "Bloblang", trickle_cpu, 10, " points"),
    )
]
