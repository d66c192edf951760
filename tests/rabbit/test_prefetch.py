"""The input fetches what it can soon finish, so that a quorum queue's delivery limit counts only real failures."""

import contextlib
import socket
import threading
import time

import pika
import psutil
import pytest

from rp_connect import rabbit
from rp_connect.pipeline import CallbackSink, MapStage, Pipeline, RabbitSource, WindowStage
from tests.rabbit import peers
from tests.support import wait_until

pytestmark = pytest.mark.full

QUORUM = {"x-queue-type": "quorum"}


@pytest.fixture
def queue(rabbitmq, request):
    """Its arguments are the test's parameter. By default it gives up on a message at its first return."""
    return rabbitmq.create_queue(**getattr(request, "param", QUORUM | {"x-delivery-limit": 0}))


def numbers(count):
    return [b"%d" % n for n in range(count)]


def printed(*processes):
    return [int(line) for process in processes for line in process.output().split()]


def slow_output(seconds):
    return {"python": {"init": "import time", "script": f"time.sleep({seconds})\nprint(this, flush=True)"}}


def assert_rest_is_untouched(rabbitmq, queue, bodies, finished):
    wait_until(lambda: rabbitmq.count(queue) + rabbitmq.count(f"{queue}.dead") >= len(bodies) - finished)
    assert rabbitmq.count(f"{queue}.dead") == 0
    assert finished < len(bodies)
    assert [body for _, body in rabbitmq.take(queue)] == bodies[finished:]


def test_a_stop_returns_no_message_to_its_queue(rabbitmq, queue, amqp, start_config):
    rabbitmq.publish(queue, numbers(300))
    runs = []
    for lines in (1, 12):
        runs.append(start_config({"input": amqp(queue=queue), "output": slow_output(0.05)}))
        wait_until(lambda lines=lines: len(printed(runs[-1])) >= lines)
        assert runs[-1].stop() == 0
    assert_rest_is_untouched(rabbitmq, queue, numbers(300), len(printed(*runs)))


def test_nor_does_the_stop_of_a_quick_pipeline(rabbitmq, queue, amqp, start_config):
    rabbitmq.publish(queue, numbers(20_000))
    runs = []
    for lines in (1, 100, 1000):
        runs.append(start_config({"input": amqp(queue=queue), "output": {"stdout": {}}}))
        wait_until(lambda lines=lines: len(printed(runs[-1])) >= lines or len(printed(*runs)) == 20_000)
        assert runs[-1].stop() == 0
    wait_until(lambda: rabbitmq.count(queue) + rabbitmq.count(f"{queue}.dead") + len(printed(*runs)) >= 20_000)
    assert rabbitmq.count(f"{queue}.dead") == 0


@pytest.mark.parametrize("interface", ["stack", "pipeline", "window"])
def test_nor_does_the_stop_of_a_python_program(interface, rabbitmq, queue, subject, consume, registry_url):
    bodies, seen = peers.numbered(300), []
    rabbitmq.publish(queue, bodies, headers=peers.headers(subject))

    def work(record):
        time.sleep(0.05)
        seen.append(record)
        if len(seen) == 10 and interface != "stack":
            pipeline.stop()
        return True

    if interface == "stack":
        stack = consume(work)
        wait_until(lambda: len(seen) >= 10)
        stack.stop()
    else:
        pipeline = Pipeline("slow", RabbitSource(rabbitmq.url, queue, registry_url=registry_url)).add_stage(
            MapStage(work)
        )
        if interface == "window":
            pipeline.add_stage(WindowStage(3600))
        pipeline.add_sink(CallbackSink(lambda _: None)).run_sync()
    assert_rest_is_untouched(rabbitmq, queue, bodies, len(seen))


SINGLE = {"x-single-active-consumer": True}


