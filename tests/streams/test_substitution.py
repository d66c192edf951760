"""The value of a variable arrives whole, or the config is refused with the cure."""

import json

import pytest

from rp_connect.testing import run_config as run_pipeline
from tests.streams.helpers import logged
from tests.support import wait_until

PROCESSOR = """
python:
  script: root = args
  args:
    password: {}
"""
CONFIG = """
input: {{generate: {{count: 1, interval: "", mapping: root = 1}}}}
pipeline:
  processors:
    - python:
        script: root = args
        args:
          password: {}
"""
BARE = CONFIG.format("${PW}")
CURE = "YAML would change the value of ${PW}: quote it"
COMMENT = {"PW": "abc #def"}


@pytest.mark.parametrize(
    ("value", "cure"),
    [("abc #def", '"${PW}"'), ("0123456", '"${PW}"'), ("two\nlines", '"${PW}"'), (' a"\\n', "'${PW}'")],
)
def test_a_value_that_yaml_would_change_stops_the_start_and_the_cure_works(run_config, value, cure):
    options = {"env": {"PW": value}, "args": ["--set=http.enabled=false"]}
    refused = run_config(BARE, **options)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert f"line 8: {CURE}, with {'double' if cure[0] == chr(34) else 'single'} quotes" in refused.stderr
    assert json.loads(run_config(CONFIG.format(cure), **options).stdout) == {"password": value}


def test_each_command_checks_each_file(run_binary, tmp_path):
    (tmp_path / "folder/inner").mkdir(parents=True)
    (tmp_path / "folder/inner/one.yaml").write_text(BARE)
    (tmp_path / "main.yaml").write_text("input: {stdin: {}}\nhttp: {enabled: false}")
    resource = "processor_resources:\n  - label: one" + PROCESSOR.format("${PW}").replace("\n", "\n    ")
    (tmp_path / "resource.yaml").write_text(resource)
    for arguments in (
        ["lint", "folder/..."],
        ["echo", "folder/inner/one.yaml"],
        ["-c", "folder/inner/one.yaml"],
        ["run", "-r", "res*.yaml", "main.yaml"],
        ["-r", "resource.yaml", "run", "main.yaml"],
        ["run", "/dev/stdin"],
        ["streams", "--no-api", "folder"],
        ["streams", "--no-api", "-o", "resource.yaml"],
    ):
        result = run_binary(*arguments, stdin=BARE, env=COMMENT, timeout=30)
        assert (result.returncode, CURE in result.stderr) == (1, True), arguments


def test_a_config_from_a_pipe_still_runs(run_binary):
    result = run_binary("run", "--set=http.enabled=false", "/dev/stdin", stdin=BARE, env={"PW": "plain"})
    assert result.stdout == '{"password":"plain"}\n'


def test_the_test_command_checks_the_variables_of_each_case(run_config):
    case = {"name": "any", "environment": COMMENT, "input_batch": [{"content": "1"}]}
    result = run_config(f"{BARE}tests: {json.dumps([case])}", command="test")
    assert (result.returncode, CURE in result.stderr) == (1, True)


def test_the_api_refuses_it(start_server):
    server = start_server(env=COMMENT)
    for path, body in [("one", BARE), (f"{server.url}/resources/processor/one", PROCESSOR.format("${PW}"))]:
        answer = server.api.post(path, content=body)
        assert (answer.status_code, CURE in answer.text) == (400, True)
    assert server.api.post("one", content=CONFIG.format('"${PW}"')).status_code == 200


def test_the_api_says_nothing_of_variables_before_the_login(start_server):
    login = {"enabled": "true", "username": "me", "password_hash": "K7gNU3sdo+OL0wNhqoVWhr3g6s1xYv72ol/pe/Unols="}
    server = start_server(*(f"http.basic_auth.{name}={value}" for name, value in login.items()), env=COMMENT)
    assert server.api.post("one", content=BARE).status_code == 401
    assert CURE in server.api.post("one", content=BARE, auth=("me", "secret")).text


def test_a_reload_is_refused_until_it_is_cured(start_binary, write_config):
    path = write_config(CONFIG.format("first"))
    engine = start_binary("run", "--watcher", "--set=http.enabled=false", path, env=COMMENT)
    wait_until(engine.output)
    path.write_text(BARE)
    wait_until(lambda: CURE in logged(engine) or engine.output().count("\n") > 1)
    path.write_text(CONFIG.format('"${PW}"'))
    wait_until(lambda: "#def" in engine.output())
    assert {json.loads(line)["password"] for line in engine.output().splitlines()} == {"first", "abc #def"}


def test_the_link_refuses_it(write_config, monkeypatch):
    monkeypatch.setenv("PW", "0123456")
    with pytest.raises(Exception, match="quote it"):
        run_pipeline(write_config(BARE), [{}])
