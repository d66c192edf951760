"""The two sides of the RabbitMQ rows. Each takes COUNT orders from a queue, and prints a line for each.

Usage: python -m benchmarks.rabbit_consumers stack|pika AMQP_URL REGISTRY_URL QUEUE COUNT
"""

import io
import json
import sys
import threading
import urllib.request
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

lines: list[str] = []


def note(order: Any) -> None:
    total = sum(item["quantity"] * item["price"] for item in order["items"])
    lines.append(f"{order['id']} {order['status']} {order['customer']['phone']} {total}")


def stack(url: str, registry_url: str, queue: str, count: int) -> None:
    from rp_connect import rabbit

    done = threading.Event()

    class Orders(rabbit.BaseProcessor):
        @staticmethod
        def instantiate(schema_registry: object, basic_publisher: object, config: object) -> "Orders":
            return Orders()

        def process(self, message: rabbit.RabbitMessage) -> bool:
            note(message.message)
            if len(lines) == count:
                done.set()
            return True

    parts: Any = urlsplit(url)
    server = rabbit.RabbitServerDetails(False, parts.hostname, parts.port, parts.username, unquote(parts.password))
    globals().update(
        REDPANDA_BASE_URI=registry_url,
        RABBITMQ_SERVERS=[rabbit.RabbitConfig(server, queue)],
        PROCESSORS={"orders": Orders},
    )
    with rabbit.RabbitStack(__name__):
        done.wait()


def pika(url: str, registry_url: str, queue: str, count: int) -> None:
    import fastavro
    from pika import BlockingConnection, URLParameters

    @cache
    def schema(subject: str, version: str) -> Any:
        with urllib.request.urlopen(f"{registry_url}/subjects/{subject}/versions/{version}") as reply:
            return fastavro.parse_schema(json.loads(json.load(reply)["schema"]))

    def on_message(channel: Any, method: Any, properties: Any, body: bytes) -> None:
        writer = schema(properties.headers["subject"], properties.headers["version"])
        if properties.headers["encoder_type"] == "binary":
            note(fastavro.schemaless_reader(io.BytesIO(body[10:]), writer))
        else:
            note(next(fastavro.json_reader(io.StringIO(body.decode()), writer)))
        channel.basic_ack(method.delivery_tag)
        if len(lines) == count:
            channel.stop_consuming()

    with BlockingConnection(URLParameters(url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume(queue, on_message)
        channel.start_consuming()


if __name__ == "__main__":
    program, url, registry_url, queue, count = sys.argv[1:]
    {"stack": stack, "pika": pika}[program](url, registry_url, queue, int(count))
    print("\n".join(lines))
