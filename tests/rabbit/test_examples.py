import json
import re
import signal
import subprocess
import sys

import pytest

from tests.manual import ROOT
from tests.support import Background, wait_until

EXAMPLES = ROOT / "examples/rabbit"


@pytest.fixture
def run(rabbitmq, registry_url, tmp_path):
    """Copies the examples with the test servers' addresses in them. `run(name)` runs one to its end."""
    addresses = {
        "amqp://guest:guest@127.0.0.1:5672/": rabbitmq.url,
        '5672, "guest", "guest"': f"{rabbitmq.port}, {rabbitmq.username!r}, {rabbitmq.password!r}",
        "http://127.0.0.1:8081": registry_url,
    }
    for path in EXAMPLES.glob("*.*"):
        (tmp_path / path.name).write_text(re.sub("|".join(addresses), lambda m: addresses[m[0]], path.read_text()))

    def run(name):
        subprocess.run([sys.executable, name], cwd=tmp_path, check=True)

    run("prepare.py")
    return run


@pytest.mark.full
def test_the_publisher_and_each_consumer(run, rabbitmq, start_binary, tmp_path):
    def interrupt_once(program, condition):
        run("publish.py")
        process = Background([sys.executable, program], tmp_path / program, cwd=tmp_path)
        try:
            wait_until(lambda: condition(process))
            assert process.stop(signal.SIGINT) in (0, -signal.SIGINT)
        finally:
            process.close()
        assert rabbitmq.count("samples") == 0

    interrupt_once("consume.py", lambda process: process.output() == "S-1 holds 1.5 ml\nS-3 holds 0.25 ml\n")
    assert len(rabbitmq.take("samples.dead", 1)) == 1

    lines = ['{"barcode":"S-1","volume":1.5}', '{"barcode":"S-2","volume":null}', '{"barcode":"S-3","volume":0.25}']
    saved = tmp_path / "samples.jsonl"
    interrupt_once("to_file.py", lambda _: saved.exists() and saved.read_text().splitlines() == lines)

    run("publish.py")
    rabbitmq.publish("samples", [json.dumps({"no": "headers"})])
    engine = start_binary("run", "--set", "http.enabled=false", "decode.yaml")
    wait_until(lambda: set(lines) <= set(engine.output().splitlines()))
    assert len(rabbitmq.take("samples.dead", 1)) == 1
