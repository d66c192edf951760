"""Sources that read a file."""

import csv
import os
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from pathlib import Path
from typing import Any

from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ConfigurationError, require_count
from rp_connect.pipeline._feed import Feed, lists_from_blocking
from rp_connect.pipeline._files.text import open_text, require_encoding
from rp_connect.pipeline._parts import BaseSource, Records


def require_delimiter(delimiter: str) -> None:
    """Refuse what cannot separate CSV fields."""
    if not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n':
        raise ConfigurationError(f"delimiter must be one character, such as ',' or '\\t'; got {delimiter!r}")


class FileSource(BaseSource):
    """A file, streamed, and unpacked if it is gzip."""

    def __init__(self, path: str | os.PathLike[str], encoding: str | None) -> None:
        require_encoding(encoding)
        self.path = Path(path).expanduser()
        self.encoding = encoding

    @property
    def finite(self) -> bool:  # type: ignore[override]
        """A pipe may never end."""
        return self.path.is_file() or not self.path.exists()

    def _parse(self, ctx: PipelineContext) -> Generator[Records, None, None]:
        raise NotImplementedError

    def __iter__(self) -> Generator[Any, None, None]:
        """Yield the records without a pipeline, as for a `python` input."""
        with closing(self._parse(PipelineContext(type(self).__name__))) as lists:
            for records in lists:
                yield from records

    async def read_lists(self, ctx: PipelineContext, feed: Feed) -> AsyncGenerator[Records, None]:
        if not self.finite:
            async with aclosing(lists_from_blocking(self._parse(ctx), feed)) as arriving:
                async for records in arriving:
                    yield records
            return
        with closing(self._parse(ctx)) as lists:
            for records in lists:
                done = 0
                while done < len(records):
                    if feed.stopped:
                        return
                    piece = records[done : done + feed.size]
                    done += len(piece)
                    yield piece


class CSVSource(FileSource):
    """The rows of a CSV file, as dicts of strings.

    The encoding, the separator and the header's line are found unless they are given. `quoting` is `csv.QUOTE_NONE`
    if quotes are ordinary text, and `csv.QUOTE_MINIMAL` if they enclose fields even where that looks like a mistake.
    """

    is_table = True
    suggests_decimal_comma = False
    """Semicolons separate the fields, as spreadsheets save them where `1.234` is over a thousand."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        delimiter: str | None = None,
        encoding: str | None = None,
        *,
        header_line: int | None = None,
        quoting: int | None = None,
    ) -> None:
        if delimiter is not None:
            require_delimiter(delimiter)
        if header_line is not None:
            require_count(header_line=header_line)
        # False equals QUOTE_MINIMAL, which is the opposite of what it would be meant to say.
        if isinstance(quoting, bool) or quoting not in (None, csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE):
            raise ConfigurationError(f"quoting must be csv.QUOTE_NONE or csv.QUOTE_MINIMAL; got {quoting!r}")
        super().__init__(path, encoding)
        self.quoting = quoting
        self.delimiter = delimiter
        self.header_line = header_line

    def _parse(self, ctx: PipelineContext) -> Generator[Records, None, None]:
        from rp_connect.pipeline._files.csv_reader import CSVReader

        with open_text(self.path, self.encoding) as blocks:
            reader = CSVReader(blocks, self.path, ctx.logger, self.delimiter, self.header_line, self.quoting)
            self.suggests_decimal_comma = reader.delimiter == ";"
            yield from reader


class JSONSource(FileSource):
    """The items of a JSON array, a single value, or JSON Lines. Which it is is found unless `jsonl` is given."""

    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None, jsonl: bool | None = None) -> None:
        super().__init__(path, encoding)
        self.jsonl = jsonl

    def _parse(self, ctx: PipelineContext) -> Generator[Records, None, None]:
        from rp_connect.pipeline._files.json_reader import JSONReader

        # Only its name tells a file of one line that holds an array from a file that is an array.
        named_jsonl = self.path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
        with open_text(self.path, self.encoding) as blocks:
            yield from JSONReader(blocks, self.path, ctx.logger, self.jsonl, named_jsonl)
