"""`DatabaseSink` on each real database and driver."""

import json
import sqlite3
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import duckdb
import pg8000
import pg8000.dbapi
import psycopg
import pymysql
import pytest

from rp_connect.pipeline import (
    CallbackSink,
    ConfigurationError,
    DatabaseSink,
    DataflowError,
    Input,
    JSONLSink,
    MapStage,
    SinkError,
)
from tests.pipeline.helpers import build, collect, fail_on

SERVERS = ["psycopg", "psycopg autocommit", "pg8000", "pg8000.dbapi autocommit", "pymysql", "pymysql autocommit"]


class Database:
    def __init__(self, driver, connect):
        self.driver, self.connect = driver, connect

    def run(self, statement):
        """Run a statement whose names are in double quotes, and return its rows."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            if self.driver == "pymysql":
                cursor.execute("set sql_mode = concat(@@sql_mode, ',ANSI_QUOTES')")
            cursor.execute(statement)
            rows = list(map(tuple, cursor.fetchall())) if cursor.description else None
            connection.commit()
        return rows

    def sink(self, **options):
        return DatabaseSink("t", self.connect, **options)


def pg8000_connection(module, url, autocommit):
    parts = urlsplit(url)
    connection = module.connect(parts.username, parts.hostname, parts.path[1:], parts.port, parts.password)
    connection.autocommit = autocommit
    return connection


@pytest.fixture(
    params=["sqlite", "sqlite autocommit", "duckdb", *(pytest.param(name, marks=pytest.mark.full) for name in SERVERS)]
)
def db(request, tmp_path):
    driver, *autocommit = request.param.split()
    if driver == "sqlite":
        return Database(driver, partial(sqlite3.connect, tmp_path / "db", isolation_level=None if autocommit else ""))
    if driver == "duckdb":
        # While one connection is open, the others need not open the file again.
        request.addfinalizer(duckdb.connect(tmp_path / "db").close)
        return Database(driver, partial(duckdb.connect, tmp_path / "db"))
    if driver == "pymysql":
        account = request.getfixturevalue("mysql").create_database()
        return Database(driver, partial(pymysql.connect, **account, autocommit=bool(autocommit)))
    url = request.getfixturevalue("postgres").create_database()
    if driver == "psycopg":
        return Database(driver, partial(psycopg.connect, url, autocommit=bool(autocommit)))
    return Database(driver, partial(pg8000_connection, pg8000.dbapi if autocommit else pg8000, url, bool(autocommit)))


def test_a_repeat_updates_its_row(db):
    db.run("create table t (a int, b int, v varchar(9), w int default 7, primary key (a, b))")
    records = [{"a": 1, "b": 1, "v": "old", "w": 1}, {"a": 1, "b": 2, "v": "x"}, {"a": 1, "b": 2, "v": "y"}]
    records += [{"b": 1, "a": 1, "v": "new"}, {"a": 1, "b": 1}, {"a": 2, "b": 1}]
    for _ in range(2):
        collect(records, sinks=[db.sink(upsert_on=["a", "b"])])
        assert db.run("select * from t order by a, b") == [(1, 1, "new", 1), (1, 2, "y", 7), (2, 1, None, 7)]
    with pytest.raises(SinkError, match="give upsert_on"):
        collect(records, sinks=[db.sink()])


def test_an_upsert_needs_its_key_and_leaves_other_rows_alone(db):
    db.run("create table t (id int primary key, email varchar(9) unique, n int)")
    records = [{"id": 1, "email": "a", "n": 1}, {"id": 2, "email": "a", "n": 2}, {"email": "b"}]
    pipeline, _ = build(records, sinks=[db.sink(upsert_on="id")], on_error="dead_letter")
    pipeline.run_sync()
    assert db.run("select * from t") == [(1, "a", 1)]
    assert [letter["record"] for letter in pipeline.dead_letter_queue] == records[1:]
    assert "unique" in pipeline.dead_letter_queue[0]["error"].lower()
    for key in "n", "misspelt":
        with pytest.raises((SinkError, ConfigurationError)):
            collect([{"id": 3, "n": 1}], sinks=[db.sink(upsert_on=[key])], on_error="skip")
    assert db.run("select count(*) from t") == [(1,)]


def test_refused_rows_go_to_the_error_strategy_and_the_others_are_stored_once(db):
    db.run("create table t (id int unique, n int not null check (n >= 0), text varchar(9))")
    records = [{"id": None, "n": n} for n in range(30)]
    bad = [{"id": 1, "n": 99}, {"n": None}, {"n": -1}, {"id": 2}, {"n": 10**30}, {"n": 1, "text": "\ud800"}]
    bad += [{"n": 1, "stray": 1}, {"n": 1, "a\0b": 1}, {"n": 1, "text": {"set": object()}}]
    records[0]["id"] = 1
    for place, record in enumerate(bad):
        records.insert(4 * place + 2, record)
    pipeline, _ = build(records, sinks=[db.sink(batch_size=16)], on_error="dead_letter")
    assert pipeline.run_sync().error_count == len(bad)
    assert [(each["stage"], each["record"]) for each in pipeline.dead_letter_queue] == [
        ("DatabaseSink", r) for r in bad
    ]
    assert db.run("select n from t order by n") == [(n,) for n in range(30)]


def test_a_batch_that_fails_is_rolled_back(db):
    db.run("create table t (id int primary key)")
    with pytest.raises(SinkError, match="cannot insert into t"):
        collect([{"id": n} for n in (1, 2, 3, 4, 5, 5)], sinks=[db.sink(batch_size=3)])
    assert db.run("select id from t order by id") == [(1,), (2,), (3,)]


def test_a_fault_of_the_table_ends_the_run_under_any_strategy(db):
    with pytest.raises(SinkError, match="cannot insert into t"):
        collect([{"id": 1}], sinks=[db.sink()], on_error="skip")
    db.run("create table t (other int)")
    with pytest.raises(SinkError, match=r"cannot insert into t.*id"):
        collect([{"id": 1}, {"id": 2}], sinks=[db.sink()], on_error="skip")


def test_lists_and_dicts_are_stored_as_json(db):
    kind = {"sqlite": "text", "duckdb": "json", "pymysql": "json"}.get(db.driver, "jsonb")
    db.run(f"create table t (id int, j {kind}, text text)")
    values = [[], {}, [1, "a", None], [{"a": 1}, {"b": "%s"}], [[1], [2, 3]], {"a": []}]
    collect([{"id": n, "j": value, "text": value} for n, value in enumerate(values)], sinks=[db.sink()])
    as_text = "char" if db.driver == "pymysql" else "text"
    rows = db.run(f"select cast(j as {as_text}), text from t order by id")
    assert [list(map(json.loads, row)) for row in rows] == [[value, value] for value in values]


def test_names_and_values_are_never_sql(db):
    names = ["50%", "%s", "%%", "%(a)s", 'a"); drop table t; --', "b`c", "?", ":p1", "$1", "it's \\", "VALUES (%s)"]
    table = "t%s'\\"
    columns = ", ".join('"{}" varchar(99)'.format(name.replace('"', '""')) for name in names)
    db.run(f'create table "{table}" ({columns}, primary key ("50%"))')
    for options in {}, {"upsert_on": ["50%"]}:
        collect([{name: name for name in names}], sinks=[DatabaseSink(table, db.connect, **options)])
        assert db.run(f'select * from "{table}"') == [tuple(names)]


@pytest.mark.full
@pytest.mark.parametrize("driver", ["psycopg", "pg8000"])
def test_postgres_keeps_its_arrays_and_a_lost_connection_blames_no_row(postgres, driver):
    url = postgres.create_database()
    connect = partial(psycopg.connect, url) if driver == "psycopg" else partial(pg8000_connection, pg8000, url, False)
    db = Database(driver, connect)
    db.run("create domain document as jsonb; create table t (numbers int[], j document, flag json)")
    collect([{"numbers": [], "j": [], "flag": True}, {"numbers": [1], "j": '{"a": 1}', "flag": 5}], sinks=[db.sink()])
    assert db.run("select numbers, j::text, flag::text from t") == [([], "[]", "true"), ([1], '{"a": 1}', "5")]

    def disconnect(record):
        others = "datname = current_database() and pid <> pg_backend_pid()"
        db.run(f"select pg_terminate_backend(pid, 30000) from pg_stat_activity where {others}")
        return record

    pipeline, _ = build([{"numbers": [2]}], MapStage(disconnect), sinks=[db.sink()], on_error="dead_letter")
    with pytest.raises(SinkError):
        pipeline.run_sync()
    assert not pipeline.dead_letter_queue


@pytest.mark.full
def test_a_mysql_table_that_cannot_roll_back_gets_no_row_twice(mysql):
    db = Database("pymysql", partial(pymysql.connect, **mysql.create_database()))
    db.run("create table t (n int, check (n >= 0)) engine = MyISAM")
    with pytest.raises(SinkError):
        collect([{"n": n} for n in (1, 2, -1, 3)], sinks=[db.sink()], on_error="skip")
    assert db.run("select n from t") == [(1,), (2,)]


@pytest.fixture
def sqlite(tmp_path):
    db = Database("sqlite", partial(sqlite3.connect, tmp_path / "db"))
    db.run("create table t (n check (n <> 2), record, error, error_type, stage check (stage <> 'map'), timestamp)")
    return db


def test_a_refused_row_of_an_acknowledging_source_reaches_the_dead_letter_sink(sqlite, tmp_path):
    source = Input({"generate": {"mapping": "root.n = counter()", "count": 3, "interval": ""}})
    pipeline, _ = build(source, sinks=[sqlite.sink()])
    pipeline.set_error_strategy("dead_letter", sink=JSONLSink(tmp_path / "dead")).run_sync()
    assert json.loads((tmp_path / "dead").read_text())["record"] == {"n": 2}
    assert sqlite.run("select n from t") == [(1,), (3,)]


def test_a_dead_letter_that_the_database_refuses_ends_the_run(sqlite):
    pipeline, _ = build([1], MapStage(fail_on(1)))
    with pytest.raises(SinkError, match="CHECK constraint"):
        pipeline.set_error_strategy("dead_letter", sink=sqlite.sink()).run_sync()


def test_large_records_do_not_wait_for_a_full_batch(sqlite):
    stored = []
    count = CallbackSink(lambda _: stored.append(sqlite.run("select count(*) from t")[0][0]))
    collect([{"record": "x" * 5_000_000}] * 8, sinks=[sqlite.sink(), count])
    assert stored[-1] > 0


@pytest.mark.parametrize("key", [[], 3, [1]])
def test_a_wrong_key_is_refused(key):
    with pytest.raises(DataflowError, match="upsert_on must be a list"):
        DatabaseSink("t", sqlite3.connect, upsert_on=key)
