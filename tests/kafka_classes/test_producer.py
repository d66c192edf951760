import multiprocessing
import random
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from rp_connect.kafka import EasyProducer, ProduceError
from tests.kafka import clients
from tests.kafka_classes import peers
from tests.kafka_servers import DevBroker
from tests.support import freeze, thaw


def numbered(numbers):
    return [(None, b"%d" % n) for n in numbers]


def test_null_empty_binary_and_text_stay_apart(broker):
    topic = broker.create_topic()
    forms = [None, b"", b"\xff\x00", b"null"]
    records = [(key, value) for key in forms for value in forms]
    with EasyProducer([broker.address], topic) as producer:
        producer.produce([*records, ("ké", "vé"), [bytearray(b"k"), memoryview(b"v")]])
    assert peers.read_pairs(broker, topic) == [*records, ("ké".encode(), "vé".encode()), (b"k", b"v")]


@pytest.mark.parametrize("partitioner", ["consistent_random", "murmur2_random"])
def test_keys_land_where_librdkafka_puts_them(broker, partitioner):
    ours, theirs = broker.create_topic(7), broker.create_topic(7)
    rng = random.Random(1)
    records = [(rng.randbytes(rng.randint(1, 20)), b"") for _ in range(300)]
    conf = {} if partitioner == "consistent_random" else {"partitioner": partitioner}
    with EasyProducer(broker.address, ours, kafka_conf=conf) as producer:
        producer.produce(records)
    peers.write(broker, theirs, records, conf)
    placed = [{m.key(): m.partition() for m in clients.read_all(broker, topic)} for topic in (ours, theirs)]
    assert placed[0] == placed[1]
    assert len(set(placed[0].values())) == 7


@pytest.mark.parametrize(("form", "batch"), [(list, None), (iter, None), (iter, 700)])
def test_order_holds(broker, form, batch):
    topic = broker.create_topic()
    with EasyProducer([broker.address], topic) as producer:
        producer.produce(form(numbered(range(10_000))), batch)
    assert peers.read_pairs(broker, topic) == numbered(range(10_000))


def test_records_leave_while_an_iterator_blocks(dev_broker, wait_until):
    topic = dev_broker.create_topic()
    seen = []

    def records():
        yield from numbered(range(3))
        wait_until(lambda: clients.size(dev_broker, topic) == 3)
        seen.extend(peers.read_pairs(dev_broker, topic))

    with EasyProducer([dev_broker.address], topic) as producer:
        producer.produce(records())
    assert seen == numbered(range(3))


def test_threads_share_a_producer(dev_broker):
    topic = dev_broker.create_topic()
    with EasyProducer([dev_broker.address], topic) as producer, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda record: producer.produce([record]), numbered(range(300))))
    assert sorted(int(value) for _, value in peers.read_pairs(dev_broker, topic)) == list(range(300))
    with pytest.raises(RuntimeError, match="closed"):
        producer.produce([])


def test_a_producer_outlives_a_fork_and_its_engine(dev_broker, wait_until):
    topic, before = dev_broker.create_topic(), set(psutil.Process().children())
    with EasyProducer([dev_broker.address], topic) as producer:
        (engine,) = set(psutil.Process().children()) - before
        forked = multiprocessing.get_context("fork").Process(target=producer.produce, args=[numbered([0])])
        forked.start()
        forked.join()
        producer.produce(numbered([1]), flush_timeout=-1)
        engine.kill()
        wait_until(lambda: producer._link.ended)
        producer.produce(numbered([2]))
    assert peers.read_pairs(dev_broker, topic) == numbered(range(3))


@pytest.mark.parametrize("topic", ["", "two words", '${! env("HOME") }'])
def test_a_topic_is_a_plain_name(topic):
    with pytest.raises(ValueError, match="a topic's name is"):
        EasyProducer(["127.0.0.1:1"], topic)


def test_a_refused_record_is_named(broker):
    topic = broker.create_topic()
    records = [(None, b"a"), (b"big", bytes(5000)), (None, b"c")]
    with (
        EasyProducer([broker.address], topic, kafka_conf={"message.max.bytes": 2000}) as producer,
        pytest.raises(ProduceError, match=f"topic {topic}: 1. Record 1: .*TOO_LARGE") as raised,
    ):
        producer.produce(records)
    assert raised.value.unconfirmed == {1: records[1]}
    assert peers.read_pairs(broker, topic) == [records[0], records[2]]


@pytest.mark.parametrize("bad", [(None, 5), (5, "v"), "kv", (1, 2, 3)])
def test_a_bad_record_raises_after_those_before_it(dev_broker, bad):
    topic = dev_broker.create_topic()
    with EasyProducer([dev_broker.address], topic) as producer, pytest.raises(TypeError, match="record 1: expected"):
        producer.produce([(None, b"0"), bad])
    assert peers.read_pairs(dev_broker, topic) == numbered([0])


def test_a_broker_that_is_down_raises_after_one_flush_timeout(free_port):
    records = numbered(range(20_000))
    start = time.monotonic()
    with (
        EasyProducer([f"127.0.0.1:{free_port()}"], "orders") as producer,
        pytest.raises(ProduceError, match=r"0-19999.*within 2 s.*refused") as raised,
    ):
        producer.produce(records, flush_timeout=2)
    assert list(raised.value.unconfirmed.values()) == records
    assert time.monotonic() - start < 8  # Each of the five pending writes could have waited in turn.


def test_a_producer_recovers_from_a_broker_that_froze():
    with DevBroker() as broker, EasyProducer([broker.address], "orders") as producer:
        producer.produce(numbered([0]))
        freeze(broker.process)
        try:
            with pytest.raises(ProduceError, match="not confirmed"):
                producer.produce(((None, b"endless") for _ in iter(int, 1)), flush_timeout=0.5)
        finally:
            thaw(broker.process)
        producer.produce(numbered([1]))
        values = [value for _, value in peers.drain(peers.easy_consumer(broker, "orders"))]
    assert [value for value in values if value != b"endless"] == [b"0", b"1"]