@pytest.mark.parametrize(
    ("queue", "copies", "batching"),
    [(QUORUM, 1, 0), ({}, 1, 0), (QUORUM | SINGLE, 2, 0), (QUORUM | SINGLE, 2, 2500), (SINGLE, 2, 2500)],
    indirect=["queue"],
)
def test_the_order_survives_changes_of_prefetch(queue, copies, batching, rabbitmq, amqp, start_config, tmp_path):
    """Copies that share a queue with a single active consumer must never work at the same time."""
    path = tmp_path / "shared"
    output = {"script": f"with open({str(path)!r}, 'a') as file:\n    print(this, file=file)"}
    if batching:
        output["batching"] = {"count": batching, "period": "1h"}
    started = [start_config({"input": amqp(queue=queue), "output": {"python": output}}) for _ in range(copies)]
    wait_until(lambda: all("amqp_0_9 is now active" in process.errors() for process in started))
    rabbitmq.publish(queue, numbers(5000))
    wait_until(lambda: path.exists() and path.read_text().count("\n") >= 2500, 30)
    assert list(map(int, path.read_text().split()[:2500])) == list(range(2500))


def test_a_queue_that_goes_with_its_last_consumer_survives_them_too(rabbitmq, queue, amqp, start_config):
    name = f"{queue}.passing"
    with rabbitmq.channel() as channel:
        channel.queue_declare(name, durable=True, auto_delete=True)
    rabbitmq.publish(name, numbers(3000))
    process = start_config({"input": amqp(queue=name), "output": {"stdout": {}}})
    wait_until(lambda: len(printed(process)) == 3000)


@pytest.mark.parametrize("gatherer", ["batching", "window"])
def test_what_gathers_gets_a_whole_backlog(gatherer, rabbitmq, queue, amqp, start_config):
    rabbitmq.publish(queue, numbers(5000))
    size = [{"mapping": "root = if batch_index() == 0 { batch_size() } else { deleted() }"}]
    if gatherer == "batching":
        batching = {"count": 5000, "period": "1h", "processors": size}
        config = {"output": {"broker": {"outputs": [{"stdout": {}}], "batching": batching}}}
    else:
        config = {"buffer": {"system_window": {"size": "24h"}}, "output": {"drop": {}}}
    process = start_config({"input": amqp(queue=queue)} | config)
    wait_until(lambda: rabbitmq.count(queue) == 0, 30)
    if gatherer == "batching":
        assert wait_until(lambda: printed(process)) == [5000]


@pytest.mark.parametrize("queue", [QUORUM], indirect=True)
def test_messages_that_keep_coming_back_are_not_gathered(queue, rabbitmq, amqp, start_config):
    rabbitmq.publish(queue, numbers(300))
    for _ in range(3):
        with rabbitmq.channel() as channel:
            channel.basic_consume(queue, lambda *_: None)
            wait_until(lambda: rabbitmq.count(queue) == 0)
            channel.close()
        wait_until(lambda: rabbitmq.count(queue) == 300)
    output = slow_output(0.05)
    output["python"]["batching"] = {"period": "1h"}
    process = start_config({"input": amqp(queue=queue), "output": output})
    wait_until(lambda: len(printed(process)) >= 5)
    assert process.stop() == 0
    assert rabbitmq.count(queue) == 300 - len(printed(process)) > 0


def test_a_prefetch_count_is_a_ceiling_on_what_is_gathered(rabbitmq, queue, amqp, start_config):
    rabbitmq.publish(queue, numbers(1000))
    size = [{"mapping": "root = if batch_index() == 0 { batch_size() } else { deleted() }"}]
    output = {"broker": {"outputs": [{"stdout": {}}], "batching": {"count": 500, "processors": size}}}
    process = start_config({"input": amqp(queue=queue, prefetch_count=100), "output": output})
    wait_until(lambda: sum(printed(process)) == 1000)
    assert max(printed(process)) == 100


