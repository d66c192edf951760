from concurrent.futures import ThreadPoolExecutor, as_completed

import psutil
import pytest
from confluent_kafka import TopicPartition

from rp_connect.proxy import kafkapixy_pb2 as pb
from tests.proxy.support import fill, filled_topic, new_name, offsets_of, producer, refusal
from tests.support import wait_until


def test_keys_values_and_headers_arrive(broker, proxy):
    topic = broker.create_topic()
    writer = producer(broker)
    writer.produce(topic, b"\x00", b"\xff", headers=[("a", b"1"), ("a", b"\xfe")])
    writer.produce(topic, b"", None)
    writer.produce(topic, None, b"")
    writer.flush(60)

    headers = [{"key": "a", "value": b"1"}, {"key": "a", "value": b"\xfe"}]
    assert proxy.reader(topic).take(3) == [
        pb.ConsRs(offset=0, key_value=b"\xff", message=b"\x00", headers=headers),
        pb.ConsRs(offset=1, key_undefined=True),
        pb.ConsRs(offset=2),
    ]


def test_a_new_group_starts_at_the_newest_offset_of_its_first_call(broker, start_proxy):
    topic = filled_topic(broker, 5)
    flags = ("--start-offset=latest", "--long-poll-timeout=1ms")
    first = start_proxy(*flags)
    reader = first.reader(topic)
    assert reader.poll() is None
    fill(broker, topic, 1)
    assert offsets_of(reader.take()) == [5]

    # Nothing was acknowledged, yet the start is kept.
    first.process.stop()
    fill(broker, topic, 1)
    assert offsets_of(start_proxy(*flags).reader(topic, reader.group).take(2)) == [5, 6]


def test_a_topic_created_after_the_first_call_is_read_whole(broker, start_proxy):
    reader = start_proxy("--start-offset=latest").reader(new_name())
    assert reader.poll() is None
    fill(broker, broker.create_topic(name=reader.topic), 2)
    assert offsets_of(reader.take(2)) == [0, 1]


def test_the_three_ways_to_acknowledge(broker, proxy):
    reader = proxy.reader(filled_topic(broker, 4))
    assert offsets_of(reader.take(no_ack=True, auto_ack=True, ack_offset=-1)) == [0]
    assert offsets_of(reader.take(auto_ack=True, ack_offset=0)) == [1]
    reader.await_commit(0, "1-2")

    reader.ack(3)  # Not yet pending.
    reader.ack(0, partition=9)
    assert offsets_of(reader.take(2, ack_offset=0)) == [2, 3]
    reader.await_commit(2)

    assert reader.poll(ack_offset=2) is None
    reader.await_commit(3)


def test_bad_requests_are_invalid(broker, proxy):
    reader = proxy.reader(broker.create_topic())
    refusals = [
        refusal(reader.poll, ack_offset=-1),
        refusal(reader.poll, ack_partition=-1),
        refusal(reader.ack, -1),
        refusal(reader.ack, 0, partition=-1),
        refusal(proxy.reader("").poll),
        refusal(proxy.stub.ConsumeNAck, pb.ConsNAckRq(topic=reader.topic, no_ack=True)),
    ]
    assert {code for code, _ in refusals} == {"INVALID_ARGUMENT"}


def test_sparse_acks_are_committed_and_outlive_a_restart(broker, start_proxy):
    first = start_proxy()
    reader = first.reader(filled_topic(broker, 50))
    reader.take(45)
    for offset in [5, 0, 3, 2, *range(44, 5, -1)]:
        reader.ack(offset)
    assert reader.await_commit(1, "1-3,4-44").metadata == "BCBoB"
    first.process.stop()

    reader = start_proxy().reader(reader.topic, reader.group)
    assert offsets_of(reader.take(4, auto_ack=True)) == [1, 4, 45, 46]
    assert reader.await_commit(47).metadata == ""


@pytest.mark.parametrize(("stored", "offered"), [("CCCB", [1, 2, 5, 6, 8]), ("2:CCCB", [1, 2, 3, 4, 5])])
def test_only_a_stored_value_in_the_known_form_skips_messages(broker, proxy, stored, offered):
    reader = proxy.reader(filled_topic(broker, 10))
    reader.set_offset(offset=1, metadata=stored)
    assert offsets_of(reader.take(5)) == offered


