"""`rp_connect.testing`, from the call to its list of results, on the default Python."""

import random
import time
from functools import partial

from benchmarks import data
from benchmarks.engine import Config
from benchmarks.harness import Bench, Result, Row, Run, json_lines
from benchmarks.rows.engine import MAPPING, SCRIPT
from rp_connect.testing import run_processor


def reshape(size: int, bench: Bench) -> Result:
    rng = random.Random(0)
    orders = [data.paid(rng, number) for number in range(bench.size(size))]

    def run(processors: list[Config]) -> Run:
        start = time.perf_counter()
        results = run_processor(processors, orders)
        seconds = time.perf_counter() - start
        return Run(seconds, json_lines(b"\n".join(result.content for result in results)))

    return bench.compare(partial(run, SCRIPT), partial(run, MAPPING), len(orders))


SAME_CALL = "Bloblang, through the same call"
ROWS = [
    Row("testing-one", "`run_processor`: reshape one order", SAME_CALL, partial(reshape, 1)),
    Row("testing-many", "the same on 100,000", SAME_CALL, partial(reshape, 100_000)),
]
