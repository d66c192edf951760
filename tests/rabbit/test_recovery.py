"""Nothing is lost when the broker, the consumer or its engine goes away in mid-stream."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from rp_connect import rabbit
from tests.rabbit import peers
from tests.support import Background, wait_until

pytestmark = pytest.mark.full

CONSUMER = """
import sys, time
from rp_connect.rabbit import *

class Printer(BaseProcessor):
    instantiate = staticmethod(lambda *_: Printer())

    def process(self, message):
        time.sleep({delay})
        print(message.message["id"], flush=True)
        return True

REDPANDA_BASE_URI = {registry_url!r}
RABBITMQ_SERVERS = [RabbitConfig(RabbitServerDetails(*{server!r}), {queue!r})]
PROCESSORS = {{{subject!r}: Printer}}
RabbitStack("__main__").bring_stack_up()
sys.stdin.read()
"""


@pytest.fixture
def start_consumer(registry_url, server, queue, subject, tmp_path):
    started = []

    def start(delay):
        details = tuple(vars(server).values())
        code = CONSUMER.format(delay=delay, registry_url=registry_url, server=details, queue=queue, subject=subject)
        started.append(Background([sys.executable, "-c", code], tmp_path / f"consumer{len(started)}"))
        return started[-1]

    yield start
    for process in started:
        process.close()


def ids(*processes):
    return [int(line) for process in processes for line in process.output().split()]


def test_a_killed_consumer_loses_nothing(rabbitmq, queue, subject, start_consumer):
    rabbitmq.publish(queue, peers.numbered(3000), headers=peers.headers(subject))
    first = start_consumer(0.002)
    wait_until(lambda: len(ids(first)) > 500)
    first.stop(signal.SIGKILL)
    assert len(ids(first)) < 3000
    second = start_consumer(0)
    wait_until(lambda: set(ids(first, second)) == set(range(3000)))

    second.stdin.close()  # It now exits without calling stop.
    assert (second.wait(60), second.errors()) == (0, "")


def test_slow_work_is_acknowledged_as_it_goes(rabbitmq, queue, subject, start_consumer):
    rabbitmq.publish(queue, peers.numbered(200), headers=peers.headers(subject))
    consumer = start_consumer(0.2)
    wait_until(lambda: len(ids(consumer)) >= 8)
    consumer.stop(signal.SIGKILL)
    wait_until(lambda: rabbitmq.consumers(queue) == 0)
    assert 0 <= rabbitmq.count(queue) - (200 - len(ids(consumer))) <= 2


def test_a_killed_engine_is_replaced(rabbitmq, queue, subject, consume):
    before, seen = set(psutil.Process().children()), []
    stack = consume(lambda message: seen.append(message) or True)
    (engine,) = set(psutil.Process().children()) - before
    engine.kill()
    wait_until(lambda: not stack.is_healthy)
    rabbitmq.publish(queue, peers.numbered(3), headers=peers.headers(subject))
    wait_until(lambda: len(seen) == 3 and stack.is_healthy)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_broker_restart_loses_nothing(ending, rabbitmq, queue, subject, server, consume, start_config):
    """A publisher feeds a YAML pipeline, which feeds a stack, whose processor is busy when the broker goes."""
    bodies, inlet, seen, published = peers.numbered(3000), rabbitmq.create_queue(), set(), []
    busy, broker_is_back = threading.Event(), threading.Event()

    def process(message):
        if len(seen) == 100:
            busy.set()
            broker_is_back.wait()
        seen.add(message.message["id"])
        return True

    def publish():
        with rabbit.BasicPublisher(server, 0.1, 100) as publisher:
            for body in bodies[2800:]:
                publisher.publish_message("", inlet, body, subject, 1)
                published.append(body)
                if len(published) == 100:
                    broker_is_going.wait()

    broker_is_going = threading.Event()
    rabbitmq.publish(inlet, bodies[:2800], headers=peers.headers(subject))
    stack = consume(process)
    slow = {"urls": [rabbitmq.url], "queue": inlet, "prefetch_count": 20}
    output = {"amqp_0_9": {"urls": [rabbitmq.url], "exchange": "", "key": queue, "max_in_flight": 1}}
    with ThreadPoolExecutor() as pool:
        try:
            publishing = pool.submit(publish)
            wait_until(lambda: len(published) == 100)
            start_config({"input": {"amqp_0_9": slow}, "output": output})
            assert busy.wait(60) and stack.is_healthy
            broker_is_going.set()
            getattr(rabbitmq, ending)()
            try:
                wait_until(lambda: not stack.is_healthy)
            finally:
                rabbitmq.start()
            wait_until(lambda: stack.is_healthy)
        finally:
            broker_is_going.set()
            broker_is_back.set()
        publishing.result()
    wait_until(lambda: seen == set(range(3000)))
    assert rabbitmq.count(f"{queue}.dead") == 0
