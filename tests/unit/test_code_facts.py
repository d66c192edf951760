"""What the runtime tells the engine about the user's code, in its reply to "open"."""

import itertools
import sys
import textwrap

import pytest

from rp_connect._runtime.server import make_worker
from rp_connect._runtime.spec import Spec

_DEFAULTS = dict.fromkeys(["script", "function", "init", "connect", "close"], "") | {
    "kind": "output",
    "serializer": "bloblang",
    "batch": False,
    "timeout": 0,
    "reconnect_on": [],
    "folders": ["."],
    "secrets": [],
    **{name: {} for name in ("args", "unset_variables")},
}
_ids = itertools.count(1)


def facts(**fields):
    worker = make_worker(next(_ids), Spec(_DEFAULTS | fields))
    try:
        worker.load()
        return worker.open()
    finally:
        worker.release()


@pytest.fixture
def function_facts(write_function, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path.copy())  # Loading a file adds its folder.
    imports = "from rp_connect import Message\n"
    return lambda source, **fields: facts(function=write_function(imports + textwrap.dedent(source)), **fields)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("if error(): print(this)", True),
        ("await save(f'{error()}')", True),
        ("error = error()", True),
        ("try: print(error())\nexcept OSError as error: pass", True),
        ("print(this)", False),
        ("log.error('failed')", False),
        ("try: pass\nexcept urllib.error.URLError: pass", False),
        ("try: pass\nexcept socket.error as error: print(error)", False),
        ("error = this['error']\nprint(error)", False),
        ("def error(): pass\nerror()", False),
        ("from logging import error\nerror('failed')", False),
        ("error = make_handler()\nerror()", False),
        ("def report(error): error()", False),
        ("print(eval('1'))", False),
    ],
)
def test_a_script_reads_the_flag_by_calling_error(script, expected):
    assert facts(script=script)["reads_flag"] is expected


@pytest.mark.parametrize("field", ["init", "connect"])
def test_an_error_function_of_the_users_own_is_not_the_flag(field):
    assert facts(script="error()", **{field: "def error(): pass"})["reads_flag"] is False


BATCH_CODE = [
    ("for message in messages: print(message.error)", True),
    ("print([m.value for m in messages if not m.error])", True),
    ("print(messages[0].error)", True),
    ("first = messages[0]\nprint(first.error)", True),
    ("for i, m in enumerate(messages[1:], 1): print(m.error)", True),
    ("for i, (row, m) in enumerate(zip(rows, reversed(messages))): print(m.error)", True),
    ("for m in messages:\n  if m.error: continue\n  m.error = check(m)", True),
    ("for m in messages: m.error = 'bad'", False),
    ("for m in messages:\n  m.error = check(m)\n  log.warning(m.error)", False),
    ("for m in messages: log.error(m.value)", False),
    ("for m in messages: print(save(m).error, m.value.error, socket.error)", False),
    ("for m, reply in zip(messages, replies): print(reply.error)", False),
    ("for i, m in enumerate(messages): print(i.error)", False),
    ("for m in messages: save(m)\nfor m in replies: print(m.error)", False),
    ("for m in messages: save(m, lambda m: m.error)", False),
    ("messages = send(messages)\nprint(messages[0].error)", False),
    ("a = b\nb = a\nprint(a.error, messages.error)", False),
    ("error()", False),
]


@pytest.mark.parametrize(("code", "expected"), BATCH_CODE)
def test_batch_code_reads_the_flag_of_a_message_that_it_was_given(function_facts, code, expected):
    function = "def step(messages: list[Message]):\n" + textwrap.indent(code, "  ")
    assert facts(script=code, batch=True)["reads_flag"] is expected
    assert function_facts(function, batch=True)["reads_flag"] is expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def step(order: Message): print(order.error)", True),
        ("async def step(order: Message): print(order.error)", True),
        ("class step:\n  def __call__(self, order: Message): print(order.error)", True),
        ("class step:\n  def __call__(self, order: Message): print(self.error)", False),
        ("def step(order): print(order.error)", False),
        ("def step(order: Message): order.error = 'bad'", False),
        ("def step(order: Message): log.error(order.value)", False),
        ("def step(order: Message):\n  order = send(order)\n  print(order.error)", False),
        ("def step(order: Message): print(order[0].error)", False),
    ],
)
def test_a_function_reads_the_flag_of_its_message(function_facts, source, expected):
    assert function_facts(source)["reads_flag"] is expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("root = this", True),
        ("root.total = len(this)", True),
        ("return this", True),
        ("yield this[0]", True),
        ("for message in messages: message.value = 1", False),
        ("meta['size'] = len(this)\nreturn", False),
        ("def double(n): return 2 * n\nmessages[0].value = double(1)", False),
    ],
)
def test_a_batch_script_makes_rows_if_it_can_give_a_result(script, expected):
    assert facts(kind="processor", script=script, batch=True)["makes_rows"] is expected


def test_only_a_processor_under_batch_makes_rows(function_facts):
    source = "def step(messages: list[Message]): return messages"
    assert function_facts(source, kind="processor", batch=True)["makes_rows"] is True
    assert function_facts(source, kind="output", batch=True)["makes_rows"] is False
    assert facts(kind="processor", script="root = this")["makes_rows"] is False


@pytest.mark.parametrize(
    ("init", "is_projected"),
    [
        ("", True),
        ("import json, re, sqlite3, sys\nfrom datetime import date\nimport numpy\nfrom rp_connect import cache", True),
        ("import urllib.parse\ndef terms(url): return urllib.parse.urlparse(url).query, vars(url)", True),
        ("import plain_helper", True),
        ("import pandas", False),
        ("def later():\n  import not_installed", False),
        ("import sys\ndef peek(): return sys._getframe(1).f_locals", False),
    ],
)
def test_only_code_that_can_be_seen_from_outside_loses_its_shortcuts(init, is_projected, tmp_path, monkeypatch):
    (tmp_path / "plain_helper.py").write_text("import math\ndef area(r): return math.pi * r * r")
    monkeypatch.syspath_prepend(tmp_path)
    worker = make_worker(next(_ids), Spec(_DEFAULTS | {"init": init, "script": "print(this['a'])"}))
    try:
        worker.load()
        worker.open()
        assert (worker.handler._decode(b'{"a": 1, "b": 2}') == {"a": 1}) is is_projected
    finally:
        worker.release()
    assert facts(init=init, script="print(meta['a'])")["keys"] == (["a"] if is_projected else None)


def test_words_in_a_log_line_do_not_change_what_a_script_is_taken_to_do():
    script = "import pandas\nlog.info('%d messages in the root, and no error in the content', len(this))"
    for batch in (False, True):
        found = facts(kind="processor", script=script, batch=batch)
        assert [found[name] for name in ("parses", "content", "metadata", "makes_rows")] == [True, False, False, False]
