"""Someone with their own Connect build can take just our three components, and the engine's repairs."""

import shutil

import pytest

from tests.install.tools import ROOT, make_venv, run

MODULE = "github.com/rp-connect-python/rp-connect-python"
CONFIG = """
input:
  python: {script: "read = range(3)"}
pipeline:
  threads: 1
  processors:
    - python: {script: "root.square = this * this"}
output:
  python: {script: "print(content().decode())"}
http: {enabled: false}
logger: {level: WARN}
"""
# Each number is rejected up to three times, so that a replay is rejected in part, and so is a file's last line.
REJECTING = """
input: {}
pipeline:
  processors: [{}]
output:
  python:
    init: tries = [0] * 40
    script: |
      tries[this] += 1
      assert tries[this] > this % 4
      print(this)
http: {{enabled: false}}
logger: {{level: "OFF"}}
"""
BATCHES = "{generate: {mapping: root = counter() - 1, interval: '', count: 40, batch_size: 20}}"
LOSSES = [
    ("{file: {paths: [numbers]}}", ""),
    (BATCHES, ""),
    (BATCHES, "{split: {size: 5}}, {archive: {format: json_array}}, {unarchive: {format: json_array}}"),
]


@pytest.mark.timeout(1800)
def test_a_separate_module_builds_and_runs(tmp_path, write_config):
    for file in (ROOT / "examples" / "own_build" / "main.go", ROOT / "go.mod", ROOT / "go.sum"):
        shutil.copy(file, tmp_path)
    go = ["env", "CGO_ENABLED=0", "GOFLAGS=-trimpath", "go", "-C", tmp_path]
    run(*go, "mod", "edit", "-module=example.com/own", f"-require={MODULE}@v0.0.0", f"-replace={MODULE}={ROOT}")
    run(*go, "build", "-o", "own")

    python = make_venv(tmp_path / "venv")
    (tmp_path / "numbers").write_text("".join(f"{n}\n" for n in range(40)))

    def printed(config):
        return run(
            tmp_path / "own", "run", write_config(config), cwd=tmp_path, env={"PATH": str(python.parent)}
        ).split()

    assert printed(CONFIG) == ['{"square":0}', '{"square":1}', '{"square":4}']
    for source, processors in LOSSES:
        assert set(map(int, printed(REJECTING.format(source, processors)))) == set(range(40)), (source, processors)
    ours = [name for name in run(*go, "list", "-deps").split() if name.startswith(MODULE)]
    assert f"{MODULE}/processor" in ours
    assert [name for name in ours if "/connectors/" in name or "kafka" in name] == []
