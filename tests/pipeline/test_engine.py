"""The engine's components as parts."""

import asyncio
import json
import os
import signal
from datetime import date

import psutil
import pytest

from rp_connect import Message
from rp_connect.pipeline import (
    AggregateStage,
    BatchStage,
    CallbackSink,
    ChainStage,
    CircuitBreaker,
    ConfigurationError,
    DataflowError,
    Input,
    JSONLSink,
    MapStage,
    Output,
    PipelineContext,
    Processor,
    RetryPolicy,
    RetryStage,
    SinkError,
    SourceError,
    StageError,
    WindowStage,
)
from tests.pipeline.helpers import Holder, build, collect, process


def numbers(count=0, mapping="root = counter()", **options):
    return Input({"generate": {"mapping": mapping, "count": count, "interval": ""}}, **options)


def is_engine(child):
    try:
        return "link" in child.cmdline()
    except psutil.NoSuchProcess:  # It has exited since it was listed, or is a zombie.
        return False


def engines():
    return list(filter(is_engine, psutil.Process().children()))


@pytest.fixture(autouse=True)
def no_child_is_left(wait_until):
    before = engines()
    yield
    wait_until(lambda: set(engines()) <= set(before), 20)


def test_input_to_processor_to_output_on_one_child(tmp_path):
    before, started = set(engines()), set()
    path = tmp_path / "out.jsonl"
    sinks = [Output({"file": {"path": path}}), CallbackSink(lambda _: started.update(set(engines()) - before))]
    out = collect(numbers(20), Processor({"mapping": "root.n = this * 2"}), sinks=sinks)
    assert out == [json.loads(line) for line in path.read_text().splitlines()] == [{"n": 2 * n} for n in range(1, 21)]
    assert len(started) == 1


def test_a_pure_python_pipeline_starts_no_child():
    before = engines()
    assert collect([1], MapStage(lambda _: engines())) == [before]


def test_content_that_is_not_json_comes_as_text_or_bytes(tmp_path):
    path = tmp_path / "in.txt"
    path.write_bytes(b'{"a":1}\nplain\n\xff\x00\n')
    assert collect(Input({"file": {"paths": [path]}})) == [{"a": 1}, "plain", b"\xff\x00"]


def test_messages_keep_their_metadata_and_can_be_written_as_values(tmp_path):
    source = numbers(2, 'root.n = counter()\nmeta a = "x"', messages=True)
    stages = Processor({"mapping": "meta b = this.n"}), BatchStage(1)
    sinks = [JSONLSink(tmp_path / "a"), Output({"file": {"path": tmp_path / "b"}})]
    assert collect(source, *stages, sinks=sinks) == [[Message({"n": n}, {"a": "x", "b": n})] for n in (1, 2)]
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text() == '[{"n":1}]\n[{"n":2}]\n'


def test_a_processor_drops_splits_and_fails_single_records():
    unsendable = object()
    mapping = 'root = if this.kind == "bad" { throw("no good") } else { this.items | deleted() }'
    bad = {"kind": "bad", "on": date(2026, 1, 2)}
    records = [{"items": [1, 2]}, {"kind": "drop"}, bad, unsendable, {"items": [3]}]
    stages = Processor({"mapping": mapping}, "pick"), Processor({"unarchive": {"format": "json_array"}})
    pipeline, out = build(records, *stages, on_error="dead_letter")
    pipeline.run_sync()
    assert out == [1, 2, 3]
    assert [(d["stage"], d["record"]) for d in pipeline.dead_letter_queue] == [("pick", bad), ("pick", unsendable)]
    assert "no good" in pipeline.dead_letter_queue[0]["error"]


def test_a_chain_of_processors_blames_the_record_that_it_was_given():
    refuse = {"mapping": 'root = if this.string().contains("4") { throw("four") } else { this }'}
    double = {"mapping": "root = if this.n == 0 { deleted() } else { this.n * 2 }"}
    records = [{"n": n} for n in range(4)]
    pipeline, out = build(records, Processor([double, refuse]), on_error="dead_letter")
    pipeline.run_sync()
    assert out == [2, 6]
    assert [letter["record"] for letter in pipeline.dead_letter_queue] == [{"n": 2}]

    messages = [Message(record, {"from": "here"}) for record in records]
    with pytest.raises(StageError) as caught:
        collect(messages, Processor([double, refuse]))
    assert caught.value.record is messages[2]

    # One message holds all the records here, and the first alone would lose the others.
    with pytest.raises(StageError) as caught:
        collect([3, 4], Processor([{"archive": {"format": "json_array"}}, refuse]))
    assert caught.value.record == [3, 4]


def test_a_retried_processor_takes_each_record_alone_and_repeats_only_those_that_fail():
    twice = "calls[this] += 1\nyield [this, calls[this]]\nyield [this, -calls[this]]"
    fails = "this.0 == 50 || (this.0 % 7 == 0 && this.1 == -1)"
    processor = Processor(
        [
            {"mapping": "root = if this % 10 == 3 { deleted() }"},
            {"python": {"init": "calls = [0] * 200", "script": twice}},
            {"mapping": f'root = if {fails} {{ throw("no") }} else {{ this.append(batch_size()) }}'},
        ]
    )
    pipeline, out = build(range(200), RetryStage(processor, RetryPolicy(base_delay=0)), on_error="dead_letter")
    pipeline.run_sync()
    calls = {n: 1 if n % 7 else 2 for n in range(200) if n % 10 != 3 and n != 50}
    assert out == [[n, sign * count, 2] for n, count in calls.items() for sign in (1, -1)]
    assert [letter["record"] for letter in pipeline.dead_letter_queue] == [50]


