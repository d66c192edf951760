"""What an input can read, and how it batches and fails."""

import textwrap

import pytest

from scripts.conda_python import conda_python
from tests.streams.helpers import (
    DROP,
    MODES,
    config,
    delivered,
    lines,
    logged,
    numbers,
    parsed,
    printed,
    python,
    recording,
)

SOURCES = {
    "list": ("read = [1, None, 2]", [1, 2]),
    "empty": ("read = []", []),
    "falsy": ("read = [0, False, [], {}]", [0, False, [], {}]),
    "tuple": ("read = (1, 2)", [1, 2]),
    "iterator": ("read = iter([1, None, 2])", [1, 2]),
    "generator": ("read = (n for n in (1, None, 2))", [1, 2]),
    "generator_function": ("def read():\n  yield 1\n  yield None\n  yield 2", [1, 2]),
    "async_generator_function": ("async def read():\n  yield 1\n  yield None\n  yield 2", [1, 2]),
    "async_generator": ("async def f():\n  yield 1\n  yield 2\nread = f()", [1, 2]),
    "iterable_class": ("class read:\n  def __iter__(self):\n    return iter([1, 2])", [1, 2]),
    "async_iterable": ("class S:\n  async def __aiter__(self):\n    yield 1\nread = S()", [1]),
    "function": ("left = [None, 2, [1]]\ndef read():\n  return left.pop()", [[1], 2]),
    "async_function": ("left = [None, 2, 1]\nasync def read():\n  return left.pop()", [1, 2]),
    "built_in": ("read = [None, 2, 1].pop", [1, 2]),
    "state": ("def read(state):\n  state['n'] = n = state.get('n', 0) + 1\n  return n if n < 3 else None", [1, 2]),
    "keywords": ("def read(**k):\n  k['state'][len(k['state'])] = 0\n  return len(k['state']) % 3 or None", [1, 2]),
    "dict": ("read = {'a': 1, 'b': 2}", [{"a": 1, "b": 2}]),
    "str": ("read = '12'", [12]),
    "bytes": ("read = b'12'", [12]),
    "number": ("read = 1.5", [1.5]),
    "none": ("read = None", []),
    "root": ("read = Root()\nread.a.b = 1", [{"a": {"b": 1}}]),
    "message": ("read = Message(1, {'k': 'v'})", [1]),
    "dataclass": ("import dataclasses\n@dataclasses.dataclass\nclass P:\n  x: int\nread = P(1)", [{"x": 1}]),
    "top_level_await": ("import asyncio\nread = await asyncio.sleep(0, [1, 2])", [1, 2]),
}


def read_each(run_config, inputs):
    """Run some named inputs side by side, and return what each gave."""
    tagged = [{**each, "processors": [{"mapping": f'root = ["{name}", this]'}]} for name, each in inputs.items()]
    pairs = delivered(run_config(config({"broker": {"inputs": tagged}})))
    return {name: [value for source, value in pairs if source == name] for name in inputs}


@pytest.mark.parametrize("mode", MODES)
def test_every_kind_of_source(run_config, mode):
    found = read_each(run_config, {name: python(script, mode=mode) for name, (script, _) in SOURCES.items()})
    assert found == {name: items for name, (_, items) in SOURCES.items()}


def test_sources_on_each_python(run_config, python_exe):
    names = ["generator_function", "async_generator_function", "state"]
    found = read_each(run_config, {name: python(SOURCES[name][0], exe=python_exe) for name in names})
    assert found == {name: [1, 2] for name in names}


@pytest.mark.full
@pytest.mark.timeout(900)
def test_an_input_and_an_output_with_gils_of_their_own(run_config):
    fields = {"mode": "isolated", "exe": str(conda_python("3.14"))}
    whole = config(numbers(1000, batch_size=30, **fields), output=python("print(this)", **fields))
    assert delivered(run_config(whole)) == list(range(1000))


@pytest.mark.parametrize(
    "methods",
    [
        "def __len__(self): return 2\n  def __getitem__(self, i): return [1, 2][i]",
        "left = iter([1, 2])\n  def __next__(self): return next(self.left)",
    ],
    ids=["indexed", "next"],
)
def test_a_source_needs_no_iter_method(run_config, methods):
    assert delivered(run_config(config(python(f"class read:\n  {methods}")))) == [1, 2]


@pytest.mark.parametrize(("item", "name"), [("Message(1, {'a': object()})", "meta"), ("{'a': object()}", "root")])
def test_what_cannot_be_written_is_logged_once_without_the_runtimes_own_errors(run_config, item, name):
    log = logged(run_config(config(python(f"read = [{item}]"), {"catch": []})))
    assert f"type object as JSON, at {name}['a']" in log
    assert log.count("cannot write") == 1
    assert "During handling" not in log


