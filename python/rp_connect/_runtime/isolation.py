"""Guards for sub-interpreters, where some extension modules crash or hang instead of raising ImportError."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any, NoReturn

# Packages that keep Python objects in C globals, so that only one interpreter in a process can have them.
ONE_INTERPRETER = frozenset(
    {"numpy", "pandas", "pyarrow", "pydantic", "pydantic_core", "orjson", "scipy", "polars", "msgspec", "grpc"}
)
CURE = "use `mode: process`"

mode = "global"
is_fork = False
"""Whether this process is a copy that the user's code forked."""
claim: "Callable[[str], bool]" = lambda package: False  # noqa: E731
"""Asks the host whether this interpreter is the first to want a package."""


class _GuardingFinder:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in ONE_INTERPRETER or (name == "msgspec" and _msgspec_is_safe()):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader is not None:
                    spec.loader = _GuardingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _GuardingLoader:
    """Checks a package only as it is imported, since libraries also look for ones that they never use."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def create_module(self, spec: "ModuleSpec") -> "Any":
        name = spec.name
        if mode == "isolated" or name == "msgspec":
            raise ImportError(f"{name} cannot be loaded in `mode: {mode}`: {CURE}", name=name)
        if not claim(name):
            raise ImportError(
                f"{name} works in only one interpreter of a process, and another worker has it (each worker in "
                f"`mode: isolated_legacy` is an interpreter): {CURE}",
                name=name,
            )
        spec.loader = self._loader
        return self._loader.create_module(spec)


def _msgspec_is_safe() -> bool:
    return mode == "global" or (mode == "isolated_legacy" and sys.version_info >= (3, 13))


def guard(interpreter_mode: str) -> None:
    """Protect this interpreter, before its first import."""
    global mode
    mode = interpreter_mode
    if mode in ("global", "process"):
        os.register_at_fork(after_in_child=_begin_fork)
    else:
        _forbid_forks()
    if mode == "process":
        return
    if mode == "global" and "faulthandler" in sys.modules:
        # PYTHONFAULTHANDLER enabled it. It would make fatal the faults that Go recovers from.
        sys.modules["faulthandler"].disable()
    if mode == "isolated" and sys.version_info < (3, 13):
        # These corrupt memory under an own GIL. Each has a pure-Python twin that is then used.
        _hide("_datetime", "_decimal", "_zoneinfo")
    if mode == "isolated_legacy" and sys.version_info < (3, 12):
        _hide("_asyncio")  # It would show one interpreter the running loop of another.
    sys.meta_path.insert(0, _GuardingFinder())


def _hide(*modules: str) -> None:
    for name in modules:
        sys.modules[name] = None  # type: ignore[assignment]


def _begin_fork() -> None:
    global is_fork
    is_fork = True
    # Let it be stopped. It inherits handlers that leave these signals to the host.
    signal = sys.modules["_signal"]  # Always loaded, and an import is not safe so soon after a fork.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)


def end_fork(error: BaseException | None = None) -> "NoReturn":
    """End a fork that has left the user's code, as a program ends. It would else answer for the worker, or hang."""
    code = error.code if isinstance(error, SystemExit) else error
    if code is None or isinstance(code, int):
        os._exit((code or 0) & 0xFF)
    try:
        os.write(2, f"{type(error).__name__} in a forked process: {code}\n".encode(errors="backslashreplace"))
    finally:
        os._exit(1)


def _forbid_forks() -> None:
    """Once a process has a sub-interpreter, CPython crashes or hangs in the child of any fork that runs Python."""
    import _posixsubprocess

    if os.fork is _refuse_fork:
        return
    os.fork = os.forkpty = _refuse_fork
    fork_exec: Any = _posixsubprocess.fork_exec

    def fork_exec_without_python(*arguments: "Any") -> "Any":
        if any(map(callable, arguments)):  # Only `preexec_fn` can be, and its position varies.
            _refuse_fork("run `preexec_fn` in")
        return fork_exec(*arguments)

    _posixsubprocess.fork_exec = fork_exec_without_python
    if subprocess := sys.modules.get("subprocess"):
        vars(subprocess)["_fork_exec"] = fork_exec_without_python


def _refuse_fork(action: str = "fork") -> "NoReturn":
    raise RuntimeError(f"cannot {action} a process that has `isolated` or `isolated_legacy` workers: {CURE}")


def prepare_main_interpreter() -> None:
    """Run in the main interpreter before the first sub-interpreter is made."""
    _forbid_forks()
    if sys.version_info[:2] == (3, 13):
        # Their static types must belong to an interpreter that never ends.
        for name in ("datetime", "decimal", "zoneinfo"):
            __import__(name)
        # Its first import fills a table that all interpreters share, with no lock, so two at once can crash.
        from contextlib import suppress

        with suppress(ImportError):  # Python can be built without it.
            __import__("ctypes")


def explains(error: BaseException) -> bool:
    """Whether an exception is likely to be a package's own refusal of a sub-interpreter."""
    if not mode.startswith("isolated") or CURE in str(error):
        return False
    text = f"{error} {error.__cause__} {error.__context__}".lower()
    return "interpreter" in text or (isinstance(error, ImportError) and not isinstance(error, ModuleNotFoundError))
