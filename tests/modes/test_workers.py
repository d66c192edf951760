"""How workers share batches, run side by side, and last across reloads."""

import json
import signal

import psutil
import pytest
import yaml

from tests.modes.helpers import CURE, batches, modes_of, pipeline, python, results, version_of

# `identity` tells workers apart, and `place` tells interpreters and processes apart.
IDENTITY = """
import os, sys, time
identity = os.urandom(8).hex()
place = vars(sys).setdefault("test_place", identity)
"""
# Nobody goes on until all have a share of the batch. Then the first share is the last to finish.
MEETING = """
open(f"arrived/{identity}", "w").close()
while len(os.listdir("arrived")) < 3:
    time.sleep(0.01)
if this == 0:
    while not os.path.exists("last is done"):
        time.sleep(0.01)
if this == 999:
    open("last is done", "w").close()
root = None if this % 7 == 3 else [this, identity, place, os.getpid()]
"""


def test_a_batch_is_shared_among_the_workers_and_keeps_its_order(python_exe, mode, process, tmp_path):
    (tmp_path / "arrived").mkdir()
    made = process(range(1000), python(MEETING, init=IDENTITY, workers=3, mode=mode, exe=python_exe))
    numbers, *others = zip(*made, strict=True)
    assert list(numbers) == [n for n in range(1000) if n % 7 != 3]
    workers, interpreters, processes = (len(set(each)) for each in others)
    assert (workers, interpreters, processes) == (3, 1 if mode == "global" else 3, 3 if mode == "process" else 1)


@pytest.mark.needs_no_libpython
def test_workers_run_python_at_the_same_time(python_exe, process, tmp_path):
    """Two workers take turns to count, and neither ever offers its GIL. If they shared one, they would never finish."""
    init = """
import mmap, os, sys
sys.setswitchinterval(1000)
counter = mmap.mmap(os.open(args["file"], os.O_RDWR), 1)
"""
    script = """
while counter[0] < 20:
    if counter[0] % 2 == this:
        counter[0] += 1
root = this
"""
    parallel = [mode for mode in modes_of(python_exe) if mode in ("isolated", "process")]
    steps = []
    for mode in parallel + ["global"] * version_of(python_exe).endswith("t"):
        (tmp_path / mode).write_bytes(b"\0")
        steps.append(python(script, init=init, args={"file": mode}, workers=2, mode=mode, exe=python_exe))
    assert process([0, 1], *steps) == [0, 1]
    assert all((tmp_path / step["python"]["mode"]).read_bytes()[0] >= 20 for step in steps)


@pytest.mark.parametrize("mode", ["global", "isolated_legacy", "process"])
def test_the_default_number_of_workers(mode, run_config, tmp_path):
    init = "with open('started', 'a') as file: print(args['kind'], file=file)"
    config = pipeline(python("pass", init=init, args={"kind": "processor"}, mode=mode))
    config["output"] = python("pass", init=init, args={"kind": "output"}, mode=mode)
    assert run_config(config, env={"GOMAXPROCS": "3"}).returncode == 0
    started = sorted((tmp_path / "started").read_text().split())
    assert started == ["output"] + ["processor"] * (1 if mode == "global" else 3)


def test_modes_mix_in_one_pipeline(python_exe, run_config):
    modes = modes_of(python_exe)
    source = "from fractions import Fraction\nread = ([Fraction(n, 3)] for n in range(300))"
    step = "root = [*unpickle(), args['mode']]\nmeta['steps'] = metadata('steps', 0) + 1"
    sink = "first, *rest = unpickle()\nprint(first * 3, metadata('steps'), *rest)"
    steps = [
        python(step, args={"mode": mode}, mode=mode.upper(), exe=python_exe, workers=2, serializer="pickle")
        for mode in modes
    ]
    done = run_config(
        {
            "input": python(source, mode=modes[1], exe=python_exe, serializer="pickle", batch_size=50),
            "pipeline": {"threads": 2, "processors": steps},
            "output": python(sink, mode="process", exe=python_exe),
            "logger": {"level": "WARN"},
            "http": {"enabled": False},
        }
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(done.stdout.splitlines()) == sorted(f"{n} {len(modes)} {' '.join(modes)}" for n in range(300))


def test_reloads_use_the_same_interpreters_and_leave_no_children(python_exe, start_binary, wait_until, tmp_path):
    modes = modes_of(python_exe)
    init = IDENTITY + "with open(f'started {args[\"round\"]}', 'a') as file: print(args['mode'], place, file=file)"

    def start_round(number):
        steps = [
            python(
                "root = this + 1", init=init, args={"round": number, "mode": mode}, mode=mode, workers=2, exe=python_exe
            )
            for mode in modes
        ]
        source = {"generate": {"mapping": f"root = {number * 100}", "interval": "50ms"}}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(pipeline(*steps, input=source)))

    def places(number):
        wait_until(lambda: number * 100 + len(modes) in results(engine.output()))
        return set((tmp_path / f"started {number}").read_text().splitlines())

    start_round(0)
    engine = start_binary("run", "--watcher", "config.yaml")
    first = places(0)
    for number in (1, 2):
        start_round(number)
        kept = sorted(line.split()[0] for line in places(number) & first)
        assert kept == sorted(["global"] + [mode for mode in modes if mode.startswith("isolated")] * 2)
        assert len(psutil.Process(engine.pid).children()) == 2
    assert engine.stop() == 0


