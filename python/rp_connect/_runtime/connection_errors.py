"""Decides by `reconnect_on` whether an exception means that an output has lost its connection."""

from __future__ import annotations

import errno
import socket
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

# The SQLSTATE classes for a bad value, a broken constraint and a value past a limit of the server's.
_FAULTS_OF_THE_ROW = ("22", "23", "54")
_UNREACHABLE = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH)
_OUTAGE_STATUSES = (408, 429, 502, 503, 504)


class ConnectionErrors:
    """The classes that `reconnect_on` names, each as ``Name`` or as ``package.Name``."""

    def __init__(self, names: list[str]) -> None:
        self._bare = {name for name in names if "." not in name}
        self._qualified = [name.rpartition(".") for name in names if "." in name]
        # When every message fails, it is mostly with the same few classes.
        self._naming: Callable[[type], str | None] = lru_cache(maxsize=64)(self._find_naming)

    def include(self, error: BaseException) -> bool:
        naming = self._naming(type(error))
        if naming is None:
            return "ConnectionError" in self._bare and _reports_outage(error)
        return naming == "qualified" or not _has_other_cause(error)

    def _find_naming(self, raised: type) -> Literal["qualified", "bare"] | None:
        """Return the way in which a class or one of its bases is named, if it is."""
        for package, _, name in self._qualified:
            if any(cls.__name__ == name and _is_from(cls, package) for cls in raised.__mro__):
                return "qualified"
        return "bare" if any(cls.__name__ in self._bare for cls in raised.__mro__) else None


def _is_from(cls: type, package: str) -> bool:
    return f"{cls.__module__}.".startswith(f"{package}.")


def _reports_outage(error: BaseException, depth: int = 8) -> bool:
    """Whether an exception says that a server is unavailable, as those of urllib and httpx do under other names."""
    if isinstance(error, TimeoutError | socket.gaierror) or getattr(error, "errno", None) in _UNREACHABLE:
        return True
    if type(error).__module__ == "builtins":  # Code that raises ValueError in an `except` means to blame the row.
        return isinstance(error, ConnectionError)
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    cause = error.__cause__ or error.__context__
    return status in _OUTAGE_STATUSES or (cause is not None and depth > 0 and _reports_outage(cause, depth - 1))


def _has_other_cause(error: BaseException) -> bool:
    """Whether an exception is known to have another cause than the connection, whatever its class is called."""
    from_driver = getattr(error, "orig", None) or error  # SQLAlchemy wraps it in a class of the same name.
    # Drivers raise OperationalError for some bad rows, such as one too long for its index. No retry could store it.
    state = getattr(from_driver, "sqlstate", None) or getattr(from_driver, "pgcode", None)
    if isinstance(state, str) and state.startswith(_FAULTS_OF_THE_ROW):
        return True
    # SQLite has no connection to lose. Its OperationalError is for a missing table, say.
    return any(_is_from(cls, "sqlite3") for cls in type(from_driver).__mro__)
