import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
DEBIAN_PYTHON = "/usr/bin/python3"
ROT13 = ROOT / "examples" / "rot13.yaml"


def run(*command, env=None, **options):
    """Run a command that must succeed, with no way to import the checkout, and return its output."""
    if env is None:
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(list(map(str, command)), env=env, capture_output=True, encoding="utf-8", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy_checkout(folder):
    """Copy the checkout, without what is built in it."""
    unwanted = shutil.ignore_patterns(".*", "build", "dist", "bin", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, folder, ignore=unwanted)


def make_venv(folder, python=sys.executable):
    """Make an empty environment, and return its Python."""
    run(python, "-m", "venv", "--without-pip", folder)
    return folder / "bin" / "python"


def pip_install(python, *arguments, **options):
    run(sys.executable, "-m", "pip", "--python", python, "install", *arguments, **options)


def check_rot13(*command, cwd, config=ROT13, path="/nonexistent"):
    """Run the example with no locale, no home, and only `path` for PATH."""
    given = ROT13.with_suffix(".stdin").read_text()
    output = run(*command, "run", config, input=given, cwd=cwd, env={"PATH": str(path)})
    assert output == ROT13.with_suffix(".expected").read_text()
