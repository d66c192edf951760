"""``root.a.b = 1``, compiled to dict stores that also work once ``root`` has been reassigned."""

from __future__ import annotations

import ast
from typing import Any

from rp_connect._root import Root
from rp_connect._runtime.syntax import SCOPES, Uses, expression


class _Attributes:
    """Lets ``target[key]`` stand for ``target.key``."""

    __slots__ = ("target",)

    def __init__(self, target: Any) -> None:
        self.target = target

    def __getitem__(self, key: str) -> Any:
        return getattr(self.target, key)

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self.target, key, value)

    def __delitem__(self, key: str) -> None:
        delattr(self.target, key)


class _Missing:
    """A level that a dict lacks. It is made only once the store into it is sure to succeed, as a Root's is."""

    __slots__ = ("key", "parent")

    def __init__(self, parent: Any, key: Any) -> None:
        hash(key)
        self.parent, self.key = parent, key

    def __getitem__(self, key: Any) -> Any:
        return {}[key]  # An operator like += finds no value here.

    def __setitem__(self, key: Any, value: Any) -> None:
        hash(key)
        self.make()[key] = value

    def make(self) -> Any:
        parent = self.parent
        return (parent.make() if type(parent) is _Missing else parent).setdefault(self.key, {})


class _Index:
    """Gives what is between the brackets as a value, though it has slices."""

    def __getitem__(self, index: Any) -> Any:
        return index


_KEYED = (dict, Root, _Missing)


def _keyed(target: Any) -> Any:
    return target if isinstance(target, _KEYED) else _Attributes(target)


def _read(target: Any, key: str) -> Any:
    return target[key] if isinstance(target, dict) and key in target else getattr(target, key)


def _attribute_level(target: Any, key: str) -> Any:
    if isinstance(target, dict):
        return target.setdefault(key, {})
    return target[key] if isinstance(target, Root) else getattr(target, key)


def _item_level(target: Any, key: Any) -> Any:
    return target.setdefault(key, {}) if type(target) is dict else target[key]


def _deferred_attribute_level(target: Any, key: str) -> Any:
    if isinstance(target, dict):
        return target[key] if key in target else _Missing(target, key)
    return _Missing(target, key) if type(target) is _Missing else _attribute_level(target, key)


def _deferred_item_level(target: Any, key: Any) -> Any:
    is_missing = key not in target if type(target) is dict else type(target) is _Missing
    return _Missing(target, key) if is_missing else target[key]


HELPERS = {
    "_rp_type": type,
    "_rp_dict": dict,
    "_rp_Root": Root,
    "_rp_keyed": _keyed,
    "_rp_read": _read,
    "_rp_attribute_level": _attribute_level,
    "_rp_item_level": _item_level,
    "_rp_deferred_attribute_level": _deferred_attribute_level,
    "_rp_deferred_item_level": _deferred_item_level,
    "_rp_index": _Index(),
}


def only_written(uses: Uses) -> bool:
    """Whether the code never reads ``root``, which can then start as a plain dict."""
    for name in uses.names.get("root", ()):
        node: ast.AST = name
        while isinstance(parent := uses.parents[node], ast.Attribute | ast.Subscript) and parent.value is node:
            node = parent
        if not uses.is_only_stored(node):
            return False
    return not (uses.reflects or uses.is_quoted("root"))


def _starts_at_root(node: ast.AST) -> bool:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return isinstance(node, ast.Name) and node.id == "root"


def _has_computed_key(node: ast.AST) -> bool:
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Constant):
            return True
        node = node.value
    return False


def _outlives_failure(uses: Uses) -> bool:
    """Whether anything could see what a failed store leaves. If not, the exception discards it with the result."""
    catches = any(isinstance(node, (ast.Try, ast.TryStar, ast.With, ast.AsyncWith, *SCOPES)) for node in uses.parents)
    return catches or not only_written(uses) or not uses.names.keys().isdisjoint({"args", *uses.lasting})


class RootPaths(ast.NodeTransformer):
    """Rewrites each path of attributes and keys that starts at ``root``."""

    def __init__(self, uses: Uses) -> None:
        self._augmented: ast.AST | None = None
        self._outlives_failure = _outlives_failure(uses)
        self._store_target = "ROOT if _rp_type(ROOT) is _rp_dict else _rp_keyed(ROOT)"
        if not only_written(uses):
            self._store_target = f"ROOT.__dict__ if _rp_type(ROOT) is _rp_Root else {self._store_target}"

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not isinstance(function, ast.Attribute):
            return self.generic_visit(node)
        node.func = function.value  # A method stays a method, whatever keys its dict has.
        self.generic_visit(node)
        function.value, node.func = node.func, function
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self._augmented = node.target
        return self.generic_visit(node)

    def _may_fail(self, target: ast.AST) -> bool:
        """Whether a store can raise after it has found a level to be missing, where that matters."""
        return self._outlives_failure and (target is self._augmented or _has_computed_key(target))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not _starts_at_root(node):
            return self.generic_visit(node)
        key = ast.copy_location(ast.Constant(node.attr), node)
        if isinstance(node.ctx, ast.Load):
            return expression("_rp_read(BASE, KEY)", node, BASE=self.visit(node.value), KEY=key)
        if isinstance(node.ctx, ast.Del):
            target = expression("_rp_keyed(BASE)", node, BASE=self.visit(node.value))
        elif isinstance(node.value, ast.Name) and node is not self._augmented:
            target = expression(self._store_target, node, ROOT=node.value)
        else:
            level = self._level(node.value, deferred=self._may_fail(node))
            template = "_rp_level if _rp_type(_rp_level := LEVEL) is _rp_dict else _rp_keyed(_rp_level)"
            target = expression(template, node, LEVEL=level)
        return ast.copy_location(ast.Subscript(target, key, node.ctx), node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if not _starts_at_root(node) or not isinstance(node.ctx, ast.Store):
            return self.generic_visit(node)
        node.value, node.slice = self._level(node.value, deferred=self._may_fail(node)), self.visit(node.slice)
        return node

    def _level(self, node: ast.expr, *, deferred: bool) -> ast.expr:
        """Return an expression for a level on the way to a store. A missing one is made at once, or by the store."""
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return node
        base, prefix = self._level(node.value, deferred=deferred), "_rp_deferred" if deferred else "_rp"
        if isinstance(node, ast.Attribute):
            key: ast.expr = ast.copy_location(ast.Constant(node.attr), node)
            return expression(f"{prefix}_attribute_level(BASE, KEY)", node, BASE=base, KEY=key)
        key = self.visit(node.slice)
        if isinstance(key, ast.Slice | ast.Tuple):
            key = expression("_rp_index[KEY]", node, KEY=key)
        return expression(f"{prefix}_item_level(BASE, KEY)", node, BASE=base, KEY=key)
