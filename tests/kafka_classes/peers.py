"""confluent-kafka, as the other end of a topic."""

import time
import uuid

import confluent_kafka

from rp_connect.kafka import EasyConsumer


def new_name():
    return f"name-{uuid.uuid4().hex[:12]}"


def write(broker, topic, records, conf=None, **options):
    producer = confluent_kafka.Producer({"bootstrap.servers": broker.address} | (conf or {}))
    for key, value in records:
        producer.produce(topic, value, key, **options)
    assert producer.flush(60) == 0


def read(broker, topic, count):
    settings = {"bootstrap.servers": broker.address, "group.id": new_name(), "enable.auto.commit": False}
    consumer = confluent_kafka.Consumer(settings | {"fetch.wait.max.ms": 20})
    partitions = consumer.list_topics(topic, 60).topics[topic].partitions
    consumer.assign([confluent_kafka.TopicPartition(topic, number, 0) for number in partitions])
    messages, deadline = [], time.monotonic() + 60
    while len(messages) < count and time.monotonic() < deadline:
        messages += consumer.consume(1000, 0.05)
    consumer.close()
    return messages


def read_pairs(broker, topic, count):
    return [(message.key(), message.value()) for message in read(broker, topic, count)]


def committed(broker, topic, group):
    consumer = confluent_kafka.Consumer({"bootstrap.servers": broker.address, "group.id": group})
    try:
        return consumer.committed([confluent_kafka.TopicPartition(topic, 0)], 60)[0].offset
    except confluent_kafka.KafkaException:  # The group does not exist yet.
        return None
    finally:
        consumer.close()


def easy_consumer(broker, topic, group=None, **options):
    return EasyConsumer([broker.address], group or new_name(), kafka_topic=topic, **{"offset": "earliest"} | options)


def drain(consumer):
    pairs = []
    consumer.start(lambda key, value: pairs.append((key, value)), loop=False)
    return pairs
