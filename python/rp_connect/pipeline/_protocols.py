"""The shapes of users' own parts."""

from collections.abc import AsyncIterator
from typing import Any, Protocol, runtime_checkable

from rp_connect.pipeline._context import PipelineContext


@runtime_checkable
class Source(Protocol):
    """Where records come from."""

    def read(self, ctx: PipelineContext, /) -> AsyncIterator[Any]:
        """Yield records; an async generator."""


@runtime_checkable
class Stage(Protocol):
    """What happens to records. One that holds some back also has `drain()`, which returns and forgets them."""

    @property
    def name(self) -> str:
        """The name in errors, dead letters and metrics."""

    async def process(self, record: Any, ctx: PipelineContext, /) -> list[Any]:
        """Return what `record` becomes: no records, one or many."""


@runtime_checkable
class Sink(Protocol):
    """Where records go."""

    async def write(self, record: Any, ctx: PipelineContext, /) -> None:
        """Take one record."""

    async def flush(self, ctx: PipelineContext, /) -> None:
        """Store all that was written: at the end, and before each acknowledgement if the source wants them."""
