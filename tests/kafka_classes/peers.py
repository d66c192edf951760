"""Both ends of a topic, in `(key, value)` pairs."""

from rp_connect.kafka import EasyConsumer
from tests.kafka import clients


def write(broker, topic, records, conf=None, **fields):
    clients.produce(broker, topic, [{"key": key, "value": value, **fields} for key, value in records], **conf or {})


def read_pairs(broker, topic):
    return [(message.key(), message.value()) for message in clients.read_all(broker, topic)]


def easy_consumer(broker, topic, group=None, kind=EasyConsumer, **options):
    return kind([broker.address], group or clients.unique("group"), [topic], **{"offset": "earliest"} | options)


def drain(consumer):
    pairs = []
    consumer.start(lambda key, value: pairs.append((key, value)), loop=False)
    return pairs
