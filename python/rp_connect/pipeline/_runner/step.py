"""The links of a run's chain."""

from collections.abc import Coroutine
from typing import Any

from rp_connect.pipeline._parts import Records


class Step:
    """Takes lists from the step before it, whose calls never overlap.

    Marks carry acknowledgement. Mark `n` follows the source's `n`th list, and a step passes it on only after all that
    came of the records before it. So a mark that reaches the sinks may be acknowledged once they are flushed.
    """

    following: "Step"

    async def push(self, records: Records) -> None:
        """Handle records, which are never an empty list."""
        raise NotImplementedError

    async def mark(self, lists: int) -> None:
        """Pass a mark on when the records before it have gone. A later mark stands for the earlier ones."""
        await self.following.mark(lists)

    async def finish(self) -> None:
        """Pass on everything that is left."""
        await self.following.finish()

    def background(self) -> Coroutine[Any, Any, None] | None:
        """Return work to run beside the calls above until the run ends. If it raises, the run fails."""
        return None
