"""Retries, the circuit breaker, the dead letter queue and metrics."""

import asyncio
import gzip
import json
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rp_connect.pipeline import (
    AggregateStage,
    BatchStage,
    CircuitBreaker,
    CircuitOpenError,
    Counter,
    DeadLetterQueue,
    Gauge,
    Histogram,
    InstrumentedStage,
    MapStage,
    MetricsCollector,
    RetryExhaustedError,
    RetryPolicy,
    RetryStage,
    SinkError,
    retry_async,
    with_retry,
)
from tests.pipeline.helpers import build, collect, fail_on, process

AT_ONCE = RetryPolicy(max_attempts=3, base_delay=0, retryable_exceptions=(OSError,))


def failing(times, error=OSError):
    def call(value):
        call.count += 1
        if call.count <= times:
            raise error("down")
        return value

    call.count = 0
    return call


def test_delays():
    assert [RetryPolicy(jitter=False, max_delay=5).compute_delay(n) for n in (0, 1, 2, 3, 9999)] == [1, 2, 4, 5, 5]
    delays = [RetryPolicy().compute_delay(2) for _ in range(200)]
    assert 2 <= min(delays) < max(delays) <= 4


def test_retrying():
    assert asyncio.run(retry_async(failing(2), value=1, policy=AT_ONCE)) == 1
    assert asyncio.run(with_retry(AT_ONCE)(failing(2))(1)) == 1
    assert collect([1], RetryStage(MapStage(failing(2)), AT_ONCE)) == [1]
    assert collect([1, 2], RetryStage(AggregateStage(failing(2)), AT_ONCE)) == [1, 2]

    with pytest.raises(RetryExhaustedError, match="OSError: down") as caught:
        process(RetryStage(MapStage(failing(3)), AT_ONCE), 1)
    assert (caught.value.attempts, type(caught.value.last_error)) == (3, OSError)
    with pytest.raises(KeyError):
        asyncio.run(retry_async(failing(1, KeyError), 1, policy=AT_ONCE))


def test_the_circuit_opens_and_recovers(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("rp_connect.pipeline._stages.breaker.time", clock)
    breaker = CircuitBreaker(MapStage(fail_on("x")), failure_threshold=2, recovery_timeout=30)

    def after(records):
        build(records, breaker, on_error="skip")[0].run_sync()
        return breaker.state.value

    assert [after("x.x."), after("xx")] == ["closed", "open"]
    with pytest.raises(CircuitOpenError):
        process(breaker, ".")
    clock.now = 30
    assert [after(""), after("."), after("x")] == ["half_open", "half_open", "open"]
    clock.now = 60
    assert [after("."), after("."), after("x"), after("x")] == ["half_open", "closed", "closed", "open"]
    breaker.reset()
    assert after("x") == "closed"


def test_a_full_dead_letter_queue_spills_to_its_file_and_writes_each_entry_once(tmp_path):
    path = tmp_path / "new" / "dead.jsonl"
    queue = DeadLetterQueue(max_size=2, persist_path=path)
    for record in 0, 1, 2, range(3), 4:
        queue.add(record, ValueError("bad"), "check")
        if record in (2, 4):
            asyncio.run(queue.persist())
    entries = [json.loads(line) for line in path.read_text().splitlines()]
    assert [entry["record"] for entry in entries][:3] == [0, 1, 2]
    assert (len(entries), entries[-1], queue.size) == (5, queue.items[-1], 2)
    assert entries[0] | {"timestamp": 0} == {
        "record": 0,
        "error": "bad",
        "error_type": "ValueError",
        "stage": "check",
        "timestamp": 0,
    }


def test_a_full_dead_letter_queue_with_no_file_warns(caplog):
    queue = DeadLetterQueue(max_size=1)
    queue.add(1, ValueError())
    queue.add(2, ValueError())
    assert ([entry["record"] for entry in queue.items], "dropped its 1 oldest" in caplog.text) == ([2], True)
    queue.clear()
    assert queue.size == 0


def test_dead_letters_are_compressed_if_the_name_says_so(tmp_path):
    queue = DeadLetterQueue(max_size=2, persist_path=(path := tmp_path / "dead.jsonl.gz"))
    for record in range(5):
        queue.add(record, "bad")
    asyncio.run(queue.persist())
    assert [json.loads(line)["record"] for line in gzip.decompress(path.read_bytes()).splitlines()] == [*range(5)]
    path.write_text("{}\n")
    with pytest.raises(SinkError, match="is not gzip"):
        asyncio.run(queue.persist())


def test_single_metrics():
    counter, gauge, histogram = Counter("c"), Gauge("g", {"a": "b"}), Histogram("h")
    counter.inc(), counter.inc(2), gauge.set(5), gauge.inc(), gauge.dec(3), histogram.observe(1), histogram.observe(2)
    assert (counter.value, gauge.value, histogram.count, histogram.sum, histogram.mean) == (3, 3, 2, 3, 1.5)
    counter.reset()
    assert (counter.value, Histogram("empty").mean) == (0, 0)


def test_collected_metrics_keep_stages_of_one_name_apart():
    name = 'a "quoted"\nname'
    collector = MetricsCollector(name)
    stages = [InstrumentedStage(stage, collector) for stage in (MapStage(fail_on(0)), BatchStage(3), MapStage(len))]
    assert collect(range(5), *stages, on_error="skip") == [3, 1]

    summary = collector.summary()
    assert (summary["pipeline"], summary["total_records"], summary["total_errors"]) == (name, 5, 1)
    assert summary["throughput_rps"] == 5 / collector.summary()["duration_seconds"]
    counts = {name: (s["records_in"], s["records_out"], s["errors"]) for name, s in summary["stages"].items()}
    assert counts == {"map": (5, 4, 1), "batch": (4, 2, 0), "map_2": (2, 2, 0)}

    samples = [s for family in text_string_to_metric_families(collector.to_prometheus()) for s in family.samples]
    assert {sample.labels["pipeline"] for sample in samples} == {name}
    values = {(sample.name, sample.labels.get("stage")): sample.value for sample in samples}
    assert values["pipeline_total_records", None] == values["stage_latency_seconds_count", "map"] == 5
    assert values["stage_records_in", "map_2"] == 2


def test_records_that_went_to_workers_together_are_retried_and_counted_singly():
    attempts = {}

    def flaky(number):
        attempts[number] = attempts.get(number, 0) + 1
        if number == 13:
            raise KeyError(number)
        if attempts[number] <= number % 4:
            raise OSError
        return number

    collector = MetricsCollector("test")
    stage = InstrumentedStage(RetryStage(MapStage(flaky, workers=1), AT_ONCE), collector)
    pipeline, out = build(range(40), stage, on_error="dead_letter")
    pipeline.run_sync()
    failed = dict.fromkeys(range(3, 40, 4), "RetryExhaustedError") | {13: "KeyError"}
    assert {letter["record"]: letter["error_type"] for letter in pipeline.dead_letter_queue} == failed
    assert out == [number for number in range(40) if number not in failed]
    counts = collector.summary()["stages"]["map"]
    assert (counts["records_in"], counts["records_out"], counts["errors"]) == (40, 29, 11)
    assert stage.metrics.latency.count == 40
