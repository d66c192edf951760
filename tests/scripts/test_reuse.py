"""Code that gives the same dict again, after changing it."""

import json

import pytest

from scripts.conda_python import conda_python

SOURCE = """
import datetime

def rows():
    row = {"inner": {"seen": []}, "day": datetime.date(2024, 5, 6)}
    for row["n"] in range(40):
        row["inner"]["seen"][:] = [row["n"]]
        yield row
"""
READERS = {
    "plain": "read = rows",
    "async": "async def read():\n  for row in rows(): yield row",
    "message": "def read():\n  message = Message(None)\n  for message.value in rows(): yield message",
}
EXPECTED = [[n, [n]] for n in range(40)]


def run(run_config, script, serializer, **fields):
    row = "unpickle()" if serializer == "pickle" else "this"
    done = run_config(
        {
            "input": {"python": {"script": SOURCE + script, "serializer": serializer, "batch_size": 40, **fields}},
            "output": {"python": {"script": f"row = {row}\nprint([row['n'], row['inner']['seen']])", **fields}},
            "http": {"enabled": False},
        }
    )
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("reader", READERS)
def test_a_source_of_live_objects(run_config, reader):
    assert run(run_config, READERS[reader], "none") == EXPECTED


@pytest.mark.parametrize("serializer", ["bloblang", "pickle"])
@pytest.mark.parametrize(
    "mode", ["global", "isolated_legacy", "process", pytest.param("isolated", marks=pytest.mark.full)]
)
def test_a_source_in_each_mode(run_config, mode, serializer):
    fields = {"exe": str(conda_python("3.14"))} if mode == "isolated" else {}
    assert run(run_config, READERS["plain"], serializer, mode=mode, **fields) == EXPECTED


@pytest.mark.parametrize(("item", "number"), [("row", "item['n']"), ("Message(row)", "item.value['n']")])
def test_ack_is_told_each_item_as_it_was(run_config, tmp_path, item, number):
    script = f"""
class Source:
    def __iter__(self): return ({item} for row in rows())
    def ack(self, item):
        with open("acknowledged", "a") as file: print({number}, file=file)
read = Source()
"""
    assert run(run_config, script, "bloblang") == EXPECTED
    assert sorted(map(int, (tmp_path / "acknowledged").read_text().split())) == list(range(40))


def test_a_processor_that_yields_live_objects(run_chain):
    make = {"init": SOURCE, "script": "yield from rows()", "serializer": "none"}
    show = {"script": "root = [this['n'], this['inner']['seen']]"}
    assert [message.value for message in run_chain([{"python": make}, {"python": show}], [{}])] == EXPECTED


def test_the_copy_keeps_cycles_and_shares_other_objects(run_chain):
    make = "import sys\nrow = {'module': sys, 'pair': ([],)}\nrow['pair'][0].append(row)\nroot = row"
    show = "import sys\nroot = [this['module'] is sys, this['pair'][0][0] is this, type(this['pair']).__name__]"
    (made,) = run_chain([{"python": {"script": make, "serializer": "none"}}, {"python": {"script": show}}], [{}])
    assert made.value == [True, True, "tuple"]
