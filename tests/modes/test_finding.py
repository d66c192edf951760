"""Which Python is embedded, what is said when it cannot be, and `doctor`. tests/install has each kind of install."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from scripts.conda_python import conda_python
from tests.install.tools import DEBIAN_PYTHON, make_venv
from tests.modes.helpers import CURE, MODES, PAGE, modes_of, pipeline, python, refusal, version_of

PREFIX = "import sys\nroot = [*this, sys.prefix]"
LIBRARY = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"


@pytest.fixture
def without_library(tmp_path):
    """A copy of our Python that has no libpython in any of its folders, like Debian's without its extra package."""
    prefix = tmp_path / "copy"
    original = Path(sysconfig.get_path("stdlib"))
    library = prefix / "lib" / original.name
    library.mkdir(parents=True)
    for entry in original.iterdir():
        if entry.name.startswith("_sysconfigdata"):
            (library / entry.name).write_text(f"{entry.read_text()}\nbuild_time_vars['LIBDIR'] = '{prefix}/lib'")
        elif entry.name not in ("__pycache__", "site-packages"):
            (library / entry.name).symlink_to(entry)
    (prefix / "bin").mkdir()
    return shutil.copy(sys._base_executable, prefix / "bin" / "python3")


@pytest.fixture
def doctor(run_binary):
    """`doctor(*args)` gives the findings of a run that succeeds, by subject."""

    def doctor(*args):
        done = run_binary("doctor", *args)
        assert done.returncode == 0, done.stdout + done.stderr
        return dict(line.split(maxsplit=1) for line in done.stdout.splitlines())

    return doctor


@pytest.mark.needs_no_libpython
def test_every_mode_sees_the_python_that_exe_gives(python_exe, process, tmp_path):
    exe = make_venv(tmp_path / "my venv", python_exe)
    (packages,) = tmp_path.glob("my venv/lib/*/site-packages")
    (packages / "extra.pth").write_text(f"{packages}\nimport sys; sys.from_pth = True\n")
    facts = (
        "str([sys.executable, sys.prefix, sys.base_prefix, sys.hexversion, sys.flags, sys.from_pth, "
        "sys.stdout.encoding, sys.getfilesystemencoding(), [path for path in sys.path if 'python3' in path]])"
    )
    wanted = subprocess.check_output([exe, "-c", f"import sys; print({facts}, end='')"], text=True)
    modes = modes_of(python_exe)
    steps = [python(f"import sys\nroot = [*this, {facts}]", mode=mode, workers=1, exe=str(exe)) for mode in modes]
    assert process([[]], *steps) == [[wanted] * len(modes)]


def test_spellings_of_one_python_are_one_python(process, tmp_path):
    exe = make_venv(tmp_path / "venv")
    (tmp_path / "linked").symlink_to("venv")
    shim = tmp_path / "shim"
    shim.write_text(f'#!/bin/sh\necho A greeting\nexec "{exe}" "$@"\n')
    shim.chmod(0o755)
    spellings = [exe, exe.with_name("python3"), "venv/bin/python", tmp_path / "linked/bin/python", shim]
    made = process([[]], *[python(PREFIX, exe=str(spelling)) for spelling in spellings])
    assert made == [[str(tmp_path / "venv")] * len(spellings)]


def test_two_environments_need_process_mode(process, run_config, tmp_path):
    one, other = (str(make_venv(tmp_path / name)) for name in ("one", "other"))
    said = refusal(run_config(pipeline(python(PREFIX, exe=one), python(PREFIX, exe=other, mode="isolated_legacy"))))
    assert all(part in said for part in (one, other, CURE))
    made = process([[]], python(PREFIX, exe=one), python(PREFIX, exe=other, mode="process"))
    assert made == [[str(tmp_path / "one"), str(tmp_path / "other")]]


@pytest.mark.full
def test_two_versions_need_process_mode(process, run_config):
    one, other = str(conda_python("3.14")), str(conda_python("3.14t"))
    script = "import sys\nroot = [*this, sys.abiflags]"
    said = refusal(run_config(pipeline(python(script, exe=one), python(script, exe=other))))
    assert all(part in said for part in (one, other, CURE))
    assert process([[]], python(script, exe=one), python(script, exe=other, mode="process")) == [["", "t"]]


