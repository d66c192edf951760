"""Extra routing keys, streams, alarms, and what RabbitMQ 4.3 refuses."""

import json
import logging

import pytest

from rp_connect import Message, rabbit
from rp_connect._link import WriteError
from rp_connect.pipeline import CallbackSink, Pipeline, RabbitSink, RabbitSource, SourceError
from tests.rabbit import peers
from tests.support import wait_until

pytestmark = pytest.mark.full


@pytest.mark.parametrize("interface", ["yaml", "stack", "pipeline"])
def test_a_message_that_came_by_cc_is_forwarded_once(
    interface, rabbitmq, queue, subject, server, amqp, start_config, consume
):
    addressee, bystander, target = (rabbitmq.create_queue() for _ in range(3))
    headers = peers.headers(subject)
    rabbitmq.publish(addressee, peers.numbered(1), headers=headers | {"CC": [queue, bystander]})
    if interface == "yaml":
        start_config({"input": amqp(queue=queue), "output": amqp(exchange="", key=target)})
    elif interface == "stack":
        publisher = rabbit.BasicPublisher(server, 0, 0)
        consume(lambda message: publisher.publish_rabbit_message(message, "", target) or True)
    else:
        sinks = [RabbitSink(rabbitmq.url, "", target), CallbackSink(lambda _: pipeline.stop())]
        pipeline = Pipeline("forward", RabbitSource(rabbitmq.url, queue, messages=True), sinks=sinks)
        pipeline.run_sync()
    assert [properties.headers for properties, _ in rabbitmq.take(target, 1)] == [headers]
    assert rabbitmq.count(bystander) == 1


def test_a_cc_can_be_read_and_set_and_a_delivery_count_is_not_forwarded(rabbitmq, queue, amqp, link):
    copy = rabbitmq.create_queue()
    link.output(amqp(exchange="", key=queue)).write([Message(b"x", {"CC": [copy], "x-delivery-count": 3})])
    (message,) = link.input(amqp(queue=copy)).read(60).messages
    assert message.metadata["amqp_cc"] == [copy]
    assert not {"CC", "x-delivery-count"} & set(message.metadata)


@pytest.fixture
def stream(rabbitmq, queue):
    """A stream of the numbers below 3,000."""
    name = f"{queue}.stream"
    with rabbitmq.channel() as channel:
        channel.queue_declare(name, durable=True, arguments={"x-queue-type": "stream"})
    rabbitmq.publish(name, [b"%d" % n for n in range(3000)])
    return name


def test_a_stream_is_refused_without_an_offset(rabbitmq, stream, queue, amqp, run_config):
    result = run_config({"input": amqp(queue=stream), "output": {"stdout": {}}}, timeout=30)
    assert result.returncode == 1
    assert "is a stream" in result.stderr and "stream_offset" in result.stderr
    with pytest.raises(SourceError, match="is a stream"):
        Pipeline("refused", RabbitSource(rabbitmq.url, stream), sinks=[CallbackSink(print)]).run_sync()
    result = run_config({"input": amqp(queue=queue, stream_offset="first"), "output": {"stdout": {}}})
    assert (result.returncode, "only for a stream" in result.stderr) == (1, True)


def test_a_stack_on_a_stream_says_so_and_is_unhealthy(stream, server, subject, settings, caplog, monkeypatch):
    class Processor(rabbit.BaseProcessor):
        instantiate = staticmethod(lambda *_: Processor())

        def process(self, message):
            return True

    monkeypatch.setattr("rp_connect.rabbit._stack._STARTUP_SECONDS", 0)
    name = settings(RABBITMQ_SERVERS=[rabbit.RabbitConfig(server, stream)], PROCESSORS={subject: Processor})
    with rabbit.RabbitStack(name) as stack:
        wait_until(lambda: "is a stream" in caplog.text, 30)
        assert not stack.is_healthy


@pytest.mark.parametrize(("offset", "first"), [("first", 0), (1234, 1234), ("1h", 0), ("2020-01-01T00:00:00Z", 0)])
def test_a_stream_is_read_from_its_offset_and_a_rejection_is_replayed(offset, first, stream, amqp, start_config):
    init = "failures = [2000]"
    script = "if this in failures:\n    raise ValueError(failures.pop())\nprint([this, meta['x-stream-offset']])"
    output = {"python": {"init": init, "script": script}}
    process = start_config({"input": amqp(queue=stream, stream_offset=offset), "output": output})
    wait_until(lambda: len(set(process.output().splitlines())) == 3000 - first)
    assert process.stop() == 0
    assert sorted(map(json.loads, set(process.output().splitlines()))) == [[n, n] for n in range(first, 3000)]


def test_a_stream_goes_on_where_it_was_after_a_lost_connection(rabbitmq, stream, amqp, start_config):
    process = start_config({"input": amqp(queue=stream, stream_offset="first"), "output": {"stdout": {}}})
    wait_until(lambda: process.output().count("\n") == 3000)
    rabbitmq.close_connections()
    rabbitmq.publish(stream, [b"3000"])
    wait_until(lambda: "3000" in process.output())
    assert list(map(int, process.output().split())) == list(range(3001))


def test_an_alarm_is_named_and_waited_out(rabbitmq, queue, amqp, link, start_config, caplog):
    caplog.set_level(logging.WARNING, "rp_connect")
    with rabbitmq.memory_alarm():
        once = {"generate": {"mapping": "root = 1", "count": 1}}
        process = start_config({"input": once, "output": amqp(exchange="", key=queue)})
        wait_until(lambda: "low on memory" in process.errors(), 30)
        with pytest.raises(WriteError, match="alarm: low on memory"):
            link.output(amqp(exchange="", key=f"{queue}.dead", timeout="2s")).write([b"x"])
        assert "low on memory" in caplog.text
    assert (process.wait(60), rabbitmq.count(queue)) == (0, 1)


def test_a_queue_is_durable_where_the_broker_allows_no_other(rabbitmq, queue, amqp, start_config):
    name = f"{queue}.transient"
    source = amqp(queue=name, queue_declare={"enabled": True, "durable": False})
    process = start_config({"input": source, "output": {"stdout": {}}})
    wait_until(lambda: "amqp_0_9 is now active" in process.errors(), 30)
    rabbitmq.publish(name, [b"1"])
    wait_until(process.output)
    assert "will be durable" in process.errors()
