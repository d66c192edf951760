"""`on_error`, replays and order, where offsets and keys are at stake."""

import json
import random

import pytest

from tests.delivery.helpers import COUNT_TRIES, last_lines
from tests.kafka.clients import committed, kafka_input, kafka_output, produce, read_all, stream, unique, values
from tests.streams.helpers import delivered, parsed, python

FAIL_AT_700 = python("assert this != 700, 'bad record'")


def keyed(count):
    return [{"key": f"key {n % 7}", "value": str(n)} for n in range(count)]


@pytest.mark.parametrize("replays", [True, False])
def test_a_stop_commits_exactly_what_came_before_the_failed_record(broker, run_config, replays):
    topic, group = broker.create_topic(), unique("group")
    produce(broker, topic, map(str, range(3000)))
    reader = kafka_input(broker, topic, consumer_group=group, stop_at_end=False, auto_replay_nacks=replays)

    result = run_config(stream(reader, FAIL_AT_700))

    assert (result.returncode, parsed(result.stdout), committed(broker, group, topic)) == (1, list(range(700)), [700])
    assert f"topic {topic}, partition 0, offset 700: failed in pipeline.processors.0" in last_lines(result)
    assert delivered(run_config(stream(kafka_input(broker, topic, consumer_group=group)))) == list(range(700, 3000))


def test_a_stop_in_one_partition_loses_nothing_of_the_others(broker, run_config):
    topic, group = broker.create_topic(3), unique("group")
    produce(broker, topic, [{"value": str(n), "partition": n % 3} for n in range(9000)])
    reader = kafka_input(broker, topic, consumer_group=group)

    stopped, resumed = run_config(stream(reader, FAIL_AT_700)), run_config(stream(reader))

    assert stopped.returncode == 1
    assert sorted(parsed(stopped.stdout) + delivered(resumed)) == list(range(9000))


def test_dead_letters_go_to_a_topic_with_their_keys_and_are_committed(broker, run_config):
    topic, letters, group = broker.create_topic(), broker.create_topic(), unique("group")
    produce(broker, topic, keyed(1000))
    aside = kafka_output(broker, letters, key="${! @kafka_key }", metadata={"include_prefixes": ["error"]})
    whole = stream(kafka_input(broker, topic, consumer_group=group), python("root = this + 1"), FAIL_AT_700)

    assert len(delivered(run_config(whole | {"on_error": {"dead_letter": aside}}))) == 999

    [letter] = read_all(broker, letters)
    assert (letter.key(), letter.value(), committed(broker, group, topic)) == (b"key 6", b"699", [1000])
    assert dict(letter.headers())["error_source"] == b"pipeline.processors.1"


def test_only_the_record_that_is_too_large_is_a_dead_letter_and_those_behind_it_keep_their_order(broker, run_config):
    topic, sink = broker.create_topic(), broker.create_topic()
    produce(broker, topic, ["1", "2" * 5000, "3", "4"])
    whole = stream(kafka_input(broker, topic), output=kafka_output(broker, sink, max_message_bytes="1KiB"))
    result = run_config(whole | {"on_error": {"dead_letter": {"stdout": {}}}})
    assert (result.returncode, result.stdout, values(broker, sink)) == (0, "2" * 5000 + "\n", [b"1", b"3", b"4"])


def test_rejections_in_several_parts_of_a_gathered_batch_are_delivered_before_they_are_committed(broker, run_config):
    topic, group = broker.create_topic(), unique("group")
    produce(broker, topic, map(str, range(12)))
    reader = {"batched": {"child": kafka_input(broker, topic, consumer_group=group), "policy": {"count": 12}}}
    output = python("tries[this] += 1\nassert this not in (1, 4, 8) or tries[this] > 1\nprint(this)", init=COUNT_TRIES)
    result = run_config(stream(reader, {"split": {"size": 3}}, output=output))
    assert (sorted(delivered(result)), committed(broker, group, topic)) == (list(range(12)), [12])


@pytest.mark.parametrize("shape", ["buffer", "batching", "fan_out"])
def test_each_key_ends_with_its_newest_record_although_some_are_replayed(broker, run_config, shape):
    topic, rejected = broker.create_topic(), set(random.Random(1).sample(range(3000), 30)) | {2980, 2990}
    produce(broker, topic, keyed(3000))
    script = f"tries[this] += 1\nassert this not in {rejected} or tries[this] > 2\nprint(this)"
    output = python(
        script, init=COUNT_TRIES, **({"batching": {"count": 700, "period": "20ms"}} if shape != "fan_out" else {})
    )
    output = {"broker": {"outputs": [output, {"drop": {}}]}} if shape == "fan_out" else output
    whole = stream(kafka_input(broker, topic), python("root = this"), output=output)

    written = delivered(run_config(whole | {"buffer": {"memory" if shape == "buffer" else "none": {}}}))

    assert set(written) == set(range(3000))
    assert sorted({n % 7: n for n in written}.values()) == list(range(2993, 3000))


@pytest.mark.parametrize("key", ["${! @kafka_key }", '${! meta("kafka_key") }', "id ${! @kafka_key }"])
def test_keys_that_new_rows_have_lost_fail_the_run_with_the_cure(broker, run_config, key):
    topic, sink, group = broker.create_topic(), broker.create_topic(), unique("group")
    produce(broker, topic, keyed(20))
    reader, writer = kafka_input(broker, topic, consumer_group=group), kafka_output(broker, sink, key=key)
    gathered = {"batched": {"child": reader, "policy": {"count": 20, "period": "1h"}}}

    result = run_config(stream(gathered, python("root = [n + 1 for n in this]", batch=True), output=writer))

    assert (result.returncode, values(broker, sink), committed(broker, group, topic)) == (1, [], [None])
    assert "the metadata `kafka_key` is gone" in last_lines(result)
    assert "Change the `messages` in place" in last_lines(result)


CURES = {
    "in place": "for m in messages: m.value += 1",
    "rows": "root = [Message(m.value + 1, {'kafka_key': m.metadata.get('kafka_key')}) for m in messages]",
    "same messages": "for m in messages: m.value += 1\nroot = messages",
}


@pytest.mark.parametrize("script", CURES.values(), ids=CURES)
def test_each_cure_keeps_the_keys(broker, run_config, script):
    topic, sink = broker.create_topic(), broker.create_topic()
    produce(broker, topic, [*keyed(20), "20"])
    writer = kafka_output(broker, sink, key="${! @kafka_key }")
    delivered(run_config(stream(kafka_input(broker, topic), python(script, batch=True), output=writer)))
    expected = [(f"key {n % 7}".encode(), n + 1) for n in range(20)] + [(None, 21)]
    assert [(record.key(), json.loads(record.value())) for record in read_all(broker, sink)] == expected
