"""An exception flags its own message, and a fault in the code or the config stops the start."""

import json
import re

import pytest

from rp_connect import Message
from rp_connect.testing import ConfigError
from tests.script_fixtures import values

DIVIDE = "meta['seen'] = True\nn = this['n']\nroot.x = 1 / n"


def test_a_failing_message_is_flagged_alone_and_stays_as_it_came(run_script):
    before, failed, after = run_script(DIVIDE, {"n": 1}, Message(b'{ "n": 0 }', {"key": 1}), {"n": 2})
    assert values([before, after]) == [{"x": 1}, {"x": 0.5}]
    assert (failed.content, failed.metadata) == (b'{ "n": 0 }', {"key": 1})
    assert failed.error == "ZeroDivisionError: division by zero (script line 3: root.x = 1 / n)"


def test_the_line_is_the_deepest_of_the_users(run_script):
    (failed,) = run_script("root = parse('{')", init="import json\ndef parse(text):\n  return json.loads(text)")
    assert re.fullmatch(r"JSONDecodeError: .* \(init line 3: return json.loads\(text\)\)", failed.error)


@pytest.mark.parametrize(
    "statement", ["numpy.random.choice([])", "ast.literal_eval('{1:')", "exec(compile('1 / 0', '<made here>', 'exec'))"]
)
def test_the_line_is_not_one_of_cython_or_generated_code_or_parsed_text(run_script, statement):
    (failed,) = run_script(f"x = 1\n{statement}", init="import ast, numpy")
    assert failed.error.endswith(f"(script line 2: {statement})")


@pytest.mark.parametrize(
    ("script", "hint"),
    [
        ("root = this.name", 'write ["name"], not .name'),
        ("meta.topic = 1", 'write ["topic"], not .topic'),
        ("import json\njson.dumps(root)", "root.to_dict()"),
        ("root = null", "write None"),
        ("root = deleted()", "`root = None`"),
        ("root = metadata['key']", 'metadata("key") are functions'),
        ("root = content.decode()", 'metadata("key") are functions'),
        ("root = meta('key')", 'write meta["key"]'),
        ("root = helper()", "see no message"),
        ("root.a = map(str, [1])", "make a list() of it"),
        ("root = [Message(1)]", "`yield` each Message"),
        ("root.tags.append(1)", "assign a list or a dict there first"),
        ("x = 1\nimport not_installed", "install the package there"),
    ],
)
def test_a_common_slip_gets_a_hint(run_script, script, hint):
    assert hint in run_script(script, {"name": "a"}, init="def helper(): return this")[0].error


@pytest.mark.parametrize("prefix", ["", "meta\n", "import asyncio\nawait asyncio.sleep(0)\n"], ids=repr)
@pytest.mark.parametrize(
    ("statement", "text"),
    [
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("raise GeneratorExit", "GeneratorExit"),
        ("next(iter([]))", "StopIteration"),
        ("raise __import__('asyncio').CancelledError", "CancelledError"),
        ("raise ExceptionGroup('many', [OSError(1)])", "ExceptionGroup: many"),
        ("raise type('Odd', (Exception,), {'__str__': lambda self: 1 / 0})", "Odd: <its text could not be made>"),
        ("raise ValueError('\\ud800\\0' + 'x' * 10**6)", "ValueError"),
        ("raise SyntaxError('x' * 10**6, (__import__('pathlib').Path('a'), 2, 1, 'x'))", "SyntaxError: xxx"),
        ("(lambda f: f(f))(lambda f: f(f))", "RecursionError"),
        ("root = '\\ud800'", "UnicodeEncodeError"),
        ("root = type('Odd', (set,), {})(); root = [root, len]", "builtin_function_or_method"),
        ("meta = 3", "meta must be a dict"),
        ("meta['a'] = object()", "at meta['a']"),
    ],
)
def test_whatever_is_raised_or_returned_flags_one_message(run_script, prefix, statement, text):
    failed, fine = run_script(f"{prefix}if this:\n  {statement}", 1, 0)
    assert text in failed.error
    assert len(failed.error) < 3000
    assert (failed.content, fine) == (b"1", Message(0))


def test_the_log_has_the_label_and_only_the_users_frames_and_is_rate_limited(run_lines):
    result = run_lines({"script": "def f():\n  1 / 0\nf()"}, "1\n" * 3000, config={"logger": {"format": "json"}})
    lines = [line for line in map(json.loads, result.stderr.splitlines()) if line["level"] == "error"]
    assert {line["label"] for line in lines} == {"mine"}
    assert re.findall(r'File "<(\w+).*line (\d)', lines[0]["msg"]) == [("script", "3"), ("script", "2")]
    assert lines[0]["msg"].count("File ") == 2

    shown = sum("Traceback" in line["msg"] for line in lines)
    assert shown < 200
    assert shown + sum(map(int, re.findall(r"(\d+) more exceptions", result.stderr))) == 3000


@pytest.mark.parametrize("read", ["y = this", "try: return this\nfinally: root = 1", "import asyncio; await this"])
def test_a_traceback_has_one_frame_for_the_script(run_lines, read):
    result = run_lines({"script": f"x = 1\n{read}"}, "not JSON\n", config={"logger": {"format": "json"}})
    [text] = [line["msg"] for line in map(json.loads, result.stderr.splitlines()) if line["level"] == "error"]
    assert re.findall(r"File .*line (\d+), in (.*)", text) == [("2", "<script>")]


