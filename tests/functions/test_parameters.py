"""A parameter's annotation says what the function receives."""

import json
import random

import pytest

from rp_connect import Message
from tests.script_fixtures import values

IMPORTS = "from typing import *\nfrom rp_connect import Message\n"


@pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"], ids=["types", "strings"])
@pytest.mark.parametrize(
    ("annotation", "received"),
    [
        ("", "{'a': 'é'}"),
        (": dict", "{'a': 'é'}"),
        (": dict[str, Any]", "{'a': 'é'}"),
        (": Any", "{'a': 'é'}"),
        (": bytes", r"""b'{"a":"\xc3\xa9"}'"""),
        (": str", """'{"a":"é"}'"""),
        (": str | None", """'{"a":"é"}'"""),
        (": Optional[Message]", r"""Message(b'{"a":"\xc3\xa9"}', metadata={})"""),
        (": Annotated[str, 'text']", """'{"a":"é"}'"""),
    ],
)
def test_plain_annotations(run_chain, write_function, future, annotation, received):
    step = {"python": {"function": write_function(f"{future}{IMPORTS}def step(m{annotation}): return [repr(m)]")}}
    for chain in ([step], [{"mapping": "root = this"}, step]):
        assert values(run_chain(chain, [{"a": "é"}])) == [[received]]


SPACED = Message(b'{ "n": 1 }', {"kept": 1, "old": 2})


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return m", [SPACED]),
        (
            "m.metadata['new'] = m.content; return m",
            [Message(SPACED.content, SPACED.metadata | {"new": SPACED.content})],
        ),
        ("del m.metadata['old']; return m", [Message(SPACED.content, {"kept": 1})]),
        ("m.value['n'] += 1; return m", [Message({"n": 2}, SPACED.metadata)]),
        ("m.value = 'text'; return m", [Message("text", SPACED.metadata)]),
        ("m.metadata.clear(); return m.value", [Message({"n": 1}, SPACED.metadata)]),
        ("return Message(5, {'old': None, 'new': 3})", [Message(5, {"kept": 1, "new": 3})]),
        ("return Message(None)", []),
        ("yield m; m.metadata.clear(); yield m", [SPACED, Message(SPACED.content)]),
    ],
)
def test_a_message_parameter(run_function, kind, body, expected):
    assert run_function(f"{IMPORTS}{kind} step(m: Message): {body}", SPACED) == expected


def test_a_message_has_the_error_and_need_not_be_json(run_chain, write_function):
    function = write_function(f"{IMPORTS}def step(m: Message): return [m.content.decode(), m.error]")
    (flagged,) = run_chain([{"mapping": 'root = throw("bad")'}, {"python": {"function": function}}], ["text"])
    assert flagged.value == ["text", flagged.error]
    assert "bad" in flagged.error


MODELS = {
    "dataclass": "from dataclasses import dataclass as mark\nBase = object",
    "Struct": "from msgspec import Struct as Base\nmark = lambda cls: cls",
    "pydantic": "from pydantic import BaseModel as Base\nmark = lambda cls: cls",
}
ORDER = """
from datetime import date
@mark
class Item(Base):
    quantity: int
@mark
class Order(Base):
    day: date
    items: list[Item]
    note: str | None = None
def describe(order): return [type(order).__name__, order.day.year, order.items[0].quantity, order.note]
"""
GOOD = {"day": "2024-05-06", "items": [{"quantity": 2}], "extra": 1}


@pytest.mark.parametrize("model", [*MODELS, "dataclass without msgspec"])
@pytest.mark.parametrize("structured", [False, True], ids=["bytes", "structured"])
def test_a_model_is_validated_and_a_mismatch_names_the_field(
    run_chain, write_function, without_msgspec, model, structured
):
    function = write_function(MODELS[model.split()[0]] + ORDER + "def step(order: Order): return describe(order)")
    step = {"python": {"function": function, **(without_msgspec if " " in model else {})}}
    messages = [GOOD, GOOD | {"items": [{"quantity": "many"}]}, {"items": []}, b"{oops"]
    good, wrong, missing, broken = run_chain(
        [{"mapping": "root = this.catch(content())"}] * structured + [step], messages
    )
    assert values([good]) == [["Order", 2024, 2, None]]
    assert (wrong.value, missing.value) == tuple(messages[1:3])
    assert "quantity" in wrong.error
    assert "day" in missing.error
    assert "not JSON" in broken.error


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("annotation", "read"),
    [
        ("", "m['items'][0]['quantity']"),
        (": list[dict]", "m['items'][0]['quantity']"),
        (": list[bytes]", "m.count(b'[') * 2"),
        (": Sequence[str]", "m.count('[') * 2"),
        (": list[Order]", "m.items[0].quantity"),
        (": list[Message]", "m.metadata['n']"),
    ],
)
def test_under_batch_the_parameter_is_a_list(run_function, kind, annotation, read):
    source = f"{IMPORTS}{MODELS['Struct']}{ORDER}{kind} step(batch{annotation}): return [{read} for m in batch] + [0]"
    assert values(run_function(source, *[Message(GOOD, {"n": 2})] * 2, batch=True)) == [2, 2, 0]


