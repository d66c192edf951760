"""A `python` output to a real Postgres, which drops the connection and refuses some rows."""

import contextlib
import json
import random

import psycopg
import pytest

from tests.manual import EXAMPLES, ROOT
from tests.postgres_server import query
from tests.streams.helpers import config, delivered, lines, logged, python

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

COUNT = 20_000
# Two are in one batch. Each fails in a way of its own.
BAD_ROWS = [{"id": 7, "status": None}, {"id": 300}, {"id": "15000x", "status": "paid"}]
BAD_BY_LINE = dict(zip([7, 300, 15_000], BAD_ROWS, strict=True))
CREATE = "create table orders (id bigint primary key, status text not null)"
INSERT = "insert into orders values (%(id)s, %(status)s) on conflict do nothing"
BLOCKED = "from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
CONNECT = "import psycopg\ndb = psycopg.connect(args['url'], autocommit=True)"
OUTPUTS = {
    "each": {"script": f"db.execute({INSERT!r}, this)", "connect": CONNECT},
    "batch": {
        "script": f"with db.transaction():\n  db.cursor().executemany({INSERT!r}, this)",
        "connect": CONNECT,
        "batch": True,
        "batching": {"count": 500},
    },
    "async": {
        "script": f"await db.execute({INSERT!r}, this)",
        "connect": "import psycopg\ndb = await psycopg.AsyncConnection.connect(args['url'], autocommit=True)",
    },
}


def with_dead_letters(source, output):
    """The config, in which rows that fail go to dead.jsonl."""
    return config(source, output=output, on_error={"dead_letter": {"file": {"path": "dead.jsonl"}}})


@pytest.fixture
def url(postgres):
    url = postgres.create_database()
    query(url, CREATE)
    return url


@pytest.fixture
def start_loading(start_config, url, tmp_path):
    def start(rows, fields):
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        source = {"file": {"paths": ["rows.jsonl"]}}
        return start_config(with_dead_letters(source, python(**fields, args={"url": url})))

    return start


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("loss", ["terminate", "restart"])
def test_only_bad_rows_are_dead_letters(postgres, url, start_loading, wait_until, tmp_path, loss, output):
    rows = [BAD_BY_LINE.get(n, {"id": n, "status": "paid"}) for n in range(COUNT)]
    with contextlib.closing(psycopg.connect(url)) as blocker:
        blocker.execute(INSERT, rows[COUNT // 2])  # It is never committed, and holds the output half way.
        engine = start_loading(rows, OUTPUTS[output])
        wait_until(lambda: query(url, f"select pid {BLOCKED}"), timeout=300)
        if loss == "terminate":
            assert query(url, f"select pg_terminate_backend(pid, 60000) {BLOCKED}") == [(True,)]
        else:
            postgres.stop()
            postgres.start()

    assert engine.wait(300) == 0
    assert sorted(lines(tmp_path / "dead.jsonl"), key=str) == sorted(BAD_ROWS, key=str)
    assert query(url, "select id from orders order by id") == [(n,) for n in range(COUNT) if n not in BAD_BY_LINE]
    assert logged(engine).count("Connected again") == 1


def test_a_row_too_long_for_its_index_fails_alone_although_that_is_an_operational_error(url, start_loading, tmp_path):
    query(url, "create index on orders (status)")
    rows = [{"id": 0, "status": "paid"}, {"id": 1, "status": random.Random(1).randbytes(3000).hex()}]
    engine = start_loading(rows, OUTPUTS["batch"])
    assert engine.wait(300) == 0
    assert (query(url, "select id from orders"), lines(tmp_path / "dead.jsonl")) == ([(0,)], rows[1:])
    assert "ProgramLimitExceeded" in logged(engine)


def test_the_example_stores_the_orders(postgres, run_binary):
    url = postgres.create_database()
    assert delivered(run_binary("run", EXAMPLES / "output/postgres.yaml", cwd=ROOT, env={"DATABASE_URL": url})) == []
    assert query(url, "select id from orders order by id") == [(1001,), (1002,), (1003,), (1004,)]
