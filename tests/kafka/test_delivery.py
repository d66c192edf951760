"""No record is lost, each key stays in order, and a clean stop repeats none."""

import signal
from collections import defaultdict

import pytest

from tests.kafka.clients import (
    committed,
    kafka_input,
    kafka_output,
    lines,
    log,
    produce,
    read_all,
    size,
    stream,
    unique,
    values,
)
from tests.support import wait_until

KEYS = 50


def numbered(start, stop):
    return ({"key": f"key-{n % KEYS}", "value": str(n)} for n in range(start, stop))


def delivered(broker, topic):
    """Each key's numbers as they arrived."""
    by_key = defaultdict(list)
    for record in read_all(broker, topic):
        by_key[record.key()].append(int(record.value()))
    return dict(by_key)


def in_order(count):
    return {f"key-{key}".encode(): list(range(key, count, KEYS)) for key in range(KEYS)}


def without_repeats(by_key):
    return {key: list(dict.fromkeys(numbers)) for key, numbers in by_key.items()}


def pause(most, least=0):
    """Holds each batch for a random number of milliseconds, so that batches overtake each other if they can."""
    milliseconds = f"if batch_index() == 0 {{ random_int(min: {least}, max: {most}) }} else {{ 0 }}"
    return {"sleep": {"duration": f"${{! {milliseconds} }}ms"}}


class Group:
    """Copies of one config that relay a topic of six partitions to another, slowly enough to be stopped half-way."""

    def __init__(self, broker, start_config, **fields):
        self.broker, self.name = broker, unique("group")
        self.source, self.sink = broker.create_topic(6), broker.create_topic(6)
        reader = kafka_input(broker, self.source, consumer_group=self.name, stop_at_end=False, **fields)
        slow = {"sleep": {"duration": "${! if batch_index() == 0 { batch_size() * 600 } else { 0 } }us"}}
        config = stream(reader, slow, output=kafka_output(broker, self.sink), threads=2)
        self.start = lambda: start_config(config)
        self.sent = 0

    def join(self):
        process = self.start()
        wait_until(lambda: "assigned partitions" in log(process))
        return process

    def send(self, count):
        """Produce, and return once the relaying is under way."""
        before = size(self.broker, self.sink)
        produce(self.broker, self.source, numbered(self.sent, self.sent + count))
        self.sent += count
        wait_until(lambda: size(self.broker, self.sink) > before)

    def is_done(self):
        return sum(offset or 0 for offset in committed(self.broker, self.name, self.source)) == self.sent


@pytest.mark.parametrize("partitions", [1, 3])
def test_order_holds_with_many_threads(broker, run_config, partitions):
    source, sink = broker.create_topic(partitions), broker.create_topic(2)
    produce(broker, source, numbered(0, 10_000))
    lines(run_config(stream(kafka_input(broker, source), pause(30), output=kafka_output(broker, sink), threads=8)))
    assert delivered(broker, sink) == in_order(10_000)


def test_unordered_processing_overtakes_but_loses_nothing(broker, run_config):
    source, sink, group = broker.create_topic(), broker.create_topic(), unique("group")
    produce(broker, source, numbered(0, 10_000))
    unordered = {"enabled": True, "checkpoint_limit": 4000}
    reader = kafka_input(broker, source, consumer_group=group, unordered_processing=unordered)
    lines(run_config(stream(reader, pause(100), output=kafka_output(broker, sink), threads=8)))
    numbers = [int(value) for value in values(broker, sink)]
    assert numbers != sorted(numbers) == list(range(10_000))
    assert committed(broker, group, source) == [10_000]


def test_only_the_rejected_message_is_replayed_and_as_it_came(broker, run_config):
    topic = broker.create_topic()
    produce(broker, topic, map(str, range(5)))
    fails_twice = 'meta fail = content() == "2" && counter() < 3\nroot = content().string() + "!"'
    cases = [{"check": "@fail", "output": {"reject": "not yet"}}, {"output": {"stdout": {}}}]
    seen = lines(
        run_config(stream(kafka_input(broker, topic), {"mapping": fails_twice}, output={"switch": {"cases": cases}}))
    )
    assert sorted(seen) == ["0!", "1!", "2!", "3!", "4!"]


