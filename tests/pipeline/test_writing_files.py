"""What file sinks write, and what a failure leaves."""

import asyncio
import csv
import gzip
import io
import json
import os
import random
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import numpy
import pytest

from rp_connect.pipeline import (
    CallbackSink,
    ConfigurationError,
    CSVSink,
    CSVSource,
    DataflowError,
    JSONLSink,
    JSONSink,
    JSONSource,
    MapStage,
    PipelineContext,
    SinkError,
    StageError,
)
from tests.pipeline.helpers import collect, fail_on

ROWS = [{"n": str(n), "text": 'é, "q"\n' * 20} for n in range(3000)]
formats = pytest.mark.parametrize(
    ("sink", "source"), [(JSONSink, JSONSource), (JSONLSink, JSONSource), (CSVSink, CSVSource)]
)


plain_and_gzip = pytest.mark.parametrize("name", ["out", "out.gz"])


@pytest.fixture
def name():
    return "out"


@pytest.fixture
def path(tmp_path, name):
    return tmp_path / name


def content(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@pytest.mark.parametrize("indent", [None, 2, 4])
@pytest.mark.parametrize("records", [[], [None], ["é", {"a": [1, {}], "b": []}, [2.5]] * 5])
def test_an_array_looks_as_the_json_module_writes_it(path, indent, records):
    collect(records, sinks=[JSONSink(path, indent=indent)])
    separators = None if indent else (",", ":")
    assert path.read_text() == json.dumps(records, indent=indent, separators=separators, ensure_ascii=False) + "\n"


def test_values_follow_the_runtimes_rules(tmp_path):
    record = {"at": datetime(2026, 1, 2, tzinfo=UTC), "sum": Decimal("1.10"), "nan": float("nan"), "n": numpy.int8(3)}
    record |= {"raw": b"hi", "tags": ("a",), "odd": "\ud800"}
    expected = {"at": "2026-01-02T00:00:00Z", "sum": "1.10", "nan": None, "n": 3, "raw": "aGk=", "tags": ["a"]}
    folder = tmp_path / "new" / "folder"
    collect([record, "text"], sinks=[JSONSink(folder / "a"), JSONLSink(folder / "b")])
    lines = list(map(json.loads, (folder / "b").read_text().splitlines()))
    assert json.loads((folder / "a").read_text()) == lines == [expected | {"odd": "\ud800"}, "text"]

    del record["odd"]
    collect([record], sinks=[CSVSink(folder / "c")])
    assert (folder / "c").read_text().splitlines()[1] == '2026-01-02T00:00:00Z,1.10,,3,aGk=,"[""a""]"'
    with pytest.raises(SinkError, match=r"type object as JSON, at root\['a'\]"):
        collect([{"a": object()}], sinks=[JSONSink(folder / "a")])


@formats
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@plain_and_gzip
def test_a_file_can_be_written_appended_to_and_rewritten_from_itself(path, sink, source, encoding):
    for rows in [], ROWS[:2], [], ROWS[2:]:
        collect(rows, sinks=[sink(path, encoding=encoding, append=True)])
    appended = content(path)
    assert collect(source(path), sinks=[sink(path, encoding=encoding)]) == collect(source(path)) == ROWS
    assert content(path) == appended
    assert os.listdir(path.parent) == [path.name]
    with pytest.raises(ConfigurationError, match="while it is read"):
        collect(source(path), sinks=[sink(path, append=True)])


@formats
@plain_and_gzip
def test_a_sink_alone_leaves_a_whole_file_at_each_flush(path, sink, source):
    ctx, writer = PipelineContext("alone"), sink(path)
    path.write_text("earlier")
    for count in 1, 2:
        asyncio.run(writer.write(ROWS[count - 1], ctx))
        asyncio.run(writer.flush(ctx))
        assert (collect(source(path)), os.listdir(path.parent)) == (ROWS[:count], [path.name])
        assert content(path)


@formats
@pytest.mark.parametrize("append", [False, True])
@plain_and_gzip
def test_a_failed_run_leaves_the_earlier_file(path, sink, source, append):
    class FailsToFlush(CallbackSink):
        async def flush(self, ctx):
            raise OSError("disk full")

    collect(ROWS[:1], sinks=[sink(path)])
    before = path.read_bytes()
    assert content(path)
    with pytest.raises(StageError):
        collect(ROWS, MapStage(fail_on(ROWS[-1])), sinks=[sink(path, append=append)])
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, [path.name])
    with pytest.raises(SinkError, match="disk full"):
        collect(ROWS, sinks=[sink(path, append=append), FailsToFlush(id)])
    assert path.read_bytes() == before


