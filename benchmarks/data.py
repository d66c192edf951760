"""Seeded input for the benchmarks, as files of JSON Lines."""

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

Maker = Callable[[random.Random, int], object]

_NAMES = ("Ada", "Bram", "Chloé", "Dev", "Emi", "Farid", "Grace", "Hugo", "Ines", "Jun")
_COUNTRIES = ("BR", "DE", "FR", "GB", "IN", "JP", "NG", "US")
_WORDS = ("amber", "brook", "cedar", "delta", "ember", "fjord", "grove", "haven", "inlet", "jetty", "knoll", "lagoon")


def order(rng: random.Random, number: int) -> dict[str, Any]:
    """About 300 bytes: a nested customer and one to five items. A quarter are cancelled."""
    name, customer = rng.choice(_NAMES), rng.randrange(100_000)
    return {
        "id": number,
        "status": rng.choice(("placed", "paid", "shipped", "cancelled")),
        "created": f"2026-03-{rng.randint(1, 28):02}T{rng.randrange(24):02}:{rng.randrange(60):02}:00Z",
        "customer": {"name": name, "email": f"{name}.{customer}@Example.com", "country": rng.choice(_COUNTRIES)},
        "items": [
            {
                "sku": f"SKU-{rng.randrange(100_000):05}",
                "quantity": rng.randint(1, 4),
                "price": rng.randint(99, 19_999) / 100,
            }
            for _ in range(rng.randint(1, 5))
        ],
    }


def paid(rng: random.Random, number: int) -> dict[str, Any]:
    """An order that reshape keeps."""
    return {**order(rng, number), "status": "paid"}


def event(rng: random.Random, number: int) -> dict[str, Any]:
    """About 4 KB in 33 keys: text, numbers, lists and nested objects."""

    def text(words: int) -> str:
        return " ".join(rng.choices(_WORDS, k=words))

    fields: dict[str, Any] = {"id": number, "kind": rng.choice(("click", "view", "purchase"))}
    for group in range(6):
        fields[f"note_{group}"] = text(40)
        fields[f"score_{group}"] = round(rng.random(), 4)
        fields[f"tags_{group}"] = rng.choices(_WORDS, k=10)
        fields[f"samples_{group}"] = [rng.randrange(10_000) for _ in range(12)]
        fields[f"context_{group}"] = {"source": text(2), "seen": rng.random() < 0.5, "summary": text(22)}
    return {**fields, "user": f"user-{rng.randrange(100_000)}"}


def reading(rng: random.Random, number: int) -> dict[str, Any]:
    """About 50 bytes."""
    return {"id": number, "sensor": rng.choice(_WORDS), "celsius": rng.randint(-200, 400) / 10}


def export(rng: random.Random, number: int) -> dict[str, Any]:
    """About 10 MB."""
    return {"id": number, "orders": [order(rng, each) for each in range(33_000)]}


def page(rng: random.Random, number: int) -> dict[str, Any]:
    """About 100 KB."""
    return {"id": number, "orders": [order(rng, each) for each in range(330)]}


def log_line(rng: random.Random, number: int) -> msgspec.Raw:
    """Plain text, not JSON."""
    level = rng.choice(("INFO", "WARN", "ERROR"))
    return msgspec.Raw(" ".join([str(number), level, *rng.choices(_WORDS, k=15)]).encode())


def long_line(rng: random.Random, number: int) -> str:
    """10 MB of text."""
    return f"{number} {rng.randbytes(5_000_000).hex()}"


def jsonl(folder: Path, make: Maker, count: int) -> Path:
    """Return a file of `count` values from `make`, writing it on first use."""
    path = folder / f"{make.__name__}-{count}.jsonl"
    if not path.exists():
        rng = random.Random(0)
        with path.open("wb") as file:
            file.writelines(msgspec.json.encode(make(rng, number)) + b"\n" for number in range(count))
    return path
