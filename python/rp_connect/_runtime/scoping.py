"""Makes the body of a function behave as a module's would."""

from __future__ import annotations

import ast
from typing import Any

from rp_connect._runtime.syntax import SCOPES, expression, statements


class AsModule(ast.NodeTransformer):
    """Rewrites what is valid in a module but means something else, or nothing, in a function.

    ``lasting`` are the true globals. Any other name that a module would have is a variable of the function.
    """

    def __init__(self, lasting: set[str]) -> None:
        self._lasting = lasting
        self._depth = 0

    def generic_visit(self, node: ast.AST) -> ast.AST:
        is_scope = isinstance(node, SCOPES)
        self._depth += is_scope
        super().generic_visit(node)
        self._depth -= is_scope
        return node

    def visit_Global(self, node: ast.Global) -> Any:
        lines = [f"{'global' if name in self._lasting else 'nonlocal'} {name}" for name in node.names]
        return statements("\n".join(lines) if self._depth else "pass", node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if self._depth or node.names[0].name != "*":
            return node
        return statements(f"_rp_import_all({ast.unparse(node)!r})", node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        self.generic_visit(node)
        if self._depth:
            return node
        # A global cannot be annotated in a function.
        return ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        self.generic_visit(node)
        assigned: set[str] = set()
        for statement in node.body:
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
                targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                names = {target.id for target in targets if isinstance(target, ast.Name)}
                statement.value = _FromOutside(names - assigned).visit(statement.value)
                assigned |= names
        if not self._depth:
            node.body += statements(f"__qualname__ = {node.name!r}", node)
        return node


class _FromOutside(ast.NodeTransformer):
    """In a class, ``size = size`` looks among the globals and skips the enclosing function. A lambda does not."""

    def __init__(self, names: set[str]) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._names and isinstance(node.ctx, ast.Load):
            return expression("(lambda: NAME)()", node, NAME=node)
        return node
