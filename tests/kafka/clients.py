"""confluent-kafka as the client on the other side, and configs that point at a broker."""

import time
import uuid

from confluent_kafka import Consumer, Producer, TopicPartition


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def producer(broker, **conf):
    return Producer({"bootstrap.servers": broker.address, "log_level": 0, "enable.idempotence": True, **conf})


def produce(broker, topic, records, **conf):
    """Store records, each a value or the keyword arguments of `Producer.produce`."""
    client, failures = producer(broker, **conf), []
    client.list_topics(topic, 60)  # Unconnected, an idempotent producer waits up to a second to ask for its id.
    for record in records:
        fields = record if isinstance(record, dict) else {"value": record}
        while len(client) > 20_000:
            client.poll(0.01)
        client.produce(topic, **fields, on_delivery=lambda error, _: error and failures.append(error))
    assert client.flush(120) == 0
    assert not failures


def consumer(broker, group="reader", **conf):
    conf = {"group.id": group, "enable.auto.commit": False, "log_level": 0, "fetch.wait.max.ms": 10, **conf}
    return Consumer({"bootstrap.servers": broker.address, **conf})


def partitions(client, topic):
    return [TopicPartition(topic, n, 0) for n in sorted(client.list_topics(topic, 60).topics[topic].partitions)]


def size(broker, topic):
    """How many records the topic holds."""
    with consumer(broker) as client:
        return sum(client.get_watermark_offsets(partition, 60)[1] for partition in partitions(client, topic))


def read_all(broker, topic):
    """Every record that the topic holds now, each partition's in order."""
    count, records, deadline = size(broker, topic), [], time.monotonic() + 120
    with consumer(broker) as client:
        client.assign(partitions(client, topic))
        while len(records) < count:
            assert time.monotonic() < deadline, f"read {len(records)} of {count} records"
            records += [r for r in client.consume(min(count - len(records), 10_000), 0.1) if not r.error()]
    return records


def values(broker, topic):
    return [record.value() for record in read_all(broker, topic)]


def committed(broker, group, topic):
    """The group's offset in each partition, or None."""
    with consumer(broker, group) as client:
        return [p.offset if p.offset >= 0 else None for p in client.committed(partitions(client, topic), 60)]


def commit(broker, group, topic, offset):
    """Set the group's offset in partition 0."""
    with consumer(broker, group) as client:
        client.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)


def kafka_input(broker, topic, **fields):
    """An input that reads the topic to its end, under a new group."""
    defaults = {"topics": [topic], "consumer_group": unique("group"), "stop_at_end": True}
    return {"redpanda": {"seed_brokers": [broker.address], **defaults, **fields}}


def kafka_output(broker, topic, **fields):
    return {"redpanda": {"seed_brokers": [broker.address], "topic": topic, "key": "${! @kafka_key }", **fields}}


def stream(source, *processors, output=None, threads=-1, **rest):
    pipeline = {"threads": threads, "processors": list(processors)}
    return {
        "http": {"enabled": False},
        "input": source,
        "pipeline": pipeline,
        "output": output or {"stdout": {}},
        **rest,
    }


def lines(result):
    """What a run that succeeded printed."""
    assert result.returncode == 0, result.stderr + result.stdout[-2000:]
    return result.stdout.splitlines()


def log(process):
    return process.errors()
