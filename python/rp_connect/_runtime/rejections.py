"""The outcome of a message that an output did not write. The Go half is internal/worker/rejection.go."""

from __future__ import annotations

from typing import Literal

from rp_connect._runtime.handler import Outcome

Kind = Literal["raised", "refused", "aborted", "disconnected", "not_tried", "broken_stdout"]
"""Why the message was not written. The Go half describes each kind."""

Rejection = tuple[Kind, str]
"""The kind, and the text of the error."""

NOT_TRIED: Rejection = ("not_tried", "")


def is_failure(outcome: Outcome) -> bool:
    """Whether the outcome of a call on a whole batch is an error's text or a Rejection, and not its results."""
    return type(outcome) is str or (type(outcome) is tuple and type(outcome[0]) is str)


def with_rest_not_tried(outcomes: list[Outcome], size: int) -> list[Outcome]:
    """Complete the outcomes of a frame of ``size`` messages that was given up part-way."""
    return outcomes + [NOT_TRIED] * (size - len(outcomes))
