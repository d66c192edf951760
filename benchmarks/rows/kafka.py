"""reshape from one topic to another, in order, on a real Kafka that shares the machine's cores.

Both sides run on the same Python, keep each record's key, wait for all replicas, and compress nothing.
"""

import io
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import fastavro
import msgspec

from benchmarks import data, workloads
from benchmarks.engine import Config, arguments, python
from benchmarks.harness import Bench, Result, Row, Run
from rp_connect._binary import find_binary
from tests.kafka import clients
from tests.kafka.avro_clients import Registry, record
from tests.kafka_servers import CACHE, ApacheKafka, DevBroker

PARTITIONS = 6

CUSTOMER = record("Customer", name="string", email="string", country="string")
ITEMS = {"type": "array", "items": record("Item", sku="string", quantity="int", price="double")}
ORDER = record("Order", id="long", status="string", created="string", customer=CUSTOMER, items=ITEMS)
SKUS = {"type": "array", "items": "string"}
TOTAL = record("Total", id="long", email="string", country="string", total="double", skus=SKUS)


class Relay:
    """A topic of orders, and the programs that reshape it."""

    def __init__(self, bench: Bench, kafka: Any, count: int, encode: Callable[[Any], bytes]) -> None:
        self.bench, self.kafka, self.count = bench, kafka, count
        self.source = kafka.create_topic(PARTITIONS)
        clients.produce(kafka, self.source, ({"key": key, "value": encode(order)} for key, order in self._orders()))

    def _orders(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for line in data.jsonl(self.bench.folder, data.order, self.count).read_bytes().splitlines():
            order = msgspec.json.decode(line)
            yield order["customer"]["email"], order

    def compare(
        self, processors: list[Config], rival: Callable[[str], list[str]], decode: Callable[[bytes], Any]
    ) -> Result:
        def ours(sink: str) -> list[str]:
            source = clients.kafka_input(self.kafka, self.source)
            output = clients.kafka_output(self.kafka, sink, compression="none")
            return [str(find_binary()), *arguments(self.bench, source, processors, output)]

        return self.bench.compare(lambda: self._run(ours, decode), lambda: self._run(rival, decode), self.count)

    def rival(self, program: str, *more: str, exe: str = sys.executable) -> Callable[[str], list[str]]:
        command = [exe, "-m", "benchmarks.kafka_rivals", program, self.kafka.address, self.source]
        return lambda sink: [*command, sink, str(self.count), *more]

    def _run(self, command: Callable[[str], list[str]], decode: Callable[[bytes], Any]) -> Run:
        """Time a program. Its output is each key's results, in their order."""
        sink = self.kafka.create_topic(PARTITIONS)
        run = self.bench.run(command(sink))
        results = defaultdict(list)
        for each in clients.read_all(self.kafka, sink):
            results[each.key()].append(decode(each.value()))
        return replace(run, output=results)


def quix_python() -> str:
    """Quix Streams pins an older confluent-kafka than the tests use, so it gets an environment of its own."""
    folder: Path = CACHE / f"quixstreams-{sys.implementation.cache_tag}"
    exe = str(folder / "bin" / "python")
    if not (folder / ".complete").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = [exe, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "quixstreams", "msgspec"]
        subprocess.run(install, check=True, stdout=sys.stderr.fileno())
        (folder / ".complete").touch()
    return exe


def in_json(program: str, count: int, exe: Callable[[], str] = lambda: sys.executable) -> Callable[[Bench], Result]:
    def measure(bench: Bench) -> Result:
        with ApacheKafka(jvm_options=()) as kafka:
            relay = Relay(bench, kafka, bench.size(count), msgspec.json.encode)
            return relay.compare([python(workloads.RESHAPE)], relay.rival(program, exe=exe()), msgspec.json.decode)

    return measure


def in_avro(bench: Bench) -> Result:
    with ApacheKafka(jvm_options=()) as kafka, DevBroker() as server:
        registry = Registry(server.registry_url)
        registry.register("totals-value", TOTAL)
        relay = Relay(bench, kafka, bench.size(100_000), registry.serializer("orders", ORDER))
        processors = [registry.decoder(), python(workloads.RESHAPE), registry.encoder("totals-value")]
        total = fastavro.parse_schema(TOTAL)
        return relay.compare(
            processors,
            relay.rival("avro", registry.url),
            lambda value: (value[:5], fastavro.schemaless_reader(io.BytesIO(value[5:]), total, None)),
        )


ROWS = [
    Row("kafka-quix", "reshape, Kafka to Kafka, in order", "Quix Streams", in_json("quix", 200_000, quix_python), 3, 5),
    Row("kafka-loop", "the same", "a tuned confluent-kafka and orjson loop", in_json("loop", 300_000), 0.7, 1),
    Row("kafka-avro", "the same in Avro", "that loop with confluent-kafka's Avro serialisers", in_avro, 2, 4),
]
