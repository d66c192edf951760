"""`streams` mode, `--watcher` and the HTTP server."""

import functools
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import yaml

from tests.streams.helpers import (
    DROP,
    MODES,
    config,
    lines,
    logged,
    numbers,
    parsed,
    printed,
    python,
    recording,
    stream,
)
from tests.support import is_listening, wait_until

# As with a queue, an item that one source has taken is never given to the next.
TAKING = """
import sys
def read():
    while (n := getattr(sys, "taken", 0)) < getattr(sys, "limit", 10**9):
        sys.taken = n + 1
        yield n
"""
BROKEN = python("1 / 0")


@pytest.fixture
def server(start_server):
    return start_server()


def send(server, method, name, body=None):
    response = server.api.request(method, name, json=body)
    assert response.status_code == 200, response.text


def to_file(path, **fields):
    return python("print(this, file=file)", init=f"file = open({str(path)!r}, 'a', buffering=1)", **fields)


def held(engine):
    process = psutil.Process(engine.pid)
    return process.num_threads(), process.num_fds(), len(process.children())


@pytest.mark.parametrize("mode", ["global", "process"])
def test_a_stream_that_imports_numpy_is_created_and_deleted_twenty_times(server, tmp_path, mode):
    source = python("import numpy, time\ndef read():\n  yield numpy.arange(3)\n  while True: yield time.sleep(0.01)")
    step = python("import numpy\nroot = numpy.sum(this)", mode=mode, workers=1)
    sizes = []
    for turn in range(1, 21):
        send(server, "POST", "sums", stream(source, step, output=to_file("sums", close="print(0, file=file)")))
        wait_until(lambda turn=turn: len(lines(tmp_path / "sums")) == 2 * turn - 1)
        send(server, "DELETE", "sums")
        sizes.append(held(server))

    assert lines(tmp_path / "sums") == [3, 0] * 20
    threads, descriptors, _ = sizes[4]
    wait_until(lambda: (now := held(server))[0] <= threads + 6 and now[1] <= descriptors + 2 and now[2] == 0)
    assert server.stop() == 0


def test_a_blocked_stream_stalls_no_other(server, tmp_path):
    send(server, "POST", "stuck", stream(numbers(1), python("import time\nopen('stuck', 'w')\ntime.sleep(3600)")))
    wait_until((tmp_path / "stuck").exists)
    send(server, "POST", "free", stream(numbers(3), python("root = this"), output=to_file("free")))
    wait_until(lambda: lines(tmp_path / "free") == [0, 1, 2])


def test_a_stream_that_fails_leaves_the_server_well(server, tmp_path):
    source = recording("given", "def read():\n  record(1)\n  yield 1", close="record('closed')")
    refused = server.api.post("bad", json=stream(source, output=python("pass", init="import no_such_package")))
    assert refused.status_code >= 400
    assert "no_such_package" in refused.text
    wait_until(lambda: lines(tmp_path / "given") == ["closed"])

    send(server, "POST", "raising", stream(python("read = (1 / 0 for _ in [1])"), output=DROP))
    wait_until(lambda: not server.api.get("raising").json()["active"])
    assert "ZeroDivisionError" in logged(server)
    assert server.stop() == 0


def test_the_processors_of_a_stream_that_fails_to_start_are_closed(server, tmp_path):
    steps = [python("pass", close=f"open('closed {mode}', 'w')", mode=mode, workers=1) for mode in MODES]
    body = stream(numbers(1), *steps, output=python("pass", init="import no_such_package"))
    assert server.api.post("bad", json=body).status_code >= 400
    wait_until(lambda: len(list(tmp_path.glob("closed *"))) == len(MODES) and held(server)[2] == 0, timeout=20)


def test_a_failure_while_the_server_stops_is_in_its_exit_code(server):
    send(server, "POST", "one", stream({"stdin": {}}, output=python("pass", close="1 / 0")))
    server.send("1\n")
    assert server.stop() == 1


UPDATED_SOURCES = {
    "plain": python(TAKING),
    "no replay": python(TAKING, batch_size=50, auto_replay_nacks=False),
    "sequence": {"sequence": {"inputs": [numbers(0), python(TAKING), python("read = [-1]")]}},
    "dynamic": {"dynamic": {"inputs": {"taking": python(TAKING)}}},
}