def test_without_libpython_only_process_mode_works(without_library, process, run_config, doctor, tmp_path):
    exe, missing = str(without_library), str(tmp_path / "copy" / "lib" / LIBRARY)
    said = refusal(run_config(pipeline(python(PREFIX, exe=exe))))
    cures = (f"apt install libpython3.{sys.version_info.minor}", "conda install libpython", "--enable-shared", CURE)
    assert all(part in said for part in (exe, missing, *cures))
    assert process([[]], python(PREFIX, exe=exe, mode="process")) == [[str(tmp_path / "copy")]]

    findings = doctor("--exe", exe)
    assert all(part in findings["libpython"] for part in (missing, *cures))
    assert [findings[mode].startswith("works") for mode in MODES] == [False, False, False, True]
    assert "libpython" in findings["global"]


def test_a_libpython_that_cannot_be_loaded(without_library, run_config, tmp_path):
    library = tmp_path / "copy" / "lib" / LIBRARY.removesuffix(".1.0")
    library.write_text("not a library")
    said = refusal(run_config(pipeline(python(PREFIX, exe=str(without_library)))))
    assert f"cannot load {library}" in said
    assert CURE in said


@pytest.mark.full
def test_a_libpython_of_another_version(without_library, run_config, tmp_path):
    other = "3.13" if sys.version_info[:2] != (3, 13) else "3.14"
    library = tmp_path / "copy" / "lib" / LIBRARY.removesuffix(".1.0")
    library.symlink_to(conda_python(other).parents[1] / "lib" / f"libpython{other}.so.1.0")
    said = refusal(run_config(pipeline(python(PREFIX, exe=str(without_library)))))
    assert f"{library} is {other}." in said
    assert CURE in said


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (None, "cannot run Python"),
        ("echo It is broken >&2; exit 1", "It is broken"),
        ("echo Hello", "is not CPython"),
        (f'exec "{sys.executable}" -c "import sys; sys.version = \'3.10.9 (main)\'\n$2"', "is Python 3.10.9"),
    ],
    ids=["missing", "broken", "not Python", "too old"],
)
def test_an_exe_that_will_not_do(body, complaint, run_config, run_binary, tmp_path):
    exe = tmp_path / "python"
    if body:
        exe.write_text(f"#!/bin/sh\n{body}\n")
        exe.chmod(0o755)
    for done in (run_config(pipeline(python("pass", exe=str(exe)))), run_binary("doctor", "--exe", exe)):
        said = refusal(done)
        assert complaint in said
        assert "set `exe`" in said


@pytest.mark.full
def test_isolated_is_refused_on_python_3_11_as_the_page_shows(run_config, doctor, tmp_path):
    exe = str(make_venv(tmp_path / "venv", DEBIAN_PYTHON))  # Debian 12 has that version.
    findings = doctor("--exe", exe)
    assert findings["isolated"].removeprefix("does not work: ") in refusal(
        run_config(pipeline(python("pass", mode="isolated", exe=exe)))
    )

    def in_general(text):
        return re.sub(r"/\S+|3\.11\.\d+", "", text).split()

    shown = re.search(r"\$ rp-connect-python doctor\n(.*?)```", PAGE, re.S)[1]
    assert in_general(" ".join(map(" ".join, findings.items()))) == in_general(shown)


def test_doctor_tries_every_mode(python_exe, doctor):
    findings = doctor(*["--exe", python_exe] * (python_exe != sys.executable))
    version = version_of(python_exe)
    assert list(findings) == ["python", "libpython", *MODES]
    assert findings["python"].startswith(f"{python_exe} ({version.removesuffix('t')}.")
    assert ("free-threaded" in findings["python"]) == version.endswith("t")
    assert re.search(rf"/libpython{version}\.so", findings["libpython"])
    assert os.path.isfile(findings["libpython"])
    broken = [mode for mode in MODES if not findings[mode].startswith("works")]
    assert broken == ["isolated"] * (version == "3.11")
    assert findings["global"] == findings["process"] == "works, reading JSON with msgspec"


def test_doctor_suggests_msgspec(doctor, tmp_path):
    assert "`pip install msgspec`" in doctor("--exe", make_venv(tmp_path / "venv"))["global"]
