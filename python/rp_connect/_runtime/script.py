"""A `script`, compiled to a function of one message.

The function sets up only the names that the script mentions. For ``root.id = this["id"]`` it is, in effect::

    def script(this):
        root = fresh = {}
        root["id"] = this["id"]
        return UNTOUCHED if root is fresh and not root else root
"""

from __future__ import annotations

import ast
import builtins
import copy
from typing import Any

from rp_connect._runtime import root_paths
from rp_connect._runtime.handler import Needs
from rp_connect._runtime.namespace import Namespace
from rp_connect._runtime.scoping import AsModule
from rp_connect._runtime.syntax import SCOPES, Uses, expression, own_scope, statements

PER_MESSAGE = frozenset({"this", "root", "meta"})
_MUTATORS = frozenset(
    {"pop", "popitem", "update", "setdefault", "clear", "append", "extend", "insert", "remove", "sort"}
)

# Each name that a script may mention, and the code that sets it up. `init` can take any but the first three for itself.
_FOR_A_MESSAGE = {
    "meta": "meta = _rp_metadata.copy()",
    "content": "def content(): return _rp_item if _rp_type(_rp_item) is _rp_bytes else _rp_content_of(_rp_item)",
    "unpickle": "def unpickle(): return _rp_unpickle(_rp_content_of(_rp_item))",
    "metadata": "def metadata(key=None, default=None):"
    " return _rp_metadata.copy() if key is None else _rp_metadata.get(key, default)",
    "error": "def error(): return _rp_error",
}
_FOR_A_BATCH = {
    "meta": _FOR_A_MESSAGE["meta"],
    "metadata": _FOR_A_MESSAGE["metadata"],
    "messages": "messages = _rp_messages",
}


