"""A component's config, as Go sends it."""

from __future__ import annotations

from typing import Any


class Spec:
    kind: str
    """``input``, ``processor`` or ``output``."""
    script: str
    function: str
    init: str
    connect: str
    close: str
    reconnect_on: list[str]
    args: dict[str, Any]
    name: str
    serializer: str
    batch: bool
    batch_size: int
    concurrency: int
    timeout: float
    """Seconds, or 0 for none."""
    folders: list[str]
    """The config's folders, then the working directory."""
    unset_variables: dict[str, list[str]]
    """Each ``${NAME}`` in the config that had no value, with its defaults if those are known."""
    secrets: list[list[str]]
    """What to hide in errors and on standard error: see `redaction`."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.__dict__.update(fields)
