"""A proxy process with a plain grpcio client, and confluent-kafka as the other party."""

import uuid

import grpc
import pytest
from confluent_kafka import Consumer, Producer

from rp_connect.proxy import kafkapixy_pb2 as pb
from rp_connect.proxy.kafkapixy_pb2_grpc import KafkaPixyStub
from tests.support import wait_until

# Shorter than the defaults, so that tests wait less.
QUICK = ("--long-poll-timeout=300ms", "--commit-period=50ms", "--start-offset=earliest")


def new_name():
    return f"name-{uuid.uuid4().hex[:12]}"


def refusal(call, *args, **options):
    """Return the name of the status that a call fails with, and its text."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **options)
    return caught.value.code().name, caught.value.details()


class Proxy:
    def __init__(self, process):
        self.process = process
        wait_until(lambda: process.output() or process.poll() is not None, what="the proxy's address")
        assert process.output(), process.errors()
        self.address = process.output().split()[1]
        self.channel = grpc.insecure_channel(self.address, [("grpc.max_reconnect_backoff_ms", 200)])
        self.stub = KafkaPixyStub(self.channel)

    def reader(self, topic, group=None):
        return Reader(self.stub, topic, group or new_name())


class Reader:
    """The calls of one group on one topic."""

    def __init__(self, stub, topic, group):
        self.stub, self.topic, self.group = stub, topic, group

    def request(self, **fields):
        return pb.ConsNAckRq(topic=self.topic, group=self.group, **(fields or {"no_ack": True}))

    def poll(self, **fields):
        """Return the next message, or None if the long poll expires. By default it acknowledges nothing."""
        try:
            return self.stub.ConsumeNAck(self.request(**fields), timeout=60)
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.NOT_FOUND:
                raise

    def take(self, count=1, **fields):
        return [wait_until(lambda: self.poll(**fields), what="a message") for _ in range(count)]

    def ack(self, offset, partition=0):
        self.stub.Ack(pb.AckRq(topic=self.topic, group=self.group, partition=partition, offset=offset))

    def offsets(self):
        return self.stub.GetOffsets(pb.GetOffsetsRq(topic=self.topic, group=self.group)).offsets

    def set_offset(self, **fields):
        self.stub.SetOffsets(pb.SetOffsetsRq(topic=self.topic, group=self.group, offsets=[fields]))

    def await_commit(self, offset, sparse_acks=""):
        def committed():
            now = self.offsets()[0]
            return (now.offset, now.sparse_acks) == (offset, sparse_acks) and now

        return wait_until(committed, what=f"a commit of {offset} {sparse_acks}")

    def members(self):
        """Return the partitions of each member."""
        try:
            groups = self.stub.ListConsumers(pb.ListConsumersRq(topic=self.topic, group=self.group)).groups
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.NOT_FOUND:
                raise
            return []
        return sorted(list(member.partitions) for member in groups[self.group].consumers.values())


def offsets_of(messages):
    return [message.offset for message in messages]


def producer(broker, **config):
    return Producer({"bootstrap.servers": broker.address, "enable.idempotence": True, **config})


def fill(broker, topic, count, partitions=1, padding=0):
    """Write the numbers below `count`, dealt over the partitions."""
    writer = producer(broker)
    for number in range(count):
        writer.produce(topic, str(number).ljust(padding), partition=number % partitions)
    assert writer.flush(60) == 0


def filled_topic(broker, count, partitions=1, padding=0):
    topic = broker.create_topic(partitions)
    fill(broker, topic, count, partitions, padding)
    return topic


def consumer(broker, topic, group=None, **config):
    config = {"bootstrap.servers": broker.address, "group.id": group or new_name(), **config}
    reader = Consumer({"auto.offset.reset": "earliest", "fetch.wait.max.ms": 50, **config})
    reader.subscribe([topic])
    return reader


def read_directly(broker, topic, count):
    reader = consumer(broker, topic)
    records = reader.consume(count, timeout=60)
    reader.close()
    assert [record.error() for record in records] == [None] * count
    return records
