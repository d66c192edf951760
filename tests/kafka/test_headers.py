"""A null header survives Python, although `None` otherwise removes metadata."""

import pytest

from rp_connect.pipeline import KafkaSource, Output, Processor
from tests.kafka.clients import kafka_input, kafka_output, lines, produce, read_all, stream, unique
from tests.pipeline.helpers import collect

HEADERS = [[("h", None)], [("h", b"x")], [("h", None)], None]
SAME = {"metadata": {"include_patterns": ["^h$"]}}


@pytest.fixture
def source(dev_broker):
    topic = dev_broker.create_topic()
    produce(dev_broker, topic, [{"value": b"1", "headers": headers} for headers in HEADERS])
    return topic


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("root = messages", HEADERS),
        ("yield from messages", HEADERS),
        ("root = [Message(2, each.metadata) for each in messages]", HEADERS),
        ("messages[1].metadata['h'] = None\ndel messages[2].metadata['h']\nroot = messages", [HEADERS[0], *[None] * 3]),
        ("root = Message(2, meta)", HEADERS),
        ("meta.pop('h', None)\nroot = Message(2, meta)", [None] * 4),
    ],
)
def test_through_a_script(dev_broker, run_config, source, script, expected):
    sink = dev_broker.create_topic()
    reader = {"batched": {"child": kafka_input(dev_broker, source), "policy": {"count": 4, "period": "1h"}}}
    step = {"python": {"script": script, "batch": "messages" in script}}
    lines(run_config(stream(reader, step, output=kafka_output(dev_broker, sink, **SAME))))
    assert [record.headers() for record in read_all(dev_broker, sink)] == expected


def test_through_the_parts_of_a_pipeline(dev_broker, source):
    sink = dev_broker.create_topic()
    reader = KafkaSource(dev_broker.address, source, unique("group"), stop_at_end=True, messages=True)
    collect(reader, Processor({"mapping": "root = 2"}), sinks=[Output(kafka_output(dev_broker, sink, **SAME))])
    assert [record.headers() for record in read_all(dev_broker, sink)] == HEADERS
