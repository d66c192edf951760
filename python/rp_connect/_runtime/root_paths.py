"""``root.a.b = 1``, compiled to dict stores that also work once ``root`` has been reassigned."""

from __future__ import annotations

import ast
from typing import Any

from rp_connect._root import Root
from rp_connect._runtime.syntax import Uses, expression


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


def _keyed(target: Any) -> Any:
    return target if isinstance(target, dict | Root) else _Attributes(target)


def _read(target: Any, key: str) -> Any:
    return target[key] if isinstance(target, dict) and key in target else getattr(target, key)


def _attribute_level(target: Any, key: str) -> Any:
    if isinstance(target, dict):
        return target.setdefault(key, {})
    return target[key] if isinstance(target, Root) else getattr(target, key)


def _item_level(target: Any, key: Any) -> Any:
    return target.setdefault(key, {}) if type(target) is dict else target[key]


HELPERS = {
    "_rp_type": type,
    "_rp_dict": dict,
    "_rp_Root": Root,
    "_rp_keyed": _keyed,
    "_rp_read": _read,
    "_rp_attribute_level": _attribute_level,
    "_rp_item_level": _item_level,
}


def only_written(uses: Uses) -> bool:
    """Whether the code never reads ``root``, which can then start as a plain dict."""
    for name in uses.names.get("root", ()):
        node: ast.AST = name
        while isinstance(parent := uses.parents[node], ast.Attribute | ast.Subscript) and parent.value is node:
            node = parent
        if not uses.is_only_stored(node):
            return False
    return not uses.reflects


def _starts_at_root(node: ast.AST) -> bool:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return isinstance(node, ast.Name) and node.id == "root"


class RootPaths(ast.NodeTransformer):
    """Rewrites each path of attributes and keys that starts at ``root``."""

    def __init__(self, uses: Uses) -> None:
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

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if not _starts_at_root(node):
            return self.generic_visit(node)
        key = ast.copy_location(ast.Constant(node.attr), node)
        if isinstance(node.ctx, ast.Load):
            return expression("_rp_read(BASE, KEY)", node, BASE=self.visit(node.value), KEY=key)
        if isinstance(node.ctx, ast.Del):
            target = expression("_rp_keyed(BASE)", node, BASE=self.visit(node.value))
        elif isinstance(node.value, ast.Name):
            target = expression(self._store_target, node, ROOT=node.value)
        else:
            level = self._level(node.value)
            template = "_rp_level if _rp_type(_rp_level := LEVEL) is _rp_dict else _rp_keyed(_rp_level)"
            target = expression(template, node, LEVEL=level)
        return ast.copy_location(ast.Subscript(target, key, node.ctx), node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if not _starts_at_root(node) or not isinstance(node.ctx, ast.Store):
            return self.generic_visit(node)
        node.value, node.slice = self._level(node.value), self.visit(node.slice)
        return node

    def _level(self, node: ast.expr) -> ast.expr:
        """Return an expression for a level on the way to a store, which makes the level if it is missing."""
        if isinstance(node, ast.Attribute):
            key = ast.copy_location(ast.Constant(node.attr), node)
            return expression("_rp_attribute_level(BASE, KEY)", node, BASE=self._level(node.value), KEY=key)
        if not isinstance(node, ast.Subscript):
            return node
        base, index = self._level(node.value), self.visit(node.slice)
        if any(isinstance(part, ast.Slice | ast.Starred) for part in ast.walk(index)):
            return ast.copy_location(ast.Subscript(base, index, ast.Load()), node)
        return expression("_rp_item_level(BASE, KEY)", node, BASE=base, KEY=index)