@pytest.mark.parametrize("source", UPDATED_SOURCES.values(), ids=UPDATED_SOURCES)
def test_updating_a_stream_loses_nothing_that_its_source_had_read(server, tmp_path, source):
    for turn in range(4):
        body = stream(source, output=to_file(f"out{turn}"))
        send(server, "PUT" if turn else "POST", "queue", body)
        wait_until(lambda turn=turn: len(lines(tmp_path / f"out{turn}")) > 1000)
    assert server.stop() == 0
    seen = [n for turn in range(4) for n in lines(tmp_path / f"out{turn}")]
    assert sorted(seen) == list(range(len(seen)))


def test_an_update_hands_what_a_broken_output_rejected_to_the_new_one(server, tmp_path):
    send(server, "POST", "queue", stream(python(TAKING), output=BROKEN))
    wait_until(lambda: "ZeroDivisionError" in logged(server))
    send(server, "PUT", "queue", stream(python(TAKING), output=to_file("out")))
    wait_until(lambda: len(lines(tmp_path / "out")) > 1000)
    assert server.stop() == 0
    seen = lines(tmp_path / "out")
    assert sorted(seen) == list(range(len(seen)))


@pytest.mark.parametrize("in_sequence", [False, True])
def test_an_update_that_fails_to_start_takes_nothing_from_the_next(server, tmp_path, in_sequence):
    source = python(TAKING, close="import time; time.sleep(0.3)")
    source = {"sequence": {"inputs": [source]}} if in_sequence else source
    send(server, "POST", "queue", stream(source, output=BROKEN))
    wait_until(lambda: "ZeroDivisionError" in logged(server))
    assert server.api.put("queue", json=stream(source, python("pass", init="1 / 0"), output=DROP)).is_error
    send(server, "POST", "queue", stream(source, output=to_file("out")))
    wait_until(lambda: len(lines(tmp_path / "out")) > 1000)
    assert server.stop() == 0
    seen = lines(tmp_path / "out")
    assert sorted(seen) == list(range(len(seen)))


COUNTED = recording(
    "given", "given = 0\ndef read():\n  global given\n  while True: yield (given := given + 1)", close="record(given)"
)
DELETED_SOURCES = {
    "plain": COUNTED,
    "process": {"python": {**COUNTED["python"], "mode": "process", "batch_size": 50}},
    "no replay": {"python": {**COUNTED["python"], "auto_replay_nacks": False}},
    "processors": {**COUNTED, "processors": [{"mapping": "root = this"}]},
    "broker": {"broker": {"inputs": [COUNTED, numbers(0)], "batching": {"count": 7, "period": "10ms"}}},
    "dynamic": {"dynamic": {"inputs": {"counted": COUNTED}}},
}


def test_deleting_a_stream_delivers_all_that_its_source_gave(server, tmp_path):
    for name, source in DELETED_SOURCES.items():
        flakiness = 0 if name == "no replay" else 0.1
        init = f"import random\nrng = random.Random(1)\nfile = open({name!r}, 'a', buffering=1)"
        output = python(f"assert rng.random() >= {flakiness}\nprint(this, file=file)", init=init)
        send(server, "POST", "one", stream(source, output=output))
        wait_until(lambda name=name: len(lines(tmp_path / name)) > 1000)
        send(server, "DELETE", "one")
        assert sorted(lines(tmp_path / name)) == list(range(1, lines(tmp_path / "given")[-1] + 1)), name
    assert server.stop() == 0
    assert "not delivered" not in logged(server)


def test_quick_processors_are_joined_only_to_those_of_their_own_stream(server, tmp_path):
    layouts = ["p", "-p", "ppp", "pp-p", "-ppp"]
    for turn, layout in enumerate(layouts):
        steps = [python(f"root = [this, {turn}]") if kind == "p" else {"noop": {}} for kind in layout]
        for name in "ab":
            body = stream(
                {"generate": {"mapping": "root = 0", "interval": ""}}, *steps, output=to_file(f"{name}{turn}")
            )
            send(server, "PUT" if turn else "POST", name, body)
        wait_until(lambda turn=turn: all(len(lines(tmp_path / f"{name}{turn}")) > 200 for name in "ab"))
    assert server.stop() == 0
    for turn, layout in enumerate(layouts):
        expected = "[" * layout.count("p") + "0" + f", {turn}]" * layout.count("p")
        assert {line for name in "ab" for line in (tmp_path / f"{name}{turn}").read_text().splitlines()} == {expected}


