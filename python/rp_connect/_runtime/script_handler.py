"""Runs a compiled `script` on messages."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from rp_connect._root import is_untouched
from rp_connect._runtime import projection, root_paths, scoping
from rp_connect._runtime.frames import Item, content_of, loads, typed_metadata, value_of
from rp_connect._runtime.handler import UNTOUCHED, Handler, Outcome
from rp_connect._runtime.namespace import Namespace
from rp_connect._runtime.results import Arrivals, Results, flattened, metadata_changes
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
    except ValueError as error:
        return Unreadable(str(error))


def _same(item: Item) -> Item:
    return item


def _copy_containers(meta: dict[str, Any]) -> None:
    for key, value in meta.items():
        if type(value) is list or type(value) is dict:
            meta[key] = copy.deepcopy(value)


def _agreed(metadata: list[dict[str, Any]] | None) -> dict[str, Any]:
    """Return the keys on which a whole batch agrees."""
    first, *others = metadata or [{}]
    return {key: value for key, value in first.items() if all(key in m and m[key] == value for m in others)}


class ScriptHandler(Handler):
    def __init__(self, script: Script, namespace: Namespace, results: Results) -> None:
        super().__init__()
        self._plan = plan = script.plan
        self._results = results
        # What is put in `root` or `meta` is read whole, by us.
        self._decode = projection.decoder_for(plan.uses, "this", escaping={"root", "meta"}, batch=plan.batch)
        self.needs = plan.needs
        self.may_give_result = plan.may_give_result()
        self.may_read_bytes = not plan.surely_reads_value()
        if plan.needs.errors:
            from rp_connect._runtime.flag_reads import calls_error, reads_error

            self.reads_flag = reads_error(plan.uses, "messages", batch=True) if plan.batch else calls_error(plan.uses)
        namespace.names.update(
            root_paths.HELPERS | scoping.HELPERS,
            _rp_bytes=bytes,
            _rp_content_of=content_of,
            _rp_copy_containers=_copy_containers,
            _rp_emit=self._emit,
            _rp_is_untouched=is_untouched,
            _rp_load=self._load_batch if plan.batch else self._load,
            _rp_readable=_readable,
            _rp_unpickle=loads,
            _rp_Unreadable=Unreadable,
            _rp_UNTOUCHED=UNTOUCHED,
        )
        function = script.define()
        if plan.batch:
            self._assemble_batch(function)
        elif plan.only_sets_meta:
            self._assemble(function, self._finish_with_new_keys)
        elif not plan.is_plain:
            self._assemble(function, self._finish)
        else:
            reads_this = plan.takes_this and plan.needs.value
            load = self._load if reads_this else _same
            self.pieces = (self._decode, _this, function) if reads_this else (None, _same, function)
            self._assemble(lambda item, *_: function(load(item)), lambda result, _: results.outcome(result))

    def _assemble(self, start: Callable[..., Any], finish: Callable[[Any, Any], Outcome]) -> None:
        async def async_step(item: Item, metadata: Any, error: Any) -> Outcome:
            return finish(await start(item, metadata, error), metadata)

        def step(item: Item, metadata: Any, error: Any) -> Outcome:
            return finish(start(item, metadata, error), metadata)

        self.step = async_step if self._plan.is_async else step

    def _assemble_batch(self, function: Callable[..., Any]) -> None:
        def prepare(items: list[Item], metadata: Any, errors: Any) -> tuple[dict[str, Any], Arrivals]:
            return _agreed(metadata), Arrivals(items if "messages" in self._plan.given else [], metadata, errors)

        async def async_step(items: list[Item], metadata: Any, errors: Any) -> Outcome:
            agreed, arrivals = prepare(items, metadata, errors)
            return self._finish_batch(await function(items, agreed, arrivals.messages), agreed, arrivals, len(items))

        def step(items: list[Item], metadata: Any, errors: Any) -> Outcome:
            agreed, arrivals = prepare(items, metadata, errors)
            return self._finish_batch(function(items, agreed, arrivals.messages), agreed, arrivals, len(items))

        self.step = async_step if self._plan.is_async else step

    def _load(self, item: Item) -> Any:
        if type(item) is bytes:
            try:
                return self._decode(item)
            except Exception:
                pass
        return _this(item)

    def _load_batch(self, items: list[Item]) -> Any:
        try:
            return list(map(self._decode, items))
        except Exception:  # Some are structured, or need more care.
            these = list(map(_this, items))
        for index, this in enumerate(these):
            if type(this) is Unreadable:
                return Unreadable(f"at index {index} of the batch, {this.reason}")
        return these

    def _emit(self, emitted: list[Any], result: Any, before: dict[str, Any], meta: Any) -> None:
        outcome = self._results.outcome(result, None if meta is before else metadata_changes(before, meta), before)
        emitted.append((result, outcome) if self._plan.batch else outcome)

    def _finish(self, returned: tuple[Any, Any, list[Outcome] | None], before: dict[str, Any]) -> Outcome:
        root, meta, emitted = returned
        # A script that yields gives what it yielded. Failing that, it gives `root` if it made one.
        if emitted is not None and (emitted or root is UNTOUCHED):
            return list(flattened(emitted))
        return self._results.outcome(root, None if meta is before else metadata_changes(before, meta), before)

    def _finish_with_new_keys(self, returned: tuple[Any, dict[str, Any], None], _: object) -> Outcome:
        return self._results.outcome(returned[0], typed_metadata(returned[1]))

    def _finish_batch(self, returned: Any, agreed: dict[str, Any], arrivals: Arrivals, size: int) -> Outcome:
        root, meta, emitted = returned
        if emitted is not None and (emitted or root is UNTOUCHED):
            rows = list(flattened([arrivals.completed(row, outcome) for row, outcome in emitted]))
            return self._results.outcome_of_rows(rows, arrivals)
        changes = metadata_changes(agreed, meta)
        if root is not UNTOUCHED:
            return self._results.outcome_of_rows(self._results.rows(root, changes, arrivals), arrivals)
        if not arrivals.messages:
            return [self._results.outcome(UNTOUCHED, changes)] * size
        for message in arrivals.messages:
            message.metadata.update({key: meta.get(key) for key in changes})
        return [self._results.outcome_of_same(message, *arrivals.of(message)) for message in arrivals.messages]
