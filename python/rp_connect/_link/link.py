"""Opening components in a child engine."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from rp_connect._link.child import GRACE, Child, logger
from rp_connect._link.components import Input, Output, Processor
from rp_connect._link.errors import ConfigError

Config = Mapping[str, Any]

CONNECT_TIMEOUT = 20.0


class Link:
    """Starts a child engine, which ends on `close` or with this process, however that ends.

    Ctrl-C does not reach the child, so the program can still flush and acknowledge.

    Every component takes `resources`, its own `cache_resources`, `rate_limit_resources` and so on, as at the top of a
    YAML config. A bad config raises `ConfigError`. Inputs and outputs are returned once connected, and raise
    `ConnectError` after `connect_timeout` seconds; with `None` they are returned at once, and keep trying. An input
    raises it from `read` if its first read keeps failing for that long, and at once for a missing or damaged file.
    """

    def __init__(self, *, low_latency: bool = False) -> None:
        """`low_latency` suits a caller that waits for each write: the child keeps to one core until one is large."""
        self._child = Child(low_latency)

    @property
    def pid(self) -> int:
        """The child's process id."""
        return self._child.pid

    @property
    def ended(self) -> bool:
        """Whether the child is out of reach: closed, dead, or left behind by a fork."""
        return self._child.ended

    def input(
        self,
        config: Config,
        *,
        resources: Config | None = None,
        metadata: bool | Sequence[str] = True,
        connect_timeout: float | None = CONNECT_TIMEOUT,
    ) -> Input:
        """Open an input. `metadata` is all, none or the named keys; less is faster."""
        return Input(self._child, self._open("input", config, resources, metadata, connect_timeout))

    def processor(
        self,
        config: Config | Sequence[Config],
        *,
        resources: Config | None = None,
        metadata: bool | Sequence[str] = True,
        typed: bool = False,
    ) -> Processor:
        """Open a processor, or a list of them as a chain. `metadata` is as for `input`, and `typed` as for `output`."""
        chain = [config] if isinstance(config, Mapping) else config
        return Processor(self._child, self._open("processors", chain, resources, metadata, None), typed)

    def pipeline(self, path: str | os.PathLike[str]) -> Processor:
        """Open the `pipeline` of a YAML config file as a chain, with the file's resources."""
        return Processor(self._child, self._open("processors", None, None, True, None, os.path.abspath(path)), False)

    def output(
        self,
        config: Config,
        *,
        resources: Config | None = None,
        typed: bool = False,
        connect_timeout: float | None = CONNECT_TIMEOUT,
    ) -> Output:
        """Open an output.

        Values other than `bytes` and `str` are sent as JSON. If `typed`, all but `bytes` are sent as the engine's
        structured values, where `bytes`, `datetime`, `Decimal` and NaN stay what they are: Avro wants this.
        """
        return Output(self._child, self._open("output", config, resources, False, connect_timeout), typed)

    def close(self, grace: float = GRACE) -> None:
        """Close every component that is still open, as its own `close` would, and wait for the child to end."""
        self._child.close(grace)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        self.close(0 if kind is KeyboardInterrupt else GRACE)

    def _open(
        self,
        kind: str,
        config: object,
        resources: Config | None,
        metadata: bool | Sequence[str],
        connect_timeout: float | None,
        file: str = "",
    ) -> int:
        try:
            options = json.dumps(
                {
                    "kind": kind,
                    "config": config,
                    "resources": resources or {},
                    "file": file,
                    "all_metadata": metadata is True,
                    "metadata_keys": [] if isinstance(metadata, bool) else list(metadata),
                    "connect_timeout": connect_timeout or 0,
                    "debug": logger.isEnabledFor(logging.DEBUG),
                },
                default=_plain,
                allow_nan=False,
                ensure_ascii=False,
            )
        except (TypeError, ValueError) as error:
            raise ConfigError(f"a config holds only what JSON can: {error}") from None
        handle: int = self._child.call("open", 0, options).result()
        return handle


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"got a {type(value).__name__}")
