import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime

from rp_connect.pipeline import (
    DatabaseSink,
    FlatMapStage,
    JSONLSink,
    KafkaSource,
    Pipeline,
    SchemaValidator,
    WindowStage,
)


def connect() -> sqlite3.Connection:
    database = sqlite3.connect("temperatures.db")
    database.execute("CREATE TABLE IF NOT EXISTS windows (closed_at, room, readings, highest)")
    return database


def summarise(window: list[dict]) -> Iterator[dict]:
    closed_at, rooms = datetime.now(UTC).isoformat(), defaultdict(list)
    for reading in window:
        rooms[reading["room"]].append(reading["celsius"])
    for room, values in rooms.items():
        yield {"closed_at": closed_at, "room": room, "readings": len(values), "highest": max(values)}


(
    Pipeline("temperatures")
    .add_source(KafkaSource("127.0.0.1:9092", "temperatures", group="summaries", stop_at_end=True))
    .add_stage(SchemaValidator({"room": str, "celsius": (int, float)}))
    .add_stage(WindowStage(window_seconds=1))
    .add_stage(FlatMapStage(summarise))
    .add_sink(DatabaseSink("windows", connect))
    .set_error_strategy("dead_letter", sink=JSONLSink("rejected.jsonl"))
    .run_sync()
)

with closing(connect()) as database:
    for row in database.execute("SELECT room, sum(readings), max(highest) FROM windows GROUP BY room ORDER BY room"):
        print(*row)