def test_a_key_ends_on_its_newest_record_when_an_older_one_is_replayed(broker, run_config):
    source, sink, group = broker.create_topic(), broker.create_topic(), unique("group")
    produce(broker, source, ["alone", "in", "the", "first", "batches"])
    produce(broker, source, [{"key": value[0], "value": value} for value in ["a1", "b1", "a2", "b2", "a3"]])
    fails_twice = {"mutation": 'meta x = if content() == "a1" && counter() < 3 { throw("not yet") }'}
    output = {"reject_errored": kafka_output(broker, sink)}
    lines(run_config(stream(kafka_input(broker, source, consumer_group=group), fails_twice, output=output)))
    assert values(broker, sink)[5:] == b"b1 a2 b2 a3 a1 a3".split()
    assert committed(broker, group, source) == [10]


ARCHIVE = {"archive": {"format": "lines"}}
GATHER = {"mapping": "root = if batch_index() == 0 { json().from_all() } else { deleted() }"}
SCATTER = {"unarchive": {"format": "json_array"}}


@pytest.mark.parametrize(
    "merge",
    [
        [{"group_by_value": {"value": "${! @kafka_key }"}}, ARCHIVE],
        [{"split": {"size": 3}}, ARCHIVE],
        [GATHER, SCATTER],
        [{"split": {"size": 2}}, GATHER, SCATTER],
        [{"switch": [{"check": "this < 2", "processors": [GATHER]}, {"processors": [GATHER]}]}, SCATTER],
    ],
    ids=["groups", "slices", "from_all", "from_all in slices", "from_all in cases"],
)
def test_a_rejected_merge_replays_every_record_in_it(dev_broker, run_config, merge):
    topic = dev_broker.create_topic()
    produce(dev_broker, topic, [{"key": str(n % 2), "value": str(n)} for n in range(6)])
    fails_once = {"mutation": 'meta x = if content().contains("2") && counter() == 1 { throw("not yet") }'}
    config = stream(kafka_input(dev_broker, topic), *merge, fails_once, output={"reject_errored": {"stdout": {}}})
    assert set(lines(run_config(config))) == set("012345")


def test_a_rejected_part_of_a_record_replays_no_other_record(dev_broker, run_config):
    topic = dev_broker.create_topic()
    produce(dev_broker, topic, ["[1, 2]", "[3, 4]", "[5, 6]"])
    fails_once = {"mutation": 'meta x = if this == 4 && counter() == 1 { throw("not yet") }'}
    config = stream(kafka_input(dev_broker, topic), SCATTER, fails_once, output={"reject_errored": {"stdout": {}}})
    assert sorted(lines(run_config(config))) == list("1233456")


def test_a_halted_partition_is_committed_up_to_the_record_at_fault(dev_broker, start_config):
    source, sink, group = dev_broker.create_topic(), dev_broker.create_topic(), unique("group")
    produce(dev_broker, source, ["1", "2", "x" * 990, "4"])  # The third is too large only with its framing.
    reader = kafka_input(dev_broker, source, consumer_group=group, commit_period="1h")
    process = start_config(stream(reader, output=kafka_output(dev_broker, sink, max_message_bytes="1KB")))
    wait_until(lambda: "halted at offset 2" in log(process))
    process.stop()
    assert (values(dev_broker, sink), committed(dev_broker, group, source)) == ([b"1", b"2"], [2])


