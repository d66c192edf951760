"""Running, stopping, and what errors do."""

import asyncio
import io
import itertools
import pickle
import sqlite3
import subprocess
import sys
import threading
import time

import pandas
import pyarrow
import pytest

import rp_connect.pipeline as package
from rp_connect.pipeline import (
    AggregateStage,
    BatchStage,
    CallbackSink,
    ChainStage,
    CircuitBreaker,
    ConfigurationError,
    ConsoleSink,
    FilterStage,
    FlatMapStage,
    InstrumentedStage,
    IterableSource,
    MapStage,
    MetricsCollector,
    Pipeline,
    PollingSource,
    RetryPolicy,
    RetryStage,
    SchemaValidator,
    Sink,
    SinkError,
    Source,
    SourceError,
    Stage,
    StageError,
    ValidationError,
    WindowStage,
)
from tests.pipeline.helpers import Holder, build, collect, fail_on


async def ticks(count=None):
    for number in itertools.islice(itertools.count(), count):
        yield number


SOURCES = {"list": lambda n: list(range(n)), "generator": lambda n: (x for x in range(n)), "async": ticks}
WRAPPERS = {
    "bare": lambda stage: stage,
    "retry": lambda stage: RetryStage(stage, RetryPolicy()),
    "breaker": CircuitBreaker,
    "instrumented": lambda stage: InstrumentedStage(stage, MetricsCollector("test")),
    "chain": lambda stage: ChainStage([MapStage(int), stage]),
    "wrapped chain": lambda stage: CircuitBreaker(RetryStage(ChainStage([stage, MapStage(lambda x: x)]))),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("count", [0, 1, 5000])
def test_every_sink_gets_every_record_in_order(source, count):
    other = []
    pipeline, out = build(
        source(count), FilterStage(lambda x: x % 3), MapStage(str), sinks=[CallbackSink(other.append)]
    )
    ctx = pipeline.run_sync()
    assert out == other == [str(x) for x in range(count) if x % 3]
    assert ctx.record_count == len(out)
    assert 0 < ctx.elapsed == ctx.elapsed


def test_users_own_parts():
    class Numbers:
        async def read(self, ctx):
            for number in range(ctx.get_config("count")):
                yield number

    class Twice:
        name = "twice"

        async def process(self, record, ctx):
            ctx.set_state("last", record)
            return [record, record]

    class Log(list):
        async def write(self, record, ctx):
            self.append(record)

        async def flush(self, ctx):
            self.append("flush")

    log = Log()
    assert (isinstance(Numbers(), Source), isinstance(Twice(), Stage), isinstance(log, Sink)) == (True, True, True)
    ctx = asyncio.run(Pipeline("own", Numbers(), [Twice()], [log], config={"count": 2}).run())
    assert (log, ctx.state) == ([0, 0, 1, 1, "flush"], {"last": 1})


def test_a_subclass_of_a_built_in_part_is_not_bypassed():
    class Odd(IterableSource):
        async def read(self, ctx):
            async for record in super().read(ctx):
                if record % 2:
                    yield record

    class Negated(BatchStage):
        async def process(self, record, ctx):
            return await super().process(-record, ctx)

    class Summing(CallbackSink):
        async def write(self, record, ctx):
            await super().write(sum(record), ctx)

    out = []
    Pipeline("sub", Odd(range(6)), [Negated(2)], [Summing(out.append)]).run_sync()
    assert out == [-4, -5]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Pipeline("p", sinks=[ConsoleSink()]), "requires a source"),
        (lambda: Pipeline("p", IterableSource([])), "requires at least one sink"),
        (lambda: Pipeline("p", [1], sinks=[ConsoleSink()]), "got a list; IterableSource"),
        (lambda: Pipeline("p", IterableSource([]), [abs], [ConsoleSink()]), "MapStage"),
        (lambda: Pipeline("p", IterableSource([]), [str], [ConsoleSink()]), "got the class str; MapStage"),
        (lambda: Pipeline("p", IterableSource([]), [], [ConsoleSink]), r"ConsoleSink\(\.\.\.\)"),
        (lambda: Pipeline("p", on_error="ignore"), "raise, skip, dead_letter"),
        (lambda: BatchStage(0), "size must be"),
        (lambda: MapStage(3), "must be callable"),
        (lambda: IterableSource(ticks), "call it"),
        (lambda: SchemaValidator(["a"]), "needs a dict"),
        (lambda: RetryStage(MapStage(abs), 3), "must be a RetryPolicy"),
        (lambda: package.with_retry(abs), "with brackets"),
        (lambda: Pipeline("p", IterableSource([]), [BatchStage()] * 2, [ConsoleSink()]), "added twice"),
    ],
)
def test_a_wrong_set_up_is_refused(make, message):
    with pytest.raises(ConfigurationError, match=message):
        make().run_sync()


