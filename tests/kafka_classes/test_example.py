import subprocess
import sys

from rp_connect.kafka import _librdkafka
from tests.kafka_servers import DevBroker
from tests.manual import ROOT

PROGRAM = (ROOT / "examples/kafka_classes/readings.py").read_text()
PAGE = (ROOT / "docs/kafka-classes.md").read_text()


def test_each_run_reads_only_its_own_readings():
    with DevBroker() as broker:
        program = PROGRAM.replace("127.0.0.1:9092", broker.address).replace(
            "http://127.0.0.1:8081", broker.registry_url
        )
        for _ in range(2):
            result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
            assert (result.stdout, result.stderr) == ("attic at 12:00: 31.5\ncellar at 12:00: None\n", "")


def test_the_page_shows_every_setting():
    settings = [*_librdkafka._FIELDS, *_librdkafka._COMBINED, *_librdkafka._ALIASES]
    assert [name for name in settings if f"`{name}`" not in PAGE] == []
