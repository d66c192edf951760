"""Parse only the keys that the code reads.

Where a document is reached only by literal keys, msgspec is given a TypedDict of them and skips the rest. The code
cannot tell, since it never looks anywhere else. A document of another shape fails, and is then parsed whole.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any, TypedDict

from rp_connect._runtime import values
from rp_connect._runtime.syntax import Uses

# A shape says what is read of a value: a dict of its keys' shapes, a list of its items' one shape, ALL or NOTHING.
Shape = Any
ALL: Shape = None
NOTHING: Shape = ()


def decoder_for(uses: Uses, variable: str, escaping: Iterable[str] = (), *, batch: bool) -> values.Decoder:
    """Return a fast decoder that gives all that the code reads of a message through ``variable``.

    ``escaping`` are variables that are read from outside the code. Under ``batch`` the variable is a list of messages.
    """
    shape = _of_variable(uses, variable, tuple(escaping)) if uses.is_all_visible and values.HAS_MSGSPEC else ALL
    if batch:
        shape = shape[0] if isinstance(shape, list) else ALL
    if not isinstance(shape, dict):
        return values.fast_decode
    import msgspec

    try:
        parse = msgspec.json.Decoder(_annotation(shape)).decode
    except (TypeError, ValueError):  # A key that msgspec cannot match.
        return values.fast_decode

    def decode(content: bytes) -> Any:
        if not content.isascii():
            content.decode()  # msgspec does not check that the text which it skips is UTF-8.
        return parse(content)

    return decode


def _of_variable(uses: Uses, name: str, visiting: tuple[str, ...]) -> Shape:
    # A name that is bound by `init`, or is among `visiting` from the start, can be read by code that we have not seen.
    if name in visiting or name in uses.lasting:
        return ALL
    shape = NOTHING
    for node in uses.names.get(name, ()):
        if isinstance(node.ctx, ast.Load):
            shape = _merge(shape, _of_expression(uses, node, (*visiting, name)))
        elif isinstance(uses.parents[node], ast.AugAssign):
            return ALL
    return shape


def _of_expression(uses: Uses, node: ast.AST, visiting: tuple[str, ...]) -> Shape:
    """Return what is read of the value of an expression."""
    if asked := uses.literal_key(node):
        key, question = asked
        if not key.isprintable() or not key.isascii() or set(key) & set('"\\/'):
            return ALL  # A document may spell these with escapes.
        if isinstance(question, ast.Compare):
            return {key: NOTHING}
        if isinstance(getattr(question, "ctx", ast.Load()), ast.Load):
            return {key: _of_expression(uses, question, visiting)}
        return ALL
    parent = uses.parents[node]
    match parent:
        case ast.Assign(targets=[ast.Name(id=name)]) if not _in_class(uses, parent):
            return _of_variable(uses, name, visiting)
        case ast.For(target=ast.Name(id=name)) | ast.comprehension(target=ast.Name(id=name)) if parent.iter is node:
            items = ALL if _in_class(uses, parent) else _of_variable(uses, name, visiting)
            return [items] if isinstance(items, dict) else ALL
        case ast.Call(func=ast.Name(id="len"), args=[_]) if uses.is_builtin("len") and "*" not in uses.bound:
            return [NOTHING]
    return ALL


def _in_class(uses: Uses, node: ast.AST) -> bool:
    """Whether a name bound here may become an attribute."""
    while node in uses.parents:
        node = uses.parents[node]
        if isinstance(node, ast.ClassDef):
            return True
    return False


def _merge(a: Shape, b: Shape) -> Shape:
    if a == NOTHING or b == NOTHING:
        return b if a == NOTHING else a
    if isinstance(a, dict) and isinstance(b, dict):
        return {key: _merge(a.get(key, NOTHING), b.get(key, NOTHING)) for key in a | b}
    if isinstance(a, list) and isinstance(b, list):
        return [_merge(a[0], b[0])]
    return ALL


def _annotation(shape: Shape) -> Any:
    if isinstance(shape, dict):
        fields = {key: _annotation(inner) for key, inner in shape.items()}
        return TypedDict("Read", fields, total=False) | None  # type: ignore[operator]
    if isinstance(shape, list) and isinstance(shape[0], dict):
        return list[_annotation(shape[0])] | None  # type: ignore[misc]
    return Any
