"""rp_connect.kafka against confluent-kafka, on dev-broker. The programs are in benchmarks/kafka_classes.py."""

import dataclasses
import json
import sys
from collections import Counter
from functools import partial
from typing import Any

from benchmarks import data
from benchmarks.harness import Bench, Result, Row, Run
from benchmarks.rows.kafka import ORDER

PARTITIONS = 4


class Session:
    """Runs the programs over one file of orders."""

    def __init__(self, bench: Bench, broker: Any, count: int, avro: bool, make: data.Maker) -> None:
        self._bench, self._broker, self._count = bench, broker, count
        self._orders = data.jsonl(bench.folder, make, count)
        self._registry = [broker.registry_url] if avro else []

    def new_topic(self) -> str:
        from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

        topic: str = self._broker.create_topic(PARTITIONS)
        registry = SchemaRegistryClient({"url": self._broker.registry_url})
        for part, schema in (("key", '{"type": "string"}'), ("value", json.dumps(ORDER))):
            registry.register_schema(f"{topic}-{part}", Schema(schema, "AVRO"))
        return topic

    def run(self, program: str, topic: str) -> Run:
        arguments = [program, self._broker.address, topic, self._orders, *self._registry]
        return self._bench.run([sys.executable, "-m", "benchmarks.kafka_classes", *arguments], quiet=True)

    def produce(self, program: str) -> Run:
        topic = self.new_topic()
        return dataclasses.replace(self.run(program, topic), output=self._stored(topic))

    def _stored(self, topic: str) -> Counter[tuple[Any, ...]]:
        """Return each record's place, key and value."""
        from confluent_kafka import Consumer, TopicPartition

        reader = Consumer(
            {"bootstrap.servers": self._broker.address, "group.id": topic, "fetch.wait.max.ms": 10, "log_level": 0}
        )
        reader.assign([TopicPartition(topic, partition, 0) for partition in range(PARTITIONS)])
        records = reader.consume(self._count, 30)
        reader.close()
        return Counter((record.partition(), record.offset(), record.key(), record.value()) for record in records)


def measure(action: str, size: int, avro: bool, bench: Bench, make: data.Maker = data.order) -> Result:
    from tests.kafka_servers import DevBroker

    count = bench.size(size)
    with DevBroker() as broker:
        session = Session(bench, broker, count, avro, make)
        run = session.produce
        if action == "consume":
            topic = session.new_topic()
            session.run("our_produce", topic)
            run = partial(session.run, topic=topic)
        return bench.compare(partial(run, f"our_{action}"), partial(run, f"their_{action}"), count)


AVRO = "confluent-kafka's Avro serialisers"
ROWS = [
    Row("classes-produce", "`EasyAvroProducer`: orders", AVRO, partial(measure, "produce", 30_000, True), must=1),
    Row("classes-consume", "`EasyAvroConsumer`: orders", AVRO, partial(measure, "consume", 30_000, True), must=1),
    Row(
        "classes-one",
        "`EasyProducer`: one record for each `produce`",
        "confluent-kafka, flushing each record with no linger",
        partial(measure, "produce_one", 3_000, False),
    ),
    *(
        Row(
            f"classes-{action}-large",
            f"`{name}`: 100 KB of bytes",
            "confluent-kafka",
            partial(measure, action, 1_000, False, make=data.page),
        )
        for action, name in (("produce", "EasyProducer"), ("consume", "EasyConsumer"))
    ),
]
