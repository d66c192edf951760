"""Makes the body of a function behave as a module's would."""

from __future__ import annotations

import ast
from collections.abc import Set
from typing import Any

from rp_connect._runtime.exposure import Exposure
from rp_connect._runtime.syntax import SCOPES, Uses, expression, statements

HELPERS = {"_rp_exec": exec, "_rp_globals": globals, "_rp_locals": locals}

_FUNCTIONS = (
    ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp,
)  # fmt: skip


class AsModule(ast.NodeTransformer):
    """Rewrites what is valid in a module but means something else, or nothing, in a function.

    The lasting names are the true globals. Any other name that a module would have is a variable of the function.
    """

    def __init__(self, uses: Uses) -> None:
        self._uses = uses
        self._lasting = uses.lasting
        self._depth = 0
        self._wants_all_names = False

    def declarations(self, variables: Set[str]) -> list[ast.stmt]:
        """Return what must come before the rewritten code, whose own variables are among these."""
        lines = [f"global {name}" for name in self._lasting & self._uses.bound]
        if self._wants_all_names:
            # A function's locals include each outer variable that it names.
            named = ", ".join(variables)
            lines.append(f"def _rp_all_names():\n if False: {named}\n return _rp_globals() | _rp_locals()")
        return statements("\n".join(lines))

    def generic_visit(self, node: ast.AST) -> ast.AST:
        is_scope = isinstance(node, SCOPES)
        self._depth += is_scope
        super().generic_visit(node)
        self._depth -= is_scope
        return node

    def visit_Global(self, node: ast.Global) -> Any:
        lines = [f"{'global' if name in self._lasting else 'nonlocal'} {name}" for name in node.names]
        return statements("\n".join(lines) if self._depth else "pass", node)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        if not self._depth and getattr(node, "is_lazy", False):
            node.is_lazy = 0  # type: ignore[union-attr]  # Python 3.15 allows no `lazy import` in a function.
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if self._depth or node.names[0].name != "*":
            return self.visit_Import(node)
        return statements(f"_rp_exec({ast.unparse(node)!r}, _rp_globals())", node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Let ``eval(text)`` and ``globals().get(name)`` see the script's variables, from any scope."""
        self.generic_visit(node)
        match node:
            case ast.Call(func=ast.Name(id="eval"), args=[_], keywords=[]) if self._uses.is_builtin("eval"):
                node.args += [self._all_names(node), expression("_rp_locals()", node)]
            case ast.Call(func=ast.Attribute(attr="get") as method) if self._is_globals(method.value):
                method.value = self._all_names(node)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load) and self._is_globals(node.value):
            node.value = self._all_names(node)
        return node

    def _is_globals(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(func=ast.Name(id="globals")):
                return self._uses.is_builtin("globals")
        return False

    def _all_names(self, at: ast.AST) -> ast.expr:
        self._wants_all_names = True
        return expression("_rp_all_names()", at)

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


def show_to_inner_scopes(tree: ast.AST, variables: Set[str]) -> None:
    """Put in each inner scope's frame the variables that its strings name, as in ``lambda df: df.query("v > @low")``.

    In a module they would be among the frame's globals. A function's frame has only the outer variables that it names.
    """
    for node in list(ast.walk(tree)):
        if not isinstance(node, _FUNCTIONS):
            continue
        named = ", ".join(sorted(filter(Exposure([node]).quotes, variables)))
        if not named or any(isinstance(each, ast.Name) and each.id in ("locals", "vars") for each in ast.walk(node)):
            continue
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.body += statements(f"if False: {named}", node)
        elif isinstance(node, ast.Lambda):
            node.body = expression(f"BODY if True else ({named})", node, BODY=node.body)
        else:
            node.generators[-1].ifs.append(expression(f"True or ({named})", node))


class _FromOutside(ast.NodeTransformer):
    """In a class, ``size = size`` looks among the globals and skips the enclosing function. A lambda does not."""

    def __init__(self, names: set[str]) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._names and isinstance(node.ctx, ast.Load):
            return expression("(lambda: NAME)()", node, NAME=node)
        return node
