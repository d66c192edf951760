"""Neighbouring stages compiled into one loop, so that a record costs little more than its stages' own functions."""

from collections.abc import Awaitable, Callable, Sequence
from textwrap import indent
from typing import Any

from rp_connect.pipeline._calls import AWAITABLE
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._parts import BaseStage, Kind, Records
from rp_connect.pipeline._runner.failures import Failures
from rp_connect.pipeline._runner.step import Step

# Each expanding stage nests a loop, and Python compiles no more than 20 nested blocks.
MAX_STAGES = 12

# Stage {i} turns record r{i} into r{j}. The text holds nothing of the user's: functions are bound by name.
_CALLS = {
    Kind.MAP: """\
r{j} = call{i}(r{i})
if AWAITABLE[type(r{j})]:
    r{j} = await r{j}
""",
    Kind.FILTER: """\
keep = call{i}(r{i})
if keep is not True and (keep is False or not (await keep if AWAITABLE[type(keep)] else keep)):
    continue
r{j} = r{i}
""",
    Kind.EXPAND: """\
many{i} = call{i}(r{i})
if AWAITABLE[type(many{i})]:
    many{i} = await many{i}
""",
}
_GUARD = """\
except Exception as error:
    out = await failed({i}, r{i}, error, out)
    continue
"""
_EMIT_IF_FULL = """\
if len(out) >= limit:
    await emit(out)
    out = []
"""


def _source_code(kinds: Sequence[Kind]) -> str:
    body = f"out.append(r{len(kinds)})\n"
    if Kind.EXPAND in kinds:
        body += _EMIT_IF_FULL
    for i, kind in reversed(list(enumerate(kinds))):
        if kind is Kind.EXPAND:
            body = f"for r{i + 1} in many{i}:\n{indent(body, '    ')}"
        body = f"try:\n{indent(_CALLS[kind], '    ')}{_GUARD}".format(i=i, j=i + 1) + body
    return f"async def loop(records):\n    out = []\n    for r0 in records:\n{indent(body, ' ' * 8)}    return out\n"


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
        exec(compile(_source_code(kinds), "<pipeline stages>", "exec"), names)
        self._loop: Callable[[Records], Awaitable[Records]] = names["loop"]

    async def push(self, records: Records) -> None:
        if out := await self._loop(records):
            await self.following.push(out)

    async def _failed(self, index: int, record: Any, error: Exception, out: Records) -> Records:
        return await self._failures.report_after(out, self.following, self._stages[index], record, error)
