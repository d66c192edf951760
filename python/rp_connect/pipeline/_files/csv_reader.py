"""Reading CSV."""

import csv
import io
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from rp_connect.pipeline._files.csv_layout import find_layout
from rp_connect.pipeline._files.text import located

MAX_FIELD = 1 << 24
_SAMPLE_LINES = 300
_SAMPLE_CHARACTERS = 1 << 23

Row = dict[str, str]

# A dict display is twice as fast as dict(zip(...)). Only positions go into this text, never the header's names.
_LOOP = """\
def read(reader, position, {names}):
    rows = []
    block = position.block
    for cells in reader:
        if len(cells) == {width} and cells[0].strip():
            {values}, = cells
            rows.append({{{pairs}}})
        else:
            rows += irregular(cells)
        position.row_ended = reader.line_num
        if position.block != block:
            break
    else:
        return rows, False
    return rows, True
"""


class CSVReader:
    """Turns blocks of text into lists of rows."""

    def __init__(
        self, blocks: Iterator[str], name: object, delimiter: str | None, header_line: int | None, log: logging.Logger
    ) -> None:
        # The module's limit is for the whole process, and 128 KiB by default.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
        self._name = name
        self._log = log
        self.block = 0
        self._short_rows = 0
        self._first_short = 0
        self._blocks = self._whole_lines(blocks)
        sample: list[list[str]] = []
        size = 0
        while sum(map(len, sample)) < _SAMPLE_LINES + (header_line or 0) and size < _SAMPLE_CHARACTERS:
            if (lines := next(self._blocks, None)) is None:
                break
            sample.append(lines)
            size += sum(map(len, lines))
        self.delimiter, self._skipped = find_layout(list(chain(*sample)), name, delimiter, header_line)
        if self._skipped and header_line is None:
            log.info("%s: the header is on line %d", name, self._skipped + 1)
        every_line = chain.from_iterable(map(self._enter, chain(sample, self._blocks)))
        self._reader = csv.reader(islice(every_line, self._skipped, None), delimiter=self.delimiter, strict=True)
        self.row_ended = 0
        self._header_width = 0
        self.header = self._guarded(self._read_header)

    def __iter__(self) -> Iterator[list[Row]]:
        if not self.header:
            return
        read = self._compile()
        more = True
        while more:
            rows, more = self._guarded(lambda: read(self._reader, self, *self.header))
            yield rows
        if self._short_rows:
            self._log.warning(
                "%s: %d row(s) had fewer fields than the header, first on line %d; the rest were read as empty",
                *(self._name, self._short_rows, self._first_short),
            )

    @property
    def _line(self) -> int:
        return self._skipped + self._reader.line_num

    def _enter(self, lines: list[str]) -> list[str]:
        self.block += 1
        return lines

    def _whole_lines(self, blocks: Iterator[str]) -> Iterator[list[str]]:
        unfinished: list[str] = []
        count = 0
        for block in blocks:
            # A carriage return at the very end may be half of a line ending.
            end = max(block.rfind("\n"), block.rfind("\r", 0, -1)) + 1
            if end:
                lines = io.StringIO("".join([*unfinished, block[:end]]), newline="").readlines()
                unfinished.clear()
                count += len(lines)
                yield lines
            unfinished.append(block[end:])
            if sum(map(len, unfinished)) > 4 * MAX_FIELD:
                raise located(self._name, count + 1, f"the line is longer than {4 * MAX_FIELD:,} characters")
        # DOS ended its files with Ctrl-Z.
        yield io.StringIO("".join(unfinished).removesuffix("\x1a"), newline="").readlines()

    def _read_header(self) -> list[str]:
        cells = next((cells for cells in self._reader if any(map(str.strip, cells))), [])
        self._header_width, self.row_ended = len(cells), self._reader.line_num
        names = [_unquoted(cell.strip()) for cell in cells]
        while names and not names[-1]:
            names.pop()
        for name, count in Counter(names).items():
            if count > 1:
                cause = f"repeats the name {name!r}" if name else f"has {count} columns with no name"
                raise located(self._name, self._line, f"the header {cause}")
        return names

    def _compile(self) -> Callable[..., tuple[list[Row], bool]]:
        places = range(len(self.header))
        code = _LOOP.format(
            width=len(self.header),
            names=", ".join(f"name{place}" for place in places),
            values=", ".join(f"value{place}" for place in places),
            pairs=", ".join(f"name{place}: value{place}" for place in places),
        )
        names: dict[str, Any] = {"irregular": self._irregular}
        exec(compile(code, "<CSV rows>", "exec"), names)
        read: Callable[..., tuple[list[Row], bool]] = names["read"]
        return read

    def _irregular(self, cells: list[str]) -> list[Row]:
        width = len(self.header)
        if not any(map(str.strip, cells)):
            return []
        if len(cells) > self._header_width or any(map(str.strip, cells[width:])):
            cause = (
                f"the row has {len(cells)} fields, but the header names {width}; "
                f"a field that holds {self.delimiter!r} must be in quotes"
            )
            raise located(self._name, self._line, cause)
        if len(cells) < width:
            self._short_rows += 1
            self._first_short = self._first_short or self._line
        return [dict(zip(self.header, cells + [""] * (width - len(cells)), strict=False))]

    def _guarded(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except csv.Error as error:
            if "expected after" in str(error):
                cause = 'text follows a closing quote; a quote inside a quoted field must be doubled ("")'
                raise located(self._name, self._line, cause) from None
            cause = "" if "end of data" in str(error) else f", or a field is over {MAX_FIELD:,} characters"
            raise located(self._name, self._skipped + self.row_ended + 1, f"a quote is never closed{cause}") from None


def _unquoted(name: str) -> str:
    """Return a header's name without the quotes that a space before them hid from the parser."""
    return name[1:-1].strip() if len(name) > 1 and name[0] == name[-1] == '"' else name
