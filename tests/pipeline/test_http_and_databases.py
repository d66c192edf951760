"""The HTTP and database parts, against a real server and a real database."""

import json
import sqlite3
import sys
import threading
from contextlib import closing
from decimal import Decimal
from functools import partial
from types import SimpleNamespace
from uuid import UUID

import pytest

from rp_connect.pipeline import (
    CallbackSink,
    ConfigurationError,
    DatabaseSink,
    HTTPSink,
    HTTPSource,
    SinkError,
    SourceError,
)
from tests.pipeline.helpers import collect


@pytest.mark.parametrize(("body", "expected"), [(b"[1, 2]", [1, 2]), (b'{"a": [1]}', [{"a": [1]}]), (b"", [])])
def test_a_request(serve, body, expected):
    server = serve([body])
    assert collect(HTTPSource(f"{server.url}?a=1", headers={"X-Key": "k"}, params={"b": "x&y"})) == expected
    assert [(r.path, r.headers["X-Key"]) for r in server.requests] == [("/data?a=1&b=x%26y", "k")]


def test_a_response_streams(serve):
    seen = threading.Event()

    def chunks():
        yield b'{"n": 1}\n'
        assert seen.wait(30)
        yield b'{"n": 2}\n'

    assert collect(HTTPSource(serve(chunks()).url), sinks=[CallbackSink(lambda _: seen.set())]) == [{"n": 1}, {"n": 2}]


def test_headers_do_not_follow_a_redirect_to_another_server(serve):
    other = serve([b"[1]"])
    assert collect(HTTPSource(serve(status=302, Location=other.url).url, headers={"X-Key": "secret"})) == [1]
    assert "X-Key" not in other.requests[0].headers


def test_failures_name_their_cause_and_no_secret(serve):
    url = serve(status=503).url
    with pytest.raises(SourceError, match=f"^GET {url} answered HTTP 503 Service Unavailable$"):
        collect(HTTPSource(url.replace("//", "//user:secret@") + "?token=secret"))
    with pytest.raises(SourceError, match="line 1: invalid JSON"):
        collect(HTTPSource(serve([b"<html>"]).url))
    with pytest.raises(SourceError, match="RemoteProtocolError"):
        collect(HTTPSource(serve([b"1\n2\n"], **{"Content-Length": "99"}).url))
    for status in 302, 400:
        with pytest.raises(SinkError, match=f"HTTP {status}"):
            collect([1], sinks=[HTTPSink(serve(status=status, Location=url).url)])


@pytest.mark.parametrize(("size", "bodies"), [(1, ["a", {"b": 1}, 3]), (2, [["a", {"b": 1}], [3]])])
def test_posting(serve, size, bodies):
    server = serve()
    collect(["a", {"b": 1}, 3], sinks=[HTTPSink(server.url, {"X-Key": "k"}, size)])
    assert [json.loads(request.body) for request in server.requests] == bodies
    assert {(r.headers["Content-Type"], r.headers["X-Key"]) for r in server.requests} == {("application/json", "k")}


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        connection.execute('create table "order" (id primary key, "a ""b""); --" default 9)')
        yield SimpleNamespace(
            connect=lambda: sqlite3.connect(tmp_path / "db"),
            rows=lambda: connection.execute('select * from "order"').fetchall(),
        )


def test_inserting(database):
    odd, log = 'a "b"); --', []

    def connect():
        log.append("CONNECT")
        connection = database.connect()
        connection.set_trace_callback(log.append)
        return connection

    records = [{"id": 1, odd: "'); drop"}, {odd: {"x": [1]}, "id": 2}, {"id": 3}]
    collect(records, sinks=[DatabaseSink("main.order", connect, batch_size=2)])
    assert database.rows() == [(1, "'); drop"), (2, '{"x":[1]}'), (3, 9)]
    assert (log.count("CONNECT"), log.count("COMMIT")) == (1, 2)


def test_a_batch_that_fails_is_rolled_back(database):
    with pytest.raises(SinkError, match="cannot insert into order: IntegrityError"):
        collect([{"id": n} for n in (1, 2, 3, 3)], sinks=[DatabaseSink("order", database.connect, 2)])
    assert database.rows() == [(1, 9), (2, 9)]
    with pytest.raises(SinkError, match="got a list; FlattenStage"):
        collect([[{"id": 5}]], sinks=[DatabaseSink("order", database.connect)])


@pytest.mark.parametrize(
    ("driver", "style", "statement", "rows"),
    [
        ("driver", "numeric", 'INSERT INTO "t" ("a", "b%") VALUES (:1, :2)', [(1, 2)]),
        ("driver", "named", 'INSERT INTO "t" ("a", "b%") VALUES (:p1, :p2)', [{"p1": 1, "p2": 2}]),
        ("driver", "pyformat", 'INSERT INTO "t" ("a", "b%%") VALUES (%s, %s)', [(1, 2)]),
        ("MySQLdb", "format", "INSERT INTO `t` (`a`, `b%%`) VALUES (%s, %s)", [(1, 2)]),
    ],
)
def test_the_drivers_own_style_is_used(monkeypatch, driver, style, statement, rows):
    calls = []

    class Connection:
        __module__ = f"{driver}.connections"
        cursor = commit = close = lambda self: self

        def executemany(self, *arguments):
            calls.append(arguments)

    monkeypatch.setitem(sys.modules, driver, SimpleNamespace(paramstyle=style))
    collect([{"a": 1, "b%": 2}], sinks=[DatabaseSink("t", Connection)])
    assert calls == [(statement, rows)]


def test_sqlite_stores_the_types_that_it_lacks_as_text(tmp_path):
    connect = partial(sqlite3.connect, tmp_path / "types.db")
    with closing(connect()) as reader:
        reader.execute("CREATE TABLE t (a)")
        with pytest.raises(ConfigurationError, match="got a connection"):
            DatabaseSink("t", reader)
        with pytest.raises(SinkError, match="into t: a record has no fields"):
            collect([{}], sinks=[DatabaseSink("t", connect)])
        values = [Decimal("0.10"), UUID(int=1), {1}, b"x", None]
        collect([{"a": value} for value in values], sinks=[DatabaseSink("t", connect)])
        assert [a for (a,) in reader.execute("SELECT a FROM t")] == ["0.10", str(UUID(int=1)), "[1]", b"x", None]
