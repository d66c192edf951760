"""Servers from conda-forge, which are installed once and then kept."""

import fcntl
import shutil
import subprocess
from pathlib import Path

CACHE = Path.home() / ".cache" / "rp-connect-python"


def installation(prefix, package):
    """Return `prefix`, after installing the package there with micromamba if this is the first time."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            create = ["micromamba", "create", "--quiet", "--yes", "--channel=conda-forge", "--prefix", prefix]
            subprocess.run([*create, package], check=True)
            (prefix / ".complete").touch()
    return prefix
