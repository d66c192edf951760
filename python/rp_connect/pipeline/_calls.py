"""Calling code that may be sync or async."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Generator
from types import CoroutineType
from typing import Any


async def resolve(result: Any) -> Any:
    """Return what a call gave, awaiting it if it must be."""
    return await result if needs_await(result) else result


class _AwaitableTypes(dict[type, bool]):
    def __missing__(self, kind: type) -> bool:
        if len(self) > 1024:
            self.clear()
        self[kind] = awaitable = issubclass(kind, Awaitable)
        return awaitable


# Only a result tells whether a callable is async (`lambda r: fetch(r)`), so every result is looked up here by its type.
AWAITABLE = _AwaitableTypes({CoroutineType: True})


def needs_await(result: Any) -> bool:
    """Return whether a call's result is still to be awaited."""
    return AWAITABLE[type(result)]


def is_async(fn: Any) -> bool:
    """Return whether `fn` is declared async, so that calling it cannot block."""
    return any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in (fn, type(fn).__call__))


def eagerly(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Return a coroutine's result if it never has to wait, and otherwise an awaitable of it."""
    try:
        waiting_on = coroutine.send(None)
    except StopIteration as done:
        return done.value
    return _Started(coroutine, waiting_on)


class _Started:
    def __init__(self, coroutine: Coroutine[Any, Any, Any], waiting_on: Any) -> None:
        self._coroutine = coroutine
        self._waiting_on = waiting_on

    def __await__(self) -> Generator[Any, None, Any]:
        yield self._waiting_on
        return (yield from self._coroutine.__await__())


def compiled(code: str, label: str, names: dict[str, Any]) -> Callable[..., Any]:
    """Return the `function` that `code` defines. What is the user's is bound in `names`, and never part of the text."""
    exec(compile(code, f"<{label}>", "exec"), names)
    function: Callable[..., Any] = names["function"]
    return function


async def cancel(*tasks: "asyncio.Future[Any]") -> None:
    """Cancel tasks and wait for them, whatever they end with."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
