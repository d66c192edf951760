"""The input has as little in flight as the pace allows, and reads on in order while something gathers its records."""

import json
import time

import pytest

from tests.kafka.clients import committed, kafka_input, kafka_output, lines, log, produce, stream, unique, values
from tests.support import freeze, thaw, wait_until

UNORDERED = {"unordered_processing": {"enabled": True}}
AS_ARRAY = {"archive": {"format": "json_array"}}
# Holds each batch for a random time, so that batches overtake each other if they can.
JITTER = {"sleep": {"duration": "${! if batch_index() == 0 { random_int(max: 10) } else { 0 } }ms"}}


def fill(broker, count, partitions=1):
    """Return a new topic of the numbers up to `count`, each in the partition that is its remainder."""
    topic = broker.create_topic(partitions)
    produce(broker, topic, ({"key": f"k{n % 7}", "value": str(n), "partition": n % partitions} for n in range(count)))
    return topic


def by_partition(numbers, partitions):
    return [[n for n in numbers if n % partitions == partition] for partition in range(partitions)]


def gathered(output, **policy):
    return {"broker": {"outputs": [output], "batching": policy}}


@pytest.mark.parametrize("fields", [{}, UNORDERED], ids=["ordered", "unordered"])
def test_a_window_gets_every_record_of_its_time(broker, run_config, fields):
    topic = fill(broker, 9000)
    for seconds in (3, 15, 60):  # On a busy machine, the window may close before the records have come.
        group, buffer = unique("group"), {"size": "1s", "timestamp_mapping": f"root = {time.time() + seconds}"}
        reader = kafka_input(broker, topic, consumer_group=group, **fields)
        result = run_config(stream(reader, AS_ARRAY, buffer={"system_window": buffer}))
        if "Dropped" not in result.stderr:
            break
    assert [json.loads(line) for line in lines(result)] == [list(range(9000))]
    assert committed(broker, group, topic) == [9000]


@pytest.mark.parametrize("holder", ["window", "batching"])
def test_a_trickle_is_read_while_earlier_records_are_held(dev_broker, start_config, holder):
    topic, group = dev_broker.create_topic(), unique("group")
    reader = kafka_input(dev_broker, topic, consumer_group=group, stop_at_end=False, commit_period="100ms")
    reader["processors"] = [{"log": {"message": "read ${! content() }."}}]
    holders = {
        "window": {"buffer": {"system_window": {"size": "1h", "timestamp_mapping": f"root = {time.time() + 3600}"}}},
        "batching": {"output": gathered({"stdout": {}}, period="1h")},
    }
    process = start_config(stream(reader, **holders[holder]))
    for n in range(5):
        produce(dev_broker, topic, [str(n)])
        wait_until(lambda n=n: f"read {n}." in log(process), 20)
    assert (process.output(), committed(dev_broker, group, topic)) == ("", [None])


@pytest.mark.parametrize("group", ["windows", ""])
def test_a_stop_leaves_an_open_window_to_the_next_run_if_that_would_read_it(dev_broker, start_config, group):
    topic = dev_broker.create_topic()
    reader = kafka_input(dev_broker, topic, consumer_group=group, stop_at_end=False, start_offset="latest")
    reader["processors"] = [{"log": {"message": "read ${! content() }."}}]
    at = f"root = if this == 0 {{ now() }} else {{ {time.time() + 3600} }}"
    process = start_config(stream(reader, AS_ARRAY, buffer={"system_window": {"size": "1s", "timestamp_mapping": at}}))
    wait_until(lambda: "now active" in log(process))
    produce(dev_broker, topic, ["0", "1", "2"])
    wait_until(lambda: "read 2." in log(process) and process.output())
    assert process.stop() == 0
    assert process.output().split() == (["[0]"] if group else ["[0]", "[1,2]"])
    assert committed(dev_broker, "windows", topic) == [1 if group else None]


@pytest.mark.parametrize("place", ["output", "input"])
def test_batches_fill_without_waiting_for_their_period(broker, run_config, place):
    reader = kafka_input(broker, fill(broker, 50_000, partitions=2))
    policy = {"count": 10_000, "period": "1h", "processors": [AS_ARRAY]}
    if place == "output":
        config = stream(reader, JITTER, output=gathered({"stdout": {}}, **policy), threads=4)
    else:
        config = stream({"batched": {"child": reader, "policy": policy}}, JITTER, threads=4)
    batches = [json.loads(line) for line in lines(run_config(config, timeout=30))]
    assert min(map(len, batches[:-1])) >= 10_000
    assert by_partition([n for batch in batches for n in batch], 2) == by_partition(range(50_000), 2)


FAILS_IN_SPELLS = """
calls += 1
time.sleep(generator.random() / 200)
if calls < 20 and calls % 5 in (2, 3):
    raise TimeoutError("not now")
print("\\n".join(message.content.decode() for message in messages), flush=True)
"""


