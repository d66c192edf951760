"""Where files and standard streams meet the rest of a stream."""

import subprocess

import pytest

from rp_connect._binary import engine_env
from tests.delivery.helpers import PRINT_LINE, last_lines, numbers_file
from tests.streams.helpers import DROP, MODES, PRINT, config, delivered, numbers, parsed, python
from tests.support import wait_until

BLANK_LINES = '\n{"n":1}\n\n  \r\n{"n":2}\n\n'
STDIN = {"stdin": {}}
GATHERED = {"batched": {"child": STDIN, "policy": {"count": 6}}}
JSON_JOBS = {
    "script": config(STDIN, python("root = this['n']")),
    "chain": config(GATHERED, python("root = json.loads(content())", init="import json"), python("root = this['n']")),
    "json.loads": config(STDIN, python("import json\nroot = json.loads(content())['n']")),
    "batch": config(GATHERED, python("root = [each['n'] for each in this]", batch=True)),
    "mapping": config(STDIN, {"mapping": "root = this.n"}),
    "catch": config(STDIN, {"mapping": "root = this.n"}, {"catch": [{"mapping": "root = -1"}]}),
    "archive": config(
        GATHERED, {"archive": {"format": "json_array"}}, python("yield from (each['n'] for each in this)")
    ),
    "messages": config(GATHERED, python("for m in messages: m.value = m.value['n']", batch=True)),
    "output json.loads": config(STDIN, output=python("import json\nprint(json.loads(content())['n'])")),
    "output": config(STDIN, output=python("print(this['n'])")),
    "switch": config(
        STDIN,
        output={
            "switch": {
                "cases": [
                    {"check": "this.n > 0", "output": python("print(this['n'])")},
                    {"check": "this.n < 0", "output": DROP},
                ]
            }
        },
    ),
}


@pytest.mark.parametrize("job", JSON_JOBS)
def test_blank_lines_do_not_fail_a_json_job(run_config, job):
    assert delivered(run_config(JSON_JOBS[job], BLANK_LINES)) == [1, 2]


def test_a_text_job_still_gets_blank_lines(run_config):
    assert delivered(run_config(config(STDIN, python("root = len(content())")), "a\n\nbc\n")) == [1, 0, 2]
    sizes = python("for m in messages: m.value = len(m.content)", batch=True)
    assert delivered(run_config(config(STDIN, sizes), "a\n\nbc\n")) == [1, 0, 2]
    assert run_config(config(STDIN), "a\n\nbc\n").stdout == "a\n\nbc\n"


def test_an_empty_message_that_is_no_line_still_fails(run_config):
    assert run_config(config(python("read = [b'']"), python("root = this"))).returncode == 1


def test_a_read_error_stops_a_sequence(run_config, tmp_path):
    inputs = [numbers_file(tmp_path, 2), {"file": {"paths": ["missing"]}}, numbers(1)]
    result = run_config(config({"sequence": {"inputs": inputs}}))
    assert (result.returncode, parsed(result.stdout), "missing" in last_lines(result)) == (1, [1, 2], True)


def test_a_later_input_of_a_sequence_that_cannot_start_fails_the_run(run_config):
    result = run_config(config({"sequence": {"inputs": [numbers(1), python("import no_such_package")]}}))
    assert (result.returncode, parsed(result.stdout), "no_such_package" in last_lines(result)) == (1, [0], True)


def test_unarchive_keeps_integers_exact(run_config):
    steps = [{"unarchive": {"format": "json_documents"}}, python("root = [repr(this['n'])]")]
    assert delivered(run_config(config(STDIN, *steps), '{"n":9007199254740993} {"n":2}')) == [
        ["9007199254740993"],
        ["2"],
    ]


@pytest.mark.parametrize(
    "output", [{"fallback": [PRINT, DROP]}, {"broker": {"outputs": [PRINT_LINE]}}, {"file": {"path": "/dev/stdout"}}]
)
def test_only_messages_go_to_standard_output(run_config, output):
    result = run_config(config(numbers(2), {"log": {"message": "passing"}}, output=output))
    assert (result.stdout, result.stderr.count("passing")) == ("0\n1\n", 2)


def test_a_signal_delivers_the_lines_that_standard_input_had_taken(start_config):
    engine = start_config(config(STDIN, {"sleep": {"duration": "2ms"}}))
    engine.send("".join(f"{n}\n" for n in range(500)))
    wait_until(engine.output)
    assert (engine.stop(), parsed(engine.output())) == (0, list(range(500)))


@pytest.mark.parametrize(
    "output",
    [
        PRINT,
        {"fallback": [PRINT, DROP]},
        {"broker": {"outputs": [PRINT, DROP]}},
        *(python("print(this)", mode=mode) for mode in MODES),
    ],
    ids=["stdout", "fallback", "fan_out", *MODES],
)
def test_a_closed_pipe_ends_the_run_and_close_runs(binary, write_config, tmp_path, output):
    step = python("yield this\nyield this", close="open('closed', 'w').close()")
    path = write_config(
        config(
            python("import itertools\nread = itertools.count()"),
            step,
            {"split": {}},
            output=output,
            shutdown_timeout="1h",
        )
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": (tmp_path / "log").open("w")}
    with pipes["stderr"], subprocess.Popen([binary, "run", path], cwd=tmp_path, env=engine_env(), **pipes) as engine:
        try:
            assert engine.stdout.readline() == b"0\n"
            engine.stdout.close()
            assert engine.wait(60) == 1
        finally:
            engine.kill()
    assert (tmp_path / "closed").exists()


def test_a_blank_line_of_text_is_replayed_like_any_other(run_config):
    output = python("tries += 1\nassert content() or tries > 8\nprint(len(content()))", init="tries = 0")
    assert sorted(delivered(run_config(config(STDIN, output=output), "a\n\nbc\n"))) == [0, 1, 2]


def test_a_subprocess_may_write_a_long_line(run_config, tmp_path):
    (tmp_path / "long").write_text(f"a\n{'b' * 200_000}\nc\n")
    source = {"subprocess": {"name": "cat", "args": ["long"]}}
    assert delivered(run_config(config(source, {"mapping": "root = content().length()"}))) == [1, 200_000, 1]
