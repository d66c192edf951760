"""What a script sees: `this`, `root`, `meta` and the rest."""

import pickle

import pytest

from rp_connect import Message
from tests.script_fixtures import values

ORDER = {"id": 1, "tags": ["a"], "customer": {"name": "Zoë"}}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("root.a.b = 1", {"a": {"b": 1}}),
        ("root['a']['b'] = 1; root.a['c'].d = 2", {"a": {"b": 1, "c": {"d": 2}}}),
        ("level = root.a.b; level.c = 1; level['d'] = 2", {"a": {"b": {"c": 1, "d": 2}}}),
        ("one, other = root.a, root.a; one.x = 1; other.y = 2", {"a": {"x": 1, "y": 2}}),
        ("root.missing.deeper; root['also']; root.a = bool(root.absent)", {"a": False}),
        ("root.a = 1; root.seen = ['a' in root, 'b' in root, len(root)]", {"a": 1, "seen": [True, False, 1]}),
        ("root.a = root.b = root.c = 1; del root.a, root['b']", {"c": 1}),
        ("root.a = 1; del root.a", {}),
        ("root.a = 1; del root['a']", {}),
        ("root.clear()", {}),
        ("root = {}", {}),
        ("import json\nroot.a.b = 1; root = [json.dumps(root.to_dict())]", ['{"a": {"b": 1}}']),
        ("root.items = 1; root.keys.a = 2; root.values = root.items", {"items": 1, "keys": {"a": 2}, "values": 1}),
        ("root.a = 1; root |= {'b': 2}; root.c = {'d': 3} | Root()", {"a": 1, "b": 2, "c": {"d": 3}}),
        ("root.clear.sky = True; len(root)", {"clear": {"sky": True}}),
        ("root.update(this); root.n = root.get('id')", ORDER | {"n": 1}),
        ("root.n = 1; root.n += 1; root.all = []; root.all.append(root.n)", {"n": 2, "all": [2]}),
        ("root = this; root.x = 1; root.y.z = root.customer.name", ORDER | {"x": 1, "y": {"z": "Zoë"}}),
        ("root = this; del root.tags, root.customer.name", {"id": 1, "customer": {}}),
        ("root.c = this['customer']; root.c.age = 3", {"c": {"name": "Zoë", "age": 3}}),
        ("root = [0, {}]; root[1]['a'] = 1", [0, {"a": 1}]),
        ("root = isinstance(root, Root)", True),
        ("root.a = 1\nreturn\nroot.b = 2", {"a": 1}),
        ("root.a = 1\nreturn this['tags']", ["a"]),
        ("try:\n  root.a = 1\n  return\nfinally:\n  root = [root]", [{"a": 1}]),
    ],
)
def test_root(run_script, script, expected):
    assert values(run_script(script, ORDER)) == [expected]


@pytest.mark.parametrize("script", ["", "pass", "return", "root.missing.key", "this['a'] = 2", "x = this['a']"])
def test_an_untouched_root_keeps_the_bytes(run_script, script):
    message = Message(b'{ "a" : 1.50 }', {"key": 1})
    assert run_script(script, message) == [message]


def test_changing_this_without_naming_root_is_warned_of(run_lines):
    assert "add `root = this`" in run_lines({"script": "this['a'] = 1"}).stderr
    assert "add `root = this`" not in run_lines({"script": "this['a'] = 1; root = this"}).stderr


def test_text_that_is_not_json_fails_only_if_this_is_read(run_script):
    script = "root = this['a'] if content().startswith(b'{') else content().upper()"
    good, text, bad = run_script(script, b'{"a":1}', b"plain \xff", b"{oops")
    assert (good, text) == (Message(1), Message(b"PLAIN \xff"))
    assert bad.error.startswith("ValueError: the message is not JSON: Expecting property name")
    assert "script line 1" in bad.error


def test_a_script_may_assign_this(run_script):
    assert values(run_script("this = content().decode().split(',')\nroot.b = this[1]", "a,b")) == [{"b": "b"}]


def test_a_pickle_is_read_only_when_asked(run_script):
    pickled = pickle.dumps({1, 2})
    assert values(run_script("root = sorted(unpickle())", pickled)) == [[1, 2]]
    assert "not JSON" in run_script("root = this", pickled)[0].error


def test_a_structured_message_arrives_with_its_types(run_chain):
    mapping = 'root = {"at": "2024-05-06T07:08:09Z".ts_parse("2006-01-02T15:04:05Z07:00"), "raw": "x".bytes(), "n": 1}'
    script = "root = {key: type(value).__name__ for key, value in this.items()} | {'bytes': content().decode()}"
    assert values(run_chain([{"mapping": mapping}, {"python": {"script": script}}], [{}])) == [
        {"at": "datetime", "raw": "bytes", "n": "int", "bytes": '{"at":"2024-05-06T07:08:09Z","n":1,"raw":"eA=="}'}
    ]


def test_changing_a_structured_message_leaves_the_engines_copy_alone(run_chain):
    chain = [{"mapping": "root = this"}, {"python": {"script": "this['tags'].append('b'); 1 / 0"}}]
    assert run_chain(chain, [ORDER])[0].value == ORDER


METADATA = {"text": "a", "empty": "", "number": 7, "list": [1]}


