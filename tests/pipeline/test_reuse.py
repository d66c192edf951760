"""Code that changes one object and gives it again."""

import collections
import dataclasses
import functools
import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest

from rp_connect import Message
from rp_connect.pipeline import (
    BatchStage,
    CallbackSink,
    ChainStage,
    FlatMapStage,
    IterableSource,
    KeyByStage,
    MapStage,
    PollingSource,
    RetryStage,
    SourceError,
    StageError,
)
from tests.pipeline.helpers import build, collect

REFUSAL = r"the same \w+ as an earlier one, changed"


class Row:
    def update(self, n):
        self.n = n


@dataclasses.dataclass(slots=True)
class SlottedRow:
    n: int = -1

    def update(self, n):
        self.n = n


def reusing(count, row):
    for n in range(count):
        row.update(n=n)
        yield row


def after(count, records):
    return itertools.chain(({"fresh": n} for n in range(count)), records)


def filling(row):
    for n in range(2):
        row[0] = n
        yield row


def nested(wrap):
    row = {"seen": []}
    for n in range(5):
        row["seen"].append(n)
        yield wrap(row)


def totals_by_key():
    totals = [{"key": key, "total": 0} for key in range(50)]
    for n in range(60):
        totals[n % 50]["total"] += 1
        yield totals[n % 50]


REUSERS = {
    "twice": lambda: reusing(2, {}),
    "twice after a header": lambda: itertools.chain([["n"]], reusing(2, {})),
    "twice and late": lambda: after(2500, reusing(2, {})),
    "an object": lambda: after(100, reusing(2, Row())),
    "slots": lambda: after(100, reusing(2, SlottedRow())),
    "an ordered dict": lambda: after(100, reusing(2, collections.OrderedDict())),
    "a list": lambda: after(100, filling([0])),
    "a buffer": lambda: after(100, filling(bytearray(1))),
    "an array": lambda: after(100, filling(numpy.zeros(3))),
    "changed deep inside": lambda: after(100, nested(lambda row: row)),
    "inside a new dict": lambda: nested(dict),
    "inside a pair": lambda: nested(lambda row: ("key", row)),
    "one for each key": lambda: after(100, totals_by_key()),
}


async def as_async(records):
    for record in records:
        yield record


@pytest.fixture(
    params=[
        IterableSource,
        lambda records: IterableSource(records, threaded=False),
        lambda records: IterableSource(as_async(records)),
        lambda records: SimpleNamespace(read=lambda ctx: records),
        lambda records: SimpleNamespace(read=lambda ctx: as_async(records)),
    ],
    ids=["thread", "in place", "async", "own", "own async"],
)
def source(request):
    return request.param


@pytest.mark.parametrize("records", REUSERS.values(), ids=REUSERS)
def test_a_changed_object_that_comes_again_is_refused(source, records):
    with pytest.raises(SourceError, match=REFUSAL):
        collect(source(records()))


@pytest.mark.parametrize("count", [0, 15, 16, 17, 3000])
def test_copies_and_an_unchanged_object_pass_as_they_are(source, count):
    assert collect(source(map(dict, reusing(count, {})))) == [{"n": n} for n in range(count)]
    constant = {"n": float("nan"), "deep": [{"array": numpy.zeros(2)}]}
    constant["itself"] = constant
    assert [id(record) for record in collect(source(itertools.repeat(constant, count)))] == [id(constant)] * count


def test_an_object_that_only_fills_a_cache_has_not_changed(source):
    message = Message(None)
    message.content = b'{"a": 1}'
    records = [message, Path("a") / "b"] * 1500
    read = CallbackSink(lambda record: record.value if record is message else str(record))
    assert len(collect(source(iter(records)), sinks=[read])) == 3000


def test_a_stage_may_change_the_records_of_a_generator(source):
    def rows():
        for n in range(3000):
            row = {"n": n}
            yield row

    assert collect(source(rows()), MapStage(lambda row: row.update(n=-row["n"]) or row))[-1] == {"n": -2999}


