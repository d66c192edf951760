"""An Avro schema, parsed once, and what the codecs need to know of it."""

import json
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import fastavro.schema
from fastavro.repository import AbstractSchemaRepository

from rp_connect.rabbit._errors import UnknownSchemaError, describe
from rp_connect.rabbit._registry import SchemaRegistry, Version

Node = Any
"""A part of a parsed schema: the name of a type, a list for a union, or a dict."""


class Schema:
    """Equal texts give the same object, so it serves as a key for whatever is compiled from it."""

    def __init__(self, definition: Any) -> None:
        self.definition = definition
        self.named: dict[str, Node] = {}
        self.parsed: Node = fastavro.parse_schema(definition, self.named)

    @cached_property
    def fingerprint(self) -> bytes:
        """CRC-64-AVRO, little-endian."""
        canonical = fastavro.schema.to_parsing_canonical_form(self.definition)
        return bytes.fromhex(fastavro.schema.fingerprint(canonical, "CRC-64-AVRO"))

    @cached_property
    def has_logical_types(self) -> bool:
        return any(isinstance(node, dict) and "logicalType" in node for node in self.nodes())

    def resolve(self, node: Node) -> tuple[str, Any]:
        """Return a node's kind (`int`, `record`, `union`...) and its definition, following a name."""
        if isinstance(node, list):
            return "union", node
        kind = node if isinstance(node, str) else node["type"]
        if kind in self.named:
            return self.resolve(self.named[kind])
        return "record" if kind == "error" else kind, node if isinstance(node, dict) else {}

    def label(self, branch: Node) -> str:
        """Return the name by which a union knows a branch."""
        kind, definition = self.resolve(branch)
        return definition["name"] if kind in ("record", "enum", "fixed") else kind

    def nodes(self) -> Iterator[Node]:
        """Yield every node as it is written, without following names."""
        pending = [self.parsed]
        while pending:
            yield (node := pending.pop())
            if isinstance(node, list):
                pending += node
            elif isinstance(node, dict):
                pending += [node[key] for key in ("items", "values") if key in node]
                pending += [field["type"] for field in node.get("fields", ())]


def fetch(registry: SchemaRegistry, subject: str, version: Version) -> tuple[Schema, str]:
    """Return a registered schema, and the number of its version."""
    reply = registry.get_schema(subject, version)
    references = tuple(_references(registry, reply)) if reply.get("references") else ()
    try:
        if (kind := reply.get("schemaType") or "AVRO") != "AVRO":
            raise ValueError(f"it is {kind}")
        return parse(reply["schema"], references), str(reply["version"])
    except Exception as error:  # fastavro's errors have no common base.
        where = f"version {reply['version']} of subject {subject!r}"
        raise UnknownSchemaError(f"{where} is not an Avro schema: {describe(error)}") from error


@lru_cache(maxsize=1024)
def parse(text: str | bytes, references: tuple[tuple[str, str], ...] = ()) -> Schema:
    """Parse a schema, given the name and text of each that it refers to."""
    if not references:
        return Schema(json.loads(text))
    repository = _Texts({"": text, **dict(references)})
    return Schema(fastavro.schema.load_schema("", repo=repository, _write_hint=False))


def _references(registry: SchemaRegistry, reply: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for reference in reply.get("references") or ():
        referred = registry.get_schema(reference["subject"], reference["version"])
        yield reference["name"], referred["schema"]
        yield from _references(registry, referred)


class _Texts(AbstractSchemaRepository):
    def __init__(self, texts: dict[str, str | bytes]) -> None:
        self._texts = texts

    def load(self, name: str) -> Any:
        return json.loads(self._texts[name])
