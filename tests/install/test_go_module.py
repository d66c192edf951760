"""Someone with their own Connect build can take just our three components."""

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


@pytest.mark.timeout(1800)
def test_a_separate_module_builds_and_runs(tmp_path, write_config):
    for file in (ROOT / "examples" / "own_build" / "main.go", ROOT / "go.mod", ROOT / "go.sum"):
        shutil.copy(file, tmp_path)
    go = ["env", "CGO_ENABLED=0", "GOFLAGS=-trimpath", "go", "-C", tmp_path]
    run(*go, "mod", "edit", "-module=example.com/own", f"-require={MODULE}@v0.0.0", f"-replace={MODULE}={ROOT}")
    run(*go, "build", "-o", "own")

    python = make_venv(tmp_path / "venv")
    output = run(tmp_path / "own", "run", write_config(CONFIG), cwd=tmp_path, env={"PATH": str(python.parent)})

    assert output.split() == ['{"square":0}', '{"square":1}', '{"square":4}']
    ours = [name for name in run(*go, "list", "-deps").split() if name.startswith(MODULE)]
    assert f"{MODULE}/processor" in ours
    assert [name for name in ours if "/connectors/" in name or "kafka" in name] == []
