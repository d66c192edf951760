import asyncio
import gzip
import json
import logging
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from rp_connect import Message
from rp_connect._link import ConfigError, ConnectError, EndOfInput, LinkError, WriteError


def counting(count, **fields):
    return {"generate": {"mapping": "root = counter()", "count": count, "interval": "", **fields}}


def drain(source):
    values = []
    for batch in source:
        values += batch.values
        batch.ack()
    return values


def test_input_to_processor_to_output(link, tmp_path):
    path = tmp_path / "out.jsonl"
    double = link.processor({"mapping": "root.n = this * 2"})
    with link.input(counting(3000)) as source, link.output({"file": {"path": path}}) as sink:
        for batch in source:
            sink.write(double.process(batch.messages))
            batch.ack()
    assert path.read_text().splitlines() == [f'{{"n":{2 * n}}}' for n in range(1, 3001)]


def test_many_batches_await_acknowledgement_and_the_end_waits_for_them(link):
    source = link.input(counting(5000))
    held = []
    while sum(map(len, held)) < 5000:
        held.append(source.read())
    assert len(held) > 1
    assert [value for batch in held for value in batch.values] == list(range(1, 5001))
    assert source.read(timeout=0.05) is None
    for batch in reversed(held):
        batch.ack()
    for _ in range(2):
        with pytest.raises(EndOfInput):
            source.read()


@pytest.mark.parametrize("batch_size", [1, 7])
def test_exactly_the_rejected_messages_come_again(link, batch_size):
    rejected = set(random.Random(batch_size).sample(range(1, 71), 6))
    seen = []
    for batch in link.input(counting(70, batch_size=batch_size)):
        batch.settle({i: "not yet" for i, n in enumerate(batch.values) if n in rejected and n not in seen})
        batch.nack("only the first outcome counts")
        seen += batch.values
    assert sorted(seen) == sorted([*range(1, 71), *rejected])


def test_part_of_a_replay_can_be_rejected_again(link):
    seen = []
    for batch in link.input(counting(12, batch_size=12)):
        batch.settle({i: "not yet" for i, n in enumerate(batch.values) if seen.count(n) < n % 3})
        seen += batch.values
    assert sorted(seen) == [n for n in range(1, 13) for _ in range(n % 3 + 1)]


def test_part_of_a_read_can_be_settled(link):
    source = link.input(counting(600, batch_size=3))
    batch = source.read()
    while len(batch) < 6:
        batch.ack()
        batch = source.read()
    batch.settle({1: "again"}, up_to=4)
    batch.settle({0: "too late", 1: "again", 3: "again"})
    assert sorted(n for n in drain(source) if n <= batch.values[-1]) == [batch.values[1], batch.values[3]]


def test_a_closed_input_wakes_its_reader(link):
    source = link.input(counting(0, interval="1h"))
    unsettled = source.read()
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(source.read)
        source.close()
        assert isinstance(reader.exception(60), EndOfInput)
    unsettled.ack()
    source.close()


def test_threads_share_an_input(link):
    source = link.input(counting(20000))
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(drain, [source] * 4))
    assert sorted(n for share in shares for n in share) == list(range(1, 20001))


def test_cancelled_async_reads_lose_nothing(link):
    async def read_all(source):
        values = []
        while True:
            try:
                async with asyncio.timeout(0.001):
                    batch = await source.read_async()
            except TimeoutError:
                continue
            except EndOfInput:
                return values
            values += batch.values
            batch.ack()

    assert asyncio.run(read_all(link.input(counting(20, interval="3ms")))) == list(range(1, 21))
    with link.input(counting(0, interval="1h")) as idle:
        idle.read()
        assert asyncio.run(idle.read_async(0.01)) is None


@pytest.mark.parametrize(("wanted", "expected"), [(True, {"a": 1, "b": "x"}), (["b", "c"], {"b": "x"}), (False, {})])
def test_only_the_wanted_metadata_crosses(link, wanted, expected):
    batch = link.processor({"mutation": "meta a = 1"}, metadata=wanted).submit([b"?"], columns={"b": ["x"]}).result()
    assert batch.messages == [Message(b"?", expected)]
    assert batch.column("b") == [expected.get("b")]


def test_typed_values_keep_their_types(link):
    value = {
        "at": datetime(2020, 1, 2, 3, 4, 5, 6, UTC),
        "day": date(2020, 1, 2),
        "raw": b"\xff",
        "price": Decimal("1.10"),
        "id": UUID(int=7),
        "big": [2**70, float("inf"), None],
    }
    assert link.processor({"noop": {}}, typed=True).submit([value, b"\xff"]).result().payloads == [value, b"\xff"]
    assert link.processor({"noop": {}}).process([{"raw": b"\xff", "a": 1}])[0].content == b'{"raw":"/w==","a":1}'


def test_a_failed_message_is_flagged_alone(link):
    batch = link.processor([{"mapping": "root = 6 / this"}, {"noop": {}}]).submit([2, 0, 3]).result()
    assert batch.values == [3, 0, 2]
    assert list(batch.errors) == [1]
    assert "divide by zero" in batch.messages[1].error


