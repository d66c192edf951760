"""Print the path of a conda-forge Python with the packages that the tests use, installing it if need be.

Usage: python3 scripts/conda_python.py 3.14t
"""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

VERSIONS = ("3.12", "3.13", "3.14", "3.14t", "3.15")
WITHOUT_LIBPYTHON = ("3.15",)
"""conda-forge has no shared library for these, so they serve only `mode: process`."""
WITHOUT_ORJSON = ("3.14t", "3.15")
"""orjson has no wheel for these."""
PACKAGES = ("msgspec", "cloudpickle", "numpy", "pandas", "pyarrow", "pydantic", "requests", "Pillow")
CACHE = Path.home() / ".cache" / "rp-connect-python" / "pythons"


def conda_python(version: str) -> Path:
    """Return the executable of one of VERSIONS. The first call for each downloads it, with micromamba."""
    prefix = CACHE / version
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{version}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        complete = prefix / ".complete"
        if not complete.exists():
            _install(version, prefix)
            complete.touch()
    return prefix / "bin" / "python"


def _install(version: str, prefix: Path) -> None:
    if shutil.which("micromamba") is None:
        raise SystemExit(f"Python {version} is installed with micromamba, which is not on PATH")
    python = f"python-freethreading={version[:-1]}" if version.endswith("t") else f"python={version}"
    packages = PACKAGES if version in WITHOUT_ORJSON else (*PACKAGES, "orjson")
    shutil.rmtree(prefix, ignore_errors=True)
    for command in (
        ["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix), "--channel=conda-forge", python, "pip"],
        [str(prefix / "bin" / "python"), "-m", "pip", "install", "--quiet", "--only-binary=:all:", *packages],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr.fileno())


if __name__ == "__main__":
    for wanted in sys.argv[1:] or VERSIONS:
        print(conda_python(wanted))
