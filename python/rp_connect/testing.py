"""Run processors on the real engine from a test: a list goes in, and a list comes out.

Each call has an engine of its own, so nothing is left over from an earlier one. A message that fails comes back with
its `error` set. The engine's log, tracebacks included, goes to the logger `rp_connect.engine`.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rp_connect._link import ConfigError, Link, LinkError
from rp_connect._message import Message

__all__ = ["ConfigError", "LinkError", "run_config", "run_processor"]


def run_processor(
    config: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    messages: Iterable[Any],
    *,
    resources: Mapping[str, Any] | None = None,
) -> list[Message]:
    """Run `messages`, as one batch, through a processor such as `{"python": {"script": ...}}`, or a list of them.

    A `python` processor's fields may stand alone: `{"script": ...}`. Each message is a `Message`, `bytes`, a `str`, or
    a value to send as JSON. `resources` holds `cache_resources` and the like. A bad config raises `ConfigError`.
    """
    if isinstance(config, Mapping) and config.keys() & {"script", "function"}:
        config = {"python": config}
    with Link() as link:
        return link.processor(config, resources=resources).process(messages)


def run_config(path: str | os.PathLike[str], messages: Iterable[Any]) -> list[Message]:
    """Run `messages`, as one batch, through the `pipeline` of a config file, with its resources.

    Environment variables are substituted, and modules are found beside the file. Its input and output are not started.
    """
    with Link() as link:
        return link.pipeline(path).process(messages)