@pytest.mark.needs_no_libpython
def test_the_end_of_the_run_is_like_the_end_of_a_program(python_exe, run_config, tmp_path):
    """`atexit` functions run, and files are flushed, although Python is never finalised."""
    (tmp_path / "library.py").write_text("files = []")
    init = """
import atexit, library, pathlib, threading
atexit.register(pathlib.Path(args["mode"] + ".atexit").touch)
library.files.append(open(args["mode"] + ".txt", "w"))
threading.Thread(target=threading.Event().wait).start()
"""
    script = "library.files[0].write('unflushed')"
    modes = modes_of(python_exe)
    steps = [python(script, init=init, args={"mode": mode}, mode=mode, workers=1, exe=python_exe) for mode in modes]
    assert run_config(pipeline(*steps), batches([1])).returncode == 0
    for mode in modes:
        assert (tmp_path / f"{mode}.atexit").exists()
        assert (tmp_path / f"{mode}.txt").read_text() == "unflushed"


@pytest.mark.parametrize("mode", ["global", "process"])
def test_a_process_pool_that_is_left_open_ends_with_the_run(python_exe, mode, process, tmp_path):
    (tmp_path / "library.py").write_text("import concurrent.futures\npool = concurrent.futures.ProcessPoolExecutor(1)")
    script = "import library, os\nroot = library.pool.submit(os.getpid).result()"
    (pid,) = process([1], python(script, mode=mode, workers=1, exe=python_exe))
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("mode", ["global", "process"])
def test_an_exit_that_does_not_finish_fails_the_run(mode, run_config):
    step = python("pass", init="import atexit, time\natexit.register(time.sleep, 999)", mode=mode, workers=1)
    done = run_config(pipeline(step, shutdown_timeout="2s"), batches([1]))
    assert (done.returncode, results(done.stdout)) == (1, [1])
    assert "open files may be incomplete" in done.stderr


FORK = """
import multiprocessing, time

context = multiprocessing.get_context("fork")
started = context.Event()
child = context.Process(target=lambda: (started.set(), time.sleep(30)))
try:
    child.start()
except RuntimeError as error:
    root = [*this, str(error)]
else:
    started.wait(30)
    child.terminate()
    child.join()
    root = [*this, child.exitcode]
"""


def test_a_forked_process_can_be_terminated(python_exe, process):
    steps = [python(FORK, mode=mode, workers=1, exe=python_exe) for mode in ("global", "process")]
    assert process([[]], *steps) == [[-signal.SIGTERM] * 2]


def test_a_process_with_sub_interpreters_refuses_to_fork(python_exe, process):
    steps = [python(FORK, mode=mode, workers=1, exe=python_exe) for mode in modes_of(python_exe)]
    ((*embedded, in_a_child),) = process([[]], *steps)
    assert all(CURE in text for text in embedded)
    assert in_a_child == -signal.SIGTERM


@pytest.mark.parametrize("start", ["", "await asyncio.sleep(0)"], ids=["sync", "async"])
@pytest.mark.parametrize("mode", ["global", "process"])
def test_a_fork_ends_when_it_leaves_the_script(mode, start, run_config):
    script = f"""
import asyncio, os, sys
{start}
if pid := os.fork():
    root = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
else:
    root = eval(this)
"""
    given = batches(["sys.exit(3)"], ["sys.exit()"], ["1 / 0"], ["7"], ["sys.exit(4)"])
    done = run_config(pipeline(python(script, mode=mode, workers=1)), given)
    assert (done.returncode, results(done.stdout)) == (0, [3, 0, 1, 0, 4])
    assert "ZeroDivisionError in a forked process" in done.stderr


def test_preexec_fn_is_refused_beside_sub_interpreters(python_exe, process):
    script = """
import subprocess

assert subprocess.run(["true"], start_new_session=True).returncode == 0
try:
    root = [*this, subprocess.run(["true"], preexec_fn=lambda: None).returncode]
except RuntimeError as error:
    root = [*this, str(error)]
"""
    steps = [python(script, mode=mode, workers=1, exe=python_exe) for mode in modes_of(python_exe)]
    ((*embedded, in_a_child),) = process([[]], *steps)
    assert all("`preexec_fn`" in text and CURE in text for text in embedded)
    assert in_a_child == 0


def test_faulthandler_does_not_take_the_engines_signals(run_config):
    """Go recovers from some faults by its own handler, and PYTHONFAULTHANDLER is set in many container images."""
    script = "import faulthandler\nroot = [*this, faulthandler.is_enabled()]"
    config = pipeline(python(script), python(script, mode="process", workers=1))
    done = run_config(config, batches([[]]), env={"PYTHONFAULTHANDLER": "1"})
    assert json.loads(done.stdout) == [[False, True]]


def test_first_calls_of_native_functions_do_not_deadlock(python_exe, process):
    """Python 3.12 sets up each function's keywords under a lock that it holds while it waits for the main GIL."""
    script = """
import binascii, cmath, math, os, zlib, _pickle, _struct, _hashlib

open(f"{this}.ready", "w").close()
while sum(name.endswith(".ready") for name in os.listdir()) < 4:
    pass
for module in (binascii, cmath, math, zlib, _pickle, _struct, _hashlib):
    for function in vars(module).values():
        try:
            function(unknown=1)
        except TypeError:
            pass
"""
    step = python(script, mode="isolated_legacy", workers=4, exe=python_exe)
    assert process(range(4), step) == [0, 1, 2, 3]