@pytest.mark.parametrize("wrapper", ["catch", "try", "retry"])
def test_the_engines_error_handling_is_as_for_a_mapping(run_chain, wrapper):
    def chain(step):
        after = {"mapping": 'root = "after"'}
        retry = {"processors": [step], "max_retries": 2, "backoff": {"initial_interval": "1ms"}}
        return {"catch": [step, {"catch": [after]}], "try": [{"try": [step, after]}], "retry": [{"retry": retry}]}

    python, mapping = (
        [(m.content, m.error is None) for m in run_chain(chain(step)[wrapper], [2, 0])]
        for step in ({"python": {"script": "root = 5 % this"}}, {"mapping": "root = 5 % this"})
    )
    assert python == mapping


def test_retry_runs_the_script_again(run_chain):
    step = {"python": {"init": "tries = 0", "script": "tries += 1\nassert tries == 3\nroot = tries"}}
    assert values(run_chain([{"retry": {"processors": [step], "backoff": {"initial_interval": "1ms"}}}], [0])) == [3]


def test_reject_errored_sends_only_the_failed_message_to_the_fallback(run_lines, tmp_path):
    output = {"fallback": [{"reject_errored": {"stdout": {}}}, {"file": {"path": "dead.jsonl"}}]}
    result = run_lines(
        {"script": "root = 4 // this"}, "1\n0\n2\n", config={"output": output, "logger": {"level": "NONE"}}
    )
    assert (result.stdout, (tmp_path / "dead.jsonl").read_text()) == ("4\n2\n", "0\n")


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"script": "x = 1\nroot = = 2"}, "SyntaxError: invalid syntax (script line 2: root = = 2)"),
        ({"script": "x = 1\nbreak"}, "(script line 2: break)"),
        ({"script": "import os\nimport not_installed"}, "(script line 2: import not_installed)"),
        ({"script": "pass", "init": "x = 0\n1 / x"}, "ZeroDivisionError: division by zero (init line 2: 1 / x)"),
        ({"script": "pass", "init": "raise SystemExit"}, "SystemExit (init line 1"),
        ({"script": "pass", "close": "("}, "(close line 1: ()"),
    ],
)
def test_faulty_code_stops_the_start_with_its_line(run_chain, fields, text):
    with pytest.raises(ConfigError, match=re.escape(text)):
        run_chain([{"python": fields}], [1])


def test_a_start_that_fails_reads_nothing_and_exits_non_zero(run_lines):
    result = run_lines({"script": "pass", "init": "1 / 0"})
    assert (result.returncode, result.stdout) == (1, "")
    assert "init line 1" in result.stderr


def test_a_failed_close_makes_run_exit_non_zero(run_lines):
    result = run_lines({"script": "pass", "close": "1 / 0"})
    assert (result.returncode, result.stdout) == (1, "{}\n")
    assert "close line 1" in result.stderr


def test_lint_finds_each_fault_and_runs_nothing(run_config, write_function, tmp_path):
    runs = "open('ran', 'w')"
    faults = [
        ({"script": "root = = 1"}, "script line 1"),
        ({"script": "pass", "init": "pass\nif"}, "init line 2"),
        ({"function": write_function(f"{runs}\ndef step(:")}, "steps1.py line 2"),
        ({}, "exactly one of `script` and `function`"),
        ({"script": "pass", "function": "a:b"}, "exactly one of `script` and `function`"),
        ({"function": "steps.py"}, "must be like package.module:name"),
        ({"script": "pass", "mode": "fast"}, "`mode` must be one of"),
        ({"script": "pass", "serializer": "xml"}, "`serializer` must be one of"),
        ({"script": "pass", "serializer": "none", "mode": "process"}, "needs `mode: global`"),
        ({"script": "pass", "workers": 0}, "`workers` must be from 1"),
        ({"script": "pass", "workers": "many"}, '`workers` must be a whole number, and is "many"'),
        ({"script": "pass", "workers": 1.5}, "`workers` must be a whole number, and is 1.5"),
        ({"script": "pass", "concurrency": [1]}, "`concurrency` must be a whole number"),
        ({"script": "pass", "batch": "maybe"}, '`batch` must be true or false, and is "maybe"'),
        ({"script": "pass", "concurrency": 0}, "`concurrency` must be at least 1"),
        ({"script": "pass", "timeout": "5"}, "`timeout` must be a duration"),
        ({"script": "pass", "batch_size": 5}, "batch_size not recognised"),
    ]
    sound = [
        {"script": f"import not_installed\n{runs}", "init": runs, "close": runs, "mode": "PROCESS"},
        {"function": write_function(runs), "batch": "yes", "workers": None},
        {"function": "on/another/machine.py:step"},
    ]

    def lint(fields):
        return run_config({"pipeline": {"processors": [{"python": each} for each in fields]}}, command="lint")

    result = lint([fields for fields, _ in faults])
    assert result.returncode == 1
    assert [text for _, text in faults if text not in result.stderr] == []
    assert result.stderr.count("exactly one of") == 2
    assert lint(sound).returncode == 0
    assert not (tmp_path / "ran").exists()


def test_lint_checks_the_numbers_and_booleans_of_an_input_and_an_output(run_config):
    source = {"script": "read = []", "batch_size": "lots", "pickle": 2, "auto_replay_nacks": "never"}
    sink = {"script": "pass", "max_in_flight": 0.5}
    result = run_config({"input": {"python": source}, "output": {"python": sink}}, command="lint")
    assert result.returncode == 1
    assert [name for name in (source | sink) if f"`{name}` must be" not in result.stderr] == ["script"]
