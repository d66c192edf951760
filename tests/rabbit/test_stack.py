"""RabbitStack and BasicPublisher, with pika and Apache's avro at the other end."""

import dataclasses
import gc
import itertools
import time

import psutil
import pytest

from rp_connect import rabbit
from tests.rabbit import peers
from tests.rabbit.peers import FORMS, SAMPLE, SAMPLE_AS_V2
from tests.support import free_port, wait_until

pytestmark = pytest.mark.full

GOOD = peers.write("json", [SAMPLE])


def keep_in(seen):
    return lambda message: seen.append(message) or True


def counts(rabbitmq, queue):
    """Return the sizes of a queue and its dead-letter queue, once no consumer holds a message."""
    wait_until(lambda: rabbitmq.consumers(queue) == 0)
    return rabbitmq.count(queue), rabbitmq.count(f"{queue}.dead")


def test_every_form_from_pika_is_read_under_a_newer_schema_and_acknowledged(rabbitmq, queue, subject, consume):
    sent = [(peers.headers(subject, form) | {"trace_id": form}, peers.write(form, [SAMPLE])) for form in FORMS]
    for headers, body in sent:
        rabbitmq.publish(queue, [body], headers=headers)
    stack = consume(keep_in(seen := []), version="2")
    wait_until(lambda: len(seen) == len(sent))
    stack.stop()
    assert [(message.headers, message.encoded_body) for message in seen] == sent
    assert [message.message for message in seen] == [SAMPLE_AS_V2] * len(sent)
    assert counts(rabbitmq, queue) == (0, 0)


def test_every_form_reaches_pika_on_one_connection(rabbitmq, queue, subject, server, encoder):
    before, engines = set(psutil.Process().children()), set()
    with rabbit.BasicPublisher(server, 0, 0) as publisher:
        for form in FORMS:
            ours = encoder(form, subject)
            body, version = ours.encode([SAMPLE], 1)
            publisher.publish_message("", queue, body, subject, version, ours.encoder_type)
            ((properties, body),) = rabbitmq.take(queue, 1)
            assert (properties.headers, properties.delivery_mode) == (peers.headers(subject, form), 2)
            assert peers.read(form, body) == [SAMPLE]
            engines |= {
                each.laddr for child in set(psutil.Process().children()) - before for each in child.net_connections()
            }
    assert len(engines) == 1


def test_false_dead_letters(rabbitmq, queue, subject, consume):
    rabbitmq.publish(queue, peers.numbered(600), headers=peers.headers(subject))
    seen = []
    stack = consume(lambda message: seen.append(message) or message.message["id"] % 3 > 0)
    wait_until(lambda: len(seen) == 600)
    stack.stop()
    assert sorted(body for _, body in rabbitmq.take(f"{queue}.dead", 200)) == sorted(peers.numbered(600)[::3])
    assert counts(rabbitmq, queue) == (0, 0)


def test_what_can_never_be_read_is_dead_lettered_with_its_reason(rabbitmq, queue, subject, consume, caplog):
    cases = [
        ({"subject": None}, GOOD, "'subject' is missing"),
        ({"version": None}, GOOD, "'version' is missing"),
        ({"subject": "stranger"}, GOOD, "got 'stranger'"),
        ({"subject": "never-registered"}, GOOD, "no version 1 of subject 'never-registered'"),
        ({"version": "9"}, GOOD, "no version 9"),
        ({"version": "latest"}, GOOD, "got 'latest'"),
        ({"encoder_type": "xml"}, GOOD, "got 'xml'"),
        ({}, b"{not json", "not Avro JSON"),
        ({"encoder_type": "binary"}, GOOD, "to start with c3 01"),
        ({}, peers.write("json", [SAMPLE | {"id": "x"}]), "id: expected int"),
        ({}, b"", "got none"),
        ({}, GOOD + b"\n" + GOOD, "got several"),
        ({"encoder_type": "binary"}, peers.write("deflate", [SAMPLE, SAMPLE]), "got several"),
    ]
    rabbitmq.publish(queue, [GOOD])
    for change, body, _ in cases:
        headers = {name: value for name, value in (peers.headers(subject) | change).items() if value}
        rabbitmq.publish(queue, [body], headers=headers)
    stack = consume(keep_in(seen := []), version="2")
    dead = rabbitmq.take(f"{queue}.dead", 1 + len(cases))
    stack.stop()
    assert (seen, counts(rabbitmq, queue)) == ([], (0, 0))
    assert sorted(body for _, body in dead) == sorted([GOOD] + [body for _, body, _ in cases])
    logged = [record.getMessage() for record in caplog.records if record.name == "rp_connect.rabbit"]
    for line, (_, _, reason) in zip(logged[1:], cases, strict=True):
        assert reason in line


@pytest.mark.parametrize(
    "error",
    [rabbit.TransientRabbitError("busy"), KeyError("busy"), rabbit.InvalidMessageError("busy"), SystemExit("busy")],
)
def test_an_exception_requeues_with_a_growing_delay(error, rabbitmq, queue, subject, consume, caplog):
    tries, others = [], []

    def process(message):
        if message.message["id"] == 0:
            tries.append(time.monotonic())
            raise error
        return keep_in(others)(message)

    rabbitmq.publish(queue, peers.numbered(50), headers=peers.headers(subject))
    stack = consume(process)
    wait_until(lambda: len(tries) >= 5 and len(others) == 49)
    stack.stop()
    for (earlier, later), least in zip(itertools.pairwise(tries), [0.1, 0.2, 0.4, 0.8], strict=False):
        assert later - earlier >= least
    wait_until(lambda: counts(rabbitmq, queue) == (1, 0))
    assert "busy" in caplog.text
    assert ("Traceback" in caplog.text) != isinstance(error, rabbit.TransientRabbitError)


