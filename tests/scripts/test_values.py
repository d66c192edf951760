"""From a result to a message's bytes, and from JSON to `this`."""

import json
import pickle
import random

import pytest

from tests.script_fixtures import values

TYPES = """
import collections, dataclasses, enum, typing
from datetime import *
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID

nan, inf = float("nan"), float("inf")
Colour = enum.Enum("Colour", {"RED": "red", "PAIR": (1, 2)})
Level = enum.IntEnum("Level", {"HIGH": 3})
Pair = collections.namedtuple("Pair", "a b")
Point = dataclasses.make_dataclass("Point", ["x", "_y"])
Text, Whole, Real, Row, Table = (type("Own", (base,), {}) for base in (str, int, float, list, dict))

def zone(**offset): return timezone(timedelta(**offset))

def cycle():
    row = []
    row.append({"again": row})
    return row
"""
PACKAGES = """
import msgspec, numpy as np, pandas as pd, pyarrow as pa, pydantic
Struct = msgspec.defstruct("Struct", ["at", "n"])
Model = pydantic.create_model("Model", at=(date, ...), price=(Decimal, ...))
"""
EVALUATE = "root = eval(content())"

STANDARD = {
    "b'\\xff raw'": b"\xff raw",
    "bytearray(b'ab')": b"ab",
    "memoryview(b'abc')[::2]": b"ac",
    "'Zoë'": "Zoë",
    "''": "",
    "0": "0",
    "False": "false",
    "{'b': [1, None], 'a': 'é\\n'}": '{"b":[1,null],"a":"é\\n"}',
    "[2**64 + 1, -(10**4299)]": f"[18446744073709551617,-1{'0' * 4299}]",
    "[0.1, 2.0, -0.0, nan, inf, -inf]": "[0.1,2.0,-0.0,null,null,null]",
    "[datetime(2024, 5, 6, 7, 8, 9), date(2024, 5, 6)]": '["2024-05-06T07:08:09","2024-05-06"]',
    "datetime(2024, 5, 6, 7, 8, 9, 10, timezone.utc)": '"2024-05-06T07:08:09.000010Z"',
    "datetime(2024, 5, 6, tzinfo=zone(minutes=-330))": '"2024-05-06T00:00:00-05:30"',
    "[time(7, 8), time(7, 8, tzinfo=timezone.utc)]": '["07:08:00","07:08:00Z"]',
    "[timedelta(1, 90.5), -timedelta(hours=1), timedelta()]": '["P1DT90.5S","-PT3600S","P0D"]',
    "[Decimal('0.10000000000000000000000000000010')]": '["0.10000000000000000000000000000010"]',
    "[UUID(int=1), PurePosixPath('a/b')]": '["00000000-0000-0000-0000-000000000001","a/b"]',
    "[Colour.RED, Colour.PAIR, Level.HIGH]": '["red",[1,2],3]',
    "[b'\\xff\\xfe', bytearray(b'a')]": '["//4=","YQ=="]',
    "[(1,), {2}, frozenset(), Root(), Pair(1, 2), Point(1, 2)]": '[[1],[2],[],{},[1,2],{"x":1,"_y":2}]',
    "[Text('a'), Whole(1), Real(1.5), Row([1]), Table(a=1)]": '["a",1,1.5,[1],{"a":1}]',
    "{2: 0, True: 0, False: 0, None: 0, 1.5: 0}": '{"2":0,"true":0,"false":0,"null":0,"1.5":0}',
    "{date(2024, 5, 6): 0, Level.HIGH: 0}": '{"2024-05-06":0,"3":0}',
    "[d := collections.OrderedDict(a=1, b=2), d.move_to_end('a')][0]": '{"b":2,"a":1}',
    "['\\ud800']": '["\\ud800"]',
}
OF_PACKAGES = {
    "[Struct(date(2024, 5, 6), 1)]": '[{"at":"2024-05-06","n":1}]',
    "Model(at='2024-05-06', price='1.10')": '{"at":"2024-05-06","price":"1.10"}',
    "[np.int64(2**62), np.float32(0.5), np.bool_(True), np.float64(nan)]": "[4611686018427387904,0.5,true,null]",
    "{np.int64(2): np.eye(2, dtype=int), np.True_: np.str_('a')}": '{"2":[[1,0],[0,1]],"true":"a"}',
    "np.array(['2024-05-06T07', 'NaT'], 'datetime64[ns]')": '["2024-05-06T07:00:00",null]',
    "[pd.NA, pd.NaT, pd.Timestamp('2024-05-06', tz='UTC')]": '[null,null,"2024-05-06T00:00:00Z"]',
    "[pd.Timedelta('90s'), pd.Series([1, None])]": '["PT90S",[1.0,null]]',
    "pd.DataFrame({'a': [1, 2], 'b': ['x', None]})": '[{"a":1,"b":"x"},{"a":2,"b":null}]',
    "pd.DataFrame({'k': ['x', 'x'], 'n': [1, 2]}).groupby('k').sum()": '[{"k":"x","n":3}]',
    "[(d := pd.DataFrame({'a': [7, 7]})).mean(), d['a'].value_counts()]": '[{"a":7.0},{"7":2}]',
    "[pa.scalar(1), pa.array([1, None]), pa.table({'a': [1]})]": '[1,[1,null],[{"a":1}]]',
}
REFUSED = {
    "{'a': [1, object()]}": "TypeError: cannot write a value of type object as JSON, at root['a'][1]",
    "1j": "TypeError: cannot write a value of type complex as JSON, at root",
    "{'a': {(1, 2): 3}}": "TypeError: cannot write a key of type tuple as JSON, at root['a'][(1, 2)]",
    "cycle()": "ValueError: cannot write a cycle as JSON: the list at root[0]['again'] contains itself",
}


