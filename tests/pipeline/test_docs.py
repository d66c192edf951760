"""The guide, the reference, and the example that needs a broker."""

import inspect
import json
import re
import subprocess
import sys

import rp_connect.pipeline
from tests.kafka.clients import produce
from tests.kafka_servers import DevBroker
from tests.manual import ROOT, blocks, read

EXAMPLES = ROOT / "examples/pipeline"
REFERENCE = read("docs/pipeline-parts.md")


def test_kafka_to_sqlite_counts_each_reading_once_over_two_runs(tmp_path):
    def run(name):
        program = (EXAMPLES / name).read_text().replace("127.0.0.1:9092", broker.address)
        return subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)

    with DevBroker() as broker:
        run("send_readings.py")
        printed = run("kafka_to_sqlite.py")
        assert printed == "attic 500 28\ncellar 500 29\n"
        assert blocks("docs/pipelines.md", "text") == [printed]
        produce(broker, "temperatures", [b"warm", b'{"room": "attic", "celsius": 31.5}'])
        assert run("kafka_to_sqlite.py") == "attic 501 31.5\ncellar 500 29\n"
    assert json.loads((tmp_path / "rejected.jsonl").read_text())["record"] == "warm"


def test_the_reference_has_every_name_and_true_signatures():
    assert [name for name in rp_connect.pipeline.__all__ if not re.search(rf"`@?{name}\b", REFERENCE)] == []
    signatures = re.findall(r"`([A-Z]\w+)\((.*?)\)`", REFERENCE)
    assert len(signatures) > 40
    for name, arguments in signatures:
        shown = inspect.signature(eval(f"lambda {arguments}: None")).parameters
        real = inspect.signature(getattr(rp_connect.pipeline, name)).parameters
        # The page gives every stage's `name` in a column of its own.
        real = {key: parameter for key, parameter in real.items() if key != "name" or key in shown}
        assert [(key, p.default) for key, p in shown.items()] == [(key, p.default) for key, p in real.items()], name
