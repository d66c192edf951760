import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rp_connect.kafka import EasyAvroConsumer, EasyConsumer
from tests.kafka import clients
from tests.kafka_classes import peers

RECORDS = [(None, b"%d" % n) for n in range(3000)]


@pytest.fixture
def topic(broker):
    name = broker.create_topic()
    peers.write(broker, name, RECORDS)
    return name


@pytest.fixture
def group():
    return clients.unique("group")


def test_null_empty_binary_and_text_stay_apart(broker):
    topic = broker.create_topic()
    forms = [None, b"", b"\xff\x00", b"null", '{"é": 1}'.encode()]
    records = [(key, value) for key in forms for value in forms]
    peers.write(broker, topic, records)
    assert peers.drain(peers.easy_consumer(broker, topic)) == records


def test_lists_are_full_although_the_first_fetches_are_small(dev_broker, group, monkeypatch):
    monkeypatch.setattr("rp_connect.kafka._consumer._TICK", 2)  # So that a busy machine cuts no list short.
    topic, lists = dev_broker.create_topic(), []
    peers.write(dev_broker, topic, [(None, b"v")] * 300)
    consumer = EasyConsumer(dev_broker.address, group, [topic])
    consumer.start(lists.append, loop=False, num_messages=100, receive_messages_in_callback=True)
    assert list(map(len, lists)) == [100, 100, 100]
    assert peers.drain(consumer) == []


def test_every_partition_of_every_topic_is_read_in_order(broker, group):
    topics = [broker.create_topic(3), broker.create_topic(2)]
    for name in topics:
        peers.write(broker, name, [(b"%d" % (n % 11), b"v") for n in range(4000)])
    lists = []
    consumer = EasyConsumer(broker.address, group, topics, topic_config={"auto.offset.reset": "smallest"})
    consumer.start(lists.append, loop=False, num_messages=64, receive_messages_in_callback=True)
    assert max(map(len, lists)) == 64
    offsets = {}
    for record in (record for records in lists for record in records):
        offsets.setdefault((record.topic(), record.partition()), []).append(record.offset())
    assert all(seen == list(range(len(seen))) for seen in offsets.values())
    assert sum(map(len, offsets.values())) == 8000
    assert peers.drain(consumer) == []


def test_a_topic_that_starts_with_a_caret_is_a_pattern(dev_broker, group):
    for name in ("-a", "-b", ".c", "xc", ".cc"):
        peers.write(dev_broker, dev_broker.create_topic(name=group + name), [(None, name.encode())])
    consumer = EasyConsumer(f"PLAINTEXT://{dev_broker.address}", group, [f"^{group}-", f"{group}.c"], offset="earliest")
    assert sorted(value for _, value in peers.drain(consumer)) == [b"-a", b"-b", b".c"]


@pytest.mark.parametrize("time_type", ["CreateTime", "LogAppendTime"])
def test_a_record_answers_as_confluent_kafkas_does(broker, time_type):
    topic = broker.create_topic(config={"message.timestamp.type": time_type})
    hops = [("hop", value) for value in (b"z", None, b"\xff", b"", b"z")]
    headers = [("a", b"\xff"), ("b", b"text"), ("c", None), *hops]
    peers.write(broker, topic, [(b"k", b"v")], headers=headers, timestamp=1234)
    peers.write(broker, topic, [(None, None)])
    ours = []
    peers.easy_consumer(broker, topic).start(ours.extend, loop=False, receive_messages_in_callback=True)
    for method in ("key", "value", "topic", "partition", "offset", "timestamp", "headers", "error"):
        assert [getattr(r, method)() for r in ours] == [getattr(m, method)() for m in clients.read_all(broker, topic)]


def test_each_run_resumes_exactly_where_the_last_ended(broker, topic, group):
    """A record whose callback raised comes again, and one whose callback called `stop` does not."""
    rng = random.Random(7)
    endings = {n: rng.choice(["raise", "stop"]) for n in [0, 499, 500, *rng.sample(range(3000), 3)]}
    consumer, done = peers.easy_consumer(broker, topic, group), []

    def receive(key, value):
        ending = endings.pop(int(value), None)
        if ending == "raise":
            raise KeyError(value)
        if ending == "stop":
            consumer.stop()
        done.append((key, value))

    while endings:
        try:
            consumer.start(receive, loop=False)
        except KeyError as error:
            assert int(error.args[0]) == len(done)
    assert done + peers.drain(consumer) == RECORDS


def test_on_error_takes_a_failure_and_it_is_committed(broker, topic, group):
    taken = []
    peers.easy_consumer(broker, topic, group).start(
        lambda _, value: 1 / (int(value) - 7),
        loop=False,
        on_error=lambda error, record: taken.append((type(error), record.offset(), record.value())),
    )
    assert taken == [(ZeroDivisionError, 7, b"7")]
    assert clients.committed(broker, group, topic) == [3000]


