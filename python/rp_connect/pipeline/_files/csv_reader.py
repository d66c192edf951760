"""Reading CSV."""

import csv
import io
import logging
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from rp_connect.pipeline._calls import compiled
from rp_connect.pipeline._files.csv_layout import find_layout
from rp_connect.pipeline._files.text import gathered, located

MAX_FIELD = 1 << 24

_LINE_END = re.compile(r"\r\n?|\n")
_QUOTES_AS_TEXT = "give quoting=csv.QUOTE_NONE if quotes are ordinary text in this file"

Row = dict[str, str]

# A dict display is twice as fast as dict(zip(...)), so these are compiled for the header.
_FROM_READER = """\
def function(reader, position, last_line, rows):
    line = reader.line_num
    try:
        for cells in reader:
            if reader.line_num == line + 1:
                line += 1
            else:
                refuse_merged_rows(cells, line)
                line = reader.line_num
            if len(cells) == {width} and cells[0].strip():
                {values}, = cells
                rows.append({{{pairs}}})
            else:
                rows += irregular(cells)
            if line >= last_line:
                break
    finally:
        position.row_ended = line
"""
_FROM_CELLS = """\
def function(cells):
    return [
        {{{pairs}}}
        for {values}, _ in zip(*[iter(cells)] * ({width} + 1))
        if value0.strip() or "".join([{values}]).strip()
    ]
"""