def test_many_halted_partitions_do_not_hold_up_another(broker, start_config):
    halted = 40
    topic = broker.create_topic(halted + 1)
    produce(broker, topic, ({"value": b"x" * 100_000, "partition": n // 30} for n in range(halted * 30)))
    cases = [{"check": f"@kafka_partition < {halted}", "output": {"reject": "no"}}, {"output": {"stdout": {}}}]
    process = start_config(stream(kafka_input(broker, topic, stop_at_end=False), output={"switch": {"cases": cases}}))
    wait_until(lambda: all(f"{topic}:{n} is halted" in log(process) for n in range(halted)), 30)
    for value in ("first", "second", "third"):
        produce(broker, topic, [{"value": value, "partition": halted}])
        wait_until(lambda value=value: f"{value}\n" in process.output(), 30)


def test_a_batch_that_outlasts_the_stop_is_read_again(dev_broker, start_config, run_config):
    source, sink, group = dev_broker.create_topic(), dev_broker.create_topic(), unique("group")
    produce(dev_broker, source, numbered(0, 1000))
    slow = {"python": {"script": 'import time\nprint("working")\ntime.sleep(600)\nroot = -this'}}
    reader, output = kafka_input(dev_broker, source, consumer_group=group), kafka_output(dev_broker, sink)
    process = start_config(stream(reader, slow, output=output, shutdown_timeout="2s"))
    wait_until(lambda: "working" in log(process))
    assert process.stop() == 1
    lines(run_config(stream(reader, {"python": {"script": "root = -this"}}, output=output)))
    assert [int(value) for value in values(dev_broker, sink)] == [-n for n in range(1000)]


@pytest.mark.parametrize("wrapper", ["none", "switch", "fallback", "drop_on"])
def test_later_records_wait_for_an_unwritable_one_unless_it_is_set_aside(broker, run_config, wrapper):
    source, sink = broker.create_topic(), broker.create_topic()
    produce(broker, source, ["1", "2", "3"])
    too_large_twice = {"mapping": 'root = if content() == "2" && counter() < 3 { "x".repeat(2000) }'}
    plain = kafka_output(broker, sink, max_message_bytes="1KB")
    output, expected = {
        "none": (plain, b"1 2 3"),
        "switch": ({"switch": {"cases": [{"output": plain}, {"output": {"drop": {}}}]}}, b"1 2 3"),
        "fallback": ({"fallback": [plain, {"drop": {}}]}, b"1 3"),
        "drop_on": ({"drop_on": {"error": True, "output": plain}}, b"1 3"),
    }[wrapper]
    lines(run_config(stream(kafka_input(broker, source), too_large_twice, output=output)))
    assert values(broker, sink) == expected.split()


def test_joining_and_stopping_cleanly_repeat_nothing(broker, start_config):
    group = Group(broker, start_config, commit_period="1h")
    first = group.join()
    group.send(12_000)
    second = group.join()
    group.send(6000)
    assert first.stop() == 0
    wait_until(lambda: size(broker, group.sink) >= group.sent)
    assert second.stop(signal.SIGINT) == 0
    assert group.is_done()
    assert delivered(broker, group.sink) == in_order(group.sent)


def test_a_stop_that_runs_out_of_time_commits_just_what_was_delivered(broker, start_config):
    source, sink, group = broker.create_topic(), broker.create_topic(), unique("group")
    produce(broker, source, numbered(0, 2000))
    stuck = {"python": {"script": 'import time\nif this == 600:\n    print("stuck", flush=True)\n    time.sleep(600)'}}
    reader = kafka_input(broker, source, consumer_group=group, commit_period="1h")
    process = start_config(stream(reader, stuck, output=kafka_output(broker, sink), shutdown_timeout="3s"))
    wait_until(lambda: "stuck" in log(process))
    assert process.stop() == 1
    assert committed(broker, group, source) == [size(broker, sink)] != [2000]


def test_a_killed_copy_loses_nothing(broker, start_config):
    group = Group(broker, start_config, commit_period="500ms", session_timeout="2s")
    victim, _ = group.join(), group.join()
    group.send(15_000)
    victim.kill()
    assert not group.is_done()
    wait_until(group.is_done)
    assert without_repeats(delivered(broker, group.sink)) == in_order(group.sent)


@pytest.mark.full
@pytest.mark.timeout(600)
@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_killed_copy_and_a_restarted_broker_lose_nothing(apache_kafka, start_config, how):
    group = Group(apache_kafka, start_config, commit_period="500ms", session_timeout="6s")
    victim, survivor = group.join(), group.join()
    group.send(18_000)
    victim.kill()
    assert not group.is_done()
    getattr(apache_kafka, how)()
    apache_kafka.start()
    produce(apache_kafka, group.source, numbered(group.sent, group.sent + 3000))
    group.sent += 3000
    wait_until(group.is_done, 300)
    assert survivor.stop() == 0
    assert without_repeats(delivered(apache_kafka, group.sink)) == in_order(group.sent)


def test_copies_that_stop_at_the_end_leave_nothing_unread(broker, start_config):
    source, sink = broker.create_topic(4), broker.create_topic(4)
    produce(broker, source, numbered(0, 30_000))
    config = stream(kafka_input(broker, source), pause(200), output=kafka_output(broker, sink), threads=2)
    assert [process.wait(120) for process in [start_config(config) for _ in range(3)]] == [0, 0, 0]
    assert delivered(broker, sink) == in_order(30_000)


def test_topics_that_are_deleted_and_made_again_are_followed(broker, start_config):
    source, sink = broker.create_topic(), broker.create_topic()
    start_config(stream(kafka_input(broker, source, stop_at_end=False), output=kafka_output(broker, sink)))
    for value in (b"before", b"after"):
        produce(broker, source, [value])
        wait_until(lambda value=value: values(broker, sink) == [value], 120)
        admin = broker.admin()
        for topic, deletion in admin.delete_topics([source, sink]).items():
            deletion.result(60)
            broker.create_topic(name=topic)
