"""Secrets stay out of logs, errors, printed configs and answers."""

import json
import re

import httpx
import pytest
import yaml

from rp_connect._link import Link
from tests.streams.helpers import DROP, config, lines, logged, numbers, printed, python, stream
from tests.support import is_listening, wait_until

HIDDEN = "!!!SECRET_SCRUBBED!!!"
PEM = "-----BEGIN KEY-----\nMIIfirstLine+of/theKey\nsecondLineOfTheKey==\n-----END KEY-----\n"
PEM_PARTS = re.compile("MIIfirst|theKey|secondLine")


def quoted(whole):
    """YAML with every string in double quotes."""
    return json.dumps(whole)


def kafka(password):
    sasl = [{"mechanism": "PLAIN", "username": "reader", "password": password}]
    return {"redpanda": {"seed_brokers": ["127.0.0.1:1"], "topics": ["orders"], "sasl": sasl}}


@pytest.mark.parametrize("mode", ["global", "process"])
def test_a_value_of_several_lines_is_hidden_however_a_script_shows_it(run_config, tmp_path, mode):
    script = """
        import json, os, threading, urllib.parse, warnings
        pem = args["pem"]
        for form in (args, pem, pem.encode(), json.dumps(repr(args)), urllib.parse.quote(pem), pem.split("\\n")[2]):
            log.warning("logged %s", form)
            print("printed", form)
        warnings.warn(pem)
        thread = threading.Thread(target=float, args=[pem])
        thread.start()
        thread.join()
        if (child := os.fork() if args["forks"] else -1) == 0:
            log.warning("forked %s", pem)
            os._exit(0)
        elif child > 0:
            os.waitpid(child, 0)
        raise ValueError("x" * 1965 + pem)
    """
    step = python(script, args={"pem": "${CERT}", "forks": mode == "process"}, mode=mode, workers=1)
    result = run_config(quoted(config(numbers(1), step, logger={"file": {"path": "log"}})), env={"CERT": PEM})
    log = (tmp_path / "log").read_text()
    assert len(re.findall(r"logged .*\$\{CERT\}", log)) == 6
    assert len(re.findall(r"(?m)^printed .*\$\{CERT\}", result.stderr)) == 6
    assert ("forked ${CERT}" in result.stderr) == (mode == "process")
    assert "x${CERT}" in result.stderr
    assert not PEM_PARTS.search(log + result.stderr)


def test_short_passwords_are_hidden_but_neither_settings_nor_messages_are(run_config):
    args = {"password": "${A}", "n": "${DB_PW}", "port": "${PORT}", "topic": "${TOPIC}", "api_key": "written"}
    step = python("log.info('%s', ' '.join(args[k] for k in sorted(args)))\nroot = args", args=args)
    note = {"log": {"message": "from ${!this.topic}:${!this.port}", "fields_mapping": "root.login = this.password"}}
    env = {"A": "cat", "DB_PW": "x7", "PORT": "1", "TOPIC": "orders"}
    result = run_config(quoted(config(numbers(1), step, note)), env=env)
    assert f'msg="{HIDDEN} ${{DB_PW}} ${{A}} 1 orders"' in result.stderr
    assert re.search(r'msg="from orders:1".* login="\$\{A\}"', result.stderr)
    whole = {"password": "cat", "n": "x7", "port": "1", "topic": "orders", "api_key": "written"}
    assert json.loads(result.stdout) == whole


def test_the_errors_of_the_engines_components_are_hidden_in_the_log_and_in_dead_letters(run_config):
    step = {"mapping": 'root = throw("no entry for ${LOGIN} at db://me:hunter2@host")'}
    on_error = {"dead_letter": python("print(meta['error'])")}
    result = run_config(quoted(config(numbers(1), step, on_error=on_error)), env={"LOGIN": "me&my-token"})
    assert f"no entry for ${{LOGIN}} at db://me:{HIDDEN}@host" in result.stdout
    assert not re.search("my-token|hunter2", result.stdout + result.stderr)


def test_the_error_that_a_mapping_reads_is_hidden_and_still_names_its_processor(run_config):
    step = {"label": "look_up", "mapping": 'root = throw("no entry for ${TOKEN}")'}
    handler = {"catch": [{"mapping": "root = [error(), error_source_label()]"}]}
    result = run_config(quoted(config(numbers(1), step, {"noop": {}}, handler)), env={"TOKEN": "s3cret-value"})
    error, label = json.loads(result.stdout)
    assert (error.endswith("no entry for ${TOKEN}"), label) == (True, "look_up")


def test_a_password_that_is_its_users_name_garbles_no_other_text(run_config):
    args = {"url": "amqp://guest:guest@host", "db": {"user": "postgres", "password": "postgres"}, "pin": 1}
    step = python("print(args['url'])\nraise ValueError('no guest in postgres')", args=args)
    whole = quoted(config(numbers(1), step, on_error={"dead_letter": python("print(meta['error'])")}))
    result = run_config(whole)
    assert result.stdout.startswith("ValueError: no guest in postgres")
    assert f"amqp://guest:{HIDDEN}@host" in result.stderr
    shown = yaml.safe_load(printed(run_config(whole, command="echo")))
    assert shown["http"]["address"].startswith("127.0.0.1:")
    hidden = {"url": f"amqp://guest:{HIDDEN}@host", "db": {"user": "postgres", "password": HIDDEN}, "pin": HIDDEN}
    assert shown["pipeline"]["processors"][0]["python"]["args"] == hidden


