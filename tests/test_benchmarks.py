"""The harness's own rules. No speed is asserted here."""

import sys
from xml.etree import ElementTree

import pytest

from benchmarks import report
from benchmarks.__main__ import all_rows
from benchmarks.harness import Bench, BenchmarkError, Result, Row, Run, json_lines


def side(times, output="same"):
    runs = iter(times)
    return lambda: Run(next(runs), output)


def test_the_ratio_is_the_median_of_the_pairs_after_the_first(tmp_path):
    result = Bench(tmp_path, pairs=3).compare(side([99, 1, 2, 1]), side([1, 2, 6, 10]), 6000)
    assert result == Result(3, "2.00–10.00; 6k against 1k a second")


@pytest.mark.parametrize(("ours", "theirs", "message"), [("a", "b", "differ"), ("", "", "no output")])
def test_both_sides_must_show_the_same_work(tmp_path, ours, theirs, message):
    with pytest.raises(BenchmarkError, match=message):
        Bench(tmp_path).compare(side([1], ours), side([1], theirs), 1)


@pytest.mark.parametrize("program", ["raise SystemExit(3)", "import sys; print('oh', file=sys.stderr)"])
def test_a_program_that_fails_gives_no_figure(tmp_path, program):
    with pytest.raises(BenchmarkError, match="exited with"):
        Bench(tmp_path).run([sys.executable, "-c", program], quiet=True)


def test_json_is_compared_by_value_and_count():
    assert json_lines(b'{"a":0.30000000000000004,"b":2.0}\n1\n') == json_lines(b'1\n\n{"b":2,"a":0.3}')
    assert json_lines(b"1\n1\n") != json_lines(b"1\n")
    assert json_lines(b"0.31") != json_lines(b"0.3")


def test_writing_one_row_keeps_the_others_and_the_prose(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"before\n{report.START}{report.END}after\n")
    fast = Row("fast", "a", "<b>", None, must=2, aim=3)
    small = Row("small", "c", "", None, must=100, unit=" MiB", lower_is_better=True)
    for row, value in [(small, 46), (fast, 2.5), (fast, 1.5)]:
        report.write(page, [fast, small], row, Result(value))

    lines = page.read_text().splitlines()
    assert (lines[0], lines[-1]) == ("before", "after")
    assert lines[5:-5] == ["| fast | a | <b> | 1.50× (missed) | 2 | 3 |  |", "| small | c |  | 46 MiB | ≤ 100 |  |  |"]
    labels = [element.text for element in ElementTree.parse(tmp_path / "page.svg").iter() if element.text]
    assert labels[-2:] == ["fast", "1.50× <b>"]


def test_no_two_rows_share_a_name():
    names = [row.name for row in all_rows()]
    assert len(names) == len(set(names))