@pytest.mark.parametrize("count", [0, 3, 12_001])
def test_a_table_gives_its_rows(count):
    rows = [{"n": n, "name": f"row {n}"} for n in range(count)]
    backwards = pandas.DataFrame(rows, index=[n / -2 for n in range(count)])
    for table in (backwards, pyarrow.Table.from_pylist(rows), pyarrow.RecordBatch.from_pylist(rows)):
        assert collect(IterableSource(table)) == rows


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(
    ("holder", "expected"),
    [
        (lambda: BatchStage(3), ["[0, 1, 2]", "[3, 4]"]),
        (lambda: WindowStage(3600), ["[0, 1, 2, 3, 4]"]),
        (lambda: AggregateStage(lambda records: [sum(records)]), ["10"]),
        (Holder, ["0", "1", "2", "3", "4"]),
    ],
)
def test_tails_are_drained_through_later_stages(wrap, holder, expected):
    assert collect(range(5), wrap(holder()), MapStage(str), BatchStage(10)) == [expected]


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_window_closes_while_the_source_blocks(wrap):
    emitted = threading.Event()

    def records():
        yield 1
        assert emitted.wait(30)
        yield 2

    assert collect(records(), wrap(WindowStage(0.02)), sinks=[CallbackSink(lambda _: emitted.set())]) == [[1], [2]]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_slow_source_never_waits_for_a_list_to_fill(is_async):
    out = []

    def records():
        yield from range(2500)
        deadline = time.monotonic() + 30
        while len(out) < 2500:
            assert time.monotonic() < deadline
            time.sleep(0.001)

    async def async_records():
        for record in range(2500):
            yield record
        async with asyncio.timeout(30):
            while len(out) < 2500:
                await asyncio.sleep(0.001)

    assert len(collect(async_records() if is_async else records(), sinks=[CallbackSink(out.append)])) == 2500


@pytest.mark.parametrize("source", ["generator", "async"])
def test_the_source_is_read_only_a_little_ahead(source):
    read, leads = itertools.count(1), []
    latest = [0]

    def note(record):
        latest[0] = next(read)
        return record

    async def noted():
        for record in range(3000):
            yield note(record)

    async def sink(record):
        await asyncio.sleep(0)
        leads.append(latest[0] - record)

    collect(noted() if source == "async" else map(note, range(3000)), sinks=[CallbackSink(sink)], max_queue_size=10)
    assert max(leads) <= 21


def test_a_sqlite_connection_works_in_the_source_the_stages_and_the_sink():
    db = sqlite3.connect(":memory:")
    db.executescript("create table a (n); create table b (n); insert into a values (1), (2)")

    def rows():
        yield from db.execute("select n from a")

    for source in rows(), db.execute("select n from a"), map(tuple, db.execute("select n from a")):
        double = MapStage(lambda row: db.execute("select 2 * ?", row).fetchone())
        collect(source, double, sinks=[CallbackSink(lambda row: db.execute("insert into b values (?)", row))])
    assert db.execute("select sum(n) from b").fetchone() == (18,)
    db.close()


def test_raise_delivers_what_came_before_and_names_the_record():
    pipeline, out = build(range(5000), MapStage(fail_on(3000), name="check"))
    with pytest.raises(StageError, match="stage 'check' failed: ValueError: bad 3000") as caught:
        pipeline.run_sync()
    assert out == list(range(3000))
    assert isinstance(caught.value.__cause__, ValueError)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.stage_name, copy.record) == ("check", 3000)


def test_a_validation_error_stays_one():
    with pytest.raises(ValidationError) as caught:
        collect([{"a": "1"}], SchemaValidator({"a": int}))
    assert (caught.value.field, caught.value.expected, caught.value.got) == ("a", "int", "str")


def test_a_missing_field_lists_those_that_are_there():
    with pytest.raises(StageError, match=r"KeyError: 'age' \(the record has 'Name', 'Age'"):
        collect([{"Name": "", "Age": ""}], MapStage(lambda record: record["age"]))


def test_skip_counts_and_logs_once(caplog):
    pipeline, out = build(range(5), MapStage(fail_on(1, 3)), on_error="skip")
    assert (pipeline.run_sync().error_count, out) == (2, [0, 2, 4])
    assert caplog.messages == [
        "test: stage 'map' failed on 2 record(s), which were skipped. The first: ValueError: bad 1"
    ]


def test_dead_letters_hold_the_failing_stages_input():
    pipeline, out = build(range(3), MapStage(lambda x: x * 10), MapStage(fail_on(10), "check"), on_error="dead_letter")
    pipeline.run_sync()
    (letter,) = pipeline.dead_letter_queue
    assert (out, letter["stage"], letter["record"], letter["error"]) == ([0, 20], "check", 10, "bad 10")

    letters = []
    pipeline.set_error_strategy("dead_letter", sink=CallbackSink(letters.append)).run_sync()
    assert ([letter["record"] for letter in letters], len(pipeline.dead_letter_queue)) == ([10], 1)


