"""Large records and long generators take level memory."""

import asyncio
import itertools
import sqlite3
import weakref

import pytest

from rp_connect.pipeline import (
    CallbackSink,
    ChainStage,
    CircuitBreaker,
    FilterStage,
    FlatMapStage,
    FlattenStage,
    InstrumentedStage,
    IterableSource,
    MapStage,
    MetricsCollector,
    Pipeline,
    Processor,
    RetryPolicy,
    RetryStage,
)
from tests.pipeline.helpers import build, collect, fail_on

LONG = 25_000

# It prints the peak memory of the program and of its largest child, in MiB.
MEASURED = """
import resource
def big(n):
    return {"n": n, "text": "x" * 5_000_000}
def many(count):
    return ({"n": n} for n in range(count))
ctx = Pipeline("measured", *eval(sys.argv[1])).run_sync()
unit = 1 << (20 if sys.platform == "darwin" else 10)
peaks = [resource.getrusage(who).ru_maxrss // unit for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
if sys.platform == "linux":  # There, the figure above starts from that of the process that started this one.
    peaks[0] = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // unit
print(ctx.record_count, *peaks)
"""
COUNT, NOWHERE = '[Processor({"mapping": "root = this.n"})]', "[CallbackSink(id)]"


@pytest.mark.parametrize(
    ("parts", "count"),
    [
        (f"IterableSource(map(big, range(50))), {COUNT}, {NOWHERE}", 50),
        (f"IterableSource([big(0)] * 50), {COUNT}, {NOWHERE}", 50),
        (f"IterableSource(range(50)), [MapStage(big), *{COUNT}], {NOWHERE}", 50),
        ('IterableSource([big(0)] * 100), [], [Output({"drop": {}})]', 100),
        (f"IterableSource(range(150)), [MapStage(big, workers=1)], {NOWHERE}", 150),
        (f"IterableSource([2_000_000]), [FlatMapStage(many)], {NOWHERE}", 2_000_000),
    ],
    ids=["generator", "list", "map", "output", "worker", "flat map"],
)
def test_peak_memory_is_far_below_the_size_of_the_data(start_program, parts, count):
    program = start_program(MEASURED, parts)
    assert program.wait(150) == 0
    written, own, child = map(int, program.output().split())
    assert written == count
    assert max(own, child) < 250


ALIVE = weakref.WeakValueDictionary()


class Large(bytearray):
    def __init__(self, _):
        super().__init__(b"x" * 5_000_000)
        ALIVE[id(self)] = self


async def as_async(records):
    for record in records:
        yield record


def large_after_small():
    return itertools.chain(map(str, range(5000)), map(Large, range(100)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: [large_after_small()],
        lambda: [IterableSource(large_after_small(), threaded=False)],
        lambda: [as_async(large_after_small())],
        lambda: [range(-5000, 100), MapStage(lambda n: Large(n) if n >= 0 else "small")],
        lambda: [[0], FlatMapStage(lambda _: large_after_small())],
        lambda: [[5100], ChainStage([FlatMapStage(range), MapStage(lambda n: Large(n) if n >= 5000 else "small")])],
    ],
    ids=["thread", "in place", "async", "map", "flat map", "chain"],
)
def test_few_large_records_are_gathered_even_after_many_small_ones(make):
    source, *stages = make()
    alive = []
    ALIVE.clear()
    source = source if isinstance(source, IterableSource) else IterableSource(source)
    Pipeline("large", source, stages, [CallbackSink(lambda _: alive.append(len(ALIVE)))]).run_sync()
    assert len(alive) == 5100
    assert max(alive) < 50


def test_a_processor_that_enlarges_records_gets_few_at_a_time():
    mapping = 'root = {"together": batch_size(), "text": "x".repeat(1000000)}'
    assert max(collect(range(100), Processor({"mapping": mapping}), MapStage(lambda made: made["together"]))) <= 16


def numbers_up_to_a_fault(count):
    yield from range(count)
    raise ValueError("late")


WRAPPERS = {
    "bare": FlatMapStage,
    "async": lambda fn: FlatMapStage(lambda record: as_async(fn(record))),
    "threads": lambda fn: FlatMapStage(fn, concurrency=2),
    "worker": lambda fn: FlatMapStage(fn, workers=1),
    "breaker": lambda fn: CircuitBreaker(FlatMapStage(fn)),
    "instrumented": lambda fn: InstrumentedStage(FlatMapStage(fn), MetricsCollector("test")),
    "chain": lambda fn: ChainStage([MapStage(int), FlatMapStage(fn), FilterStage(lambda _: True)]),
    "flatten": lambda fn: ChainStage([MapStage(fn), FlattenStage()]),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_long_generator_is_emitted_as_it_goes_and_a_short_one_whole_or_not_at_all(wrap):
    def numbers(count):
        return numbers_up_to_a_fault(-count) if count < 0 else iter(range(count))

    counts = [2, LONG, -5, -LONG, LONG, 3]
    pipeline, out = build(counts, wrap(numbers), MapStage(fail_on(LONG - 1), "later"), on_error="dead_letter")
    pipeline.run_sync()
    assert out == [*range(2), *range(LONG - 1), *range(20_000), *range(LONG - 1), *range(3)]
    assert [letter["record"] for letter in pipeline.dead_letter_queue] == [LONG - 1, -5, -LONG, LONG - 1]


@pytest.mark.parametrize("options", [{}, {"workers": 1}])
def test_a_retried_generator_emits_nothing_twice(options):
    stage = RetryStage(FlatMapStage(numbers_up_to_a_fault, **options), RetryPolicy(2, 0))
    assert collect([LONG], stage, on_error="skip") == []


def test_a_long_generator_is_counted_and_stays_on_its_thread():
    def rows(count):
        connection = sqlite3.connect(":memory:")
        for n in range(count):
            yield connection.execute("select ?", [n]).fetchone()[0] if n % 1000 == 0 else n
        connection.close()

    metrics = MetricsCollector("test")
    assert collect([LONG] * 3, InstrumentedStage(FlatMapStage(rows, concurrency=3), metrics)) == [*range(LONG)] * 3
    assert metrics.summary()["stages"]["flatmap"]["records_out"] == 3 * LONG


@pytest.mark.parametrize("options", [{}, {"concurrency": 2}, {"workers": 1}])
def test_a_run_in_the_middle_of_a_long_generator_can_be_cancelled(options):
    async def main():
        begun = asyncio.Event()
        stage = FlatMapStage(lambda _: iter(range(10**7)), **options)
        pipeline, out = build(range(5), stage, sinks=[CallbackSink(lambda _: begun.set())])
        task = asyncio.create_task(pipeline.run())
        await begun.wait()
        task.cancel()
        await asyncio.wait([task])
        return len(out)

    assert asyncio.run(main()) < 10**6
