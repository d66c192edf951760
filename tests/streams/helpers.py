"""Configs for the tests of inputs, outputs and running."""

import json
import textwrap
from subprocess import CompletedProcess

MODES = ["global", "isolated_legacy", "process"]
"""The modes that every supported Python has."""

PRINT = {"stdout": {}}
DROP = {"drop": {}}


def python(script, **fields):
    code = {name: textwrap.dedent(fields[name]) for name in ("init", "connect", "close") if name in fields}
    return {"python": {"script": textwrap.dedent(script), **fields, **code}}


def numbers(count, **fields):
    return python(f"read = range({count})", **fields)


def stream(source, *processors, output=PRINT):
    return {"input": source, "pipeline": {"threads": 1, "processors": list(processors)}, "output": output}


def config(source, *processors, output=PRINT, **fields):
    return {**stream(source, *processors, output=output), "http": {"enabled": False}, **fields}


def _streams(run):
    return (run.stdout, run.stderr) if isinstance(run, CompletedProcess) else (run.output(), run.errors())


def printed(run):
    """The standard output of a finished or running engine."""
    return _streams(run)[0]


def logged(run):
    return _streams(run)[1]


def parsed(text):
    """The JSON on each whole line."""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def delivered(result):
    assert result.returncode == 0, logged(result)
    return parsed(printed(result))


def lines(path):
    return parsed(path.read_text()) if path.exists() else []


def recorder(name):
    """Code that defines `record(value)`, which appends a line of JSON to a file."""
    return textwrap.dedent(f"""
        import json
        def record(value):
            with open({name!r}, "a") as file:
                file.write(json.dumps(value) + "\\n")
    """)


def recording(name, script, **fields):
    """An input whose script can call `record`."""
    return python(recorder(name) + textwrap.dedent(script), **fields)
