import itertools
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.support import Background


@pytest.fixture
def start_program(tmp_path):
    """`start_program(code, *args)` runs a script that has every name of the package, in `tmp_path`."""
    started, numbers = [], itertools.count()

    def start(code, *args):
        script = tmp_path / f"program{next(numbers)}.py"
        script.write_text(f"import asyncio, itertools, os, sys, time\nfrom rp_connect.pipeline import *\n{code}")
        started.append(Background([sys.executable, script, *map(str, args)], script, cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.close()
        print(process.errors()[-5000:], file=sys.stderr)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        status, headers, chunks = self.server.answer()
        self.send_response_only(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(ConnectionError):
            for chunk in chunks:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    """`serve(chunks, status, **headers)` gives an HTTP server, with its `url` and the `requests` that it has had."""
    servers = []

    def serve(chunks=(), status=200, **headers):
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.answer, server.requests = lambda: (status, headers, chunks), []
        server.url = f"http://127.0.0.1:{server.server_port}/data"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
