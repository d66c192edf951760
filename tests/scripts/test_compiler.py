"""Compiled paths on `root`, and parsing only the keys that are read, must never change a result.

Random scripts run on the engine, and by plain `exec` on the whole of `json.loads`.
"""

import json
import random
import textwrap

import pytest

from rp_connect import Message, Root

KEYS = ["a", "b", "items", "é"]


def document(rng, depth=3):
    kind = rng.random()
    if depth == 0 or kind < 0.12:
        return rng.choice([None, 0, 2**70, 1.5, "ab", True, "", [], {}])
    if kind < 0.3:
        return [document(rng, depth - 1) for _ in range(rng.randint(1, 2))]
    return {key: document(rng, depth - 1) for key in rng.sample(KEYS, 4) if rng.random() < 0.9}


def spelling(rng, value):
    """Return JSON for a value, at times with an escaped or a repeated key."""
    text = json.dumps(value, ensure_ascii=rng.random() < 0.5)
    return rng.choice([text, text, text.replace('"a"', '"\\u0061"'), text.replace('{"', '{"a": {"b": 9}, "', 1)])


def reading(rng, names):
    """Return an expression that reads one of the variables."""
    path = rng.choice(names)
    for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 2, 2])):
        key = repr(rng.choice(KEYS))
        path += rng.choice([f"[{key}]", f"[{key}]", f".get({key})", f".get({key}, {{}})"])
    key = repr(rng.choice(KEYS))
    others = [f"len({path})", f"({key} in {path})", f"bool({path})", f"({path} or 0)", f"[k for k in {path}]"]
    others += [f"[row[{key}] for row in {path}]", f"(lambda: {path})()", f"str({path})", f"{path}[0]"]
    return path if rng.random() < 0.6 else rng.choice(others)


def reader(rng, subject):
    """Return a script that reads a variable in assorted ways, and collects what it finds in `out`."""
    names, lines = [subject], ["out = []"]
    for _ in range(rng.randint(1, 4)):
        value, name, key = reading(rng, names), rng.choice("xy"), repr(rng.choice(KEYS))
        line = rng.choice(
            [
                f"out.append({value})",
                f"out.append({value})",
                f"{name} = {value}",
                f"{name} = {value}",
                f"for {name} in {value}: out.append({name}[{key}])",
                f"{rng.choice(names)}[{key}] = 5",
                f"{rng.choice(names)}.pop({key}, 0)",
            ]
        )
        if line.startswith(f"{name} = "):
            lines.insert(0, f"{name} = None")
            names.append(name)
        lines.append(f"try:\n  {line}\nexcept Exception as failure:\n  out.append(repr(failure))")
    return "\n".join([*lines, f"out.append({reading(rng, names)})"])


def by_exec(script, this):
    names = {"this": this}
    try:
        exec(script, names)
    except Exception as error:
        return type(error).__name__
    return json.dumps(names["root"])


def outcomes(messages):
    return [m.error.partition(":")[0] if m.error else json.dumps(m.value) for m in messages]


@pytest.mark.parametrize("form", ["script", "function", "batch"])
def test_parsing_only_some_keys_changes_nothing(run_script, run_function, form):
    rng = random.Random(form)
    for _ in range(80):
        texts = [spelling(rng, document(rng)) for _ in range(12)]
        script = reader(rng, "this") + "\nroot = out"
        if form == "batch":
            body = "try:\n" + textwrap.indent(reader(rng, "each"), "  ") + "\nexcept Exception:\n  out = []"
            script = f"root = []\nfor each in this:\n{textwrap.indent(body, '  ')}\n  root.append(out)"
            expected = list(map(json.dumps, json.loads(by_exec(script, list(map(json.loads, texts))))))
        else:
            expected = [by_exec(script, json.loads(text)) for text in texts]
        if form == "function":
            got = run_function(f"def step(this):\n{textwrap.indent(script, '  ')}\n  return root", *texts)
        else:
            got = run_script(script, *texts, batch=form == "batch")
        assert outcomes(got) == expected, script


