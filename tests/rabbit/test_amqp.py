"""The amqp_0_9 input and output, with pika at the other end."""

import json
import logging
from datetime import UTC, datetime
from decimal import Decimal

import psutil
import pytest

from rp_connect import Message
from rp_connect._link import WriteError
from tests.support import free_port, wait_until

pytestmark = pytest.mark.full


def bodies(taken):
    return [body for _, body in taken]


def test_the_test_broker_listens_only_on_loopback(rabbitmq):
    server = psutil.Process(rabbitmq.process.pid)
    processes = [psutil.Process(rabbitmq.epmd.pid), server, *server.children(recursive=True)]
    hosts = {each.laddr.ip for process in processes for each in process.net_connections() if each.status == "LISTEN"}
    assert hosts - {"::1"} == {"127.0.0.1"}


def test_headers_cross_unchanged_and_properties_become_metadata(rabbitmq, queue, amqp, start_config):
    when = datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)
    headers = {"encoder_type": "binary", "X-Mixed_Case": "é", "small": 3, "big": 2**40, "yes": True, "raw": b"\xff"}
    headers |= {"when": when, "nested": {"a_b": [1, "two"]}, "amqp_own": "kept", "none": None}
    forged = {"amqp_routing_key": "forged", "amqp_reply_to": "forged", "price": Decimal("1.25")}
    rabbitmq.publish(queue, [b"\x00\xff"], headers=headers | forged, correlation_id="c", priority=4, timestamp=1)
    target = rabbitmq.create_queue()
    properties = {"type": "${! @amqp_routing_key }", "correlation_id": "${! @amqp_correlation_id }"}
    properties |= {"priority": "${! @amqp_priority + 1 }", "reply_to": '${! @amqp_reply_to.or("unset") }'}
    properties |= {"message_id": "${! @amqp_timestamp.ts_unix() }", "content_encoding": "gzip", "expiration": "600000"}
    start_config({"input": amqp(queue=queue), "output": amqp(exchange="", key=target, **properties)})

    ((got, body),) = rabbitmq.take(target, 1)
    assert (body, got.headers) == (b"\x00\xff", headers | {"price": 1.25})
    assert (got.type, got.correlation_id, got.priority, got.reply_to, got.message_id) == (queue, "c", 5, "unset", "1")
    assert (got.delivery_mode, got.content_encoding, got.expiration) == (2, "gzip", "600000")


def test_declarations_and_a_second_url(rabbitmq, amqp, link, queue):
    urls = [f"amqp://127.0.0.1:{free_port()}/,{rabbitmq.url}"]
    exchange, declared = f"{queue}.exchange", f"{queue}.declared"
    declare = {"enabled": True, "type": "topic"}
    options = {"metadata": {"exclude_prefixes": ["own_"]}, "persistent": False}
    sink = link.output(amqp(urls=urls, exchange=exchange, exchange_declare=declare, key="a.b", **options))
    arguments = {"x-queue-type": "quorum", "x-max-length": 10}
    bindings = [{"exchange": exchange, "key": "a.*"}]
    source = link.input(
        amqp(
            queue=declared,
            queue_declare={"enabled": True, "arguments": arguments},
            bindings_declare=bindings,
            consumer_tag="me",
        )
    )
    sink.write([Message(b"hello", {"own_secret": 1, "shared": 2})])
    (message,) = source.read(60).messages
    assert (message.content, message.metadata["shared"], message.metadata["amqp_consumer_tag"]) == (b"hello", 2, "me")
    assert "own_secret" not in message.metadata
    assert message.metadata["amqp_delivery_mode"] == 1
    with rabbitmq.channel() as channel:
        channel.queue_declare(declared, durable=True, arguments=arguments)  # It would raise if they differed.