def test_an_unacknowledged_message_comes_again_and_again(broker, start_proxy):
    reader = start_proxy("--ack-timeout=1s", "--long-poll-timeout=30s").reader(filled_topic(broker, 3))
    seen = []
    while seen.count(0) < 3:
        seen.append(reader.poll().offset)
        if seen[-1] != 0:
            reader.ack(seen[-1])
    assert sorted(seen) == [0, 0, 0, 1, 2]
    reader.ack(0)
    reader.await_commit(3)


def test_a_partition_stops_at_300_pending_while_others_flow(broker, proxy):
    topic = broker.create_topic(2)
    fill(broker, topic, 1500, padding=4000)  # Several fetches, so that the partition is paused and resumed.
    reader = proxy.reader(topic)
    assert offsets_of(reader.take(300)) == list(range(300))
    assert reader.poll() is None

    proxy.stub.Produce(pb.ProdRq(topic=topic, key_value=b"b"))
    assert reader.take()[0].partition == 1

    reader.ack(150)
    assert offsets_of(reader.take(1200, auto_ack=True)) == list(range(300, 1500))


def test_too_many_waiting_calls_are_refused(broker, start_proxy):
    proxy = start_proxy("--max-waiting=2", "--long-poll-timeout=1m")
    reader = proxy.reader(broker.create_topic())
    with ThreadPoolExecutor(3) as pool:
        calls = as_completed([pool.submit(refusal, reader.poll) for _ in range(3)])
        assert next(calls).result()[0] == "RESOURCE_EXHAUSTED"
        assert proxy.process.stop() == 0
        assert [call.result()[0] for call in calls] == ["UNAVAILABLE"] * 2


def test_an_idle_group_is_left_once_nothing_is_pending(broker, start_proxy):
    proxy = start_proxy("--idle-timeout=200ms")
    holding = proxy.reader(filled_topic(broker, 2))
    holding.take()
    finished = proxy.reader(holding.topic)
    finished.take(auto_ack=True)

    wait_until(lambda: finished.members() == [])
    assert holding.members() == [[0]]
    assert offsets_of(finished.take()) == [1]


def test_one_group_consumes_several_topics(broker, proxy):
    group = new_name()
    readers = [proxy.reader(filled_topic(broker, count), group) for count in (2, 3)]
    for _ in range(2):
        for reader in readers:
            reader.take(auto_ack=True)
    assert offsets_of(readers[1].take(auto_ack=True)) == [2]
    readers[0].await_commit(2)
    readers[1].await_commit(3)


def test_aborted_records_and_markers_are_passed_over(broker, proxy):
    reader = proxy.reader(broker.create_topic())
    writer = producer(broker, **{"transactional.id": new_name()})
    writer.init_transactions(60)
    for value in ("first", "aborted", "last"):
        writer.begin_transaction()
        writer.produce(reader.topic, value)
        writer.flush(60)
        (writer.abort_transaction if value == "aborted" else writer.commit_transaction)(60)

    assert [message.message for message in reader.take(2, auto_ack=True)] == [b"first", b"last"]
    assert reader.await_commit(6).lag == 0


@pytest.mark.parametrize("committed", [1, 1000])
def test_a_commit_outside_the_log_resumes_at_its_start(broker, start_proxy, committed):
    reader = start_proxy("--start-offset=latest").reader(filled_topic(broker, 6))
    reader.set_offset(offset=committed)
    admin = broker.admin()
    for deleted in admin.delete_records([TopicPartition(reader.topic, 0, 4)]).values():
        deleted.result(60)

    assert offsets_of(reader.take(2, auto_ack=True)) == [4, 5]
    reader.await_commit(6)


@pytest.mark.parametrize("broker", ["dev_broker"], indirect=True)
def test_records_that_were_compressed_well_take_little_memory(broker, proxy):
    topic, count = broker.create_topic(4), 1200
    writer = producer(broker, **{"compression.type": "zstd"})
    for number in range(count):
        writer.produce(topic, b"x" * 750_000, partition=number % 4)
    assert writer.flush(120) == 0

    reader, memory, peak, seen = proxy.reader(topic), psutil.Process(proxy.process.pid), 0, set()
    for _ in range(count // 4):
        (message,) = reader.take(auto_ack=True)
        seen.add((message.partition, message.offset))
        peak = max(peak, memory.memory_info().rss)
    assert len(seen) == count // 4
    assert peak < 500 << 20
