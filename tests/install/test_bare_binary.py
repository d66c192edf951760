"""The binary alone finds the library of the `python3` on PATH, with nothing set and nothing installed."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.install.tools import DEBIAN_PYTHON, check_rot13, make_venv, run

CONFIG = """
input: {stdin: {}}
pipeline:
  processors:
    - python:
        script: |
          import importlib.util, sys
          root = [sys.prefix, sys.hexversion, importlib.util.find_spec("msgspec") is not None, this]
output: {stdout: {}}
"""


@pytest.fixture
def check(binary, tmp_path, write_config):
    """`check(folder)` puts only that folder on PATH, and tells whether the script could have used msgspec."""

    def check(folder):
        bare = shutil.copy(binary, tmp_path)
        check_rot13(bare, cwd=tmp_path, path=folder)
        config = write_config(CONFIG + "http: {enabled: false}")
        output = run(bare, "run", config, input='"é"\n', cwd=tmp_path, env={"PATH": str(folder)})
        *python, has_msgspec, text = json.loads(output)
        wanted = run(folder / "python3", "-c", "import sys; print(sys.prefix, sys.hexversion, end='')")
        assert (" ".join(map(str, python)), text) == (wanted, "é")
        return has_msgspec

    return check


def test_an_empty_venv(check, python_exe, tmp_path):
    assert not check(make_venv(tmp_path / "my venv", python_exe).parent)


def test_an_environment_with_packages(check, python_exe):
    assert check(Path(python_exe).parent)


def test_a_shim_as_pyenv_makes(check, tmp_path):
    shim = tmp_path / "shims" / "python3"
    shim.parent.mkdir()
    shim.write_text(f'#!/bin/sh\nexec "{sys._base_executable}" "$@"\n')
    shim.chmod(0o755)
    check(shim.parent)


@pytest.mark.full
def test_debians_python(check, tmp_path):
    check(Path(DEBIAN_PYTHON).parent)
    assert not check(make_venv(tmp_path / "venv", DEBIAN_PYTHON).parent)