def test_an_endless_run_shows_its_lines_and_still_gives_way_to_the_earlier_file(path, wait_until):
    def records():
        yield 1
        wait_until(lambda: path.exists() and path.read_text() == "1\n")
        raise OSError("gone")

    path.write_text("earlier")
    with pytest.raises(DataflowError, match="gone"):
        collect(records(), sinks=[JSONLSink(path)])
    assert {file.name: file.read_text() for file in path.parent.iterdir()} == {"out": "earlier", "out.partial": "1\n"}


@formats
@plain_and_gzip
def test_a_record_torn_by_a_kill_is_cut_off_before_appending(path, sink, source):
    program = f"""
import asyncio, os, sys
from rp_connect.pipeline import *
sink = {sink.__name__}(sys.argv[1], append=True)
asyncio.run(sink.write({ROWS[0]!r}, None))
asyncio.run(sink.flush(None))
asyncio.run(sink.write({{"n": "x" * 1_000_000}}, None))
os.truncate(sys.argv[1], 600)
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", program, path], check=True)
    collect(ROWS[1:3], sinks=[sink(path, append=True)])
    assert (collect(source(path)), os.listdir(path.parent)) == (ROWS[:3], [path.name])
    assert content(path)


@formats
def test_gzip_holds_what_a_plain_file_would(tmp_path, sink, source):
    for rows in [], ROWS:
        collect(rows, sinks=[sink(tmp_path / "a"), sink(tmp_path / "a.GZ")])
        assert subprocess.check_output(["gzip", "-dc", tmp_path / "a.GZ"]) == (tmp_path / "a").read_bytes()
    assert (tmp_path / "a.GZ").stat().st_size < (tmp_path / "a").stat().st_size / 10


def test_lines_are_appended_to_another_programs_gzip(tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(b"1"))
    collect([2], sinks=[JSONLSink(path, append=True)])
    assert content(path) == b"1\n2\n"


@pytest.mark.parametrize(
    ("sink", "name", "before", "cause"),
    [
        (JSONLSink, "a.gz", gzip.compress(b"1\n")[:-3], "the gzip data is cut off"),
        (JSONLSink, "a.gz", b"1\n", "which is not gzip"),
        (JSONLSink, "a", gzip.compress(b"1\n"), "which is gzip"),
        (JSONSink, "a.gz", gzip.compress(b"[1]\n"), "which another program compressed"),
    ],
    ids=["cut off", "plain", "misnamed", "array"],
)
def test_a_file_that_appending_would_spoil_is_left_alone(path, sink, before, cause):
    path.write_bytes(before)
    with pytest.raises(SinkError, match=f"cannot append.*{cause}"):
        collect([2], sinks=[sink(path, append=True)])
    assert path.read_bytes() == before


def test_another_compression_is_refused():
    with pytest.raises(ConfigurationError, match="the only compression is gzip"):
        JSONLSink("out.jsonl.zst")


def test_a_replaced_file_keeps_its_link_and_its_permissions(path):
    path.touch(mode=0o600)
    (link := path.with_name("link")).symlink_to(path)
    collect([1], sinks=[JSONLSink(link)])
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "1\n", 0o600)


def test_standard_output_is_a_path_like_any_other():
    program = "from rp_connect.pipeline import *; "
    program += "Pipeline('p', IterableSource([1, 2]), sinks=[JSONSink('/dev/stdout', indent=None)]).run_sync()"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"[1,2]\n"


def test_paths_that_cannot_work_are_refused_before_anything_is_read(path):
    with pytest.raises(ConfigurationError, match="two sinks write"):
        collect([1], sinks=[JSONSink(path), JSONLSink(path)])
    with pytest.raises(SinkError, match="Is a directory"):
        collect(map(pytest.fail, ["read"]), sinks=[JSONSink(path.parent)])
    assert os.listdir(path.parent) == []


def test_csv_columns(path):
    collect([{"a": 1, "b": None}, {"b": 2.5, "a": True}, {"b": "x"}], sinks=[CSVSink(path, delimiter=";")])
    assert path.read_bytes() == b"a;b\r\n1;\r\nTrue;2.5\r\n;x\r\n"
    collect([], sinks=[CSVSink(path, fields=["b", "a"])])
    assert path.read_bytes() == b"b,a\r\n"
    with pytest.raises(SinkError, match="record 3 has the new column 'c'"):
        collect([{"a": 1, "b": 1}, {"a": 1, "b": 1}, {"a": 1, "c": 1}], sinks=[CSVSink(path)])
    with pytest.raises(SinkError, match="needs dict records, but record 2 is a list"):
        collect([{"a": 1}, [1]], sinks=[CSVSink(path)])


@pytest.mark.parametrize("other", [{}, {"b": ""}])
def test_formulas_stay_text(path, other):
    risky, safe = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =1"], ["-5", "+1.5", "-1e3", "a=b", ""]

    def written(**options):
        collect([{"=a": value} | other for value in [*risky, *safe, -5]], sinks=[CSVSink(path, **options)])
        with path.open(newline="") as file:
            return [row[0] for row in csv.reader(file)]

    assert written() == ["'=a", *(f"'{value}" for value in risky), *safe, "-5"]
    assert written(escape_formulas=False) == ["=a", *risky, *safe, "-5"]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("other", [{}, {"b": "x"}])
def test_formulas_stay_text_wherever_a_spreadsheet_splits(path, delimiter, other):
    formulas = ["=1+1", " =1", '"=1+1"', "+A1", "-2+3", "@SUM(A1)"]
    risky = [f"{before}{mark}{formula}" for before in ("x", "") for mark in ",;\t\n" for formula in formulas]
    collect([other | {"a": value} for value in risky], sinks=[CSVSink(path, delimiter)])
    for mark in ",;\t":
        with path.open(newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=mark) for cell in row]
        assert [cell for cell in cells if cell.lstrip(" ").startswith(tuple("=+-@"))] == []

    safe = ["a;b", "1;-2.5;+3", "[1,-2]", "Hello, @bo", "To do:\n- milk\n- eggs", "a, -b"]
    collect([other | {"a": value} for value in safe], sinks=[CSVSink(path, delimiter)])
    assert [row["a"] for row in collect(CSVSource(path, delimiter, header_line=1))] == safe


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    collect([{"ab": "1"}], sinks=[CSVSink("~/out.csv", fields="ab")])
    assert collect(CSVSource("~/out.csv")) == collect(CSVSource(tmp_path / "out.csv")) == [{"ab": "1"}]


def test_a_character_that_the_encoding_lacks_is_named(path):
    with pytest.raises(SinkError, match="cp1252 has no '日'"):
        collect([{"a": "日"}], sinks=[CSVSink(path, encoding="cp1252")])


def test_csv_is_written_as_the_csv_module_writes_it(path):
    pools = [
        ["a", "é", ""],
        [1, -2, True],
        [0.5, 1e300],
        ["x,y", 'a"b', "a\r", "\n", " ", "a;b", "a\tb"],
        [None, 1, "a"],
    ]
    for seed in range(60):
        rng, expected = random.Random(seed), io.StringIO()
        columns, delimiter = dict(zip("abc", rng.choices(pools, k=3), strict=True)), rng.choice(",;\t.")
        records = [{name: rng.choice(pool) for name, pool in columns.items()} for _ in range(rng.randint(1, 20))]
        csv.writer(expected, delimiter=delimiter).writerows([columns, *(record.values() for record in records)])
        collect(records, sinks=[CSVSink(path, delimiter)])
        assert path.read_bytes().decode() == expected.getvalue(), seed
