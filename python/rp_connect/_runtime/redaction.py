"""Keeps what the engine substituted for ``${NAME}`` out of errors and logs, since it may be secret."""

from __future__ import annotations

import re

_SECRET_NAME = r"(?i)pass|pwd|secret|token|key|auth|cred|(?<![a-z])(pw|pin)(?![a-z])"
_SHORT = 4


def redact(text: str, variables: dict[str, str], *, is_code: bool = False) -> str:
    """Put ``${NAME}`` back in place of its value.

    A short value is often part of an ordinary word, so it is hidden only where it stands alone. A very short one is
    more likely a count than a secret, and would garble line numbers, so there the name decides.
    """
    names, patterns = {}, {}
    for name, value in variables.items():
        is_secret = bool(re.search(_SECRET_NAME, name))
        if is_secret or len(value) >= _SHORT:
            anywhere = len(value) >= (_SHORT if is_secret or is_code else 2 * _SHORT)
            for form in (value, value.replace("\n", "\\n"), repr(value)[1:-1]):
                names[form] = name
                patterns[form] = re.escape(form) if anywhere else rf"(?<![^\W_]){re.escape(form)}(?![^\W_])"
    if not names:
        return text
    longest_first = "|".join(patterns[form] for form in sorted(names, key=len, reverse=True))
    return re.sub(longest_first, lambda found: f"${{{names[found[0]]}}}", text)
