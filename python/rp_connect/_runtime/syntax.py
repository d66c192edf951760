"""Small helpers for reading and writing syntax trees."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rp_connect._runtime.exposure import Exposure

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)

# Code that names one of these can reach any variable without naming it.
_REFLECTION = frozenset({"eval", "exec", "globals", "locals", "vars", "_getframe", "currentframe"})


def own_scope(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield every node that is not inside a function or a class."""
    for node in statements:
        yield node
        if not isinstance(node, SCOPES):
            yield from own_scope(ast.iter_child_nodes(node))


class Uses:
    """Where each name of some code is mentioned, and what surrounds each node."""

    def __init__(
        self,
        statements: list[ast.stmt],
        lasting: Iterable[str] = (),
        *,
        outer: Iterable[str] = (),
        exposure: Exposure | None = None,
    ) -> None:
        """``outer`` are other names that are bound around the code."""
        self._shadowed = set(outer)
        self.exposure = exposure if exposure and exposure.is_possible else None
        """What other code may see of the variables, or None if it can see nothing."""
        self.lasting = set(lasting)
        """Names that outlive a message."""
        self.parents: dict[ast.AST, ast.AST] = {}
        self.names: dict[str, list[ast.Name]] = {}
        self.bound: set[str] = set()
        """Names that are assigned, defined or imported, in any scope."""
        self.declared: set[str] = set()
        """Names in `global` and `nonlocal` statements."""
        self.reflects = False
        for node in ast.walk(ast.Module(statements, [])):
            for child in ast.iter_child_nodes(node):
                self.parents[child] = node
            match node:
                case ast.Name(id=name, ctx=context):
                    self.names.setdefault(name, []).append(node)
                    self.reflects |= name in _REFLECTION
                    if not isinstance(context, ast.Load):
                        self.bound.add(name)
                case ast.Attribute(attr=name):
                    self.reflects |= name in _REFLECTION
                case ast.Global(names=names) | ast.Nonlocal(names=names):
                    self.declared.update(names)
                case ast.arg(arg=name):
                    self._shadowed.add(name)
                case ast.alias(name=name, asname=other):
                    self.bound.add(other or name.partition(".")[0])
                case _ if isinstance(bound := getattr(node, "name", None) or getattr(node, "rest", None), str):
                    self.bound.add(bound)

    def reads_only_values(self) -> bool:
        """Whether the code reads some object's `value`, and never a `content`, as it might of a Message."""
        read = {
            node.attr for node in self.parents if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
        }
        return "value" in read and "content" not in read

    @property
    def is_all_visible(self) -> bool:
        """Whether the code does nothing to its variables but what its syntax shows."""
        return not (self.reflects or self.exposure)

    def mentions(self, name: str) -> bool:
        """Whether the code itself may use a name."""
        return self.reflects or name in self.names

    def needs(self, name: str) -> bool:
        """Whether the code, or some that it calls, may use a name."""
        return self.mentions(name) or self.is_quoted(name)

    def is_quoted(self, name: str) -> bool:
        """Whether other code may be asked for a name."""
        return self.exposure is not None and self.exposure.quotes(name)

    def is_builtin(self, name: str) -> bool:
        return name not in self.bound and name not in self.lasting and name not in self._shadowed

    def is_only_stored(self, node: ast.AST) -> bool:
        """Whether ``node`` is assigned to without being read."""
        return isinstance(getattr(node, "ctx", None), ast.Store) and not isinstance(self.parents[node], ast.AugAssign)

    def literal_key(self, node: ast.AST) -> tuple[str, ast.AST] | None:
        """If ``node`` is only asked about one literal key, return the key and the expression that asks."""
        parent = self.parents[node]
        match parent:
            case ast.Subscript(slice=ast.Constant(value=str(key))) if parent.value is node:
                return key, parent
            case ast.Compare(left=ast.Constant(value=str(key)), ops=[ast.In() | ast.NotIn()]):
                return key, parent
            case ast.Attribute(attr="get"):
                call = self.parents[parent]
                match call:
                    case ast.Call(args=[ast.Constant(value=str(key)), *_]) if call.func is parent:
                        return key, call
        return None


def statements(template: str, at: ast.AST | None = None, **parts: ast.expr) -> list[ast.stmt]:
    """Parse generated code, putting ``parts`` in place of the names in capitals. It takes the position of ``at``."""

    class Fill(ast.NodeTransformer):
        def visit(self, node: Any) -> Any:
            if isinstance(node, ast.Name) and node.id in parts:
                return parts[node.id]
            for position in node._attributes:
                setattr(node, position, getattr(at, position, 1 if position.endswith("lineno") else 0))
            return self.generic_visit(node)

    body: list[ast.stmt] = Fill().visit(ast.parse(template)).body
    return body


def expression(template: str, at: ast.AST | None = None, **parts: ast.expr) -> ast.expr:
    """As `statements`, for one expression."""
    (statement,) = statements(template, at, **parts)
    assert isinstance(statement, ast.Expr)
    return statement.value
