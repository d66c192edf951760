"""The work of each of `shapes`, as a function. It imports no more than a user's module would."""

from typing import Any

from rp_connect import Message


def small(reading: dict[str, Any]) -> list[Any]:
    return [reading["id"], round(reading["celsius"] * 1.8 + 32, 2)]


def large(export: dict[str, Any]) -> list[Any]:
    return [order for order in export["orders"] if order["status"] == "paid"]


def text(line: str) -> list[Any]:
    number, level, *words = line.split(" ")
    return [int(number), level, len(words)]


def binary(content: bytes) -> bytes:
    return content[4:]


def metadata(message: Message) -> Message:
    order = message.value
    keys = {"topic": "orders." + order["customer"]["country"].lower(), "status": order["status"]}
    return Message({"id": order["id"], "source": message.metadata["path"]}, keys)


def failing(order: dict[str, Any]) -> dict[str, Any]:
    return {"id": order["id"], "code": order["coupon"].upper()}
