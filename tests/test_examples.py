"""Runs NAME.yaml or NAME.py for each NAME.expected under examples/, with NAME.stdin as its input if there is one.

An example that needs a server has no such file, and test_manual.py says what runs it.
"""

import shutil
import subprocess
import sys

import pytest

from tests.manual import EXAMPLES, ROOT


def each(pattern):
    return [pytest.param(path, id=str(path.relative_to(EXAMPLES))) for path in sorted(EXAMPLES.rglob(pattern))]


@pytest.mark.parametrize("expected", each("*.expected"))
def test_an_example_prints_what_is_expected(expected, tmp_path):
    # A copy, as an example may write files.
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    config, program, stdin = (expected.with_suffix(suffix).relative_to(ROOT) for suffix in (".yaml", ".py", ".stdin"))
    arguments = ["-m", "rp_connect", "run", config] if (ROOT / config).exists() else [program]
    given = (ROOT / stdin).read_bytes() if (ROOT / stdin).exists() else b""

    result = subprocess.run([sys.executable, *arguments], input=given, stdout=subprocess.PIPE, cwd=tmp_path, check=True)

    assert result.stdout.decode() == expected.read_text(encoding="utf-8")


@pytest.mark.parametrize("config", each("*.yaml"))
def test_an_example_config_passes_lint(config, run_binary):
    result = run_binary("lint", "--skip-env-var-check", config, cwd=ROOT)
    assert result.returncode == 0, result.stderr
