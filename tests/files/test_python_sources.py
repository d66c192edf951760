"""`CSVSource` and `JSONSource` as the source of a `python` input."""

import sys

import pytest

from tests.files.helpers import failure
from tests.streams.helpers import MODES, config, delivered, python

IMPORT = "from rp_connect.pipeline import CSVSource, JSONSource\n"
ROWS = [{"item": "café", "price": "1,50"}, {"item": "desk", "price": "80"}]


@pytest.fixture(autouse=True)
def spreadsheet(tmp_path):
    (tmp_path / "in.csv").write_bytes("Stock list\r\n\r\nitem;price\r\ncafé;1,50\r\ndesk;80\r\n".encode("cp1252"))


@pytest.mark.parametrize("mode", MODES)
def test_a_script_reads_a_spreadsheets_file(run_config, mode):
    assert delivered(run_config(config(python(IMPORT + "read = CSVSource('in.csv')", mode=mode)))) == ROWS


def test_each_python_reads_it_in_its_most_isolated_interpreter(run_config, python_exe):
    mode = "isolated_legacy" if python_exe == sys.executable else "isolated"
    source = python(IMPORT + "read = CSVSource('in.csv')", mode=mode, exe=python_exe)
    assert delivered(run_config(config(source))) == ROWS


@pytest.mark.parametrize(
    "source",
    [
        {"python": {"function": "rp_connect.pipeline:CSVSource", "args": {"path": "in.csv"}}},
        {"python": {"function": "mine.py:source"}},
        {"python": {"function": "mine.py:returning", "args": {"path": "in.csv"}}},
        {"python": {"function": "mine.py:awaited"}},
        {"python": {"function": "mine.py:yielding"}},
    ],
    ids=lambda source: source["python"]["function"],
)
def test_a_function_can_name_or_make_the_source(run_config, tmp_path, source):
    (tmp_path / "mine.py").write_text(
        IMPORT
        + "source = CSVSource('in.csv')\n"
        + "def returning(path): return CSVSource(path)\n"
        + "async def awaited(): return source\n"
        + "def yielding(): yield from source\n"
    )
    assert delivered(run_config(config(source))) == ROWS


def test_every_json_value_is_a_message(run_config, tmp_path):
    (tmp_path / "in.json").write_text('[{"n": 9007199254740993}, null, "12", [1]]')
    result = run_config(config(python(IMPORT + "read = JSONSource('in.json')")))
    assert delivered(result) == [{"n": 9007199254740993}, None, "12", [1]]


@pytest.mark.parametrize(
    ("source", "text", "cause"),
    [
        ("CSVSource('bad')", "a,b\n1,2\n1,2\n1,2,3\n", "bad, line 4: the row has 3 fields"),
        ("CSVSource('bad')", 'a,b\n1,2\n1,2\n1,"2\n', "bad, line 4: a quote is never closed"),
        ("JSONSource('bad')", '{"a":"1","b":"2"}\n' * 2 + "{oops\n", "bad, line 3: invalid JSON"),
        ("JSONSource('bad')", "[" + '{"a":"1","b":"2"},\n' * 2 + "12", "bad, line 3: the array is never closed"),
    ],
)
def test_a_fault_ends_the_run_after_the_records_before_it(run_config, tmp_path, source, text, cause):
    (tmp_path / "bad").write_text(text)
    records, reason = failure(run_config(config(python(f"{IMPORT}read = {source}"))))
    assert records == [{"a": "1", "b": "2"}] * 2
    assert cause in reason


def test_a_missing_file_is_named(run_config):
    result = run_config(config(python(IMPORT + "def read(): return CSVSource('absent')")))
    assert "cannot read absent: file not found" in failure(result)[1]
