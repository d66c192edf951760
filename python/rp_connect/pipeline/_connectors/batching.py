"""The base of sinks that send records in groups."""

from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import require_count
from rp_connect.pipeline._parts import BaseSink, Records
from rp_connect.pipeline._weight import weigh_list

# Large records are sent once this much of them waits, in a short batch.
_WAITING_BYTES = 32 << 20


class BatchingSink(BaseSink):
    """Sends every `batch_size` records, and the rest on `flush`."""

    def __init__(self, batch_size: int) -> None:
        require_count(batch_size=batch_size)
        self.batch_size = batch_size
        self._waiting: Records = []
        self._weight = 0

    async def write_list(self, records: Records, ctx: PipelineContext) -> None:
        self._waiting += self._prepare(records)
        self._weight += weigh_list(records)
        await self._send_waiting(1 if self._weight >= _WAITING_BYTES else self.batch_size)

    async def flush(self, ctx: PipelineContext) -> None:
        """Send the records that wait for their batch to fill."""
        await self._send_waiting(1)

    async def close_part(self, failed: bool) -> None:
        self._waiting, self._weight = [], 0

    async def _send_waiting(self, at_least: int) -> None:
        while len(self._waiting) >= at_least:
            batch = self._waiting[: self.batch_size]
            await self._send(batch)
            self._weight -= self._weight * len(batch) // len(self._waiting)
            del self._waiting[: len(batch)]

    def _prepare(self, records: Records) -> Records:
        """Check records and take what is needed of them now, since they may change while they wait."""
        raise NotImplementedError

    async def _send(self, batch: Records) -> None:
        raise NotImplementedError