def test_errors_quote_a_functions_file_as_it_is_now(server, tmp_path):
    step = {"python": {"function": "step.py:step"}}
    for turn, line in enumerate(["return 1 / 0", "return 22 / 0"], 1):
        (tmp_path / "step.py").write_text(f"def step(value):\n    {line}\n")
        send(
            server,
            "POST",
            str(turn),
            stream(numbers(1), step, {"catch": [python("root = [error()]")]}, output=to_file("out")),
        )
        wait_until(lambda turn=turn: len((tmp_path / "out").read_text().splitlines()) == turn)
        assert f"step.py line 2: {line})" in (tmp_path / "out").read_text().splitlines()[-1]


def test_another_source_under_the_same_id_gets_nothing_of_the_old_one(server, tmp_path):
    send(server, "POST", "id", stream(python(TAKING), output=BROKEN))
    wait_until(lambda: "ZeroDivisionError" in logged(server))
    send(server, "PUT", "id", stream(python("read = [-1]"), output=to_file("new")))
    wait_until(lambda: not server.api.get("id").json()["active"])
    assert lines(tmp_path / "new") == [-1]
    assert server.stop() == 0
    assert "messages that the source gave were not delivered" in logged(server)


def test_deleting_a_stream_gives_every_item_an_outcome(server, tmp_path):
    script = """
        class read:
            given = acked = nacked = 0
            def __iter__(self):
                while True:
                    self.given += 1
                    yield self.given
            def ack(self, item):
                self.acked += 1
            def nack(self, item, error):
                self.nacked += 1
            def close(self):
                record([self.given, self.acked, self.nacked])
    """
    send(server, "POST", "one", stream(recording("counts", script, auto_replay_nacks=False), output=to_file("out")))
    wait_until(lambda: lines(tmp_path / "out"))
    send(server, "DELETE", "one")
    [[given, acked, nacked]] = lines(tmp_path / "counts")
    assert (given, acked) == (acked + nacked, len(lines(tmp_path / "out")))


@pytest.mark.parametrize("mode", ["global", "process"])
@pytest.mark.parametrize("place", ["input", "processor"])
def test_a_new_stream_that_is_blocked_at_its_start_lets_the_others_close(server, tmp_path, place, mode):
    send(server, "POST", "running", stream(python(TAKING), output=python("pass", close="open('closed', 'w').close()")))
    code = "import time\nopen('stuck', 'w').close()\ntime.sleep(3600)"
    blocked = [python(code, mode=mode)] if place == "input" else [numbers(1), python("pass", init=code, mode=mode)]
    with ThreadPoolExecutor() as pool:
        pool.submit(server.api.post, "blocked", json=stream(*blocked))
        wait_until((tmp_path / "stuck").exists)
        assert server.stop() == 0
    assert (tmp_path / "closed").exists()


def test_the_watcher_reloads_without_losing_what_was_read(start_binary, tmp_path):
    path = tmp_path / "watched.yaml"

    def write(version, init="pass"):
        output = python(f"print([{version}, this])", init=init, close="print([-1, -1])")
        path.write_text(yaml.safe_dump(config(python(f"{TAKING}# {version}"), python("root = this"), output=output)))

    def await_version(version):
        wait_until(lambda: f"[{version}, " in printed(engine)[-10_000:])

    write(1)
    engine = start_binary("run", "--watcher", path)
    await_version(1)
    write(2)
    await_version(2)
    write(3, init="1 / 0")
    wait_until(lambda: "ZeroDivisionError" in logged(engine))
    write(4)
    await_version(4)

    assert engine.stop() == 0
    seen = [n for _, n in parsed(printed(engine))]
    assert sorted(seen) == [-1] * 3 + list(range(len(seen) - 3))


