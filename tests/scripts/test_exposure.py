"""Code that sees a script's variables from outside finds them whole, and ordinary scripts keep their shortcuts."""

import pytest

from rp_connect import Message
from tests.script_fixtures import values

DOCUMENT = {"rows": [{"v": 1}, {"v": 5}], "b": 3}
MESSAGE = Message(DOCUMENT, {"a": 1, "b": 3})
FRAME = "import pandas as pd\ndf = pd.DataFrame({'v': [1, 5]})"
PEEK = "import sys\ndef peek(name): return sys._getframe(1).f_locals[name]"


@pytest.mark.parametrize(
    "script",
    [
        """root = pd.DataFrame(this["rows"]).query("v >= @this['b']").v""",
        """root = df.query("v >= @this['b']").v""",
        """root = df.query("v >= @meta['b']").v""",
        """meta["c"] = meta["a"]\nroot = df.query("v >= @meta['b']").v""",
        """root = df.query("v >= @metadata('b')").v""",
        """metadata("a")\nroot = df.query("v >= @metadata('b')").v""",
        """doc = this\nroot = pd.DataFrame(doc["rows"]).query("v >= @doc['b']").v""",
        """this["rows"]\nroot = df.query(args["rule"]).v""",
        """root = df.query("v >= @" + "siht"[::-1] + "['b']").v""",
        """select = df.query\nthis["rows"]\nroot = select("v >= @this['b']").v""",
        """this["rows"]\nroot = getattr(df, "query")("v >= @this['b']").v""",
        """low = this["b"]\nroot = df.pipe(lambda d: d.query("v >= @low")).v""",
        """def select(d): return d.query("v >= @this['b']")\nroot = select(df).v""",
        """low = 3\nroot = next(d.query("v >= @low") for d in [df]).v""",
        """low = 3\nroot = [d.query(q) for d, q in [(df, "v >= @low")]][0].v""",
        """root.low = 3\nroot = df.query("v >= @root.low").v""",
    ],
)
def test_pandas_sees_the_variables(run_script, script):
    assert values(run_script(script, MESSAGE, init=FRAME, args={"rule": "v >= @this['b']"})) == [[5]]


@pytest.mark.parametrize(
    ("init", "script"),
    [
        (PEEK, "this['rows']\nroot = peek('this')['b']"),
        (PEEK, "root = peek('meta')['b']"),
        (PEEK, "root = len(peek('content')()) and 3"),
        (PEEK, "root.a.b = 1\npeek('root').c.d = 2\nreturn 3"),
        ("run = eval", "this['rows']\nroot = run('this[\"b\"]')"),
        ("from builtins import locals as names", "this['rows']\nroot = names()['this']['b']"),
        ("import inspect", "this['rows']\nroot = inspect.stack(0)[0].frame.f_locals['this']['b']"),
        ("", "this['rows']\ntry: 1 / 0\nexcept Exception as e: root = e.__traceback__.tb_frame.f_locals['this']['b']"),
        ("", "from operator import methodcaller\nfrom builtins import dict as len\nroot = len(this)['b']"),
    ],
)
def test_other_ways_in(run_script, init, script):
    assert values(run_script(script, MESSAGE, init=init)) == [3]


def test_a_helper_that_is_two_imports_away(run_script, run_function, tmp_path):
    (tmp_path / "far_frames.py").write_text(PEEK)
    (tmp_path / "near_frames.py").write_text("from far_frames import peek")
    init = f"import sys\nsys.path.append({str(tmp_path)!r})\nfrom near_frames import peek"
    assert values(run_script("this['rows']\nroot = peek('this')['b']", MESSAGE, init=init)) == [3]
    assert values(run_function(f"{init}\ndef step(doc): return doc['rows'] and peek('doc')['b']", MESSAGE)) == [3]


def test_a_function_that_queries(run_function):
    source = """import pandas\ndef step(doc): return pandas.DataFrame(doc["rows"]).query("v >= @doc['b']").v"""
    assert values(run_function(source, MESSAGE)) == [[5]]


def test_a_batch_script_that_queries(run_script):
    script = """root = pd.DataFrame(this[0]["rows"]).query("v >= @this[0]['b']")\n[each["rows"] for each in this]"""
    assert values(run_script(script, MESSAGE, init=FRAME, batch=True)) == [{"v": 5}]


def test_a_live_frame_needs_no_import(run_chain):
    make = {"init": FRAME, "script": "root = df", "serializer": "none"}
    query = {"script": """root = this.query("v >= @meta['b']").v"""}
    assert values(run_chain([{"python": make}, {"python": query}], [MESSAGE])) == [[5]]


@pytest.mark.parametrize("script", ["root = [this['a']]", "root = [this['a']]; locals()"])
def test_text_that_is_not_utf_8_is_refused_though_its_key_is_not_read(run_script, script):
    good, bad = run_script(script, '{"a": 1, "b": "é"}', b'{"a": 1, "b": "\xff"}')
    assert (good.value, good.error) == ([1], None)
    assert "not JSON" in (bad.error or "")
