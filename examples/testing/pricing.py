from rp_connect import Message


def add_total(order: dict, tax: float) -> Message | None:
    if order["status"] == "cancelled":
        return None
    net = sum(item["price"] * item["quantity"] for item in order["items"])
    return Message({"id": order["id"], "total": round(net * (1 + tax), 2)}, {"priced": True})
