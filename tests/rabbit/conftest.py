import http.server
import json
import sys
import threading
import types
import uuid

import pytest
import requests

from rp_connect import rabbit
from rp_connect._link import Link
from tests.rabbit import peers


@pytest.fixture
def subject(registry_url):
    """A new subject, whose versions are V1 and V2."""
    return peers.register(registry_url, peers.V1, peers.V2)


@pytest.fixture
def registry(registry_url):
    return rabbit.SchemaRegistry(registry_url)


@pytest.fixture
def encoder(registry):
    """`encoder(form, subject)` gives our encoder for one of `peers.FORMS`."""

    def build(form, subject):
        if form in ("json", "single"):
            return (rabbit.AvroEncoderJson if form == "json" else rabbit.AvroEncoderBinaryMessage)(registry, subject)
        container = rabbit.AvroEncoderBinaryFile(registry, subject)
        container.set_compression_codec(form)
        return container

    return build


@pytest.fixture
def gateway(registry_url):
    """The registry's proxy, at `url`. It notes `requests`, and answers `reply` (status, body) if that is set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers))
            if server.reply is None:
                response = requests.get(registry_url + self.path, timeout=30)
                status, body = response.status_code, response.content
            else:
                status, body = server.reply[0], json.dumps(server.reply[1]).encode()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply, server.url = [], None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def write_config(write_config):
    """Keeps the engine's log out of standard output, and its HTTP server off."""
    quiet = {"http": {"enabled": False}, "logger": {"file": {"path": "/dev/stderr"}}}
    return lambda config: write_config(quiet | config)


@pytest.fixture
def queue(rabbitmq):
    return rabbitmq.create_queue()


@pytest.fixture
def link():
    with Link() as opened:
        yield opened


@pytest.fixture
def amqp(rabbitmq):
    return lambda **fields: {"amqp_0_9": {"urls": [rabbitmq.url], **fields}}


@pytest.fixture
def server(rabbitmq):
    return rabbit.RabbitServerDetails(False, "127.0.0.1", rabbitmq.port, rabbitmq.username, rabbitmq.password, "")


@pytest.fixture
def settings(registry_url, monkeypatch):
    """`settings(**values)` makes a settings module, and gives its name."""

    def build(**values):
        module = types.ModuleType(f"settings_{uuid.uuid4().hex}")
        vars(module).update({"REDPANDA_BASE_URI": registry_url} | values)
        monkeypatch.setitem(sys.modules, module.__name__, module)
        return module.__name__

    return build


@pytest.fixture
def consume(settings, server, queue, subject):
    """`consume(process)` gives a running stack, which calls `process` for `subject` on `queue`."""
    stacks = []

    def start(process, version=None, server=server, **values):
        class Processor(rabbit.BaseProcessor):
            @staticmethod
            def instantiate(schema_registry, basic_publisher, config):
                return Processor()

            def process(self, message):
                return process(message)

        subjects = dict.fromkeys([subject, "never-registered"], rabbit.MessageSubjectConfig(Processor, version))
        stacks.append(
            rabbit.RabbitStack(settings(RABBITMQ_SERVERS=[rabbit.RabbitConfig(server, queue, subjects)], **values))
        )
        stacks[-1].bring_stack_up()
        return stacks[-1]

    yield start
    for stack in stacks:
        stack.stop()
