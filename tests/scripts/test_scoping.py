"""A script behaves as a module would, run once for each message."""

import json
import subprocess
import sys

import pytest

from tests.script_fixtures import values

MODULES = [
    "n = 2\ndef times(x): return x * n * this['a']\nroot = [times(k) for k in range(n)]",
    "n = 2\nclass Box:\n  size = n\n  def both(self): return [n, self.size]\nroot = Box().both()",
    "size = 2\nclass Box:\n  size = size + 1\nroot = [size, Box.size, Box.__qualname__]",
    "x = 1\nfrom math import *\nroot = floor(pi)",
    "total = 0\ndef add(n):\n  global total\n  total += n\nadd(2); add(3); root = total",
    "def make():\n  global late\n  late = 4\nmake(); root = late",
    "global x\nx = 1\nroot = x",
    "def drop():\n  global root\n  root = [1]\ndrop()",
    "sum = sum([1, 2]); id = this['a']; type = 'x'; dict = 5; root = [sum, id, type, dict]",
    "import json\njson = json.dumps(1); root = [json]",
    "n: int = 3\nm: str\nroot = n",
    "n = 3\nroot = [eval('n + k') for k in range(2)] + [globals()['n'], globals().get('this')]",
    "root = '{this[a]}'.format(**locals()).split()",
    "root = [y for x in range(3) if (y := x * 2)] + [y]",
    "def evens():\n  yield 0\n  yield 2\n  return 5\nroot = list(evens())",
    "match this:\n  case {'a': int(n), **rest}:\n    root = [n, rest]",
    "from __future__ import annotations\ndef f(x: Missing): return 1\nroot = f(0)",
    "from dataclasses import *\n@dataclass\nclass P:\n  x: int = 1\nroot = [repr(P()), asdict(P(2))]",
    "text = '''a\n  b\n'''\nroot = [text]",
    "x = 1\ndel x\ntry:\n  x\nexcept NameError:\n  root = True",
    "def walk(root): return root.real\nroot = walk(3)",
    "import xml.etree.ElementTree as E\nroot = E.fromstring('<a/>'); root.text = 'b'; root = [root.tag, root.text]",
]


@pytest.mark.parametrize("script", MODULES)
def test_a_script_gives_what_a_module_would(run_script, script):
    message = {"a": 3, "b": 4}
    module = {"this": message, "__name__": "__main__"}
    exec(script, module)
    assert values(run_script(script, message, message)) == [module["root"]] * 2


def test_variables_start_afresh_for_each_message(run_script):
    first, second = run_script("if this == 1:\n  kept = 1\nroot = kept", 1, 2)
    assert first.error is None
    assert "give a lasting one its first value in `init`" in second.error


def test_the_names_of_init_last_and_can_be_rebound(run_script):
    init = "count = 0\nseen = []\ndef report(): return [count, len(seen)]"
    assert values(run_script("count += 10; seen.append(this); root = report()", 1, 2, init=init)) == [[10, 1], [20, 2]]


def test_the_names_of_init_belong_to_one_component(run_chain):
    step = {"python": {"init": "count = 0", "script": "count += 1; root = this + [count]"}}
    assert values(run_chain([step, step], [[], []])) == [[1, 1], [2, 2]]


def test_a_name_of_init_hides_one_of_ours(run_script):
    init = "metadata = {'a': 1}\nlog = []\ndef error(): return 'mine'"
    assert values(run_script("root = [metadata, log, error()]", init=init)) == [[{"a": 1}, [], "mine"]]


def test_close_runs_once_and_sees_the_names_of_init(run_lines):
    fields = {"init": "total = 0", "script": "total += this", "close": "print('total', total)"}
    result = run_lines(fields, "1\n2\n3\n")
    assert (result.returncode, result.stderr.count("total 6\n")) == (0, 1)


def test_modules_are_found_in_the_working_directory_and_beside_the_config(run_lines, tmp_path):
    working = tmp_path / "working"
    working.mkdir()
    (working / "here.py").write_text("print('imported here'); A = 1")
    (tmp_path / "beside.py").write_text("B = 2")
    script = "import here\nfrom beside import B\nimport numpy\nroot = numpy.array([here.A, B])"
    result = run_lines({"script": script}, "1\n2\n", cwd=working)
    assert (result.stdout, result.stderr.count("imported here")) == ("[1,2]\n" * 2, 1)


def test_the_python_is_the_one_that_exe_would_give(run_script):
    program = (
        "import locale, sys\n"
        "root = [sys.executable, sys.prefix, sys.version, sys.getfilesystemencoding(), locale.getpreferredencoding()]"
    )
    command = [sys.executable, "-c", f"import json\n{program}\nprint(json.dumps(root))"]
    expected = json.loads(subprocess.check_output(command))
    assert values(run_script(program)) == [expected]

    child = "import subprocess, sys\nroot = subprocess.check_output([sys.executable, *args['rest']])"
    assert values(run_script(child, args={"rest": command[1:]})) == [expected]
