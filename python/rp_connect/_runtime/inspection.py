"""What can be learnt of a user's function, or of an instance with `__call__`, without calling it."""

from __future__ import annotations

import ast
import dis
import functools
import inspect
import itertools
import linecache
import sys
import typing
from types import CodeType, SimpleNamespace
from typing import Any

from rp_connect._message import Message
from rp_connect._runtime.compile_warnings import compiling_again
from rp_connect._runtime.conversions import classify
from rp_connect._runtime.errors import StartError
from rp_connect._runtime.exposure import Exposure
from rp_connect._runtime.syntax import Uses

# From Python 3.14 a signature evaluates every annotation, even one whose name is imported only for a type checker.
_LENIENTLY: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    import annotationlib

    _LENIENTLY["annotation_format"] = annotationlib.Format.FORWARDREF


def _function_behind(target: Any) -> Any:
    while isinstance(target, functools.partial):
        target = target.func
    if inspect.isroutine(target):
        return target
    return target.__call__ if inspect.isclass(target) else type(target).__call__


def is_async(target: Any) -> bool:
    """Whether calling a function, or an instance of a class, needs an event loop."""
    function = _function_behind(target)
    return any(
        inspect.iscoroutinefunction(layer) or inspect.isasyncgenfunction(layer)
        for layer in (function, inspect.unwrap(function), inspect.unwrap(target))
    )


def message_parameter(target: Any, keywords: dict[str, Any], reference: str) -> tuple[str, Any]:
    """Return the name and the annotation of the parameter that takes the message."""
    try:
        signature = inspect.signature(target, **_LENIENTLY)
    except ValueError:  # Some functions written in C have none.
        return "", Any
    try:
        signature.bind(None, **keywords)
    except TypeError as error:
        raise StartError(
            f"function: {reference}{signature} must take one message, and then `args` as keywords: {error}"
        ) from None
    parameter = next(iter(signature.parameters.values()))
    function = inspect.unwrap(_function_behind(inspect.unwrap(target)))
    alone = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    read = functools.partial(typing.get_type_hints, alone, getattr(function, "__globals__", {}))
    try:
        (annotation,) = read().values()
    except NameError as error:
        raise StartError(
            f"function: the annotation of {parameter.name} in {reference} says what it receives, "
            f"so it is needed at run time: {error}"
        ) from None
    if models(annotation):  # `Annotated` may hold a constraint or a discriminator.
        (annotation,) = read(include_extras=True).values()
    annotation = getattr(annotation, "__value__", annotation)  # What a `type` statement stands for.
    return parameter.name, next((kind for kind in (bytes, str, Message) if annotation == kind | None), annotation)


def models(annotation: Any) -> list[type]:
    """Return the dataclasses, Structs and pydantic models that an annotation names."""
    outer = typing.get_origin(annotation) or annotation
    is_model = isinstance(outer, type) and classify(outer)[0] in ("dataclass", "msgspec.Struct", "pydantic.BaseModel")
    return [outer] * is_model + [model for argument in typing.get_args(annotation) for model in models(argument)]


def only_returns_none(target: Any) -> bool:
    """Whether a function has no way to give a value."""
    code = getattr(_function_behind(target), "__code__", None)
    if code is None or code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
        return False
    return _exits(code) == _exits((lambda: None).__code__)  # The opcodes for that differ from one Python to the next.


def _exits(code: CodeType) -> set[tuple[str, Any]]:
    """Return, for each way of returning, the instruction that gives the value."""
    exits = set()
    instructions = (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for before, now in itertools.pairwise(instructions):
        if now.opname.startswith("RETURN_") and now.opname != "RETURN_GENERATOR":
            source = now if now.arg is not None or now.is_jump_target else before
            exits.add((source.opname, source.argrepr))
    return exits


def uses(target: Any) -> Uses | None:
    """Read a function's source, if the file still holds just what was compiled."""
    function = _function_behind(target)
    code = getattr(function, "__code__", None)
    is_wrapper = hasattr(function, "__wrapped__") or hasattr(target, "__wrapped__")
    if code is None or is_wrapper or code.co_flags & inspect.CO_VARARGS:
        return None
    linecache.checkcache(code.co_filename)
    try:
        with compiling_again(code.co_filename):
            tree = ast.parse("".join(linecache.getlines(code.co_filename)), code.co_filename)
            if not _contains(compile(tree, code.co_filename, "exec", dont_inherit=True), code):
                return None
    except SyntaxError:
        return None
    place = code.co_name, code.co_firstlineno
    for node in ast.walk(ast.Module([top for top in tree.body if top.lineno <= place[1]][-1:], [])):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and (node.name, node.lineno) == place:
            exposure = Exposure([tree], packages=[function.__globals__.get("__package__")]).with_imports()
            outer = [*function.__globals__, *code.co_freevars, *code.co_varnames]
            found = Uses(node.body, outer=outer, exposure=exposure)
            found.lasting = found.declared
            return found
    return None


def _contains(outer: CodeType, code: CodeType) -> bool:
    return outer == code or any(_contains(inner, code) for inner in outer.co_consts if isinstance(inner, CodeType))
