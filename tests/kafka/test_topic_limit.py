"""Writing to a topic whose `max.message.bytes` is under the output's `max_message_bytes`."""

import os

from rp_connect.kafka import EasyProducer
from tests.kafka.clients import kafka_input, kafka_output, lines, produce, stream, values

SMALL = {"max.message.bytes": "65536"}


def random_values(count, size=1000):
    return [os.urandom(size) for _ in range(count)]


def copy(broker, run_config, records, sink):
    """Return the sizes of the dead letters."""
    source = broker.create_topic()
    produce(broker, source, records)
    dead = {"stdout": {}, "processors": [{"mapping": "root = content().length()"}]}
    return lines(
        run_config(stream(kafka_input(broker, source), output={"fallback": [kafka_output(broker, sink), dead]}))
    )


def test_small_records_are_all_stored_in_order(broker, run_config):
    sink, records = broker.create_topic(config=SMALL), random_values(3000)
    assert copy(broker, run_config, records, sink) == []
    assert values(broker, sink) == records


def test_only_a_record_that_is_too_large_once_compressed_is_refused(broker, run_config):
    sink = broker.create_topic(config=SMALL)
    before, after = [*random_values(100), b"x" * 300_000, *random_values(100)], random_values(100)
    assert copy(broker, run_config, [*before, os.urandom(70_000), *after], sink) == ["70000"]
    assert values(broker, sink) == before + after


def test_a_limit_that_is_lowered_meanwhile_is_found_by_trial(broker):
    topic, records = broker.create_topic(), [*random_values(2000), b"x" * 100_000, *random_values(200, 10)]
    with EasyProducer(broker.address, topic) as producer:
        producer.produce([(None, b"first")])
        broker.configure_topic(topic, "max.message.bytes", "20000")
        producer.produce([(None, value) for value in records])
    stored = values(broker, topic)
    assert list(dict.fromkeys(reversed(stored)))[::-1] == [b"first", *records]  # One that slipped ahead comes again.


def test_a_limit_too_small_for_any_batch_still_takes_single_records(broker, run_config):
    sink, records = broker.create_topic(config={"max.message.bytes": "200"}), random_values(20, 100)
    assert copy(broker, run_config, records, sink) == []
    assert values(broker, sink) == records
