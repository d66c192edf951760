"""The table that every mode must pass on every Python. An expected text that starts with "!" is part of an error."""

import json

VALUE_INIT = """
import collections, dataclasses, enum, pathlib, uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

Colour = enum.Enum("Colour", {"RED": "red"})
Level = enum.IntEnum("Level", {"HIGH": 3})
Pair = collections.namedtuple("Pair", "left right")
Point = dataclasses.make_dataclass("Point", ["x", "y"])

class Name(str): ...

def nested(depth):
    return [nested(depth - 1)] if depth else 0

def cycle():
    value = {"items": []}
    value["items"].append(value)
    return value
"""

# An expression, and the content of a message whose result it is.
VALUES = {
    "b'plain bytes'": "plain bytes",
    "bytearray(b'array')": "array",
    "memoryview(b'view')": "view",
    "'naïve 雪 🙂'": "naïve 雪 🙂",
    "True": "true",
    "{'z': 1, 'a': [None, False, 'é\\n']}": '{"z":1,"a":[null,false,"é\\n"]}',
    "[2**64, -(10**400)]": f"[{2**64},{-(10**400)}]",
    "[0.1, -2.5, 3.0]": "[0.1,-2.5,3.0]",
    "[float('nan'), float('inf'), -float('inf')]": "[null,null,null]",
    "[datetime(2024, 2, 29, 1, 2, 3, 4)]": '["2024-02-29T01:02:03.000004"]',
    "[datetime(2024, 2, 29, tzinfo=UTC)]": '["2024-02-29T00:00:00Z"]',
    "[datetime(2024, 7, 1, tzinfo=timezone(timedelta(hours=5.5)))]": '["2024-07-01T00:00:00+05:30"]',
    "[datetime(2024, 7, 1, tzinfo=ZoneInfo('Europe/Paris'))]": '["2024-07-01T00:00:00+02:00"]',
    "[date(2024, 2, 29), time(23, 59)]": '["2024-02-29","23:59:00"]',
    "[timedelta(days=1, seconds=90), -timedelta(seconds=1)]": '["P1DT90S","-PT1S"]',
    "[Decimal('1.10'), Decimal(1) / 3]": '["1.10","0.3333333333333333333333333333"]',
    "[uuid.UUID(int=1), pathlib.Path('a/b')]": '["00000000-0000-0000-0000-000000000001","a/b"]',
    "[Colour.RED, Level.HIGH, Name('x')]": '["red",3,"x"]',
    "{'blob': b'\\x00\\xff'}": '{"blob":"AP8="}',
    "[(1, 2), {3}, frozenset({4}), Pair(5, 6)]": "[[1,2],[3],[4],[5,6]]",
    "Point(1, Point(2, None))": '{"x":1,"y":{"x":2,"y":null}}',
    "[collections.Counter('aab'), collections.OrderedDict(b=1, a=2)]": '[{"a":2,"b":1},{"b":1,"a":2}]',
    "{1: 'a', date(2024, 1, 2): 'b'}": '{"1":"a","2024-01-02":"b"}',
    "nested(200)": "[" * 200 + "0" + "]" * 200,
    "{'a': [1, object()]}": "!TypeError: cannot write a value of type object as JSON, at root['a'][1]",
    "cycle()": "!ValueError: cannot write a cycle as JSON",
    "None": None,
}

SCRIPT_INIT = """
import logging, sqlite3, subprocess, sys, threading
from concurrent.futures import ThreadPoolExecutor
count = 0
db = sqlite3.connect(":memory:")
local = threading.local()
local.name = "set by init"
"""