def test_a_table_is_one_message_and_an_array_is_many(run_config):
    inputs = {
        "frame": python("import pandas\nread = pandas.DataFrame({'ack': [1, 2]})"),
        "table": python("import pyarrow\nread = pyarrow.table({'a': [1, 2]})"),
        "array": python("import numpy\nread = numpy.arange(2)"),
    }
    assert read_each(run_config, inputs) == {
        "frame": [[{"ack": 1}, {"ack": 2}]],
        "table": [[{"a": 1}, {"a": 2}]],
        "array": [0, 1],
    }


def test_name_args_and_functions(run_config, tmp_path):
    module = """
        def count(stop):
            yield from range(stop)

        class Counter:
            def __init__(self, stop):
                self.left = list(range(stop))
            def __call__(self):
                return self.left.pop() if self.left else None
            def close(self):
                open("closed", "w").close()
    """
    (tmp_path / "feeds.py").write_text(textwrap.dedent(module))
    inputs = {
        "name": python("rows = range(args['stop'])", name="rows", args={"stop": 1}),
        "module": {"python": {"function": "feeds:count", "args": {"stop": 2}}},
        "class": {"python": {"function": "feeds.py:Counter", "args": {"stop": 3}}},
    }
    assert read_each(run_config, inputs) == {"name": [0], "module": [0, 1], "class": [2, 1, 0]}
    assert (tmp_path / "closed").exists()


def test_a_message_item_keeps_its_metadata_and_their_types(run_config):
    source = python("read = [Message({'a': 1}, {'n': 7, 'tags': ['x'], 'blank': ''}), Message(None), Message(b'2')]")
    assert delivered(run_config(config(source, {"mapping": "root = [this, @]"}))) == [
        [{"a": 1}, {"n": 7, "tags": ["x"], "blank": ""}],
        [2, {}],
    ]


def test_an_item_is_taken_as_it_was_when_yielded(run_config):
    source = python("def read():\n  row = {}\n  for row['n'] in range(1000):\n    yield row", batch_size=100)
    assert delivered(run_config(config(source))) == [{"n": n} for n in range(1000)]


def test_print_goes_to_standard_error(run_config):
    result = run_config(config(python("print('a remark')\nread = [1]")))
    assert delivered(result) == [1]
    assert "a remark\n" in result.stderr


ARCHIVE = {"archive": {"format": "json_array"}}


@pytest.mark.parametrize(("fields", "sizes"), [({}, [1] * 7), ({"batch_size": 3, "batch_timeout": "1h"}, [3, 3, 1])])
def test_batches_are_full_until_the_end(run_config, fields, sizes):
    batches = delivered(run_config(config(numbers(7, **fields), ARCHIVE)))
    assert [len(batch) for batch in batches] == sizes
    assert [n for batch in batches for n in batch] == list(range(7))


BLOCKED = {
    "sleep": "import time\ndef read():\n  yield from range(3)\n  time.sleep(3600)",
    "busy": "def read():\n  yield from range(3)\n  while True: pass",
    "async": "import asyncio\nasync def read():\n  for n in range(3): yield n\n  await asyncio.sleep(3600)",
    "async_stuck": "import time\nasync def read():\n  for n in range(3): yield n\n  time.sleep(3600)",
}


@pytest.mark.parametrize(
    ("kind", "mode"), [*((kind, "global") for kind in BLOCKED), *(("sleep", m) for m in MODES[1:])]
)
def test_a_blocked_source_holds_back_nothing(start_config, wait_until, tmp_path, kind, mode):
    blocked = python(BLOCKED[kind], batch_size=100, mode=mode, close="open('closed', 'w').close()")
    source = {"broker": {"inputs": [blocked, {"stdin": {}}]}}
    engine = start_config(
        config(source, python("root = this + 1"), output=python("print(this)"), shutdown_timeout="1h")
    )

    wait_until(lambda: parsed(printed(engine)) == [1, 2, 3])
    engine.send("10\n")
    wait_until(lambda: parsed(printed(engine)) == [1, 2, 3, 11])
    engine.stdin.close()

    assert engine.stop() == 0
    assert (tmp_path / "closed").exists()


@pytest.mark.parametrize("header", ["def", "async def"])
def test_a_source_is_read_only_as_fast_as_the_pipeline_drains(run_config, header):
    source = python(f"""
        import sys
        {header} read():
            for sys.given in range(300):
                yield sys.given
    """)
    output = python("import sys, time\ntime.sleep(0.005)\nprint(sys.given - this)")
    assert max(delivered(run_config(config(source, output=output)))) < 100


