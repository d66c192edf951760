"""Data that is past a limit is refused at once, and the messages around it are delivered."""

import bz2
import contextlib
import gzip
import http.client
import http.server
import io
import json
import socket
import struct
import tarfile
import threading
import zipfile
import zlib
from base64 import b64encode
from hashlib import sha1

import cramjam
import pytest

from tests.streams.helpers import config, delivered, logged, parsed, printed, python
from tests.support import is_listening, wait_until

MIB = 1 << 20
LIMIT = 256 * MIB
ZEROS = bytes(MIB)
TOO_LARGE = "larger than the limit of 256 MiB"
SIZE = {"mapping": "root = content().length()"}
SIZE_OR_ERROR = {"mapping": "root = [if errored() { error() } else { content().length() }]"}
CLEAR = {"catch": []}
NOT_NEGATIVE = '{"properties": {"n": {"minimum": 0}}}'


@pytest.fixture
def port(free_port):
    return free_port()


@pytest.fixture
def outcomes(run_config, tmp_path):
    """`outcomes(contents, *processors)` gives the size of each result, or its error."""

    def run(contents, *processors):
        for number, content in enumerate(contents):
            (tmp_path / f"{number:03}.data").write_bytes(content)
        source = {"file": {"paths": ["*.data"], "scanner": {"to_the_end": {}}}}
        return [each for (each,) in delivered(run_config(config(source, *processors, SIZE_OR_ERROR, CLEAR)))]

    return run


