"""Reading JSON without holding more than a block of it, or one value."""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any

from rp_connect._runtime.values import fast_decode
from rp_connect.pipeline._files.text import gathered, located

MAX_VALUE = 1 << 28
# A first line this long that opens an array is taken for the whole file, and not for one of many lines.
_MAX_ARRAY_LINE = 1 << 22
_WINDOW = 1 << 17
_SINGLY = 100
_SPACE = re.compile(r"[ \t\r\n]*")
_HABITS = {
    ("#", "//", "/*"): "comments are not allowed",
    ("```",): "a Markdown fence is around it",
    ("'", "\u201c", "\u2018"): 'text must be in straight double quotes (")',
    ("None", "True", "False"): "it has null, true and false where Python has None, True and False",
    ("<",): "this looks like HTML or XML",
}
_scan = json.JSONDecoder().raw_decode


class JSONReader:
    """Turns blocks of text into lists of records: an array's items, or values that follow one another."""

    def __init__(
        self,
        blocks: Iterator[str],
        name: object,
        log: logging.Logger,
        jsonl: bool | None = None,
        named_jsonl: bool = False,
    ) -> None:
        self._blocks = blocks
        self._name = name
        self._log = log
        self._jsonl = jsonl
        self._named_jsonl = named_jsonl
        self._text = ""
        self._at = 0
        self._lines_before = 0
        self._ended = False
        self._in_array = False
        self._seam = ""

    def __iter__(self) -> Iterator[list[Any]]:
        first = self._peek()
        if not first:
            self._log.warning("%s is empty", self._name)
        elif first == "[" and not (self._has_array_lines() if self._jsonl is None else self._jsonl):
            yield from self._array()
        elif self._jsonl is False:
            yield [self._value()]
        else:
            yield from self._sequence()
        if self._peek():
            raise self._error("more follows the end of the JSON; for JSON Lines, give jsonl=True")

    def _array(self) -> Iterator[list[Any]]:
        self._at += 1
        if self._peek() == "]":
            self._at += 1
            return
        self._in_array = True
        while self._in_array:
            yield from gathered(self._add_items)

    def _add_items(self, records: list[Any]) -> None:
        if self._seam:
            records += self._items_before(self._seam)
        # What the cut left, and the item that crosses into the next block, are read singly.
        block, enough = self._text, len(records) + (_SINGLY if self._seam else 1)
        while self._in_array and block is self._text and len(records) < enough:
            value = self._value()
            text, end = self._text, self._at
            separator = self._peek()
            # A number that no separator follows may have been cut short.
            if separator in (",", "]") or not isinstance(value, int | float):
                records.append(value)
            if separator not in (",", "]"):
                raise self._error("expected ',' or ']'" if separator else "the array is never closed")
            self._at += 1
            self._in_array = separator == ","
            if self._in_array and self._peek() and text is self._text:
                # What lies between two items, such as `}, {"id"`, shows where a later block may be cut.
                self._seam = text[end - 1 : self._at + 5] if text[self._at] == "{" else text[end : self._at]

    def _items_before(self, seam: str) -> list[Any]:
        """Decode all the items up to the last `seam` in one call. A cut inside an item cannot be valid JSON."""
        place = self._text.rfind(seam, self._at, self._at + _WINDOW)
        comma = self._text.find(",", place) if place > self._at else -1
        if comma < 0:
            return []
        try:
            items: list[Any] = fast_decode(f"[{self._text[self._at : comma]}]".encode())
        except Exception:
            return []
        if items:
            self._at = comma + 1
        return items

    def _sequence(self) -> Iterator[list[Any]]:
        has_lines = False  # Without them, the search for a line's end would read the whole file.
        while self._peek():
            records: list[Any] = []
            end = self._text.rfind("\n", self._at, self._at + _WINDOW) + 1
            if not end and has_lines:
                end = self._end_of_line()
            try:
                lines = self._text[self._at : max(end - 1, 0)].encode().split(b"\n")
                records = list(map(fast_decode, filter(bytes.strip, lines)))
                self._at = max(end, self._at)
            except Exception:
                pass  # Values of several lines, NaN, or a fault: each is for the careful reading below.
            yield from [records] if records else gathered(self._add_values)
            has_lines = self._text.startswith(("\n", "\r\n"), self._at) or self._text.endswith("\n", 0, self._at)

    def _add_values(self, records: list[Any]) -> None:
        block = self._text
        while not records or (len(records) < _SINGLY and block is self._text and self._has_more()):
            value = self._value()
            self._require_line_end(value)
            records.append(value)

    def _end_of_line(self) -> int:
        """Read on through a long line, and return where the next starts, or 0."""
        # From a pipe, a value that may be whole must not wait for its line's end.
        if self._text.find("\n", self._at) < 0 and not self._text.endswith(("}", "]")):
            self._fill(MAX_VALUE, to_line_end=True)
        return self._text.find("\n", self._at) + 1

    def _has_more(self) -> bool:
        """Return whether the text in hand holds the start of another value."""
        return _SPACE.fullmatch(self._text, self._at) is None

    def _require_line_end(self, value: Any) -> None:
        """Refuse `1 2` or `2024-01-02`, which are text rather than several values."""
        if not isinstance(value, dict | list) and self._text[self._at : self._at + 80].lstrip(" \t")[:1] not in "\r\n":
            raise self._error("invalid JSON: more follows the value on its line")

    def _has_array_lines(self) -> bool:
        """Return whether the first line is a whole array that is a record, and not the list of them."""
        longest = MAX_VALUE if self._named_jsonl else _MAX_ARRAY_LINE
        while True:
            end = self._text.find("\n", self._at)
            if more := end >= 0 and bool(self._text[end:].strip()):
                break
            if len(self._text) > longest or not self._fill(len(self._text)):
                break
        if not (more or self._named_jsonl):
            return False
        try:
            json.loads(self._text[self._at : end if more else None])
        except (ValueError, RecursionError):
            return False
        if not more:
            self._log.warning(
                "%s is one line that holds an array, which was read as one record: "
                "give jsonl=True if that is right, or jsonl=False for its items",
                self._name,
            )
        return True

    def _value(self) -> Any:
        self._peek()
        while True:
            # Near the end of the text, a fault may be only the place where the block was cut, and a number may go on.
            edge = len(self._text) + 1 if self._ended else len(self._text) - 16
            try:
                value, end = _scan(self._text, self._at)
                if end < edge or self._text[end - 1] in '}]"' or "\n" in self._text[end:]:
                    self._at = end
                    return value
            except json.JSONDecodeError as error:
                if self._ended or (error.pos < edge and not error.msg.startswith("Unterminated string")):
                    self._at = error.pos
                    raise self._error(f"invalid JSON: {self._cause(error)}") from None
            except (ValueError, RecursionError) as error:
                raise self._error(f"invalid JSON: {error}") from None
            pending = len(self._text) - self._at
            if pending > MAX_VALUE:
                raise self._error(f"one value is longer than {MAX_VALUE:,} characters")
            self._fill(pending if pending > 1024 else 1)

    def _peek(self) -> str:
        """Skip white space, and return the next character, if there is one."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text):
                return self._text[self._at]
            if not self._fill():
                return ""

    def _fill(self, wanted: int = 1, to_line_end: bool = False) -> bool:
        """Drop the text that is done with, and read at least `wanted` more characters, or up to a line's end."""
        more: list[str] = []
        while wanted > 0 and not self._ended:
            more.append(next(self._blocks, ""))
            self._ended = not more[-1]
            wanted = 0 if to_line_end and "\n" in more[-1] else wanted - len(more[-1])
        if not any(more):
            return False
        self._lines_before += self._text.count("\n", 0, self._at)
        self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return True

    def _cause(self, error: json.JSONDecodeError) -> str:
        if error.msg.startswith("Expecting"):
            # The text before an array's next item may be gone, but only a comma leads there.
            before = self._text[max(self._at - 200, 0) : self._at].rstrip() or ","
            if before.endswith(",") and self._text.startswith(("]", "}"), self._at):
                return "a trailing comma"
            for starts, cause in _HABITS.items():
                if self._text.startswith(starts, self._at):
                    return cause
        return error.msg.removesuffix(" at").lower()

    def _error(self, cause: str) -> Exception:
        return located(self._name, self._lines_before + self._text.count("\n", 0, self._at) + 1, cause)
