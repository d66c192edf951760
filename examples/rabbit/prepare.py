"""Registers the schema, and declares the queue `samples` with its dead-letter queue. Needs `pip install pika`."""

import json
import urllib.request
from pathlib import Path

import pika
from settings import BROKER, REDPANDA_BASE_URI

schema = json.dumps({"schema": Path(__file__).with_name("sample.avsc").read_text()}).encode()
headers = {"Content-Type": "application/json"}
urllib.request.urlopen(urllib.request.Request(f"{REDPANDA_BASE_URI}/subjects/sample/versions", schema, headers)).close()

credentials = pika.PlainCredentials(BROKER.username, BROKER.password)
with pika.BlockingConnection(pika.ConnectionParameters(BROKER.host, BROKER.port, credentials=credentials)) as broker:
    channel = broker.channel()
    channel.queue_declare("samples.dead", durable=True)
    route = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "samples.dead"}
    channel.queue_declare("samples", durable=True, arguments=route)
