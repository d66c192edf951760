import os
import signal
import subprocess
import sys

import pytest

from rp_connect._link import EngineExited, Link

IDLE = {"generate": {"mapping": "root = 1", "interval": "1h"}}

PROGRAM = f"""
import os, sys, time
from rp_connect._link import Link
link = Link()
source = link.input({IDLE})
source.read()
forked = os.fork() if "fork" in sys.argv else -1
if forked == 0:
    sys.stdin.read()
    sys.exit()
print(link.pid, flush=True)
source.read()
"""


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@pytest.mark.parametrize("fork", ["", "fork"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_child_ends_with_its_parent(ending, fork, wait_until):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", PROGRAM, fork], text=True, **pipes) as parent:
        child = int(parent.stdout.readline())
        assert running(child)
        parent.send_signal(ending)
        wait_until(lambda: not running(child))
        assert "Fatal" not in parent.communicate()[1]


def test_a_dead_child_raises_with_the_cause():
    with Link() as link:
        source, sink = link.input(IDLE), link.output({"drop": {}})
        batch = source.read()
        os.kill(link.pid, signal.SIGKILL)
        for use in (source.read, batch.ack, lambda: sink.write([1]), lambda: link.input(IDLE)):
            with pytest.raises(EngineExited, match="signal 9"):
                use()
        assert not sink.connected


def test_closing_flushes_outputs_and_ends_the_child(tmp_path):
    with Link() as link:
        batching = {"outputs": [{"file": {"path": tmp_path / "out"}}], "batching": {"count": 9, "period": "200ms"}}
        sink = link.output({"broker": batching})
        sink.submit(["tail"])
    assert (tmp_path / "out").read_text() == "tail\n"
    assert not running(link.pid)
    sink.close()
    with pytest.raises(EngineExited, match="closed"):
        sink.write([1])


def test_a_forgotten_link_ends_with_its_last_component(wait_until):
    link = Link()
    pid, processor = link.pid, link.processor({"noop": {}})
    del link
    assert processor.process([1])[0].value == 1
    del processor
    wait_until(lambda: not running(pid))
