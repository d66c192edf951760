"""Makes an iterator, sync or async, of whatever an input names."""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from rp_connect._runtime.conversions import TABLES, classify
from rp_connect._runtime.errors import StartError
from rp_connect._runtime.inspection import is_async

_ONE_MESSAGE = TABLES | {"rp_connect.Root", "pydantic.BaseModel"}
_FIRST_DELAY, _LAST_DELAY = 0.1, 10.0


def needs_loop(target: Any) -> bool:
    """Whether a source, or an instance of a class of sources, is async."""
    cls = target if inspect.isclass(target) else type(target)
    return hasattr(cls, "__aiter__") or (callable(target) and is_async(target))


class Source:
    """The user's object, and how to read it. An item of None stands for no message."""

    def __init__(
        self,
        target: Any,
        keywords: dict[str, Any],
        report: Callable[[BaseException], Any],
        rest: Callable[[float], Any],
    ) -> None:
        """``rest(seconds)`` waits, unless the input is stopping."""
        self.close: Callable[[], Any] | None = None
        if inspect.isclass(target):
            target, keywords = target(**keywords), {}
            self.close = _method(target, "close")
        self.ack, self.nack = _method(target, "ack"), _method(target, "nack")
        self._report, self._rest = report, rest
        self._delay = _FIRST_DELAY
        self.items: Iterator[Any] | AsyncIterator[Any]
        if isinstance(target, AsyncIterable):
            self.items = aiter(target)
        elif _is_file_source(target):
            self.items = _file_items(target)
        elif isinstance(target, Iterable) and not _is_one_message(target):
            self.items = iter(target)
        elif hasattr(type(target), "__next__"):
            self.items = map(next, itertools.repeat(target))  # It has no `__iter__`.
        elif callable(target):
            call = _with_arguments(target, keywords)
            self.items = self._async_calls(call) if is_async(target) else self._calls(call)
        else:
            self.items = iter(target if _is_indexed(target) else [target])

    def _next_delay(self, error: BaseException) -> float:
        self._report(error)
        delay, self._delay = self._delay, min(2 * self._delay, _LAST_DELAY)
        return delay

    def _calls(self, call: Callable[[], Any]) -> Iterator[Any]:
        while True:
            try:
                item = call()
            except Exception as error:
                self._rest(self._next_delay(error))
                yield None
                continue
            if item is None:
                return
            if _is_file_source(item):
                item = _file_items(item)
            if type(item) is GeneratorType:
                yield from item
                return
            if type(item) is CoroutineType or type(item) is AsyncGeneratorType:
                raise TypeError(f"the source returned a {type(item).__name__}: define it with `async def`")
            self._delay = _FIRST_DELAY
            yield item

    async def _async_calls(self, call: Callable[[], Any]) -> AsyncIterator[Any]:
        import asyncio

        while True:
            try:
                result = call()
                item = result if isinstance(result, AsyncIterable) else await result
            except Exception as error:
                await asyncio.sleep(self._next_delay(error))
                continue
            if item is None:
                return
            if _is_file_source(item):
                for each in _file_items(item):
                    yield each
                return
            if item is result:
                try:
                    async for each in result:
                        yield each
                finally:
                    if isinstance(result, AsyncGeneratorType):
                        await result.aclose()
                return
            self._delay = _FIRST_DELAY
            yield item


def _method(target: Any, name: str) -> Callable[..., Any] | None:
    """Data has no methods, though a DataFrame's column or a Root's key may look like one."""
    found = None if _is_one_message(target) else getattr(target, name, None)
    return found if callable(found) else None


def _is_one_message(target: Any) -> bool:
    return (
        isinstance(target, str | bytes | bytearray | memoryview | Mapping) or classify(type(target))[0] in _ONE_MESSAGE
    )


def _is_file_source(target: Any) -> bool:
    """Whether an object is a CSVSource or a JSONSource. Their package is slow to import, so only the user does that."""
    module = sys.modules.get("rp_connect.pipeline._files.sources")
    return isinstance(target, getattr(module, "FileSource", ()))


def _file_items(source: Any) -> Iterator[Any]:
    import json

    for record in source:
        # As items, JSON's null would be skipped, and its strings would lose their quotes.
        yield json.dumps(record).encode() if record is None or type(record) is str else record


def _is_indexed(target: Any) -> bool:
    """Whether an object is iterable by its indexes alone, as a PyTorch dataset is."""
    cls = type(target)
    return (
        hasattr(cls, "__getitem__")
        and hasattr(cls, "__len__")
        and not (hasattr(cls, "keys") or _is_one_message(target))
    )


def _with_arguments(function: Any, keywords: dict[str, Any]) -> Callable[[], Any]:
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some functions written in C have none.
        return functools.partial(function, **keywords)
    if "state" in signature.parameters or any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
        keywords = {"state": {}, **keywords}
    try:
        signature.bind(**keywords)
    except TypeError as error:
        name = getattr(function, "__name__", type(function).__name__)
        raise StartError(f"the source {name}{signature} cannot be called with {sorted(keywords)}: {error}") from None
    return functools.partial(function, **keywords) if keywords else function
