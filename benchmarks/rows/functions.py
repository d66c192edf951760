"""The speed of functions, and of scripts that do more than turn one value into another."""

import asyncio

from benchmarks import workloads
from benchmarks.engine import PRINT, arguments, python
from benchmarks.harness import Bench, BenchmarkError, Result, Row
from benchmarks.rows.engine import BLOBLANG, SCRIPT, Measure, on_file
from rp_connect._binary import find_binary

COUNT = 200_000
CALLS, CALL_SECONDS = 1000, 0.1
CALL = """\
import asyncio
reader, writer = await asyncio.open_connection("127.0.0.1", args["port"])
writer.write(content() + b"\\n")
root = await reader.read()
writer.close()
"""


def function(name: str) -> Measure:
    return on_file([{"python": {"function": f"{workloads.__file__}:{name}"}}], SCRIPT)


def slow_calls(bench: Bench) -> Result:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        line = await reader.readline()
        await asyncio.sleep(CALL_SECONDS)
        writer.write(line.strip())
        writer.close()

    async def measure() -> float:
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            source = {"generate": {"mapping": "root = counter()", "interval": "", "batch_size": CALLS, "count": CALLS}}
            step = python(CALL, args={"port": server.sockets[0].getsockname()[1]})
            run = await asyncio.to_thread(bench.run, [find_binary(), *arguments(bench, source, [step], PRINT)])
        if run.output != b"".join(b"%d\n" % n for n in range(1, CALLS + 1)):
            raise BenchmarkError(f"the answers are wrong, or out of order: {run.output!r:.600}")
        return run.seconds

    return bench.repeat(lambda: asyncio.run(measure()))


fan_out = on_file(
    [python(workloads.FAN_OUT)],
    [{"mapping": workloads.FAN_OUT_BLOBLANG}, {"unarchive": {"format": "json_array"}}],
    count=COUNT // 2,
)
awaiting = on_file([python(workloads.RESHAPE_ASYNC)], count=COUNT // 2)
batch = on_file([python(workloads.RESHAPE_BATCH, batch=True)], count=COUNT)

ROWS = [
    Row("function", "reshape as a `function`", "the script", function("reshape"), 1),
    Row("function-struct", "the same, with a `msgspec.Struct` parameter", "the script", function("reshape_struct"), 1),
    Row("fan-out", "a message for each item of an order", "Bloblang and `unarchive`", fan_out),
    Row("async", "reshape, with a turn of the event loop for each message", BLOBLANG, awaiting),
    Row("async-calls", "1,000 calls of 100 ms, on one worker", "", slow_calls, 3, unit=" s", lower_is_better=True),
    Row("batch", "reshape, `batch: true`", BLOBLANG, batch),
]
