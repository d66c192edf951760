"""Writing CSV."""

import csv
import io
import logging
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import count
from operator import itemgetter
from types import ModuleType
from typing import Any

from rp_connect.pipeline._errors import SinkError, list_fields
from rp_connect.pipeline._files.output import Continuation, OutputFile
from rp_connect.pipeline._files.sinks import FileSink
from rp_connect.pipeline._files.sources import require_delimiter
from rp_connect.pipeline._files.text import open_text
from rp_connect.pipeline._parts import Records

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_FORMULA_IN_COLUMN = re.compile(rf"\0(?:{_FORMULA.pattern})")
_NUMBER = re.compile(r" *[+-](\d+([.,]\d*)*|[.,]\d+)([eE][+-]?\d+)?%? *")
# A spreadsheet that splits on another separator sees no quotes around a field, and starts a cell at each of these.
_CELL_STARTS = ",;\t\r\n"
# A number, also in a JSON list, and an item of a list in plain words, are left as they are.
_HARMLESS = rf"(?:{_NUMBER.pattern}[\]}})]*|[+-] [\w .']*)(?:[{_CELL_STARTS}]|\Z)"
_INNER_FORMULA = rf'(?=[ "]*[=＝]|"*[+\-@＋－＠])(?!{_HARMLESS})'
_WRITTEN_AS_IS = frozenset({str, int, float, bool, type(None)})


@cache
def _json() -> ModuleType:
    """Load the codec on first use. An import statement would cost as much as a cell, each time."""
    from rp_connect.pipeline import _json

    return _json


class CSVSink(FileSink):
    """CSV, with a header from `fields` or the first record. A missing field is left empty, and a new one is an error.

    Text that a spreadsheet would run as a formula is put behind an apostrophe, unless `escape_formulas` is false.
    That includes the text after a `;` in a field, since many spreadsheets split on that whatever the file uses.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        delimiter: str = ",",
        encoding: str = "utf-8",
        fields: Iterable[str] | None = None,
        *,
        escape_formulas: bool = True,
        append: bool | None = None,
    ) -> None:
        require_delimiter(delimiter)
        super().__init__(path, encoding, append)
        self.delimiter = delimiter
        self.fields = None if fields is None else [fields] if isinstance(fields, str) else list(fields)
        self.escape_formulas = escape_formulas
        self._cell_starts = _CELL_STARTS.replace(delimiter, "")
        self._inner_formula = re.compile(f"[{self._cell_starts}]{_INNER_FORMULA}")
        self._columns: dict[Any, None] = {}
        self._count = 0

    def _begin(self, file: OutputFile) -> None:
        self._columns, self._count = {}, 0
        if self.fields:
            self._write_header(file, self.fields)

    def _resume(self, file: Continuation, tail: bytes) -> None:
        from rp_connect.pipeline._files.csv_reader import CSVReader

        with open_text(self.path, self.encoding) as blocks:
            header = CSVReader(blocks, self.path, logging.getLogger(__name__), self.delimiter).header
        if self.fields and set(self.fields) != set(header):
            raise SinkError(f"cannot append {list_fields(self.fields)} to {self.path}, which has {list_fields(header)}")
        self._columns, self._count = dict.fromkeys(header), 0
        super()._resume(file, tail)

    def _write_header(self, file: OutputFile, names: Iterable[Any]) -> None:
        self._columns = dict.fromkeys(names)
        file.write(self._encoded(self._text([map(self._cell, self._columns)])))

    def _write(self, file: OutputFile, records: Records) -> None:
        if not self._columns:
            self._write_header(file, self._as_mapping(records[0], 1))
        text = self._uniform_text(records) or self._text(map(self._row, records, count(self._count + 1)))
        file.write(self._encoded(text))
        self._count += len(records)

    def _uniform_text(self, records: Records) -> str | None:
        """Return the rows if all are dicts of exactly the columns. Most columns need no look at each cell."""
        width = len(self._columns)
        if width < 2 or set(map(type, records)) != {dict} or set(map(len, records)) != {width}:
            return None
        try:
            rows = list(map(itemgetter(*self._columns), records))
        except KeyError:
            return None
        lines = map(self.delimiter.join, zip(*map(self._column_text, zip(*rows, strict=True)), strict=True))
        return "\r\n".join(lines) + "\r\n"

    def _column_text(self, column: Sequence[Any]) -> Sequence[str]:
        """Return cells as the csv module writes them. It looks at each character in turn, which is far slower."""
        kinds = set(map(type, column))
        whole = "\0".join(["", *column]) if kinds == {str} else None
        if whole is None or (self.escape_formulas and self._may_hold_formula(whole)):
            if kinds <= {int, bool} or (kinds == {float} and math.isfinite(sum(column))):
                column = list(map(str, column))
            else:
                column = ["" if cell is None else str(cell) for cell in map(self._cell, column)]
            whole = "".join(column)
        mark = self.delimiter
        if not any(special in whole for special in (mark, '"', "\n", "\r")):
            return column
        return [
            '"' + cell.replace('"', '""') + '"' if mark in cell or '"' in cell or "\n" in cell or "\r" in cell else cell
            for cell in column
        ]

    def _may_hold_formula(self, column: str) -> bool:
        if _FORMULA_IN_COLUMN.search(column):
            return True
        return any(start in column for start in self._cell_starts) and self._inner_formula.search(column) is not None

    def _row(self, record: Any, number: int) -> list[Any]:
        record = self._as_mapping(record, number)
        if new := [field for field in record if field not in self._columns]:
            raise SinkError(
                f"{self.path}: record {number} has the new column {list_fields(new)}, but the header is "
                f"{list_fields(self._columns)}; give fields= with every column, or use SelectFields"
            )
        return [self._cell(record.get(column)) for column in self._columns]

    def _as_mapping(self, record: Any, number: int) -> Mapping[Any, Any]:
        mapping = record if isinstance(record, Mapping) else _json().without_messages(record, depth=0)
        if not isinstance(mapping, Mapping) or not (mapping or self._columns):
            got = "an empty one" if isinstance(mapping, Mapping) else f"a {type(mapping).__name__}"
            raise SinkError(f"{self.path}: CSVSink needs dict records, but record {number} is {got}")
        return mapping

    def _cell(self, value: Any) -> Any:
        if type(value) not in _WRITTEN_AS_IS:
            value = _json().as_cell(value)
        if type(value) is str and self.escape_formulas:
            if self._inner_formula.search(value):
                value = self._inner_formula.sub(r"\g<0>'", value)
            return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
        return None if type(value) is float and not math.isfinite(value) else value

    def _text(self, rows: Iterable[Iterable[Any]]) -> str:
        text = io.StringIO(newline="")
        csv.writer(text, delimiter=self.delimiter).writerows(rows)
        return text.getvalue()
