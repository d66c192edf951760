"""Files as people save them are read rightly, or refused with the cause."""

import csv
import gzip
import io
import json
import logging
import os
import random
import threading
from functools import partial
from itertools import chain, islice

import pytest

from rp_connect.pipeline import CallbackSink, ConfigurationError, CSVSource, JSONSource, SourceError
from rp_connect.pipeline._files.json_reader import JSONReader
from rp_connect.pipeline._files.text import decode_blocks
from tests.pipeline.helpers import build, collect

PEOPLE = [{"name": "Åsa", "city": "Malmö", "age": "41"}, {"name": "Bo", "city": "Lund", "age": "7"}]
CLEAN = "name,city,age\nÅsa,Malmö,41\nBo,Lund,7\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


@pytest.fixture
def read(tmp_path):
    def read(source, content, name="data", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return collect(source(tmp_path / name, **options))

    return read


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        str.strip,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: f"\n,,\n{text} , ,\n,,\n  \n",
        lambda text: f"{text}\x1a",
        lambda text: f"sep=,\n{text}",
        lambda text: f"People\n{text}",
        lambda text: f"People of Skåne,,\n,,\n{text}",
        lambda text: f"People, by age\n{text}",
        lambda text: f'"People, by age; all"\nExported:,2026-01-02\n\n{text}',
        lambda text: text.replace("name,city,age", " name , city ,age\xa0"),
        lambda text: text.replace(",", ", "),
        lambda text: f"# Exported: 2026-01-02\n# By: the shop\n{text}",
        lambda text: text.replace("\n", ",\n").replace("age,", "age"),
        lambda text: f"Account:,XX00 0000\nPeriod:,January\n\n{text}",
        lambda text: f"Account:,XX00 0000\nPeriod:,January\n{text}",
        lambda text: f"Holder,Bo Ek,\nPeriod,January,\n,,\n{text}",
        lambda text: "Members\n\nExported,2026-01-02\n" + "Filter,none\n" * 12 + f"\n{text}",
        lambda text: f"Savings,Main\nMonth,May\n\n{text}",
        lambda text: f"Who,,Years\n\n{text}",
        lambda text: f"```csv\n{text}```\n",
        lambda text: text.replace("name,city,age", '"name", "city", "age"'),
    ],
)
def test_csv_forms(read, change, delimiter):
    for encoding in ENCODINGS:
        assert read(CSVSource, change(CLEAN).replace(",", delimiter).encode(encoding)) == PEOPLE


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", []),
        ("a,b\n", []),
        ("name\nAl\n\nBo Ek\n", [{"name": "Al"}, {"name": "Bo Ek"}]),
        ('name\n"Ek, Bo"\n', [{"name": "Ek, Bo"}]),
        ("tags\na\nb;c\nd\n", [{"tags": "a"}, {"tags": "b;c"}, {"tags": "d"}]),
        ("a;b\n1,5;x,y,z\n", [{"a": "1,5", "b": "x,y,z"}]),
        ("a,b\n1,x;y;z\n", [{"a": "1", "b": "x;y;z"}]),
        ('"a,b";c\n"1,2";3\n', [{"a,b": "1,2", "c": "3"}]),
        ('a,b\r\n"x\r\n\r\ny", z \r\n', [{"a": "x\r\n\r\ny", "b": " z "}]),
        ('a,b\n5" disk,x\u2028y\x0c\n', [{"a": '5" disk', "b": "x\u2028y\x0c"}]),
        (",a\n0,x\n,y\n", [{"": "0", "a": "x"}, {"": "", "a": "y"}]),
        ('a, b\n1, "x, y"\n2,\n', [{"a": "1", "b": "x, y"}, {"a": "2", "b": ""}]),
        ('a, b, c\n1,"x", y\n2, z, w\n', [{"a": "1", "b": "x", "c": "y"}, {"a": "2", "b": "z", "c": "w"}]),
        ("a,b\n1, x\n", [{"a": "1", "b": " x"}]),
        ("#\n1\n", [{"#": "1"}]),
        ("a,b\n1\n", [{"a": "1", "b": ""}]),
        ("a,b,c\nx,,\ny,z,\n", [{"a": "x", "b": "", "c": ""}, {"a": "y", "b": "z", "c": ""}]),
        ("Staff list\n\nname;city\nAl;Oslo\n", [{"name": "Al", "city": "Oslo"}]),
        ("Sales, March\n\nitem;price\npen;1,5\n", [{"item": "pen", "price": "1,5"}]),
        ("Account:;X\nPeriod:;May\n\nDate;Sum\n02.01.2026;-4,50\n", [{"Date": "02.01.2026", "Sum": "-4,50"}]),
        (
            "Mail addresses\na@x.org;b@x.org\nc@x.org;d\n",
            [{"Mail addresses": m} for m in ("a@x.org;b@x.org", "c@x.org;d")],
        ),
        ('a,b,c\n1,"High St, 4\nOslo, Norway",2\n', [{"a": "1", "b": "High St, 4\nOslo, Norway", "c": "2"}]),
        ('a\tb\n"x\ty"\t"two\nlines"\n', [{"a": "x\ty", "b": "two\nlines"}]),
        ("name,city\nAl,Oslo\n\nBo,Lund\n", [{"name": "Al", "city": "Oslo"}, {"name": "Bo", "city": "Lund"}]),
        ("Fruit,Hue\nFig,Red\n\nLime,Green\n", [{"Fruit": "Fig", "Hue": "Red"}, {"Fruit": "Lime", "Hue": "Green"}]),
        ("key,value\nname,Al\n\ncity,Oslo\n", [{"key": "name", "value": "Al"}, {"key": "city", "value": "Oslo"}]),
        ('a,b\n1,"High St\nOslo, Norway"\n', [{"a": "1", "b": "High St\nOslo, Norway"}]),
        ("Sales\n\nitem,2025,2026\npen,3,4\n", [{"item": "pen", "2025": "3", "2026": "4"}]),
        ("{a},'b\n1,2\n", [{"{a}": "1", "'b": "2"}]),
        ("a\n£1\n£2\né".encode("cp1252"), [{"a": "£1"}, {"a": "£2"}, {"a": "é"}]),
    ],
)
def test_csv_corners(read, content, expected):
    assert read(CSVSource, content) == expected


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_huge_field_and_a_late_accent(read, encoding):
    big = "x, y\n" * 300_000
    assert read(CSVSource, f'a,b\n"{big}",1\nÅsa,2\n'.encode(encoding)) == [
        {"a": big, "b": "1"},
        {"a": "Åsa", "b": "2"},
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b, a\n1,2,3\n", "line 1: the header repeats the name 'a'"),
        ("a,b\n1,2\n\n1,2,3\n", "line 4: the row has 3 fields, but the header names 2"),
        ("a,b\n1,2,3\n", "line 2: the row has 3 fields"),
        ("a,b\nx,y,z\nu,v,w\n", "line 2: the row has 3 fields"),
        ("a,b,\n1,2,3\n", "line 2: the row has 3 fields"),
        ("price\n1,5\n2,5\n", "line 2: the row has 2 fields"),
        ("name\nAl\nEk, Bo\nCy\n", "line 3: the row has 2 fields"),
        ("full name\nEk, Bo\nLi, Cy\n", "line 1: this could be the header, or a title.*header_line=2"),
        ("Sales, March\nitem,count\npen,3\n", "line 1: this could be the header, or a title.*header_line=2"),
        ("Members, January\nname;age\n", "line 1: this could be the header, or a title.*header_line=2"),
        ("Who,,Cost\nid,name,price\n1,Al,2\n", "line 1: this could be the header, or a title.*header_line=2"),
        ("tags\na;b\nc;d\n", "line 1: this could be the header, or a title"),
        ("Tags in use\nred;blue\ngreen;black\n", "line 1: this could be the header, or a title.*header_line=2"),
        ("Holder;Bo\nPeriod;May\n\nDate;Sum\n02.01.2026;4\n", "line 1: this could be the header.*header_line=4"),
        ("name,age\nAl,3\n\nitem,shop,price\npen,Oslo,2\n", "line 4: the row has 3 fields"),
        ("Holder;Bo\nPeriod;May\n\nGuest;Town\nAl;Oslo\n", "line 1: this could be the header.*header_line=4"),
        ("Club;Rovers\n\nName;City\nAl;Oslo\n", "line 1: this could be the header.*header_line=3"),
        ("Club,Rovers\nKit,Red\n\nguest,town\nAl,Oslo\nBo,Lund\n", "line 1: this could be the header.*header_line=4"),
        ("fruit,hue\nfig,red\nlime,green\n\nitem,shop,price\npen,Oslo,2\n", "line 1: this could.*header_line=5"),
        ("key,value\nname,Al\n\nitem,shop,price\npen,Oslo,2\n", "line 1: this could be the header.*header_line=4"),
        ('id,title\n1,"Open start\n2,Single 7"\n', "line 2: a quoted field runs to line 3.*quoting="),
        ('title,id\n"Open start,1\nSingle 7",2\n', "line 2: a quoted field runs to line 3.*quoting="),
        ("name,note\nEk, Bo,\nAl,x\n", "line 2: the row has 3 fields"),
        ("name,note\nAl,x,\nCy,y,\nEk, Bo,,\n", "line 4: the row has 4 fields"),
        ("Staff list\n\nname\nAl\n", "line 1: this could be the header, or a title.*header_line=3"),
        ("# Exported\n# By us\nname\nAl\n", "line 1: this could be the header, or a title.*header_line=3"),
        ("Source: the shop\nname\nAl\n", "line 1: this could be the header, or a title.*header_line=2"),
        ("a,b\n" + "1,2\n" * 50_000 + "1,2,3\n1\n", "line 50002: the row has 3 fields"),
        ("a,b\r\n" + "1,2\r\n" * 50_000 + '1,"2\r\n3,4\r\n', "line 50002: a quote is never closed"),
        ("a,b;c\n1,2;3\n", "line 1: both .* could separate the fields; give delimiter="),
        ('a,b\n1,2\n3,"open\n4,5\n', "line 3: a quote is never closed"),
        ('a,b\n"x"y,2\n', "line 2: text follows a closing quote"),
        (b"a\n\xc3\xa5\n\xe5\n", "line 3: byte 0xe5 is not utf-8"),
        (b"a\n\xc3\xa5\n" + b"x\n" * 50_000 + b"\xe5\n", "line 50003: byte 0xe5 is not utf-8"),
        ("имя,город\nИван,Москва\n".encode("cp1251"), "line 1: the text is not UTF-8, UTF-16 or Windows-1252"),
        (b"a,b\n1,\x00\n", "line 2: a NUL byte"),
        (b"\xfd7zXZ\x00", "compressed with xz"),
        (b"PK\x03\x04....", "Excel workbook"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_csv_refusals(read, content, message):
    with pytest.raises(SourceError, match=f"data.*{message}"):
        read(CSVSource, content)


def test_the_cures_work(read):
    assert read(CSVSource, "tags\na;b\n", header_line=1) == [{"tags": "a;b"}]
    assert read(CSVSource, "tags\na;b\nc;d\n", header_line=2) == [{"a": "c", "b": "d"}]
    assert read(CSVSource, "a,b;c\n1,2;3\n", delimiter=";") == [{"a,b": "1,2", "c": "3"}]
    assert read(CSVSource, "имя\nИван\n".encode("cp1251"), encoding="cp1251") == [{"имя": "Иван"}]
    assert read(CSVSource, CLEAN.encode("utf-8-sig"), encoding="utf-8") == PEOPLE


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (['1,"Blue" Monday,1990', "2,Plain,1991"], "text follows a closing quote"),
        (['1,"Open start,1990', "2,Plain,1991"], "a quote is never closed"),
        (['1,"Open start,1990', "2,Plain,1991", '3,Single 7",1992', "4,Last,1993"], "a quoted field runs to line 4"),
        (['1,"Open start,1990', '2,Single,7"', "3,Last,1993"], "a quoted field runs to line 3"),
        (['1,Same,"', '2,Again,"'], "a quoted field runs to line 3"),
    ],
)
def test_quotes_that_are_text_never_merge_rows(read, lines, cause, delimiter):
    content = "\n".join(["id,title,year", *lines, ""]).replace(",", delimiter)
    with pytest.raises(SourceError, match=f"line 2: {cause}.*quoting=csv.QUOTE_NONE"):
        read(CSVSource, content)
    assert [",".join(row.values()) for row in read(CSVSource, content, quoting=csv.QUOTE_NONE)] == lines


