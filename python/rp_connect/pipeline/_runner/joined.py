"""Neighbouring stages compiled into one loop, so that a record costs little more than its stages' own functions."""

from collections.abc import Awaitable, Callable, Sequence
from sys import getrefcount
from textwrap import indent
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE, compiled
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ObjectReused
from rp_connect.pipeline._intake import UNSHARED, Intake
from rp_connect.pipeline._parts import BaseStage, Kind
from rp_connect.pipeline._results import Records, Rest
from rp_connect.pipeline._runner.failures import Failures
from rp_connect.pipeline._runner.step import Step

# Each expanding stage nests a loop, and Python compiles no more than 20 nested blocks.
MAX_STAGES = 12

# Stage {i} turns record {old} into {new}. The text holds nothing of the user's: functions are bound by name.
# Remembering the last type that needed no awaiting makes that check one comparison.
_CALL = """\
{new} = call{i}({old})
{shortcut}if type({new}) is not plain{i}:
    if AWAITABLE[type({new})]:
        {new} = await {new}
    else:
        plain{i} = type({new})
"""
# A whole number that the last stage gives needs none of the checks.
_SHORTCUT = """\
if type({new}) is int:
    out.append({new})
    continue
"""
_TEST = """\
keep = call{i}({old})
if keep is False or (keep is not True and not (await keep if AWAITABLE[type(keep)] else keep)):
    continue
"""
_GUARD = """\
except Exception as error:
    out = await failed({i}, {old}, error, out)
    continue
"""
_EXPAND = """\
if type(result{i}) is Rest:
    out = await stream({i}, result{i}, out)
    continue
for item{i} in result{i}:
"""
# This is `Intake.fills`, written out to save a call, for a record that stage {i} made.
_GATHER = """\
if type({new}) is not int and {new} is not record:
    try:
        if shared := type({new}) is not str and getrefcount({new}) > {unshared}:
            show({new})
        is_heavy = not (until_check := until_check - 1) and intake.check({new}, shared)
    except ObjectReused as error:
        await failed({i}, {new}, error, out)
    if not until_check:
        until_check = intake.stride
        if is_heavy:
            await emit([*out, {new}])
            out = []
            continue
"""
_EMIT_IF_FULL = """\
if len(out) >= limit:
    await emit(out)
    out = []
"""


def _source_code(kinds: Sequence[Kind]) -> str:
    starts = "".join(f"plain{i} = " for i in range(len(kinds)))
    code = f"async def function(records):\n    out = []\n    {starts}None\n    until_check = intake.until_check\n"
    code += "    for record in records:\n"
    margin, record, gather = " " * 8, "record", ""
    for i, kind in enumerate(kinds):
        shortcut = _SHORTCUT if i == len(kinds) - 1 and Kind.EXPAND not in kinds else ""
        call = indent(_TEST if kind is Kind.FILTER else _CALL.replace("{shortcut}", shortcut), "    ")
        code += indent(f"try:\n{call}{_GUARD}".format(i=i, old=record, new=f"result{i}"), margin)
        if kind is Kind.MAP:
            record = f"result{i}"
            gather = _GATHER.format(i=i, new=record, unshared=UNSHARED)
        elif kind is Kind.EXPAND:
            record = f"item{i}"
            gather = _GATHER.format(i=i, new=record, unshared=UNSHARED + 1)  # The stage's list holds it too.
            code += indent(_EXPAND.format(i=i), margin)
            margin += "    "
    code += indent(f"{gather}out.append({record})\n{_EMIT_IF_FULL if Kind.EXPAND in kinds else ''}", margin)
    return f"{code}    intake.until_check = until_check\n    return out\n"


class JoinedStep(Step):
    """Runs stages that hold nothing back, a record at a time."""

    def __init__(
        self, stages: Sequence[BaseStage], following: Step, ctx: PipelineContext, failures: Failures, limit: int
    ) -> None:
        self.following = following
        self._stages = stages
        self._ctx = ctx
        self._failures = failures
        self._limit = limit
        self._intake = intake = Intake()
        self._after: dict[int, Step] = {len(stages) - 1: following}
        kinds, calls = zip(*(stage.inline(ctx) for stage in stages), strict=True)
        names: dict[str, Any] = {f"call{i}": call for i, call in enumerate(calls)}
        names.update(AWAITABLE=AWAITABLE, Rest=Rest, ObjectReused=ObjectReused, getrefcount=getrefcount, limit=limit)
        names.update(failed=self._failed, emit=self._emit, stream=self._stream, intake=intake, show=intake.watch.show)
        self._loop: Callable[[Records], Awaitable[Records]] = compiled(_source_code(kinds), "pipeline stages", names)

    async def push(self, records: Records) -> None:
        if out := await self._loop(records):
            await self._emit(out)

    async def _emit(self, out: Records) -> None:
        await self.following.push(out)
        self._intake.accept_changes()

    async def _stream(self, index: int, rest: Rest, out: Records) -> Records:
        """Pass a stage's many results through the stages after it, a list at a time."""
        if out:
            await self._emit(out)
        if index not in self._after:
            later = self._stages[index + 1 :]
            self._after[index] = JoinedStep(later, self.following, self._ctx, self._failures, self._limit)
        await self._failures.deliver(self._stages[index], [rest], self._after[index])
        return []

    async def _failed(self, index: int, record: Any, error: Exception, out: Records) -> Records:
        kept = await self._failures.report_after(out, self.following, self._stages[index], record, error)
        if kept is not out:
            self._intake.accept_changes()
        return kept
