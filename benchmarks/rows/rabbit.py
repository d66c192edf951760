"""Draining a RabbitMQ queue of Avro orders: consume, decode, acknowledge."""

import json
import random
import sys
from functools import partial
from typing import Any

from benchmarks.harness import Bench, BenchmarkError, Result, Row, Run
from tests.kafka.avro_clients import record

SUBJECT = "orders"


ORDER = record(
    "Order",
    id="long",
    status={"type": "enum", "name": "Status", "symbols": ["paid", "shipped", "cancelled"]},
    customer=record("Customer", email="string", country="string", phone=["null", "string"]),
    items={"type": "array", "items": record("Item", sku="string", quantity="int", price="double")},
)


def order(number: int, most_items: int) -> dict[str, Any]:
    rng = random.Random(number)
    customer = {"email": f"customer{number}@example.com", "country": "GB", "phone": rng.choice([None, "01223 000000"])}
    items = [
        {"sku": f"SKU-{rng.randrange(10**5)}", "quantity": rng.randint(1, 9), "price": rng.randrange(10**4) / 100}
        for _ in range(rng.randint(1, most_items))
    ]
    return {"id": number, "status": rng.choice(["paid", "shipped", "cancelled"]), "customer": customer, "items": items}


def drain(encoder_type: str, size: int, bench: Bench, most_items: int = 5) -> Result:
    import requests

    from rp_connect import rabbit
    from tests.kafka_servers import DevBroker
    from tests.rabbit_server import RabbitMQ

    count = bench.size(size)
    with DevBroker() as kafka, RabbitMQ() as broker:
        url = kafka.registry_url
        requests.post(f"{url}/subjects/{SUBJECT}/versions", json={"schema": json.dumps(ORDER)}).raise_for_status()
        form = rabbit.AvroEncoderJson if encoder_type == "json" else rabbit.AvroEncoderBinaryMessage
        encoder = form(rabbit.SchemaRegistry(url), SUBJECT)
        bodies = [encoder.encode([order(number, most_items)], 1).body for number in range(count)]
        queue = broker.create_queue()

        def run(program: str) -> Run:
            broker.publish(queue, bodies, headers={"subject": SUBJECT, "version": "1", "encoder_type": encoder_type})
            command = [sys.executable, "-m", "benchmarks.rabbit_consumers", program, broker.url, url, queue, str(count)]
            result = bench.run(command)
            if left := broker.count(queue) + broker.count(f"{queue}.dead"):
                raise BenchmarkError(f"{program} left {left} messages unacknowledged")
            return result

        return bench.compare(partial(run, "stack"), partial(run, "pika"), count)


PIKA = "a pika and fastavro loop with a prefetch of one"
ROWS = [
    Row(
        f"rabbit-{encoder_type}",
        f"RabbitMQ: consume, decode {form}, acknowledge",
        PIKA,
        partial(drain, encoder_type, size),
        must=2,
        aim=5,
    )
    for encoder_type, form, size in (("binary", "single objects", 25_000), ("json", "Avro JSON", 10_000))
]
ROWS += [Row("rabbit-large", "single objects of up to 100 KB", PIKA, partial(drain, "binary", 300, most_items=5_000))]
