"""A registered schema, with its references and its rules."""

from functools import lru_cache
from typing import Any

from rp_connect._avro.schema import Schema, parse
from rp_connect.rabbit._errors import RuleError, UnknownSchemaError, describe
from rp_connect.rabbit._registry import SchemaRegistry, Version

_MAX_REFERENCES = 10_000
_MAX_MIGRATIONS = 1000

# For each thing that is done with a schema, the kinds and the modes of the rules that apply to it.
_RULES = {
    "read": (("domainRules", "encodingRules"), ("READ", "WRITEREAD", None)),
    "write": (("domainRules", "encodingRules"), ("WRITE", "WRITEREAD", None)),
    "upgrade": (("migrationRules",), ("UPGRADE", "UPDOWN", None)),
    "downgrade": (("migrationRules",), ("DOWNGRADE", "UPDOWN", None)),
}


def fetch(registry: SchemaRegistry, subject: str, version: Version, action: str) -> tuple[Schema, str]:
    """Return a registered schema to `read` or `write` with, and the number of its version."""
    reply = registry.get_schema(subject, version)
    if reply.get("ruleSet"):
        _refuse_rules(reply, subject, action)
    references = tuple(_references(registry, reply, subject, set())) if reply.get("references") else ()
    try:
        if (kind := reply.get("schemaType") or "AVRO") != "AVRO":
            raise ValueError(f"it is {kind}")
        return parse(reply["schema"], references), str(reply["version"])
    except (ValueError, RecursionError) as error:
        where = f"version {reply['version']} of subject {subject!r}"
        raise UnknownSchemaError(f"{where} is not an Avro schema: {describe(error)}") from error


@lru_cache(maxsize=1024)
def refuse_migrations(registry: SchemaRegistry, subject: str, written: int, wanted: int) -> None:
    """Raise `RuleError` if a rule says how to get from one version to another."""
    last = max(written, wanted)
    # Imported versions can be numbered far apart, and each costs a request.
    for version in range(max(min(written, wanted), last - _MAX_MIGRATIONS) + 1, last + 1):
        try:
            reply = registry.get_past_schema(subject, version)
        except UnknownSchemaError:
            continue  # It was deleted for good.
        _refuse_rules(reply, subject, "upgrade" if written < wanted else "downgrade")


def _refuse_rules(reply: dict[str, Any], subject: str, action: str) -> None:
    """Refuse a rule that Confluent's serialisers would run. Skipping one could write a secret in clear."""
    rules, (kinds, modes) = reply.get("ruleSet") or {}, _RULES[action]
    if rules.get("enableAt") not in (None, "ALL", "CLIENT"):
        return
    for kind in kinds:
        for rule in rules.get(kind) or ():
            if not rule.get("disabled") and rule.get("mode") in modes:
                raise RuleError(
                    f"version {reply['version']} of subject {subject!r} has the rule {rule.get('name')!r} "
                    f"of type {rule.get('type')}, and rules are not supported"
                )


def _references(registry: SchemaRegistry, reply: dict[str, Any], subject: str, seen: set[tuple[str, int]]) -> list[str]:
    """Return the text of each schema that `reply` needs, after those that it needs in turn."""
    texts = []
    context = _context(reply.get("subject") or "") or _context(subject)
    for reference in reply.get("references") or ():
        name = reference["subject"] if _context(reference["subject"]) else context + reference["subject"]
        if (name, reference["version"]) in seen:
            continue
        seen.add((name, reference["version"]))
        if len(seen) > _MAX_REFERENCES:
            raise UnknownSchemaError(f"a schema has more than {_MAX_REFERENCES:,} references")
        referred = registry.get_past_schema(name, reference["version"])
        texts += [*_references(registry, referred, name, seen), referred["schema"]]
    return texts


def _context(subject: str) -> str:
    """Return the `:.name:` that starts a qualified subject, and otherwise nothing."""
    return f":{subject.split(':')[1]}:" if subject.startswith(":.") else ""