def test_batches_keep_their_order_and_are_acknowledged(rabbitmq, queue, amqp, start_config):
    rabbitmq.publish(queue, [b"%d" % n for n in range(3000)])
    pipeline = {"threads": 1, "processors": [{"mapping": "root = [this, batch_size()]"}]}
    process = start_config({"input": amqp(queue=queue), "pipeline": pipeline, "output": {"stdout": {}}})
    wait_until(lambda: process.output().count("\n") == 3000)
    assert process.stop() == 0
    numbers, sizes = zip(*map(json.loads, process.output().splitlines()), strict=True)
    assert list(numbers) == list(range(3000))
    assert max(sizes) > 10
    assert rabbitmq.count(queue) == 0


def test_a_nack_rejects_or_requeues_only_its_own_message(rabbitmq, queue, amqp, start_config):
    rabbitmq.publish(queue, [b"%d" % n for n in range(1000)])
    mapping = 'root = match this % 100 { 0 => throw("hopeless"), 1 => throw("later"), _ => content() }'
    source = amqp(queue=queue, nack_reject_patterns=["hope.ess"]) | {"processors": [{"mapping": mapping}]}
    process = start_config({"input": source, "output": {"reject_errored": {"stdout": {}}}})
    wait_until(lambda: process.output().count("\n") == 980)
    assert sorted(map(int, bodies(rabbitmq.take(f"{queue}.dead", 10)))) == list(range(0, 1000, 100))
    assert process.stop() == 0
    assert sorted(map(int, process.output().split())) == [n for n in range(1000) if n % 100 > 1]
    assert sorted(map(int, bodies(rabbitmq.take(queue, 10)))) == list(range(1, 1000, 100))


def test_the_prefetch_count_bounds_what_is_held(rabbitmq, queue, amqp, link):
    rabbitmq.publish(queue, [b"x"] * 20)
    source, held = link.input(amqp(queue=queue, prefetch_count=3)), 0
    while held < 3:
        held += len(source.read(60))
    assert (held, rabbitmq.count(queue)) == (3, 17)


def test_a_deleted_queue_is_consumed_again_once_it_is_back(rabbitmq, queue, amqp, link):
    source = link.input(amqp(queue=queue))
    with rabbitmq.channel() as channel:
        channel.queue_delete(queue)
        wait_until(lambda: "NOT_FOUND" in (source.connection_error() or ""))
        channel.queue_declare(queue, durable=True)
    rabbitmq.publish(queue, [b"back"])
    assert source.read(60).payloads == [b"back"]


