"""The work that is timed, written once in Python and once in Bloblang."""

from typing import Any

import msgspec

RESHAPE = """\
if this["status"] == "cancelled":
    root = None
else:
    root.id = this["id"]
    root.email = this["customer"]["email"].lower()
    root.country = this["customer"]["country"]
    root.total = sum(item["price"] * item["quantity"] for item in this["items"])
    root.skus = [item["sku"] for item in this["items"]]
"""
RESHAPE_BLOBLANG = """\
root = if this.status == "cancelled" { deleted() } else {
  {
    "id": this.id,
    "email": this.customer.email.lowercase(),
    "country": this.customer.country,
    "total": this.items.map_each(item -> item.price * item.quantity).sum(),
    "skus": this.items.map_each(item -> item.sku)
  }
}
"""

RESHAPE_IN_STEPS = (
    """\
if this["status"] == "cancelled":
    root = None
""",
    """\
root = this
root["total"] = sum(item["price"] * item["quantity"] for item in this["items"])
""",
    """\
root.id = this["id"]
root.email = this["customer"]["email"].lower()
root.country = this["customer"]["country"]
root.total = this["total"]
root.skus = [item["sku"] for item in this["items"]]
""",
)

RESHAPE_BATCH = """\
root = [
    {
        "id": order["id"],
        "email": order["customer"]["email"].lower(),
        "country": order["customer"]["country"],
        "total": sum(item["price"] * item["quantity"] for item in order["items"]),
        "skus": [item["sku"] for item in order["items"]],
    }
    for order in this
    if order["status"] != "cancelled"
]
"""

RESHAPE_ASYNC = "import asyncio\nawait asyncio.sleep(0)\n" + RESHAPE

WIDE = """\
root.id = this["id"]
root.kind = this["kind"].upper()
root.user = this["user"]
"""
WIDE_BLOBLANG = """\
root.id = this.id
root.kind = this.kind.uppercase()
root.user = this.user
"""

TEXT = ("The quick brown fox jumps over the lazy dog. " * 8)[:340]
REVERSE = 'root.text = this["text"][::-1]'
REVERSE_BLOBLANG = "root.text = this.text.reverse()"

FAN_OUT = """\
for item in this["items"]:
    yield {"order": this["id"], "sku": item["sku"], "amount": item["price"] * item["quantity"]}
"""
FAN_OUT_BLOBLANG = """\
let order = this.id
root = this.items.map_each(item -> {"order": $order, "sku": item.sku, "amount": item.price * item.quantity})
"""

HEAVY = """\
state = this["id"]
for _ in range(7000):
    state = (state * 75 + 74) % 65537
root.id = this["id"]
root.state = state
"""


def reshape(order: dict[str, Any]) -> dict[str, Any] | None:
    if order["status"] == "cancelled":
        return None
    return {
        "id": order["id"],
        "email": order["customer"]["email"].lower(),
        "country": order["customer"]["country"],
        "total": sum(item["price"] * item["quantity"] for item in order["items"]),
        "skus": [item["sku"] for item in order["items"]],
    }


class Customer(msgspec.Struct):
    email: str
    country: str


class Item(msgspec.Struct):
    sku: str
    quantity: int
    price: float


class Order(msgspec.Struct):
    id: int
    status: str
    customer: Customer
    items: list[Item]


def reshape_struct(order: Order) -> dict[str, Any] | None:
    if order.status == "cancelled":
        return None
    return {
        "id": order.id,
        "email": order.customer.email.lower(),
        "country": order.customer.country,
        "total": sum(item.price * item.quantity for item in order.items),
        "skus": [item.sku for item in order.items],
    }