def test_messages_flow_past_more_failures_than_the_prefetch_count(rabbitmq, queue, subject, consume):
    seen = []

    def process(message):
        if message.message["id"] < 25:
            raise rabbit.TransientRabbitError("busy")
        return keep_in(seen)(message)

    rabbitmq.publish(queue, peers.numbered(100), headers=peers.headers(subject))
    stack = consume(process, RABBITMQ_PREFETCH_COUNT=10)
    wait_until(lambda: len(seen) == 75)
    stack.stop()
    wait_until(lambda: counts(rabbitmq, queue) == (25, 0))


def test_an_unreachable_registry_requeues(rabbitmq, queue, subject, consume, gateway, caplog):
    rabbitmq.publish(queue, [GOOD], headers=peers.headers(subject))
    for options in ({"REDPANDA_BASE_URI": f"http://127.0.0.1:{free_port()}"}, {"version": "9"}):
        caplog.clear()
        stack = consume(lambda message: True, **options)
        wait_until(lambda: "Will requeue" in caplog.text)
        stack.stop()
        wait_until(lambda: counts(rabbitmq, queue) == (1, 0))

    gateway.reply = 503, {}
    consume(keep_in(seen := []), REDPANDA_BASE_URI=gateway.url, REDPANDA_API_KEY="key")
    wait_until(lambda: len(gateway.requests) >= 3)
    gateway.reply = None
    assert wait_until(lambda: seen)[0].message == SAMPLE
    assert gateway.requests[0][1]["X-API-KEY"] == "key"


def test_processors_serve_every_queue_and_can_publish(rabbitmq, queue, subject, server, settings, monkeypatch):
    second, target, built = rabbitmq.create_queue(), rabbitmq.create_queue(), []

    class Forwarder(rabbit.BaseProcessor):
        @staticmethod
        def instantiate(schema_registry, basic_publisher, config):
            assert schema_registry.get_schema(subject)["version"] == 2
            built.append(processor := Forwarder())
            processor.publisher, processor.target = basic_publisher, config.TARGET
            return processor

        def process(self, message):
            self.publisher.publish_rabbit_message(message, "", self.target)
            return message.message == SAMPLE

    servers = [rabbit.RabbitConfig(server, name, None, server) for name in (queue, second)]
    monkeypatch.setenv(
        "SETTINGS_MODULE", settings(RABBITMQ_SERVERS=servers, PROCESSORS={subject: Forwarder}, TARGET=target)
    )
    headers = peers.headers(subject) | {"trace_id": 5}
    with rabbit.RabbitStack() as stack:
        stack.bring_stack_up()
        for name in (queue, second) * 2:
            rabbitmq.publish(name, [GOOD], headers=headers)
        assert [(properties.headers, body) for properties, body in rabbitmq.take(target, 4)] == [(headers, GOOD)] * 4
        assert stack.is_healthy
        wait_until(lambda: rabbitmq.consumers(queue) == 1)
        with rabbitmq.channel() as channel:
            channel.queue_delete(second)
        wait_until(lambda: not stack.is_healthy)
    assert (len(built), stack.is_healthy, counts(rabbitmq, queue)) == (2, False, (0, 0))


def test_a_processor_that_stops_its_stack_gets_no_further_message(rabbitmq, queue, subject, consume):
    seen = []

    def process(message):
        if keep_in(seen)(message) and len(seen) == 300:
            stack.stop()
        return True

    stack = consume(process)
    rabbitmq.publish(queue, peers.numbered(1000), headers=peers.headers(subject))
    wait_until(lambda: len(seen) == 300)
    wait_until(lambda: counts(rabbitmq, queue) == (700, 0))


def test_an_unroutable_message_raises_after_its_retries(server):
    with rabbit.BasicPublisher(server, 0.01, 2) as publisher:
        with pytest.raises(rabbit.PublishError, match=r"attempt 3 of 3.*unroutable.*nowhere"):
            publisher.publish_message("amq.direct", "nowhere", GOOD, "subject", 1)
        with pytest.raises(rabbit.PublishError, match="no exchange 'missing'"):
            publisher.publish_message("missing", "nowhere", GOOD, "subject", 1)


def test_names_stay_text(rabbitmq, server):
    name = '${HOME} ${! "x" } é'
    with rabbitmq.channel() as channel, rabbit.BasicPublisher(server, 0, 0) as publisher:
        channel.queue_declare(name, durable=True)
        publisher.publish_message("", name, GOOD, name, 1)
    assert rabbitmq.take(name, 1)[0][0].headers["subject"] == name


def test_a_forgotten_publisher_leaves_no_process(queue, server):
    before = set(psutil.Process().children())
    rabbit.BasicPublisher(server, 0, 0).publish_message("", queue, GOOD, "subject", 1)
    gc.collect()
    wait_until(lambda: set(psutil.Process().children()) <= before)


def test_tls_verifies_the_certificate_by_default(rabbitmq, queue, subject, server, consume, monkeypatch):
    secure = dataclasses.replace(server, uses_ssl=True, port=rabbitmq.tls_port)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    distrustful = consume(lambda message: False, server=secure)
    with pytest.raises(rabbit.PublishError, match="certificate"):
        rabbit.BasicPublisher(secure, 0, 0).publish_message("", queue, GOOD, subject, 1)
    assert not distrustful.is_healthy
    rabbit.BasicPublisher(secure, 0, 0, verify_cert=False).publish_message("", queue, GOOD, subject, 1)

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(rabbitmq.ca_file))
    rabbit.BasicPublisher(secure, 0, 0).publish_message("", queue, GOOD, subject, 1)
    consume(keep_in(seen := []), server=secure)
    wait_until(lambda: len(seen) == 2)