def test_a_pattern_that_matches_no_file_is_named(tmp_path, caplog):
    (tmp_path / "a.txt").write_text("1\n")
    some, none = tmp_path / "*.txt", tmp_path / "**/*.json"
    for config in [
        {"file": {"paths": [none]}},
        {"file": {"paths": [some, none]}},
        {"sequence": {"inputs": [{"file": {"paths": [none]}}, {"file": {"paths": [some]}}]}},
    ]:
        with pytest.raises(SourceError, match=r"no file matches .*\*\.json"):
            collect(Input(config))
    caplog.clear()
    assert collect(Input({"file": {"paths": [none], "delete_on_finish": True}})) == []
    assert set(caplog.messages) == {f'no file matches "{none}"'}


def test_each_part_works_alone(tmp_path):
    async def use():
        ctx, sink = PipelineContext("alone"), Output({"file": {"path": tmp_path / "out"}})
        async for record in numbers(3).read(ctx):
            await sink.write(record, ctx)
        await sink.flush(ctx)

    asyncio.run(use())
    assert (tmp_path / "out").read_text() == "1\n2\n3\n"
    assert process(Processor({"mapping": "root = content().uppercase()"}), "abc") == ["ABC"]


@pytest.mark.parametrize(
    "holder",
    [
        lambda: BatchStage(1000),
        lambda: WindowStage(0.05),
        lambda: CircuitBreaker(ChainStage([WindowStage(0.05), BatchStage(1000)])),
        Holder,
    ],
)
def test_a_source_that_waits_for_acknowledgements_gets_past_a_holding_stage(holder):
    def leaves(item):
        return [leaf for each in item for leaf in leaves(each)] if isinstance(item, list) else [item]

    assert leaves(collect(numbers(5), holder())) == [1, 2, 3, 4, 5]


def test_what_could_lose_acknowledged_records_is_refused():
    total = AggregateStage(lambda records: [sum(records)])
    with pytest.raises(ConfigurationError, match='ack="on_read"'):
        collect(numbers(3), RetryStage(ChainStage([total])))
    with pytest.raises(ConfigurationError, match="sink="):
        collect(numbers(3), on_error="dead_letter")
    assert collect(numbers(3, ack="on_read"), total) == [6]


def test_an_input_that_starts_afresh_replaces_its_file(tmp_path):
    for _ in range(2):
        collect(numbers(2), sinks=[JSONLSink(tmp_path / "out")])
    assert (tmp_path / "out").read_text() == "1\n2\n"
    assert os.listdir(tmp_path) == ["out"]


def test_a_bad_config_names_its_cause():
    with pytest.raises(ConfigurationError, match=r"Input: bad .*colour"):
        collect(Input({"generate": {"mapping": "root = 1", "colour": 1}}))
    with pytest.raises(ConfigurationError, match=r"Processor: bad .*no_such_method"):
        collect([1], Processor({"mapping": "root = this.no_such_method()"}))
    with pytest.raises(ConfigurationError, match=r"Output: bad .*nowhere"):
        collect([1], sinks=[Output({"nowhere": {}})])


def test_a_missing_file_and_a_refused_write_name_their_causes(tmp_path):
    with pytest.raises(SourceError, match=r"absent.txt"):
        collect(Input({"file": {"paths": [tmp_path / "absent.txt"]}}))
    with pytest.raises(SinkError, match="not today"):
        collect([1], sinks=[Output({"reject": "not today"})], on_error="skip")


@pytest.mark.parametrize("part", ["input", "processor", "output"])
def test_a_dead_child_ends_the_run_under_any_strategy(part):
    before = set(engines())

    def kill(record):
        for child in set(engines()) - before:
            os.kill(child.pid, signal.SIGKILL)
        return record

    source = numbers() if part == "input" else range(10**9)
    stages = [RetryStage(Processor({"noop": {}}), RetryPolicy(9, 3600))] if part == "processor" else []
    sinks = [Output({"drop": {}})] if part == "output" else []
    with pytest.raises(DataflowError, match="the engine was ended by signal 9") as caught:
        collect(source, MapStage(kill), *stages, sinks=sinks, on_error="skip", max_queue_size=1)
    assert not isinstance(caught.value, StageError)


def test_any_json_is_told_from_text():
    values = [-1.5e300, 10**30, float("-inf"), True, None, "é", [], {"a": 1}]
    contents = [f" {json.dumps(value)}\n".encode(to) for to in ("utf-8", "utf-8-sig", "utf-16") for value in values]
    texts = ["2026-01-02 started", "1.2.3", "true story", "[INFO] up", ""]
    assert collect([*contents, *texts], Processor({"noop": {}})) == [*values * 3, *texts]
