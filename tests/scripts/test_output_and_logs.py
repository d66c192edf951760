"""`print`, `log`, `logging`, and the engine's ${NAME} substitution."""

import json

import pytest

JSON_LOGS = {"logger": {"format": "json", "level": "INFO"}}


def logged(result):
    return [json.loads(line) for line in result.stderr.splitlines() if line.startswith("{")]


def test_print_goes_to_standard_output_only_in_an_output(run_lines):
    output = {"python": {"script": "print('written', this)"}}
    result = run_lines(
        {"script": "print('seen', this, end='')"}, "1\n", config={"output": output, "logger": {"level": "NONE"}}
    )
    assert result.stdout == "written 1\n"
    assert "seen 1" in result.stderr


PRINTS = {"python": {"script": "print(this)"}}
ONE = {"generate": {"count": 1, "interval": "", "mapping": "root = 7"}}


@pytest.mark.parametrize(
    "fields",
    [
        {"output": PRINTS},
        {"output": {"reject_errored": PRINTS}},
        {"output": {"resource": "mine"}, "output_resources": [{"label": "mine", **PRINTS}]},
    ],
)
def test_the_log_stays_out_of_what_an_output_prints(run_config, fields):
    result = run_config({"input": ONE, "http": {"enabled": False}, **fields})
    assert result.stdout == "7\n"
    assert "Running main config" in result.stderr


def test_the_log_goes_to_standard_error_whatever_the_output(run_lines):
    result = run_lines({"script": "pass"}, config={"output": {"drop": {}}})
    assert (result.stdout, "Running main config" in result.stderr) == ("", True)


def test_the_log_goes_to_standard_error_in_streams_mode(start_binary, write_config, wait_until):
    stream = write_config({"input": ONE, "output": PRINTS})
    engine = start_binary("streams", "-o", write_config({"http": {"enabled": False}}), stream)
    wait_until(engine.output)
    assert engine.stop() == 0
    assert (engine.output(), "Running main config" in engine.errors()) == ("7\n", True)


def test_print_is_prompt(start_config, wait_until):
    processors = [{"python": {"script": "print('seen', this)"}}]
    engine = start_config({"input": {"stdin": {}}, "pipeline": {"processors": processors}, "http": {"enabled": False}})
    engine.send("1\n")
    wait_until(lambda: "seen 1\n" in engine.errors())


def test_threads_print_whole_lines(run_lines):
    script = "import time\nfor _ in range(5):\n  print(this, end=' ')\n  time.sleep(0)\nprint('end')"
    quiet = {"logger": {"level": "ERROR"}}
    result = run_lines({"script": script, "workers": 4}, "".join(f"{n}\n" for n in range(400)), config=quiet)
    assert sorted(result.stderr.splitlines()) == sorted(f"{n} " * 5 + "end" for n in range(400))


def test_log_and_logging_reach_the_engines_logger_with_the_label(run_lines):
    script = """
import logging, threading
log.debug("hidden")
log.info("id %s at 100%%", this)
logging.getLogger("shop").warning("careful")
thread = threading.Thread(target=logging.error, args=["from a thread"])
thread.start()
thread.join()
"""
    lines = logged(run_lines({"script": script}, "7\n", config=JSON_LOGS))
    assert [(line["level"], line["msg"]) for line in lines if line.get("label") == "mine"] == [
        ("info", "id 7 at 100%"),
        ("warning", "shop: careful"),
        ("error", "from a thread"),
    ]


def test_a_librarys_info_is_logged_as_debug(run_lines):
    script = """
import httpx
transport = httpx.MockTransport(lambda request: httpx.Response(200))
httpx.Client(transport=transport).get("http://127.0.0.1/?token=abc")
"""
    lines = logged(run_lines({"script": script}, config={"logger": {"format": "json", "level": "DEBUG"}}))
    assert [line["level"] for line in lines if line["msg"].startswith("httpx: ")] == ["debug"]


@pytest.mark.parametrize("command", ["run", "lint"])
@pytest.mark.parametrize("text", ["f'${price:.2f}'", "f'${price}'", "f'Total: ${price:>8}'", "f'${price.real:,}'"])
def test_a_dollar_before_a_field_stops_the_start_with_the_cure(run_lines, command, text):
    result = run_lines({"script": f"price = this\nroot = {text}"}, "1.5\n", command=command)
    assert (result.returncode, result.stdout) == (1, "")
    assert "double the braces: ${{" in result.stderr


def test_the_cure_works_and_a_set_variable_is_substituted(run_lines):
    script = "price = this\nroot = f'${{price:.2f}} ${TOKEN} ${REGION:north}'"
    assert run_lines({"script": script}, "1.5\n", env={"TOKEN": "abc"}).stdout == "$1.50 abc north\n"


@pytest.mark.parametrize("script", ["root = len('${TOKEN}') / 0", "root = '${TOKEN}' +"])
def test_a_quoted_line_does_not_show_a_substituted_secret(run_lines, script):
    result = run_lines({"script": script}, env={"TOKEN": "s3cret-value"})
    assert "${TOKEN}" in result.stderr
    assert "s3cret" not in result.stderr


@pytest.mark.parametrize(
    "fields",
    [
        {"script": "root = int('${TOKEN}')"},
        {"script": "raise SyntaxError('${TOKEN}', ('rules', 1, 1, 'x'))"},
        {"script": "import asyncio\nawait asyncio.sleep(0)\nopen('${TOKEN}')", "mode": "process", "workers": 1},
        {"script": "open(args['url'])", "args": {"url": "orders?token=${TOKEN}"}},
        {"script": "pass", "init": "token = ${TOKEN}"},
        {"script": "pass", "close": "raise OSError from KeyError('${TOKEN}')"},
    ],
)
def test_an_exceptions_text_does_not_show_a_substituted_secret(run_lines, fields):
    result = run_lines(fields, env={"TOKEN": "s3cret_value"})
    assert "${TOKEN}" in result.stderr
    assert "s3cret" not in result.stderr


def test_short_and_escaped_secrets_are_hidden_and_ordinary_text_is_not(run_lines):
    args = {"login": "me:${DB}@host", "card": "pin ${PIN}", "odd": "${ODD}", "tries": "${TRIES} tries", "s": "${STEP}"}
    env = {"DB": "hunter2", "PIN": "739", "ODD": "back\\slash", "TRIES": "1", "STEP": "port"}
    result = run_lines({"script": "raise ValueError(sorted(args.values()), 'report')", "args": args}, env=env)
    assert "(['1 tries', '${ODD}', 'me:${DB}@host', 'pin ${PIN}', 'port'], 'report') (script line 1" in result.stderr
    assert not any(secret in result.stderr for secret in ("hunter2", "739", "slash"))


@pytest.mark.parametrize("form", ["script", "function"])
def test_a_syntax_warning_is_shown_once(run_lines, write_function, form):
    function = write_function("def step(this):\n    return {'same': this is 1}")
    result = run_lines({form: function if form == "function" else "root.same = this is 1"})
    assert (result.stdout, result.stderr.count("SyntaxWarning")) == ('{"same":false}\n', 1)
