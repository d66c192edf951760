"""What a script's text says about it: which names it needs, and so what Go must send."""

from __future__ import annotations

import ast
from collections.abc import Set
from typing import Any

from rp_connect._runtime.exposure import Exposure
from rp_connect._runtime.handler import Needs
from rp_connect._runtime.syntax import Uses, own_scope

PER_MESSAGE = frozenset({"this", "root", "meta"})

_FOR_A_MESSAGE = ("meta", "metadata", "content", "unpickle", "error")
_FOR_A_BATCH = ("meta", "metadata", "messages")
_MUTATORS = frozenset(
    {"pop", "popitem", "update", "setdefault", "clear", "append", "extend", "insert", "remove", "sort", "reverse"}
)


class Plan:
    """``lasting`` are the names of `init` and `connect`, and ``imported`` those of the imports at the script's top."""

    def __init__(
        self,
        body: list[ast.stmt],
        *,
        batch: bool,
        lasting: Set[str] = frozenset(),
        imported: Set[str] = frozenset(),
        exposure: Exposure | None = None,
    ) -> None:
        self.body = body
        self.batch = batch
        self.uses = uses = Uses(body, lasting - PER_MESSAGE, outer=imported, exposure=exposure)
        top = list(own_scope(body))
        self._returns = [node for node in top if isinstance(node, ast.Return)]
        self.is_async = any(map(_awaits, top))
        self.yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in top)
        self.runs_on_after_return = bool(self._returns) and any(getattr(node, "finalbody", None) for node in top)

        taken = (lasting | imported) - PER_MESSAGE
        offered = _FOR_A_BATCH if batch else _FOR_A_MESSAGE
        self.given = [name for name in offered if uses.needs(name) and name not in taken]
        """The names to set up for each message, besides ``this`` and ``root``."""
        self.needs = self._needs()
        self.is_plain = not (batch or self.yields or {"meta", "metadata", "error"} & set(self.given))
        """Whether the function takes one argument and returns the result. Others take and give the metadata too."""
        self.takes_this = self.is_plain and not self.needs.content
        """Whether the argument is ``this``, and not the item."""
        self.only_sets_meta = "meta" in self.given and not (batch or self.yields) and self._reads_no_meta()
        """Whether ``meta`` can start empty, and so end as the changes."""
        self.inlined = {name for name in ("content", "metadata") if name in self.given and self._only_calls(name)}
        """The functions whose calls are written out, which saves defining them for each message."""

    def _reads_no_meta(self) -> bool:
        uses, read = self.uses, self.needs.keys
        # A key that is set to what `metadata` gave must stay the engine's own value, which takes a comparison.
        return read is not None and all(
            (asked := uses.literal_key(node)) and uses.is_only_stored(asked[1]) and asked[0] not in read
            for node in uses.names["meta"]
        )

    def _only_calls(self, name: str) -> bool:
        """Whether ``name`` always means our function, in a call like ``content()`` or ``metadata("key")``."""
        uses = self.uses
        is_parameter = any(isinstance(node, ast.arg) and node.arg == name for node in uses.parents)
        if not uses.is_all_visible or is_parameter or name in uses.bound | uses.declared:
            return False
        return all(_is_simple_call(uses.parents[node], node) for node in uses.names[name])

    def _needs(self) -> Needs:
        needs, everything = Needs(), "messages" in self.given
        needs.value = everything or self.uses.is_quoted("this") or self._reads_this()
        needs.content = "content" in self.given or "unpickle" in self.given
        needs.errors = everything or "error" in self.given
        needs.keys = None if everything else self._metadata_keys()
        needs.metadata = needs.keys != []
        return needs

    def _reads_this(self) -> bool:
        return self.uses.mentions("this") and not self._assigns_this_first()

    def _assigns_this_first(self) -> bool:
        match next((statement for statement in self.body if Uses([statement]).mentions("this")), None):
            case ast.Assign(targets=[ast.Name(id="this")], value=value):
                return not Uses([ast.Expr(value)]).mentions("this")
        return False

    def _metadata_keys(self) -> list[str] | None:
        """Return the metadata keys that the script reads, or None if they could be any."""
        uses = self.uses
        if not uses.is_all_visible and (uses.needs("meta") or uses.needs("metadata")):
            return None
        keys = set()
        for node in uses.names.get("meta", ()):
            asked = uses.literal_key(node)
            if not asked:
                return None
            key, question = asked
            if not uses.is_only_stored(question):
                keys.add(key)
        for node in uses.names.get("metadata", ()) if "metadata" in self.given else ():
            match uses.parents[node]:
                case ast.Call(func=function, args=[ast.Constant(value=str(key)), *_]) if function is node:
                    keys.add(key)
                case _:
                    return None
        return sorted(keys)

    def surely_reads_value(self) -> bool:
        """Whether the script's own code takes each message for JSON, whatever else it is given for others to see."""
        uses = self.uses
        if "messages" in self.given and uses.mentions("messages"):
            return uses.reads_only_values()
        return self._reads_this()

    def may_give_result(self) -> bool:
        """Whether the script has a way to replace its message, or its batch."""
        return self.uses.mentions("root") or self.yields or any(node.value for node in self._returns)

    def changes_this_in_vain(self) -> bool:
        """Whether the script changes ``this``, and has no way to make a result of it."""
        if self.may_give_result():
            return False
        for name in self.uses.names.get("this", ()):
            node: Any = name
            while isinstance(parent := self.uses.parents[node], ast.Subscript) and parent.value is node:
                node = parent
            if isinstance(parent, ast.Attribute) and parent.attr in _MUTATORS:
                return True
            # Assigning `this` itself is how a script reads a format other than JSON, perhaps only to set `meta`.
            if not isinstance(node.ctx, ast.Load) and (node is not name or not self._assigns_this_first()):
                return True
        return False


def _is_simple_call(call: ast.AST, function: ast.Name) -> bool:
    if not isinstance(call, ast.Call) or call.func is not function or call.keywords:
        return False
    match call.args:
        case [ast.Constant(value=str())] | [ast.Constant(value=str()), _]:
            return function.id == "metadata"
    return function.id == "content" and not call.args


def _awaits(node: ast.AST) -> bool:
    return isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) or bool(getattr(node, "is_async", False))
