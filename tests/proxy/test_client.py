from concurrent.futures import ThreadPoolExecutor

import pytest

from rp_connect.proxy import Client
from tests.proxy.support import fill, filled_topic, offsets_of, refusal
from tests.support import wait_until


def test_what_is_produced_is_consumed_and_the_last_is_acknowledged(broker, proxy):
    reader = proxy.reader(broker.create_topic(config={"max.message.bytes": "8000000"}))
    seen = []

    def handle(message):
        seen.append((None if message.key_undefined else message.key_value, message.message, len(message.headers)))
        if len(seen) % 2 == 0:
            client.stop()

    with Client(proxy.address) as client:
        assert client.produce(reader.topic, "é", "text", headers={"a": "1"}).offset == 0
        client.produce(reader.topic, None, bytes(5_000_000))
        client.produce(reader.topic, b"", b"", headers=[("a", b"1"), ("a", b"2")])
        assert client.produce(reader.topic, b"\xff", b"late", async_mode=True).offset == -1
        for end in (2, 4):
            client.consume(reader.group, reader.topic, handle)
            reader.await_commit(end)

    assert seen == [("é".encode(), b"text", 1), (None, bytes(5_000_000), 0), (b"", b"", 2), (b"\xff", b"late", 0)]


def test_a_handlers_exception_leaves_its_message_unacknowledged(broker, start_proxy):
    proxy = start_proxy("--ack-timeout=1s")
    reader = proxy.reader(filled_topic(broker, 2))
    with Client(proxy.address) as client, pytest.raises(ZeroDivisionError):
        client.consume(reader.group, reader.topic, lambda message: 1 / (message.offset - 1))
    reader.await_commit(1)
    assert offsets_of(reader.take()) == [1]


def test_threads_ride_out_a_restart_and_close_stops_them(broker, start_proxy, caplog):
    first = start_proxy()
    topic, group, seen = filled_topic(broker, 20), "riders", []
    with ThreadPoolExecutor(3) as pool, Client(first.address) as client:
        loops = [pool.submit(client.consume, group, topic, seen.append) for _ in range(3)]
        first.reader(topic, group).await_commit(20)
        first.process.stop()
        wait_until(lambda: "UNAVAILABLE" in caplog.text)
        second = start_proxy(listen=first.address)
        fill(broker, topic, 20)
        wait_until(lambda: len(seen) == 40)

    assert [loop.result() for loop in loops] == [None] * 3
    assert sorted(offsets_of(seen)) == list(range(40))
    second.reader(topic, group).await_commit(40)


def test_mistakes_raise(dev_broker, launch):
    async def never_awaited(message): ...

    with Client(launch("--brokers", dev_broker.address).address, cluster="north") as client:
        assert refusal(client.consume, "group", "topic", print)[0] == "INVALID_ARGUMENT"
        with pytest.raises(TypeError, match="value must be str or bytes, not dict"):
            client.produce("topic", None, {})
        with pytest.raises(TypeError, match="plain function"):
            client.consume("group", "topic", never_awaited)
    with pytest.raises(ValueError, match="in clear"):
        Client("proxy.invalid:19091", token="secret")
