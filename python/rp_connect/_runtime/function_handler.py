"""Runs a `function` on messages."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import linecache
import sys
import typing
from collections.abc import AsyncGenerator, Callable
from types import CodeType
from typing import Any

from rp_connect._message import Message, incoming
from rp_connect._runtime import projection, validation, values
from rp_connect._runtime.errors import StartError
from rp_connect._runtime.frames import Item, content_of, value_of
from rp_connect._runtime.handler import Handler, Outcome
from rp_connect._runtime.results import Results, flattened
from rp_connect._runtime.spec import Spec
from rp_connect._runtime.syntax import Uses


def _code_behind(target: Any) -> Any:
    """Return the function that runs when a function, or an instance of a class, is called."""
    while isinstance(target, functools.partial):
        target = target.func
    if inspect.isroutine(target):
        return target
    return target.__call__ if inspect.isclass(target) else type(target).__call__


def is_async(target: Any) -> bool:
    """Whether calling a function, or an instance of a class, needs an event loop."""
    function = _code_behind(target)
    return any(
        inspect.iscoroutinefunction(layer) or inspect.isasyncgenfunction(layer)
        for layer in (function, inspect.unwrap(function))
    )


class FunctionHandler(Handler):
    def __init__(self, target: Any, spec: Spec, results: Results) -> None:
        super().__init__()
        self._results = results
        keywords = spec.args
        if inspect.isclass(target):
            target, keywords = target(**keywords), {}
            self.close = getattr(target, "close", None)
        if not callable(target):
            raise StartError(f"function: {spec.function} must be callable, and is of type {type(target).__name__}")
        if spec.kind == "processor" and _only_returns_none(_code_behind(target)):
            raise StartError(
                f"function: {spec.function} has no `return` with a value and no `yield`, so it would drop every message"
            )
        parameter, annotation = _parameter(target, keywords, spec.function)
        if spec.batch and typing.get_origin(annotation) is list:
            (annotation,) = typing.get_args(annotation) or (Any,)
        elif spec.batch and (annotation in (bytes, str, Message) or validation.is_model(annotation)):
            raise StartError(f"function: under `batch: true`, annotate {parameter} as list[{annotation.__name__}]")

        call = functools.partial(target, **keywords) if keywords else target
        if annotation is Message:
            self.needs.value = self.needs.metadata = self.needs.errors = True
            self._argument: Callable[..., Any] = lambda item, metadata, error: incoming(item, metadata.copy(), error)
        else:
            decode, adapt = self._readers(annotation, None if spec.batch else _uses(_code_behind(target)), parameter)
            self._argument = _first_that_works(decode, adapt)
            self.pieces = None if spec.batch else (decode, adapt, call)
        self._assemble(call, batch=spec.batch, awaits=is_async(target))

    def _readers(self, annotation: Any, uses: Uses | None, parameter: str) -> tuple[values.Decoder, Any]:
        self.needs.content = annotation in (bytes, str)
        self.needs.value = not self.needs.content
        if annotation is bytes:
            return bytes, content_of
        if annotation is str:
            return bytes.decode, lambda item: content_of(item).decode()
        if validation.holds_model(annotation):
            return validation.readers(annotation)
        return projection.decoder_for(uses, parameter) if uses else values.fast_decode, value_of

    def _assemble(self, call: Callable[[Any], Any], *, batch: bool, awaits: bool) -> None:
        argument_for = self._arguments if batch else self._argument
        finish = self._finish_batch if batch else self._finish

        def step(item: Any, metadata: Any, error: Any) -> Outcome:
            argument = argument_for(item, metadata, error)
            return finish(call(argument), argument, item, metadata)

        async def async_step(item: Any, metadata: Any, error: Any) -> Outcome:
            argument = argument_for(item, metadata, error)
            result = call(argument)
            if not isinstance(result, AsyncGenerator):
                return finish(await result if inspect.isawaitable(result) else result, argument, item, metadata)
            emitted = list(flattened([self._finish(each, argument, item, metadata) async for each in result]))
            return (emitted,) if batch else emitted

        self.step = async_step if awaits else step

    def _arguments(self, items: list[Item], metadata: Any, errors: Any) -> list[Any]:
        nothing = [None] * len(items)
        return list(map(self._argument, items, metadata or nothing, errors or nothing))

    def _finish(self, result: Any, argument: Any, item: Item, metadata: Any) -> Outcome:
        if type(argument) is not Message:
            return self._results.outcome(result)
        if result is argument:
            return self._results.outcome_of_same(result, metadata, item)
        if inspect.isgenerator(result):
            return list(flattened([self._finish(each, argument, item, metadata) for each in result]))
        return self._results.outcome(result)

    def _finish_batch(self, result: Any, *given: Any) -> Outcome:
        return (self._results.rows(result),)


def _first_that_works(decode: values.Decoder, adapt: Callable[[Item], Any]) -> Callable[..., Any]:
    def argument(item: Item, metadata: Any, error: Any) -> Any:
        if type(item) is bytes:
            try:
                return decode(item)
            except Exception:
                pass
        return adapt(item)

    return argument


def _parameter(target: Any, keywords: dict[str, Any], reference: str) -> tuple[str, Any]:
    """Return the name and the annotation of the parameter that takes the message."""
    try:
        signature = inspect.signature(target)
    except ValueError:  # Some functions written in C have none.
        return "", Any
    try:
        signature.bind(None, **keywords)
    except TypeError as error:
        raise StartError(
            f"function: {reference}{signature} must take one message, and then `args` as keywords: {error}"
        ) from None
    parameter = next(iter(signature.parameters.values()))
    annotation = parameter.annotation
    if isinstance(annotation, str):
        function = inspect.unwrap(_code_behind(target))
        try:
            annotation = eval(annotation, getattr(function, "__globals__", vars(sys.modules[function.__module__])))
        except NameError as error:
            raise StartError(
                f"function: the annotation of {parameter.name} in {reference} is needed: {error}"
            ) from None
    return parameter.name, annotation


def _only_returns_none(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    if code is None or code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
        return False
    instructions = list(dis.get_instructions(code))
    gives_none = [
        now.argval is None
        if now.opname == "RETURN_CONST"
        else before.opname == "LOAD_CONST" and before.argval is None and not now.is_jump_target
        for before, now in zip(instructions, instructions[1:], strict=False)
        if now.opname in ("RETURN_VALUE", "RETURN_CONST")
    ]
    return bool(gives_none) and all(gives_none)


def _uses(function: Any) -> Uses | None:
    """Read a function's source, if the file still holds just what was compiled."""
    code = getattr(function, "__code__", None)
    if code is None or hasattr(function, "__wrapped__") or code.co_flags & inspect.CO_VARARGS:
        return None
    linecache.checkcache(code.co_filename)
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
        if not _contains(compile(tree, code.co_filename, "exec", dont_inherit=True), code):
            return None
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and (node.name, node.lineno) == (
            code.co_name,
            code.co_firstlineno,
        ):
            uses = Uses(node.body)
            uses.lasting = uses.declared | ({"len"} & function.__globals__.keys())
            return uses
    return None


def _contains(outer: CodeType, code: CodeType) -> bool:
    return outer == code or any(_contains(inner, code) for inner in outer.co_consts if isinstance(inner, CodeType))