@pytest.mark.parametrize("wrap", [lambda stage: stage, CircuitBreaker, lambda s: RetryStage(s, RetryPolicy(2, 0))])
def test_a_batch_that_fails_inside_a_chain_is_a_whole_dead_letter(wrap):
    chain = ChainStage([BatchStage(2), MapStage(fail_on([0, 1], [4]))])
    pipeline, out = build(range(5), wrap(chain), on_error="dead_letter")
    pipeline.run_sync()
    assert (out, [letter["record"] for letter in pipeline.dead_letter_queue]) == ([[2, 3]], [[0, 1], [4]])


def test_an_aggregate_that_fails_keeps_its_records():
    pipeline, _ = build(range(3), AggregateStage(sum), on_error="dead_letter")
    pipeline.run_sync()
    assert pipeline.dead_letter_queue[0]["record"] == [0, 1, 2]
    assert "must return a list" in pipeline.dead_letter_queue[0]["error"]


@pytest.mark.parametrize("source", [itertools.count, ticks])
@pytest.mark.parametrize("strategy", ["raise", "skip", "dead_letter"])
def test_a_sink_failure_with_a_full_queue_ends_an_endless_run(source, strategy):
    with pytest.raises(SinkError, match="CallbackSink failed: ValueError: bad 50"):
        collect(source(), sinks=[CallbackSink(fail_on(50))], on_error=strategy, max_queue_size=2)


def test_a_stage_failure_does_not_wait_for_calls_in_flight():
    async def call(record):
        await asyncio.sleep(3600 if record else 0)
        raise ValueError

    with pytest.raises(StageError):
        collect(itertools.count(), MapStage(call, concurrency=4), max_queue_size=2)


@pytest.mark.parametrize("strategy", ["raise", "skip", "dead_letter"])
@pytest.mark.parametrize("threaded", [True, False])
def test_a_source_failure_ends_the_run(strategy, threaded):
    pipeline, out = build(IterableSource(map(fail_on(5), range(9)), threaded=threaded), on_error=strategy)
    with pytest.raises(SourceError, match="bad 5"):
        pipeline.run_sync()
    assert out == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("is_async", [False, True])
def test_stop_drains_all_that_was_read(is_async):
    numbers = itertools.count()

    async def async_numbers():
        for number in numbers:
            yield number

    def stop_at_5000(record):
        if record == 5000:
            pipeline.stop()
        return record

    source = async_numbers() if is_async else numbers
    pipeline, out = build(source, MapStage(stop_at_5000), BatchStage(7), FlatMapStage(list))
    pipeline.run_sync()
    assert out == list(range(next(numbers)))


def test_stop_from_another_thread_wakes_a_sleeping_source():
    pipeline, out = build(
        PollingSource(lambda: 1, 3600), sinks=[CallbackSink(lambda _: threading.Thread(target=pipeline.stop).start())]
    )
    pipeline.run_sync()
    pipeline.stop()
    pipeline.run_sync()
    assert out == [1, 1]


def test_run_sync_inside_a_running_loop():
    async def notebook():
        with pytest.raises(StageError):
            collect([1], MapStage(fail_on(1)))
        return collect(ticks(3))

    assert asyncio.run(notebook()) == [0, 1, 2]


def test_polling_expands_lists_and_iterators():
    results = iter([None, [1, 2], iter([3]), {"a": 4}, "five", (6, 7), "never"])

    async def poll():
        return next(results)

    assert collect(PollingSource(poll, 0, max_polls=6)) == [1, 2, 3, {"a": 4}, "five", (6, 7)]


def test_the_console(capsys):
    collect([1, {"a": 2}], sinks=[ConsoleSink("> ")])
    assert capsys.readouterr() == ("> 1\n> {'a': 2}\n", "")


def test_the_console_escapes_what_it_cannot_show(monkeypatch):
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii"))
    collect(["Åsa"], sinks=[ConsoleSink()])
    assert console.buffer.getvalue() == b"\\xc5sa\n"


def test_many_stages_join():
    assert collect([0], *[FlatMapStage(lambda x: [x + 1]) for _ in range(60)]) == [60]


def test_the_public_names_are_all_exported_and_load_nothing_heavy():
    assert sorted(name for name in vars(package) if not name.startswith("_")) == sorted(package.__all__)
    heavy = {"httpx", "msgspec", "cloudpickle", "prometheus_client", "rp_connect._link", "fastavro"}
    program = f"import sys, rp_connect.pipeline; print(*sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_no_call_in_flight_outlives_a_failed_run():
    async def slow_but_for_one(number):
        await asyncio.sleep(0 if number == 0 else 3600)
        raise ValueError

    async def main():
        with pytest.raises(StageError):
            await build(range(100), MapStage(slow_but_for_one, concurrency=4))[0].run()
        return asyncio.all_tasks() - {asyncio.current_task()}

    assert asyncio.run(main()) == set()