@pytest.mark.parametrize("shape", ["plain", "split", "retry", "fan_out", "fan_out_sequential"])
def test_gathered_batches_keep_their_order_through_outages(dev_broker, run_config, shape):
    init = f"import random, time\ngenerator, calls = random.Random({shape!r}), 0"
    writer = {"init": init, "script": FAILS_IN_SPELLS, "batch": True, "reconnect_on": ["TimeoutError"]}
    output = {"python": writer | {"max_in_flight": 4, "batching": {"count": 5000, "period": "20ms"}}}
    if shape == "retry":
        output = {"retry": {"backoff": {"initial_interval": "1ms"}, "output": output}}
    elif shape.startswith("fan_out"):
        output = {"broker": {"pattern": shape, "outputs": [{"drop": {}}, output]}}
    steps = [JITTER, {"split": {"size": 100}}] if shape == "split" else [JITTER]
    config = stream(kafka_input(dev_broker, fill(dev_broker, 20_000, partitions=2)), *steps, output=output, threads=4)
    assert by_partition([int(line) for line in lines(run_config(config))], 2) == by_partition(range(20_000), 2)


REJECTS_ONCE = """
for message in messages:
    if (number := int(message.content)) in unready:
        unready.remove(number)
        message.error = "not yet"
    else:
        print(number, flush=True)
"""


def test_a_key_ends_on_its_newest_record_when_that_was_in_a_later_batch(dev_broker, run_config):
    writer = {"init": "unready = {0}", "script": REJECTS_ONCE, "batch": True, "batching": {"period": "1h"}}
    written = lines(run_config(stream(kafka_input(dev_broker, fill(dev_broker, 20)), output={"python": writer})))
    assert [int(line) for line in written] == [*range(1, 20), 0, 14]


@pytest.mark.parametrize("kind", ["redpanda", "python"])
def test_the_parts_of_a_split_batch_are_written_in_order(broker, run_config, kind):
    source, sink = fill(broker, 1000), broker.create_topic()
    script = "import asyncio, random\nawait asyncio.sleep(random.random() / 1000)\nprint(this)"
    output = kafka_output(broker, sink) if kind == "redpanda" else {"python": {"script": script, "max_in_flight": 16}}
    printed = lines(run_config(stream(kafka_input(broker, source), {"split": {}}, output=output)))
    assert [int(value) for value in (values(broker, sink) if kind == "redpanda" else printed)] == list(range(1000))


def test_so_are_those_of_a_batch_that_the_input_splits(dev_broker, run_config):
    reader = kafka_input(dev_broker, fill(dev_broker, 600, partitions=2)) | {"processors": [{"split": {"size": 5}}]}
    printed = lines(run_config(stream(reader, JITTER, threads=4)))
    assert by_partition([int(line) for line in printed], 2) == by_partition(range(600), 2)


SLOW_OUTPUT = {"python": {"script": "import time\ntime.sleep(0.05)\nprint(this, flush=True)"}}


def printed_by(process):
    return [int(line) for line in process.output().split("\n")[:-1]]


def test_a_slow_output_stops_cleanly_and_commits_what_it_wrote(broker, start_config):
    topic, group = fill(broker, 2000), unique("group")
    process = start_config(stream(kafka_input(broker, topic, consumer_group=group), output=SLOW_OUTPUT))
    wait_until(lambda: len(printed_by(process)) > 25)
    assert process.stop() == 0
    assert printed_by(process) == list(range(*committed(broker, group, topic)))


def test_a_slow_copy_hands_over_a_partition_after_few_records(dev_broker, start_config):
    reader = kafka_input(dev_broker, fill(dev_broker, 4000, partitions=2), stop_at_end=False, session_timeout="3s")
    first = start_config(stream(reader, output=SLOW_OUTPUT))
    wait_until(lambda: printed_by(first))
    second = start_config(stream(reader))
    wait_until(lambda: max(printed_by(second), default=0) >= 3998)
    moved = printed_by(second)[0] % 2
    before = by_partition(printed_by(first), 2)[moved]
    assert len(before) < 500
    assert before + printed_by(second) == list(range(moved, 4000, 2))


def test_a_rebalance_does_not_wait_for_the_period_of_a_batch(dev_broker, start_config):
    reader = kafka_input(dev_broker, fill(dev_broker, 100, partitions=2), stop_at_end=False, session_timeout="3s")
    seen = {"log": {"message": "read ${! content() }."}}
    first = start_config(stream(reader, seen, output=gathered({"stdout": {}}, period="1h")))
    wait_until(lambda: "read 98." in log(first) and "read 99." in log(first))
    second = start_config(stream(reader))
    wait_until(lambda: "assigned partitions" in log(second), 30)
    assert (first.stop(), second.stop()) == (0, 0)
    assert sorted(printed_by(first) + printed_by(second)) == list(range(100))


def test_a_copy_that_has_lost_its_partition_writes_no_more_of_it(dev_broker, start_config, tmp_path):
    topic, gate = fill(dev_broker, 1), tmp_path / "gate"
    reader = kafka_input(dev_broker, topic, stop_at_end=False, session_timeout="2s")
    waits = f'import os, time\nprint("waiting", flush=True)\nwhile not os.path.exists("{gate}"):\n    time.sleep(0.01)'
    first = start_config(stream(reader, {"python": {"script": waits + "\nroot = this"}}))
    wait_until(lambda: "waiting" in log(first))
    freeze(first)
    second = start_config(stream(reader))
    wait_until(lambda: printed_by(second) == [0])
    assert second.stop() == 0
    thaw(first)
    wait_until(lambda: log(first).count("assigned partitions") > 1)
    gate.touch()
    produce(dev_broker, topic, ["1"])
    wait_until(lambda: 1 in printed_by(first))
    assert (first.stop(), printed_by(first)) == (0, [1])
