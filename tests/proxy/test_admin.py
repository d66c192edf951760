import pytest

from rp_connect.proxy import kafkapixy_pb2 as pb
from tests.proxy.support import consumer, filled_topic, new_name, offsets_of, refusal
from tests.support import wait_until


def test_offsets_are_set_and_read(broker, proxy):
    reader = proxy.reader(filled_topic(broker, 30, partitions=3))
    reader.set_offset(partition=0, offset=4, metadata="BC", lag=99, sparse_acks="7-8")
    reader.set_offset(partition=1, offset=-2, metadata="a note")

    common = {"begin": 0, "end": 10, "count": 10}
    assert list(reader.offsets()) == [
        pb.PartitionOffset(partition=0, offset=4, lag=6, metadata="BC", sparse_acks="1-3", **common),
        pb.PartitionOffset(partition=1, offset=-2, lag=10, metadata="a note", **common),
        pb.PartitionOffset(partition=2, offset=-1, lag=0, **common),
    ]


def test_a_running_group_is_moved(broker, start_proxy):
    reader = start_proxy("--start-offset=latest").reader(filled_topic(broker, 5))
    reader.set_offset(offset=-2)
    assert offsets_of(reader.take(5, auto_ack=True)) == [0, 1, 2, 3, 4]
    reader.set_offset(offset=2, metadata="by-hand")
    assert offsets_of(reader.take(3)) == [2, 3, 4]


def test_a_group_with_other_members_is_not_moved(broker, start_proxy):
    reader = start_proxy().reader(filled_topic(broker, 5))
    reader.take()
    code, text = refusal(start_proxy().reader(reader.topic, reader.group).set_offset, offset=3)
    assert code == "INTERNAL"
    assert "members outside this proxy" in text


def test_unknown_names_are_not_found(broker, proxy):
    topic, unknown = broker.create_topic(), proxy.reader("never-created")
    refusals = [
        refusal(unknown.offsets),
        refusal(unknown.set_offset, offset=0),
        refusal(proxy.reader(topic).set_offset, partition=1),
        refusal(proxy.stub.GetTopicMetadata, pb.GetTopicMetadataRq(topic="never-created")),
        refusal(proxy.stub.GetTopicMetadata, pb.GetTopicMetadataRq()),
        refusal(proxy.stub.ListConsumers, pb.ListConsumersRq(topic=topic, group=new_name())),
    ]
    assert [code for code, _ in refusals] == ["NOT_FOUND"] * 6


def test_topics_are_described(broker, proxy):
    topic = broker.create_topic(2, config={"retention.ms": "86400000"})
    admin = broker.admin()
    [node] = admin.list_topics(timeout=60).brokers
    partitions = [{"partition": number, "leader": node, "replicas": [node], "isr": [node]} for number in (0, 1)]

    for detailed in (False, True):
        expected = pb.GetTopicMetadataRs(
            version=1, config={"retention.ms": "86400000"}, partitions=partitions if detailed else []
        )
        assert proxy.stub.GetTopicMetadata(pb.GetTopicMetadataRq(topic=topic, with_partitions=detailed)) == expected
        assert proxy.stub.ListTopics(pb.ListTopicRq(with_partitions=detailed)).topics[topic] == expected


def check_listing(broker, proxy, protocol):
    ours = proxy.reader(filled_topic(broker, 2, partitions=2))
    ours.take()
    proxy.reader(filled_topic(broker, 1)).take()
    their_group = new_name()
    theirs = consumer(broker, ours.topic, their_group, **{"group.protocol": protocol})
    wait_until(lambda: theirs.poll(0.1) is not None)

    groups = proxy.stub.ListConsumers(pb.ListConsumersRq(topic=ours.topic)).groups
    theirs.close()
    held = {name: [member.partitions for member in group.consumers.values()] for name, group in groups.items()}
    assert held == {ours.group: [[0, 1]], their_group: [[0, 1]]}


def test_every_group_on_a_topic_is_listed(broker, proxy):
    check_listing(broker, proxy, "classic")


@pytest.mark.full
def test_groups_on_the_newer_protocol_are_listed(apache_kafka, launch):
    """dev-broker describes such groups without their topics' names."""
    check_listing(apache_kafka, launch("--brokers", apache_kafka.address, "--start-offset=earliest"), "consumer")
