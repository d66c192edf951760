import asyncio

from rp_connect.pipeline import (
    ConsoleSink,
    InstrumentedStage,
    IterableSource,
    MapStage,
    MetricsCollector,
    Pipeline,
    RetryPolicy,
    RetryStage,
)

PRICES = {"pen": 2, "ink": 9}
busy = {"ink"}


async def price(item: str) -> tuple[str, int]:
    """Stand in for a service, which is busy the first time that it is asked for ink."""
    await asyncio.sleep(0.01)
    if item in busy:
        busy.remove(item)
        raise ConnectionError("try again")
    return item, PRICES[item]


metrics = MetricsCollector("prices")
policy = RetryPolicy(base_delay=0.1, retryable_exceptions=(ConnectionError,))
lookup = InstrumentedStage(RetryStage(MapStage(price, name="price", concurrency=8), policy), metrics)

pipeline = Pipeline("prices", IterableSource(["ink", "quill", "pen"]), [lookup], [ConsoleSink()])
pipeline.set_error_strategy("dead_letter").run_sync()

for letter in pipeline.dead_letter_queue:
    print(f"{letter['stage']} failed on {letter['record']}: {letter['error_type']}")
print(metrics.summary()["total_errors"], "of", metrics.summary()["total_records"], "failed")
