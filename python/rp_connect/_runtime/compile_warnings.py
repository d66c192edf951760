"""Keeps a file's warnings from being shown again each time that we compile it."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def compiling_again(filename: str) -> Iterator[None]:
    """Silence the warnings that a file's first compilation gave. `catch_warnings` would race with other workers."""
    filters: Any = warnings.filters
    entry = ("ignore", None, Warning, re.compile(re.escape(filename.removesuffix(".py"))), 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        if entry in filters:
            filters.remove(entry)
