"""Each stage, alone and in a run."""

import asyncio
import os
import re
import threading
from collections import deque
from dataclasses import dataclass

import numpy
import pytest

from rp_connect.pipeline import (
    AddFields,
    AggregateStage,
    BatchStage,
    ChainStage,
    ConfigurationError,
    DeduplicateStage,
    FilterStage,
    FlatMapStage,
    FlattenStage,
    KeyByStage,
    MapStage,
    PipelineError,
    RenameFields,
    RetryPolicy,
    RetryStage,
    SchemaValidator,
    SelectFields,
    StageError,
    TypeCoercion,
    ValidationError,
    WindowStage,
)
from tests.pipeline.helpers import build, collect, fail_on, process


async def later(value):
    await asyncio.sleep(0)
    return value


async def twice(value):
    yield value
    yield value


@pytest.mark.parametrize(
    ("stage", "name", "record", "expected"),
    [
        (MapStage(lambda _: None), "map", 1, [None]),
        (MapStage(later), "map", 1, [1]),
        (MapStage(lambda x: asyncio.ensure_future(later(x))), "map", 1, [1]),
        (FilterStage(lambda x: later(x)), "filter", 0, []),
        (FilterStage(lambda x: x is None), "filter", None, [None]),
        (FlatMapStage(twice), "flatmap", None, [None, None]),
        (FlatMapStage(lambda x: later(range(x))), "flatmap", 2, [0, 1]),
        (FlattenStage(), "flatten", (1, [2]), [1, [2]]),
        *[(FlattenStage(), "flatten", whole, [whole]) for whole in ("ab", b"ab", {"a": 1}, 1, None)],
        (KeyByStage(len), "key_by", "ab", [(2, "ab")]),
        (KeyByStage(later), "key_by", 1, [(1, 1)]),
        (ChainStage([FlatMapStage(range), FilterStage(bool), MapStage(str)]), "chain", 3, ["1", "2"]),
        (SchemaValidator({"a": (int, str)}), "schema_validator", {"a": "", "b": 1}, [{"a": "", "b": 1}]),
        (TypeCoercion({"a": later, "b": int}), "type_coercion", {"a": 1, "b": "2"}, [{"a": 1, "b": 2}]),
        (RenameFields({"a": "b", "b": "a", "x": "y"}), "rename_fields", {"a": 1, "b": 2}, [{"b": 1, "a": 2}]),
        (RenameFields({"a": "b"}), "rename_fields", {"a": 1, "b": 2}, [{"b": 1}]),
        (SelectFields(["c", "x", "a"]), "select_fields", {"a": 1, "b": 2, "c": 3}, [{"c": 3, "a": 1}]),
        (
            AddFields({"a": 0, "b": lambda r: later(r["a"]), "c": len}),
            "add_fields",
            {"a": 1},
            [{"a": 0, "b": 1, "c": 1}],
        ),
    ],
)
def test_a_stage_on_one_record(stage, name, record, expected):
    before = repr(record)
    assert repr(process(stage, record)) == repr(collect([record], stage)) == repr(expected)
    assert (stage.name, repr(record)) == (name, before)


@pytest.mark.parametrize("stage", [TypeCoercion({"a": int}), RenameFields({}), SelectFields([]), AddFields({"a": 1})])
def test_field_stages_pass_other_records_through(stage):
    assert process(stage, "text") == ["text"]


def test_holding_stages_alone():
    batch, window, total = BatchStage(3), WindowStage(3600), AggregateStage(lambda records: [sum(records)])
    chain = ChainStage([BatchStage(3), MapStage(len)])
    assert total.drain() == []
    for stage, rest in (batch, [[1, 2]]), (window, [[1, 2]]), (total, [3]), (chain, [2]):
        assert process(stage, 1) + process(stage, 2) == []
        assert (stage.drain(), stage.drain()) == (rest, [])

    async def waits():
        stage = AggregateStage(later)
        await stage.process(1, None)
        return await stage.drain()

    assert asyncio.run(waits()) == [1]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ([], "Expected dict, got list"),
        ({"b": 1}, "Missing required field 'a'; the record has 'b'"),
        ({"a": "1"}, "Field 'a': expected int or float, got str"),
        ({"a": 1, "b": 2}, "Unexpected fields: 'b'"),
    ],
)
def test_schema_messages(record, message):
    with pytest.raises(ValidationError, match=message):
        process(SchemaValidator({"a": (int, float)}, strict=True), record)


