"""Keys keep their order on the way into Python, and out of it."""

import pytest

from tests.files.helpers import each_csv_reader
from tests.streams.helpers import config, delivered, numbers, printed, python

MOVES = """
import collections

def moved(_):
    inner = collections.OrderedDict(a=1, b=2)
    inner.move_to_end("a")
    return {"inner": inner}
"""


@each_csv_reader
def test_a_row_has_the_order_of_its_columns(run_config, tmp_path, reader):
    (tmp_path / "rows").write_text("z,a,m\n1,2,3\n4,5,6\n")
    change = {"mutation": 'root.extra = if this.z == "4" { 7 }'}
    result = run_config(config(reader("rows"), change, python("root = list(this)")))
    assert delivered(result) == [["z", "a", "m"], ["a", "extra", "m", "z"]]


@pytest.mark.parametrize(
    "whole",
    [
        config(numbers(1), python("root = moved(0)", init=MOVES)),
        config(numbers(1), {"python": {"function": "moves.py:moved"}}),
        config(python(MOVES + "read = [moved(0)]")),
    ],
)
def test_a_nested_ordered_dict_is_written_in_the_order_that_the_code_gave_it(run_config, tmp_path, whole):
    (tmp_path / "moves.py").write_text(MOVES)
    assert printed(run_config(whole)) == '{"inner":{"b":2,"a":1}}\n'
