"""Configs for the tests of files and the standard streams."""

import pytest

from tests.streams.helpers import logged, parsed, printed

LINES = {"lines": {}}
BATCHED = {"batched_lines": {}}


def file(*paths, scanner=LINES, **fields):
    return {"file": {"paths": list(paths), "scanner": scanner, **fields}}


def stdin(scanner=LINES):
    return {"stdin": {"scanner": scanner}}


def csv_scanner(path, delimiter=None, **fields):
    return file(path, scanner={"csv": fields | ({"custom_delimiter": delimiter} if delimiter else {})})


def csv_input(path, **fields):
    return {"csv": {"paths": [path], **fields}}


each_csv_reader = pytest.mark.parametrize("reader", [csv_scanner, csv_input])


def failure(result):
    """The messages that a failed run delivered, and the last line of its log."""
    assert result.returncode == 1, logged(result)
    return parsed(printed(result)), result.stderr.splitlines()[-1]