def deflated(megabytes, window):
    """After a full flush, each megabyte is compressed to the same bytes."""
    compressor = zlib.compressobj(wbits=window)
    first, other = (compressor.compress(ZEROS) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + other * (megabytes - 1)


def snappy_zeros(megabytes):
    size, header = megabytes * MIB + 1, b""
    while size:
        header, size = header + bytes([size & 0x7F | (0x80 if size > 0x7F else 0)]), size >> 7
    return header + b"\0\0" + b"\xfe\x01\x00" * (megabytes * MIB // 64)  # One zero, then copies of 64 bytes.


ALGORITHMS = {
    "gzip": (gzip.compress, lambda n: gzip.compress(ZEROS) * n),
    "pgzip": (gzip.compress, lambda n: gzip.compress(ZEROS) * n),
    "zlib": (zlib.compress, lambda n: deflated(n, 15)),
    "flate": (lambda data: zlib.compress(data, wbits=-15), lambda n: deflated(n, -15)),
    "bzip2": (bz2.compress, lambda n: bz2.compress(ZEROS) * n),
    "lz4": (cramjam.lz4.compress, lambda n: bytes(cramjam.lz4.compress(ZEROS)) * n),
    "snappy": (cramjam.snappy.compress_raw, snappy_zeros),
}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_decompress_processor(outcomes, algorithm):
    compress, zeros = ALGORITHMS[algorithm]
    contents = [bytes(compress(b"one")), zeros(300), bytes(compress(b"three" * 1000))]
    assert outcomes(contents, {"decompress": {"algorithm": algorithm}}) == [
        3,
        f"the decompressed data is {TOO_LARGE}",
        5000,
    ]


def test_the_decompress_method_takes_exactly_the_limit(outcomes):
    whole = gzip.compress(ZEROS) * 256
    refused, size = outcomes([whole + gzip.compress(b"x"), whole], {"mapping": 'root = content().decompress("gzip")'})
    assert size == LIMIT
    assert TOO_LARGE in str(refused)


@pytest.mark.parametrize(
    ("start", "fields"),
    [
        (b"", {"scanner": {"decompress": {"algorithm": "gzip"}}}),
        (b"", {"codec": "gzip/all-bytes"}),
        (b'"', {"scanner": {"decompress": {"algorithm": "gzip", "into": {"json_documents": {}}}}}),
    ],
    ids=["to_the_end", "codec", "json_documents"],
)
def test_a_scanner_refuses_one_huge_message(run_config, tmp_path, start, fields):
    (tmp_path / "huge.gz").write_bytes(gzip.compress(start) + gzip.compress(b"x" * MIB) * 600)
    result = run_config(config({"file": {"paths": ["huge.gz"], **fields}}, SIZE))
    assert (result.returncode, printed(result)) == (1, "")
    assert "huge.gz" in result.stderr.splitlines()[-1]
    assert f"longer than max_buffer_size ({LIMIT} bytes)" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("scanner", ["lines", "json_documents"])
def test_a_compressed_file_of_many_messages_has_no_limit(run_config, tmp_path, scanner):
    (tmp_path / "many.gz").write_bytes(gzip.compress(b'"' + b"x" * (MIB - 2) + b'"\n') * 270)
    source = {"file": {"paths": ["many.gz"], "scanner": {"decompress": {"algorithm": "gzip", "into": {scanner: {}}}}}}
    assert delivered(run_config(config(source, SIZE))) == [MIB] * 270


def zipped(*megabytes):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, size in enumerate(megabytes):
            archive.writestr(str(number), bytes(size * MIB))
    return content.getvalue()


def sparse_tar(size):
    """An archive of a few blocks, whose one file is a hole of that size."""
    member = tarfile.TarInfo("hole")
    member.pax_headers = {
        f"GNU.sparse.{key}": str(value) for key, value in {"size": size, "numblocks": 1, "map": f"{size},0"}.items()
    }
    return member.tobuf(tarfile.PAX_FORMAT) + bytes(1024)


def test_zstd(outcomes, run_config, tmp_path):
    small, megabyte = (bytes(cramjam.zstd.compress(data)) for data in (b"1\n2\n", ZEROS))
    size, error = outcomes([small, megabyte * 1000], {"decompress": {"algorithm": "zstd"}})
    assert (size, TOO_LARGE in error) == (4, True)
    (tmp_path / "cut").write_bytes(small + small[:-1])
    result = run_config(
        config({"file": {"paths": ["cut"], "scanner": {"decompress": {"algorithm": "zstd", "into": {"lines": {}}}}}})
    )
    assert (result.returncode, parsed(printed(result))) == (1, [1, 2])


def test_the_command_processor_is_stopped_at_the_limit(outcomes):
    command = {"command": {"name": "sh", "args_mapping": '["-c", content().string(), 7]'}}
    scripts = [b"echo $0", b"cat /dev/zero", b"cat /dev/zero >&2", b"echo no >&2; exit 3"]
    size, *too_large, failure = outcomes(scripts, command)
    assert (size, [TOO_LARGE in error for error in too_large]) == (2, [True, True])
    assert failure == "execution error: exit status 3: no\n"


def test_unarchive_limits_the_files_of_a_zip_together(outcomes):
    results = outcomes([zipped(130, 130), zipped(1, 2)], {"unarchive": {"format": "zip"}})
    assert results == [f"the content of the archive is {TOO_LARGE}", MIB, 2 * MIB]


def test_unarchive_limits_a_sparse_tar(outcomes):
    results = outcomes([sparse_tar(LIMIT + 1), sparse_tar(MIB)], {"unarchive": {"format": "tar"}})
    assert results == [f"the content of the archive is {TOO_LARGE}", MIB]


def test_the_tar_scanner_limits_a_sparse_file(run_config, tmp_path):
    (tmp_path / "hole.tar").write_bytes(sparse_tar(LIMIT + 1))
    result = run_config(config({"file": {"paths": ["hole.tar"], "scanner": {"tar": {}}}}, SIZE))
    assert result.returncode == 1
    assert "hole.tar, item 1: it is longer than max_buffer_size" in result.stderr.splitlines()[-1]


def test_unarchive_limits_the_number_of_parts(outcomes):
    results = outcomes([b"x\n" * 2_000_001, b"a\nbb"], {"unarchive": {"format": "lines"}})
    assert results == ["the archive has more parts than the limit of 2000000", 1, 2]


@pytest.mark.parametrize(
    "processors",
    [
        [{"mapping": "root.n = this.n"}, python("root = [this['n'] % 10]")],
        [{"mapping": "root.n = this.n"}, python("root = [value % 10 for value in this.values()]", mode="process")],
        [{"jq": {"query": "[.n % 10]"}}],
        [{"json_schema": {"schema": NOT_NEGATIVE}}, {"try": [{"mapping": "root = [7]"}]}],
        [{"mapping": f"root = [this.json_schema({json.dumps(NOT_NEGATIVE)}).length()]"}],
    ],
    ids=["python", "python in a child", "jq", "json_schema", "json_schema method"],
)
def test_an_integer_of_ten_million_digits_fails_alone(run_config, tmp_path, processors):
    (tmp_path / "numbers").write_text("".join(f'{{"n":{"7" * digits}}}\n' for digits in (4300, 10_000_000, 1)))
    source = {"file": {"paths": ["numbers"], "scanner": {"batched_lines": {}}}}
    [first], [refusal], [last] = delivered(run_config(config(source, *processors, SIZE_OR_ERROR, CLEAR), timeout=60))
    assert (first, last) == (3, 3)
    assert "4300 digits" in refusal


def test_such_an_integer_in_metadata_is_an_exact_decimal(run_config):
    keep = {"mapping": "meta n = this\nroot = {}"}
    describe = python("root = [type(meta['n']).__name__, str(meta['n']).count('7')]")
    result = run_config(config({"stdin": {}}, keep, describe), "7" * 10_000_000, timeout=60)
    assert delivered(result) == [["Decimal", 10_000_000]]


@pytest.mark.parametrize(
    "processor",
    [python("root = [len(this)]"), {"mapping": "root = [this.length()]"}, {"jq": {"query": "[length]"}}],
    ids=["python", "mapping", "jq"],
)
def test_deep_nesting_fails_alone(outcomes, processor):
    refusal, size = outcomes([b"[" * 1_000_000 + b"]" * 1_000_000, b"[" * 200 + b"]" * 200], processor)
    assert size == 3
    assert "depth" in refusal or "nest" in refusal


def post(port, chunks, **headers):
    """The status and the text of the answer, which may come before the body has been sent."""
    wait_until(lambda: is_listening(port))
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        with contextlib.suppress(ConnectionError):
            connection.request("POST", "/post", chunks, {key.replace("_", "-"): text for key, text in headers.items()})
        response = http.client.HTTPResponse(connection.sock)
        response.begin()
        return response.status, response.read().decode().strip()


@pytest.mark.parametrize("shares_server", [False, True])
def test_http_server_answers_413_and_goes_on(start_config, port, shares_server):
    address = {"address": f"127.0.0.1:{port}"}
    settings = config({"http_server": {} if shares_server else address}, SIZE)
    engine = start_config(settings | ({"http": address} if shares_server else {}))
    wait_until(lambda: post(port, b"one")[0] == 200)
    refusal = (413, f"the HTTP body is {TOO_LARGE}")
    assert post(port, (ZEROS for _ in range(300))) == refusal
    assert post(port, iter([]), Content_Length=str(1 << 30)) == refusal  # It does not wait for the body.
    assert post(port, iter([b"in ", b"chunks"]))[0] == 200
    assert engine.stop() == 0
    assert parsed(printed(engine)) == [3, 9]
    assert "Refused a request from 127.0.0.1" in logged(engine)


def test_http_server_limits_the_parts_of_a_multipart_body(start_config, port):
    engine = start_config(config({"http_server": {"address": f"127.0.0.1:{port}"}}, SIZE))

    def send(parts):
        return post(port, b"--b\r\n\r\nx\r\n" * parts + b"--b--\r\n", Content_Type="multipart/mixed; boundary=b")

    assert send(2_000_001) == (413, "the HTTP body has more parts than the limit of 2000000")
    assert send(2)[0] == 200
    assert parsed(printed(engine)) == [1, 1]


def frame(payload, *, first=0x82, length=None, masked=False):
    """A WebSocket frame, whose mask, if any, changes nothing."""
    length, mask = length or len(payload), 0x80 if masked else 0
    if length < 126:
        header = struct.pack(">BB", first, mask | length)
    elif length < 1 << 16:
        header = struct.pack(">BBH", first, mask | 126, length)
    else:
        header = struct.pack(">BBQ", first, mask | 127, length)
    return header + bytes(4 if masked else 0) + payload


def frames(masked):
    """Messages of 3, 300 and 70,000 bytes, and the start of one whose two frames are together past the limit."""
    whole = [frame(bytes(size), masked=masked) for size in (3, 300, 70_000)]
    return b"".join(
        [*whole, frame(b"xx", first=2, masked=masked), frame(b"", first=0x80, length=LIMIT - 1, masked=masked)]
    )


def test_http_server_closes_a_websocket_at_a_huge_message(start_config, port):
    engine = start_config(config({"http_server": {"address": f"127.0.0.1:{port}"}}, SIZE))
    wait_until(lambda: is_listening(port))
    with socket.create_connection(("127.0.0.1", port), timeout=30) as client, client.makefile("rb") as replies:
        client.sendall(
            b"GET /post/ws HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: " + b64encode(bytes(16)) + b"\r\n\r\n"
        )
        while replies.readline().strip():
            pass
        client.sendall(frames(masked=True))
        assert replies.read(4) == frame(struct.pack(">H", 1009), first=0x88)
    assert post(port, b"x")[0] == 200
    assert parsed(printed(engine)) == [3, 300, 70_000, 1]


class Responses(http.server.BaseHTTPRequestHandler):
    """The path names the response."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.suppress(ConnectionError):
            getattr(self, self.path[1:])()

    def start(self, status=200, **headers):
        self.send_response(status)
        for key, text in headers.items():
            self.send_header(key.replace("_", "-"), text)
        self.end_headers()

    def small(self):
        self.start()
        self.wfile.write(b"small")

    def declared(self):
        self.start(Content_Length=str(1 << 30))

    def compressed(self):
        self.start(Content_Encoding="gzip")
        self.wfile.write(gzip.compress(ZEROS) * 300)

    def lines(self):
        self.start(Content_Encoding="gzip")
        self.wfile.write(gzip.compress(ZEROS + b"\n") * 270)

    def websocket(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = b64encode(sha1(key.encode()).digest()).decode()
        self.start(101, Connection="Upgrade", Upgrade="websocket", Sec_WebSocket_Accept=accept)
        assert self.rfile.read(8)[:2] == b"\x81\x82"  # The two letters of `open_message`, as text.
        self.wfile.write(frames(masked=False))
        self.rfile.read()


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Responses) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{running.server_port}"
        running.shutdown()


def test_the_http_processor_flags_a_huge_response(outcomes, server):
    fetch = {"http": {"url": f"http://{server}/${{! content() }}", "verb": "GET", "timeout": "60s"}}
    refusal = f"the HTTP body is {TOO_LARGE}"
    assert outcomes([b"declared", b"compressed", b"small"], fetch) == [refusal, refusal, 5]


@pytest.mark.parametrize("replays", [True, False])
def test_the_http_client_input_ends_at_a_huge_response(run_config, server, replays):
    source = {"http_client": {"url": f"http://{server}/declared", "auto_replay_nacks": replays}}
    result = run_config(config(source), timeout=30)
    assert result.returncode == 1
    assert TOO_LARGE in result.stderr.splitlines()[-1]


def test_the_http_client_output_rejects_a_message_with_a_huge_response(run_config, server):
    send = {"http_client": {"url": f"http://{server}/declared", "verb": "GET", "batching": {"count": 1}}}
    explain = {"stdout": {}, "processors": [{"mapping": "root = [@fallback_error]"}]}
    result = run_config(config({"stdin": {}}, output={"fallback": [send, explain]}), "one\n")
    assert delivered(result) == [[f"the HTTP body is {TOO_LARGE}"]]


def test_a_streamed_response_has_no_limit(run_config, server):
    stream = {"enabled": True, "reconnect": False, "codec": "lines", "max_buffer": 2 * MIB}
    source = {"http_client": {"url": f"http://{server}/lines", "stream": stream}}
    assert delivered(run_config(config(source, SIZE))) == [MIB] * 270


def test_the_websocket_input_ends_at_a_huge_message(run_config, server):
    source = {"websocket": {"url": f"ws://{server}/websocket", "open_message": "hi", "open_message_type": "text"}}
    result = run_config(config(source, SIZE), timeout=30)
    assert (result.returncode, parsed(printed(result))) == (1, [3, 300, 70_000])
    assert TOO_LARGE in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("fields", [{}, {"codec": "all-bytes"}], ids=["lines", "codec"])
def test_socket_server_drops_only_the_connection_with_a_huge_message(start_config, port, fields):
    source = {"socket_server": {"network": "tcp", "address": f"127.0.0.1:{port}", **fields}}
    engine = start_config(config(source, {"mapping": "root = if content().length() == 0 { deleted() }"}, SIZE))
    wait_until(lambda: is_listening(port))
    with socket.create_connection(("127.0.0.1", port)) as good, socket.create_connection(("127.0.0.1", port)) as bad:
        with pytest.raises(ConnectionError):
            for _ in range(400):
                bad.sendall(ZEROS)
        good.sendall(b"good")
    wait_until(lambda: parsed(printed(engine)) == [4])
    assert "longer than max_buffer_size" in logged(engine)
