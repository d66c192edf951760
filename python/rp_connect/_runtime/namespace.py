"""The module in which a worker's inline code runs."""

from __future__ import annotations
import __future__

import ast
import gc
import linecache
import sys
from collections.abc import Awaitable, Iterable
from types import ModuleType
from typing import Any

from rp_connect._message import Message
from rp_connect._resources import cache, metrics
from rp_connect._root import Root
from rp_connect._runtime import substitution
from rp_connect._runtime.host import SCRIPT_LOGGER
from rp_connect._runtime.spec import Spec

MODULE_PREFIX = "__rp_script_"
_FIELDS = ("init", "connect", "script", "close")


class Namespace:
    """The names that last for one worker of one component, and the sources that tracebacks show."""

    def __init__(self, worker_id: int, spec: Spec) -> None:
        self._worker_id = worker_id
        self._spec = spec
        self._module = ModuleType(f"{MODULE_PREFIX}{worker_id}__")
        self._provided = {"args": spec.args, "Message": Message, "Root": Root, "cache": cache, "metrics": metrics}
        if any(word in getattr(spec, field) for field in _FIELDS for word in ("log", "eval", "exec", "globals")):
            import logging

            self._provided["log"] = logging.getLogger(SCRIPT_LOGGER)
        self.names = vars(self._module)
        self.names.update(self._provided)
        sys.modules[self._module.__name__] = self._module  # Where dataclasses and pydantic look up annotations.
        self.trees = {field: self._parse(field) for field in _FIELDS}
        substitution.check(self.trees, spec.unset_variables)

    def bound_names(self) -> set[str]:
        """Return the names that the code has bound so far."""
        return {name for name, value in self.names.items() if self._provided.get(name, self) is not value}

    def names_bound_by(self, field: str) -> set[str]:
        """Return the names that a field will leave bound, without running it."""
        if not self.trees[field].body:
            return set()
        import dis

        instructions = list(dis.get_instructions(self.compile(field)))
        stored = {each.argval for each in instructions if each.opname == "STORE_NAME"}
        return stored - {each.argval for each in instructions if each.opname == "DELETE_NAME"}  # As `except` does.

    def filename(self, field: str) -> str:
        return f"<{field} {self._worker_id}>"

    def _parse(self, field: str) -> ast.Module:
        source: str = getattr(self._spec, field)
        filename = self.filename(field)
        linecache.cache[filename] = (len(source), None, [f"{line}\n" for line in source.split("\n")], filename)
        return ast.parse(source, filename)

    def compile(self, field: str, statements: Iterable[ast.stmt] | None = None) -> Any:
        """Compile a field as a module that may await, or some statements in its place."""
        tree = self.trees[field]
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        for node in tree.body:
            if isinstance(node, ast.ImportFrom) and node.module == "__future__":
                flags |= __future__.annotations.compiler_flag * any(name.name == "annotations" for name in node.names)
        if statements is not None:
            tree = ast.fix_missing_locations(ast.Module(list(statements), []))
        return compile(tree, self.filename(field), "exec", flags, dont_inherit=True)

    def run(self, code: Any) -> Awaitable[None] | None:
        """Run what `compile` made. If that awaits, return its coroutine."""
        coroutine: Awaitable[None] | None = eval(code, self.names)
        return coroutine

    def release(self) -> None:
        """Drop every name, so that files and connections left open are flushed and closed as at a program's exit."""
        sys.modules.pop(self._module.__name__, None)
        for field in self.trees:
            linecache.cache.pop(self.filename(field), None)
        if "cloudpickle" in sys.modules:
            by_value = sys.modules["cloudpickle"].list_registry_pickle_by_value()
            if self._module.__name__ in by_value:
                sys.modules["cloudpickle"].unregister_pickle_by_value(self._module)
        for name in reversed(list(self.names)):
            if not name.startswith("__"):
                self.names.pop(name, None)
        gc.collect(1)
