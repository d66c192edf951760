"""`batch: true`, in scripts."""

import pytest

from rp_connect import Message
from tests.script_fixtures import values

BATCH = [Message({"n": 1}, {"topic": "a", "offset": 1}), Message({"n": 2}, {"topic": "a", "offset": 2})]


@pytest.mark.parametrize(
    "script",
    [
        "root = [{'n': row['n'] * 2} for row in this]",
        "root = ({'n': row['n'] * 2} for row in this)",
        "root = [None, {'n': 2}, None, {'n': 4}]",
        "for row in this:\n  yield {'n': row['n'] * 2}",
        "import asyncio\nawait asyncio.sleep(0)\nroot = [{'n': m.value['n'] * 2} for m in messages]",
        "import pandas\nroot = pandas.DataFrame(this) * 2",
        "import pandas\nroot = pandas.DataFrame(this).mul(2).set_index('n')",
        "import pyarrow\nroot = pyarrow.table({'n': [row['n'] * 2 for row in this]})",
    ],
)
def test_each_row_is_a_message_with_the_metadata_that_the_batch_agrees_on(run_script, script):
    assert run_script(script, *BATCH, batch=True) == [Message({"n": n}, {"topic": "a"}) for n in (2, 4)]


def test_a_row_that_is_a_message_has_its_metadata(run_script):
    script = "del messages[0].metadata['topic']\nroot = [*reversed(messages), Message(3, {'own': 1})]"
    assert run_script(script, *BATCH, batch=True) == [
        BATCH[1],
        Message({"n": 1}, {"offset": 1}),
        Message(3, {"topic": "a", "own": 1}),
    ]


def test_one_result_is_one_message_and_none_drops_all(run_script):
    assert values(run_script("root.total = sum(row['n'] for row in this)", *BATCH, batch=True)) == [{"total": 3}]
    assert values(run_script("import pandas\nroot = pandas.DataFrame(this).sum()", *BATCH, batch=True)) == [{"n": 3}]
    assert run_script("root = None", *BATCH, batch=True) == run_script("root = []", *BATCH, batch=True) == []


def test_an_untouched_root_keeps_the_messages_with_changes_made_to_them(run_script):
    script = "meta['size'] = len(this)\nmessages[0].value['n'] = 9\nmessages[1].error = 'odd'"
    first, second = run_script(script, *BATCH, batch=True)
    assert first == Message({"n": 9}, BATCH[0].metadata | {"size": 2})
    assert (second.value, second.error) == ({"n": 2}, "odd")


def test_the_batch_is_not_shared_among_workers(run_script):
    assert values(run_script("root = [len(this)]", *range(2000), batch=True, workers=4)) == [2000]


@pytest.mark.parametrize(
    ("script", "second", "text"),
    [
        ("root = [1 / row for row in this]", 0, "ZeroDivisionError"),
        ("root = this", b"{oops", "at index 1 of the batch, the message is not JSON"),
        ("root = [1, object()]", 0, "type object"),
    ],
)
def test_a_failure_flags_the_whole_batch(run_script, script, second, text):
    failed = run_script(script, 1, second, batch=True)
    assert [message.content for message in failed] == [b"1", Message(second).content]
    assert all(text in message.error for message in failed)


def test_a_rejected_row_replays_the_whole_batch(run_lines):
    write = "if this == 30 and not refused:\n  refused = True\n  raise OSError\nprint(this)"
    config = {
        "input": {"generate": {"mapping": "root = counter()", "interval": "", "batch_size": 3, "count": 3}},
        "output": {"python": {"init": "refused = False", "script": write}},
        "logger": {"level": "NONE"},
    }
    result = run_lines({"script": "root = [n * 10 for n in reversed(this)]", "batch": True}, config=config)
    assert (result.returncode, result.stdout.split()) == (0, ["20", "10", "30", "20", "10"])
