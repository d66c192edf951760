"""Whether other code can see a script's variables, as pandas does for ``df.query("v > @this['limit']")``.

Any function can read its caller's frame, and code gets a foreign function only by an import or inside a message. So we
follow the imports, and take each package that we neither know nor can read for one that looks.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder

from rp_connect._runtime.compile_warnings import compiling_again

_READS_FRAMES = frozenset({"f_locals", "getargvalues", "capture_locals", "breakpoint", "set_trace"})
# These read frames, or can give any package's code without an import statement.
_OPEN_MODULES = frozenset({"bdb", "builtins", "cgitb", "ctypes", "gc", "importlib", "pdb", "pickle", "pydoc", "runpy"})
_OPEN_FUNCTIONS = frozenset({"__import__", "unpickle", "eval", "exec", "locals", "vars"})
_BLIND_PACKAGES = (sys.stdlib_module_names - _OPEN_MODULES) | {
    "httpx", "msgspec", "numpy", "orjson", "pydantic", "requests", "rp_connect",
}  # fmt: skip
# Methods that evaluate text among their caller's variables. A live DataFrame has them with no import.
_EVALUATORS = frozenset({"query", "eval", "evaluate", "sql", "bmat"})
# Costly to provide and common in prose, so a string names one only by `@name`, `name(` or `name[`.
_COMMON_WORDS = frozenset({"content", "error", "messages", "metadata", "unpickle"})
_MAX_SOURCE_BYTES = 1 << 16


class Exposure:
    """What some code may show to others. It belongs to ``packages``, and may pass on ``text`` as it does a string."""

    def __init__(self, trees: Iterable[ast.AST], *, packages: Iterable[str] = (), text: str = "") -> None:
        self.is_possible = False
        self._names_any = False
        self._texts = [text]
        self._imports = {package.partition(".")[0] for package in packages if package}
        self._quoted: set[str] | None = None
        for tree in trees:
            self._read(tree)

    def with_imports(self) -> Exposure:
        """Add all that the code imports, directly or not."""
        followed = set(_BLIND_PACKAGES)
        while pending := self._imports - followed:
            followed |= pending
            for package in pending:
                trees = None if package in _OPEN_MODULES else _source_of(package)
                self.is_possible |= trees is None
                for tree in trees or ():
                    self._read(tree)
        return self

    def quotes(self, name: str) -> bool:
        """Whether other code may be asked for a variable, though this code never spells it."""
        if self._names_any and name not in ("content", "unpickle"):  # They would have each live object encoded.
            return True
        if self._quoted is None:
            words = re.findall(r"(@?)(\w+)([(\[]?)", "\n".join(self._texts))
            self._quoted = {word for at, word, end in words if at or end or word not in _COMMON_WORDS}
            self._quoted.update(text for text in self._texts if self._names_any)
        return name in self._quoted

    def _read(self, tree: ast.AST) -> None:
        nodes = list(ast.walk(tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            word: str | None = None
            match node:
                case ast.Import(names=names):
                    self._imports.update(alias.name.partition(".")[0] for alias in names)
                case ast.ImportFrom(module=str(module), level=0):
                    self._imports.add(module.partition(".")[0])
                case ast.Call(func=ast.Attribute(attr=method), args=arguments) if method in _EVALUATORS:
                    self.is_possible = True
                    self._names_any |= not (arguments and isinstance(arguments[0], ast.Constant))
                case ast.Name(id=word) if word in _OPEN_FUNCTIONS:
                    # A call of `vars` or `locals` sees only its own scope, but an alias can be called anywhere.
                    self.is_possible |= node not in called or word not in ("vars", "locals")
                case ast.Constant(value=str(text)) if node not in docstrings:
                    self._texts.append(word := text)
                case ast.Name(id=word) | ast.Attribute(attr=word) | ast.alias(name=word) | ast.keyword(arg=word):
                    pass
            if word in _READS_FRAMES:
                self.is_possible = self._names_any = True


def _source_of(package: str) -> list[ast.AST] | None:
    """Return the syntax trees of a small package that is all Python. Nothing is imported."""
    spec = getattr(sys.modules.get(package), "__spec__", None) or PathFinder.find_spec(package)
    if spec is None:
        return None
    folders = spec.submodule_search_locations
    paths: Iterable[str] = [spec.origin or ""]
    if folders:
        found = (os.path.join(at, name) for folder in folders for at, _, names in os.walk(folder) for name in names)
        paths = (path for path in found if path.endswith((".py", ".so")))
    sources, size = [], 0
    try:
        for path in paths:
            size += os.path.getsize(path)
            if size > _MAX_SOURCE_BYTES or not path.endswith(".py"):
                return None
            sources.append(path)
        return list(map(_parse, sources)) or None
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


def _parse(path: str) -> ast.AST:
    with open(path, "rb") as file, compiling_again(path):
        return ast.parse(file.read(), path)
