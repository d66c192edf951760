"""Go's requests that concern a whole interpreter, and no one worker."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import sys
from collections.abc import Callable
from typing import Any

from rp_connect._runtime import errors, host, isolation, stdio
from rp_connect._runtime.frames import live_objects
from rp_connect._runtime.values import encode_json


def release(handles: list[int]) -> None:
    """Forget live objects that no message refers to."""
    for handle in handles:
        live_objects.pop(handle, None)


def render(handle: int) -> tuple[bytes, str]:
    """Return a live object as JSON, for a component that reads its bytes, or else its repr and the reason."""
    value = live_objects[handle]
    try:
        return encode_json(value), ""
    except Exception as error:
        fault = errors.describe(error)
        text = f"a live object's bytes were read, and they are only its repr: {fault}"
        (host.find() or host.Host(0)).log("error", text)
    import re

    try:
        return encode_json(re.sub(r" at 0x[0-9a-f]+", "", repr(value))), fault
    except Exception:
        return encode_json(f"<{type(value).__name__} object>"), fault


def finish() -> None:
    """Do what Python's own exit would for the user's data. We never finalise it, as that can crash or hang."""
    # Python does this first. `multiprocessing` would else wait at exit for workers that nobody has told to stop.
    if pools := sys.modules.get("concurrent.futures.process"):
        pools._python_exit()
    atexit._run_exitfuncs()
    files = [each for each in gc.get_objects() if io.IOBase in type(each).__mro__ or type(each).__module__ == "_io"]
    # A wrapper, like text or gzip, must be closed before the file beneath it.
    for file in sorted(files, key=lambda file: (not isinstance(file, io.TextIOBase), type(file).__module__ == "_io")):
        with contextlib.suppress(Exception):
            if file.writable() and file.fileno() > 2:
                file.close()
    stdio.flush()


OPERATIONS: dict[str, Callable[..., Any]] = {
    "prepare": isolation.prepare_main_interpreter,
    "release": release,
    "render": render,
    "finish": finish,
}
