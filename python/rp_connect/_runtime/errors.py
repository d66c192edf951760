"""An exception as a message's error text, and as a traceback in the log."""

from __future__ import annotations

import linecache
import os
import sys
import time
from functools import lru_cache
from types import TracebackType
from typing import TYPE_CHECKING, Literal

from rp_connect._runtime import isolation
from rp_connect._runtime.host import Host
from rp_connect._runtime.redaction import redact

if TYPE_CHECKING:
    from traceback import FrameSummary

_MAX_TEXT = 2000
_BURST = 10
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_SLIPS = (AttributeError, TypeError, NameError)
_NAME_HINTS = {
    "null": "write None",
    "true": "write True",
    "false": "write False",
    "deleted": "write `root = None` to drop a message",
} | dict.fromkeys(
    ("this", "root", "meta", "metadata", "content", "error", "unpickle", "messages"),
    "`init`, `close` and modules see no message, so pass it in; under `batch`, `messages` replaces `content()`",
)


class StartError(Exception):
    """A component cannot start. The text is all that the user needs."""


def _is_runtime(filename: str) -> bool:
    return filename.startswith(("<embedded>/rp_connect/_", "<frozen importlib"))


@lru_cache(maxsize=1024)
def _owner(filename: str) -> Literal["user", "package", "other"]:
    if "/site-packages/" in filename or "/dist-packages/" in filename:
        return "package"
    if filename.startswith((_STANDARD_LIBRARY, "<embedded>", "<frozen", "<string>")):
        return "other"
    # Cython's frames have relative names, and generated code has names of its own.
    return "user" if filename.startswith(("/", "<script ", "<init ", "<connect ", "<close ")) else "package"


def forget_source(path: str) -> None:
    """Have errors quote a file as it is now."""
    linecache.checkcache(path)
    _place.cache_clear()


@lru_cache(maxsize=256)  # When every message fails, it is mostly on the same few lines.
def _place(filename: str, line: int) -> str:
    # Inline code has names like "<script 7>", the number keeping components apart.
    name = filename[1:].partition(" ")[0] if filename.startswith("<") and " " in filename else filename
    source = redact(linecache.getline(filename, line)).strip()[:200]
    return f" ({name} line {line}: {source})" if source else f" ({name} line {line})"


def _users_line(step: TracebackType | None) -> tuple[str, int] | None:
    """Return the deepest line of the user's own code, or else the first of an installed function."""
    found = None
    while step is not None:
        filename = step.tb_frame.f_code.co_filename
        if (owner := _owner(filename)) == "user" or (owner == "package" and found is None):
            found = filename, step.tb_lineno or 1
        step = step.tb_next
    return found


def _hint_for_slip(error: BaseException, text: str) -> str | None:
    if isinstance(error, AttributeError) and text.startswith("'dict' object has no attribute '"):
        name = text.split("'")[3]
        return f'this, meta and args are plain dicts: write ["{name}"], not .{name}'
    if isinstance(error, TypeError) and text.startswith("Object of type Root"):
        return "root.to_dict() gives plain dicts"
    if isinstance(error, UnboundLocalError):
        return "a script's variables start afresh for each message: give a lasting one its first value in `init`"
    if isinstance(error, NameError):
        return _NAME_HINTS.get(error.name or "")
    if text.startswith(("'function' object is not subscriptable", "'function' object has no attribute")):
        return 'content() and metadata("key") are functions'
    if text.startswith("'dict' object is not callable"):
        return 'meta is a dict: write meta["key"], or metadata("key")'
    return None


def _hint(error: BaseException, text: str) -> str | None:
    if isinstance(error, _SLIPS) and (hint := _hint_for_slip(error, text)):
        return hint
    if isolation.explains(error):
        return f"a package may not support `mode: {isolation.mode}`: {isolation.CURE}"
    if isinstance(error, ModuleNotFoundError):
        return f"this is {sys.executable}: install the package there, or set `exe`"
    return None


def describe(error: BaseException) -> str:
    """Return text like ``ZeroDivisionError: division by zero (script line 3: root.x = 1 / n)``."""
    if isinstance(error, StartError):
        return str(error)
    place = ""
    try:
        line = _users_line(error.__traceback__)
        said: object = error
        if line is None and isinstance(error, SyntaxError) and error.filename and error.lineno:
            line, said = (error.filename, error.lineno), error.msg  # The user's code does not compile.
        place = _place(*line) if line else ""
        text = redact(str(said))
        hint = _hint(error, text)
    except BaseException:
        text, hint = "<its text could not be made>", None
    if len(text) > _MAX_TEXT:
        text = text[:_MAX_TEXT] + "..."
    name = type(error).__name__
    text = (f"{name}: {text}" if text else name) + place + (f"; hint: {hint}" if hint else "")
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()  # A lone surrogate is not UTF-8.


def _users_frames(stack: list[FrameSummary]) -> list[FrameSummary]:
    frames: list[FrameSummary] = []
    for frame in stack:
        if frames and frame.name in ("<script>", "_rp_body") and frames[-1].name == "<script>":
            frame.name = frames.pop().name  # A script's function only handed over to another form of itself.
        if not _is_runtime(frame.filename):
            frames.append(frame)
    return frames


def format_traceback(error: BaseException) -> str:
    """Return a traceback without the runtime's frames."""
    try:
        import traceback  # Slow to import, and most runs never need it.

        report = traceback.TracebackException.from_exception(error, limit=-100)
        unvisited = [report]
        while unvisited:
            part = unvisited.pop()
            part.stack[:] = _users_frames(part.stack)
            unvisited += [more for more in (part.__cause__, part.__context__, *(part.exceptions or ())) if more]
        return redact("".join(report.format())).rstrip()[-20 * _MAX_TEXT :]
    except BaseException:
        return describe(error)


class Reporter:
    """Logs a worker's exceptions: a burst at first, and then one a second."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._allowance = float(_BURST)
        self._checked = time.monotonic()
        self._unlogged = 0

    def __call__(self, error: BaseException) -> str:
        """Log an exception, and return its text."""
        if isolation.is_fork:
            isolation.end_fork(error)
        text = describe(error)
        now = time.monotonic()
        self._allowance = min(_BURST, self._allowance + now - self._checked)
        self._checked = now
        if self._allowance < 1:
            self._unlogged += 1
        else:
            self._allowance -= 1
            self.summarise()
            self.always(error)
        return text

    def always(self, error: BaseException) -> str:
        """Log an exception whatever the rate, and return its text."""
        if isolation.is_fork:
            isolation.end_fork(error)
        text, trace = describe(error), format_traceback(error)
        self._host.log("error", text if text.startswith(trace) else f"{text}\n{trace}")
        return text

    def summarise(self) -> None:
        if self._unlogged:
            self._host.log("error", f"{self._unlogged} more exceptions were not logged")
            self._unlogged = 0
