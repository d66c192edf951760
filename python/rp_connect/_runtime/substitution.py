"""Guards for what the engine's ``${NAME}`` substitution does to inline code before we see it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from rp_connect._runtime.errors import StartError

# What is left of ${price:.2f} or ${price:>10,.2f}: a format with no field around it.
_STRAY_FORMAT = re.compile(r"(?<![\w%:{.,<>^+#-])[<>^]?\+?\d*,?\.\d+[fFeEgG](?![\w}])")


def check(trees: dict[str, ast.Module], unset: dict[str, list[str]]) -> None:
    """Refuse code in which ``f"${price:.2f}"`` has silently become ``f".2f"``."""
    variables = {"this", "root", "meta", "args"} | {name for tree in trees.values() for name in _variables(tree)}
    suspects = {name: defaults for name, defaults in unset.items() if name.partition(".")[0] in variables}
    for field, tree in trees.items():
        for line, text in _templates(tree):
            for name, defaults in suspects.items():
                if not defaults or any(default in text for default in defaults):
                    raise StartError(_cure(field, line, name))
            # Configs posted to the streams API are substituted without telling us the names.
            if stray := _STRAY_FORMAT.search(text):
                raise StartError(_cure(field, line, f"name:{stray[0]}"))


def _cure(field: str, line: int, name: str) -> str:
    return (
        f"{field} line {line}: the engine took ${{{name}}} in an f-string for an environment variable, and replaced it "
        f"before Python saw it. For a dollar sign and then a field, double the braces: ${{{{{name}}}}}"
    )


def _variables(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.arg | ast.keyword) and node.arg:
            yield node.arg
        elif isinstance(node, ast.alias):
            yield node.asname or node.name


def _templates(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Yield the line and the literal text of each f-string, and of each string whose `format` is called."""
    formats = {id(node.format_spec) for node in ast.walk(tree) if isinstance(node, ast.FormattedValue)}
    for node in ast.walk(tree):
        match node:
            case ast.JoinedStr(values=parts) if id(node) not in formats:
                yield node.lineno, "".join(str(p.value) if isinstance(p, ast.Constant) else "{}" for p in parts)
            case ast.Attribute(value=ast.Constant(value=str(text)), attr="format"):
                yield node.lineno, text
