"""Sparing a service that keeps failing."""

import time
from collections.abc import AsyncGenerator
from enum import StrEnum
from typing import Any

from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import CircuitOpenError, require_at_least, require_count
from rp_connect.pipeline._parts import Records
from rp_connect.pipeline._protocols import Stage
from rp_connect.pipeline._results import Rest, or_raise, unfolded, whole
from rp_connect.pipeline._stages.composite import Wrapper


class CircuitState(StrEnum):
    """Whether a circuit breaker lets records through."""

    CLOSED = "closed"
    OPEN = "open"
    HALF_OPEN = "half_open"


class CircuitBreaker(Wrapper):
    """After `failure_threshold` failures in a row, refuses records for `recovery_timeout` seconds.

    It is then half open: `success_threshold` successes close it, and any failure opens it again.
    """

    def __init__(
        self,
        inner: Stage,
        failure_threshold: int = 5,
        recovery_timeout: float = 30.0,
        success_threshold: int = 2,
        name: str | None = None,
    ) -> None:
        require_count(failure_threshold=failure_threshold, success_threshold=success_threshold)
        require_at_least(0, recovery_timeout=recovery_timeout)
        super().__init__(inner, name)
        self.failure_threshold = failure_threshold
        self.recovery_timeout = recovery_timeout
        self.success_threshold = success_threshold
        self.reset()

    @property
    def state(self) -> CircuitState:
        """The state now."""
        if self._opened_at is None:
            return CircuitState.CLOSED
        resting = time.monotonic() - self._opened_at < self.recovery_timeout
        return CircuitState.OPEN if resting else CircuitState.HALF_OPEN

    def reset(self) -> None:
        """Close the circuit, and forget past failures."""
        self._opened_at: float | None = None
        self._failures = 0
        self._successes = 0

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        """Return what the inner stage makes of `record`, or raise `CircuitOpenError`."""
        return await whole(await self.process_lazily(record, ctx))

    async def process_lazily(self, record: Any, ctx: PipelineContext) -> Records | Rest:
        began = self.state
        if began is CircuitState.OPEN:
            raise CircuitOpenError(
                f"the circuit of {self.name!r} is open after {self._failures} failure(s); "
                f"it is tried again {self.recovery_timeout:g} s after the last"
            )
        try:
            results = await self._inner.process_lazily(record, ctx)
        except Exception:
            self._count_failure()
            raise
        if isinstance(results, Rest):
            return Rest(record, self._judging(results, began))
        self._count_success(began)
        return results

    async def _judging(self, rest: Rest, began: CircuitState) -> AsyncGenerator[Records, None]:
        try:
            async for results in unfolded(rest):
                yield or_raise(results)
        except Exception:
            self._count_failure()
            raise
        self._count_success(began)

    def _count_failure(self) -> None:
        self._failures += 1
        if self._opened_at is not None or self._failures >= self.failure_threshold:
            self._opened_at, self._successes = time.monotonic(), 0

    def _count_success(self, began: CircuitState) -> None:
        if self._opened_at is None:
            self._failures = 0
        elif began is self.state is CircuitState.HALF_OPEN:  # Not a slow call from before it opened.
            self._successes += 1
            if self._successes >= self.success_threshold:
                self.reset()
