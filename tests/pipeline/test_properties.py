"""Seeded random pipelines, against plain models of them."""

import asyncio
import random

import pytest

import rp_connect.pipeline as p
from rp_connect.pipeline._parts import BaseSource
from tests.pipeline.helpers import Holder, build


async def checksum(record):
    await asyncio.sleep(0)
    return len(repr(record)) % 5


def risky(record):
    return 12 // (len(repr(record)) % 7) and record


def repeat(record):
    yield record
    yield risky(record)


def random_stage(rng, depth=0):
    name = f"stage{rng.randrange(10**6)}"
    choices = [
        lambda: p.MapStage(rng.choice([risky, checksum, lambda r: {"a": r}, lambda r: r["a"], lambda _: None]), name),
        lambda: p.MapStage(risky, name, concurrency=3),
        lambda: p.FilterStage(rng.choice([risky, checksum, bool, lambda r: r["a"] > 1]), name),
        lambda: p.FilterStage(checksum, name, concurrency=4),
        lambda: p.FlatMapStage(rng.choice([repeat, list, lambda r: [r] * 3, lambda _: ()]), name),
        lambda: p.FlattenStage(name),
        lambda: p.KeyByStage(rng.choice([len, checksum]), name),
        lambda: p.SchemaValidator({"a": rng.choice([int, (str, int)])}, rng.random() < 0.5, name),
        lambda: p.TypeCoercion({"a": rng.choice([int, bool, str, checksum])}, rng.random() < 0.5, name),
        lambda: p.RenameFields({"a": "b", "b": "a"}, name),
        lambda: p.SelectFields(["b", "a"], name),
        lambda: p.AddFields({"b": rng.choice([1, len, risky, checksum])}, name),
        lambda: p.DeduplicateStage(rng.choice([None, checksum, len]), rng.choice([None, 2]), name),
        lambda: p.BatchStage(rng.randint(1, 5), name),
        lambda: p.WindowStage(3600, name),
        lambda: p.AggregateStage(lambda records: records[::-1], name),
    ]

    def inner():
        while (stage := random_stage(rng, 1)).holds or stage.width > 1:
            pass
        return stage

    if depth == 0:
        choices += [
            lambda: p.ChainStage([inner(), inner()], name),
            lambda: p.RetryStage(inner(), p.RetryPolicy(2, 0), name),
            lambda: p.CircuitBreaker(inner(), 3, 3600, name=name),
            lambda: p.InstrumentedStage(random_stage(rng, 1), p.MetricsCollector("test"), name),
        ]
    return rng.choice(choices)()


def random_case(seed):
    rng = random.Random(seed)
    values = [0, 1, 2, True, None, "", "3", "yes", "x", [1, "2"], ()]
    records = [
        rng.choice(values) if rng.random() < 0.2 else {key: rng.choice(values) for key in "ab"[: rng.randint(0, 2)]}
        for _ in range(rng.randint(0, 60))
    ]
    return records, [random_stage(rng) for _ in range(rng.randint(1, 6))], rng.choice([1, 3, 1000])


async def one_at_a_time(records, stages, strategy):
    ctx, out, errors = p.PipelineContext("model"), [], []

    async def feed(record, place):
        if place == len(stages):
            return out.append(record)
        try:
            results = await stages[place].process(record, ctx)
        except Exception as error:
            errors.append((stages[place].name, record, type(error).__name__))
            if strategy == "raise":
                raise p.PipelineError from error
            return
        for result in results:
            await feed(result, place + 1)

    try:
        for record in records:
            await feed(record, 0)
        for place, stage in enumerate(stages):
            for record in stage.drain():
                await feed(record, place + 1)
    except p.PipelineError:
        pass
    return out, errors