def test_resources_serve_their_component(link):
    caches = {"cache_resources": [{"label": "seen", "memory": {}}]}
    dedupe = link.processor({"dedupe": {"cache": "seen", "key": "${! content() }"}}, resources=caches)
    assert [dedupe.submit(batch).result().values for batch in ([1, 2, 1], [], [2], [3])] == [[1, 2], [], [], [3]]


def test_config_text_is_literal(link, monkeypatch):
    text = "${HOME} ${{HOME}} \\$ é 😀 \x7f \x85 \u2028 </a> \t"
    config = {"mapping": f"root = {json.dumps(text, ensure_ascii=False)}"}
    assert link.processor(config).process([b""])[0].content.decode() == text


def test_pending_writes_keep_their_order(link, tmp_path):
    with link.output({"file": {"path": tmp_path / "out"}}) as sink:
        writes = [sink.submit([n]) for n in range(2000)]
    assert [write.result(0) for write in writes] == [None] * 2000
    assert (tmp_path / "out").read_text().split() == [str(n) for n in range(2000)]


def test_a_write_names_the_messages_that_failed(link, tmp_path):
    sink = link.output(
        {
            "reject_errored": {"file": {"path": tmp_path / "out"}},
            "processors": [{"mapping": "root = if this == 1 { deleted() } else { 6 / this }"}],
        }
    )
    with pytest.raises(WriteError, match=r"message 2 \(and 1 more\).*divide by zero") as raised:
        sink.write([1, 2, 0, 3, 0])
    assert list(raised.value.failures) == [2, 4]
    assert (tmp_path / "out").read_text().split() == ["3", "2"]


def test_closing_fails_the_writes_that_are_stuck(link, free_port):
    sink = link.output({"socket": {"network": "tcp", "address": f"127.0.0.1:{free_port()}"}}, connect_timeout=None)
    write = sink.submit(["a", "b"])
    assert not sink.connected
    sink.close(grace=0)
    assert list(write.exception(60).failures) == [0, 1]
    with pytest.raises(LinkError, match="closed"):
        sink.write(["c"])


def test_bad_messages_are_refused_before_anything_is_sent(link):
    sink = link.output({"drop": {}})
    assert sink.connected
    with pytest.raises(TypeError, match="type object"):
        sink.write([1, object()])
    with pytest.raises(TypeError, match="list of messages"):
        sink.write("text")
    with pytest.raises(ValueError, match="1 values for 2 messages"):
        sink.write([1, 2], columns={"key": ["a"]})


@pytest.mark.parametrize(
    ("kind", "config", "cause"),
    [
        ("input", {"generate": {"mapping": "root = 1", "cuont": 1}}, "cuont"),
        ("input", {"no_such_input": {}}, "no_such_input"),
        ("output", {"file": {"path": object()}}, "got a object"),
        ("output", {"cache": {"target": "absent"}}, "absent"),
        ("output", {}, "output"),
        ("processor", {"mapping": "root = = 1"}, "expected query"),
    ],
)
def test_a_bad_config_names_its_cause(link, kind, config, cause):
    with pytest.raises(ConfigError, match=cause):
        getattr(link, kind)(config)


@pytest.mark.parametrize("kind", ["input", "output"])
def test_a_first_connection_that_keeps_failing_raises(link, kind, free_port):
    with pytest.raises(ConnectError, match="connection refused"):
        getattr(link, kind)({"socket": {"network": "tcp", "address": f"127.0.0.1:{free_port()}"}}, connect_timeout=1)


@pytest.mark.parametrize(
    ("names", "scanner", "cause"),
    [
        (["absent"], {"lines": {}}, "absent: no such file"),
        (["good", "absent"], {"lines": {}}, "absent: no such file"),
        (["."], {"lines": {}}, "is a directory"),
        (["cut.gz"], {"decompress": {"algorithm": "gzip", "into": {"lines": {}}}}, "unexpected EOF"),
        (["good"], {"lines": {"max_buffer_size": 4}}, "good, line 2: it is longer than max_buffer_size"),
        (["good"], {"batched_lines": {"max_buffer_size": 4}}, "good, line 2: it is longer than max_buffer_size"),
    ],
)
def test_a_file_that_cannot_be_read_to_its_end_raises(link, tmp_path, names, scanner, cause):
    (tmp_path / "good").write_text("1\n1234567890\n")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"1\n2\n")[:-6])
    files = {"file": {"paths": [tmp_path / name for name in names], "scanner": scanner}}
    for config in [files, {"broker": {"inputs": [files]}}] if "absent" in names else [files]:
        with pytest.raises(LinkError, match=cause):
            for batch in link.input(config, connect_timeout=3600):
                batch.ack()


def test_logs_reach_python(link, caplog):
    link.processor({"label": "audit", "log": {"level": "WARN", "message": "saw ${! content() }"}}).process(["it"])
    assert ("rp_connect.engine", logging.WARNING, "audit: saw it") in caplog.record_tuples


def test_a_python_source_that_raises_is_no_ordinary_end(link):
    source = link.input({"python": {"script": "def read():\n    yield 1\n    raise OSError('gone')"}})
    batch = source.read()
    batch.ack()
    assert batch.values == [1]
    with pytest.raises(LinkError, match=r"input|source"):
        source.read()
