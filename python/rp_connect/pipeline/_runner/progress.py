"""A line on the terminal that shows a long run moving."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rp_connect.pipeline._context import PipelineContext

_QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.25
_ERASE_LINE = "\x1b[K"


@contextmanager
def showing_progress(ctx: PipelineContext) -> Iterator[None]:
    """Show progress on standard error, if that is a terminal. A thread draws it, since stages may block."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    finished = threading.Event()
    thread = threading.Thread(target=_draw, args=[ctx, finished], name="pipeline-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def _draw(ctx: PipelineContext, finished: threading.Event) -> None:
    if finished.wait(_QUIET_SECONDS):
        return
    # The cursor returns to the margin, so that whatever the program prints takes the line's place.
    while not finished.is_set():
        print(f"{_ERASE_LINE}{_line(ctx)}", end="\r", file=sys.stderr, flush=True)
        finished.wait(_REFRESH_SECONDS)
    print(f"{_ERASE_LINE}{_line(ctx)}", file=sys.stderr, flush=True)


def _line(ctx: PipelineContext) -> str:
    errors = f", {ctx.error_count:,} errors" if ctx.error_count else ""
    rate = ctx.record_count / ctx.elapsed
    return f"{ctx.pipeline_name}: {ctx.record_count:,} records{errors} in {ctx.elapsed:.0f} s ({rate:,.0f}/s)"