@pytest.mark.parametrize("command", ["lint", "run", "test"])
def test_a_lint_does_not_quote_a_secret(run_config, command):
    case = {"name": "any", "target_processors": "/input/processors", "input_batch": [{"content": "1"}]}
    source = {"stdin": {}, "processors": [{"noop": {}}]}
    whole = config(source, python("pass", mode="${TOKEN}"), tests=[case])
    result = run_config(quoted(whole), command=command, env={"TOKEN": "s3cret-value"})
    assert "${TOKEN}" in result.stdout + result.stderr
    assert "s3cret" not in result.stdout + result.stderr


def test_an_error_that_abridges_a_secret_does_not_show_its_start(run_config):
    result = run_config("pipeline:\n  threads: ${TOKEN}\n", env={"TOKEN": "s3cret-value-that-is-long"})
    assert (result.returncode, "${TOKEN}" in result.stderr, "s3cret" in result.stderr) == (1, True, False)


def holding_secrets():
    args = {"pem": "${CERT}", "db": "postgres://me:p%40ss@host/db", "topic": "${TOPIC}"}
    return stream(kafka("written-password"), python("root = '''${CERT}'''", args=args), output=DROP)


def assert_hides_secrets(text):
    assert not PEM_PARTS.search(text)
    assert not re.search("written-password|p%40ss", text)
    shown = yaml.safe_load(text)
    shown = shown.get("config", shown)
    args = {"pem": "${CERT}\n", "db": f"postgres://me:{HIDDEN}@host/db", "topic": "orders"}
    assert shown["pipeline"]["processors"][0]["python"]["args"] == args
    assert shown["input"]["redpanda"]["sasl"][0]["password"] == HIDDEN


ENV = {"CERT": PEM, "TOPIC": "orders"}


def test_echo_hides_secrets(run_config):
    assert_hides_secrets(printed(run_config(quoted(holding_secrets()), command="echo", env=ENV)))


def test_the_debug_endpoints_hide_secrets(start_config, free_port):
    port = free_port()
    http = {"address": f"127.0.0.1:{port}", "debug_endpoints": True}
    engine = start_config(quoted(holding_secrets() | {"http": http}), env=ENV)
    wait_until(lambda: "Launching" in logged(engine) and is_listening(port))
    for path in ("debug/config/json", "debug/config/yaml", "benthos/debug/config/json"):
        assert_hides_secrets(httpx.get(f"http://127.0.0.1:{port}/{path}", trust_env=False).text)


def test_the_streams_api_hides_secrets_and_does_not_take_back_what_it_hid(start_server):
    server = start_server(env=ENV | {"TOKEN": "s3cret-value"})
    assert server.api.post("one", json=holding_secrets()).status_code == 200
    shown = server.api.get("one")
    assert_hides_secrets(shown.text)
    assert shown.json()["active"] is True

    refused = server.api.put("one", json=shown.json()["config"])
    assert (refused.status_code, "put the secret back" in refused.text) == (400, True)
    for step in (python("pass", mode="${TOKEN}"), python("pass", init="int('${TOKEN}')")):
        refused = server.api.post("two", json=stream(numbers(1), step))
        assert ("${TOKEN}" in refused.text, "s3cret" in refused.text + logged(server)) == (True, False)


def test_a_dynamic_input_hides_its_secrets(start_server):
    server = start_server()
    server.api.post("one", json=stream({"dynamic": {}}, output=DROP)).raise_for_status()
    source = python("read = iter(input, None)", args={"password": "written-password"})
    server.api.post(f"{server.url}/one/inputs/new", json=source).raise_for_status()
    for path in ("inputs", "inputs/new"):
        shown = wait_until(
            lambda path=path: HIDDEN in (text := server.api.get(f"{server.url}/one/{path}").text) and text
        )
        assert "written-password" not in shown


def test_a_client_of_http_server_sees_neither_the_script_nor_a_secret(start_config, free_port):
    port = free_port()
    source = {"http_server": {"address": f"127.0.0.1:{port}"}}
    output = python("raise ValueError('no room at ' + args['where'])  # internal", args={"where": "${TOKEN}"})
    engine = start_config(quoted(config(source, output=output)), env={"TOKEN": "s3cret-value"})
    wait_until(lambda: is_listening(port))
    answer = httpx.post(f"http://127.0.0.1:{port}/post", content="1", trust_env=False)
    assert (answer.status_code, answer.text) == (502, "ValueError: no room at ${TOKEN}\n")
    assert "# internal" in logged(engine)


def test_a_reload_brings_its_secrets(start_binary, write_config, tmp_path):
    def logging(password):
        step = python("log.info('with %s', args['password'])", args={"password": password})
        return config(numbers(1), step, output=python("print(1, file=open('done', 'a'))"))

    path = write_config(logging("first-password"))
    engine = start_binary("run", "--watcher", path)
    wait_until(lambda: lines(tmp_path / "done") == [1])
    path.write_text(quoted(logging("second-password")))
    wait_until(lambda: len(lines(tmp_path / "done")) > 1)
    assert logged(engine).count(f"with {HIDDEN}") >= 2
    assert "-password" not in logged(engine)


def test_the_link_hides_secrets_in_its_log_and_its_errors(caplog):
    args = {"password": "written-password"}
    with Link() as link:
        with link.processor([python("log.warning('with %s', args)\nroot = args", args=args)]) as step:
            assert step.process([{}])[0].value == args
        with pytest.raises(Exception, match=HIDDEN) as refused:
            link.processor([python("pass", mode="amqp://me:other-password@host")])
    assert f"with {{'password': '{HIDDEN}'}}" in caplog.text
    assert "-password" not in caplog.text + str(refused.value)