class CSVReader:
    """Turns blocks of text into lists of rows. A regular block with no quotes is split; the csv module reads others."""

    def __init__(
        self,
        blocks: Iterator[str],
        name: object,
        log: logging.Logger,
        delimiter: str | None,
        header_line: int | None = None,
        quoting: int | None = None,
    ) -> None:
        # The module's limit is for the whole process, and 128 KiB by default.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
        self._name = name
        self._log = log
        self._short_rows = 0
        self._first_short = 0
        self._blocks = self._whole_lines(blocks)
        self._queue: deque[list[str]] = deque()
        self._queued = 0  # The lines that the reader has had, or has waiting.
        self._bypassed = 0  # The lines that went by it.
        self._quoting = quoting
        rule: Any = quoting or csv.QUOTE_MINIMAL
        layout = find_layout(self._look_ahead(), name, delimiter, header_line, rule)
        self.delimiter, self._bypassed, self._padded, self._most_cells = layout
        if self._bypassed and header_line is None:
            log.info("%s: the header is on line %d", name, self._bypassed + 1)
        self._queue = deque([list(chain.from_iterable(self._queue))[self._bypassed :]])
        self._queued = len(self._queue[0])
        lines = chain.from_iterable(self._lines())
        self._reader = csv.reader(
            lines, delimiter=self.delimiter, quoting=rule, skipinitialspace=self._padded, strict=True
        )
        self.row_ended = 0
        self.header = self._guarded(self._read_header)

    def __iter__(self) -> Iterator[list[Row]]:
        if not self.header:
            self._log.warning("%s is empty", self._name)
            return
        from_reader, from_cells = self._compile(_FROM_READER), self._compile(_FROM_CELLS)
        while True:
            if self._reader.line_num < self._queued:
                yield from gathered(partial(self._guarded, from_reader, self._reader, self, self._queued))
            elif (text := next(self._blocks, None)) is None:
                break
            elif cells := self._split(text):
                self._bypassed += len(cells) // (len(self.header) + 1)
                yield from_cells(cells)
            else:
                self._enqueue(text)
        if self._short_rows:
            self._log.warning(
                "%s: %d row(s) had fewer fields than the header, first on line %d; the rest were read as empty",
                *(self._name, self._short_rows, self._first_short),
            )

    @property
    def _line(self) -> int:
        return self._bypassed + self._reader.line_num

    def _look_ahead(self) -> Iterator[list[str]]:
        """Yield each block's lines, which stay in the queue."""
        for text in self._blocks:
            self._enqueue(text)
            yield self._queue[-1]

    def _enqueue(self, text: str) -> None:
        self._queue.append(io.StringIO(text, newline="").readlines())
        self._queued += len(self._queue[-1])

    def _lines(self) -> Iterator[list[str]]:
        """Feed the reader, which takes further blocks itself only while it is inside quotes or above the header."""
        while True:
            if self._queue:
                yield self._queue.popleft()
            elif (text := next(self._blocks, None)) is None:
                return
            else:
                self._enqueue(text)

    def _split(self, text: str) -> list[str] | None:
        """Return the cells of lines that are all plain and as wide as the header, with a line feed after each row's."""
        if '"' in text or self._padded or not text.endswith("\n"):
            return None
        if "\r" in text and "\r" in (text := text.replace("\r\n", "\n")):
            return None
        width, mark = len(self.header), self.delimiter
        spread = text.replace("\n", f"{mark}\n{mark}")
        lines, cells = (len(spread) - len(text)) // 2, spread.split(mark)
        regular = len(cells) == lines * (width + 1) + 1 and cells[width :: width + 1].count("\n") == lines
        return cells if regular else None

    def _whole_lines(self, blocks: Iterator[str]) -> Iterator[str]:
        unfinished: list[str] = []
        for block in blocks:
            # A carriage return at the very end may be half of a line ending.
            end = block.rfind("\n") + 1
            if end := max(end, block.rfind("\r", end, -1) + 1):
                yield "".join([*unfinished, block[:end]])
                unfinished.clear()
            unfinished.append(block[end:])
            if sum(map(len, unfinished)) > 4 * MAX_FIELD:
                cause = f"the line is longer than {4 * MAX_FIELD:,} characters"
                raise located(self._name, self._bypassed + self._queued + 1, cause)
        # DOS ended its files with Ctrl-Z.
        yield "".join(unfinished).removesuffix("\x1a")

    def _read_header(self) -> list[str]:
        cells = next((cells for cells in self._reader if any(map(str.strip, cells))), [])
        self._refuse_merged_rows(cells, 0)
        self._most_cells, self.row_ended = max(self._most_cells, len(cells)), self._reader.line_num
        names = [cell.strip() if self._quoting == csv.QUOTE_NONE else _unquoted(cell.strip()) for cell in cells]
        while names and not names[-1]:
            names.pop()
        for name, count in Counter(names).items():
            if count > 1:
                cause = f"repeats the name {name!r}" if name else f"has {count} columns with no name"
                raise located(self._name, self._line, f"the header {cause}")
        return names

    def _compile(self, template: str) -> Callable[..., Any]:
        places = range(len(self.header))
        code = template.format(
            width=len(self.header),
            values=", ".join(f"value{place}" for place in places),
            pairs=", ".join(f"name{place}: value{place}" for place in places),
        )
        names = {f"name{place}": name for place, name in enumerate(self.header)}
        calls = {"irregular": self._irregular, "refuse_merged_rows": self._refuse_merged_rows}
        return compiled(code, "CSV rows", names | calls)

    def _refuse_merged_rows(self, cells: list[str], lines_before: int) -> None:
        if self._quoting is None and _looks_like_rows(cells, self.delimiter, self._most_cells or len(cells)):
            cause = (
                f"a quoted field runs to line {self._line}, but its lines look like rows of their own; "
                f"{_QUOTES_AS_TEXT}, or quoting=csv.QUOTE_MINIMAL if it is one field"
            )
            raise located(self._name, self._bypassed + lines_before + 1, cause)

    def _irregular(self, cells: list[str]) -> list[Row]:
        width = len(self.header)
        # The fence that opens a Markdown block is skipped as a title, and this one closes it.
        if not any(map(str.strip, cells)) or cells == ["```"]:
            return []
        if len(cells) > self._most_cells or any(map(str.strip, cells[width:])):
            cause = (
                f"the row has {len(cells)} fields, but the header names {width}; "
                f"a field that holds {self.delimiter!r} must be in quotes"
                f"{' or the file be read with another delimiter=' if width == 1 else ''}, "
                "and a header that was not found below a title needs header_line="
            )
            raise located(self._name, self._line, cause)
        if len(cells) < width:
            self._short_rows += 1
            self._first_short = self._first_short or self._line
        return [dict(zip(self.header, cells + [""] * (width - len(cells)), strict=False))]

    def _guarded(self, read: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return read(*arguments)
        except csv.Error as error:
            if "expected after" in str(error):
                cause = f'text follows a closing quote; double a quote inside a quoted field (""), or {_QUOTES_AS_TEXT}'
                raise located(self._name, self._line, cause) from None
            too_long = "" if "end of data" in str(error) else f", or a field is over {MAX_FIELD:,} characters"
            cause = f"a quote is never closed{too_long}; {_QUOTES_AS_TEXT}"
            raise located(self._name, self._bypassed + self.row_ended + 1, cause) from None


def _looks_like_rows(cells: list[str], mark: str, width: int) -> bool:
    """Return whether a field's first and last lines would be whole rows, if its quotes were ordinary text."""
    for place, cell in enumerate(cells):
        # Any separator but a tab is common in text, where it stands before a space.
        if mark in cell and (mark == "\t" or f"{mark} " not in cell):
            counts = [line.count(mark) for line in _LINE_END.split(cell)]
            fits = len(counts) > 1 and (counts[0], counts[-1]) == (width - 1 - place, width - len(cells) + place)
            # One separator shows little, so then both quotes must touch text, or both be cells of their own.
            if sum(counts) == 1 and mark != "\t":
                fits &= (cell[0] in f"{mark}\r\n") == (cell[-1] in f"{mark}\r\n")
            if fits and max(counts) < width and cell.replace(mark, "").strip():
                return True
    return False


def _unquoted(name: str) -> str:
    """Return a header's name without the quotes that a space before them hid from the parser."""
    return name[1:-1].strip() if len(name) > 1 and name[0] == name[-1] == '"' else name
