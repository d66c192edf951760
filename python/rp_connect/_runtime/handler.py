"""What a script or a function is to the code that runs it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rp_connect._runtime.frames import Item

Outcome = Any
"""What becomes of a message: a description for Go (see `frames`), KEEP, None to drop it, a list of descriptions to
fan it out, or the text of an error. In an output it is None, or a Rejection (see `rejections`)."""

KEEP = True
"""The outcome, or the content, of a message that stays as it is."""

UNTOUCHED: Any = type("Untouched", (), {})()
"""The result of a script that left ``root`` alone."""


class Needs:
    """What the code can read of a message. Go sends nothing else."""

    def __init__(self) -> None:
        self.value = False
        self.content = False
        self.metadata = False
        self.keys: list[str] | None = None
        self.errors = False


class Handler:
    """The user's code, ready to run.

    ``step(item, metadata, error)`` gives a message's outcome, or raises; for async code it gives an awaitable of that.
    Under ``batch: true`` it is given the three values of a batch, and its outcome is the whole reply.

    Code that takes one value and gives one result also offers the pieces of its step, for a tighter loop:
    ``call(decode(content))``, with ``adapt(item)`` in place of ``decode`` for a structured item or if that raises.
    With no ``decode``, ``call`` takes the item.
    """

    step: Callable[[Any, Any, Any], Any]
    pieces: tuple[Callable[[bytes], Any] | None, Callable[[Item], Any], Callable[[Any], Any]] | None = None

    def __init__(self) -> None:
        self.needs = Needs()
        self.reads_flag = False
        """Whether the code is sure to look at a message's error flag."""
        self.may_give_result = True
        self.may_read_bytes = False
        """Whether the code may do without the values that it is given, as by reading a Message's `content`."""
        self.connect: Callable[[], Any] | None = None
        self.close: Callable[[], Any] | None = None
