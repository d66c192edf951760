"""One output's code in each form that it can take, and a run that shows what the output did."""

import textwrap
from dataclasses import dataclass

import pytest

from scripts.conda_python import conda_python
from tests.streams.helpers import MODES, config, lines, logged, python, recorder

_PRELUDE = recorder("events") + "import asyncio, os, time, types\nfrom rp_connect import Message\n"
SET_ASIDE = {"file": {"path": "rejected"}, "processors": [{"mapping": "root = [this, @fallback_error]"}]}


def generated(count, batch_size=None):
    """0, 1, 2 and so on, in one batch unless a size is given. It is no Python, so the output may have any `exe`."""
    fields = {"count": count, "batch_size": batch_size or count, "interval": ""}
    return {"generate": {"mapping": "root = counter() - 1", **fields}}


@dataclass(frozen=True)
class Form:
    is_class: bool = False
    is_async: bool = False
    mode: str = "global"

    def __str__(self):
        return f"{'async-' * self.is_async}{'class' if self.is_class else 'script'}-{self.mode}"

    def output(self, folder, write, *, init="", connect=None, takes_messages=False, **fields):
        """The code can call `record(event)`, and keep things in `state`. Async code takes one message at a time.

        `write` sees `this`, or with `takes_messages`, `messages`.
        """
        pause = "await asyncio.sleep(0)\n" * self.is_async
        init = "state = types.SimpleNamespace()\n" + textwrap.dedent(init)
        write, connect = pause + textwrap.dedent(write), connect and pause + textwrap.dedent(connect)
        fields = {"mode": self.mode, "concurrency": 1} | fields
        if self.mode == "isolated":
            fields["exe"] = str(conda_python("3.12"))
        if not self.is_class:
            return python(write, init=_PRELUDE + init, **({"connect": connect} if connect else {}), **fields)
        define, parameter = "async def" if self.is_async else "def", "this"
        if takes_messages:
            parameter = "messages: list[Message]"
        methods = {"def __init__(self)": "global state\n" + init, f"{define} __call__(self, {parameter})": write}
        if connect:
            methods[f"{define} connect(self)"] = connect
        body = "".join(f"{header}:\n{textwrap.indent(code, '    ')}\n" for header, code in methods.items())
        (folder / "sink.py").write_text(f"{_PRELUDE}class Sink:\n{textwrap.indent(body, '    ')}")
        return {"python": {"function": "sink.py:Sink", **fields}}


def _forms(modes, classes=(False, True)):
    forms = [Form(is_class, is_async, mode) for mode in modes for is_class in classes for is_async in (False, True)]
    slow = [pytest.mark.full, pytest.mark.timeout(900)]  # `isolated` needs a later Python.
    params = [pytest.param(form, marks=slow if form.mode == "isolated" else []) for form in forms]
    return pytest.mark.parametrize("form", params, ids=str)


each_form_and_mode = _forms([*MODES, "isolated"])
each_form = _forms(["global"])
each_mode = _forms([*MODES, "isolated"], classes=[False])


@dataclass
class Written:
    events: list
    rejected: dict
    """The error of each message that was rejected, without its place in the code."""
    log: str


def write_numbers(run_config, folder, output, count, *processors, batch_size=None):
    result = run_config(config(generated(count, batch_size), *processors, output={"fallback": [output, SET_ASIDE]}))
    assert result.returncode == 0, logged(result)
    rejected = {number: error.partition(" (")[0] for number, error in lines(folder / "rejected")}
    return Written(lines(folder / "events"), rejected, logged(result))