@pytest.mark.parametrize("queue", [{}], indirect=True)
@pytest.mark.parametrize("small", [0, 3000])
def test_large_messages_are_not_fetched_far_ahead(small, queue, rabbitmq, amqp, start_config, tmp_path):
    """The output is stuck at the eighth large message until the engine's memory has stopped growing."""
    init = "import os, time\ncount = 0"
    script = f"""
count += 1
print(count, flush=True)
while count == {small + 8} and not os.path.exists({str(tmp_path / "go")!r}):
    time.sleep(0.01)
"""
    rabbitmq.publish(queue, numbers(small))
    for _ in range(8):
        rabbitmq.publish(queue, [bytes(5_000_000)] * 10)
    process = start_config({"input": amqp(queue=queue), "output": {"python": {"init": init, "script": script}}})
    wait_until(lambda: small + 8 in printed(process))
    engine, sizes = psutil.Process(process.pid), []
    wait_until(lambda: sizes.append(engine.memory_info().rss >> 20) or sizes[-30:] == [sizes[-1]] * 30)
    assert max(sizes) < 300
    (tmp_path / "go").touch()
    wait_until(lambda: small + 80 in printed(process))


@contextlib.contextmanager
def recording_proxy(port):
    """Pass one connection on to the broker. Give the proxy's port, and what the client has sent."""

    def relay(source, target, record):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                record += data
                target.sendall(data)

    def serve():
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as broker:
            threading.Thread(target=relay, args=(broker, client, bytearray()), daemon=True).start()
            relay(client, broker, sent)

    sent = bytearray()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], sent


def methods_in(sent):
    rest, methods = bytes(sent), []
    while rest:
        size, frame = pika.frame.decode_frame(rest)
        assert size
        rest = rest[size:]
        methods.append(getattr(frame, "method", None))
    return methods


@pytest.mark.parametrize("queue", [QUORUM | {"x-delivery-limit": 2}], indirect=True)
def test_a_poison_message_reaches_the_delivery_limit(queue, rabbitmq, amqp, start_config):
    """It must go back by `basic.reject`, since RabbitMQ 4.3 does not count a `basic.nack`."""
    rabbitmq.publish(queue, [b"poison"])
    with recording_proxy(rabbitmq.port) as (port, sent):
        source = amqp(queue=queue, urls=[rabbitmq.url.replace(f":{rabbitmq.port}/", f":{port}/")])
        process = start_config(
            {"input": source | {"processors": [{"mapping": "root = this"}]}, "output": {"reject_errored": {"drop": {}}}}
        )
        assert len(rabbitmq.take(f"{queue}.dead", 1)) == 1
        assert process.stop() == 0
    returns = [method.NAME for method in methods_in(sent) if getattr(method, "requeue", False)]
    assert returns == ["Basic.Reject"] * 3


@pytest.mark.parametrize("queue", [QUORUM | {"x-delivery-limit": 1}], indirect=True)
@pytest.mark.parametrize("interface", ["yaml", "stack"])
def test_an_outage_does_not_use_up_the_delivery_limit(interface, queue, rabbitmq, subject, amqp, start_config, consume):
    rabbitmq.publish(queue, peers.numbered(3), headers=peers.headers(subject))
    tries, finished = [], []

    def process(message):
        tries.append(message.message["id"])
        if tries.count(tries[-1]) <= 3:
            raise [rabbit.TransientRabbitError, ConnectionRefusedError, TimeoutError][tries[-1]]("down")
        return finished.append(tries[-1]) or True

    if interface == "stack":
        consume(process)
        count = finished.__len__
    else:
        full = rabbitmq.create_queue(**{"x-max-length": 1, "x-overflow": "reject-publish"})
        rabbitmq.publish(full, [b"in the way"])
        output = amqp(exchange="", key=full) | {"processors": [{"log": {"message": "try ${! this.id }"}}]}
        running = start_config({"input": amqp(queue=queue), "output": output})
        wait_until(lambda: running.errors().count("try 0") > 3 or rabbitmq.count(f"{queue}.dead"))

        def count():
            finished.extend(body for _, body in rabbitmq.take(full) if body != b"in the way")
            return len(finished)

    wait_until(lambda: count() == 3 or rabbitmq.count(f"{queue}.dead"))
    assert rabbitmq.count(f"{queue}.dead") == 0
