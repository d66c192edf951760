"""Counting what stages do."""

import time
from bisect import bisect_left
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from itertools import accumulate
from typing import Any

from rp_connect.pipeline._context import PipelineContext, Stopwatch
from rp_connect.pipeline._parts import Failure, Records, Release, Run
from rp_connect.pipeline._protocols import Stage
from rp_connect.pipeline._results import Rest, unfolded, whole
from rp_connect.pipeline._stages.composite import Wrapper

_BUCKETS = (1e-5, 1e-4, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, float("inf"))


class _Metric:
    def __init__(self, name: str, labels: Mapping[str, str] | None = None) -> None:
        self.name = name
        self.labels = dict(labels or {})
        self.reset()

    def reset(self) -> None:
        """Start again from nothing."""
        self.value: float = 0


class Counter(_Metric):
    """A `value` that goes up."""

    def inc(self, amount: float = 1) -> None:
        """Add to the value."""
        self.value += amount


class Gauge(_Metric):
    """A `value` that goes up and down."""

    def set(self, value: float) -> None:
        """Replace the value."""
        self.value = value

    def inc(self, amount: float = 1) -> None:
        """Add to the value."""
        self.value += amount

    def dec(self, amount: float = 1) -> None:
        """Subtract from the value."""
        self.value -= amount


class Histogram(_Metric):
    """The `count`, `sum` and spread of observations, in constant memory."""

    def reset(self) -> None:
        """Start again from nothing."""
        self.count = 0
        self.sum = 0.0
        self._in_bucket = [0] * len(_BUCKETS)

    def observe(self, value: float, times: int = 1) -> None:
        """Record an observation."""
        self.count += times
        self.sum += value * times
        self._in_bucket[bisect_left(_BUCKETS, value)] += times

    @property
    def mean(self) -> float:
        """The mean, or 0 if nothing was observed."""
        return self.sum / self.count if self.count else 0.0

    @property
    def buckets(self) -> list[tuple[float, int]]:
        """Each upper bound, and how many observations were at or below it."""
        return list(zip(_BUCKETS, accumulate(self._in_bucket), strict=True))


class StageMetrics:
    """The metrics of one stage."""

    def __init__(self, name: str, pipeline_name: str) -> None:
        self.name = name
        labels = {"pipeline": pipeline_name, "stage": name}
        self.records_in = Counter("stage_records_in", labels)
        self.records_out = Counter("stage_records_out", labels)
        self.errors = Counter("stage_errors", labels)
        self.latency = Histogram("stage_latency_seconds", labels)


class MetricsCollector(Stopwatch):
    """The metrics of a pipeline's instrumented stages. A run starts and stops its clock.

    `total_records` counts what entered the first of those stages, and `total_errors` the failures of them all.
    """

    def __init__(self, pipeline_name: str) -> None:
        super().__init__()
        self.pipeline_name = pipeline_name
        self.total_records = Counter("pipeline_total_records", {"pipeline": pipeline_name})
        self.total_errors = Counter("pipeline_total_errors", {"pipeline": pipeline_name})
        self._stages: dict[str, StageMetrics] = {}
        self._claimed: list[StageMetrics] = []

    def stage(self, name: str) -> StageMetrics:
        """Return the metrics of the stage of this name, which are created on first use."""
        if name not in self._stages:
            self._stages[name] = StageMetrics(name, self.pipeline_name)
        return self._stages[name]

    def claim(self, name: str) -> StageMetrics:
        """Return metrics that no other stage has: under `name`, or else `name_2` and so on."""
        unique, number = name, 1
        while self.stage(unique) in self._claimed:
            number += 1
            unique = f"{name}_{number}"
        self._claimed.append(self.stage(unique))
        return self._claimed[-1]

    def summary(self) -> dict[str, Any]:
        """Return the metrics as plain values."""
        seconds = self.elapsed
        return {
            "pipeline": self.pipeline_name,
            "total_records": self.total_records.value,
            "total_errors": self.total_errors.value,
            "duration_seconds": seconds,
            "throughput_rps": self.total_records.value / seconds if seconds else 0.0,
            "stages": {
                name: {
                    "records_in": stage.records_in.value,
                    "records_out": stage.records_out.value,
                    "errors": stage.errors.value,
                    "avg_latency_ms": stage.latency.mean * 1000,
                }
                for name, stage in self._stages.items()
            },
        }

    def to_prometheus(self) -> str:
        """Return the metrics in Prometheus's text format."""
        from prometheus_client import generate_latest

        return generate_latest(self).decode()

    def collect(self) -> Iterator[Any]:
        """Yield the metric families, so that this can be registered with prometheus_client."""
        from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
        from prometheus_client.utils import floatToGoString

        # Counts are exposed as gauges, because prometheus_client would add `_total` to the name of a counter.
        summary = self.summary()
        for key, text in {
            "total_records": "Records that entered the first instrumented stage.",
            "total_errors": "Failures of instrumented stages.",
            "duration_seconds": "The length of the run.",
            "throughput_rps": "Records a second.",
        }.items():
            family = GaugeMetricFamily(f"pipeline_{key}", text, labels=["pipeline"])
            family.add_metric([self.pipeline_name], summary[key])
            yield family
        labels = ["pipeline", "stage"]
        for key, text in {
            "records_in": "Records given to the stage.",
            "records_out": "Records that the stage emitted.",
            "errors": "Failures of the stage.",
        }.items():
            family = GaugeMetricFamily(f"stage_{key}", text, labels=labels)
            for name, counts in summary["stages"].items():
                family.add_metric([self.pipeline_name, name], counts[key])
            yield family
        latency = HistogramMetricFamily("stage_latency_seconds", "The stage's time for a record.", labels=labels)
        for name, stage in self._stages.items():
            buckets = [(floatToGoString(bound), count) for bound, count in stage.latency.buckets]  # type: ignore[no-untyped-call]
            latency.add_metric([self.pipeline_name, name], buckets, stage.latency.sum)
        yield latency