def test_quoting_can_say_that_such_lines_are_one_field(read):
    assert read(CSVSource, 'a\tb\n1\t"x\n2\ty"\n', quoting=csv.QUOTE_MINIMAL) == [{"a": "1", "b": "x\n2\ty"}]
    with pytest.raises(ConfigurationError, match="quoting must be"):
        CSVSource("data", quoting=False)


@pytest.mark.parametrize(
    ("source", "name", "text", "expected"),
    [
        (CSVSource, "a.csv.gz", CLEAN, PEOPLE),
        (JSONSource, "a.json.gz", json.dumps(PEOPLE), PEOPLE),
        (JSONSource, "a.JSONL.GZ", "[1, 2]\n", [[1, 2]]),
    ],
)
def test_gzip_is_known_by_its_content(read, source, name, text, expected):
    content = text.encode("utf-16")
    members = gzip.compress(content[:9]) + gzip.compress(content[9:])
    assert read(source, gzip.compress(content), name) == read(source, members, name) == expected
    assert read(source, content, name) == expected


@pytest.mark.parametrize(("source", "top"), [(CSVSource, "n\n"), (JSONSource, "")])
def test_gzip_that_is_cut_off_or_damaged_fails_after_its_whole_records(tmp_path, source, top):
    numbers = [str(n) for n in range(100_000, 130_000)]
    whole = gzip.compress((top + "\n".join(numbers)).encode())
    damaged = whole[:-8] + bytes(4) + whole[-4:]
    for content, cause in (whole[: len(whole) // 2], "cut off"), (whole[:-1], "cut off"), (damaged, "damaged"):
        (tmp_path / "a.gz").write_bytes(content)
        pipeline, out = build(source(tmp_path / "a.gz"))
        with pytest.raises(SourceError, match=rf"a.gz, line \d+: the gzip data is {cause}"):
            pipeline.run_sync()
        assert len(out) > 10_000
        assert [record["n"] if top else str(record) for record in out] == numbers[: len(out)]


def test_whatever_the_csv_module_writes_is_read_back(read):
    pieces = ["", "", "a", "Bo Ek", " ", "1", "2,5", ", ", ";", "\t", "|", '"', "\n", "\r\n", "é"]
    for seed in range(400):
        rng = random.Random(seed)
        header = rng.sample(["id", "first name", "city", "2026", "note"], rng.randint(2, 5))
        rows = [{name: "".join(rng.choices(pieces, k=2)) for name in header} for _ in range(rng.randint(0, 8))]
        text = io.StringIO()
        writer = csv.DictWriter(text, header, delimiter=rng.choice(",;\t"), quoting=rng.choice([0, csv.QUOTE_ALL]))
        writer.writeheader()
        writer.writerows(rows)
        expected = [row for row in rows if any(map(str.strip, row.values()))]
        assert read(CSVSource, text.getvalue().encode(rng.choice(ENCODINGS))) == expected, text.getvalue()


def test_csv_is_read_the_same_wherever_blocks_are_cut(read, monkeypatch):
    for seed in range(100):
        rng = random.Random(seed)
        monkeypatch.setattr("rp_connect.pipeline._files.text.BLOCK_BYTES", rng.choice([5, 20, 100]))
        header, text = list("abc"[: rng.randint(1, 3)]), io.StringIO()
        cells, weights = ["x", "", " ", "1\r\n2,3\r\n4", '"'], [30, 5, 2, 1, 1]
        rows = [rng.choices(cells, weights, k=len(header) if rng.random() < 0.95 else 0) for _ in range(60)]
        csv.writer(text, lineterminator=rng.choice(["\n", "\r\n", "\r"])).writerows([header, *rows])
        expected = [dict(zip(header, row, strict=True)) for row in rows if any(map(str.strip, row))]
        assert read(CSVSource, text.getvalue(), header_line=1) == expected, seed
        with pytest.raises(SourceError, match=f"line {len(text.getvalue().splitlines()) + 1}: the row has 4"):
            read(CSVSource, f"{text.getvalue()}1,2,3,4\n", header_line=1)


@pytest.mark.parametrize("source", [CSVSource, JSONSource])
def test_an_empty_file_is_remarked_on(read, source, caplog):
    assert read(source, "\n") == []
    assert "data is empty" in caplog.text


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", []),
        (" [ ]\n", []),
        ("[1, null, [2]]", [1, None, [2]]),
        ('{\n"a": [1]\n}', [{"a": [1]}]),
        ('"text"', ["text"]),
        ("[1]\n\n[2, 3]\n", [[1], [2, 3]]),
        ('{"a": 1}\r\n\r\n{"a": "x\u2028"}', [{"a": 1}, {"a": "x\u2028"}]),
        ('{\n"a": 1\n}\n{\n"a": 2\n}\n', [{"a": 1}, {"a": 2}]),
        ("1\n100000000000000000000000001\nInfinity\n", [1, 10**26 + 1, float("inf")]),
    ],
)
def test_json_forms(read, content, expected):
    assert read(JSONSource, content) == expected


