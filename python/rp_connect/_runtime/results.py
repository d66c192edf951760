"""From what the user's code gives to what becomes of the message."""

from __future__ import annotations

from collections.abc import Iterator, KeysView, Mapping, ValuesView
from functools import cached_property
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from rp_connect._message import Message, from_batch, pristine_item
from rp_connect._runtime import serializers
from rp_connect._runtime.conversions import TABLES, classify, convert
from rp_connect._runtime.frames import NULL, Item, typed, typed_metadata
from rp_connect._runtime.handler import KEEP, UNTOUCHED, Outcome
from rp_connect._runtime.spec import Spec

_COLUMNS = frozenset({"numpy.ndarray", "pandas.Series", "pyarrow.Array", "pyarrow.ChunkedArray"})
_SERIES = (list, tuple, set, frozenset, range, Iterator, KeysView, ValuesView)
_ABSENT = object()


def metadata_changes(before: dict[str, Any], after: Any) -> dict[str, Any]:
    """Return the keys to set, and as None those to remove. A list or a dict may have changed in place."""
    if type(after) is not dict and not isinstance(after, Mapping):
        raise TypeError(f"meta must be a dict, not {type(after).__name__}")
    changes = {}
    for key, value in after.items():
        if before.get(key, _ABSENT) is not value or type(value) is dict or type(value) is list:
            changes[key] = value
    for key in before:
        if key not in after:
            changes[key] = None
    return typed_metadata(changes) if changes else changes


def _kept_nulls(message: Message, before: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes that keep a Message's None from removing a key that came null, as a Kafka header can."""
    return {key: NULL for key, value in message.metadata.items() if value is None and before.get(key, NULL) is None}


class Arrivals:
    """The Messages of a batch, and what each came with."""

    def __init__(self, items: list[Item], metadata: Any, errors: Any) -> None:
        self._items, self._metadata, self._errors = items, metadata, errors
        self.messages = from_batch(items, [each.copy() for each in metadata], errors) if items else []
        self._indexes = {id(message): index for index, message in enumerate(self.messages)}

    @cached_property
    def _keys(self) -> set[str]:
        return set().union(*self._metadata)

    @cached_property
    def _nulls(self) -> dict[str, None]:
        return {key: None for each in self._metadata if None in each.values() for key in each if each[key] is None}

    def of(self, message: Message) -> tuple[Item, dict[str, Any], str | None]:
        """Return the item, the metadata and the error that one of the Messages came with."""
        index = self._indexes[id(message)]
        return self._items[index], self._metadata[index], self._errors[index] if self._errors else None

    def completed(self, row: Any, outcome: Outcome) -> Outcome:
        """Add to a row's outcome its nulls, and the batch's keys that it lacks, so that Go takes none for lost."""
        if outcome is None or not self.messages or not isinstance(row, Message):
            return outcome
        index = self._indexes.get(id(row))
        removed = {} if index is None else dict.fromkeys(self._keys - row.metadata.keys())
        nulls = self._nulls and _kept_nulls(row, self._nulls if index is None else self._metadata[index])
        if not removed and not nulls:
            return outcome
        content, changes, *error = outcome if type(outcome) is tuple and len(outcome) > 1 else (outcome, {})
        return content, removed | changes | nulls, *error


class Results:
    """Makes the outcomes of a processor, or the messages of an input."""

    def __init__(self, spec: Spec) -> None:
        self.serialize = serializers.BY_NAME[spec.serializer]

    def outcome(self, result: Any, changes: dict[str, Any] | None = None, before: Any = None) -> Outcome:
        """Return the outcome for one result, with changes to the metadata that its message had `before`."""
        if result is None:
            return None
        if type(result) is dict:
            content: Any = self.serialize(result)
        elif result is UNTOUCHED:
            content = KEEP
        elif isinstance(result, Message):
            content = self._content_of(result)
            changes = changes | typed_metadata(result.metadata) if changes else typed_metadata(result.metadata)
            if before and None in changes.values():
                changes |= _kept_nulls(result, before)
            if content is not None and result.error:
                return content, changes, str(result.error)
        elif type(result) is GeneratorType:
            outcomes = [self.outcome(each, changes, before) for each in result]
            return list(flattened(outcomes))
        else:
            content = self.serialize(result)
        return (content, changes) if changes and content is not None else content

    def outcome_of_same(self, message: Message, item: Item, metadata: dict[str, Any], error: str | None) -> Outcome:
        """Return the outcome for a Message that came in with this item, metadata and error, and was handed back."""
        content = KEEP if pristine_item(message) is item else self._content_of(message)
        changes = metadata_changes(metadata, message.metadata)
        if message.error and message.error != error and content is not None:
            return content, changes, str(message.error)
        return (content, changes) if changes and content is not None else content

    def _content_of(self, message: Message) -> Any:
        item = pristine_item(message)
        if type(item) is bytes:
            return item
        value = message.value
        if value is None:
            return None
        return (typed(value),) if item is not None and self.serialize is serializers.as_json else self.serialize(value)

    def rows(self, result: Any, changes: dict[str, Any] | None, arrivals: Arrivals) -> list[Outcome]:
        """Return the new messages for the result of a whole batch."""
        kind = classify(type(result))[0]
        if kind in TABLES or kind in _COLUMNS:
            result = convert(result)
        if not isinstance(result, _SERIES):
            result = [result]
        if arrivals.messages:
            return list(flattened([arrivals.completed(row, self.outcome(row, changes)) for row in result]))
        return list(flattened([self.outcome(row, changes) for row in result]))

    def outcome_of_rows(self, rows: list[Outcome], arrivals: Arrivals) -> Outcome:
        """Return the outcome of a whole batch that became these rows."""
        return (rows,)


class NoResults(Results):
    """An output's results are ignored. It can only reject a Message that it was given, by setting its ``error``."""

    def outcome(self, result: Any, changes: dict[str, Any] | None = None, before: Any = None) -> Outcome:
        if type(result) is GeneratorType:
            for _ in result:
                pass
        elif type(result) is CoroutineType or type(result) is AsyncGeneratorType:
            raise TypeError(f"the code gave back {result.__qualname__}() without running it: `await` it")
        return None

    def outcome_of_same(self, message: Message, item: Item, metadata: dict[str, Any], error: str | None) -> Outcome:
        # By identity, since the code may set the very text that the message came with.
        if message.error is None or message.error is error:
            return None
        return "refused", str(message.error) or "the code set the message's `error`"

    def rows(self, result: Any, changes: dict[str, Any] | None, arrivals: Arrivals) -> list[Outcome]:
        self.outcome(result)
        return []

    def outcome_of_rows(self, rows: list[Outcome], arrivals: Arrivals) -> Outcome:
        for message in arrivals.messages:
            if message.error is not None:
                return [self.outcome_of_same(each, *arrivals.of(each)) for each in arrivals.messages]
        return ([],)


def flattened(outcomes: list[Outcome]) -> Iterator[Outcome]:
    """Yield the messages of some outcomes."""
    for outcome in outcomes:
        if type(outcome) is list:
            yield from outcome
        elif outcome is not None:
            yield outcome
