"""Finding a CSV file's separator and header.

The header is the first row, unless enough signs show that a later one is: see `_missing_signs`. Where just one sign is
missing, the file is refused. `csv.Sniffer` cannot do this: it gives up on a title, a short row or a single column.
"""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from rp_connect.pipeline._files.text import located

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)
_BLANK = re.compile(rf'[\s"{_DELIMITERS}]*')
_VALUE = re.compile(r"\W*\d|\S+(@|://)")
_COMMENT = re.compile(r"#.|//|```")
_NAME = re.compile(r"[^\W\d][\w ./()-]*")
_LONG_NUMBER = re.compile(r"(\D*\d){5}")
_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")
# Two columns of text have the same shape whether they are labels or a table, so only their words tell them apart.
_FIELD_WORD = re.compile(
    "account|address|age|amount|author|balance|bank|betrag|bic|bis|branch|by|card|category|city|client|closing|"
    "code|comment|company|compte|country|created|cuenta|currency|customer|date|datum|day|department|description|"
    "devise|email|end|exported|fecha|field|filter|from|generated|holder|iban|id|inhaber|item|key|konto|"
    "kontoinhaber|kontonummer|label|manager|monat|moneda|month|name|nom|nombre|note|number|opening|owner|payee|"
    "period|periode|periodo|phone|price|product|période|quarter|range|reference|region|rekening|report|role|saldo|"
    "shop|solde|source|start|statement|status|store|text|time|title|titulaire|to|total|town|type|unit|url|user|"
    "value|valuta|version|von|week|währung|year|zeitraum",
    re.IGNORECASE,
)
_SAMPLE_ROWS = 30
_AWAITED_LINES = 12
_MAX_LABELS = 8


class Layout(NamedTuple):
    """How to read a file."""

    delimiter: str
    skip: int
    """The lines above the header."""
    padded: bool = False
    """A space follows each separator, and is no part of the next field."""
    width: int = 0
    """The cells that most rows have, if those end with a separator."""


class _Row(NamedTuple):
    line: int
    cells: list[str]
    filled: int
    """The cells up to the last that is not empty."""
    after_blank: bool

    @property
    def spaced(self) -> bool:
        """A space follows each separator, as in a sentence."""
        return self.filled > 1 and all(cell[:1] == " " for cell in self.cells[1 : self.filled])


class _Table(NamedTuple):
    delimiter: str
    rows: list[_Row]
    """The header, and the rows below it."""
    rival: _Row | None
    """An earlier row that could as well be the header."""

    @property
    def is_evident(self) -> bool:
        return not self.rival and self.rows[0].filled > 1 and any(len(row.cells) > 1 for row in self.rows[1:2])

    @property
    def misfit(self) -> tuple[bool, int, bool, int]:
        """What speaks against this separator, the weightiest first. A wrong one leaves quotes in the names."""
        header, *below = self.rows
        is_sentence = header.spaced and not any(row.spaced for row in below)
        return '"' in "".join(header.cells), sum(len(row.cells) == 1 for row in below), is_sentence, header.line


def find_layout(
    blocks: Iterable[list[str]], name: object, delimiter: str | None, header_line: int | None, quoting: int
) -> Layout:
    """Return the layout that a file's first lines show, or raise if they leave it in doubt.

    No further block of lines is read once there is a table, so that a pipe's first record comes at once.
    """
    lines: list[str] = []
    tables: list[_Table] = []
    skip = (header_line or 1) - 1
    awaited = 2 if header_line else _AWAITED_LINES
    for block in blocks:
        if not lines and block and (declared := _SEP_LINE.fullmatch(block[0])):
            delimiter, skip = delimiter or declared[1], max(skip, 1)
        arrived = sum(not _BLANK.fullmatch(line) for line in block[max(skip - len(lines), 0) :])
        lines += block
        if arrived:
            samples = ((mark, _rows(lines[skip:], skip, mark, quoting)) for mark in delimiter or _DELIMITERS)
            tables = [_table(mark, rows, header_line is None) for mark, rows in samples if rows]
            if (awaited := awaited - arrived) <= 0 or any(table.is_evident for table in tables):
                break

    split = sorted((table for table in tables if table.rows[0].filled > 1), key=lambda table: table.misfit)
    if not split:
        if tables and header_line is None:
            _refuse_title_of_column(tables[0].rows, name)
        return Layout(delimiter or ",", skip)
    mark, (header, *below), rival = split[0]
    if rival:
        raise _title_or_header(name, rival, header)
    if len(split) > 1 and split[1].misfit == split[0].misfit:
        cause = f"both {mark!r} and {split[1].delimiter!r} could separate the fields; give delimiter="
        raise located(name, header.line, cause)
    padded = header.spaced and any(cell[:1] == " " for row in below[:1] for cell in row.cells[1:])
    # An empty cell too many in just a few rows is more likely a separator in a field, which moves the later fields.
    widths = [len(row.cells) for row in below if row.filled <= header.filled < len(row.cells)]
    return Layout(mark, header.line - 1, padded, min(widths) if 2 * len(widths) > len(below) else 0)


def _rows(lines: list[str], skip: int, delimiter: str, quoting: Any) -> list[_Row]:
    """Return the first rows that are not blank."""
    # The added quote ends a field that goes on past these lines.
    reader = csv.reader([*lines, '"'], delimiter=delimiter, quoting=quoting, strict=True)
    rows: list[_Row] = []
    line, after_blank = skip + 1, False
    # An error means nothing with the wrong separator, and with the right one the real reading reports it.
    with suppress(csv.Error):
        while len(rows) < _SAMPLE_ROWS and (cells := next(reader, None)) is not None:
            blank = _BLANK.fullmatch("".join(cells)) is not None
            if not blank:
                filled = max(place for place, cell in enumerate(cells, 1) if cell.strip())
                rows.append(_Row(line, cells, filled, after_blank))
            line, after_blank = skip + reader.line_num + 1, blank
    return rows


