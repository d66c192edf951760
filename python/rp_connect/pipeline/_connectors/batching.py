"""The base of sinks that send records in groups."""

from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import require_count
from rp_connect.pipeline._parts import BaseSink, Records


class BatchingSink(BaseSink):
    """Sends every `batch_size` records, and the rest on `flush`."""

    def __init__(self, batch_size: int) -> None:
        require_count(batch_size=batch_size)
        self.batch_size = batch_size
        self._waiting: Records = []

    async def write_list(self, records: Records, ctx: PipelineContext) -> None:
        self._waiting += self._prepare(records)
        await self._send_waiting(self.batch_size)

    async def flush(self, ctx: PipelineContext) -> None:
        """Send the records that wait for their batch to fill."""
        await self._send_waiting(1)

    async def close_part(self, failed: bool) -> None:
        self._waiting = []

    async def _send_waiting(self, at_least: int) -> None:
        while len(self._waiting) >= at_least:
            batch = self._waiting[: self.batch_size]
            await self._send(batch)
            del self._waiting[: len(batch)]

    def _prepare(self, records: Records) -> Records:
        """Check records and take what is needed of them now, since they may change while they wait."""
        raise NotImplementedError

    async def _send(self, batch: Records) -> None:
        raise NotImplementedError
