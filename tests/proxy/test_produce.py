import os

import grpc
import pytest

from rp_connect.proxy import kafkapixy_pb2 as pb
from tests.kafka_servers import DevBroker
from tests.proxy.support import QUICK, new_name, read_directly, refusal
from tests.support import free_port, freeze, thaw, wait_until


def sarama_partition(key, count):
    digest = 0x811C9DC5
    for byte in key:
        digest = (digest ^ byte) * 0x01000193 % 2**32
    return abs(digest - 2**32 if digest >= 2**31 else digest) % count


def test_keys_go_to_saramas_partition(broker, proxy):
    topic = broker.create_topic(7)
    keys = [b"", b"\xff\x00", *(b"key-%d" % number for number in range(40))]
    replies = {key: proxy.stub.Produce(pb.ProdRq(topic=topic, key_value=key, message=b"v")) for key in keys}

    stored = {record.key(): (record.partition(), record.offset()) for record in read_directly(broker, topic, len(keys))}
    assert stored == {key: (reply.partition, reply.offset) for key, reply in replies.items()}
    assert [stored[key][0] for key in keys] == [sarama_partition(key, 7) for key in keys]


def test_null_key_empty_value_and_headers_are_stored_as_sent(broker, proxy):
    topic = broker.create_topic()
    headers = [("a", b"\x00\xff"), ("a", b""), ("é", b"x")]
    fields = [{"key": key, "value": value} for key, value in headers]
    proxy.stub.Produce(pb.ProdRq(topic=topic, key_value=b"ignored", key_undefined=True, headers=fields))

    [record] = read_directly(broker, topic, 1)
    assert (record.key(), record.value(), record.headers()) == (None, b"", headers)


@pytest.mark.parametrize("topic", ["never-created", "", "no spaces"])
def test_unknown_topic_is_invalid(proxy, topic):
    code, text = refusal(proxy.stub.Produce, pb.ProdRq(topic=topic, message=b"v"))
    assert code == "INVALID_ARGUMENT"
    assert f'"{topic}"' in text


def test_topics_are_created_when_allowed(broker, start_proxy):
    topic = new_name()
    start_proxy("--allow-auto-topic-creation").stub.Produce(pb.ProdRq(topic=topic, message=b"v"))
    assert read_directly(broker, topic, 1)[0].value() == b"v"


def test_the_size_limit_is_the_topics_own(broker, proxy):
    plain, roomy = broker.create_topic(), broker.create_topic(config={"max.message.bytes": "8000000"})
    large = os.urandom(5_000_000)

    code, text = refusal(proxy.stub.Produce, pb.ProdRq(topic=plain, message=large))
    assert code == "INVALID_ARGUMENT"
    assert "too large" in text
    assert proxy.stub.Produce(pb.ProdRq(topic=plain, message=b"small")).offset == 0
    assert proxy.stub.Produce(pb.ProdRq(topic=roomy, message=large)).offset == 0


def test_async_records_are_all_written_in_order_by_shutdown(broker, proxy):
    topic = broker.create_topic(config={"max.message.bytes": "2000"})  # A batch of a few is already too large.
    values = [os.urandom(500) for _ in range(300)]
    for value in values:
        reply = proxy.stub.Produce(pb.ProdRq(topic=topic, message=value, async_mode=True))
        assert (reply.partition, reply.offset) == (-1, -1)

    assert proxy.process.stop() == 0
    assert [record.value() for record in read_directly(broker, topic, len(values))] == values


def test_records_are_all_written_after_the_topics_limit_is_lowered(broker, proxy):
    topic, values = broker.create_topic(), [os.urandom(500) for _ in range(300)]
    proxy.stub.Produce(pb.ProdRq(topic=topic, message=b"first"))
    broker.configure_topic(topic, "max.message.bytes", "1000")
    calls = [proxy.stub.Produce.future(pb.ProdRq(topic=topic, message=value)) for value in values]
    offsets = [call.result(60).offset for call in calls]
    stored = read_directly(broker, topic, max(offsets) + 1)
    assert [stored[offset].value() for offset in offsets] == values


def test_repeated_headers_travel_both_ways_in_order(dev_broker, launch):
    proxy, topic = launch("--brokers", dev_broker.address, *QUICK), dev_broker.create_topic()
    headers = [("hop", b"z"), ("a", b""), ("hop", b"\xff"), ("hop", b"z")]
    proxy.stub.Produce(pb.ProdRq(topic=topic, headers=[{"key": key, "value": value} for key, value in headers]))
    assert read_directly(dev_broker, topic, 1)[0].headers() == headers
    assert [(header.key, header.value) for header in proxy.reader(topic).take()[0].headers] == headers


def test_async_failures_are_logged_and_counted(proxy):
    for _ in range(3):
        proxy.stub.Produce(pb.ProdRq(topic="never-created", async_mode=True))
    wait_until(lambda: "async_failures=3" in proxy.process.errors())
    proxy.process.stop()
    assert "3 asynchronous records were not written" in proxy.process.errors()


def test_a_stalled_broker_fills_the_queue_and_loses_nothing(launch):
    with DevBroker() as broker:
        topic = broker.create_topic()
        proxy = launch("--brokers", broker.address)
        request = pb.ProdRq(topic=topic, message=bytes(900_000), async_mode=True)
        proxy.stub.Produce(pb.ProdRq(topic=topic))
        accepted = 0
        freeze(broker.process)
        try:
            assert refusal(proxy.stub.Produce, pb.ProdRq(topic=topic), timeout=0.2)[0] == "DEADLINE_EXCEEDED"
            with pytest.raises(grpc.RpcError) as caught:
                while accepted < 200:
                    proxy.stub.Produce(request)
                    accepted += 1
            assert caught.value.code().name == "RESOURCE_EXHAUSTED"

            proxy.process.terminate()
            wait_until(lambda: "Shutting down" in proxy.process.errors())
            assert refusal(proxy.stub.Produce, request)[0] == "UNAVAILABLE"
        finally:
            thaw(broker.process)

        assert proxy.process.wait(60) == 0
        assert launch("--brokers", broker.address).reader(topic).offsets()[0].end == 2 + accepted


def test_async_records_wait_for_a_broker_that_starts_late(launch, start_binary):
    port = free_port()
    proxy = launch("--brokers", f"127.0.0.1:{port}", "--start-offset=earliest")
    proxy.stub.Produce(pb.ProdRq(topic="late", message=b"early", async_mode=True))
    wait_until(lambda: "cannot connect to Kafka" in proxy.process.errors())
    assert refusal(proxy.reader("late").poll)[0] == "INTERNAL"

    broker = start_binary("dev-broker", "--port", port, "--registry-port=0", "--topic=late:1")
    wait_until(broker.output)
    assert proxy.reader("late").take()[0].message == b"early"
