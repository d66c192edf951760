from pathlib import Path

from rp_connect import Message
from rp_connect.testing import run_config, run_processor

CONFIG = Path(__file__).with_name("pricing.yaml")
ORDER = {"id": 1, "status": "paid", "items": [{"price": 5.25, "quantity": 2}]}


def test_cancelled_orders_are_dropped_and_others_priced():
    (priced,) = run_config(CONFIG, [ORDER, ORDER | {"status": "cancelled"}])
    assert priced.value == {"id": 1, "total": 12.6}
    assert priced.metadata == {"priced": True}


def test_the_tax_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("TAX", "0.5")
    assert run_config(CONFIG, [ORDER])[0].value["total"] == 15.75


def test_an_order_without_items_is_flagged():
    (failed,) = run_config(CONFIG, [{"id": 2, "status": "paid"}])
    assert "KeyError: 'items'" in failed.error


def test_a_script_on_its_own():
    config = {"python": {"script": 'root = meta["greeting"] + ", " + this["name"]'}}
    (greeting,) = run_processor(config, [Message({"name": "Ada"}, {"greeting": "Hello"})])
    assert greeting.content == b"Hello, Ada"