def test_json_encodings_and_the_choice_of_lines(read, caplog):
    for encoding in ENCODINGS:
        assert read(JSONSource, json.dumps(PEOPLE, ensure_ascii=False).encode(encoding)) == PEOPLE
    assert "is read as Windows-1252" in caplog.text
    caplog.clear()
    assert read(JSONSource, "[1, 2]\n", jsonl=True) == [[1, 2]]
    assert read(JSONSource, "[\n1,\n2\n]\n", "a.jsonl") == [1, 2]
    assert not caplog.text
    assert read(JSONSource, "[1, 2]\n", "a.jsonl") == [[1, 2]]
    assert "was read as one record" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": }\n', "line 2: invalid JSON: expecting value"),
        ('{"a": 1}\n' * 20_000 + '{"a": 2', "line 20001: invalid JSON"),
        ("[\n" + '{"a": 1},\n' * 20_000 + "]", "line 20002: invalid JSON: a trailing comma"),
        ('{"a": 1,\n}', "line [12]: invalid JSON: .*trailing comma"),
        ("// note\n{}", "line 1: invalid JSON: comments"),
        ("{'a': 1}", "line 1: invalid JSON: .*double quotes"),
        ('{"a": None}', "line 1: invalid JSON: it has null"),
        ("[\n1,\n2", "line 3: the array is never closed"),
        ("[1 2]", "line 1: expected ',' or ']'"),
        ("[\n1]\n[2]", "line 3: more follows the end"),
        ("2026-01-02\n", "line 1: invalid JSON"),
        ("name,age\n", "line 1: invalid JSON"),
        ("[" * 100_000, "line 1: invalid JSON: maximum recursion"),
    ],
    ids=lambda value: value[:20],
)
def test_json_refusals(read, content, message):
    with pytest.raises(SourceError, match=f"data, {message}"):
        read(JSONSource, content)


