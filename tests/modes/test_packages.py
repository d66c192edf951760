"""Checks the table of packages in docs/modes.md, and the standard library in many sub-interpreters."""

import http.server
import re
import ssl
import subprocess
import threading

import pytest
import yaml

from scripts.conda_python import WITHOUT_ORJSON, conda_python
from tests.modes.helpers import CURE, PAGE, Flagged, batches, pipeline, python, refusal, results, version_of

# An expression for each package, which goes through its native code if it has any, and comes to 6.
USES = {
    "numpy": "numpy.linalg.det(numpy.diag([2, 3])).round()",
    "pandas": "pandas.DataFrame({'k': [1, 1], 'n': [2, 4]}).groupby('k').n.sum()[1]",
    "pyarrow": "pyarrow.array([1, 5]).sum()",
    "pydantic": "pydantic.create_model('Model', n=(int, ...))(n='6').n",
    "orjson": "orjson.loads(orjson.dumps(__import__('uuid').UUID(int=6)))[-1:].count('6') * 6",
    "msgspec": "msgspec.json.decode(b'6', type=int)",
    "PIL": "PIL.Image.new('L', (2, 2), 6).rotate(90).getpixel((0, 0))",
    "requests": "len(requests.Request('GET', 'http://localhost', data={'abcd': 1}).prepare().body)",
    "cloudpickle": "cloudpickle.loads(cloudpickle.dumps(lambda: 6))()",
    "ctypes": "ctypes.CDLL(None).abs(-6)",
}
COLUMNS = {
    ("global", 2): "`global`",
    ("process", 2): "`process`",
    ("isolated", 2): "`isolated`",
    ("isolated_legacy", 1): "`isolated_legacy`, one worker",
    ("isolated_legacy", 2): "`isolated_legacy`, more",
}


def module_of(package):
    return "PIL.Image" if package == "PIL" else package  # Its top level has no native code.


def promised(exe, mode, workers):
    """Return the packages that the page says work, and those that it says are refused."""
    lines = re.search(r"^\| Package \|.*?\n\n", PAGE, re.M | re.S)[0].strip().splitlines()
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    cells = {row[0]: row[header.index(COLUMNS[mode, workers])] for row in rows}
    assert list(cells) == list(USES)
    version = version_of(exe)
    if version in WITHOUT_ORJSON:
        del cells["orjson"]
    working = [name for name, cell in cells.items() if cell == "yes" or version in cell.split(", ")]
    return working, [name for name in cells if name not in working]


@pytest.mark.parametrize(("mode", "workers"), COLUMNS)
def test_the_packages_that_work(python_exe, mode, workers, process):
    working, _ = promised(python_exe, mode, workers)
    script = f"import {', '.join(map(module_of, working))}\n" + "".join(
        f"root.{name} = {USES[name]}\n" for name in working
    )
    made = process(range(4), python(script, mode=mode, workers=workers, exe=python_exe))
    assert made == [dict.fromkeys(working, 6)] * 4


@pytest.mark.parametrize(("mode", "workers"), list(COLUMNS)[2:])
def test_the_others_stop_the_start(python_exe, mode, workers, run_config):
    for name in promised(python_exe, mode, workers)[1]:
        step = python(f"import {module_of(name)}", mode=mode, workers=workers, exe=python_exe)
        said = refusal(run_config(pipeline(step)))
        assert f"import {name}" in said
        assert CURE in said


@pytest.mark.parametrize("mode", ["isolated", "isolated_legacy"])
def test_an_import_in_a_branch_flags_only_its_message(python_exe, mode, process):
    """Each of two processors is an interpreter, so a message passes only if its package works in both."""
    _, refused = promised(python_exe, mode, 2)
    branches = [f"if this == {name!r}:\n    import {module_of(name)}\n" for name in refused]
    step = python("".join(branches), mode=mode, workers=1, exe=python_exe)
    *flags, last = process([*refused, "nothing"], step, step)
    assert [(flag.content, CURE in flag) for flag in flags if isinstance(flag, Flagged)] == [
        (f'"{name}"', True) for name in refused
    ]
    assert last == "nothing"


