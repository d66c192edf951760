"""Guards for sub-interpreters, where some extension modules crash or hang instead of raising ImportError."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Packages that keep Python objects in C globals, so that only one interpreter in a process can have them.
ONE_INTERPRETER = frozenset(
    {"numpy", "pandas", "pyarrow", "pydantic", "pydantic_core", "orjson", "scipy", "polars", "msgspec", "grpc"}
)
CURE = "use `mode: process`"

mode = "global"
claim: "Callable[[str], bool]" = lambda package: False  # noqa: E731
"""Asks the host whether this interpreter is the first to want a package."""


class _Guard:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name not in ONE_INTERPRETER or (name == "msgspec" and _msgspec_is_safe()):
            return
        if mode == "isolated" or name == "msgspec":
            raise ImportError(f"{name} cannot be loaded in `mode: {mode}`: {CURE}", name=name)
        if not claim(name):
            raise ImportError(
                f"{name} works in only one interpreter of a process, and another worker has it (each worker in "
                f"`mode: isolated_legacy` is an interpreter): {CURE}",
                name=name,
            )


def _msgspec_is_safe() -> bool:
    return mode == "global" or (mode == "isolated_legacy" and sys.version_info >= (3, 13))


def guard(interpreter_mode: str) -> None:
    """Protect this interpreter, before its first import."""
    global mode
    mode = interpreter_mode
    if mode == "isolated" and sys.version_info < (3, 13):
        # These corrupt memory under an own GIL. Each has a pure-Python twin that is then used.
        for name in ("_datetime", "_decimal", "_zoneinfo"):
            sys.modules[name] = None  # type: ignore[assignment]
    if mode == "isolated_legacy" and sys.version_info < (3, 12):
        sys.modules["_asyncio"] = None  # type: ignore[assignment]  # It would show one interpreter the running loop of another.
    if mode != "process":
        sys.meta_path.insert(0, _Guard())


def prepare_main_interpreter() -> None:
    """Run in the main interpreter before the first sub-interpreter is made."""
    if sys.version_info[:2] == (3, 13):
        # Their static types must belong to an interpreter that never ends.
        for name in ("datetime", "decimal", "zoneinfo"):
            __import__(name)


def explains(error: BaseException) -> bool:
    """Whether an exception is likely to be a package's own refusal of a sub-interpreter."""
    if not mode.startswith("isolated") or CURE in str(error):
        return False
    text = f"{error} {error.__cause__} {error.__context__}".lower()
    return "interpreter" in text or (isinstance(error, ImportError) and not isinstance(error, ModuleNotFoundError))
