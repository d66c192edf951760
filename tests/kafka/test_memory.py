"""The input's memory does not grow with the topic, however its records were compressed."""

import os

import psutil
import pytest

from tests.kafka.clients import committed, kafka_input, produce, stream, unique
from tests.support import wait_until

ZSTD = {"compression.type": "zstd", "message.max.bytes": 30_000_000}


def peak_mib(broker, start_config, topic, count, pause):
    """Read all of a topic into an output that pauses for each batch, then delete the topic."""
    group = unique("group")
    slow = {"sleep": {"duration": f"${{! if batch_index() == 0 {{ {pause} }} else {{ 0 }} }}ms"}}
    reader = kafka_input(broker, topic, consumer_group=group)
    process = start_config(stream(reader, output={"drop": {}, "processors": [slow]}))
    memory, peaks = psutil.Process(process.pid), []
    wait_until(lambda: peaks.append(memory.memory_info().rss) or process.poll() is not None, 600)

    assert sum(committed(broker, group, topic)) == count
    admin = broker.admin()
    admin.delete_topics([topic])[topic].result(60)
    return max(peaks) / 2**20


def spread(count, size, partitions):
    return ({"value": b"x" * size, "partition": n * partitions // count} for n in range(count))


@pytest.mark.full
@pytest.mark.timeout(900)
def test_a_topic_of_gigabytes_behind_a_slow_output(apache_kafka, start_config):
    topic = apache_kafka.create_topic(50)
    produce(apache_kafka, topic, spread(220_000, 10_000, 50))
    assert peak_mib(apache_kafka, start_config, topic, 220_000, pause=3) < 600


def test_small_records_that_were_compressed_well(broker, start_config):
    topic = broker.create_topic(50)
    produce(broker, topic, spread(100_000, 10_000, 50), **{"compression.type": "lz4"})
    assert peak_mib(broker, start_config, topic, 100_000, pause=3) < 600


@pytest.mark.full
@pytest.mark.parametrize(("count", "size"), [(1600, 750_000), (60, 20_000_000)])
@pytest.mark.parametrize("before", [0, 40_000], ids=["from the start", "after records that do not compress"])
def test_large_records_that_were_compressed_well(apache_kafka, start_config, count, size, before):
    topic = apache_kafka.create_topic(4)
    produce(apache_kafka, topic, ({"value": os.urandom(500), "partition": n % 4} for n in range(before)))
    produce(apache_kafka, topic, spread(count, size, 4), **ZSTD, **{"queue.buffering.max.kbytes": 2_000_000})
    assert peak_mib(apache_kafka, start_config, topic, before + count, pause=1) < 600
