"""The buffers lose nothing that they have taken."""

import re
from datetime import datetime

from tests.delivery.helpers import COUNT_TRIES, contents, in_batches, numbers_file, with_letters
from tests.streams.helpers import config, delivered, lines, logged, python
from tests.support import wait_until

TOTAL = python("root = [[meta['window_end_timestamp'], this]]", batch=True)


def at_tenths(*tenths):
    """An input of these numbers. Each is timed that many tenths of a second into a coming second, or long ago."""
    script = f"""
        import time
        def read():
            start = int(time.time()) + 2
            yield from (Message(n, {{"at": start + n / 10 if n >= 0 else 0}}) for n in {tenths})
    """
    return python(script, batch_size=len(tenths), batch_timeout="1h")


def window(**fields):
    return {"system_window": {"timestamp_mapping": "root = @at", **fields}}


def test_memory_takes_a_batch_that_is_larger_than_its_limit(run_config, tmp_path):
    whole = config(numbers_file(tmp_path, 100, **in_batches(50)), buffer={"memory": {"limit": 10}})
    assert delivered(run_config(whole)) == list(range(1, 101))


def test_memory_delivers_the_empty_messages_that_it_ends_with(run_config):
    output = python("import time\ntime.sleep(0.01)\nprint(len(content()))")
    assert delivered(run_config(config(python("read = [b''] * 20"), output=output, buffer={"memory": {}}))) == [0] * 20


def test_memory_gathers_by_its_policy(run_config, tmp_path):
    policy = {"enabled": True, "count": 4, "processors": [{"archive": {"format": "json_array"}}]}
    result = run_config(config(numbers_file(tmp_path, 6), buffer={"memory": {"batch_policy": policy}}))
    assert delivered(result) == [[1, 2, 3, 4], [5, 6]]


def test_windows_tumble_and_slide_and_a_late_message_is_dropped_with_a_warning(run_config):
    result = run_config(config(at_tenths(1, 2, 6, -1, 3), TOTAL, buffer=window(size="500ms")))
    (first_end, first), (second_end, second) = delivered(result)
    assert (first, second) == ([1, 2, 3], [6])
    assert [datetime.fromisoformat(end).microsecond for end in (first_end, second_end)] == [500_000, 0]
    assert "Dropped 1 messages" in logged(result)

    sliding = delivered(run_config(config(at_tenths(1, 3, 6), TOTAL, buffer=window(size="500ms", slide="250ms"))))
    assert [members for _, members in sliding] == [[1], [1, 3], [3, 6], [6]]


def test_a_slow_output_loses_no_window(run_config):
    source = {"generate": {"mapping": "root = counter()", "interval": "2ms", "count": 150}}
    output = python("import time\ntime.sleep(0.05)\nfor n in this: print(n)", batch=True)
    assert delivered(run_config(config(source, output=output, buffer={"system_window": {"size": "10ms"}}))) == list(
        range(1, 151)
    )


def test_a_rejected_window_is_replayed_whole(run_config):
    output = python("tries[0] += 1\nassert tries[0] > 4\nprint(this[1])", init=COUNT_TRIES)
    assert delivered(run_config(config(at_tenths(1, 2, 3, 4), TOTAL, output=output, buffer=window(size="500ms")))) == [
        [1, 2, 3, 4]
    ]


def test_a_message_without_a_time_fails_alone(run_config, tmp_path):
    buffer = {"system_window": {"size": "10ms", "timestamp_mapping": 'root = if this == 2 { "soon" } else { now() }'}}
    assert delivered(run_config(with_letters(numbers_file(tmp_path, 3, **in_batches(3)), buffer=buffer))) == [1, 3]
    assert contents(lines(tmp_path / "letters")) == ["2"]


def test_a_stop_sends_an_open_window_whose_messages_would_not_come_again(start_config):
    source = {"generate": {"mapping": "root = counter()", "interval": "10ms"}}
    source["processors"] = [{"log": {"message": "read ${! content() }."}}]
    buffer = {"system_window": {"size": "1h", "timestamp_mapping": "root = timestamp_unix() + 60"}}
    process = start_config(config(source, buffer=buffer))
    wait_until(lambda: "read 5." in process.errors())
    assert process.stop() == 0
    assert process.output().split() == re.findall(r"read (\d+)\.", process.errors())
