import subprocess
import sys

import pytest

from rp_connect import Message
from rp_connect.testing import ConfigError, LinkError, run_config, run_processor
from tests.manual import ROOT

EXAMPLE = ROOT / "examples/testing"


@pytest.mark.parametrize("mode", ["global", "process"])
def test_every_form_of_message_goes_in(mode):
    script = 'root = [content().decode(), meta.get("n")]'
    messages = iter([b"raw", "té", {"a": 1}, None, Message([1], {"n": 2})])
    results = run_processor({"script": script, "mode": mode}, messages)
    expected = [["raw", None], ["té", None], ['{"a":1}', None], ["null", None], ["[1]", 2]]
    assert [result.value for result in results] == expected


def test_a_failure_is_flagged_and_its_traceback_logged(caplog):
    good, bad = run_processor({"python": {"script": "root = 6 // this"}}, [2, Message(0, {"k": "v"})])
    assert good == Message(3)
    assert (bad.value, bad.metadata) == (0, {"k": "v"})
    assert "ZeroDivisionError" in bad.error
    assert "root = 6 // this" in caplog.text


def test_a_chain_with_resources_starts_afresh_each_time():
    script = 'root = cache("counts").get("n", 0) + 1\ncache("counts").set("n", root)'
    chain = [{"python": {"script": script}}, {"mapping": "root = this * 10"}]
    resources = {"cache_resources": [{"label": "counts", "memory": {}}]}
    for _ in range(2):
        assert [result.value for result in run_processor(chain, [0, 0], resources=resources)] == [10, 20]


@pytest.mark.parametrize(
    ("config", "error", "cause"),
    [
        ({"script": "root = = 1"}, ConfigError, "line 1"),
        ({"script": "root = 1", "init": "import absent_module"}, ConfigError, "absent_module"),
        ({"script": "root = 1", "mdoe": "process"}, ConfigError, "mdoe"),
        ({"script": "root = 1", "close": "raise OSError('disk full')"}, LinkError, "close"),
    ],
)
def test_a_fault_outside_any_message_raises(config, error, cause):
    with pytest.raises(error, match=cause):
        run_processor(config, [1])


def test_a_config_file_runs_without_its_input_and_output(write_config, tmp_path, monkeypatch):
    monkeypatch.setenv("CURRENCY", "€")
    path = write_config(f"""
input:
  redpanda:
    seed_brokers: ["${{UNSET_BROKER}}"]
    topics: [orders]
pipeline:
  processors:
    - dedupe: {{cache: seen, key: '${{! content() }}'}}
    - resource: label_it
processor_resources:
  - label: label_it
    python:
      script: |
        price = this
        root = f"${{CURRENCY}} ${{{{price:.2f}}}}"
cache_resources:
  - {{label: seen, memory: {{}}}}
output:
  file: {{path: {tmp_path / "out"}}}
""")
    assert [result.content.decode() for result in run_config(path, [1, 1, 2])] == ["€ $1.00", "€ $2.00"]
    assert not (tmp_path / "out").exists()


def test_a_config_file_without_processors_changes_nothing(write_config):
    assert run_config(write_config({"input": {"stdin": {}}}), [1]) == [Message(1)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, r"absent\.yaml"),
        ("pipeline:\n  procesors: []\n", r"\.yaml.*2.*procesors"),
        (
            "pipeline:\n  processors:\n    - python:\n        script: |\n          n = 1\n          root = f'${n:.2f}'",
            "{{",
        ),
    ],
)
def test_a_bad_config_file_names_its_cause(write_config, tmp_path, text, cause):
    with pytest.raises(ConfigError, match=cause):
        run_config(write_config(text) if text else tmp_path / "absent.yaml", [1])


def test_the_engines_test_command_passes_and_fails(run_binary):
    passed = run_binary("test", EXAMPLE / "pricing.yaml")
    assert passed.returncode == 0, passed.stdout + passed.stderr
    assert "succeeded" in passed.stdout
    failed = run_binary("test", EXAMPLE / "pricing.yaml", env={"TAX": "0.5"})
    assert failed.returncode == 1
    assert "adds the tax" in failed.stdout


def test_the_example_passes_under_pytest(tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-c", "/dev/null", EXAMPLE / "test_pricing.py"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert "4 passed" in result.stdout, result.stdout
