"""Runs a compiled `script` on messages."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rp_connect._message import Message, from_batch
from rp_connect._root import is_untouched
from rp_connect._runtime import projection, root_paths, values
from rp_connect._runtime.frames import Item, content_of, loads, value_of
from rp_connect._runtime.handler import UNTOUCHED, Handler, Outcome
from rp_connect._runtime.namespace import Namespace
from rp_connect._runtime.results import Results, flattened, metadata_changes
from rp_connect._runtime.script import Script


class Unreadable:
    """Stands for ``this`` when the message is not JSON."""

    __slots__ = ("reason",)

    def __init__(self, reason: str) -> None:
        self.reason = reason


def _readable(this: Any) -> Any:
    if type(this) is Unreadable:
        raise ValueError(this.reason)
    return this


def _this(item: Item) -> Any:
    try:
        return value_of(item)
    except (ValueError, RecursionError) as error:
        return Unreadable(str(error))


def _these(items: list[Item]) -> Any:
    these = [_this(item) for item in items]
    for index, this in enumerate(these):
        if type(this) is Unreadable:
            return Unreadable(f"at index {index} of the batch, {this.reason}")
    return these


def _same(item: Item) -> Item:
    return item


def agreed_metadata(metadata: list[dict[str, Any]] | None) -> dict[str, Any]:
    """Return the keys on which a whole batch agrees."""
    first, *others = metadata or [{}]
    return {key: value for key, value in first.items() if all(key in m and m[key] == value for m in others)}


class ScriptHandler(Handler):
    def __init__(self, script: Script, namespace: Namespace, results: Results, *, batch: bool) -> None:
        super().__init__()
        self.needs = script.needs
        self._results = results
        self._decode = projection.decoder_for(script.uses, "this") if not batch else values.fast_decode
        namespace.names.update(
            root_paths.HELPERS,
            _rp_bytes=bytes,
            _rp_content_of=content_of,
            _rp_emit=self._emit,
            _rp_import_all=lambda statement: exec(statement, namespace.names),
            _rp_is_untouched=is_untouched,
            _rp_load=_these if batch else self._load,
            _rp_readable=_readable,
            _rp_unpickle=loads,
            _rp_Unreadable=Unreadable,
            _rp_UNTOUCHED=UNTOUCHED,
        )
        function = script.define()
        self._wants_messages = script.wants_messages
        reads_this = script.takes_this and self.needs.value
        if script.is_plain:
            load = self._load if reads_this else _same
            self.pieces = (self._decode, _this, function) if reads_this else (bytes, _same, function)
            self._assemble(script, lambda item, *_: function(load(item)), lambda result, *_: results.outcome(result))
        elif batch:
            self._assemble_batch(script, function)
        else:
            self._assemble(script, function, self._finish)

    def _assemble(self, script: Script, start: Callable[..., Any], finish: Callable[..., Outcome]) -> None:
        async def async_step(item: Item, metadata: Any, error: Any) -> Outcome:
            return finish(await start(item, metadata, error), metadata)

        def step(item: Item, metadata: Any, error: Any) -> Outcome:
            return finish(start(item, metadata, error), metadata)

        self.step = async_step if script.is_async else step

    def _assemble_batch(self, script: Script, function: Callable[..., Any]) -> None:
        def arguments(items: list[Item], metadata: Any, errors: Any) -> tuple[Any, ...]:
            copies = [each.copy() for each in metadata] if self._wants_messages else None
            return items, agreed_metadata(metadata), from_batch(items, copies, errors) if copies else None

        async def async_step(items: list[Item], metadata: Any, errors: Any) -> Outcome:
            given = arguments(items, metadata, errors)
            return self._finish_batch(await function(*given), metadata, *given)

        def step(items: list[Item], metadata: Any, errors: Any) -> Outcome:
            given = arguments(items, metadata, errors)
            return self._finish_batch(function(*given), metadata, *given)

        self.step = async_step if script.is_async else step

    def _load(self, item: Item) -> Any:
        if type(item) is bytes:
            try:
                return self._decode(item)
            except Exception:
                pass
        return _this(item)

    def _emit(self, emitted: list[Outcome], result: Any, before: dict[str, Any], meta: Any) -> None:
        emitted.append(self._results.outcome(result, None if meta is before else metadata_changes(before, meta)))

    def _finish(self, returned: tuple[Any, Any, list[Outcome] | None], before: dict[str, Any]) -> Outcome:
        root, meta, emitted = returned
        # A script that yields gives what it yielded. Failing that, it gives `root` if it made one.
        if emitted is not None and (emitted or root is UNTOUCHED):
            return list(flattened(emitted))
        return self._results.outcome(root, None if meta is before else metadata_changes(before, meta))

    def _finish_batch(
        self, returned: Any, metadata: Any, items: list[Item], agreed: dict[str, Any], messages: list[Message] | None
    ) -> Outcome:
        root, meta, emitted = returned
        changes = metadata_changes(agreed, meta)
        if emitted is not None and (emitted or root is UNTOUCHED):
            return (list(flattened(emitted)),)
        if root is not UNTOUCHED:
            return (self._results.rows(root, changes),)
        if messages is None:
            return [self._results.outcome(UNTOUCHED, changes)] * len(items)
        for message in messages:
            message.metadata.update({key: meta.get(key) for key in changes})
        return list(map(self._results.outcome_of_same, messages, metadata, items))
