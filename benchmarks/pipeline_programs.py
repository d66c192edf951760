"""The two sides of each row in rows/pipeline.py: `python -m benchmarks.pipeline_programs NAME ARGUMENT...`.

Each imports what it uses, so that its start-up is its own.
"""

import sys
from collections.abc import Callable, Iterable
from typing import Any


def _is_even(number: int) -> bool:
    return number % 2 == 0


def _triple(number: int) -> int:
    return number * 3


def _numbers(form: str, count: str) -> Iterable[int]:
    return range(int(count)) if form == "range" else (number for number in range(int(count)))


def integers(form: str, count: str) -> None:
    from rp_connect.pipeline import CallbackSink, FilterStage, IterableSource, MapStage, Pipeline

    out: list[int] = []
    stages = FilterStage(_is_even), MapStage(_triple)
    Pipeline("integers", IterableSource(_numbers(form, count)), stages, [CallbackSink(out.append)]).run_sync()
    print(len(out), out[-1])


def integers_by_hand(form: str, count: str) -> None:
    out: list[int] = []
    keep, change, write = _is_even, _triple, out.append
    for number in _numbers(form, count):
        if keep(number):
            write(change(number))
    print(len(out), out[-1])


def clean_csv(source: str, target: str) -> None:
    from rp_connect.pipeline import CSVSource, DeduplicateStage, FilterStage, JSONSink, Pipeline, TypeCoercion

    stages = (
        FilterStage(lambda row: row["status"] != "cancelled"),
        TypeCoercion({"id": int, "quantity": int, "price": float}),
        DeduplicateStage(lambda row: row["email"]),
    )
    Pipeline("clean", CSVSource(source), stages, [JSONSink(target)]).run_sync()


def clean_csv_by_hand(source: str, target: str) -> None:
    import csv
    import json

    seen: set[str] = set()
    rows: list[dict[str, Any]] = []
    with open(source, newline="", encoding="utf-8") as file:
        row: dict[str, Any]
        for row in csv.DictReader(file):
            if row["status"] != "cancelled":
                row["id"], row["quantity"], row["price"] = int(row["id"]), int(row["quantity"]), float(row["price"])
                if row["email"] not in seen:
                    seen.add(row["email"])
                    rows.append(row)
    with open(target, "w", encoding="utf-8") as file:
        json.dump(rows, file, indent=2, ensure_ascii=False)


def _summary(order: dict[str, Any]) -> dict[str, Any]:
    return {"id": order["id"], "country": order["customer"]["country"], "items": len(order["items"])}


def _paid(export: dict[str, Any]) -> dict[str, Any]:
    return {"paid": [order for order in export["orders"] if order["status"] == "paid"]}


def _coupon(order: dict[str, Any]) -> dict[str, Any]:
    return {"id": order["id"], "code": order["coupon"] if order["id"] % 1000 else None}


_SUMMARIES = {"order": _summary, "export": _paid, "failing": _coupon}


def summarise(source: str, target: str, work: str) -> None:
    import logging

    from rp_connect.pipeline import JSONLSink, JSONSource, MapStage, Pipeline

    logging.disable()
    pipeline = Pipeline("summarise", JSONSource(source), [MapStage(_SUMMARIES[work])], [JSONLSink(target)])
    pipeline.set_error_strategy("skip").run_sync()


def summarise_through_the_link(source: str, target: str, work: str) -> None:
    from rp_connect.pipeline import Input, JSONLSink, MapStage, Pipeline

    lines = Input({"file": {"paths": [source], "scanner": {"batched_lines": {}}}})
    Pipeline("summarise", lines, [MapStage(_SUMMARIES[work])], [JSONLSink(target)]).run_sync()


def summarise_by_hand(source: str, target: str, work: str) -> None:
    import json

    summary = _SUMMARIES[work]
    with open(source, encoding="utf-8") as lines, open(target, "w", encoding="utf-8") as out:
        for line in lines:
            try:  # noqa: SIM105
                out.write(json.dumps(summary(json.loads(line))) + "\n")
            except KeyError:
                pass


if __name__ == "__main__":
    program: Callable[..., None] = globals()[sys.argv[1]]
    program(*sys.argv[2:])
