"""Hides secrets in text that does not pass through the engine's log. Go's `internal/secrets` says which, and how."""

from __future__ import annotations

import re

_secrets: list[tuple[str, str, str]] = []


def add(secrets: list[list[str]]) -> None:
    """Take ``[anchor, pattern, replacement]`` for each secret. Only text that has the anchor can match."""
    global _secrets
    if secrets:
        merged = {pattern: (anchor, pattern, shown) for anchor, pattern, shown in (*_secrets, *secrets)}
        _secrets = sorted(merged.values(), key=lambda secret: -len(secret[1]))  # A long one may contain a short one.


def redact(text: str) -> str:
    for anchor, pattern, shown in _secrets:
        if anchor in text:
            text = re.sub(pattern, shown, text, flags=re.ASCII)
    return text


def redact_bytes(text: bytes) -> bytes:
    return redact(text.decode(errors="surrogateescape")).encode(errors="surrogateescape") if _secrets else text
