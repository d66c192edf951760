"""Short ways to run a pipeline or one part."""

import asyncio

from rp_connect.pipeline import CallbackSink, IterableSource, Pipeline, PipelineContext


def build(source, *stages, sinks=(), **options):
    """Return a pipeline, and the list that its records go to."""
    out = []
    source = source if hasattr(source, "read") else IterableSource(source)
    return Pipeline("test", source, stages, [*sinks, CallbackSink(out.append)], **options), out


def collect(source, *stages, **options):
    pipeline, out = build(source, *stages, **options)
    pipeline.run_sync()
    return out


def process(stage, record):
    return asyncio.run(stage.process(record, PipelineContext("test")))


def fail_on(*bad):
    def check(record):
        if record in bad:
            raise ValueError(f"bad {record}")
        return record

    return check


class Holder:
    """A user's stage that keeps everything until it is drained."""

    name = "holder"

    def __init__(self):
        self.kept = []

    async def process(self, record, ctx):
        self.kept.append(record)
        return []

    def drain(self):
        kept, self.kept = self.kept, []
        return kept
