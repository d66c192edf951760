"""Where reading starts, when the offset that was asked for is not in the log."""

import pytest
from confluent_kafka.admin import NewPartitions

from tests.kafka.clients import commit, committed, kafka_input, lines, log, produce, stream, unique
from tests.support import freeze, thaw, wait_until

NUMBERS = [str(n) for n in range(10)]


@pytest.mark.parametrize(
    ("offset", "warning"), [(20, "offset 20 is past the log's end, 10"), (1, "3 records were lost: offsets 1 to 3")]
)
@pytest.mark.parametrize(("start", "expected"), [("earliest", NUMBERS[4:]), ("latest", [])])
def test_a_commit_outside_the_log_is_reset_by_start_offset(broker, run_config, offset, warning, start, expected):
    topic, group = broker.create_topic(), unique("group")
    produce(broker, topic, NUMBERS)
    broker.delete_records(topic, 4)
    commit(broker, group, topic, offset)

    result = run_config(stream(kafka_input(broker, topic, consumer_group=group, start_offset=start)))

    assert lines(result) == expected
    assert warning in result.stderr
    assert committed(broker, group, topic) == [10]


def test_a_reset_is_committed_before_the_log_grows_past_the_old_commit(broker, run_config):
    topic, group = broker.create_topic(), unique("group")
    commit(broker, group, topic, 5)
    config = stream(kafka_input(broker, topic, consumer_group=group))
    assert lines(run_config(config)) == []
    produce(broker, topic, NUMBERS)
    assert lines(run_config(config)) == NUMBERS


@pytest.mark.parametrize(("offset", "warning"), [(20, "past the log's end"), (1, "3 records were lost")])
def test_a_given_offset_outside_the_log_is_reset_too(dev_broker, run_config, offset, warning):
    topic = dev_broker.create_topic()
    produce(dev_broker, topic, NUMBERS)
    dev_broker.delete_records(topic, 4)
    result = run_config(stream(kafka_input(dev_broker, f"{topic}:0:{offset}", consumer_group="")))
    assert lines(result) == NUMBERS[4:]
    assert warning in result.stderr


@pytest.mark.parametrize("left", [1, 0])
def test_records_that_expire_during_a_run_are_counted(dev_broker, start_config, tmp_path, left):
    topic, count = dev_broker.create_topic(), 150
    produce(dev_broker, topic, [b"x" * 900_000] * count, **{"compression.type": "lz4"})  # Too much to be held at once.
    script = f"""
import os, time
while not os.path.exists({str(tmp_path / "go")!r}):
    time.sleep(0.01)
root = meta["kafka_offset"]
"""
    source = kafka_input(dev_broker, topic, fetch_max_bytes="1KB")
    process = start_config(stream(source, {"log": {"message": "began"}}, {"python": {"script": script}}))
    wait_until(lambda: "began" in log(process))
    dev_broker.delete_records(topic, count - left)
    (tmp_path / "go").touch()

    assert process.wait(60) == 0
    lost = count - len(process.output().split())
    assert f"{lost} records were lost" in log(process)


@pytest.mark.parametrize("form", ["{}", "{}:0-2", "^{}$"])
def test_latest_without_a_group_goes_by_offsets_and_not_by_times(broker, start_config, form):
    topic, far_ahead = broker.create_topic(3, config={"message.timestamp.after.max.ms": 2**62}), 4_000_000_000_000
    stale = [{"value": "stale" * 200, "partition": n % 2, "timestamp": far_ahead} for n in range(2000)]
    produce(broker, topic, stale, **{"batch.num.messages": 100})
    fields = {"consumer_group": "", "start_offset": "latest", "stop_at_end": False, "regexp_topics": "^" in form}
    process = start_config(stream(kafka_input(broker, form.format(topic), **fields)))
    wait_until(lambda: "Input type redpanda is now active" in log(process))

    produce(broker, topic, [{"value": str(n), "partition": n, "timestamp": 1000} for n in range(3)])

    wait_until(lambda: {"0", "1", "2"} <= set(process.output().split()))
    assert "stale" not in process.output()
    assert "level=warn" not in log(process)


def test_latest_without_a_group_reads_all_of_a_later_topic_or_partition(dev_broker, start_config):
    prefix = unique("sensor")
    first = dev_broker.create_topic(name=f"{prefix}-1")
    fields = {"consumer_group": "", "start_offset": "latest", "stop_at_end": False, "regexp_topics": True}
    process = start_config(stream(kafka_input(dev_broker, f"^{prefix}", **fields)))
    wait_until(lambda: "Input type redpanda is now active" in log(process))

    admin = dev_broker.admin()
    admin.create_partitions([NewPartitions(first, 2)])[first].result(60)
    produce(dev_broker, first, [{"value": "partition", "partition": 1, "timestamp": 1000}])
    produce(dev_broker, dev_broker.create_topic(name=f"{prefix}-2"), [{"value": "topic", "timestamp": 1000}])

    wait_until(lambda: sorted(process.output().split()) == ["partition", "topic"])


@pytest.mark.parametrize(
    ("group", "start", "suffix"), [("", "latest", ""), ("", "earliest", ":0"), ("replaced", "latest", "")]
)
@pytest.mark.parametrize("broker", ["dev_broker"], indirect=True)
def test_a_replaced_topic_is_read_whole_and_others_keep_their_places(broker, start_config, group, start, suffix):
    kept, replaced = broker.create_topic(), broker.create_topic()
    fields = {"consumer_group": group and unique(group), "start_offset": start, "stop_at_end": False}
    reader = kafka_input(broker, kept, topics=[kept, replaced + suffix], commit_period="1h", **fields)
    process = start_config(stream(reader))
    wait_until(lambda: "now active" in log(process))
    produce(broker, kept, ["a"])
    produce(broker, replaced, ["b"])
    wait_until(lambda: len(process.output().split()) == 2)

    freeze(process)
    admin = broker.admin()
    admin.delete_topics([replaced])[replaced].result(60)
    broker.create_topic(name=replaced)
    produce(broker, replaced, ["c", "d"])
    thaw(process)
    wait_until(lambda: "deleted or replaced" in log(process), 120)
    produce(broker, kept, ["e"])
    wait_until(lambda: {"d", "e"} <= set(process.output().split()), 120)
    assert sorted(process.output().split()) == list("abcde")