@pytest.mark.parametrize("strategy", ["raise", "skip", "dead_letter"])
def test_a_run_equals_process_one_record_at_a_time(strategy):
    delivered = failed = 0
    for seed in range(400):
        expected, errors = asyncio.run(one_at_a_time(*random_case(seed)[:2], strategy))
        records, stages, limit = random_case(seed)
        in_step = all(stage.width == 1 for stage in stages)
        pipeline, out = build(records, *stages, on_error=strategy, max_queue_size=limit)
        try:
            assert pipeline.run_sync().error_count == len(errors), seed
            got = [(d["stage"], d["record"], d["error_type"]) for d in pipeline.dead_letter_queue]
        except p.StageError as error:
            got = [(error.stage_name, error.record, type(error.__cause__).__name__)]
            if not in_step:  # With calls in flight, an earlier stage may meet its failure first.
                assert errors and repr(out) == repr(expected[: len(out)]), seed
                continue
        assert repr(out) == repr(expected), seed
        if strategy != "skip":
            order = list if in_step else sorted
            assert order(map(repr, got)) == order(map(repr, errors)), seed
        delivered, failed = delivered + len(out), failed + len(errors)
    assert delivered > 1000
    assert failed > 100


def leaves(item):
    return [leaf for each in item for leaf in leaves(each)] if isinstance(item, list) else [item]


class Broker(BaseSource):
    """Gives numbered lists, only a few ahead of its acknowledgements, and checks each of those against the sinks."""

    acknowledges = True

    def __init__(self, rng, stores):
        self.rng, self.stores, self.ends, self.acknowledged = rng, stores, [0], 0

    async def read_lists(self, ctx, feed):
        for _ in range(30):
            while len(self.ends) - self.acknowledged > 8:
                await asyncio.sleep(0.001)
            self.ends.append(self.ends[-1] + self.rng.randint(0, 9))
            yield list(range(*self.ends[-2:]))
            await asyncio.sleep(self.rng.choice([0, 0, 0.001]))

    def acknowledge(self, lists):
        assert lists >= self.acknowledged
        self.acknowledged = lists
        assert set(range(self.ends[lists])) <= {number for store in self.stores for number in store.flushed}


class Store:
    def __init__(self):
        self.written, self.flushed = [], []

    async def write(self, record, ctx):
        self.written += leaves(record["record"] if isinstance(record, dict) else record)

    async def flush(self, ctx):
        written = list(self.written)
        await asyncio.sleep(0)
        self.flushed = written


def random_holding_stage(rng, depth=0):
    async def dawdle(record):
        await asyncio.sleep(rng.choice([0, 0, 0.001]))
        return record

    choices = [
        lambda: p.BatchStage(rng.randint(1, 20)),
        lambda: p.WindowStage(rng.random() / 200),
        lambda: p.MapStage(dawdle, concurrency=4),
        lambda: p.MapStage(risky),
        p.FlattenStage,
        Holder,
    ]
    if depth < 2:
        choices += [
            lambda: p.ChainStage([random_holding_stage(rng, depth + 1) for _ in range(2)]),
            lambda: p.RetryStage(random_holding_stage(rng, depth + 1), p.RetryPolicy(2, 0)),
            lambda: p.CircuitBreaker(random_holding_stage(rng, depth + 1), 2, 0.001),
        ]
    return rng.choice(choices)()


def test_nothing_is_acknowledged_before_it_is_flushed_and_all_is_in_the_end(monkeypatch):
    monkeypatch.setattr("rp_connect.pipeline._runner.holding.IDLE_SECONDS", 0.003)
    for seed in range(100):
        rng, good, dead = random.Random(seed), Store(), Store()
        source = Broker(rng, [good, dead])
        stages = [random_holding_stage(rng) for _ in range(rng.randint(1, 3))]
        p.Pipeline(f"seed {seed}", source, stages, [good]).set_error_strategy("dead_letter", sink=dead).run_sync()
        assert source.acknowledged == 30, seed
        assert sorted(good.flushed + dead.flushed) == list(range(source.ends[-1])), seed
        assert good.flushed == sorted(good.flushed), seed