@pytest.mark.parametrize(
    ("script", "changes"),
    [
        ("meta['new'] = 1.5", {"new": 1.5}),
        ("meta['number'] += 1", {"number": 8}),
        ("meta['text'] = None", {"text": None}),
        ("del meta['text']", {"text": None}),
        ("meta.pop('text'); meta.update(flag=True)", {"text": None, "flag": True}),
        ("meta['list'].append(2)", {"list": [1, 2]}),
        ("meta.clear()", dict.fromkeys(METADATA)),
        ("meta = {'only': b'this'}", dict.fromkeys(METADATA) | {"only": b"this"}),
        ("meta['keys'] = sorted(meta)", {"keys": sorted(METADATA)}),
    ],
)
def test_meta(run_script, script, changes):
    expected = {key: value for key, value in (METADATA | changes).items() if value is not None}
    assert run_script(script, Message(b"body", METADATA)) == [Message(b"body", expected)]


def test_metadata_is_as_it_arrived(run_script):
    script = """
        meta["number"] = 8
        meta["list"].append(2)
        root = [metadata("number"), metadata("empty", "unset"), metadata("absent"), metadata("absent", 0), metadata()]
    """
    assert values(run_script(script, Message({}, METADATA))) == [[7, "", None, 0, METADATA]]


def test_error_is_the_text_of_the_flag(run_chain):
    chain = [{"mapping": 'root = if this == 2 { throw("two") }'}, {"python": {"script": "root = [error()]"}}]
    fine, flagged = run_chain(chain, [1, 2])
    assert fine.value == [None]
    assert flagged.value == [flagged.error]
    assert "two" in flagged.error


def test_args_are_data(run_script):
    args = {"limit": 3, "ratio": 0.5, "names": ["a"], "deep": {"on": True}, "code": "'); 1 / 0; ('"}
    assert values(run_script("root = [args, limit]", init="limit = args['limit']", args=args)) == [[args, 3]]


def test_a_table_in_args_may_have_numbers_for_keys(run_config):
    config = """
input: {stdin: {}}
pipeline:
  processors:
    - python:
        script: root = args["reasons"][this]["text"]
        args: {reasons: {200: {text: fine}, 404: {text: missing}}}
http: {enabled: false}
"""
    assert run_config(config, "404\n").stdout == "missing\n"


def test_the_helpers_are_the_ones_in_the_package(run_script):
    script = "import rp_connect as p\nroot = [p.Message is Message, p.cache is cache, p.metrics is metrics]"
    assert values(run_script(script)) == [[True] * 3]


def test_each_yield_emits_a_copy_with_meta_as_it_then_stands(run_script):
    script = """
        row = {}
        for row["n"] in this:
            meta["n"] = row["n"]
            yield row
        yield None
        yield from ["text", Message(b"bytes", {"own": True, "from": None})]
    """
    assert run_script(script, Message([1, 2], {"from": "x"})) == [
        Message({"n": 1}, {"from": "x", "n": 1}),
        Message({"n": 2}, {"from": "x", "n": 2}),
        Message("text", {"from": "x", "n": 2}),
        Message("bytes", {"own": True, "n": 2}),
    ]


def test_a_script_that_yields_nothing_gives_root_or_else_drops(run_script):
    script = "if this is None:\n  return {'none': True}\nyield from this"
    assert values(run_script(script, [1, 2], [], b"null")) == [1, 2, {"none": True}]


def test_a_failure_after_a_yield_emits_only_the_flagged_message(run_script):
    (flagged,) = run_script("for n in this:\n  yield 1 / n", [1, 0])
    assert (flagged.value, flagged.error.split(":")[0]) == ([1, 0], "ZeroDivisionError")


def test_return_none_drops_as_it_does_in_a_function(run_script):
    assert values(run_script("if this == 1: return None\nif this == 2: return", 1, 2, 3)) == [2, 3]


@pytest.mark.parametrize(
    ("script", "result"),
    [
        ("root = [content().decode(), metadata('k'), metadata('x'), metadata('x', 2)]", ["[1]", 1, None, 2]),
        ("root = [content().decode(), this]", ["[1]", [1]]),
        ("class A: size = len(content()) + metadata('k')\nroot = [A.size, (lambda: len(content()))()]", [4, 3]),
        ("def f(content, metadata): return [content(), metadata('k')]\nroot = f(int, str)", [0, "k"]),
        ("root = [content() for content in (int, list)]", [0, []]),
        ("read = content\nroot = [len(read()), metadata('x', default=2), metadata()]", [3, 2, {"k": 1}]),
        ("try: return [len(content())]\nfinally: root.append(metadata('k'))", [3, 1]),
    ],
)
def test_content_and_metadata_are_ordinary_functions(run_chain, script, result):
    step = {"python": {"script": script}}
    for chain in ([step], [{"mapping": "root = this"}, step]):
        assert values(run_chain(chain, [Message([1], {"k": 1})])) == [result]


@pytest.mark.parametrize("prefix", ["", "len(meta)\n"], ids=["only set", "also read"])
def test_setting_some_keys_of_meta_leaves_the_others(run_script, prefix):
    script = f"{prefix}if this:\n  meta['new'] = metadata('read')\n  meta['old'] = None"
    before = {"read": [1], "old": 2, "other": 3}
    results = run_script(script, Message(1, before), Message(0, before))
    assert [each.metadata for each in results] == [{"read": [1], "new": [1], "other": 3}, before]
