"""Neighbouring stages compiled into one loop, so that a record costs little more than its stages' own functions."""

from collections.abc import Awaitable, Callable, Sequence
from textwrap import indent
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE, compiled
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._parts import BaseStage, Kind, Records
from rp_connect.pipeline._runner.failures import Failures
from rp_connect.pipeline._runner.step import Step

# Each expanding stage nests a loop, and Python compiles no more than 20 nested blocks.
MAX_STAGES = 12

# Stage {i} turns record {old} into {new}. The text holds nothing of the user's: functions are bound by name.
# Remembering the last type that needed no awaiting makes that check one comparison.
_CALL = """\
{new} = call{i}({old})
if type({new}) is not plain{i}:
    if AWAITABLE[type({new})]:
        {new} = await {new}
    else:
        plain{i} = type({new})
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
_EMIT_IF_FULL = """\
if len(out) >= limit:
    await emit(out)
    out = []
"""


def _source_code(kinds: Sequence[Kind]) -> str:
    starts = "".join(f"plain{i} = " for i in range(len(kinds)))
    code = f"async def function(records):\n    out = []\n    {starts}None\n    for record in records:\n"
    margin, record = " " * 8, "record"
    for i, kind in enumerate(kinds):
        call = indent(_TEST if kind is Kind.FILTER else _CALL, "    ")
        code += indent(f"try:\n{call}{_GUARD}".format(i=i, old=record, new=f"result{i}"), margin)
        if kind is Kind.MAP:
            record = f"result{i}"
        elif kind is Kind.EXPAND:
            record = f"item{i}"
            code += f"{margin}for {record} in result{i}:\n"
            margin += "    "
    code += indent(f"out.append({record})\n{_EMIT_IF_FULL if Kind.EXPAND in kinds else ''}", margin)
    return f"{code}    return out\n"


class JoinedStep(Step):
    """Runs stages that hold nothing back, a record at a time."""

    def __init__(
        self, stages: Sequence[BaseStage], following: Step, ctx: PipelineContext, failures: Failures, limit: int
    ) -> None:
        self.following = following
        self._stages = stages
        self._failures = failures
        kinds, calls = zip(*(stage.inline(ctx) for stage in stages), strict=True)
        names: dict[str, Any] = {f"call{i}": call for i, call in enumerate(calls)}
        names.update(AWAITABLE=AWAITABLE, failed=self._failed, emit=following.push, limit=limit)
        self._loop: Callable[[Records], Awaitable[Records]] = compiled(_source_code(kinds), "pipeline stages", names)

    async def push(self, records: Records) -> None:
        if out := await self._loop(records):
            await self.following.push(out)

    async def _failed(self, index: int, record: Any, error: Exception, out: Records) -> Records:
        return await self._failures.report_after(out, self.following, self._stages[index], record, error)
