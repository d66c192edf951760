import os
import signal

import pytest

from rp_connect.testing import run_processor
from tests.script_fixtures import values

SIZE = 8 << 20


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


def resources(folder):
    return {"cache_resources": [{"label": "disk", "file": {"directory": str(folder)}}]}


def run(folder, script, *messages):
    return run_processor({"init": "disk = cache('disk')", "script": script}, messages, resources=resources(folder))


def test_each_value_is_a_file_named_by_its_key(folder):
    (folder / "inner").mkdir()
    (folder / "old").write_text('"stored"')
    (folder / "private").write_text("1")
    (folder / "private").chmod(0o600)
    script = """
disk.set("inner/a", 1); disk.set("/b", 2); disk.set("private", 3); disk.set("k" * 255, 4); disk.delete("k" * 255)
root = [disk.get("old"), disk.get("absent"), disk.get("no/folder"), disk.add("c", 5), disk.add("c", 6), disk.get("b")]
"""
    assert values(run(folder, script, {})) == [["stored", None, None, True, False, 2]]
    files = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert files == {"old": '"stored"', "inner/a": "1", "b": "2", "private": "3", "c": "5"}
    assert (folder / "private").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("call", ["get(this)", "set(this, 1)", "add(this + '2', 1)", "delete(this)"])
def test_a_key_cannot_leave_the_directory(folder, tmp_path, call):
    (tmp_path / "outside").write_text("kept")
    (folder / "link").symlink_to(tmp_path)
    keys = ['"../outside"', '"/../outside"', '"a/../../outside"', '"link/outside"']
    assert [str(folder) in (message.error or "") for message in run(folder, f"disk.{call}", *keys)] == [True] * 4
    assert sorted(os.listdir(tmp_path)) == ["cache", "outside"]
    assert (tmp_path / "outside").read_text() == "kept"


@pytest.mark.parametrize("operator", ["set", "add"])
def test_a_killed_writer_leaves_the_old_value_or_the_new(start_config, folder, wait_until, operator):
    """A stopped process leaves on disk what a killed one would, so one run is looked at many times."""
    key = "key" if operator == "set" else "key${! counter() % 3 }"
    write = {"cache": {"resource": "disk", "operator": operator, "key": key, "value": "${! content() }"}}
    forget = [{"cache": {"resource": "disk", "operator": "delete", "key": "key${! (counter() + 1) % 3 }"}}]
    engine = start_config(
        {
            "input": {"generate": {"mapping": f'root = "x".repeat({SIZE})', "interval": ""}},
            "pipeline": {"threads": 1, "processors": [write, *forget * (operator == "add"), {"catch": []}]},
            "output": {"drop": {}},
            "http": {"enabled": False},
            **resources(folder),
        }
    )
    sizes, unfinished = set(), set()

    def look():
        engine.send_signal(signal.SIGSTOP)
        os.waitpid(engine.pid, os.WUNTRACED)
        for path in folder.iterdir():
            sizes.add(path.stat().st_size) if path.name.startswith("key") else unfinished.add(path.name)
        if len(unfinished) >= 10 or sizes - {SIZE}:
            return engine.stop(signal.SIGKILL)
        return engine.send_signal(signal.SIGCONT)

    wait_until(look)
    assert sizes == {SIZE}


def test_the_temporary_files_of_a_killed_writer_are_removed(start_config, folder, wait_until):
    for name in ("old", ".rp-connect-tmp-old", ".rp-connect-tmp-new"):
        (folder / name).touch()
        if name.endswith("old"):
            os.utime(folder / name, (0, 0))
    get = {"cache": {"resource": "disk", "operator": "get", "key": "old"}}
    engine = start_config({"pipeline": {"processors": [get]}, "http": {"enabled": False}, **resources(folder)})
    engine.send("message\n")
    wait_until(lambda: sorted(os.listdir(folder)) == [".rp-connect-tmp-new", "old"], timeout=30)