@pytest.mark.parametrize("modes", [("global", "isolated_legacy"), ("isolated_legacy", "global")], ids=" then ".join)
def test_the_main_interpreter_counts_as_one_that_has_a_package(modes, run_config):
    steps = [python("import orjson", mode=mode, workers=1) for mode in modes]
    said = refusal(run_config(pipeline(*steps)))
    assert "orjson works in only one interpreter" in said
    assert CURE in said


def test_looking_for_a_package_is_not_importing_it(process):
    """Libraries look for optional packages in this way."""
    look = "from importlib.util import find_spec\nroot = [bool(find_spec(name)) for name in ('orjson', 'polars')]"
    steps = python(look, mode="isolated_legacy", workers=2), python("import orjson")
    assert process([1, 2], *steps) == [[True, False]] * 2


def test_a_reload_gives_a_worker_the_interpreter_that_has_its_package(start_binary, wait_until, tmp_path):
    def write(number):
        steps = [
            python("pass", mode="isolated_legacy", workers=number),
            python("import orjson\nroot = orjson.dumps(this)", mode="isolated_legacy", workers=1),
        ]
        source = {"generate": {"mapping": f"root = {number}", "interval": "50ms"}}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(pipeline(*steps, input=source)))

    write(1)
    engine = start_binary("run", "--watcher", "config.yaml")
    wait_until(engine.output)
    write(3)
    wait_until(lambda: 3 in results(engine.output()) or "level=error" in engine.errors())
    assert "level=error" not in engine.errors()


def test_the_pages_config(process):
    (snippet,) = re.findall(r"```yaml\n(.*?)```", PAGE, re.S)
    assert process([[3, 4]], *yaml.safe_load(snippet)["pipeline"]["processors"]) == [{"norm": 5}]


@pytest.fixture
def tls_url(tmp_path):
    """A server that answers with the path. Its certificate is `certificate.pem` in `tmp_path`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(self.path)))
            self.end_headers()
            self.wfile.write(self.path.encode())

    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem "
        "-out certificate.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(64)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


STANDARD_LIBRARY = """
import datetime, decimal, sqlite3, ssl
import requests

day = datetime.datetime.strptime("2024-02-28", "%Y-%m-%d") + datetime.timedelta(days=this)
database = sqlite3.connect(":memory:")
(square,) = database.execute("select ? * ?", [this, this]).fetchone()
database.close()
with requests.Session() as session:
    session.trust_env = False
    path = session.get(f"{args['url']}/{this}", verify="certificate.pem").text
root = [day.toordinal(), decimal.Decimal(this) * decimal.Decimal("0.10"), square, path]
"""


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14", "3.14t"])
def test_eight_isolated_workers_run_after_run(version, tls_url, run_config):
    """Without their guards, these modules crash 3.12 and 3.13 in only some runs."""
    exe = str(conda_python(version))
    config = pipeline(python(STANDARD_LIBRARY, args={"url": tls_url}, mode="isolated", workers=8, exe=exe))
    for _ in range(20):
        done = run_config(config, batches(range(8)))
        assert done.returncode == 0, done.stderr
        assert results(done.stdout) == [[738944 + n, f"0.{n}0", n * n, f"/{n}"] for n in range(8)]


def test_xml_is_parsed_except_by_isolated_on_3_12(python_exe, mode, process):
    script = "from xml.etree import ElementTree\nroot = [ElementTree.fromstring(this).tag]"
    (made,) = process(["<a/>"], python(script, mode=mode, workers=1, exe=python_exe))
    assert CURE in made if (mode, version_of(python_exe)) == ("isolated", "3.12") else made == ["a"]