def test_a_stage_may_change_what_the_records_of_a_generator_share(source):
    def count(row):
        row["totals"]["n"] += 1
        return row["n"]

    totals = {"n": 0}
    assert collect(source({"n": n, "totals": totals} for n in range(3000)), MapStage(count)) == [*range(3000)]
    assert totals == {"n": 3000}


def test_a_stage_may_change_records_that_come_again_if_they_are_read_in_place():
    rows = itertools.islice(itertools.cycle([{"n": n} for n in range(30)]), 3000)
    mark = MapStage(lambda row: row.update(seen=True) or row)
    assert collect(IterableSource(rows, threaded=False), mark) == [{"n": n % 30, "seen": True} for n in range(3000)]


def test_a_cached_property_is_no_change(source):
    class Account:
        @functools.cached_property
        def balance(self):
            return 1

    accounts = [Account() for _ in range(30)]
    assert collect(source(iter(accounts * 100)), MapStage(lambda account: account.balance)) == [1] * 3000


@pytest.mark.parametrize("records", REUSERS.values(), ids=REUSERS)
@pytest.mark.parametrize("wrap", [iter, as_async])
def test_a_flat_map_that_reuses_an_object_is_refused(records, wrap):
    with pytest.raises(StageError, match=REFUSAL):
        collect([0], FlatMapStage(lambda _: wrap(records())))


def returning_one_dict_from(first):
    row = {}

    def fill(n):
        if n < first:
            return {"n": n}
        row["n"] = n
        return row

    return fill


def awaiting(fn):
    async def call(record):
        return fn(record)

    return call


STAGES = {
    "map": MapStage,
    "tasks": lambda fn: MapStage(awaiting(fn), concurrency=4),
    "flat map": lambda fn: FlatMapStage(lambda n: [fn(n)]),
    "retried chain": lambda fn: RetryStage(ChainStage([MapStage(int), MapStage(fn)])),
    "own": lambda fn: SimpleNamespace(name="own", process=lambda n, ctx: [fn(n)]),
    "own that holds": lambda fn: SimpleNamespace(name="own", process=lambda n, ctx: [fn(n)], drain=list),
}


@pytest.mark.parametrize("stage", STAGES.values(), ids=STAGES)
@pytest.mark.parametrize("first", [0, 2500])
def test_a_stage_that_returns_one_object_again_is_refused_under_any_strategy(stage, first):
    with pytest.raises(StageError, match=REFUSAL):
        collect(range(first + 2), stage(returning_one_dict_from(first)), on_error="skip")


def test_one_object_is_refused_in_a_pair_in_a_worker_and_from_polls():
    with pytest.raises(StageError, match=REFUSAL):
        collect(range(9), MapStage(returning_one_dict_from(0)), KeyByStage(len))
    with pytest.raises(StageError, match=REFUSAL):
        collect(range(200), MapStage(returning_one_dict_from(0), workers=1))
    rows = reusing(2, {})
    with pytest.raises(SourceError, match=REFUSAL):
        collect(PollingSource(lambda: next(rows), 0, max_polls=2), BatchStage(2))


def test_one_object_is_fine_if_the_next_stage_copies_it():
    assert collect(range(3000), MapStage(returning_one_dict_from(0)), MapStage(dict)) == [{"n": n} for n in range(3000)]


@pytest.mark.parametrize("make", [dict, SimpleNamespace])
def test_a_sink_may_change_what_a_stage_looked_up(make):
    accounts = [make(balance=0) for _ in range(7)]
    fields = vars if make is SimpleNamespace else lambda account: account

    def credit(account):
        fields(account)["balance"] += 1

    build(range(7000), MapStage(lambda n: accounts[n % 7]), sinks=[CallbackSink(credit)])[0].run_sync()
    assert [fields(account)["balance"] for account in accounts] == [1000] * 7