class Script:
    """What a script's text says about it. `define` then makes its function, once `init` has run."""

    def __init__(self, namespace: Namespace, *, batch: bool) -> None:
        self._namespace = namespace
        self._batch = batch
        body = namespace.trees["script"].body
        leading = 0
        while leading < len(body) and _is_import_or_docstring(body[leading]):
            leading += 1
        self.imports = namespace.compile("script", body[:leading])
        self._body = body[leading:]
        top = list(own_scope(self._body))
        self.is_async = any(_awaits(node) for node in top)
        self.yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in top)
        # `finally` runs after a `return` has worked out its value, so then the result is read outside.
        self._wraps_body = any(isinstance(node, ast.Return) for node in top) and any(
            getattr(node, "finalbody", None) for node in top
        )
        self.plan(set())
        self._compile(checked=False)  # Finds the syntax errors that parsing alone does not.

    def plan(self, lasting: set[str]) -> None:
        """Work out what the script reads, given the names that `init` bound."""
        self.uses = uses = Uses(self._body, lasting - PER_MESSAGE)
        offered = _FOR_A_BATCH if self._batch else _FOR_A_MESSAGE
        self._setup = {name: code for name, code in offered.items() if uses.mentions(name) and name not in uses.lasting}
        self.needs = needs = Needs()
        needs.value = (uses.mentions("this") and not self._assigns_this_first()) or "messages" in self._setup
        needs.content = "content" in self._setup or "unpickle" in self._setup
        needs.errors = "error" in self._setup or "messages" in self._setup
        needs.keys = None if "messages" in self._setup else self._metadata_keys()
        needs.metadata = needs.keys != []
        self.is_plain = not (self._batch or self.yields or self._setup.keys() & {"meta", "metadata", "error"})
        """Whether the function takes one argument and returns the result. Others take and give the metadata too."""
        self.takes_this = self.is_plain and not needs.content
        """Whether the argument is ``this``, and not the item."""
        self.wants_messages = "messages" in self._setup

    def _assigns_this_first(self) -> bool:
        for statement in self._body:
            if Uses([statement]).mentions("this"):
                match statement:
                    case ast.Assign(targets=[ast.Name(id="this")], value=value):
                        return not Uses([ast.Expr(value)]).mentions("this")
                break
        return False

    def _metadata_keys(self) -> list[str] | None:
        """Return the metadata keys that the script reads, or None if they could be any."""
        if self.uses.reflects:
            return None
        keys = set()
        for node in self.uses.names.get("meta", ()):
            asked = self.uses.literal_key(node)
            if not asked:
                return None
            key, question = asked
            stores = isinstance(getattr(question, "ctx", None), ast.Store)
            if not stores or isinstance(self.uses.parents[question], ast.AugAssign):
                keys.add(key)
            elif any(isinstance(other, ast.Del) for other in own_scope(self._body)):
                keys.add(key)  # Deleting a key that was just set must remove the incoming one too.
        for node in self.uses.names.get("metadata", ()) if "metadata" in self._setup else ():
            match self.uses.parents[node]:
                case ast.Call(func=function, args=[ast.Constant(value=str(key)), *_]) if function is node:
                    keys.add(key)
                case _:
                    return None
        return sorted(keys)

    def changes_this_in_vain(self) -> bool:
        """Whether the script changes ``this``, and has no way to make a result of it."""
        returns = any(isinstance(node, ast.Return) and node.value for node in own_scope(self._body))
        if self.uses.mentions("root") or self.yields or returns:
            return False
        for name in self.uses.names.get("this", ()):
            node: Any = name
            while isinstance(parent := self.uses.parents[node], ast.Subscript) and parent.value is node:
                node = parent
            if not isinstance(node.ctx, ast.Load) or (isinstance(parent, ast.Attribute) and parent.attr in _MUTATORS):
                return True
        return False

    def define(self) -> Any:
        """Define the function in the namespace, which must have the helpers that it names, and return it."""
        names = self._namespace.names
        names["_rp_outer"] = vars(builtins) | names
        for checked, name in ((True, "_rp_checked"), (False, "_rp_script")):
            self._namespace.run(self._compile(checked=checked))
            names[name] = names.pop("<script>")
        return names["_rp_script"]

    def _compile(self, *, checked: bool) -> Any:
        """Compile the function. A ``checked`` one is for a message that is not JSON: it fails when `this` is read."""
        uses = self.uses
        body = ast.Module(copy.deepcopy(self._body), [])
        if checked:
            body = _CheckedThis().visit(body)
        result = self._result()
        for rewrite in (AsModule(uses.lasting), root_paths.RootPaths(uses), _Exits(result, self._wraps_body, self)):
            body = rewrite.visit(body)

        define, wait = ("async def", "await ") if self.is_async else ("def", "")
        parameters = "this" if self.takes_this else "_rp_item"
        if not self.is_plain:
            parameters += ", _rp_metadata, " + ("_rp_messages" if self._batch else "_rp_error")
        lasting = sorted(uses.lasting & uses.bound)
        declare_lasting = f"global {', '.join(lasting)}" if lasting else "pass"

        lines = []
        if self.needs.value and not self.takes_this:
            lines.append("this = _rp_load(_rp_item)")
        if self.needs.value and not checked:
            lines.append(f"if _rp_type(this) is _rp_Unreadable: return {wait}_rp_checked({parameters})")
        lines.append("root = _rp_fresh = " + ("{}" if root_paths.only_written(uses) else "_rp_Root()"))
        lines += self._setup.values()
        if self.yields:
            lines.append("_rp_emitted = []")
        # In a module, `sum = sum(x)` reads the builtin. A variable that is only declared `global` needs a home too.
        own = (uses.bound | uses.declared) - uses.lasting - PER_MESSAGE - self._setup.keys()
        outer = self._namespace.names.get("_rp_outer", ())
        lines += [f"{name} = _rp_outer[{name!r}]" for name in sorted(own) if name in outer]
        lines += [f"if False: {name} = None" for name in sorted(uses.declared - uses.lasting)]

        code = statements(declare_lasting) + body.body
        if self._wraps_body:
            shared = {"root", *self._setup, *(name for name in own if name in outer or name in uses.declared)}
            shared |= {"this"} if self.needs.value or self.takes_this else set()
            inner, call = statements(f"{define} _rp_body(): nonlocal {', '.join(sorted(shared))}\n{wait}_rp_body()")
            inner.body += code  # type: ignore[attr-defined]
            code = [inner, call]
        (function,) = statements(f"{define} script({parameters}): pass")
        assert isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        function.name = "<script>"
        function.body = statements("\n".join(lines)) + code + statements(f"return {result}")
        return self._namespace.compile("script", [function])

    def _result(self) -> str:
        untouched = "not root" if root_paths.only_written(self.uses) else "_rp_is_untouched(root)"
        root = f"_rp_UNTOUCHED if root is _rp_fresh and {untouched} else root"
        return root if self.is_plain else f"{root}, {self.meta}, {'_rp_emitted' if self.yields else 'None'}"

    @property
    def meta(self) -> str:
        """An expression for the metadata as it now stands."""
        return "meta" if "meta" in self._setup else "_rp_metadata"


def _is_import_or_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )


def _awaits(node: ast.AST) -> bool:
    return isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) or bool(getattr(node, "is_async", False))


class _CheckedThis(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id == "this" and isinstance(node.ctx, ast.Load):
            return expression("_rp_readable(THIS)", node, THIS=node)
        return node


class _Exits(ast.NodeTransformer):
    """Rewrites the script's own `return` and `yield`. Emitting is a call, so a script is never a generator."""

    def __init__(self, result: str, wraps_body: bool, script: Script) -> None:
        self._return = "return" if wraps_body else f"return {result}"
        self._emit = f"_rp_emit(_rp_emitted, VALUE, _rp_metadata, {script.meta})"

    def generic_visit(self, node: ast.AST) -> ast.AST:
        return node if isinstance(node, SCOPES) else super().generic_visit(node)

    def visit_Return(self, node: ast.Return) -> Any:
        self.generic_visit(node)
        if node.value is None or (isinstance(node.value, ast.Constant) and node.value.value is None):
            return statements(self._return, node)
        return statements(f"root = VALUE\n{self._return}", node, VALUE=node.value)

    def visit_Yield(self, node: ast.Yield) -> ast.AST:
        self.generic_visit(node)
        return expression(self._emit, node, VALUE=node.value or ast.Constant(None))

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        self.generic_visit(node)
        each = self._emit.replace("VALUE", "_rp_each")
        return expression(f"[{each} for _rp_each in VALUE] and None", node, VALUE=node.value)
