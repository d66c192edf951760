"""The `csv` scanner and the `csv` input."""

import gzip

import pytest

from tests.files.helpers import csv_input, csv_scanner, each_csv_reader, failure
from tests.streams.helpers import config, delivered

ROWS = [{"id": "1", "item": "café"}, {"id": "2", "item": "desk"}]
CLEAN = "id,item\n1,café\n2,desk\n"


@pytest.fixture
def read(run_config, tmp_path):
    def run(reader, content, *processors, **fields):
        (tmp_path / "in.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return run_config(config(reader("in.csv", **fields), *processors))

    return run


@each_csv_reader
@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n \n"),
        ",\n" + CLEAN + ",\n,\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n"),
        '\ufeff"id","item"\n"1","café"\n"2","desk"',
    ],
)
def test_a_file_saved_another_way_gives_the_same_rows(read, reader, content):
    assert delivered(read(reader, content)) == ROWS


@each_csv_reader
def test_quotes(read, reader):
    content = 'id,item\n1,27" monitor\n2,"a ""b"",\r\n\r\nc"\n3,5"\n'
    assert [row["item"] for row in delivered(read(reader, content))] == ['27" monitor', 'a "b",\n\nc', '5"']


@each_csv_reader
def test_lazy_quotes_allow_a_lone_quote_in_a_quoted_cell_but_not_an_open_one(read, reader):
    rows, reason = failure(read(reader, 'id,item\n1,"a 27" monitor"\n2,"desk\n3,lamp\n', lazy_quotes=True))
    assert rows == [{"id": "1", "item": 'a 27" monitor'}]
    assert "in.csv, line 3: a quote is never closed" in reason


@each_csv_reader
@pytest.mark.parametrize("delimiter", "\t,")
def test_stray_quotes_never_merge_rows(read, reader, delimiter):
    titles = ['"Open start', "Plain", 'Single 7"', "Last"]
    content = "id,title,year\n" + "".join(f"{n},{title},1990\n" for n, title in enumerate(titles))
    content = content.replace(",", delimiter)
    rows, reason = failure(read(reader, content, delimiter=delimiter))
    assert rows == []
    assert "line 2: the lines of a quoted cell look like rows of their own: set `quoting: false`" in reason
    assert [row["title"] for row in delivered(read(reader, content, delimiter=delimiter, quoting=False))] == titles
    assert [row["id"] for row in delivered(read(reader, content, delimiter=delimiter, quoting=True))] == ["0", "3"]


@each_csv_reader
def test_quotes_that_are_text_are_refused_with_their_cure(read, reader):
    content = 'id\ttitle\n1\t"Blue" Monday\n'
    assert "`quoting: false`" in failure(read(reader, content, delimiter="\t"))[1]
    assert delivered(read(reader, content, delimiter="\t", quoting=False)) == [{"id": "1", "title": '"Blue" Monday'}]


@each_csv_reader
def test_labels_above_the_header_are_named_as_a_cause(read, reader):
    content = "Account:;XX00\nPeriod:;January\n\nDate;Payee;Amount\n02.01.2026;Baker;-4,50\n"
    _, reason = failure(read(reader, content, delimiter=";"))
    assert "line 4: the number of cells is 3, and the header has 2: if a title is above the header" in reason


@each_csv_reader
@pytest.mark.parametrize("content", ["", "id,item\n"])
def test_a_file_without_rows_has_no_messages(read, reader, content):
    assert delivered(read(reader, content)) == []


@each_csv_reader
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"3", "the number of cells is 1, and the header has 2"),
        (b"3,lamp,red", "the number of cells is 3, and the header has 2"),
        (b'3,"lamp', "a quote is never closed"),
        (b'3,"lamp\n4,"rug"', "a quote is still open on line 5"),
        (b'3,"Blue" lamp', "text follows a closing quote"),
        (b"3,caf\xe9", "the text is not UTF-8"),
    ],
)
def test_a_bad_row_ends_the_run_after_the_rows_before_it(read, reader, row, cause):
    rows, reason = failure(read(reader, CLEAN.encode() + row + b"\n9,bed\n"))
    assert rows == ROWS
    assert f"in.csv, line 4: {cause}" in reason


@each_csv_reader
@pytest.mark.parametrize(
    ("content", "cure"),
    [
        (CLEAN.replace(",", ";"), 'delimiter: ";"'),
        (CLEAN.replace(",", "\t"), r'delimiter: "\t"'),
        ('"id";"item"\n"1";"desk"\n', 'delimiter: ";"'),
        ("item;price, net\ndesk;1,50\n", 'delimiter: ";"'),
        ("Stock list\n\n" + CLEAN, "if a title is above the header"),
        ("Stock list,\n" + CLEAN, "if a title is above the header"),
        ("Stock,,Price,,Year\nid,item,net,gross,\n1,desk,1,2,2026\n", "if a title is above the header"),
        (CLEAN.replace(",", ", "), "a space follows each comma"),
        ("id,item\r1,desk\r\n", "lines end with CR"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        ("id,item\n1,café,\n2,desk,\n", "the row ends with a delimiter"),
        (gzip.compress(CLEAN.encode(), mtime=0), "the data is gzip"),
        ("id,item,id\n1,desk,2\n", 'two columns named "id"'),
    ],
)
def test_a_layout_that_would_be_misread_is_refused_with_its_cure(read, reader, content, cure):
    rows, reason = failure(read(reader, content))
    assert rows == []
    assert "in.csv, line" in reason
    assert cure in reason


@each_csv_reader
def test_a_delimiter_that_is_set_settles_the_doubt(read, reader):
    assert delivered(read(reader, "item;price, net\ndesk;1,50\n", delimiter=";")) == [
        {"item": "desk", "price, net": "1,50"}
    ]


@each_csv_reader
@pytest.mark.parametrize("args", [[], ["--chilled"]], ids=["linted", "not linted"])
def test_a_delimiter_is_one_character(run_config, reader, args):
    result = run_config(config(reader("in.csv", delimiter=r"\t")), args=args)
    assert result.returncode == 1
    assert "must be one character" in result.stderr


@each_csv_reader
def test_without_a_header_rows_are_arrays(read, reader):
    assert delivered(read(reader, "1,a|b|c\n2,\n", parse_header_row=False)) == [["1", "a|b|c"], ["2", ""]]


def test_continue_on_error_flags_bad_rows_and_reads_on(read):
    show = {"catch": [{"mapping": "root = [@csv_row, this, error()]"}]}
    rows, reason = failure(read(csv_scanner, 'id,item\n1,café\n5\n2,desk\n3,"lamp\n', show, continue_on_error=True))
    assert rows == [ROWS[0], [1, {"id": "5"}, "line 3: the number of cells is 1, and the header has 2"], ROWS[1]]
    assert "line 5: a quote is never closed" in reason


def test_the_input_gives_batches_with_their_header_and_keeps_a_damaged_file(run_config, tmp_path):
    (tmp_path / "a.csv").write_text("z,a\n1,2\n3,4\n5,6\n")
    (tmp_path / "b.csv").write_text("n\n7\n8,9\n")
    show = {"mapping": "root = [@path, @header, batch_size(), @.keys().length()]"}
    rows, reason = failure(run_config(config(csv_input("*.csv", batch_count=2, delete_on_finish=True), show)))
    assert rows == [*(["a.csv", ["z", "a"], size, 4] for size in (2, 2, 1)), ["b.csv", ["n"], 1, 4]]
    assert "b.csv, line 3" in reason
    assert [path.name for path in tmp_path.glob("*.csv")] == ["b.csv"]
