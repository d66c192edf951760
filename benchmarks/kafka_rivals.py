"""The programs that the Kafka rows time. Each reshapes COUNT orders from one topic to another, and exits.

Usage: python -m benchmarks.kafka_rivals PROGRAM BROKER SOURCE SINK COUNT [REGISTRY]
"""

import sys
import tempfile
from collections.abc import Callable
from typing import Any

from benchmarks.workloads import reshape


def quix(broker: str, source: str, sink: str, count: int) -> None:
    from quixstreams import Application

    seen = 0

    def counting(order: dict[str, Any]) -> dict[str, Any] | None:
        nonlocal seen
        seen += 1
        if seen == count:
            app.stop()
        return reshape(order)

    with tempfile.TemporaryDirectory() as state:
        app = Application(broker, consumer_group=sink, auto_offset_reset="earliest", loglevel="ERROR", state_dir=state)
        orders = app.dataframe(app.topic(source))
        orders.apply(counting).filter(lambda result: result is not None).to_topic(app.topic(sink))
        app.run()


def relay(
    broker: str, source: str, sink: str, count: int, decode: Callable[[Any], Any], encode: Callable[[Any], Any]
) -> None:
    """A tuned loop: it reads in batches, and commits once, after everything is stored."""
    from confluent_kafka import Consumer, Producer

    settings = {"bootstrap.servers": broker, "group.id": sink, "auto.offset.reset": "earliest"}
    # By default a full queue stops the fetching for a whole second.
    consumer = Consumer({**settings, "enable.auto.commit": False, "fetch.queue.backoff.ms": 10})
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True, "queue.buffering.max.messages": 0})
    consumer.subscribe([source])
    while count:
        records = consumer.consume(min(count, 1000), 1)
        count -= len(records)
        for record in records:
            if (result := reshape(decode(record.value()))) is not None:
                producer.produce(sink, encode(result), record.key())
        producer.poll(0)
    producer.flush()
    consumer.commit(asynchronous=False)
    consumer.close()


def loop(broker: str, source: str, sink: str, count: int) -> None:
    import orjson

    relay(broker, source, sink, count, orjson.loads, orjson.dumps)


def avro(broker: str, source: str, sink: str, count: int, registry: str) -> None:
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
    from confluent_kafka.serialization import MessageField, SerializationContext

    client = SchemaRegistryClient({"url": registry})
    decode = AvroDeserializer(client)
    encode = AvroSerializer(client, client.get_latest_version("totals-value").schema)
    reading, writing = (SerializationContext(topic, MessageField.VALUE) for topic in (source, "totals"))
    relay(broker, source, sink, count, lambda value: decode(value, reading), lambda value: encode(value, writing))


if __name__ == "__main__":
    program, broker, source, sink, count, *registry = sys.argv[1:]
    programs: dict[str, Callable[..., None]] = {"quix": quix, "loop": loop, "avro": avro}
    programs[program](broker, source, sink, int(count), *registry)
