import functools
import json
import subprocess
from pathlib import Path

from scripts.conda_python import WITHOUT_LIBPYTHON

PAGE = (Path(__file__).parents[2] / "docs" / "modes.md").read_text()
MODES = ("global", "isolated", "isolated_legacy", "process")
CURE = "`mode: process`"


@functools.cache
def version_of(exe):
    """Like "3.12" or "3.14t"."""
    code = "import sys; print('%d.%d%s' % (*sys.version_info[:2], sys.abiflags), end='')"
    return subprocess.run([exe, "-c", code], capture_output=True, text=True, check=True).stdout


def modes_of(exe):
    if version_of(exe) in WITHOUT_LIBPYTHON:
        return ["process"]
    return [mode for mode in MODES if (mode, version_of(exe)) != ("isolated", "3.11")]


def python(script, **fields):
    return {"python": {"script": script, **fields}}


def pipeline(*processors, **sections):
    """A config in which each line of input is a JSON array, which becomes a batch. Read its output with `results`."""
    show = {"mapping": 'root = if errored() { {"error": error(), "content": content().string()} } else { [this] }'}
    return {
        "input": {"stdin": {}, "processors": [{"unarchive": {"format": "json_array"}}]},
        "pipeline": {"threads": 1, "processors": [*processors, show, {"catch": []}]},
        "output": {"stdout": {}},
        "http": {"enabled": False},
        **sections,
    }


def batches(*lists):
    return "".join(json.dumps(list(each)) + "\n" for each in lists)


class Flagged(str):
    """The text of a message's error, with the message's `content`."""


def results(output):
    """Return each message of a `pipeline` as its value, or as Flagged."""
    found = []
    for line in output.split("\n")[:-1]:
        shown = json.loads(line)
        if isinstance(shown, list):
            found.append(shown[0])
        else:
            found.append(Flagged(shown["error"]))
            found[-1].content = shown["content"]
    return found


def refusal(process):
    """Return what a run said, which must have stopped at its start, in good order."""
    said = process.stdout + process.stderr
    assert process.returncode == 1, said
    assert "goroutine" not in said
    return said.replace('\\"', '"')
