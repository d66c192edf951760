"""`rp_connect.pipeline` against the loops that one would write by hand."""

import csv
import random
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from benchmarks import data
from benchmarks.harness import Bench, Result, Row, Run, json_lines


def program(bench: Bench, name: str, *arguments: object) -> Run:
    return bench.run([sys.executable, "-m", "benchmarks.pipeline_programs", name, *map(str, arguments)], quiet=True)


def converting(bench: Bench, name: str, source: Path, parse: Callable[[bytes], object], *more: str) -> Run:
    target = bench.folder / "pipeline-output"
    target.unlink(missing_ok=True)
    run = program(bench, name, source, target, *more)
    return replace(run, output=parse(target.read_bytes()))


def integers(form: str, bench: Bench) -> Result:
    count = bench.size(10_000_000)
    ours, theirs = (partial(program, bench, name, form, count) for name in ("integers", "integers_by_hand"))
    return bench.compare(ours, theirs, count)


def clean_csv(bench: Bench) -> Result:
    count, rng = bench.size(400_000), random.Random(0)
    source = bench.folder / "order-lines.csv"
    with source.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "status", "name", "email", "country", "sku", "quantity", "price"])
        for number in range(count):
            order = data.order(rng, number)
            writer.writerow([number, order["status"], *order["customer"].values(), *order["items"][0].values()])
    ours, theirs = (
        partial(converting, bench, name, source, msgspec.json.decode) for name in ("clean_csv", "clean_csv_by_hand")
    )
    return bench.compare(ours, theirs, count)


def summarise(name: str, bench: Bench, work: str = "order", count: int = 300_000) -> Result:
    count = bench.size(count)
    source = data.jsonl(bench.folder, data.export if work == "export" else data.order, count)
    ours, theirs = (partial(converting, bench, each, source, json_lines, work) for each in (name, "summarise_by_hand"))
    return bench.compare(ours, theirs, count)


BARE_LOOP = "a bare loop over the same callables"
JSON_LOOP = "a loop on `json.loads` and `json.dumps`"
ROWS = [
    Row(
        "pipeline-integers",
        "`Pipeline`: filter and map over integers",
        BARE_LOOP,
        partial(integers, "range"),
        must=0.35,
        aim=0.7,
    ),
    Row("pipeline-generator", "the same from a generator", BARE_LOOP, partial(integers, "generator"), 0.35, 0.7),
    Row(
        "pipeline-csv",
        "`Pipeline`: CSV, filter, coerce, deduplicate, JSON",
        "a script on `csv.DictReader` and `json.dump`",
        clean_csv,
        must=2,
        aim=3,
    ),
    Row("pipeline-jsonl", "`Pipeline`: JSON Lines, map, JSON Lines", JSON_LOOP, partial(summarise, "summarise")),
    Row("pipeline-link", "the same, read by the engine", JSON_LOOP, partial(summarise, "summarise_through_the_link")),
    Row(
        "pipeline-large", "the same on 10 MB lines", JSON_LOOP, partial(summarise, "summarise", work="export", count=8)
    ),
    Row(
        "pipeline-failing",
        "the same, skipping all but one in a thousand as failed",
        JSON_LOOP,
        partial(summarise, "summarise", work="failing"),
    ),
]