@pytest.fixture(params=["msgspec", "standard library"])
def codec(request, without_msgspec):
    return {} if request.param == "msgspec" else without_msgspec


def check_contents(messages, table):
    expected = {source: text if type(text) is bytes else text.encode() for source, text in table.items()}
    assert {source: m.error or m.content for source, m in zip(table, messages, strict=True)} == expected


def test_the_two_codecs_are_what_they_claim(run_script, without_msgspec):
    script = "import sys\nroot = 'msgspec' in sys.modules"
    assert values(run_script(script) + run_script(script, **without_msgspec)) == [True, False]


def test_results_of_standard_types(run_script, codec):
    check_contents(run_script(EVALUATE, "None", *STANDARD, init=TYPES, **codec), STANDARD)


def test_results_of_packages_types(run_script):
    check_contents(run_script(EVALUATE, *OF_PACKAGES, init=TYPES + PACKAGES), OF_PACKAGES)


def test_any_other_result_is_an_error_that_says_where(run_script, codec):
    assert [message.error for message in run_script(EVALUATE, *REFUSED, init=TYPES, **codec)] == list(REFUSED.values())


def test_this_is_whatever_json_loads_reads(run_script, codec):
    texts = ["9" * 4300, "-18446744073709551617", "[NaN, -Infinity, 1e999, -0.0]", '"\\ud800"', ' {"a":1,"a":2}\r\n']
    documents = [text.encode() for text in texts] + ['{"é":1}'.encode(name) for name in ("utf-8-sig", "utf-16")]
    results = run_script("root = [ascii(this)]", *documents, **codec)
    assert values(results) == [[ascii(json.loads(document))] for document in documents]


def test_deep_nesting_works_or_is_flagged(run_script, codec):
    deep, too_deep, too_long = (b"[" * 200 + b"]" * 200, b"[" * 10**6 + b"]" * 10**6, b"9" * 5000)
    results = run_script("root = this", deep, too_deep, too_long, **codec)
    assert [(m.content, m.error is None) for m in results] == [(deep, True), (too_deep, False), (too_long, False)]

    (built,) = run_script("root = []\nfor _ in range(10**5):\n  root = [root]", **codec)
    assert built.error.startswith("RecursionError")