def random_json(rng, depth=0):
    kind = rng.randrange(4 if depth < 3 else 2)
    if kind == 2:
        return [random_json(rng, depth + 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return {key: random_json(rng, depth + 1) for key in ["id", "b"][: rng.randrange(3)]}
    return rng.choice([None, True, -12345, 1.5e-7, 10**30, "", '}, {"id', '},{"id"', ", ", "]", "é😀\\\n", "\ud800"])


def test_json_is_read_the_same_wherever_blocks_are_cut(read, monkeypatch):
    for seed in range(120):
        rng = random.Random(seed)
        monkeypatch.setattr("rp_connect.pipeline._files.text.BLOCK_BYTES", rng.choice([1, 7, 64, 300]))
        monkeypatch.setattr("rp_connect.pipeline._files.json_reader._WINDOW", rng.choice([5, 50, 1 << 17]))
        values = [random_json(rng) for _ in range(rng.randint(2, 40))]
        array = json.dumps(values, indent=rng.choice([None, 2]), separators=rng.choice([None, (",", ":")]))
        assert read(JSONSource, array) == read(JSONSource, "\n".join(map(json.dumps, values))) == values, seed
        with pytest.raises(SourceError):
            read(JSONSource, array[: rng.randrange(1, len(array))])


@pytest.mark.parametrize(
    "blocks",
    [
        ['{"a": 1}\n', '{"name": "in two pieces", "b": 2', "}\n"],
        ['{"a": 1}\n', '{"b": "' + "long" * 5000, '"}\n'],
        ['{"a": 1}\n', '{"b": 2}'],
        ['{"a": 1}\r{"b"', ": 2}\r"],
    ],
)
def test_a_json_line_is_given_before_anything_after_it_is_read(blocks):
    """Or a pipe's would be late, and a file with no line feed would be held whole."""
    unread = iter([*blocks, "more"])
    records = chain.from_iterable(JSONReader(unread, "a pipe", logging.getLogger()))
    assert list(islice(records, 2)) == [json.loads(line) for line in "".join(blocks).splitlines()]
    assert list(unread) == ["more"]


@pytest.mark.parametrize("source", [CSVSource, JSONSource])
def test_a_missing_file_is_named(source, tmp_path):
    with pytest.raises(SourceError, match="absent: file not found"):
        collect(source(tmp_path / "absent"))
    with pytest.raises(SourceError, match="Is a directory"):
        collect(source(tmp_path))


@pytest.mark.parametrize("size", range(2, 12))
def test_a_character_cut_between_blocks_does_not_change_the_encoding(read, monkeypatch, size):
    monkeypatch.setattr("rp_connect.pipeline._files.text.BLOCK_BYTES", size)
    content = "name\nabc€\n".encode()
    assert read(CSVSource, content) == [{"name": "abc€"}]
    assert "".join(decode_blocks([content[:size], content[size:]], None, "a response")) == content.decode()


@pytest.mark.parametrize(
    ("source", "top", "line", "record"),
    [
        (JSONSource, "", '{"n": 1}', {"n": 1}),
        (JSONSource, "", "1", 1),
        (CSVSource, "a,b\n", "1,2", {"a": "1", "b": "2"}),
        (CSVSource, "Readings\n\na;b\n", "1,5;2", {"a": "1,5", "b": "2"}),
        (partial(CSVSource, header_line=1), "a\n", "1", {"a": "1"}),
    ],
)
def test_lines_from_a_pipe_come_as_they_arrive(tmp_path, source, top, line, record):
    os.mkfifo(pipe := tmp_path / "pipe")
    seen = threading.Semaphore(0)

    def write():
        with pipe.open("w") as file:
            file.write(top)
            for _ in range(3):
                print(line, file=file, flush=True)
                assert seen.acquire(timeout=30)

    threading.Thread(target=write).start()
    assert collect(source(pipe), sinks=[CallbackSink(lambda _: seen.release())]) == [record] * 3