def writer(rng):
    """Return a script that builds `root`, and one that does the same with nothing but dicts."""
    ours, plain = ["root.start = 0"], ["root = {'start': 0}"]
    for number in range(rng.randint(1, 6)):
        # Levels and leaves have different names, so that each path is valid.
        *levels, leaf = [*rng.choices(["a", "items", "clear"], k=rng.randrange(3)), rng.choice(["x", "keys"])]
        parent = "root" + "".join(rng.choice([f".{key}", f"[{key!r}]"]) for key in levels)
        path = parent + rng.choice([f".{leaf}", f"[{leaf!r}]"])
        made = "root" + "".join(f".setdefault({key!r}, {{}})" for key in levels) + f"[{leaf!r}]"
        one, other = rng.choice(
            [
                *[(f"{path} = {number}", f"{made} = {number}")] * 4,
                (f"for {path} in range(2): pass", f"{made} = 1"),
                (f"{path}, _ = this['n'], 0", f"{made} = this['n']"),
                (f"def put(): {path} = [1]\nput()", f"{made} = [1]"),
                ("root = this", "root = this"),
                ("root = {'b': 1}", "root = {'b': 1}"),
                ("root.size = len(root)", "root['size'] = len(root)"),
                ("root.n = 1; root.n += 1; root.m = root.n", "root['n'] = root['m'] = 2"),
                ("root.gone = 1; del root.gone", "pass"),
            ]
        )
        ours.append(one)
        plain.append(other)
    return "\n".join(ours), "\n".join(plain)


def test_paths_on_root_give_what_dicts_would(run_script):
    rng, this = random.Random(2), '{"n": 7, "a": {"kept": true}}'
    for _ in range(100):
        ours, plain = writer(rng)
        expected = [by_exec(plain, json.loads(this))]
        assert outcomes(run_script(ours, this)) == expected, ours
        # Code that calls `locals` could reach anything, so it is compiled without shortcuts.
        assert outcomes(run_script(f"{ours}\nlocals()", this)) == expected, ours


def risky_writer(rng):
    """Return a script whose stores into `root` may fail, and which goes on."""
    keys = ["'a'", "'b'", "this['k']", "this['k'][:1]", "this['absent']", "[]", "1 // 0", "(1, [])"]
    lines = []
    for number in range(rng.randint(1, 4)):
        steps = [rng.choice([".a", ".b", ".c", f"[{rng.choice(keys)}]"]) for _ in range(rng.randint(1, 4))]
        operator = rng.choice(["="] * 6 + ["+="])
        lines += [f"try: root{''.join(steps)} {operator} {number}", "except Exception as e: seen.append(type(e))"]
    return "\n".join(["seen = []", *lines, "meta['seen'] = str(seen)"])


def test_a_store_that_fails_leaves_what_a_plain_root_would(run_script):
    rng, this = random.Random(3), {"k": "ab"}
    for _ in range(150):
        script = risky_writer(rng)
        names = {"this": this, "root": Root(), "meta": {}}
        exec(script, names)
        expected = names["root"].to_dict()
        assert "{}" not in str(expected)[1:], script
        for ours, untouched in ((script, this), (f"{script}\nlocals()", this), (f"root = {{}}\n{script}", {})):
            (made,) = run_script(ours, this)
            assert (made.value, made.metadata, made.error) == (expected or untouched, names["meta"], None), ours


def test_an_operator_on_a_missing_key_is_a_key_error_at_any_depth(run_script):
    script = """
        for word in ["a", "b", "a"]:
            try:
                root.counts[word] += 1
            except KeyError:
                root.counts[word] = 1
        root.more |= {"c": 1}
    """
    assert outcomes(run_script(script)) == ['{"counts": {"a": 2, "b": 1}, "more": {"c": 1}}']


METADATA_LINES = [
    "out.append(meta.get(KEY))",
    "out.append(meta[KEY])",
    "out.append(KEY in meta)",
    "out.append(metadata(KEY, 0))",
    "out.append(content().decode())",
    "out.append(error())",
    "meta[KEY] = 7",
    "meta[KEY] = None",
    "meta[KEY] = metadata('a')",
    "meta[KEY] += meta[KEY]",
    "meta[KEY].append(1)",
    "metadata(KEY).append(2)",
    "del meta[KEY]",
]


def test_sending_only_some_metadata_changes_nothing(run_script):
    rng = random.Random(4)
    messages = [Message({}, {"a": 1, "b": [0], "c": "text"}), Message({}, {"a": [5]}), Message("not JSON")]
    for _ in range(120):
        lines = [line.replace("KEY", repr(rng.choice("abd"))) for line in rng.sample(METADATA_LINES, rng.randint(1, 3))]
        steps = [f"try: {line}\nexcept Exception as e: out.append(repr(e))" for line in lines]
        script = "\n".join(["out = []", *steps, "root = out"])
        assert run_script(script, *messages) == run_script(f"{script}\nlocals()", *messages), script


def test_a_failed_store_leaves_no_level_in_a_dict_that_lasts(run_script):
    _, made = run_script("root = totals\nif not this: root.by_id[this['id']] = 1", {}, {"id": "a"}, init="totals = {}")
    assert made.value == {}


def test_a_key_may_be_a_slice_of_text(run_script):
    assert outcomes(run_script("root.by_year[this['day'][:4]].n = 1", {"day": "2024-05-06"})) == [
        '{"by_year": {"2024": {"n": 1}}}'
    ]