@pytest.mark.full
def test_a_message_of_256_mib_works(run_chain):
    steps = ["root = b'[\"' + b'x' * 2**28 + b'\"]'", "root.text = this[0]", "root = len(this['text'])"]
    assert values(run_chain([{"python": {"script": script}} for script in steps], [1])) == [2**28]


def test_a_pickle_carries_a_class_defined_in_a_script(run_script):
    script = "class Box:\n  def twice(self): return self.n * 2\nroot = Box()\nroot.n = this"
    assert pickle.loads(run_script(script, 4, serializer="pickle")[0].content).twice() == 8
    assert pickle.loads(run_script("root.a.b = {1}", serializer="pickle")[0].content) == {"a": {"b": {1}}}


def test_a_live_object_reaches_the_next_script_and_is_json_to_the_rest(run_chain):
    def after(script, step):
        return values(run_chain([{"python": {"script": script, "serializer": "none"}}, step], [1]))

    assert after("root = lambda: 7", {"python": {"script": "root = this()"}}) == [7]
    assert after("root.a = [1]", {"mapping": "root = this.a"}) == [[1]]
    assert after("root = {'a': {1}}", {"mapping": "root = content().parse_json().a"}) == [[1]]


def scalar_source(rng):
    clock = f"{rng.randrange(24)}, {rng.randrange(60)}, 0, {rng.choice([0, 1, 500_000, 999_999])}"
    zone = rng.choice(["None", "timezone.utc", f"zone(minutes={rng.randint(-1439, 1439)})"])
    day = f"{rng.randint(1, 9999)}, {rng.randint(1, 12)}, {rng.randint(1, 28)}"
    text = "".join(rng.choices('a"\\/\n\0\x7fé\u2028😀', k=rng.randrange(4)))
    return rng.choice(
        [
            rng.choice(["None", "True", "False", "nan", "-inf", "Colour.RED", "Level.HIGH", "Whole(2)", "Real(0.5)"]),
            str(rng.getrandbits(rng.choice([4, 63, 64, 200])) * rng.choice([1, -1])),
            repr(rng.random() * 10.0 ** rng.randint(-320, 300)),
            ascii(text),
            f"Text({text!a})",
            repr(rng.randbytes(rng.randrange(5))),
            f"datetime({day}, {clock}, {zone})",
            f"date({day})",
            f"time({clock}, {zone})",
            f"timedelta({rng.choice([0, -1, 400])}, {rng.choice([0, 59, 86399])}, {rng.choice([0, 10, 999_999])})",
            f"Decimal('{rng.randint(-999, 999)}e{rng.randint(-30, 30)}')",
            f"UUID(int={rng.getrandbits(128)})",
        ]
    )


def value_source(rng, depth):
    """Return Python source for a random value."""
    if depth == 0 or rng.random() < 0.3:
        return scalar_source(rng)
    one, other = value_source(rng, depth - 1), value_source(rng, depth - 1)
    key = scalar_source(rng)
    key = "'tiny'" if "e-" in key or "e+" in key else key  # A float has more than one spelling.
    pairs = f"{{'k': {one}, {key}: {other}}}"
    shapes = [f"[{one}, {other}]", f"({one},)", f"{{{scalar_source(rng)}}}", pairs, f"Table({pairs})"]
    return rng.choice([*shapes, f"Point({one}, {other})", f"Pair({one}, {other})", f"Row([{one}])"])


def test_random_values_agree_with_and_without_msgspec(run_script, without_msgspec):
    rng = random.Random(1)
    sources = [f"[{value_source(rng, 3)}]" for _ in range(1500)]
    fast, standard = (run_script(EVALUATE, *sources, init=TYPES, **fields) for fields in ({}, without_msgspec))

    def parsed(messages):
        assert {message.error for message in messages} == {None}
        return [repr(json.loads(message.content)) for message in messages]

    compared = zip(sources, parsed(fast), parsed(standard), strict=True)
    assert [(source, one, other) for source, one, other in compared if one != other][:3] == []

    documents = [message.content for message in fast]
    for fields in ({}, without_msgspec):
        assert values(run_script("root = [repr(this)]", *documents, **fields)) == [[text] for text in parsed(fast)]