@dataclass
class Point:
    x: object


def test_keys_of_any_kind_are_told_apart():
    def keys():
        plain = [1, "1", True, 1.0, None, float("nan")]
        containers = [lambda x: [x], lambda x: (x,), lambda x: {"k": x}, lambda x: {x: 0}, lambda x: {x}, Point]
        containers += [lambda x, wrap=wrap: {"k": wrap(x)} for wrap in containers]
        arrays = [numpy.arange(2000), numpy.arange(2000) % 1999, deque([1]), deque([2]), bytearray(b"a"), bytearray()]
        return [*plain, *(wrap(key) for wrap in containers for key in plain), *arrays]

    first = keys()
    assert list(map(id, collect(first + keys(), DeduplicateStage()))) == list(map(id, first))
    assert collect([{"a": 1, "b": 2}, {"b": 2, "a": 1}], DeduplicateStage(later)) == [{"a": 1, "b": 2}]


def test_deduplication_forgets_old_keys_on_request_and_after_a_failure():
    assert collect("aabca", DeduplicateStage(max_keys=2)) == list("abca")
    stage = DeduplicateStage()
    with pytest.raises(StageError):
        collect("ab", stage, MapStage(fail_on("b")))
    assert (collect("ab", stage), collect("abc", stage)) == (["a", "b"], ["c"])
    stage.reset()
    assert collect("a", stage) == ["a"]


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: RetryStage(s, RetryPolicy(1)), lambda s: ChainStage([s])])
def test_threads_run_together_and_keep_order(wrap):
    barrier = threading.Barrier(8, timeout=30)

    def meet(record):
        barrier.wait()
        return record

    assert collect(range(64), wrap(MapStage(meet, concurrency=8))) == list(range(64))


def test_async_calls_in_flight_are_bounded():
    flying, counts = set(), []

    async def call(record):
        flying.add(record)
        counts.append(len(flying))
        await asyncio.sleep(0.001 * (record % 3 + 1))
        flying.remove(record)
        return record % 2

    assert collect(range(100), FilterStage(call, concurrency=5)) == list(range(1, 100, 2))
    assert max(counts) == 5


@pytest.mark.parametrize("concurrency", [1, 3])
def test_workers_run_closures_in_other_processes(concurrency):
    offset = 10

    @dataclass
    class Result:
        value: int
        pid: int

    def work(record):
        if record == 7:
            return threading.Lock()
        return Result(offset + 100 // (record - 3), os.getpid())

    lock = threading.Lock()
    stage = MapStage(work, workers=2, concurrency=concurrency)
    pipeline, out = build([*range(200), lock], stage, on_error="dead_letter")
    pipeline.run_sync()
    assert [result.value for result in out] == [10 + 100 // (n - 3) for n in range(200) if n not in (3, 7)]
    assert all(isinstance(result, Result) for result in out)
    assert len({result.pid for result in out} - {os.getpid()}) == 2
    assert [(letter["record"], letter["error_type"]) for letter in pipeline.dead_letter_queue] == [
        (3, "ZeroDivisionError"),
        (7, "TypeError"),
        (lock, "TypeError"),
    ]


def test_workers_filter_and_expand():
    async def pair(text):
        yield text
        yield text.upper()

    stages = FilterStage(re.compile("a").match, workers=1), RetryStage(FlatMapStage(pair, workers=1))
    assert collect(["ab", "b"], *stages) == ["ab", "AB"]


def test_a_dead_worker_ends_the_run_under_any_strategy():
    with pytest.raises(PipelineError, match="a worker process exited with status 3"):
        collect(range(9), MapStage(lambda _: os._exit(3), workers=1), on_error="skip")


def test_a_function_that_cannot_travel_is_refused():
    lock = threading.Lock()
    with pytest.raises(ConfigurationError, match="cannot be sent to a process"):
        collect([1], MapStage(lambda _: lock, workers=1))
