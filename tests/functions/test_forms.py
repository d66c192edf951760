"""The forms that a `function` takes, how it is found, and how it fails."""

import json
import re

import pytest

from rp_connect import Message
from rp_connect.testing import ConfigError
from scripts.conda_python import conda_python
from tests.script_fixtures import values

DECORATOR = """
import functools
def logged(function):
    @functools.wraps(function)
    def wrapper(*arguments, **keywords):
        return function(*arguments, **keywords)
    return wrapper
"""


@pytest.mark.parametrize(
    "source",
    [
        "def step(n, by): return n * by",
        "def step(n, /, **settings): return n * settings['by']",
        "step = lambda n, by: n * by",
        "def step(n, by):\n  yield None\n  yield n * by",
        "async def step(n, by): return n * by",
        "async def step(n, by): yield n * by",
        "import functools\nstep = functools.partial(lambda one, n, by: one * n * by, 1)",
        DECORATOR + "@logged\ndef step(n, by): return n * by",
        DECORATOR + "@logged\nasync def step(n, by): return n * by",
        "class step:\n  def __init__(self, by): self.by = by\n  def __call__(self, n): return n * self.by",
        "class step:\n  def __init__(self, by): self.by = by\n  async def __call__(self, n): yield n * self.by",
        "class Step:\n  def __call__(self, n, by): return n * by\nstep = Step()",
        "class Step:\n  def run(self, n, by): return n * by\nstep = Step().run",
    ],
)
def test_each_form_takes_a_message_and_args(run_function, source):
    assert values(run_function(source, 1, 2, args={"by": 10})) == [10, 20]


def test_a_result_is_what_a_script_would_assign_to_root(run_function):
    results = run_function("def step(n): return [None, 'text', b'raw', [1, 2]][n]", Message(1, {"k": 1}), 0, 2, 3)
    assert results == [Message(b"text", {"k": 1}), Message(b"raw"), Message(b"[1,2]")]


def test_a_generator_emits_many_with_the_metadata(run_function):
    results = run_function("def step(order): yield from order", Message([1, 2], {"k": 1}), [])
    assert results == [Message(1, {"k": 1}), Message(2, {"k": 1})]


def test_async_calls_overlap_and_keep_their_order(run_function):
    source = """
        import asyncio
        barrier = asyncio.Barrier(20)
        async def step(n):
            await barrier.wait()
            await asyncio.sleep((20 - n) / 1000)
            return n
    """
    assert values(run_function(source, *range(20))) == list(range(20))


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_class_is_built_and_closed_once_in_each_worker(run_lines, write_function, kind):
    source = f"""
        class step:
            def __init__(self):
                self.count = 0
            {kind} __call__(self, n):
                self.count += 1
                return n
            {kind} close(self):
                print("closed after", self.count)
    """
    result = run_lines({"function": write_function(source), "workers": 3}, "1\n" * 30)
    counts = list(map(int, re.findall(r"closed after (\d+)", result.stderr)))
    assert (result.returncode, len(counts), sum(counts)) == (0, 3, 30)


@pytest.mark.parametrize("reference", ["shop.steps:double", "shop/steps.py:double", "shop.steps:Steps.double"])
def test_a_function_is_found_from_the_configs_folder(run_lines, tmp_path, reference):
    (tmp_path / "shop").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "shop/steps.py").write_text("def double(n): return n * 2\nclass Steps:\n  double = double")
    assert run_lines({"function": reference}, "4\n", cwd=tmp_path / "elsewhere").stdout == "8\n"


def test_a_file_may_import_its_neighbours_and_share_a_name_with_a_library(run_chain, tmp_path):
    (tmp_path / "neighbour.py").write_text("FACTOR = 3")
    (tmp_path / "json.py").write_text("import json, neighbour\ndef step(n): return json.dumps(n * neighbour.FACTOR)")
    assert values(run_chain([{"python": {"function": f"{tmp_path}/json.py:step"}}], [2])) == [6]


def test_a_function_may_be_written_in_c(run_chain):
    assert values(run_chain([{"python": {"function": "math:sqrt"}}], [9])) == [3]


def test_all_three_components_take_a_function(run_config, tmp_path):
    (tmp_path / "parts.py").write_text(
        "def read(count): yield from range(count)\ndef double(n): return n * 2\ndef write(n, word): print(word, n)"
    )
    config = {
        "input": {"python": {"function": "parts:read", "args": {"count": 3}}},
        "pipeline": {"threads": 1, "processors": [{"python": {"function": "parts:double"}}]},
        "output": {"python": {"function": "parts:write", "args": {"word": "got"}}},
        "http": {"enabled": False},
        "logger": {"level": "NONE"},
    }
    assert run_config(config).stdout == "got 0\ngot 2\ngot 4\n"