class InstrumentedStage(Wrapper):
    """Counts and times another stage."""

    def __init__(self, inner: Stage, collector: MetricsCollector, name: str | None = None) -> None:
        super().__init__(inner, name)
        self.takes_lists, self.batches = self._inner.takes_lists, self._inner.batches
        self._collector = collector
        self._first = not collector._claimed
        self.metrics = collector.claim(self.name)

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        """Return what the inner stage makes of `record`."""
        return await whole(await self.process_lazily(record, ctx))

    async def process_lazily(self, record: Any, ctx: PipelineContext) -> Records | Rest:
        metrics = self.metrics
        metrics.records_in.value += 1
        if self._first:
            self._collector.total_records.value += 1
        started = time.perf_counter()
        try:
            results = await self._inner.process_lazily(record, ctx)
        except Exception:
            self._count_error()
            raise
        finally:
            metrics.latency.observe(time.perf_counter() - started)
        if isinstance(results, Rest):
            return Rest(record, self._counting(results))
        metrics.records_out.value += len(results)
        return results

    async def process_list(self, records: Records, ctx: PipelineContext) -> Records:
        if not self.takes_lists:
            return await super().process_list(records, ctx)
        return await self._measuring(self._inner.process_list, records, ctx)

    async def process_each(self, records: Records, ctx: PipelineContext) -> Records:
        return await self._measuring(self._inner.process_each, records, ctx)

    async def _measuring(
        self, process: Callable[..., Awaitable[Records]], records: Records, ctx: PipelineContext
    ) -> Records:
        self.metrics.records_in.inc(len(records))
        if self._first:
            self._collector.total_records.inc(len(records))
        started = time.perf_counter()
        results = await process(records, ctx)
        self.metrics.latency.observe((time.perf_counter() - started) / len(records), len(records))
        if results and type(results[-1]) is Rest:
            return [Rest(None, self._counting(results))]
        return self._counted(results)

    async def _counting(self, results: Records | Rest) -> AsyncGenerator[Records, None]:
        async for more in unfolded(results):
            yield self._counted(more)

    def _counted(self, results: Records) -> Records:
        failures = list(map(type, results)).count(Failure)
        self._count_error(failures)
        self.metrics.records_out.inc(len(results) - failures)
        return results

    async def release(self, why: Release, ctx: PipelineContext) -> Records:
        try:
            results = await super().release(why, ctx)
        except Exception:
            self._count_error()
            raise
        self.metrics.records_out.inc(len(results))
        return results

    async def open_part(self, run: Run) -> None:
        # Of a run's instrumented stages, the first to open is the first in the pipeline.
        self._first = run.shared.setdefault(self._collector, self) is self
        if self._first:
            self._collector.start()
            run.cleanup.callback(self._collector.finish)
        await super().open_part(run)

    def _count_error(self, count: int = 1) -> None:
        self.metrics.errors.inc(count)
        self._collector.total_errors.inc(count)
