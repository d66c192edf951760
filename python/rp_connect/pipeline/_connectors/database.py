"""Inserting records through any DB-API driver."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from rp_connect.pipeline._calls import resolve
from rp_connect.pipeline._connectors.batching import BatchingSink
from rp_connect.pipeline._errors import ConfigurationError, SinkError, describe, require_callable
from rp_connect.pipeline._parts import Records, Run

_PLACEHOLDERS = {"qmark": "?", "numeric": ":{number}", "named": ":p{number}", "format": "%s", "pyformat": "%s"}
_SQLITE_TYPES = (type(None), int, float, str, bytes, bytearray, memoryview)
_BACKTICK_DRIVERS = ("mysql", "mariadb")


class DatabaseSink(BatchingSink):
    """Inserts dicts into `table` (or `schema.table`), with a commit for each batch.

    `connection_factory` is called once for a run, and its connection is closed at the end. A field that a record lacks
    gets its column's default, and a dict in a field is stored as JSON.
    """

    def __init__(self, table: str, connection_factory: Callable[[], Any], batch_size: int = 500) -> None:
        # A sqlite3 connection is itself callable.
        if hasattr(type(connection_factory), "cursor"):
            raise ConfigurationError("connection_factory must be a function that opens a connection, got a connection")
        require_callable(connection_factory=connection_factory)
        super().__init__(batch_size)
        self.table = table
        self._connect = connection_factory
        self._connection: Any = None
        self._style = "qmark"
        self._quote = '"'
        self._is_sqlite = False

    async def open_part(self, run: Run) -> None:
        await self._open()

    async def close_part(self, failed: bool) -> None:
        await super().close_part(failed)
        connection, self._connection = self._connection, None
        if connection is not None:
            await resolve(connection.close())

    async def _open(self) -> None:
        self._connection = await resolve(self._connect())
        driver, self._style = _find_driver(self._connection)
        if self._style not in _PLACEHOLDERS:
            raise ConfigurationError(f"{driver} has the unknown paramstyle {self._style!r}")
        self._quote = "`" if any(name in driver.lower() for name in _BACKTICK_DRIVERS) else '"'
        self._is_sqlite = "sqlite" in driver

    def _prepare(self, records: Records) -> Records:
        if set(map(type, records)) != {dict}:
            records = list(map(self._as_mapping, records))
        if not all(records):
            raise SinkError(f"cannot insert into {self.table}: a record has no fields")
        return [(tuple(record), tuple(record.values())) for record in records]

    def _as_mapping(self, record: Any) -> Mapping[Any, Any]:
        from rp_connect.pipeline._json import without_messages

        mapping = without_messages(record, depth=0)
        if not isinstance(mapping, Mapping):
            hint = "; FlattenStage turns lists into their items" if isinstance(mapping, list) else ""
            raise SinkError(f"DatabaseSink needs dict records, got a {type(mapping).__name__}{hint}")
        return mapping

    async def _send(self, batch: Records) -> None:
        if self._connection is None:
            await self._open()
        try:
            cursor = await resolve(self._connection.cursor())
            for columns, group in groupby(batch, itemgetter(0)):
                await resolve(cursor.executemany(self._statement(columns), self._parameters([row for _, row in group])))
            await resolve(cursor.close())
            await resolve(self._connection.commit())
        except Exception as error:
            with suppress(Exception):  # The first failure is the one to report.
                await resolve(self._connection.rollback())
            raise SinkError(f"cannot insert into {self.table}: {describe(error)}") from error

    def _statement(self, columns: tuple[Any, ...]) -> str:
        table = ".".join(map(self._quoted, self.table.split(".")))
        marks = ", ".join(_PLACEHOLDERS[self._style].format(number=place + 1) for place in range(len(columns)))
        return f"INSERT INTO {table} ({', '.join(map(self._quoted, columns))}) VALUES ({marks})"

    def _quoted(self, name: Any) -> str:
        text = str(name).replace(self._quote, 2 * self._quote)
        return f"{self._quote}{text.replace('%', '%%') if 'format' in self._style else text}{self._quote}"

    def _parameters(self, rows: list[Any]) -> list[Any]:
        if foreign := set(filter(self._is_foreign, set(map(type, chain.from_iterable(rows))))):
            from rp_connect.pipeline._json import as_cell

            rows = [tuple([as_cell(value) if type(value) in foreign else value for value in row]) for row in rows]
        if self._style == "named":
            return [{f"p{number}": value for number, value in enumerate(row, 1)} for row in rows]
        return rows

    def _is_foreign(self, kind: type) -> bool:
        """Return whether the driver has no form for values of this type, so that they are stored as JSON has them."""
        if not self._is_sqlite:
            # Other databases than MySQL have arrays, to which their drivers adapt lists.
            return issubclass(kind, (dict, list, tuple) if self._quote == "`" else dict)
        import sqlite3

        adapted = (kind, sqlite3.PrepareProtocol) in sqlite3.adapters or hasattr(kind, "__conform__")
        return not adapted and not issubclass(kind, _SQLITE_TYPES)


def _find_driver(connection: object) -> tuple[str, str]:
    """Return the name of the module that a connection comes from, and its parameter style."""
    # A pool's wrapper, such as SQLAlchemy's, holds the driver's own connection.
    for each in (connection, getattr(connection, "dbapi_connection", None)):
        for kind in type(each).__mro__:
            name = kind.__module__
            while name:
                if isinstance(style := getattr(sys.modules.get(name), "paramstyle", None), str):
                    return name, style
                name = name.rpartition(".")[0]
    return type(connection).__module__, "qmark"
