"""Finding a CSV file's separator and header.

The header is the first row that a separator splits together with the row below it. Nothing further is read, so a
pipe's first record comes at once. `csv.Sniffer` cannot do this: it gives up on a title, a short row or a single
column.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, tee
from typing import NamedTuple

from rp_connect.pipeline._files.text import located

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)
_BLANK = re.compile(rf'[\s"{_DELIMITERS}]*')
_NUMBER = re.compile(r"\W*\d")
_REMARK = re.compile(r"#.|//|```|[^:]+: \S")
_MAX_TITLE_ROWS = 10


class Layout(NamedTuple):
    """How to read a file."""

    delimiter: str
    skip: int
    """The lines above the header."""
    padded: bool = False
    """A space follows each separator, and is no part of the next field."""


class _Row(NamedTuple):
    line: int
    cells: list[str]
    filled: int
    """The cells up to the last that is not empty."""
    after_blank: bool

    @property
    def has_number(self) -> bool:
        return any(map(_NUMBER.match, self.cells))

    @property
    def spaced(self) -> bool:
        """A space follows each separator, as in a sentence."""
        return self.filled > 1 and all(cell[:1] == " " for cell in self.cells[1 : self.filled])


def find_layout(lines: Iterator[str], name: object, delimiter: str | None, header_line: int | None) -> Layout:
    """Return the layout that a file's first lines show, or raise if they leave it in doubt."""
    first, skip = next(lines, ""), (header_line or 1) - 1
    if declared := _SEP_LINE.fullmatch(first):
        delimiter, skip = delimiter or declared[1], max(skip, 1)
    marks = delimiter or _DELIMITERS
    copies = tee(islice(chain([first], lines), skip, None), len(marks))
    readers = {mark: _rows(copy, skip, mark) for mark, copy in zip(marks, copies, strict=True)}
    tables = {mark: list(islice(reader, 1)) for mark, reader in readers.items()}

    for at in range(1 if header_line else _MAX_TITLE_ROWS + 1):
        for mark, reader in readers.items():
            tables[mark] += islice(reader, 1)
        if headers := {mark: rows[at] for mark, rows in tables.items() if _starts_table(rows, at)}:
            mark = _only_separator(headers, name)
            *titles, header, below = tables[mark]
            if not _are_titles(titles, header, below, name):
                break
            # "Sales, March" is as wide as a table of two columns, and so are headings that each span several.
            is_odd = (header.spaced and not below.spaced) or "" in header.cells[1 : header.filled]
            may_be_title = is_odd and not (header_line or below.has_number)
            if may_be_title and (third := next(readers[mark], None)) and third.has_number:
                raise _title_or_header(name, header, below)
            return _layout(mark, header, below)

    # A single column, a header alone, or rows of another width, which the reader reports.
    headers = {mark: rows[0] for mark, rows in tables.items() if rows and rows[0].filled > 1}
    mark = _only_separator(headers, name) if headers else marks[0]
    rows = tables[mark]
    if not header_line and len(rows) > 1:
        # Another separator splits the last of two rows, as it would a header below a title.
        if len(rows[1].cells) == 1 and any(len(other) == 2 and other[1].filled > 1 for other in tables.values()):
            raise _title_or_header(name, *rows[:2])
        if not headers:
            _refuse_title(rows, name)
    return _layout(mark, *rows[:2]) if headers else Layout(mark, skip)


def _layout(delimiter: str, header: _Row, below: _Row | None = None) -> Layout:
    padded = header.spaced and below is not None and any(cell[:1] == " " for cell in below.cells[1:])
    return Layout(delimiter, header.line - 1, padded)


def _rows(lines: Iterator[str], skip: int, delimiter: str) -> Iterator[_Row]:
    """Yield the rows that are not blank."""
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    line, after_blank = skip + 1, False
    # An error means nothing with the wrong separator, and with the right one the real reading reports it.
    with suppress(csv.Error):
        for cells in reader:
            blank = _BLANK.fullmatch("".join(cells)) is not None
            if not blank:
                filled = max(place for place, cell in enumerate(cells, 1) if cell.strip())
                yield _Row(line, cells, filled, after_blank)
            line, after_blank = skip + reader.line_num + 1, blank


def _starts_table(rows: list[_Row], at: int) -> bool:
    if len(rows) < at + 2:
        return False
    header, below = rows[at:]
    return header.filled > 1 and len(below.cells) > 1 and below.filled <= header.filled


def _only_separator(headers: dict[str, _Row], name: object) -> str:
    # The wrong separator leaves the quotes of quoted names in the cells.
    mark, *others = [mark for mark, header in headers.items() if '"' not in "".join(header.cells)] or headers
    if others:
        cause = f"both {mark!r} and {others[0]!r} could separate the fields; give delimiter="
        raise located(name, headers[mark].line, cause)
    return mark


def _are_titles(above: list[_Row], header: _Row, below: _Row, name: object) -> bool:
    """Return whether the rows above a table are no part of it. Raise if they could be a single column's start."""
    if not above:
        return True
    # A blank row follows a title, or a spreadsheet pads it to the table's width.
    set_off = header.after_blank or all(row.filled == 1 and len(row.cells) > 1 for row in above)
    if any(row.filled >= (header.filled if set_off else 2) for row in above if header.spaced or not row.spaced):
        return False
    if all(map(_NUMBER.match, header.cells[: header.filled])):
        return False
    is_phrase = " " in above[0].cells[0].strip() and not header.spaced
    if set_off or (not header.has_number and (below.has_number or is_phrase)):
        return True
    raise _title_or_header(name, above[0], header)


def _refuse_title(column: list[_Row], name: object) -> None:
    """Raise if a single column starts with remarks, or with a phrase and a blank row."""
    is_set_off = " " in column[0].cells[0].strip() and [row.after_blank for row in column[1:3]] == [True, False]
    if is_set_off or _REMARK.match(column[0].cells[0]):
        below = next((row for row in column[1:] if not _REMARK.match(row.cells[0])), column[1])
        raise _title_or_header(name, column[0], below)


def _title_or_header(name: object, first: _Row, second: _Row) -> Exception:
    cause = f"this could be the header, or a title above the one on line {second.line}"
    return located(name, first.line, f"{cause}; give header_line={first.line} or header_line={second.line}")