@pytest.mark.parametrize(
    ("metadata", "size", "complaint"),
    [
        ({"key": "nowhere"}, 4, "unroutable.*nowhere"),
        ({"key": "nowhere", "BCC": ["nor here"], "at": datetime.now(UTC)}, 4, "unroutable"),
        ({"exchange": "missing"}, 4, "NOT_FOUND.*missing"),
        ({"key": "k" * 256}, 4, "key: .* 256 bytes"),
        ({"h" * 256: 1}, 4, "256 bytes"),
        ({"large": "x" * 200_000}, 4, "the headers take"),
        ({"priority": "high"}, 4, "priority: expected a whole number"),
        ({}, 7 << 20, "larger than"),
    ],
)
def test_a_message_that_cannot_be_published_fails_alone(metadata, size, complaint, rabbitmq, queue, amqp, link):
    sink = link.output(amqp(exchange='${! @exchange.or("") }', key="${! @key }", priority="${! @priority.or(0) }"))
    messages = [Message(b"same", {"key": queue, "n": n}) for n in range(5)]
    messages[2] = Message(b"same" * (size // 4), {"key": queue} | metadata)
    with pytest.raises(WriteError, match=complaint) as raised:
        sink.write(messages)
    assert list(raised.value.failures) == [2]
    assert {properties.headers["n"] for properties, _ in rabbitmq.take(queue, 4)} == {0, 1, 3, 4}


def test_an_unroutable_message_is_dropped_only_on_request(amqp, link):
    link.output(amqp(exchange="", key="nowhere", mandatory=False)).write([b"x"], timeout=60)
    with pytest.raises(WriteError) as raised:
        link.output(amqp(exchange="", key="nowhere")).write([b"x"] * 3000)
    assert len(raised.value.failures) == 3000


def test_a_full_queue_refuses(rabbitmq, amqp, link):
    queue = rabbitmq.create_queue(**{"x-max-length": 1, "x-overflow": "reject-publish"})
    with pytest.raises(WriteError, match="refused") as raised:
        link.output(amqp(exchange="", key=queue)).write([b"fits", b"does not"])
    assert list(raised.value.failures) == [1]


def test_a_frozen_broker_meets_the_timeout(rabbitmq, queue, amqp, link):
    sink = link.output(amqp(exchange="", key=queue, timeout="500ms"))
    (broker,) = [each for each in psutil.Process(rabbitmq.process.pid).children() if "beam" in each.name()]
    broker.suspend()
    try:
        with pytest.raises(WriteError, match="did not confirm the message within 500ms"):
            sink.write([b"x" * 500_000] * 50, timeout=60)
    finally:
        broker.resume()


def test_tls_verifies_the_certificate(rabbitmq, queue, amqp, link):
    with link.input(amqp(urls=[rabbitmq.tls_url], queue=queue), connect_timeout=None) as distrustful:
        wait_until(lambda: "certificate" in distrustful.connection_error())
    secure = {"urls": [rabbitmq.tls_url], "tls": {"enabled": True, "root_cas_file": rabbitmq.ca_file}}
    link.output(amqp(exchange="", key=queue, **secure)).write([b"private"])
    assert link.input(amqp(queue=queue, **secure)).read(60).payloads == [b"private"]


def test_a_wrong_password_is_reported_and_not_shown(rabbitmq, queue, amqp, link, caplog):
    caplog.set_level(logging.DEBUG, "rp_connect")
    url = f"amqp://tester:hunter2@127.0.0.1:{rabbitmq.port}/"
    source = link.input(amqp(urls=[url], queue=queue), connect_timeout=None)
    wait_until(lambda: "username or password" in source.connection_error())
    assert "hunter2" not in source.connection_error() + caplog.text


FAILS_ON_500 = {"processors": [{"mapping": 'root = if this == 500 { throw("hopeless") } else { content() }'}]}


def test_a_stop_leaves_the_failed_message_in_its_queue_and_loses_no_other(rabbitmq, queue, amqp, run_config):
    rabbitmq.publish(queue, [b"%d" % n for n in range(2000)])
    source = amqp(queue=queue, nack_reject_patterns=["hopeless"])
    result = run_config({"input": source, "pipeline": FAILS_ON_500, "output": {"stdout": {}}})
    assert result.returncode == 1
    assert queue in result.stderr
    written = list(map(int, result.stdout.split()))
    assert set(range(500)) <= set(written)
    wait_until(lambda: rabbitmq.count(queue) >= 2000 - len(written))
    left = list(map(int, bodies(rabbitmq.take(queue, 2000 - len(written)))))
    assert 500 in left
    assert sorted(written + left) == list(range(2000))
    assert (rabbitmq.count(queue), rabbitmq.count(f"{queue}.dead")) == (0, 0)


def test_what_fails_or_keeps_being_rejected_is_a_dead_letter_and_leaves_the_queue(rabbitmq, queue, amqp, start_config):
    rabbitmq.publish(queue, [b"%d" % n for n in range(1000)])
    output = {"python": {"script": "assert this != 7\nprint(this)"}}
    on_error = {"dead_letter": amqp(key=f"{queue}.dead", exchange="")}
    process = start_config(
        {"input": amqp(queue=queue), "pipeline": FAILS_ON_500, "output": output, "on_error": on_error}
    )
    assert sorted(map(int, bodies(rabbitmq.take(f"{queue}.dead", 2)))) == [7, 500]
    wait_until(lambda: process.output().count("\n") == 998)
    assert process.stop() == 0
    assert sorted(map(int, process.output().split())) == [n for n in range(1000) if n not in (7, 500)]
    assert rabbitmq.count(queue) == 0