def _table(delimiter: str, rows: list[_Row], may_have_titles: bool) -> _Table:
    start, doubted = 0, 0
    for at in range(1, len(rows) if may_have_titles else 0):
        missing = _missing_signs(rows[start:at], rows[at:])
        if missing <= 0:
            start, doubted = at, 0
        elif missing == 1 and not doubted:
            doubted = at
    return _Table(delimiter, rows[doubted or start :], rows[start] if doubted else None)


def _missing_signs(above: list[_Row], table: list[_Row]) -> int:
    """Return how many more signs it would take to show that `table` starts with the header, and `above` is titles.

    The signs are a gap between the two, names above a column of values, and titles that read as remarks. Titles of
    one cell need one sign, titles of several cells need two, and titles that could be a table need all three.
    Three are missing wherever the signs do not apply.
    """
    header, *below = table
    split = [row for row in above if row.filled > 1]
    widest = max(row.filled for row in above)
    is_spaced_out = all(row.after_blank for row in above[1:] + below) and len(above) + len(below) > 2
    is_set_off = (header.after_blank and not is_spaced_out) or all(row.filled == 1 < len(row.cells) for row in above)
    # A header seldom holds a date or an account's number.
    has_long_number = any(_LONG_NUMBER.match(cell) for row in split[:1] for cell in row.cells)
    are_remarks = has_long_number or all(_is_remark(row, header) for row in split or above)
    are_labels = widest == 2 and len(split) <= _MAX_LABELS and all(_NAME.fullmatch(row.cells[0]) for row in split)

    is_split = header.filled > 1 and (len(below[0].cells) > 1 if below else len(above) == 1 and not split)
    is_data = all(map(_VALUE.match, header.cells[: header.filled]))
    is_surely_table = split and not are_remarks and (_names_values(split) or (len(split) > 1 and not are_labels))
    if is_surely_table or not is_split or (is_data and not is_set_off):
        return 3
    could_be_table = widest >= header.filled
    if could_be_table and not are_remarks and not (are_labels and all(map(_NAME.fullmatch, header.cells))):
        return 3
    missing = 1 + bool(split) + could_be_table - is_set_off - _names_values(table) - are_remarks
    in_doubt = is_data or not below
    if are_labels and not are_remarks:
        if not could_be_table:
            in_doubt |= len(split) > 1 and not _may_be_labels(split)
        elif is_set_off and _is_second_header(split, table):
            return 1
    return max(missing, 1) if in_doubt else missing


def _is_field_name(cell: str) -> bool:
    return any(map(_FIELD_WORD.fullmatch, _WORD.findall(cell)))


def _may_be_labels(rows: list[_Row]) -> bool:
    """Return whether rows of two cells start with a value, or with no header and have names down the first column."""
    has_label = any(_is_field_name(row.cells[0]) for row in rows[1:])
    return not _is_field_name(rows[0].cells[1]) and (has_label or bool(_VALUE.match(rows[0].cells[1])))


def _is_second_header(above: list[_Row], table: list[_Row]) -> bool:
    """Return whether words suggest that a table of two columns starts anew after a blank row."""
    if len(above) > 1 and _may_be_labels(above) and all(_is_field_name(row.cells[0]) for row in above):
        return True
    return _reads_as_names(table) and not _reads_as_names(above)


def _reads_as_names(rows: list[_Row]) -> bool:
    """Return whether each cell of the first row names a field, or is in lower case above a column that is not."""
    header, *below = rows
    return all(
        _is_field_name(cell)
        or (cell.islower() and len(below) > 1 and all("".join(row.cells[i : i + 1])[:1].isupper() for row in below))
        for i, cell in enumerate(header.cells[: header.filled])
    )


def _names_values(rows: list[_Row]) -> bool:
    """Return whether the first row has no value, such as a number or a date, and a column below it has only those."""
    header, *below = rows
    columns = ([cell for row in below for cell in row.cells[i : i + 1] if cell.strip()] for i in range(header.filled))
    return not any(map(_VALUE.match, header.cells)) and any(
        cells and all(map(_VALUE.match, cells)) for cells in columns
    )


def _is_remark(row: _Row, header: _Row) -> bool:
    """Return whether a row is a comment, a label and its value, a sentence, or headings that span several columns."""
    first, *others = row.cells[: row.filled]
    is_label = first.rstrip().endswith(":") if others else ": " in first
    return bool(_COMMENT.match(first)) or is_label or (row.spaced and not header.spaced) or "" in others


def _refuse_title_of_column(column: list[_Row], name: object) -> None:
    """Raise if a single column starts with remarks, or with a phrase and a blank row."""
    first, *below = column
    is_set_off = " " in first.cells[0].strip() and [row.after_blank for row in below[:2]] == [True, False]
    if below and (is_set_off or _is_remark(first, first)):
        raise _title_or_header(name, first, next((row for row in below if not _is_remark(row, row)), below[0]))


def _title_or_header(name: object, first: _Row, second: _Row) -> Exception:
    cause = f"this could be the header, or a title above the one on line {second.line}"
    return located(name, first.line, f"{cause}; give header_line={first.line} or header_line={second.line}")
