"""The programs of benchmarks/rows/kafka_classes.py: ours on rp_connect.kafka, and theirs on confluent-kafka.

Usage: python -m benchmarks.kafka_classes PROGRAM BROKER TOPIC ORDERS_FILE [REGISTRY_URL]

With a registry, keys and values are Avro. Producers wait for all replicas, are idempotent and compress with snappy.
"""

import sys
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

PRODUCER_CONF = {"enable.idempotence": True, "compression.type": "snappy"}


def orders(path: str, registry: str) -> Iterator[tuple[str, Any]]:
    with open(path, "rb") as lines:
        for number, line in enumerate(lines):
            yield f"customer-{number % 1000}", msgspec.json.decode(line) if registry else line


class Tally:
    """What a consumer prints, to show what it read."""

    count = total = 0

    def add(self, key: Any, value: Any) -> None:
        self.count += 1
        self.total += len(key) + (len(value) if type(value) is bytes else value["id"] + len(value["items"]))


def our_producer(broker: str, topic: str, registry: str) -> Any:
    from rp_connect.kafka import EasyAvroProducer, EasyProducer

    if registry:
        return EasyAvroProducer(registry, broker, topic, kafka_conf=PRODUCER_CONF)
    return EasyProducer(broker, topic, kafka_conf=PRODUCER_CONF)


def our_produce(broker: str, topic: str, path: str, registry: str = "") -> None:
    with our_producer(broker, topic, registry) as producer:
        producer.produce(orders(path, registry))


def our_produce_one(broker: str, topic: str, path: str, registry: str = "") -> None:
    with our_producer(broker, topic, registry) as producer:
        for record in orders(path, registry):
            producer.produce([record])


def our_consume(broker: str, topic: str, path: str, registry: str = "") -> None:
    from rp_connect.kafka import EasyAvroConsumer, EasyConsumer

    tally, kind = Tally(), EasyAvroConsumer if registry else EasyConsumer
    kind(broker, uuid.uuid4().hex, topic, offset="earliest", schema_registry_url=registry).start(tally.add, loop=False)
    print(tally.count, tally.total)


def their_codecs(topic: str, registry: str, encoding: bool) -> list[Callable[[Any], Any]]:
    """Return confluent-kafka's Avro codecs for keys and for values."""
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
    from confluent_kafka.serialization import MessageField, SerializationContext

    client = SchemaRegistryClient({"url": registry})

    def codec(part: str) -> Callable[[Any], Any]:
        schema = client.get_latest_version(f"{topic}-{part}").schema
        context = SerializationContext(topic, MessageField(part))
        code: Any = AvroSerializer(client, schema.schema_str) if encoding else AvroDeserializer(client)
        return lambda data: code(data, context)

    return [codec("key"), codec("value")]


def their_produce(broker: str, topic: str, path: str, registry: str = "", flush_each: bool = False) -> None:
    from confluent_kafka import Producer

    # Without the default linger, a lone record leaves at once.
    conf = {"linger.ms": 0} if flush_each else {"queue.buffering.max.messages": 0}
    producer = Producer({"bootstrap.servers": broker, "log_level": 0, **PRODUCER_CONF, **conf})
    records = orders(path, registry)
    if registry:
        encode_key, encode_value = their_codecs(topic, registry, encoding=True)
        records = ((encode_key(key), encode_value(value)) for key, value in records)
    for key, value in records:
        producer.produce(topic, value, key)
        if flush_each:
            producer.flush()
    producer.flush()


def their_produce_one(broker: str, topic: str, path: str, registry: str = "") -> None:
    their_produce(broker, topic, path, registry, flush_each=True)


def their_consume(broker: str, topic: str, path: str, registry: str = "") -> None:
    from confluent_kafka import Consumer

    conf = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": broker, "log_level": 0, "fetch.wait.max.ms": 10, **conf})
    consumer.subscribe([topic])
    decode_key, decode_value = their_codecs(topic, registry, encoding=False) if registry else (None, None)
    with open(path, "rb") as lines:
        tally, count = Tally(), sum(1 for _ in lines)
    while tally.count < count:
        for message in consumer.consume(min(1000, count - tally.count), 1):
            if decode_key and decode_value:
                tally.add(decode_key(message.key()), decode_value(message.value()))
            else:
                tally.add(message.key(), message.value())
    consumer.close()
    print(tally.count, tally.total)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
