"""`serializer: pickle` and `serializer: none`."""

import pytest

from tests.streams.helpers import DROP, config, delivered, logged, printed, python

POINTS = """
import dataclasses
@dataclasses.dataclass
class Point:
    x: int
    def double(self):
        return 2 * self.x
read = [Point(1), Point(2)]
"""


def live(script, **fields):
    return python(script, serializer="none", **fields)


@pytest.mark.parametrize("fields", [{"pickle": True}, {"serializer": "pickle", "mode": "process"}])
def test_a_pickle_carries_a_scripts_class_to_another_process(run_config, fields):
    step = python("point = unpickle()\npoint.x += 10\nroot = point", serializer="pickle", mode="process")
    output = python("print(unpickle().double())")
    assert delivered(run_config(config(python(POINTS, **fields), step, output=output))) == [22, 24]


def test_bytes_and_text_are_pickled_too(run_config):
    source = python("read = [b'a', 'b', {1}]", pickle=True)
    result = run_config(config(source, output=python("import pickle\nprint(repr(pickle.loads(content())))")))
    assert printed(result) == "b'a'\n'b'\n{1}\n"


def test_a_pickle_is_never_loaded_unasked(run_config):
    result = run_config(
        config(python(POINTS, pickle=True), python("root = this"), {"catch": [{"mapping": "root = [error()]"}]})
    )
    assert ["JSON" in text for [text] in delivered(result)] == [True, True]


def test_a_live_object_is_the_same_object_in_every_component(run_config):
    source = live("import sys, threading\nsys.locks = [threading.Lock(), threading.Lock()]\nread = sys.locks")
    steps = [python("meta['seen'] = True"), {"mapping": "meta also = 1"}, live("root = (this,)")]
    output = python("import sys\nprint(sys.locks.index(this[0]))")
    assert delivered(run_config(config(source, *steps, output=output))) == [0, 1]


def test_values_keep_their_types(run_config):
    items = "['text', '12', b'\\xff', 1, 2**70, 1.0, True, float('inf'), (1,), {1: 2}, {'a': [None]}, {3}]"
    result = run_config(config(live(f"read = {items}"), live("root = this"), output=python("print(repr(this))")))
    assert printed(result).splitlines() == [repr(item) for item in eval(items)]


def test_bloblang_reads_plain_values_directly_and_others_through_their_bytes(run_config):
    source = live("import numpy\nread = [{'n': [1]}, Message(numpy.arange(3), {'object': True})]")
    mapping = "root = if @object == true { content().parse_json().sum() } else { this.n }"
    assert delivered(run_config(config(source, {"mapping": mapping}))) == [[1], 3]


def test_an_object_with_no_json_fails_where_it_would_be_written(run_config):
    result = run_config(config(live("read = [(1,), object()]")))
    assert (result.returncode, printed(result)) == (1, "[1]\n")
    assert "message 2: failed in output: TypeError: cannot write a value of type object" in logged(result)


@pytest.mark.parametrize("on_error", [{"action": "pass"}, {"dead_letter": {"stdout": {}}}])
def test_its_bytes_are_its_repr_without_an_address(run_config, on_error):
    result = run_config(config(live("read = [object()]"), on_error=on_error))
    assert delivered(result) == ["<object object>"]
    assert "only its repr" in logged(result)


def test_an_object_is_not_encoded_unless_its_bytes_are_read(run_config):
    result = run_config(config(live("read = [object()]"), live("root = this"), output=python("print(int(bool(this)))")))
    assert delivered(result) == [1]
    assert "level=error" not in logged(result)


def test_another_mode_gets_a_live_object_as_json(run_config):
    assert delivered(run_config(config(live(POINTS), python("root = this['x']", mode="process")))) == [1, 2]


def test_a_rejected_object_is_replayed(run_config):
    output = python("seen.append(this)\nassert seen.count(this) > 1\nprint(this.double())", init="seen = []")
    assert sorted(delivered(run_config(config(live(POINTS), output=output)))) == [2, 4]


def test_an_object_is_freed_once_delivered_even_in_an_idle_pipeline(start_config, wait_until):
    source = live("""
        import time
        class Noisy:
            def __del__(self):
                print("freed")
        def read():
            yield Noisy()
            yield 1
            time.sleep(3600)
    """)
    engine = start_config(config(source, output=DROP))
    wait_until(lambda: "freed\n" in logged(engine))


ARRAYS = """
import numpy
def read():
    for n in range(args["count"]):
        yield numpy.full(50_000_000 // 8, n)
"""
DROP_FAIL_OR_FAN_OUT = """
match this[0] % 10:
    case 1:
        root = None
    case 2:
        raise ValueError("failed")
    case 3:
        yield this
        yield this + 0
    case _:
        yield this
"""
PRINT_PEAK = "print(next(int(line.split()[1]) for line in open('/proc/self/status') if 'VmHWM' in line) // 1024)"


@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=[pytest.mark.full, pytest.mark.timeout(900)])])
def test_arrays_of_50_mb_pass_through_three_components_in_under_a_gibibyte(run_config, count):
    output = python("print(this[-1])", close=PRINT_PEAK)
    whole = config(live(ARRAYS, args={"count": count}), live(DROP_FAIL_OR_FAN_OUT), {"catch": []}, output=output)
    del whole["pipeline"]["threads"]

    *seen, peak_mib = delivered(run_config(whole, timeout=800))

    assert sorted(seen) == [n for n in range(count) for _ in range({1: 0, 3: 2}.get(n % 10, 1))]
    assert peak_mib < 1024


@pytest.mark.full
def test_memory_stays_level_with_arrays_that_the_allocator_keeps_after_they_are_freed(run_config):
    source = live(ARRAYS.replace("50_000_000", "20_000_000"), args={"count": 200})
    whole = config(source, live("root = this + 1"), live("root = this * 2"), output=python("pass", close=PRINT_PEAK))
    del whole["pipeline"]["threads"]
    assert delivered(run_config(whole))[-1] < 800
