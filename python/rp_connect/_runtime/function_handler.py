"""Runs a `function` on messages."""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Sequence
from typing import Any

from rp_connect._message import Message, incoming
from rp_connect._runtime import flag_reads, inspection, projection, values
from rp_connect._runtime.conversions import TABLES, classify
from rp_connect._runtime.errors import StartError
from rp_connect._runtime.frames import Item, content_of, value_of
from rp_connect._runtime.handler import Handler, Outcome
from rp_connect._runtime.results import Arrivals, Results, flattened
from rp_connect._runtime.spec import Spec

_BATCHES = (list, Sequence, Collection, Iterable)


class FunctionHandler(Handler):
    def __init__(self, target: Any, spec: Spec, results: Results) -> None:
        super().__init__()
        self._results = results
        keywords = spec.args
        if inspect.isclass(target):
            if not any("__call__" in vars(base) for base in target.__mro__):
                raise StartError(f"function: the class {spec.function} needs a method `__call__(self, message)`")
            target, keywords = target(**keywords), {}
            self.close = getattr(target, "close", None)
            if spec.kind == "output":
                self.connect = getattr(target, "connect", None)
        _check(target, spec)
        parameter, annotation = inspection.message_parameter(target, keywords, spec.function)
        if spec.batch:
            annotation = _element_of(annotation, parameter)
        elif typing.get_origin(annotation) in _BATCHES and typing.get_args(annotation) == (Message,):
            raise StartError(f"function: {parameter} is annotated as a list of Messages, which needs `batch: true`")
        self._call = functools.partial(target, **keywords) if keywords else target
        self._takes_messages = annotation is Message
        self._may_reject = self._takes_messages and spec.kind == "output"
        if self._takes_messages:
            self.needs.value = self.needs.metadata = self.needs.errors = True
            uses = inspection.uses(target)
            self.may_read_bytes = not (uses and uses.reads_only_values())
            if uses:
                self.reads_flag = flag_reads.reads_error(uses, parameter, batch=spec.batch)
        else:
            self.needs.content = annotation in (bytes, str)
            self.needs.value = not self.needs.content
            self._decode, self._adapt = _readers(annotation, target, parameter, batch=spec.batch)
            self.pieces = None if spec.batch else (self._decode, self._adapt, self._call)
        if inspection.is_async(target):
            self.step = self._async_batch_step if spec.batch else self._async_step
        else:
            self.step = self._batch_step if spec.batch else self._step

    def _argument(self, item: Item, metadata: Any = None, error: str | None = None) -> Any:
        if self._takes_messages:
            return incoming(item, metadata.copy(), error)
        if type(item) is bytes:
            try:
                return self._decode(item)
            except Exception:
                pass
        return self._adapt(item)

    def _step(self, item: Item, metadata: Any, error: str | None) -> Outcome:
        argument = self._argument(item, metadata, error)
        return self._finish(self._call(argument), argument, item, metadata, error)

    async def _async_step(self, item: Item, metadata: Any, error: str | None) -> Outcome:
        argument = self._argument(item, metadata, error)
        result, given = self._call(argument), (argument, item, metadata, error)
        if isinstance(result, AsyncGenerator):
            outcomes = list(flattened([self._finish(each, *given) async for each in result]))
            return self._finish(None, *given) if self._may_reject else outcomes
        return self._finish(await result if inspect.isawaitable(result) else result, *given)

    def _finish(self, result: Any, argument: Any, item: Item, metadata: Any, error: str | None) -> Outcome:
        if self._takes_messages:
            if self._may_reject:
                self._results.outcome(result)  # A generator has yet to run.
            if result is argument or self._may_reject:
                return self._results.outcome_of_same(argument, item, metadata, error)
            if inspect.isgenerator(result):
                return list(flattened([self._finish(each, argument, item, metadata, error) for each in result]))
        return self._results.outcome(result, None, metadata)

    def _batch_arguments(self, items: list[Item], metadata: Any, errors: Any) -> tuple[list[Any], Arrivals]:
        arrivals = Arrivals(items if self._takes_messages else [], metadata, errors)
        arguments: list[Any] = arrivals.messages.copy()
        if not arguments:
            try:
                for item in items:
                    arguments.append(self._argument(item))
            except Exception as error:
                raise ValueError(f"at index {len(arguments)} of the batch, {error}") from error
        return arguments, arrivals

    def _batch_step(self, items: list[Item], metadata: Any, errors: Any) -> Outcome:
        arguments, arrivals = self._batch_arguments(items, metadata, errors)
        return self._results.outcome_of_rows(self._results.rows(self._call(arguments), None, arrivals), arrivals)

    async def _async_batch_step(self, items: list[Item], metadata: Any, errors: Any) -> Outcome:
        arguments, arrivals = self._batch_arguments(items, metadata, errors)
        result = self._call(arguments)
        if isinstance(result, AsyncGenerator):
            rows = [row async for each in result for row in self._results.rows([each], None, arrivals)]
        else:
            rows = self._results.rows(await result if inspect.isawaitable(result) else result, None, arrivals)
        return self._results.outcome_of_rows(rows, arrivals)


def _check(target: Any, spec: Spec) -> None:
    if not callable(target):
        raise StartError(f"function: {spec.function} must be callable, and is of type {type(target).__name__}")
    if spec.kind == "processor" and inspection.only_returns_none(target):
        raise StartError(
            f"function: {spec.function} has no `return` with a value and no `yield`, so it would drop every message"
        )


def _element_of(annotation: Any, parameter: str) -> Any:
    """Return the annotation of one message, given that of a batch."""
    if typing.get_origin(annotation) is typing.Annotated:
        annotation = annotation.__origin__
    if typing.get_origin(annotation) in _BATCHES:
        return (typing.get_args(annotation) or (Any,))[0]
    if annotation in (bytes, str, Message) or inspection.models(annotation):
        name = getattr(annotation, "__name__", annotation)
        raise StartError(f"function: under `batch: true`, annotate {parameter} as list[{name}]")
    if isinstance(annotation, type) and classify(annotation)[0] in TABLES:
        raise StartError(f"function: {parameter} receives a list: annotate it so, and make the table from it")
    return Any


def _readers(
    annotation: Any, target: Any, parameter: str, *, batch: bool
) -> tuple[values.Decoder, Callable[[Item], Any]]:
    """Return a quick reader of a message's bytes, and a sure one of any item."""
    if annotation is bytes:
        return bytes, content_of
    if annotation is str:
        return bytes.decode, lambda item: content_of(item).decode()
    if inspection.models(annotation):
        from rp_connect._runtime import validation  # Slow to import.

        return validation.readers(annotation)
    uses = inspection.uses(target)
    return projection.decoder_for(uses, parameter, batch=batch) if uses else values.fast_decode, value_of
