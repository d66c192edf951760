"""What the parts of a run share."""

import logging
import time
from collections.abc import Mapping
from typing import Any


class Stopwatch:
    """Measures the time from `start` to `finish`, or to now."""

    def __init__(self) -> None:
        self._started: float | None = None
        self._finished: float | None = None

    def start(self) -> None:
        """Start the clock."""
        self._started, self._finished = time.perf_counter(), None

    def finish(self) -> None:
        """Stop the clock."""
        self._finished = time.perf_counter()

    @property
    def elapsed(self) -> float:
        """The seconds on the clock; 0 before the start."""
        if self._started is None:
            return 0.0
        return (self._finished or time.perf_counter()) - self._started


class PipelineContext(Stopwatch):
    """Settings, state and counts, given to every part and returned by the run."""

    def __init__(self, pipeline_name: str, config: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.pipeline_name = pipeline_name
        self.config = dict(config or {})
        self.state: dict[str, Any] = {}
        self.logger = logging.getLogger(f"rp_connect.pipeline.{pipeline_name}")
        self.record_count = 0
        """The records that reached the sinks."""
        self.error_count = 0
        """The records that were skipped or became dead letters."""

    def get_config(self, key: str, default: Any = None) -> Any:
        """Return a setting."""
        return self.config.get(key, default)

    def get_state(self, key: str, default: Any = None) -> Any:
        """Return what `set_state` stored."""
        return self.state.get(key, default)

    def set_state(self, key: str, value: Any) -> None:
        """Store a value for other parts, or for the caller."""
        self.state[key] = value

    def increment_count(self, n: int = 1) -> None:
        """Add to `record_count`."""
        self.record_count += n

    def __repr__(self) -> str:
        return (
            f"<PipelineContext {self.pipeline_name!r}: {self.record_count:,} records, "
            f"{self.error_count:,} errors, {self.elapsed:.2f} s>"
        )
