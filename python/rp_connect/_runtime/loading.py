"""Finds the object that a `function` field names."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
import threading
from types import CodeType, ModuleType
from typing import Any

from rp_connect._runtime.errors import StartError, forget_source
from rp_connect._runtime.values import heed_moved_keys

_lock = threading.RLock()
_files: dict[str, tuple[int, ModuleType]] = {}


def add_to_path(folders: list[str]) -> None:
    """Let modules be found in the working directory and the config's folder, after the environment."""
    sys.path += [folder for folder in reversed(folders) if folder not in sys.path]
    # A module may be new since the last reload. importlib.invalidate_caches() would cost 15 ms of imports.
    sys.path_importer_cache.clear()


def load(reference: str, folders: list[str]) -> Any:
    """Return the object for ``package.module:name`` or ``path/file.py:name``."""
    home, _, name = reference.rpartition(":")
    found: Any = _load_file(home, folders) if home.endswith(".py") else importlib.import_module(home)
    with contextlib.suppress(OSError), open(getattr(found, "__file__", None) or "", "rb") as source:
        heed_moved_keys(source.read().decode(errors="replace"))
    for part in name.split("."):
        if not hasattr(found, part):
            public = ", ".join(key for key, value in vars(found).items() if callable(value) and key[0] != "_")
            raise StartError(f"function: {home} has no {name!r}; it has: {public or 'no functions'}")
        found = getattr(found, part)
    return found


def check_syntax(reference: str, folders: list[str]) -> None:
    """Compile the file of ``path/file.py:name``, if it is here. The config may be meant for another machine."""
    home = reference.rpartition(":")[0]
    if home.endswith(".py") and (path := next(filter(os.path.isfile, _places(home, folders)), None)):
        _compile_file(path)


def _places(relative: str, folders: list[str]) -> list[str]:
    return list(dict.fromkeys(os.path.abspath(os.path.join(folder, relative)) for folder in folders))


def _compile_file(path: str) -> CodeType:
    forget_source(path)
    with open(path, "rb") as source:  # Cached bytecode could miss an edit made within the same second.
        return compile(source.read(), path, "exec", dont_inherit=True)


def _load_file(relative: str, folders: list[str]) -> ModuleType:
    tried = _places(relative, folders)
    path = next(filter(os.path.isfile, tried), None)
    if path is None:
        raise StartError(f"function: there is no file {' or '.join(tried)}")
    with _lock:
        # Components share a file's module, so that they agree on its classes, until the file changes.
        modified = os.stat(path).st_mtime_ns
        if path not in _files or _files[path][0] != modified:
            _files[path] = modified, _run_file(path, again=path in _files)
        return _files[path][1]


def _run_file(path: str, *, again: bool) -> ModuleType:
    folder, filename = os.path.split(path)
    add_to_path([folder])  # For the modules beside it.
    name = filename.removesuffix(".py")
    other = None if "." in name else importlib.util.find_spec(name)
    if other is None or other.origin != path:
        name = f"_rp_file_{abs(hash(path))}"  # Its own name belongs to another module.
    elif name in sys.modules and not again:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        exec(_compile_file(path), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
