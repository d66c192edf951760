"""No message is lost, and none whose acknowledgement was committed comes again."""

import contextlib
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from rp_connect.proxy import kafkapixy_pb2 as pb
from tests.kafka import clients
from tests.kafka_servers import ApacheKafka
from tests.proxy.support import QUICK, consumer, fill, filled_topic, offsets_of, refusal
from tests.support import wait_until

PARTITIONS = 4


@contextlib.contextmanager
def working(readers, seen, acks=None, hold=0):
    """Run a thread for each reader, which keeps up to `hold` messages and acknowledges them in random order.

    Each acknowledgement needs one of the semaphore `acks`, so that a test can say how far the work goes.
    """
    stop = threading.Event()

    def work(seed, reader):
        chance, held = random.Random(seed), []
        while not stop.is_set():
            try:
                if message := len(held) <= hold and reader.poll():
                    seen.append((message.partition, message.offset))
                    held.append(message)
                if held and (not message or len(held) > hold) and (acks is None or acks.acquire(timeout=0.05)):
                    done = held.pop(chance.randrange(len(held)))
                    reader.ack(done.offset, done.partition)
            except grpc.RpcError as error:
                assert error.code().name == "UNAVAILABLE"
                time.sleep(0.02)

    with ThreadPoolExecutor(len(readers)) as pool:
        threads = [pool.submit(work, seed, reader) for seed, reader in enumerate(readers)]
        try:
            yield
        finally:
            stop.set()
        for thread in threads:
            thread.result()


def committed(reader):
    """Return every (partition, offset) that Kafka holds as acknowledged."""
    done = set()
    for each in reader.offsets():
        spans = [map(int, pair.split("-")) for pair in each.sparse_acks.split(",") if pair]
        done |= {(each.partition, offset) for offset in range(each.offset)}
        done |= {(each.partition, each.offset + step) for start, end in spans for step in range(start, end)}
    return done


