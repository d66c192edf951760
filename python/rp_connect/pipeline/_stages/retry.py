"""Trying again."""

import asyncio
import functools
import random
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from rp_connect.pipeline._calls import resolve
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import (
    ConfigurationError,
    HelperExited,
    ObjectReused,
    RetryExhaustedError,
    describe,
    require_at_least,
    require_count,
)
from rp_connect.pipeline._parts import Failure, Records, Release
from rp_connect.pipeline._protocols import Stage
from rp_connect.pipeline._stages.composite import ChainStage, Wrapper


@dataclass
class RetryPolicy:
    """How often to try, and how long to wait. Attempts include the first."""

    max_attempts: int = 3
    base_delay: float = 1.0
    max_delay: float = 60.0
    exponential_base: float = 2.0
    jitter: bool = True
    retryable_exceptions: tuple[type[BaseException], ...] = (Exception,)

    def __post_init__(self) -> None:
        require_count(max_attempts=self.max_attempts)
        require_at_least(0, base_delay=self.base_delay, max_delay=self.max_delay)
        if isinstance(self.retryable_exceptions, list | set):
            self.retryable_exceptions = tuple(self.retryable_exceptions)

    def compute_delay(self, attempt: int) -> float:
        """Return the seconds to wait after the attempt of this number, counted from 0."""
        try:
            delay = min(self.base_delay * float(self.exponential_base) ** attempt, self.max_delay)
        except OverflowError:
            delay = self.max_delay if self.base_delay else 0.0
        return delay * random.uniform(0.5, 1.0) if self.jitter else delay


def _policy(policy: object) -> RetryPolicy:
    if policy is None:
        return RetryPolicy()
    if not isinstance(policy, RetryPolicy):
        hint = ": write @with_retry(), with brackets" if callable(policy) else ""
        raise ConfigurationError(f"policy must be a RetryPolicy, got a {type(policy).__name__}{hint}")
    return policy


async def retry_async(fn: Callable[..., Any], /, *args: Any, policy: RetryPolicy | None = None, **kwargs: Any) -> Any:
    """Call `fn` until it succeeds, or raise `RetryExhaustedError`. Exceptions that are not retryable pass through."""
    policy = _policy(policy)
    attempts = 0
    while True:
        try:
            return await resolve(fn(*args, **kwargs))
        except (HelperExited, ObjectReused, asyncio.CancelledError):
            raise
        except policy.retryable_exceptions as error:
            attempts += 1
            if attempts >= policy.max_attempts:
                message = f"gave up after {attempts} attempt(s): {describe(error)}"
                raise RetryExhaustedError(message, attempts, error) from error
        await asyncio.sleep(policy.compute_delay(attempts - 1))


def with_retry(
    policy: RetryPolicy | None = None,
) -> Callable[[Callable[..., Any]], Callable[..., Coroutine[Any, Any, Any]]]:
    """Decorate a function, sync or async, as an async one that is retried."""
    policy = _policy(policy)

    def decorate(fn: Callable[..., Any]) -> Callable[..., Coroutine[Any, Any, Any]]:
        @functools.wraps(fn)
        async def retried(*args: Any, **kwargs: Any) -> Any:
            return await retry_async(functools.partial(fn, *args, **kwargs), policy=policy)

        return retried

    return decorate


class RetryStage(Wrapper):
    """Retries another stage on each record."""

    def __init__(self, inner: Stage, policy: RetryPolicy | None = None, name: str | None = None) -> None:
        super().__init__(inner, name)
        self.policy = _policy(policy)
        self.takes_lists = self._inner.takes_lists
        # Run again as a whole, a chain would put the record in its next batch and forget the batch that failed.
        self._retries_children = False
        if isinstance(self._inner, ChainStage) and self.holds:
            self._inner = ChainStage([RetryStage(child, self.policy) for child in self._inner.children], self.name)
            self._retries_children = True

    async def process(self, record: Any, ctx: PipelineContext) -> Records:
        """Return what the inner stage makes of `record`, on its first attempt that succeeds."""
        return await self._retrying(self._inner.process, record, ctx)

    async def process_list(self, records: Records, ctx: PipelineContext) -> Records:
        if not self.takes_lists:
            return await super().process_list(records, ctx)
        results: Records = []
        for result in await self._inner.process_each(records, ctx):
            results += await self._try_again(result, ctx) if type(result) is Failure else [result]
        return results

    async def _try_again(self, failure: Failure, ctx: PipelineContext) -> Records:
        first_attempt = [failure.error]

        async def attempt() -> Records:
            if first_attempt:
                raise first_attempt.pop()
            return await self._inner.process(failure.record, ctx)

        try:
            return await self._retrying(attempt)
        except Exception as error:
            return [Failure(failure.record, error)]

    async def release(self, why: Release, ctx: PipelineContext) -> Records:
        # A user's `drain` may have forgotten its records before it failed, and a second call would hide that.
        if not self.holds_to_end:
            return await self._inner.release(why, ctx)
        return await self._retrying(self._inner.release, why, ctx)

    async def _retrying(self, call: Callable[..., Coroutine[Any, Any, Records]], *args: Any) -> Records:
        results: Records = await (
            call(*args) if self._retries_children else retry_async(call, *args, policy=self.policy)
        )
        return results
