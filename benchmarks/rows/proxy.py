"""The Kafka proxy, on dev-broker, from one Python thread."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks import data
from benchmarks.harness import Bench, Result, Row, Run
from rp_connect._binary import find_binary

TOPIC = "orders"


@contextlib.contextmanager
def serving(*arguments: str) -> Iterator[str]:
    """Run one of the binary's servers, and give the address that it prints first."""
    command = [str(find_binary()), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().split()[1]
        finally:
            server.terminate()


def consume(make: data.Maker, size: int, bench: Bench) -> Result:
    count = bench.size(size)
    orders = data.jsonl(bench.folder, make, count)
    with (
        serving("dev-broker", "--port=0", "--registry-port=0", f"--topic={TOPIC}:4") as broker,
        serving("proxy", f"--brokers={broker}", "--listen=127.0.0.1:0", "--start-offset=earliest") as proxy,
    ):

        def run(program: str) -> Run:
            return bench.run([sys.executable, "-m", "benchmarks.proxy_calls", program, proxy, TOPIC, orders])

        run("fill")
        return bench.compare(lambda: run("consume"), lambda: run("empty"), count)


EMPTY_CALL = "an empty call to the same server"
ROWS = [
    Row("proxy", "Proxy: consume and acknowledge", EMPTY_CALL, partial(consume, data.order, 10_000), must=0.7, aim=0.9),
    Row("proxy-large", "the same with 100 KB messages", EMPTY_CALL, partial(consume, data.page, 1_000)),
]
