import json

import pytest

from tests.kafka.clients import committed, kafka_input, lines, log, produce, producer, size, stream, unique
from tests.support import wait_until


def numbers(start, stop):
    return [str(n) for n in range(start, stop)]


def test_metadata_describes_the_record_and_headers_cannot_forge_it(broker, run_config):
    topic = broker.create_topic(2)
    headers = {"trace": "abc", "empty": "", "absent": None, "kafka_offset": "forged", "kafka_key": "forged"}
    first = {"value": "a", "key": "k", "partition": 1, "timestamp": 1700000000123}
    produce(broker, topic, [first, {"value": None, "partition": 1, "timestamp": 1700000001000, "headers": headers}])

    seen = lines(run_config(stream(kafka_input(broker, topic), {"mapping": "root = @"})))

    place = {"kafka_topic": topic, "kafka_partition": 1}
    assert [json.loads(line) for line in seen] == [
        place
        | {"kafka_key": "k", "kafka_offset": 0, "kafka_lag": 1, "kafka_tombstone_message": False}
        | {"kafka_timestamp_ms": 1700000000123, "kafka_timestamp_unix": 1700000000},
        place
        | {"kafka_offset": 1, "kafka_lag": 0, "kafka_tombstone_message": True}
        | {"kafka_timestamp_ms": 1700000001000, "kafka_timestamp_unix": 1700000001}
        | {"trace": "abc", "empty": "", "absent": None},
    ]


def test_a_group_resumes_where_it_stopped(broker, run_config):
    topic = broker.create_topic(3)
    config = stream(kafka_input(broker, topic))
    assert lines(run_config(config)) == []
    for start in (0, 2000):
        produce(broker, topic, numbers(start, start + 2000))
        assert sorted(lines(run_config(config)), key=int) == numbers(start, start + 2000)
    assert lines(run_config(config)) == []


def test_stop_at_end_leaves_later_records_for_the_next_run(broker, run_config):
    topic, group = broker.create_topic(), unique("group")
    produce(broker, topic, numbers(0, 1200))
    back_in = {"kafka_franz": {"seed_brokers": [broker.address], "topic": topic}}
    source = kafka_input(broker, topic, consumer_group=group, fetch_max_bytes="1KB")

    lines(run_config(stream(source, output=back_in)))

    assert committed(broker, group, topic) == [1200]
    assert lines(run_config(stream(source))) == numbers(0, 1200)


def test_latest_skips_the_past_but_not_what_came_between_two_runs(broker, run_config):
    topic = broker.create_topic()
    produce(broker, topic, ["old"])
    config = stream(kafka_input(broker, topic, start_offset="latest"))
    first = run_config(config)
    assert lines(first) == []
    assert "level=warn" not in first.stderr
    produce(broker, topic, ["new"])
    assert lines(run_config(config)) == ["new"]


@pytest.mark.parametrize("group", ["", "new"])
def test_latest_gives_all_that_follows_the_connection(broker, start_config, group):
    topic = broker.create_topic()
    produce(broker, topic, ["stale"])
    source = kafka_input(
        broker, topic, start_offset="latest", stop_at_end=False, consumer_group=group and unique(group)
    )
    process = start_config(stream(source))
    wait_until(lambda: "Input type redpanda is now active" in log(process))
    produce(broker, topic, ["fresh"])
    wait_until(lambda: "fresh" in process.output())
    assert "stale" not in process.output()


@pytest.mark.parametrize(("suffix", "expected"), [(":1", "1a 1b"), (":1-2", "1a 1b 2a 2b"), (":2:1", "2b")])
def test_topics_can_name_partitions_and_offsets(broker, run_config, suffix, expected):
    topic = broker.create_topic(3)
    produce(broker, topic, [{"value": f"{n}{letter}", "partition": n} for n in range(3) for letter in "ab"])
    assert sorted(lines(run_config(stream(kafka_input(broker, topic + suffix, consumer_group=""))))) == expected.split()


def test_patterns_find_topics_old_and_new(broker, start_config):
    prefix = unique("sensor")
    produce(broker, broker.create_topic(name=f"{prefix}-1"), ["first"])
    produce(broker, broker.create_topic(name=f"not-{prefix}-1"), ["unrelated"])
    process = start_config(stream(kafka_input(broker, rf"^{prefix}-\d{{1,3}}$", regexp_topics=True, stop_at_end=False)))
    wait_until(lambda: "first" in process.output())
    produce(broker, broker.create_topic(name=f"{prefix}-2"), ["second"])
    wait_until(lambda: "second" in process.output())
    assert "unrelated" not in process.output()


def test_a_missing_topic_is_named_and_waited_for(broker, start_config):
    topic = unique("later")
    process = start_config(stream(kafka_input(broker, topic, stop_at_end=False, start_offset="latest")))
    wait_until(lambda: f"no topic {topic}" in log(process))
    produce(broker, broker.create_topic(name=topic), ["arrived"])
    wait_until(lambda: "arrived" in process.output())


@pytest.mark.parametrize(
    ("level", "expected"), [({}, ["kept"]), ({"transaction_isolation_level": "read_uncommitted"}, ["kept", "aborted"])]
)
def test_aborted_transactions_are_left_out_and_their_markers_passed(broker, run_config, level, expected):
    topic, group = broker.create_topic(), unique("group")
    client = producer(broker, **{"transactional.id": unique("writer")})
    client.init_transactions(60)
    for value, finish in [("kept", client.commit_transaction), ("aborted", client.abort_transaction)]:
        client.begin_transaction()
        client.produce(topic, value)
        client.flush(60)
        finish(60)
    wait_until(lambda: size(broker, topic) == 4)

    assert lines(run_config(stream(kafka_input(broker, topic, consumer_group=group, **level)))) == expected
    assert committed(broker, group, topic) == [4]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"topics": ["a:0"]}, "cannot name partitions"),
        ({"start_offset": "oldest"}, "oldest"),
        ({"rack_id": "a"}, "rack_id"),
        ({"topics": []}, "at least one topic"),
        ({"topics": ["a:x"], "consumer_group": ""}, '"a:x" must be like'),
        ({"topics": ["("], "regexp_topics": True}, "missing closing"),
        ({"fetch_max_bytes": "lots"}, "fetch_max_bytes must be a size"),
        ({"seed_brokers": [" "]}, "seed_brokers is empty"),
        ({"seed_brokers": ["SASL_SSL://127.0.0.1:1"]}, "with no scheme"),
        ({"seed_brokers": ["me:hunter2@127.0.0.1:1"]}, "no scheme or login"),
        ({"sasl": [{"mechanism": "PLAIN"}]}, "PLAIN needs a username and a password"),
        ({"unordered_processing": {"enabled": True, "checkpoint_limit": 0}}, "checkpoint_limit must be at least 1"),
    ],
)
def test_a_wrong_config_stops_the_start(dev_broker, run_config, fields, complaint):
    result = run_config(stream(kafka_input(dev_broker, "a", **fields)), timeout=30)
    assert result.returncode != 0
    assert complaint in (result.stderr + result.stdout).replace('\\"', '"')
