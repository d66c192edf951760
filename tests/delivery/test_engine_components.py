"""Programs and sockets, which give no answers, the `retry` output, and inputs that are resources."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.delivery.helpers import contents, in_batches, numbers_file, with_letters
from tests.streams.helpers import config, delivered, lines, logged, parsed, printed, python
from tests.support import wait_until


def shell(script):
    return {"subprocess": {"name": "sh", "args": ["-c", script]}}


def test_a_subprocess_has_finished_when_the_run_ends(run_config, tmp_path):
    result = run_config(config(numbers_file(tmp_path, 3), output=shell("sort -r > part; sleep 0.3; mv part out")))
    assert result.returncode == 0, logged(result)
    assert lines(tmp_path / "out") == [3, 2, 1]


@pytest.mark.parametrize(
    ("script", "count", "cause"),
    [
        ("cat > /dev/null; exit 3", 3, "exit status 3"),
        ("exit 3", 100_000, "exit status 3"),
        ("read first; sleep 0.3", 3, "4 bytes of its input unread"),
    ],
)
def test_a_subprocess_that_fails_fails_the_run(run_config, tmp_path, script, count, cause):
    result = run_config(config(numbers_file(tmp_path, count, **in_batches(500)), output=shell(script)), timeout=30)
    assert result.returncode == 1
    assert f"`sh` ended with {cause}" in result.stderr.splitlines()[-1]


def test_a_subprocess_input_that_fails_gives_no_fragment_and_fails_the_run(run_config):
    result = run_config(config(shell(r"printf '11\n22\n3'; exit 4")), timeout=30)
    assert (result.returncode, parsed(printed(result))) == (1, [11, 22])
    assert "the output of `sh`, line 3: the program ended with exit status 4" in result.stderr.splitlines()[-1]


def test_a_subprocess_input_restarts_and_stops_at_a_signal(start_config):
    source = shell("if [ -e ran ]; then echo 2; sleep 600; else touch ran; printf 1; fi")
    source["subprocess"]["restart_on_exit"] = True
    engine = start_config(config(source))
    wait_until(lambda: parsed(printed(engine)) == [1, 2])
    assert engine.stop() == 0


def test_the_subprocess_processor_takes_a_long_reply(run_config):
    processor = shell("read line; head -c 100000 /dev/zero; echo; read line")
    result = run_config(config({"stdin": {}}, processor, {"mapping": "root = content().length()"}), "1\n", timeout=30)
    assert delivered(result) == [100_000]


@pytest.fixture
def peer():
    """`peer(serve)` gives a `socket` output, and the future result of `serve(accept)`."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(30)

        def start(serve, **fields):
            output = {"socket": {"network": "tcp", "address": f"127.0.0.1:{listener.getsockname()[1]}", **fields}}
            return output, threads.submit(serve, lambda: listener.accept()[0])

        yield start


def read_all(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def test_a_peer_that_answers_each_line_gets_them_all(run_config, peer):
    def answer(accept):
        with accept() as connection, connection.makefile("rb") as stream:
            return sum(connection.send(b"k") for _ in stream)

    output, answered = peer(answer)
    result = run_config(config(python("read = ['x' * 100] * 20_000", batch_size=500), output=output))
    assert result.returncode == 0, logged(result)
    assert answered.result() == 20_000


def test_a_peer_that_leaves_bytes_unread_fails_the_run(start_config, peer):
    def read_one_byte(accept):
        with accept() as connection:
            connection.recv(1)

    output, closed = peer(read_one_byte)
    engine = start_config(config({"stdin": {}}, output=output))
    engine.send("123\n")
    closed.result()
    engine.stdin.close()
    assert engine.wait(60) == 1
    assert "may not have been read" in logged(engine).splitlines()[-1]


def test_the_write_after_a_peer_has_closed_goes_to_a_new_connection(start_config, peer):
    closed = threading.Event()

    def close_after_a_line(accept):
        with accept() as connection, connection.makefile("rb") as stream:
            first = stream.readline()
        closed.set()
        return first, read_all(accept())

    output, received = peer(close_after_a_line)
    engine = start_config(config({"stdin": {}}, {"sleep": {"duration": "300ms"}}, output=output))
    engine.send("1\n")
    wait_until(closed.is_set)
    engine.send("2\n")
    engine.stdin.close()
    assert engine.wait(60) == 0, logged(engine)
    assert received.result() == (b"1\n", b"2\n")


def test_a_peer_that_has_closed_only_its_own_side_gets_everything(run_config, tmp_path, peer):
    def only_read(accept):
        connection = accept()
        connection.shutdown(socket.SHUT_WR)
        return read_all(connection)

    output, received = peer(only_read)
    assert run_config(config(numbers_file(tmp_path, 1000), output=output)).returncode == 0
    assert parsed(received.result().decode()) == list(range(1, 1001))


def test_all_bytes_gives_each_message_a_connection(run_config, tmp_path, peer):
    output, received = peer(lambda accept: [read_all(accept()) for _ in range(3)], codec="all-bytes")
    assert run_config(config(numbers_file(tmp_path, 3, **in_batches(2)), output=output)).returncode == 0
    assert received.result() == [b"1", b"2", b"3"]


def test_over_udp_each_message_is_a_datagram(run_config, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(30)
        output = {"socket": {"network": "udp", "address": f"127.0.0.1:{receiver.getsockname()[1]}"}}
        assert run_config(config(numbers_file(tmp_path, 2, **in_batches(2)), output=output)).returncode == 0
        assert [receiver.recv(10) for _ in range(2)] == [b"1\n", b"2\n"]


def test_the_retry_output_heeds_max_attempts(run_config, tmp_path):
    write = python("open('tries', 'a').write(f'{this}\\n')\nassert this != 2\nprint(this)")
    output = {"retry": {"backoff": {"initial_interval": "1ms"}, "output": write}}
    result = run_config(with_letters(numbers_file(tmp_path, 3, **in_batches(3)), output=output), timeout=30)
    assert delivered(result) == [1, 3]
    assert contents(lines(tmp_path / "letters")) == ["2"]
    assert lines(tmp_path / "tries") == [1, 2, 3, 2, 2]


@pytest.mark.parametrize("nested", [False, True])
def test_a_sequence_in_a_resource_ends_at_a_read_error(run_config, tmp_path, nested):
    (tmp_path / "cut").write_text("[0, {")
    first = {"file": {"paths": ["cut"], "scanner": {"json_array": {}}}}
    inputs = [{"broker": {"inputs": [first]}} if nested else first, numbers_file(tmp_path, 3)]
    resources = [{"label": "files", "sequence": {"inputs": inputs}}]
    result = run_config(config({"resource": "files"}, input_resources=resources), timeout=30)
    assert (result.returncode, parsed(printed(result))) == (1, [0])