# A name: the script, the content that it gets, and the content or contents that it makes.
SCRIPTS = {
    "untouched": ("pass", "not { JSON", "not { JSON"),
    "levels": ("root.a.b = this['n']\nroot['c']['d'] = 2", '{"n": 1}', '{"a":{"b":1},"c":{"d":2}}'),
    "reassigned": ("root = this\nroot.m = 2", '{"n": 1}', '{"n":1,"m":2}'),
    "content": ("root = content().upper()", "shout", "SHOUT"),
    "exact integer": ("root = [this + 1]", str(10**40), f"[{10**40 + 1}]"),
    "byte-order mark": ("root = this", '\ufeff{"a": 1}', '{"a":1}'),
    "large": ("root = [len(this)]", json.dumps("x" * 3_000_000), "[3000000]"),
    "not JSON": ("root = this", "not { JSON", "!the message is not JSON"),
    "dropped": ("root = None", "1", None),
    "early return": ("root = 'early'\nreturn\nroot = 'late'", "1", "early"),
    "closure": ("k = 3\nroot = [(lambda: k * i)() for i in this]", "[1, 2]", "[3,6]"),
    "lasting name": ("count += 1\nroot = [count]", "1", "[1]"),
    "lasting name again": ("count += 1\nroot = [count]", "1", "[2]"),
    "one thread for life": ("root = [db.execute('select 7').fetchone()[0], local.name]", "1", '[7,"set by init"]'),
    "args": ("root = args", "1", '{"rate":1.5}'),
    "metadata": ("root = [metadata('number'), metadata('absent', 'default')]", "1", '[7,"default"]'),
    "meta": ("meta['added'] = [1, True]\ndel meta['number']", "kept", "kept"),
    "exception": ("root.x = 1 / this", "0", "!ZeroDivisionError: division by zero (script line "),
    "SystemExit": ("sys.exit(3)", "1", "!SystemExit: 3"),
    "recursion": ("def down(): return sorted([1], key=lambda _: down())\ndown()", "1", "!RecursionError"),
    "threads": (
        "with ThreadPoolExecutor(2) as pool:\n    root = list(pool.map(abs, this))",
        "[-1, -2, 3]",
        "[1,2,3]",
    ),
    "child process": ("root = subprocess.check_output([sys.executable, '-Sc', 'print(end=\"hi\")'])", "1", "hi"),
    "cache": (
        "c = cache('memory')\nc.set('k', {'n': 1})\nroot = [c.get('k'), c.add('k', 2), c.delete('k'), c.get('k', 0)]",
        "1",
        '[{"n":1},false,null,0]',
    ),
    "cache that the input filled": ("root = cache('memory').get('from input')", "1", "hello"),
    "metrics": (
        "metrics.counter('seen', kind='a').inc(2)\nmetrics.gauge('depth').set(5)\nwith metrics.timer('work'): pass",
        "kept",
        "kept",
    ),
    "log": ("log.warning('said %s', 'by log')\nlogging.error('said by logging')\nprint('said by print')", "1", "1"),
}

MODULE = """
import asyncio
from dataclasses import dataclass
from datetime import date

from rp_connect import Message


@dataclass
class Order:
    id: int
    day: date


def typed(order: Order):
    return [order.id, order.day.isoweekday()]


async def words(text: str):
    for word in text.split():
        await asyncio.sleep(0)
        yield word


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, message: Message):
        message.value *= self.factor
        return message

    def close(self):
        open("closed function", "w").close()
"""

# The first message cannot finish until the second has, and still comes out first.
OVERLAPPING = """
if this == "first":
    await second_is_done.wait()
cache("memory").set(this, 1)
second_is_done.set()
root = this.upper()
"""

# A name: a processor's fields, and for each message of its batch what goes in and what comes out.
PROCESSORS = {
    "yield": ({"script": "for n in range(this):\n    yield [n]"}, [("2", ["[0]", "[1]"]), ("0", None)]),
    "await": (
        {"init": "import asyncio\nsecond_is_done = asyncio.Event()", "script": OVERLAPPING},
        [('"first"', "FIRST"), ('"second"', "SECOND"), ("3", "!AttributeError")],
    ),
    "batch": (
        {"batch": True, "script": "root = [Message([sum(this)], messages[0].metadata)]"},
        [("1", "[6]"), ("2", None), ("3", None)],
    ),
    "dataclass": (
        {"function": "functions.py:typed"},
        [('{"id": 1, "day": "2024-02-29"}', "[1,4]"), ('{"id": "1", "day": "2024-02-29"}', "!`$.id`")],
    ),
    "async generator": ({"function": "functions:words"}, [("a b", ["a", "b"])]),
    "class": ({"function": "functions:Scale", "args": {"factor": 3}}, [("[1]", "[1,1,1]")]),
}
