"""A `script`, compiled to a function of one message.

The function sets up only the names that the script mentions. For ``root.id = this["id"]`` it is, in effect::

    def script(this):
        root = fresh = {}
        root["id"] = this["id"]
        return UNTOUCHED if root is fresh and not root else root

The generated code calls helpers whose names start with ``_rp_``, which `script_handler` supplies.
"""

from __future__ import annotations

import ast
import builtins
import copy
from collections.abc import Container
from typing import Any

from rp_connect._runtime import root_paths
from rp_connect._runtime.compile_warnings import compiling_again
from rp_connect._runtime.exposure import Exposure
from rp_connect._runtime.namespace import Namespace
from rp_connect._runtime.scoping import AsModule, show_to_inner_scopes
from rp_connect._runtime.script_plan import PER_MESSAGE, Plan
from rp_connect._runtime.syntax import SCOPES, Uses, expression, statements

_CONTENT = "_rp_item if _rp_type(_rp_item) is _rp_bytes else _rp_content_of(_rp_item)"
_SETUP = {
    "meta": "meta = _rp_metadata.copy()",
    "metadata": "def metadata(key=None, default=None):"
    " return _rp_metadata.copy() if key is None else _rp_metadata.get(key, default)",
    "content": f"def content(): return {_CONTENT}",
    "unpickle": "def unpickle(): return _rp_unpickle(_rp_content_of(_rp_item))",
    "error": "def error(): return _rp_error",
    "messages": "messages = _rp_messages.copy()",
}


class Script:
    """A script whose syntax is sound. Once `init` has run, `define` makes its function."""

    def __init__(self, namespace: Namespace, *, batch: bool) -> None:
        self._namespace = namespace
        body = namespace.trees["script"].body
        leading = next((i for i, node in enumerate(body) if not _is_import_or_docstring(node)), len(body))
        self._imports = namespace.compile("script", body[:leading])
        self.plan = Plan(body[leading:], batch=batch)
        # Compiling finds the syntax errors that parsing alone does not.
        namespace.compile("script", [_Function(self.plan, outer=()).build(checked=False)])

    def run_imports(self) -> None:
        """Run the imports at the top, and plan again, now that the names around the script are known."""
        namespace = self._namespace
        lasting = namespace.bound_names() | namespace.names_bound_by("connect")  # It has yet to run.
        lasting |= Uses(namespace.trees["init"].body + namespace.trees["connect"].body).declared
        namespace.run(self._imports)
        imported = namespace.bound_names() - lasting
        trees = [namespace.trees[field] for field in ("init", "connect", "script")]
        exposure = Exposure(trees, text=str(namespace.names.get("args"))).with_imports()
        self.plan = Plan(self.plan.body, batch=self.plan.batch, lasting=lasting, imported=imported, exposure=exposure)

    def define(self) -> Any:
        """Define the function in the namespace, which must have the helpers, and return it."""
        names = self._namespace.names
        names["_rp_outer"] = outer = vars(builtins) | names
        for checked, name in ((True, "_rp_checked"), (False, "_rp_script")):
            function = _Function(self.plan, outer).build(checked=checked)
            with compiling_again(self._namespace.filename("script")):
                self._namespace.run(self._namespace.compile("script", [function]))
            names[name] = names.pop(function.name)
        return names["_rp_script"]


def _is_import_or_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )


class _Function:
    """Writes a script's function. ``outer`` has the names that exist around it: builtins, imports and so on."""

    def __init__(self, plan: Plan, outer: Container[str]) -> None:
        self._plan = plan
        self._uses = uses = plan.uses
        self._def, self._await = ("async def", "await ") if plan.is_async else ("def", "")
        self._root_is_dict = root_paths.only_written(uses)
        self._meta = "meta" if "meta" in plan.given else "_rp_metadata"
        self._defined = [name for name in plan.given if name not in plan.inlined]
        self._parameters = "this" if plan.takes_this else "_rp_item"
        if not plan.is_plain:
            self._parameters += ", _rp_metadata, " + ("_rp_messages" if plan.batch else "_rp_error")
        self._own = (uses.bound | uses.declared) - uses.lasting - PER_MESSAGE - set(plan.given)
        self._shadowing = sorted(name for name in self._own if name in outer)

    def build(self, *, checked: bool) -> Any:
        """Return the `def`. A ``checked`` one is for a message that is not JSON: it fails when ``this`` is read."""
        (function,) = statements(f"{self._def} script({self._parameters}): pass")
        assert isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        function.name = "<script>"
        function.body = statements("\n".join(self._prologue(checked=checked)))
        function.body += self._body(checked=checked)
        function.body += statements(f"return {self._result()}")
        return function

    def _prologue(self, *, checked: bool) -> list[str]:
        plan, lines = self._plan, []
        if plan.needs.value and not plan.takes_this:
            lines.append("this = _rp_load(_rp_item)")
        if plan.needs.value and not checked:
            lines.append(f"if _rp_type(this) is _rp_Unreadable: return {self._await}_rp_checked({self._parameters})")
        lines.append("root = _rp_fresh = " + ("{}" if self._root_is_dict else "_rp_Root()"))
        setup = _SETUP | {"meta": "meta = {}"} if plan.only_sets_meta else _SETUP
        lines += [setup[name] for name in self._defined]
        if {"meta", "metadata"} <= set(plan.given) and not plan.only_sets_meta:
            lines.append("_rp_copy_containers(meta)")  # Else a change to a list in one would show in the other.
        if plan.yields:
            lines.append("_rp_emitted = []")
        # In a module, `sum = sum(x)` reads the builtin. A variable that is only declared `global` needs a home too.
        lines += [f"{name} = _rp_outer[{name!r}]" for name in self._shadowing]
        return lines + [f"if False: {name} = None" for name in sorted(self._uses.declared - self._uses.lasting)]

    def _body(self, *, checked: bool) -> list[ast.stmt]:
        plan, uses = self._plan, self._uses
        tree = ast.Module(copy.deepcopy(plan.body), [])
        variables = self._own | PER_MESSAGE | set(plan.given)
        if uses.exposure:
            show_to_inner_scopes(tree, variables)
        if checked:
            _CheckedThis().visit(tree)
        if plan.inlined:
            _InlinedCalls(plan).visit(tree)
        as_module = AsModule(uses)
        leave = "return" if plan.runs_on_after_return else f"return {self._result()}"
        for rewrite in (as_module, root_paths.RootPaths(uses), _Exits(leave, self._meta)):
            rewrite.visit(tree)
        body = as_module.declarations(variables) + tree.body
        return self._as_inner_function(body) if plan.runs_on_after_return else body

    def _as_inner_function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """A `finally` runs after `return` has worked out its value, so then the result must be read outside."""
        shared = {"root", *self._defined, *self._shadowing, *(self._uses.declared - self._uses.lasting)}
        if self._plan.needs.value or self._plan.takes_this:
            shared.add("this")
        inner, call = statements(f"{self._def} _rp_body(): nonlocal {', '.join(shared)}\n{self._await}_rp_body()")
        assert isinstance(inner, ast.FunctionDef | ast.AsyncFunctionDef)
        inner.body += body
        return [inner, call]

    def _result(self) -> str:
        untouched = "not root" if self._root_is_dict else "_rp_is_untouched(root)"
        root = f"_rp_UNTOUCHED if root is _rp_fresh and {untouched} else root"
        if self._plan.is_plain:
            return root
        return f"{root}, {self._meta}, {'_rp_emitted' if self._plan.yields else 'None'}"


class _CheckedThis(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id == "this" and isinstance(node.ctx, ast.Load):
            return expression("_rp_readable(THIS)", node, THIS=node)
        return node


class _InlinedCalls(ast.NodeTransformer):
    def __init__(self, plan: Plan) -> None:
        self._names = plan.inlined
        self._content = _CONTENT if plan.needs.value else "_rp_item"  # Only a value is ever sent as other than bytes.

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.func, ast.Name) or node.func.id not in self._names:
            return node
        if node.func.id == "content":
            return expression(self._content, node)
        node.func = expression("_rp_metadata.get", node.func)
        return node


class _Exits(ast.NodeTransformer):
    """Rewrites the script's own `return` and `yield`. Emitting is a call, so a script is never a generator."""

    def __init__(self, leave: str, meta: str) -> None:
        self._leave = leave
        self._emit = f"_rp_emit(_rp_emitted, VALUE, _rp_metadata, {meta})"

    def generic_visit(self, node: ast.AST) -> ast.AST:
        return node if isinstance(node, SCOPES) else super().generic_visit(node)

    def visit_Return(self, node: ast.Return) -> Any:
        self.generic_visit(node)
        if node.value is None:
            return statements(self._leave, node)
        return statements(f"root = VALUE\n{self._leave}", node, VALUE=node.value)

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        self.generic_visit(node)
        return expression(self._emit, node, VALUE=node.value or ast.Constant(None))

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        self.generic_visit(node)
        each = self._emit.replace("VALUE", "_rp_each")
        return expression(f"[{each} for _rp_each in VALUE] and None", node, VALUE=node.value)
