"""Sets up `logging` only once something imports it. It would be a fifth of the time to the first message."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


def _connect() -> None:
    __import__("rp_connect._runtime.engine_log")


class _ConnectingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _connect()


class _Watcher:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "logging" else None
        if spec and spec.origin:
            spec.loader = _ConnectingLoader(name, spec.origin)
        return spec


def install() -> None:
    spec = PathFinder.find_spec("logging")
    if "logging" not in sys.modules and spec and type(spec.loader) is SourceFileLoader:
        sys.meta_path.insert(0, _Watcher())
    else:
        _connect()
