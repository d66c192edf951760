"""What a pipeline raises.

DataflowError
├── PipelineError
├── StageError
│   └── ValidationError
├── SourceError
├── SinkError
├── RetryExhaustedError
├── CircuitOpenError
├── ConfigurationError
└── BackpressureError
"""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

_FIELDS_LISTED = 50


class DataflowError(Exception):
    """The base of every pipeline exception."""

    def __init__(self, message: str = "", details: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.details = dict(details or {})


class PipelineError(DataflowError):
    """The run itself cannot go on."""


class HelperExited(PipelineError):
    """A child process died. No record is to blame, so no error strategy or retry applies."""


class ObjectReused(PipelineError):
    """Code changed an object that is on its way as a record. That one is spoilt, so no error strategy applies."""


class StageError(DataflowError):
    """A stage failed on `record`."""

    def __init__(
        self, message: str = "", stage_name: str = "", record: Any = None, details: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(message, details)
        self.stage_name = stage_name
        self.record = record


class ValidationError(StageError):
    """A record's `field` is not what was expected."""

    def __init__(
        self,
        message: str = "",
        stage_name: str = "",
        record: Any = None,
        details: Mapping[str, Any] | None = None,
        *,
        field: Any = None,
        expected: Any = None,
        got: Any = None,
    ) -> None:
        super().__init__(message, stage_name, record, details)
        self.field = field
        self.expected = expected
        self.got = got


class SourceError(DataflowError):
    """The source could not be read."""


class SinkError(DataflowError):
    """A sink could not be written."""


class RetryExhaustedError(DataflowError):
    """Every attempt failed."""

    def __init__(
        self,
        message: str = "",
        attempts: int = 0,
        last_error: BaseException | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message, details)
        self.attempts = attempts
        self.last_error = last_error


class CircuitOpenError(DataflowError):
    """A circuit breaker refused a record without trying it."""


class ConfigurationError(DataflowError):
    """A pipeline or a part was set up wrongly."""


class BackpressureError(DataflowError):
    """A stated bound was passed."""


def describe(error: BaseException, record: Any = None) -> str:
    """Return an exception as one sentence."""
    if isinstance(error, DataflowError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ") + fields_hint(error, record)


def fields_hint(error: object, record: Any) -> str:
    """Return the fields that a record has, if `error` says that one is missing."""
    missing = isinstance(error, KeyError) and isinstance(record, Mapping)
    return f" (the record has {list_fields(record)})" if missing else ""


def list_fields(fields: Iterable[Any]) -> str:
    """Return field names for a message."""
    names = [repr(field) for field in islice(fields, _FIELDS_LISTED + 1)]
    if len(names) > _FIELDS_LISTED:
        names[-1] = "..."
    return ", ".join(names) or "no fields"


def require_at_least(minimum: int, **arguments: Any) -> None:
    """Refuse arguments that are not numbers of at least `minimum`."""
    for name, value in arguments.items():
        if not isinstance(value, int | float) or not value >= minimum:
            raise ConfigurationError(f"{name} must be a number of at least {minimum}, got {value!r}")


def require_count(**arguments: Any) -> None:
    """Refuse arguments that are not positive integers."""
    for name, value in arguments.items():
        if not isinstance(value, int) or value < 1:
            raise ConfigurationError(f"{name} must be a whole number of at least 1, got {value!r}")


def require_callable(**arguments: Any) -> None:
    """Refuse arguments that cannot be called."""
    for name, value in arguments.items():
        if not callable(value):
            raise ConfigurationError(f"{name} must be callable, got a {type(value).__name__}")


def field_mapping(mapping: Any, stage: str) -> dict[Any, Any]:
    """Return a copy of a stage's mapping of fields, or refuse what is none."""
    if not isinstance(mapping, Mapping):
        raise ConfigurationError(f"{stage} needs a dict with fields as its keys, got a {type(mapping).__name__}")
    return dict(mapping)
