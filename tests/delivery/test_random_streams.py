"""Whatever the shape of a stream, each output gets all that it is owed, and the run ends."""

import contextlib
import http.server
import socketserver
import threading

import pytest

from tests.delivery.random_streams import COUNT, FIRSTS, RandomStream, Servers
from tests.kafka.clients import produce, unique

QUICK_SEEDS, ALL_SEEDS = 48, 2000


def lines_from(first):
    return "".join(f"{n}\n" for n in range(first, first + COUNT)).encode()


class NumbersOverHTTP(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(lines_from(int(self.path[1:])))

    def log_message(self, *_):
        pass


def numbers_over_tcp(first):
    return lambda connection, *_: connection.sendall(lines_from(first))


@contextlib.contextmanager
def serving(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None  # An input that has read enough hangs up.
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.fixture(scope="module")
def servers(dev_broker):
    prefix = unique("numbers")
    for first in FIRSTS:
        produce(dev_broker, f"{prefix}{first}", lines_from(first).split())
    with contextlib.ExitStack() as stack:
        sockets = {first: stack.enter_context(serving(numbers_over_tcp(first))) for first in FIRSTS}
        yield Servers(dev_broker.address, prefix, f"http://{stack.enter_context(serving(NumbersOverHTTP))}", sockets)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.soak] if n >= QUICK_SEEDS else []) for n in range(ALL_SEEDS)]
)
def test_each_output_gets_all_that_it_is_owed(run_config, tmp_path, servers, seed):
    stream = RandomStream(seed, tmp_path, servers)
    print(stream)  # pytest shows this if the test fails.
    result = run_config(stream.config, stream.stdin, timeout=90)
    assert (result.returncode, result.stderr) == (0, "")
    assert stream.missing() == []


def test_the_streams_use_every_input_buffer_and_router_that_a_run_can_end_with(run_binary, tmp_path, servers):
    used = set().union(*(RandomStream(seed, tmp_path, servers).used for seed in range(200)))
    left_out = {
        # These wait for clients, or need RabbitMQ. `kafka_franz` is `redpanda`.
        "input": {"http_server", "socket_server", "websocket", "inproc", "amqp_0_9", "kafka_franz"},
        "buffer": set(),
        # These write, and route nothing.
        "output": {"amqp_0_9", "cache", "drop", "file", "http_client", "http_server", "inproc", "kafka_franz", "python"}
        | {"redpanda", "reject", "socket", "stdout", "subprocess", "sync_response", "websocket"},
    }
    for kind, names in left_out.items():
        listed = {line.split()[1] for line in run_binary("list", f"{kind}s").stdout.splitlines() if "- " in line}
        assert {name for name in listed if f"{kind} {name}" not in used} == names