def test_a_reloaded_resource_delivers_what_its_old_source_had_read(start_binary, tmp_path):
    main, resources = tmp_path / "main.yaml", tmp_path / "resources.yaml"

    def write(version):
        script = f"{TAKING}open('version {version}', 'w').close()"
        sources = [{"label": name, **python(script.replace("taken", name))} for name in "ab"]
        resources.write_text(yaml.safe_dump({"input_resources": sources}))

    readers = [{"resource": name, "processors": [{"mapping": f'root = ["{name}", this]'}]} for name in "ab"]
    main.write_text(yaml.safe_dump(config({"broker": {"inputs": readers}}, output={"file": {"path": "out"}})))
    write(1)
    engine = start_binary("run", "--watcher", "--resources", resources, main)
    for version in (1, 2, 3):
        write(version)
        wait_until((tmp_path / f"version {version}").exists)
        before = len(lines(tmp_path / "out"))
        wait_until(lambda before=before: len(lines(tmp_path / "out")) > before + 1000)

    assert engine.stop() == 0
    for name in "ab":
        seen = [n for source, n in lines(tmp_path / "out") if source == name]
        assert sorted(seen) == list(range(len(seen)))


def test_what_a_reload_leaves_with_no_input_to_deliver_it_fails_the_run(start_binary, tmp_path):
    path = tmp_path / "watched.yaml"
    path.write_text(yaml.safe_dump(config(python(TAKING), output=BROKEN)))
    engine = start_binary("run", "--watcher", path)
    wait_until(lambda: "ZeroDivisionError" in logged(engine))
    path.write_text(yaml.safe_dump(config({"generate": {"mapping": 'root = "new"'}})))
    wait_until(lambda: "new" in printed(engine))
    assert engine.stop() == 1
    assert "messages that the source gave were not delivered" in logged(engine)


def test_the_http_server_defaults_to_loopback(run_binary, write_config):
    echoed = run_binary("echo", write_config(stream(numbers(1))))
    assert yaml.safe_load(echoed.stdout)["http"]["address"] == "127.0.0.1:4195"


def test_a_second_copy_runs_though_the_http_port_is_taken(start_config, run_config, free_port):
    port = free_port()
    http = {"address": f"127.0.0.1:{port}"}
    start_config(config({"stdin": {}}, http=http))
    wait_until(lambda: is_listening(port))
    result = run_config(config(python("import time\ndef read():\n  time.sleep(0.2)\n  yield 1"), http=http))
    assert (result.returncode, printed(result)) == (0, "1\n")


BLOCKS = "import time\nopen('stuck', 'w')\ntime.sleep(3600)"
STUCK_STREAMS = {
    "processor": stream(numbers(1), python(BLOCKS)),
    "child": stream(numbers(1), python(BLOCKS, mode="process", workers=1)),
    "output": stream({"generate": {"mapping": "root = 1"}}, output=python(BLOCKS)),
}


@pytest.mark.parametrize("stuck", STUCK_STREAMS)
def test_a_stuck_stream_is_replaced(start_server, tmp_path, stuck):
    server = start_server("shutdown_timeout=1500ms")
    send(server, "POST", "one", STUCK_STREAMS[stuck])
    wait_until((tmp_path / "stuck").exists)
    send(server, "PUT", "one", stream(numbers(3), python("root = this"), output=to_file("new")))
    wait_until(lambda: lines(tmp_path / "new") == [0, 1, 2] and held(server)[2] == 0)


def test_a_stream_whose_output_rejects_all_is_deleted_and_frees_its_port(start_server, free_port):
    server, port = start_server("shutdown_timeout=2s"), free_port()
    source = {"socket_server": {"network": "tcp", "address": f"127.0.0.1:{port}"}}
    send(server, "POST", "one", stream(source, output={"reject": "never"}))
    wait_until(lambda: is_listening(port))
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"1\n")
        stats = functools.partial(server.api.get, "one/stats")
        wait_until(lambda: any(n > 4 for name, n in stats().json().items() if "output_error" in name))
        send(server, "DELETE", "one")
    assert server.api.get("one").status_code == 404
    wait_until(lambda: not is_listening(port))


def test_a_delete_is_answered_while_another_stream_cannot_finish_starting(start_server, tmp_path):
    server = start_server("shutdown_timeout=1s")
    send(server, "POST", "one", stream({"stdin": {}}, output=DROP))
    init = "import os, time\nopen('stuck', 'w')\nwhile os.path.exists('stuck'): time.sleep(0.01)"
    with ThreadPoolExecutor() as pool:
        pool.submit(send, server, "POST", "slow", stream(numbers(1), python("pass", init=init)))
        wait_until((tmp_path / "stuck").exists)
        try:
            answer = server.api.delete("one")
        finally:
            (tmp_path / "stuck").unlink()
    assert (answer.status_code, "still starting" in answer.text) == (503, True)
    wait_until(lambda: server.api.get("one").status_code == 404)