def test_a_plain_function_that_raises_is_called_again_after_growing_delays(run_config):
    source = python("""
        import time
        calls = []
        def read():
            calls.append(time.monotonic())
            if len(calls) <= 3:
                raise OSError("not yet")
            return [b - a for a, b in zip(calls, calls[1:])] if len(calls) == 4 else None
    """)
    result = run_config(config(source))
    [delays] = delivered(result)
    assert [delay >= least for delay, least in zip(delays, [0.1, 0.2, 0.4], strict=True)] == [True] * 3
    assert "OSError: not yet (script line 7" in logged(result)


@pytest.mark.parametrize(
    ("header", "error", "mode"),
    [
        *(("def", "OSError", mode) for mode in MODES),
        ("async def", "OSError", "global"),
        ("def", "SystemExit", "global"),
        ("async def", "SystemExit", "global"),
        ("async def", "KeyboardInterrupt", "global"),
    ],
)
def test_a_source_that_raises_delivers_what_it_read_and_fails_the_run(run_config, tmp_path, header, error, mode):
    script = f"{header} read():\n  for n in range(1234): yield n\n  raise {error}('the disk is gone')"
    source = python(script, batch_size=500, batch_timeout="1h", mode=mode, close="open('closed', 'w').close()")
    result = run_config(config({"label": "feed", **source}))

    assert parsed(printed(result)) == list(range(1234))
    assert result.returncode == 1
    [entry] = [line for line in logged(result).splitlines() if "Traceback" in line]
    assert f"{error}: the disk is gone (script line 3" in entry
    assert "label=feed" in entry
    assert "_runtime" not in entry
    assert (tmp_path / "closed").exists()


def test_a_source_whose_process_dies_fails_the_run(run_config):
    script = (
        "import os, time\ndef read():\n  yield 1\n  while not os.path.exists('seen'): time.sleep(0.01)\n  os._exit(3)"
    )
    result = run_config(config(python(script, mode="process"), output=python("print(this)\nopen('seen', 'w')")))
    assert (result.returncode, printed(result)) == (1, "1\n")
    assert "the input ends early" in logged(result)


def test_an_item_that_cannot_be_written_is_flagged_and_the_rest_go_on(run_config):
    source = python("read = [1, {'a': [1j]}, (n for n in []), 2]")
    found = delivered(run_config(config(source, {"catch": [{"mapping": "root = [error()]"}]})))
    assert [found[0], found[3]] == [1, 2]
    assert "complex" in found[1][0]
    assert "yield from" in found[2][0]


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ("rows = []", "the script defines no 'read'; it defines: rows"),
        ("x = 1\nimport no_such_package", "script line 2: import no_such_package"),
        ("def read(:", "SyntaxError"),
        ("def read(page): ...", "the source read(page) cannot be called"),
    ],
)
def test_a_faulty_script_stops_the_start(run_config, script, text):
    result = run_config(config(python(script)))
    assert result.returncode == 1
    assert text in logged(result)


def test_nothing_is_read_if_the_rest_of_the_stream_cannot_start(run_config, tmp_path):
    source = recording("given", "def read():\n  record(1)\n  yield 1")
    result = run_config(config(source, output=python("pass", init="import time\ntime.sleep(0.2)\n1 / 0")))
    assert result.returncode == 1
    assert lines(tmp_path / "given") == []


def test_sources_inside_other_inputs(run_config):
    endless = python("import itertools\nread = itertools.count(10)")
    source = {"sequence": {"inputs": [numbers(2), {"read_until": {"check": "this == 12", "input": endless}}]}}
    assert delivered(run_config(config(source))) == [0, 1, 10, 11, 12]


def test_wrong_fields_fail_the_lint(run_binary, write_config):
    wrong = {
        "`batch_size` must be at least 1": {"batch_size": 0},
        "`batch_timeout` must be a duration": {"batch_timeout": "soon"},
        "`pickle: true` conflicts": {"pickle": True, "serializer": "none"},
        "`serializer: none` needs `mode: global`": {"serializer": "none", "mode": "process"},
        "`serializer` must be one of": {"serializer": "json"},
        "exactly one of `script` and `function`": {"function": "a:b"},
        "field workers not recognised": {"workers": 2},
    }
    paths = [write_config(config(numbers(1, **fields), output=DROP)) for fields in wrong.values()]
    result = run_binary("lint", *paths, write_config(config(numbers(1), output=python("pass", max_in_flight=0))))
    assert result.returncode == 1
    assert [text for text in [*wrong, "`max_in_flight` must be at least 1"] if text not in logged(result)] == []
