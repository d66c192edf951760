from datetime import UTC, datetime

from rp_connect.kafka import EasyAvroConsumer, EasyAvroProducer

BROKERS, REGISTRY = ["127.0.0.1:9092"], "http://127.0.0.1:8081"
READING = {
    "type": "record",
    "name": "Reading",
    "fields": [
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "celsius", "type": ["null", "double"]},
    ],
}

noon = datetime(2026, 6, 1, 12, tzinfo=UTC)
with EasyAvroProducer(REGISTRY, BROKERS, "readings", value_schema=READING, key_schema='"string"') as producer:
    producer.produce([("attic", {"at": noon, "celsius": 31.5}), ("cellar", {"at": noon, "celsius": None})])


def show(room: str, reading: dict) -> None:
    print(f"{room} at {reading['at']:%H:%M}: {reading['celsius']}")


consumer = EasyAvroConsumer(BROKERS, "display", ["readings"], offset="earliest", schema_registry_url=REGISTRY)
consumer.start(on_receive=show, loop=False)
