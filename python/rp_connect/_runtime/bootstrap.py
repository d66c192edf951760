"""The first code of each interpreter and child process: it makes ``rp_connect`` import from the binary's own copy.

It is run as text, before the package can be imported.
"""

import sys
from _imp import _fix_co_filename  # type: ignore[attr-defined]
from _pickle import loads
from importlib.machinery import ModuleSpec, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any


class EmbeddedPackage:
    """A finder and loader for sources by path, like ``rp_connect/_root.py``."""

    def __init__(self, sources: dict[str, bytes], installed: str) -> None:
        self._sources = sources
        self._installed = installed

    def _path(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        return next((path for path in (f"{stem}.py", f"{stem}/__init__.py") if path in self._sources), None)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        found = self._path(name)
        if found is None:
            return None
        return ModuleSpec(name, self, origin=found, is_package=found.endswith("/__init__.py"))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        path = self._path(module.__name__) or ""
        exec(self._code(module.__name__, path), module.__dict__)

    def _code(self, name: str, path: str) -> "CodeType":
        """Compile a source. If the wheel that holds this binary has the same one, its cached bytecode saves that."""
        source, filename = self._sources[path], f"<embedded>/{path}"
        twin = SourceFileLoader(name, f"{self._installed}/{path}")
        try:
            if self._installed and twin.get_data(twin.path) == source and (code := twin.get_code(name)):
                _fix_co_filename(code, filename)
                return code
        except OSError:
            pass
        return compile(source, filename, "exec", dont_inherit=True)

    def get_source(self, name: str) -> str:
        return self._sources[self._path(name) or ""].decode()


def start(frame: bytes, host_function: "Any" = None) -> "Any":
    """Set up this interpreter, and return its function from a request's frame to the reply's."""
    sources, settings = loads(frame)
    for name in [name for name in sys.modules if name.partition(".")[0] == "rp_connect"]:
        del sys.modules[name]  # A .pth file or sitecustomize imported the installed copy.
    sys.meta_path.insert(0, EmbeddedPackage(sources, settings["installed"]))

    from rp_connect._runtime import isolation

    isolation.guard(settings["mode"])  # Before anything imports a module that would crash here.

    from rp_connect._runtime import server

    return server.start(settings, host_function)


if __name__ == "__main__":
    import os

    del sys.path[0 : not sys.flags.safe_path]  # The working directory comes after the environment, as when embedded.
    with open(5, "rb") as pipe:
        start(pipe.read())
    os._exit(0)
