"""Each way of installing gives a command that works outside the checkout, with nothing on PATH."""

import os
import shutil
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.install.tools import DEBIAN_PYTHON, ROT13, VERSION, check_rot13, make_venv, pip_install, run

pytestmark = pytest.mark.timeout(1800)  # With an empty Go cache, a build takes minutes.


def check_installed(python):
    command = python.with_name("rp-connect-python")
    check_rot13(command, cwd=python.parent)
    check_rot13(python, "-m", "rp_connect", cwd=python.parent)
    assert VERSION in run(command, "--version")


def test_the_wheel_needs_no_go_and_names_a_missing_extra(wheel, tmp_path):
    python = make_venv(tmp_path / "venv")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pip_install(python, wheel, env=environment | {"PATH": str(python.parent)})
    check_installed(python)
    for extra in ("proxy", "rabbit"):
        result = subprocess.run([python, "-c", f"import rp_connect.{extra}"], env={}, capture_output=True, text=True)
        assert f"with its extra `{extra}`" in result.stderr


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel, source):
    package = source / "python"
    files = {str(path.relative_to(package)) for path in (package / "rp_connect").rglob("*.*")}
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
        assert archive.read(f"rp_connect_python-{VERSION}.dist-info/licenses/LICENSE").split()[0] == b"Apache"
    assert names == files | {"rp_connect/bin/rp-connect-python"}


@pytest.mark.full
@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("what", ["folder", "sdist", "wheel", "git"])
def test_each_installer_takes_each_form(installer, what, source, dist, tmp_path):
    if what in ("sdist", "wheel"):
        (target,) = dist.glob("*.tar.gz" if what == "sdist" else "*.whl")
    else:
        target = shutil.copytree(source, tmp_path / "a clone")
    if what == "git":
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
            run("git", *arguments, cwd=target)
        target = f"git+{target.as_uri()}"

    python = make_venv(tmp_path / "venv")
    if installer == "pip":
        pip_install(python, target)
    else:
        run(sys.executable, "-m", "uv", "pip", "install", "--python", python, target)
    shutil.rmtree(tmp_path / "a clone", ignore_errors=True)
    check_installed(python)


def test_a_build_without_go_says_so(source, tmp_path):
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", source]
    result = subprocess.run(command, env=os.environ | {"PATH": str(tmp_path)}, cwd=tmp_path, capture_output=True)
    assert result.returncode != 0
    assert b"needs Go on PATH" in result.stdout + result.stderr


def test_a_missing_binary_is_reported_with_the_places_searched(wheel, tmp_path):
    python = make_venv(tmp_path / "venv")
    pip_install(python, wheel)
    (binary,) = tmp_path.glob("venv/lib/*/site-packages/rp_connect/bin/rp-connect-python")
    binary.unlink()
    result = subprocess.run([python.with_name("rp-connect-python")], env={}, capture_output=True, text=True)
    assert result.returncode == 1
    assert str(binary) in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.full
def test_an_ordinary_user_needs_nothing_writable(wheel):
    read_only = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev"]
    as_user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
    prefix = [shutil.which(word) or word for word in (*read_only, *as_user)]
    with tempfile.TemporaryDirectory() as name:  # Other users cannot enter tmp_path.
        folder = Path(name)
        folder.chmod(0o777)
        python = make_venv(folder / "venv", DEBIAN_PYTHON)
        pip_install(python, wheel)
        facts = "import os; print(os.geteuid() != 0, os.access('.', os.W_OK))"
        assert run(*prefix, python, "-c", facts, cwd=folder) == "True False\n"
        check_rot13(*prefix, python.with_name("rp-connect-python"), cwd=folder, config=shutil.copy(ROT13, folder))


@pytest.mark.full
@pytest.mark.parametrize(
    ("system", "machine", "tag", "magic", "offset", "processor"),
    [
        ("linux", "amd64", "manylinux_2_17_x86_64", b"\x7fELF", 18, 62),
        ("linux", "arm64", "manylinux_2_17_aarch64", b"\x7fELF", 18, 183),
        ("darwin", "amd64", "macosx_12_0_x86_64", b"\xcf\xfa\xed\xfe", 4, 7),
        ("darwin", "arm64", "macosx_12_0_arm64", b"\xcf\xfa\xed\xfe", 4, 12),
    ],
    ids=["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"],
)
def test_every_platform_builds(source, tmp_path, system, machine, tag, magic, offset, processor):
    run("env", f"GOOS={system}", f"GOARCH={machine}", sys.executable, "-m", "build", "--wheel", "-o", tmp_path, source)
    with zipfile.ZipFile(tmp_path / f"rp_connect_python-{VERSION}-py3-none-{tag}.whl") as archive:
        entry = archive.getinfo("rp_connect/bin/rp-connect-python")
        binary = archive.read(entry)
    assert entry.external_attr >> 16 & 0o111 == 0o111
    assert (binary[:4], *struct.unpack_from("<H", binary, offset)) == (magic, processor)
    assert b"GLIBC_2." not in binary  # A symbol of a newer glibc would make the manylinux tag untrue.
