"""Whether code looks at the error flag of the messages that it is given.

An output that does so is trusted with failed messages, so every doubt here is settled as "no".
"""

from __future__ import annotations

import ast

from rp_connect._runtime.syntax import Uses

_SAME_ITEMS = frozenset({"list", "tuple", "iter", "reversed", "sorted"})


def calls_error(uses: Uses) -> bool:
    """Whether a script calls ``error()``, and has no other function of that name."""
    for binding in _bindings(uses, "error"):
        match uses.parents[binding]:
            case ast.Assign(value=ast.Call(func=ast.Name(id="error"))):  # error = error()
                pass
            case _ if not isinstance(binding, ast.ExceptHandler):
                return False
    return any(
        isinstance(call := uses.parents[name], ast.Call) and call.func is name and not call.args
        for name in uses.names.get("error", ())
    )


def reads_error(uses: Uses, given: str, *, batch: bool) -> bool:
    """Whether code reads ``.error`` of the Message called ``given``, or under ``batch`` of one in that list."""
    if _bindings(uses, given):
        return False
    messages = _Messages(uses, given, batch=batch)
    attributes = [node for node in uses.parents if isinstance(node, ast.Attribute) and node.attr == "error"]
    for attribute in sorted(attributes, key=lambda node: (node.lineno, node.col_offset)):
        if not isinstance(attribute.ctx, ast.Load):
            return False  # From here on, the code may only be reading what it has set itself.
        if messages.is_one(attribute.value):
            return True
    return False


def _bindings(uses: Uses, name: str) -> list[ast.AST]:
    """Return each node that gives ``name`` a value, in any scope."""
    return [
        node
        for node in uses.parents
        if (isinstance(node, ast.Name) and node.id == name and not isinstance(node.ctx, ast.Load))
        or (isinstance(node, ast.arg) and node.arg == name)
        or name in (getattr(node, "asname", None) or getattr(node, "name", None), getattr(node, "rest", None))
    ]


class _Messages:
    """Follows the given Messages through indexing, assignments and loops."""

    def __init__(self, uses: Uses, given: str, *, batch: bool) -> None:
        self._uses, self._given, self._batch = uses, given, batch
        self._following: set[str] = set()

    def is_one(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(id=name) if name == self._given:
                return not self._batch
            case ast.Name(id=name) if name not in self._following:
                self._following.add(name)  # Or `a = b` and `b = a` would be followed for ever.
                bindings = _bindings(self._uses, name)
                found = bool(bindings) and all(map(self._receives_one, bindings))
                self._following.remove(name)
                return found
            case ast.Subscript(value=value, slice=index):
                return not isinstance(index, ast.Slice) and self._is_list(value)
        return False

    def _is_list(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(id=name):
                return self._batch and name == self._given
            case ast.Subscript(value=value, slice=ast.Slice()):
                return self._is_list(value)
            case ast.Call(func=ast.Name(id=function), args=[first]) if function in _SAME_ITEMS:
                return self._is_list(first)
        return False

    def _receives_one(self, target: ast.AST) -> bool:
        match self._uses.parents[target]:
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value) | ast.NamedExpr(value=value):
                return self.is_one(value)
        series = self._series_for(target)
        return series is not None and self._is_list(series)

    def _series_for(self, target: ast.AST) -> ast.AST | None:
        """Return the expression whose items a loop's variable takes, also through `enumerate` and `zip`."""
        match parent := self._uses.parents[target]:
            case ast.For(iter=series) | ast.comprehension(iter=series):
                return series
            case ast.Tuple(elts=targets):
                match self._series_for(parent):
                    case ast.Call(func=ast.Name(id="enumerate"), args=[series, *_]) if targets[1:] == [target]:
                        return series
                    case ast.Call(func=ast.Name(id="zip"), args=zipped) if len(zipped) == len(targets):
                        return next(series for each, series in zip(targets, zipped, strict=True) if each is target)
        return None
