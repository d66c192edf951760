"""A processor's or an output's worker: it runs the user's code on the messages of a frame."""

from __future__ import annotations

from itertools import repeat
from typing import Any

from rp_connect._runtime import loading, values
from rp_connect._runtime.alarm import Alarm, make_alarm
from rp_connect._runtime.frames import Item
from rp_connect._runtime.handler import KEEP, UNTOUCHED, Handler, Outcome
from rp_connect._runtime.rejections import with_rest_not_tried
from rp_connect._runtime.results import NoResults, Results
from rp_connect._runtime.script import Script
from rp_connect._runtime.script_handler import ScriptHandler
from rp_connect._runtime.spec import Spec
from rp_connect._runtime.worker import Worker

NO_METADATA: dict[str, Any] = {}


class Runner(Worker):
    def __init__(self, worker_id: int, spec: Spec) -> None:
        super().__init__(worker_id, spec)
        self._init_code = self.namespace.compile("init")
        self._script = None if spec.function else Script(self.namespace, batch=spec.batch)
        self._results = NoResults(spec) if spec.kind == "output" else Results(spec)
        self._makes_json = spec.kind == "processor" and spec.serializer == "bloblang"
        self.handler = Handler()
        self.alarm: Alarm | None = None
        self.is_disconnected = False
        """Whether an output is waiting for `connect`. It tries no message meanwhile, which keeps them in order."""

    def load(self) -> bool:
        super().load()
        if self._script:
            self.is_async = self._script.plan.is_async
        else:
            from rp_connect._runtime.inspection import is_async

            self._target = loading.load(self.spec.function, self.spec.folders)
            self.is_async = is_async(self._target)
        return self.is_async

    def open(self) -> dict[str, Any]:
        """Run `init`, and return what Go must know of the code: see `Facts` in internal/worker."""
        self.call(self.namespace.run, self._init_code)
        self.handler = self.call(self._make_handler)
        self._is_open = True
        if self.spec.timeout:
            self.alarm = make_alarm(self.host, self.spec.timeout, is_async=self.is_async)
            if not self.is_async:
                self.handler.step = self.alarm.limit(self.handler.step, self.spec.timeout)
                self.handler.pieces = None
        makes_rows = self.spec.kind == "processor" and self.spec.batch and self.handler.may_give_result
        needs = self.handler.needs
        parses = needs.value and not needs.content and not self.handler.may_read_bytes
        return dict(vars(needs), reads_flag=self.handler.reads_flag, makes_rows=makes_rows, parses=parses)

    def _make_handler(self) -> Handler:
        script, namespace = self._script, self.namespace
        if script is None:
            from rp_connect._runtime.function_handler import FunctionHandler

            return FunctionHandler(self._target, self.spec, self._results)
        script.run_imports()
        if self.spec.kind == "processor" and script.plan.changes_this_in_vain():
            self.host.log(
                "warn",
                "the script changes `this` but never names `root`, so messages pass unchanged: add `root = this`",
            )
        return ScriptHandler(script, namespace, self._results)

    def run(self, items: list[Item], metadata: Any, errors: Any) -> Any:
        """Return an outcome for each message, or under `batch` perhaps ``(rows,)``."""
        if self.is_disconnected:
            return with_rest_not_tried([], len(items))
        host = self.host
        host.enter()
        host.holds_measures = True
        try:
            if self.handler.pieces:
                outcomes = self._run_plain(items)
            else:
                outcomes = (self._run_batch if self.spec.batch else self._run_each)(items, metadata, errors)
            return outcomes if self._makes_json else self.reply(outcomes)
        finally:
            host.holds_measures = False
            if host.measures:
                host.send_measures()

    def _run_plain(self, items: list[Item]) -> list[Outcome]:
        """The loop that most messages take: `Handler.step`, with its calls written out."""
        decode, adapt, call = self.handler.pieces  # type: ignore[misc]
        encode = values.fast_encode
        an_object, an_array = (dict, list) if self._makes_json else (None, None)
        outcomes: list[Outcome] = []
        for item in items:
            try:
                if decode is None:
                    argument = item
                elif type(item) is bytes:
                    try:
                        argument = decode(item)
                    except Exception:
                        argument = outcomes  # A marker, so that `adapt` runs outside this exception's context.
                    if argument is outcomes:
                        argument = adapt(item)
                else:
                    argument = adapt(item)
                result = call(argument)
                if type(result) is an_object or type(result) is an_array:
                    try:
                        outcomes.append(encode(result))
                        continue
                    except Exception:
                        pass
                elif result is UNTOUCHED and an_object:
                    outcomes.append(KEEP)
                    continue
                outcomes.append(None if result is None else self._results.outcome(result))
            except BaseException as error:
                outcomes.append(self.fail(error))
                if self.is_disconnected:
                    return with_rest_not_tried(outcomes, len(items))
        return outcomes

    def _run_each(self, items: list[Item], metadata: Any, errors: Any) -> list[Outcome]:
        step = self.handler.step
        outcomes: list[Outcome] = []
        for item, keys, flag in zip(items, metadata or repeat(NO_METADATA), errors or repeat(None), strict=False):
            try:
                outcomes.append(step(item, keys, flag))
            except BaseException as error:
                outcomes.append(self.fail(error))
                if self.is_disconnected:
                    return with_rest_not_tried(outcomes, len(items))
        return outcomes

    def _run_batch(self, items: list[Item], metadata: Any, errors: Any) -> Any:
        try:
            return self.handler.step(items, metadata, errors)
        except BaseException as error:
            return [self.fail(error, len(items))] * len(items)

    def fail(self, error: BaseException, size: int = 1) -> Outcome:
        """Return the outcome of each message in a call that was given ``size`` of them, and raised."""
        return self.report(error)

    def close(self) -> str | None:
        if self.alarm:
            self.alarm.close()
        failure = self.run_close_code(self.handler.close, self.call)
        self.handler = Handler()
        self.release()
        return failure
