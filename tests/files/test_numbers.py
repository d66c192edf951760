"""Integers in JSON stay exact."""

import pytest

from tests.files.helpers import stdin
from tests.streams.helpers import config, delivered, python

NUMBERS = '{"n": [9007199254740993, 2, 2.0, -0.5, 123456789012345678901234567890]}'


def parse(arguments=""):
    return {"mapping": f"root = content().parse_json({arguments})"}


@pytest.mark.parametrize(
    ("source", "processors", "text"),
    [
        (stdin({"json_documents": {}}), [], NUMBERS),
        (stdin({"json_documents": {}}), [{"mapping": "root.n = this.n"}], NUMBERS),
        (stdin({"json_array": {}}), [{"mapping": "root.n = this.n"}], f"[{NUMBERS}]"),
        (stdin(), [parse()], NUMBERS),
        (stdin(), [parse("use_number: false")], NUMBERS),
        (stdin(), [parse("use_number: true")], NUMBERS),
    ],
)
def test_python_gets_each_number_as_it_was_written(run_config, source, processors, text):
    result = run_config(config(source, *processors, python("root = list(map(repr, this['n']))")), text)
    assert delivered(result) == [["9007199254740993", "2", "2.0", "-0.5", "123456789012345678901234567890"]]


def test_bloblang_calculates_with_what_parse_json_gives(run_config):
    expected = {
        "$v.big + 2": 9007199254740995,
        "$v.two / 4 + $v.half * $v.two": 1.5,
        "$v.whole % $v.two": 1,
        "$v.huge * 2": 2e30,
        "[$v.two == 2.0, $v.whole == 3, $v.half < $v.two, $v.list.contains(1.0)]": [True] * 4,
        "$v.without('list').values().map_each(n -> n.type()).unique()": ["number"],
        "[$v.list.sort(), $v.list.sum(), $v.list.max(), $v.list.index($v.two)]": [[1, 1.5, 3], 5.5, 3, 1],
        "[$v.half.string(), $v.two.string(), $v.two.round(), $v.two.abs()]": ["0.5", "2", 2, 2],
        "['{', '1e999', 5].map_each(text -> text.parse_json().catch('failed'))": ["failed"] * 3,
    }
    mapping = f"let v = content().parse_json()\nroot = [{', '.join(expected)}]".replace("'", '"')
    text = f'{{"big": 9007199254740993, "two": 2, "half": 0.50, "whole": 3.0, "huge": {10**30}, "list": [3, 1.5, 1]}}'
    assert delivered(run_config(config(stdin(), {"mapping": mapping}), text)) == [list(expected.values())]
