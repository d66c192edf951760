"""The pages on scripts, functions and values, and the example that needs a server."""

import functools
import http.server
import json
import re
import threading

from tests.manual import ROOT, blocks, read
from tests.scripts.test_values import EVALUATE, PACKAGES, TYPES

ENRICH = ROOT / "examples/enrich"


def code_columns(name, heading):
    """Return the last two cells of each row in the tables whose last heading is this."""
    tables = re.findall(rf"\| {heading} \|\n[-| ]+\n((?:\|.*\n)+)", read(f"docs/{name}.md"))
    rows = re.findall(r"\| `([^`]+)` \| `([^`]+)` \|\n", "".join(tables))
    assert len(rows) == "".join(tables).count("\n") > 0
    return rows


def test_the_table_of_scripts(run_script):
    rows = code_columns("scripts", "Result")
    assert [(script, run_script(script, {"id": 7})[0].content.decode()) for script, _ in rows] == rows


def test_the_tables_of_values(run_script):
    rows = code_columns("values", "Written as")
    results = run_script(EVALUATE, *[source for source, _ in rows], init=TYPES + PACKAGES)
    assert [(source, m.content.decode()) for (source, _), m in zip(rows, results, strict=True)] == rows


def test_the_errors_that_the_pages_show(run_script):
    scripts = {"scripts": "n = 0\n\nroot.x = 1 / n", "values": "root.a = [1, object()]"}
    for name, script in scripts.items():
        assert blocks(f"docs/{name}.md", "text") == [run_script(script)[0].error + "\n"]


def test_enrichment_sends_what_fails_to_the_dead_letter_file(run_binary, tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=ENRICH / "api")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {"CUSTOMERS_URL": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        result = run_binary("run", ENRICH / "enrich.yaml", stdin=(ENRICH / "orders.jsonl").read_text(), env=env)
        server.shutdown()

    assert result.returncode == 0
    assert list(map(json.loads, result.stdout.splitlines())) == [
        {"id": 1, "customer": {"name": "Ada", "tier": "gold"}},
        {"id": 3, "customer": {"name": "Bo", "tier": "basic"}},
    ]
    dead = json.loads((tmp_path / "dead-letters.jsonl").read_text())
    assert json.loads(dead["message"]) == {"id": 2, "customer": "unknown"}
    assert "404" in dead["error"]