def test_iteration_commits_a_record_when_the_next_is_asked_for(broker, topic, group):
    consumer = peers.easy_consumer(broker, topic, group)
    for _, value in consumer:
        if value == b"10":
            break
    assert clients.committed(broker, group, topic) == [10]
    for _, value in consumer:
        if value == b"20":
            consumer.stop()
    assert clients.committed(broker, group, topic) == [21]


def test_the_default_is_latest_and_a_first_record_that_fails_comes_again(broker, topic, group, wait_until):
    consumer, admin = EasyConsumer([broker.address], group, kafka_topic=topic), broker.admin()
    with ThreadPoolExecutor() as pool, consumer:
        running = pool.submit(consumer.start, lambda key, value: 1 / 0)
        wait_until(lambda: group in {each.group_id for each in admin.list_consumer_groups().result().valid})
        wait_until(lambda: clients.committed(broker, group, topic) == [3000])
        peers.write(broker, topic, [(b"new", b"")])
        assert isinstance(running.exception(60), ZeroDivisionError)
    assert peers.drain(consumer) == [(b"new", b"")]


def test_another_thread_stops_an_idle_consumer(broker, topic):
    consumer = EasyConsumer([broker.address], clients.unique("group"), kafka_topic=topic)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(consumer.start)
        consumer.stop()
        assert running.result(60) is None


def test_commits_can_be_turned_off(broker, topic, group):
    consumer = peers.easy_consumer(broker, topic, group, kafka_conf={"enable.auto.commit": False})
    assert peers.drain(consumer) == peers.drain(consumer) == RECORDS


@pytest.mark.parametrize("argument", ["kafka_conf", "topic_config"])
def test_the_legacy_auto_commit_enable_has_no_effect_as_in_librdkafka(dev_broker, group, argument):
    topic = dev_broker.create_topic()
    peers.write(dev_broker, topic, RECORDS[:2])
    peers.drain(peers.easy_consumer(dev_broker, topic, group, **{argument: {"auto.commit.enable": False}}))
    assert clients.committed(dev_broker, group, topic) == [2]


@pytest.mark.parametrize(
    ("options", "count"), [({}, 2), ({"offset": "latest"}, 0), ({"kafka_conf": {"auto.offset.reset": "end"}}, 0)]
)
def test_reading_to_the_end_starts_at_the_earliest_unless_told(dev_broker, group, options, count):
    topic = dev_broker.create_topic()
    peers.write(dev_broker, topic, RECORDS[:2])
    assert peers.drain(EasyConsumer(dev_broker.address, group, topic, **options)) == RECORDS[:count]


@pytest.mark.parametrize(
    ("offset", "warning"), [(20, "offset 20 is past the log's end, 10"), (1, "3 records were lost")]
)
def test_a_commit_outside_the_log_is_reset_with_a_warning(dev_broker, group, caplog, offset, warning):
    topic = dev_broker.create_topic()
    peers.write(dev_broker, topic, RECORDS[:10])
    dev_broker.delete_records(topic, 4)
    clients.commit(dev_broker, group, topic, offset)
    assert peers.drain(EasyConsumer(dev_broker.address, group, topic)) == RECORDS[4:10]
    assert warning in caplog.text


KILLED = """
import sys, time
from rp_connect.kafka import EasyConsumer

def receive(key, value):
    if value == b"5":
        print("stuck", flush=True)
    time.sleep(600 if value == b"5" else 0.15)

EasyConsumer(sys.argv[1], sys.argv[2], sys.argv[3], offset="earliest").start(receive)
"""


def test_a_killed_consumer_gets_the_record_in_hand_again(broker, topic, group):
    with subprocess.Popen([sys.executable, "-c", KILLED, broker.address, group, topic], stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"stuck\n"
        run.kill()
    assert peers.drain(peers.easy_consumer(broker, topic, group)) == RECORDS[5:]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: EasyConsumer("b:1", "g"), "no topic"),
        (lambda: EasyConsumer("b:1", "", "t"), "consumer_group is empty"),
        (lambda: EasyConsumer("b:1", "g", "t", offset="oldest"), "offset: expected one of earliest"),
        (lambda: EasyConsumer("b:1", "g", "t", kafka_conf={"sasl.kerberos.keytab": "k"}), "sasl.kerberos.keytab"),
        (lambda: EasyAvroConsumer("b:1", "g", "t"), "schema_registry_url"),
        (lambda: EasyConsumer("b:1", "g", "t").start(num_messages=0), "num_messages"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_an_async_callback_is_refused_rather_than_skipped():
    async def receive(key, value): ...

    with pytest.raises(TypeError, match="plain functions"):
        EasyConsumer("b:1", "g", "t").start(receive)


def test_reading_a_missing_topic_to_its_end_does_not_wait_out_the_connection_time(broker):
    topic = clients.unique("missing")
    with pytest.raises(ConnectionError, match=f"could not connect: there is no topic {topic}"):
        EasyConsumer(broker.address, clients.unique("group"), topic).start(loop=False)