def everything(count):
    return {(number % PARTITIONS, number // PARTITIONS) for number in range(count)}


def test_eight_threads_and_a_proxy_that_is_killed(broker, start_proxy):
    count = 4000
    topic, observer = filled_topic(broker, count, PARTITIONS), start_proxy()
    position = observer.reader(topic)
    delivered = set()

    for last_life in (False, False, True):
        proxy, before, seen = start_proxy("--session-timeout=3s"), committed(position), []
        acks = None if last_life else threading.Semaphore(1200)
        with working([proxy.reader(topic, position.group)] * 8, seen, acks, hold=10):
            goal = count if last_life else len(before) + 400
            wait_until(lambda goal=goal: len(committed(position)) >= goal)
            proxy.process.stop(signal.SIGKILL)
        delivered.update(seen)

        assert not before & set(seen)
        assert committed(position) <= delivered
        assert any(each.sparse_acks for each in position.offsets()) != last_life

    assert delivered == everything(count)


def test_two_proxies_share_a_group(broker, start_proxy):
    topic = filled_topic(broker, 400, PARTITIONS)
    first, second = start_proxy(), start_proxy()
    one = first.reader(topic)
    other = second.reader(topic, one.group)
    seen_by_one, seen_by_other = [], []

    with working([one] * 2, seen_by_one), working([other] * 2, seen_by_other):
        wait_until(lambda: [len(partitions) for partitions in one.members()] == [2, 2])
        fill(broker, topic, 400, PARTITIONS)
        wait_until(lambda: len(committed(one)) == 800)
        shares = [{partition for partition, offset in seen if offset >= 100} for seen in (seen_by_one, seen_by_other)]
        assert sorted(map(sorted, shares)) == one.members()

        fill(broker, topic, 2000, PARTITIONS)
        assert first.process.stop() == 0
        wait_until(lambda: len(committed(other)) == 2800)

    assert sorted(seen_by_one + seen_by_other) == sorted(everything(2800))


@pytest.mark.parametrize("strategy", ["range", "roundrobin", "cooperative-sticky"])
def test_a_group_is_shared_with_another_kind_of_client(broker, proxy, strategy):
    reader = proxy.reader(filled_topic(broker, 2, partitions=2))
    reader.take(2, auto_ack=True)
    conf = {"partition.assignment.strategy": strategy, "heartbeat.interval.ms": 100}
    other = consumer(broker, reader.topic, reader.group, **conf)

    def is_shared():
        assert (reader.poll(), other.poll(0.1)) == (None, None)
        return reader.members() == [[0], [1]]

    wait_until(is_shared)
    fill(broker, reader.topic, 2, partitions=2)
    [ours], theirs = reader.take(), other.poll(60)
    other.close()
    assert {(ours.partition, ours.offset), (theirs.partition(), theirs.offset())} == {(0, 1), (1, 1)}


@pytest.mark.parametrize(
    ("offset", "warning"), [(20, "offset 20 is past the log's end, 10"), (1, "3 records were lost")]
)
def test_a_commit_outside_the_log_resumes_at_its_start_with_a_warning(broker, proxy, offset, warning):
    reader = proxy.reader(filled_topic(broker, 10))
    broker.delete_records(reader.topic, 4)
    reader.set_offset(offset=offset)
    assert offsets_of(reader.take(2)) == [4, 5]
    reader.await_commit(4)
    assert warning in proxy.process.errors()


def test_a_commit_past_an_empty_log_is_reset_before_the_log_grows(dev_broker, launch):
    reader = launch("--brokers", dev_broker.address, *QUICK).reader(dev_broker.create_topic())
    reader.set_offset(offset=20)
    assert reader.poll() is None
    reader.await_commit(0)


@pytest.mark.full
def test_commits_fit_a_small_offset_metadata_max_bytes(launch, run_config):
    with ApacheKafka(settings={"offset.metadata.max.bytes": 20}) as broker:
        proxy = launch("--brokers", broker.address, *QUICK, "--commit-period=1h")
        reader = proxy.reader(filled_topic(broker, 100))
        reader.take(100)
        for offset in [0, *range(2, 100, 2)]:
            reader.ack(offset)
        assert proxy.process.stop() == 0

        reader = launch("--brokers", broker.address, *QUICK).reader(reader.topic, reader.group)
        (stored,) = reader.offsets()
        assert stored.offset == 1
        assert stored.metadata in ["BB" * ranges for ranges in range(7, 11)]
        assert offsets_of(reader.take(7)) == [1, 3, 5, 7, 9, 11, 13]

        source = clients.kafka_input(broker, reader.topic)  # The input's commits must fit too.
        clients.lines(run_config(clients.stream(source)))
        assert clients.committed(broker, source["redpanda"]["consumer_group"], reader.topic) == [100]


def test_shutdown_takes_the_last_acknowledgement_and_commits_it(broker, start_proxy):
    proxy = start_proxy("--commit-period=1h")
    reader = proxy.reader(filled_topic(broker, 3))
    reader.take()
    proxy.process.terminate()
    wait_until(lambda: "Shutting down" in proxy.process.errors())

    wait_until(lambda: refusal(reader.offsets)[0] == "UNAVAILABLE")
    assert refusal(reader.poll, ack_offset=0) == ("UNAVAILABLE", "the proxy is shutting down")
    assert proxy.process.wait(60) == 0
    assert offsets_of(start_proxy().reader(reader.topic, reader.group).take(2)) == [1, 2]


@pytest.mark.full
def test_consuming_outlives_a_restart_of_kafka(apache_kafka, launch):
    topic = filled_topic(apache_kafka, 400, PARTITIONS)
    reader = launch("--brokers", apache_kafka.address, "--start-offset=earliest").reader(topic)
    held = reader.take(100)
    apache_kafka.restart()
    for message in held:
        reader.ack(message.offset, message.partition)

    seen = {(message.partition, message.offset) for message in held}
    fill(apache_kafka, topic, 400, PARTITIONS)

    def finished():
        with contextlib.suppress(grpc.RpcError):  # The broker's absence may be reported once.
            while message := reader.poll(auto_ack=True):
                seen.add((message.partition, message.offset))
            return len(committed(reader)) == 800

    wait_until(finished, timeout=120)
    assert seen == everything(800)


@pytest.mark.full
@pytest.mark.parametrize("broker", ["apache_kafka"], indirect=True)
def test_a_topic_that_is_made_again_is_written_and_read_from_its_start(broker, start_proxy):
    proxy, admin = start_proxy("--start-offset=latest"), broker.admin()
    reader, seen = proxy.reader(broker.create_topic()), []

    def has_seen(count):
        with contextlib.suppress(grpc.RpcError):  # The topic's absence is reported once.
            if message := reader.poll(auto_ack=True):
                seen.append((message.offset, message.message))
        return len(seen) == count

    assert reader.poll() is None
    for value in (b"old", b"older"):
        proxy.stub.Produce(pb.ProdRq(topic=reader.topic, message=value))
    wait_until(lambda: has_seen(2))
    reader.await_commit(2)

    admin.delete_topics([reader.topic])[reader.topic].result(60)
    wait_until(lambda: reader.topic not in admin.list_topics(timeout=60).topics)
    broker.create_topic(name=reader.topic)
    assert proxy.stub.Produce(pb.ProdRq(topic=reader.topic, message=b"new")).offset == 0
    wait_until(lambda: has_seen(3))
    assert seen == [(0, b"old"), (1, b"older"), (0, b"new")]
    reader.await_commit(1)