@pytest.mark.parametrize(
    ("source", "fields", "text"),
    [
        ("def step(n): n['a'] = 1", {}, "would drop every message"),
        ("async def step(n):\n  if n:\n    return\n  print(n)", {}, "would drop every message"),
        ("class step:\n  def __call__(self, n): pass", {}, "would drop every message"),
        ("def other(n): return n", {}, "has no 'step'; it has: other"),
        ("step = 3", {}, "must be callable, and is of type int"),
        ("class step:\n  def process(self, n): return n", {}, "needs a method `__call__(self, message)`"),
        ("def step(): return 1", {}, "must take one message"),
        ("def step(n, by): return 1", {}, "missing a required argument: 'by'"),
        ("def step(n): return 1", {"args": {"by": 1}}, "unexpected keyword argument 'by'"),
        ("def step(n: 'Missing'): return 1", {}, "name 'Missing' is not defined"),
        ("def step(n: bytes): return 1", {"batch": True}, "annotate n as list[bytes]"),
        ("from rp_connect import Message\ndef step(n: list[Message]): return 1", {}, "needs `batch: true`"),
        ("import pandas\ndef step(n: pandas.DataFrame): return 1", {"batch": True}, "n receives a list"),
        ("x = 1\ndef step(:", {}, "steps1.py line 2: def step(:"),
        ("x = 1\nimport not_installed", {}, "steps1.py line 2: import not_installed"),
        ("class step:\n  def __init__(self): 1 / 0\n  def __call__(self, n): return n", {}, "steps1.py line 2"),
    ],
)
def test_a_function_that_cannot_work_stops_the_start(run_function, source, fields, text):
    with pytest.raises(ConfigError, match=re.escape(text)):
        run_function(source, **fields)


@pytest.mark.parametrize(("reference", "text"), [("absent.py:f", "there is no file"), ("absent:f", "No module named")])
def test_a_missing_module_stops_the_start(run_chain, reference, text):
    with pytest.raises(ConfigError, match=text):
        run_chain([{"python": {"function": reference}}], [1])


@pytest.mark.parametrize("mode", ["global", "process"])
def test_a_traceback_shows_the_users_file_line_and_source(run_lines, write_function, tmp_path, mode):
    function = write_function("def share(n):\n  return 1 / n\ndef step(n):\n  return share(n)")
    result = run_lines({"function": function, "mode": mode, "workers": 1}, "0\n", config={"logger": {"format": "json"}})
    (text,) = [line["msg"] for line in map(json.loads, result.stderr.splitlines()) if line["level"] == "error"]

    path = str(tmp_path / "steps1.py")
    assert text.startswith(f"ZeroDivisionError: division by zero ({path} line 2: return 1 / n)\n")
    frames = re.findall(r'File "(.*)", line (\d+), in \w+\n +(.*)', text)
    assert frames == [(path, "4", "return share(n)"), (path, "2", "return 1 / n")]


@pytest.mark.needs_no_libpython
def test_a_function_is_read_rightly_on_each_python(run_function, python_exe):
    fields = {"mode": "process", "workers": 1, "exe": python_exe}
    for source in [
        "def step(n): return None if n > 1 else n",
        "def step(n): return n == 1 and n or None",
        "def step(n):\n  with open(__file__):\n    if n == 1:\n      return 1",
        "def step(n: 'str', cache: 'Missing' = None): return n if n == '1' else None",
    ]:
        assert values(run_function(source, 1, 2, **fields)) == [1], source
    many_constants = "; ".join(f"print({n}.5)" for n in range(300))
    for source in [
        "def step(n):\n  if n:\n    print(n)\n  else:\n    return None",
        "async def step(n):\n  try: await n\n  finally: print(n)",
        "def step(n):\n  with n:\n    for each in n: print(each)",
        f"def step(n):\n  'Its None comes late among its constants.'\n  {many_constants}",
    ]:
        with pytest.raises(ConfigError, match="would drop every message"):
            run_function(source, **fields)


@pytest.mark.full
@pytest.mark.timeout(900)
def test_what_python_3_15_adds(run_script):
    script = """
        lazy import json
        n = 1
        lazy import math
        lazy from os import sep
        root = [json.dumps(n), math.floor(1.5), sep, frozendict(a=1), [*row["v"] for row in this["rows"]]]
    """
    made = run_script(script, {"rows": [{"v": [1, 2]}]}, mode="process", workers=1, exe=str(conda_python("3.15")))
    assert values(made) == [["1", 1, "/", {"a": 1}, [1, 2]]]


def test_a_function_with_no_model_starts_without_the_validators(run_function):
    source = "import sys\ndef step(n: dict): return ['rp_connect._runtime.validation' in sys.modules]"
    assert values(run_function(source, mode="process", workers=1)) == [[False]]
