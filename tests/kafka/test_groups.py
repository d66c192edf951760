"""Sharing a group with a client that knows only one way to share out partitions."""

import pytest

from tests.kafka.clients import consumer, kafka_input, log, produce, stream, unique
from tests.support import wait_until


@pytest.mark.parametrize("stop_at_end", [False, True])
@pytest.mark.parametrize("strategy", ["roundrobin", "cooperative-sticky"])
def test_we_join_and_read_our_whole_share(broker, start_config, strategy, stop_at_end):
    topic, group = broker.create_topic(4), unique("group")
    produce(broker, topic, [{"value": str(n), "partition": n} for n in range(4)])
    with consumer(broker, group, **{"partition.assignment.strategy": strategy, "heartbeat.interval.ms": 100}) as other:
        other.subscribe([topic])
        wait_until(lambda: other.poll(0.05) or len(other.assignment()) == 4)
        process = start_config(stream(kafka_input(broker, topic, consumer_group=group, stop_at_end=stop_at_end)))

        def has_read_its_share():
            other.poll(0.05)
            assert "INCONSISTENT_GROUP_PROTOCOL" not in log(process)
            return process.poll() is not None or (not stop_at_end and len(process.output().split()) == 2)

        wait_until(has_read_its_share)

    assert process.poll() == (0 if stop_at_end else None)
    assert len(set(process.output().split())) >= 2
    if stop_at_end:
        assert len(process.output().split()) == 2
