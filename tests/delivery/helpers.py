"""Configs and checks that the tests of delivery share."""

from tests.streams.helpers import config, python

REFUSE_THREE = python("assert this != 3, 'three'\nroot = this * 10")
"""Fails on one message, which would be written as 3."""
PRINT_LINE = python("print(content().decode())")
LETTERS = {
    "file": {"path": "letters"},
    "processors": [{"mapping": 'root = {"content": content().string(), "metadata": @}'}],
}
"""A dead-letter output that keeps each letter's metadata."""
COUNT_TRIES = "import collections\ntries = collections.Counter()"


def numbers_file(folder, count, name="numbers", **fields):
    """A `file` input whose lines are the numbers from 1, so that each is its own line's number."""
    (folder / name).write_text("".join(f"{n}\n" for n in range(1, count + 1)))
    return {"file": {"paths": [name], **fields}}


def in_batches(size):
    return {"scanner": {"batched_lines": {"max_lines": size}}}


def with_letters(*parts, max_attempts=None, **fields):
    limit = {} if max_attempts is None else {"max_attempts": max_attempts}
    return config(*parts, on_error={"dead_letter": LETTERS, **limit}, **fields)


def contents(letters):
    return sorted(letter["content"] for letter in letters)


def last_lines(result):
    """What `run` writes after its log."""
    return result.stderr[result.stderr.rindex('time="') :].partition("\n")[2]