def test_under_batch_one_mismatch_flags_every_message(run_function):
    source = f"{MODELS['Struct']}{ORDER}def step(orders: list[Order]): return orders"
    first, second = run_function(source, GOOD, {"items": []}, batch=True)
    assert first.error == second.error
    assert "at index 1 of the batch" in first.error
    assert "`day`" in first.error


RECORD = """
import dataclasses, datetime, decimal, enum, typing, uuid
class Size(enum.Enum):
    SMALL = "s"
@dataclasses.dataclass
class Inner:
    n: int = 0
FIELDS = dict(
    whole=int, real=float, text=str, flag=bool, raw=bytes, size=Size, inner=Inner | None, price=decimal.Decimal,
    id=uuid.UUID, day=datetime.date, at=datetime.datetime, clock=datetime.time, span=datetime.timedelta,
    many=list[int], pair=tuple[int, str], unique=set[int], by_name=dict[str, float], by_id=dict[int, int],
    either=int | str, number=float | int, choice=typing.Literal["s", 1], anything=typing.Any,
    typed=typing.TypedDict("Typed", {"n": int}),
)
Record = dataclasses.make_dataclass("Record", [(name, kind, None) for name, kind in FIELDS.items()])
def step(record: Record): return [repr(record)]
"""
SAMPLES = [
    *(None, True, 0, 1, 1.5, 1.0, 2**70, "", "s", "1.10", "YQ==", [], [1, 2], [1, "a"], [True], {}),
    *({"n": 1}, {"n": "x"}, {"1": 2}, "2024-05-06", "20240506", "2024-05-06T07:08:09Z", "2024-05-06 07:08:09.5"),
    *("07:08:09", "07:08:09+01:00", "PT90S", "-P1DT1H0.5S", "P", "00000000-0000-0000-0000-000000000001"),
]


def test_dataclasses_agree_with_and_without_msgspec(run_function, without_msgspec):
    names = {}
    exec(RECORD, names)
    rng = random.Random(3)
    messages = [{field: sample} for field in names["FIELDS"] for sample in SAMPLES]
    messages += [rng.choice(messages) | rng.choice(messages) for _ in range(300)]
    fast, standard = (
        ["refused" if m.error else m.value for m in run_function(RECORD, *messages, **fields)]
        for fields in ({}, without_msgspec)
    )
    assert [json.dumps(m) for m, one, other in zip(messages, fast, standard, strict=True) if one != other] == []
    assert 100 < fast.count("refused") < len(fast) - 100


@pytest.mark.parametrize("limit", ["msgspec.Meta", "pydantic.Field"])
def test_a_constraint_around_a_model_is_checked(run_function, limit):
    base = {"msgspec.Meta": "msgspec.Struct", "pydantic.Field": "pydantic.BaseModel"}[limit]
    source = f"{IMPORTS}import msgspec, pydantic\nclass Line({base}):\n  n: int\n"
    source += f"def step(lines: Annotated[list[Line], {limit}(min_length=1)]): return lines"
    empty, full = run_function(source, [], [{"n": 1}])
    assert "ValidationError" in empty.error
    assert values([full]) == [[{"n": 1}]]


def test_an_annotated_dataclass_is_built_without_msgspec(run_function, without_msgspec):
    source = f"{IMPORTS}import dataclasses\n@dataclasses.dataclass\nclass Line:\n  n: int\n"
    source += "def step(lines: Annotated[list[Annotated[Line, 'one']], 'all']): return [line.n for line in lines]"
    assert values(run_function(source, [{"n": 1}], **without_msgspec)) == [[1]]
    assert values(run_function(source, {"n": 1}, batch=True, **without_msgspec)) == [1]
