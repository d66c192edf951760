"""Finding a CSV file's separator and header.

They are found together, because a title above the header has neither the table's separator nor its width. Each
separator is tried on the first lines, and a reading is taken only if nothing speaks for another.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from rp_connect.pipeline._files.text import located

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)
_NUMERIC = re.compile(r"[-+($€£]*\d[\d.,:/ T+-]*[%)Z€]?")
_REMARK = re.compile(r"#.|//|```|[^:]+: \S")
_MAX_TITLE_ROWS = 20
_ROWS_TRIED = 200


class Layout(NamedTuple):
    """How to read a file."""

    delimiter: str
    skip: int
    """The lines above the header."""
    padded: bool = False
    """A space follows the header's separators and most others, and is no part of the next field."""


class _Row(NamedTuple):
    skip: int
    cells: list[str]
    filled: int
    """The cells up to the last that is not empty."""
    after_blank: bool


class _Reading(NamedTuple):
    delimiter: str
    header: _Row
    fit: float
    """The share of rows that are as wide as the header."""
    doubtful: bool
    """The lines above the header could also be the start of a single column."""


def find_layout(lines: Sequence[str], name: object, delimiter: str | None, header_line: int | None) -> Layout:
    """Return the layout that a file's first lines show, or raise if they leave it in doubt."""
    start = header_line - 1 if header_line else 0
    if lines and (declared := _SEP_LINE.fullmatch(lines[0])):
        delimiter, start = delimiter or declared[1], max(start, 1)
    tables = {mark: _rows(lines, start, mark) for mark in delimiter or _DELIMITERS}
    readings = [reading for mark, rows in tables.items() if (reading := _read(mark, rows, header_line is None))]
    if not readings:
        rows = tables[delimiter or ","]
        if header_line is None and (below := _below_title(rows)):
            raise _title_or_header(name, rows[0], below)
        return Layout(delimiter or ",", start)

    def rank(reading: _Reading) -> tuple[bool, float, int]:
        return not reading.doubtful, reading.fit, -reading.header.skip

    best, *others = sorted(readings, key=rank, reverse=True)
    if best.doubtful and not delimiter:
        raise _title_or_header(name, tables[best.delimiter][0], best.header)
    for other in others:
        # Tabs are rare in text, and so are two semicolons for each comma.
        if rank(other) == rank(best):
            narrow, wide = sorted([best, other], key=lambda reading: (reading.delimiter == "\t", reading.header.filled))
            if wide.delimiter != "\t" and wide.header.filled <= narrow.header.filled + 1:
                cause = f"both {best.delimiter!r} and {other.delimiter!r} could separate the fields; give delimiter="
                raise located(name, best.header.skip + 1, cause)
            best = wide
    body = [row for row in tables[best.delimiter] if row.skip > best.header.skip]
    spaced = [cell[0] == " " for row in body for cell in row.cells[1:] if cell]
    return Layout(best.delimiter, best.header.skip, _is_prose(best.header) and 2 * sum(spaced) > len(spaced))


def _rows(lines: Sequence[str], start: int, delimiter: str) -> list[_Row]:
    """Return the first rows that are not blank."""
    reader = csv.reader(lines[start:], delimiter=delimiter)
    rows: list[_Row] = []
    skip, after_blank = start, False
    try:
        for cells in islice(reader, _ROWS_TRIED * 10):
            filled = max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)
            if filled:
                rows.append(_Row(skip, cells, filled, after_blank))
                if len(rows) == _ROWS_TRIED:
                    break
            skip, after_blank = start + reader.line_num, not filled
    except csv.Error:
        pass  # With the wrong separator this means nothing, and with the right one the real reading reports it.
    return rows


def _read(delimiter: str, rows: list[_Row], allow_title: bool) -> _Reading | None:
    """Return the table that a separator gives, unless that is a single column."""
    if not rows:
        return None
    at, doubtful = _find_header(rows, delimiter) if allow_title else (0, False)
    header, table = rows[at], rows[at:]
    if len(header.cells) < 2:
        return None
    fit = sum(header.filled <= len(row.cells) <= len(header.cells) for row in table) / len(table)
    if fit <= 0.5 and all(len(row.cells) == 1 for row in table[1:]) and delimiter != ",":
        return None
    # With the wrong separator, the quotes of quoted fields are left in the cells.
    stray_quotes = sum(cell.count('"') for cell in header.cells)
    return _Reading(delimiter, header, fit - bool(stray_quotes) / 2, doubtful)


def _find_header(rows: list[_Row], delimiter: str) -> tuple[int, bool]:
    """Return the header's place among the rows, and whether that is in doubt."""
    widths = Counter(row.filled for row in rows if row.filled > 1)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    at = next((place for place, row in enumerate(rows[:_MAX_TITLE_ROWS]) if row.filled >= usual), 0)
    if at == 0 and len(rows) > 2 and _is_prose(rows[0]) and not _is_prose(rows[1]):
        # A title such as "Sales, March" is as wide as a table of two columns.
        at = int(_names_columns(rows[1], rows[2:]))
    if at == 0:
        return 0, False
    titles, header, body = rows[:at], rows[at], rows[at + 1 :]
    names = [cell.strip() for cell in header.cells[: header.filled]]
    set_off = header.after_blank or all(len(row.cells) == len(header.cells) for row in titles)
    lone_cells = all(row.filled == 1 for row in titles)
    if all(map(_is_numeric, names)) or (any(map(_is_numeric, names)) and not (set_off and lone_cells)):
        return 0, False
    if 2 * sum(len(row.cells) > 1 for row in body) <= len(body) and (body or not set_off):
        return 0, False
    if _names_columns(header, body) or (set_off and (lone_cells or header.after_blank)):
        return at, False
    if not lone_cells:
        return 0, False
    # A single column would have its commas in quotes, but any other separator could be plain text in one.
    is_sentence = any(" " in row.cells[0].strip() for row in titles)
    return at, _is_prose(header) or not (delimiter in ",\t" or is_sentence)


def _names_columns(header: _Row, body: list[_Row]) -> bool:
    """Return whether a row is words above a column of numbers."""
    if any(map(_is_numeric, header.cells)):
        return False
    for column in range(header.filled):
        values = [row.cells[column] for row in body if column < row.filled and row.cells[column].strip()]
        if values and 2 * sum(map(_is_numeric, values)) > len(values):
            return True
    return False


def _is_numeric(cell: str) -> bool:
    return len(cell) < 40 and _NUMERIC.fullmatch(cell.strip()) is not None


def _is_prose(row: _Row) -> bool:
    """Return whether a row reads as a phrase: a space follows each separator, and none comes before."""
    cells = row.cells[: row.filled]
    return len(cells) > 1 and all(cell[:1] == " " for cell in cells[1:]) and not cells[0].endswith(" ")


def _below_title(rows: list[_Row]) -> _Row | None:
    """Return the row that could be a single column's header, if remarks or a phrase and a blank line come first."""
    if rows and _REMARK.match(rows[0].cells[0]):
        return next((row for row in rows if not _REMARK.match(row.cells[0])), None)
    titled = (
        len(rows) > 2
        and " " in rows[0].cells[0].strip()
        and rows[1].after_blank
        and not _is_numeric(rows[1].cells[0])
        and not any(row.after_blank for row in rows[2:])
    )
    return rows[1] if titled else None


def _title_or_header(name: object, first: _Row, second: _Row) -> Exception:
    one, other = first.skip + 1, second.skip + 1
    cause = f"this could be the header, or a title above the one on line {other}"
    return located(name, one, f"{cause}; give header_line={one} or header_line={other}")
