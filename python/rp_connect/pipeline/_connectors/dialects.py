"""How databases and their DB-API drivers differ. Names are always quoted, and values are always parameters."""

import sys
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from itertools import chain
from typing import Any

from rp_connect.pipeline._calls import resolve
from rp_connect.pipeline._errors import ConfigurationError, list_fields

Row = tuple[Any, ...]
_Converters = dict[Any, Callable[[Any], Any]]

_PLACEHOLDERS = {"qmark": "?", "numeric": ":{number}", "named": ":p{number}", "format": "%s", "pyformat": "%s"}
_ENCODING_ERRORS = (TypeError, ValueError, OverflowError, RecursionError)
_SEQUENCES = (list, tuple, set, frozenset)


class Fault(Enum):
    """What an error of an insert is blamed on."""

    VALUE = auto()
    FIELD = auto()
    """The row's fields do not suit the table."""
    OTHER = auto()
    """No row: the connection, the table, a lock or a privilege."""


class FieldError(ValueError):
    """No statement can be made for a row's fields."""


class Dialect:
    """Standard SQL, through a driver that we know no more of than DB-API says."""

    quote = '"'
    escapes_percent = True
    upserts = False
    begins = False
    """It knows `BEGIN`, `COMMIT` and `ROLLBACK` as statements."""
    value_faults: tuple[str, ...] = ()
    """Parts of the messages of errors that are about a value, though their class does not say so."""
    field_faults: tuple[str, ...] = ()

    def __init__(self, connection: Any, style: str, table: str, keys: Sequence[str]) -> None:
        self.connection = connection
        self._own = getattr(connection, "dbapi_connection", connection)
        self._style = style
        self._table = table
        self._keys = keys
        self._json_columns: set[str] = set()
        self._text_columns: set[str] = set()

    async def prepare(self) -> None:
        """Learn what must be known of the table."""

    async def autocommits(self) -> bool:
        """Return whether each statement is committed at once, unless a transaction is begun."""
        return getattr(self._own, "autocommit", None) is True

    async def was_rolled_back(self) -> bool:
        """Return whether the rollback that has just ended undid every row."""
        return True

    async def query(self, statement: str, *parameters: Any) -> list[Row]:
        """Run a statement, and return its rows if it has any."""
        cursor = await resolve(self.connection.cursor())
        await resolve(cursor.execute(statement, *parameters))
        rows = await resolve(cursor.fetchall()) if cursor.description else []
        await resolve(cursor.close())
        return [tuple(row.values() if isinstance(row, Mapping) else row) for row in rows]

    async def insert(self, columns: Row, rows: list[Row]) -> None:
        """Insert rows that have the same fields."""
        await self._execute_many(self._statement(columns), self._parameters(columns, rows))

    async def _execute_many(self, statement: str, parameters: list[Any]) -> None:
        cursor = await resolve(self.connection.cursor())
        await resolve(cursor.executemany(statement, parameters))
        await resolve(cursor.close())

    def fault(self, error: Exception) -> Fault:
        """Return what is to blame for an error of `insert`, or of the commit."""
        classes, text = {kind.__name__ for kind in type(error).__mro__}, str(error)
        if classes & {"IntegrityError", "DataError"}:
            return Fault.VALUE
        if isinstance(error, FieldError) or any(part in text for part in self.field_faults):
            return Fault.FIELD
        is_unsendable = isinstance(error, _ENCODING_ERRORS)
        return Fault.VALUE if is_unsendable or any(part in text for part in self.value_faults) else Fault.OTHER

    def explained(self, error: Exception) -> Exception:
        """Return the error to show for a refused row."""
        return error

    def _statement(self, columns: Row) -> str:
        names = list(map(str, columns))
        if "\0" in "".join(names):
            raise FieldError("a field's name holds a NUL")
        if missing := [key for key in self._keys if key not in names]:
            raise FieldError(f"upsert_on has {list_fields(missing)}, but the record has {list_fields(names)}")
        marks = ", ".join(_PLACEHOLDERS[self._style].format(number=place + 1) for place in range(len(columns)))
        head = f"INSERT INTO {self._table_name()} ({', '.join(map(self._quoted, names))})"
        others = [self._quoted(name) for name in names if name not in self._keys]
        tail = self._upsert(list(map(self._quoted, self._keys)), others) if self._keys else ""
        if self.escapes_percent and "format" in self._style:
            head, tail = head.replace("%", "%%"), tail.replace("%", "%%")
        return f"{head} VALUES ({marks}){tail}"

    def _upsert(self, keys: list[str], others: list[str]) -> str:
        changes = ", ".join(f"{name} = excluded.{name}" for name in others)
        return f" ON CONFLICT ({', '.join(keys)}) DO {f'UPDATE SET {changes}' if others else 'NOTHING'}"

    def _table_name(self) -> str:
        return ".".join(map(self._quoted, self._table.split(".")))

    def _quoted(self, name: str) -> str:
        return f"{self.quote}{name.replace(self.quote, 2 * self.quote)}{self.quote}"

    def _parameters(self, columns: Row, rows: list[Row]) -> list[Any]:
        from rp_connect.pipeline._json import as_cell, to_json

        kinds = set(map(type, chain.from_iterable(rows)))
        foreign: _Converters = dict.fromkeys(filter(self._is_foreign, kinds), as_cell)
        # A driver makes an array of a list, whatever the column is. Text for a JSON column is taken to be JSON.
        for_text: _Converters = foreign | {kind: as_cell for kind in kinds if issubclass(kind, _SEQUENCES)}
        for_json: _Converters = for_text | {
            kind: lambda value: to_json(value).decode() for kind in kinds & {bool, int, float}
        }
        converters = [
            for_json if name in self._json_columns else for_text if name in self._text_columns else foreign
            for name in map(self._folded, columns)
        ]
        if any(converters):
            rows = [
                tuple([by[type(it)](it) if type(it) in by else it for it, by in zip(row, converters, strict=True)])
                for row in rows
            ]
        if self._style == "named":
            return [{f"p{number}": value for number, value in enumerate(row, 1)} for row in rows]
        return rows

    def _folded(self, name: Any) -> str:
        return str(name)

    def _is_foreign(self, kind: type) -> bool:
        """Return whether the driver has no form for values of this type, so that they are stored as JSON has them."""
        return issubclass(kind, Mapping)


class _SQLite(Dialect):
    upserts = begins = True
    field_faults = ("has no column named",)

    async def autocommits(self) -> bool:
        chosen = getattr(self._own, "autocommit", None)  # Since Python 3.12, this overrides the isolation level.
        return chosen if isinstance(chosen, bool) else getattr(self._own, "isolation_level", "") is None

    def _is_foreign(self, kind: type) -> bool:
        import sqlite3

        adapted = (kind, sqlite3.PrepareProtocol) in sqlite3.adapters or hasattr(kind, "__conform__")
        return not adapted and not issubclass(kind, (type(None), int, float, str, bytes, bytearray, memoryview))


class _Postgres(Dialect):
    upserts = begins = True
    value_faults = ("cannot adapt type", "can't adapt type")
    # Bad data, a broken constraint, a view's check, a value of the wrong type or too large, and a trigger's refusal.
    _VALUE_STATES = ("22", "23", "44", "42804", "42846", "54000", "P0001")

    async def prepare(self) -> None:
        # A domain has the output function of its base type. The catalogue needs no right to read the table.
        statement = (
            "SELECT attname, typoutput FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
            f"WHERE attrelid = CAST(CAST({_PLACEHOLDERS[self._style].format(number=1)} AS text) AS regclass)"
        )
        columns = await self.query(statement, *self._parameters(("",), [(self._table_name(),)]))
        self._json_columns = {column for column, output in columns if output in ("json_out", "jsonb_out")}
        self._text_columns = {column for column, output in columns if output in ("textout", "varcharout")}

    def fault(self, error: Exception) -> Fault:
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        if error.args and isinstance(error.args[0], dict):  # pg8000 gives the fields of the server's message.
            state = error.args[0].get("C")
        if not state:
            return super().fault(error)
        return Fault.FIELD if state == "42703" else Fault.VALUE if state.startswith(self._VALUE_STATES) else Fault.OTHER


class _PG8000(_Postgres):
    escapes_percent = False  # It parses the statement, and leaves quoted names as they are.

    async def _execute_many(self, statement: str, parameters: list[Any]) -> None:
        # It encodes values in the middle of an exchange. If that fails, each later answer goes to the wrong statement.
        for row in parameters:
            for value in row.values() if type(row) is dict else row:
                if type(value) is str and not value.isascii():
                    value.encode()
        try:
            await super()._execute_many(statement, parameters)
        except _ENCODING_ERRORS as error:
            raise RuntimeError(f"pg8000 could not encode a value, and cannot go on: {error}") from error


class _DuckDB(Dialect):
    """Its `cursor()` opens another connection, with a transaction of its own, so none is used."""

    upserts = begins = True
    value_faults = ("transform python value", "Python Conversion Failure")
    field_faults = ("does not have a column with name",)

    async def prepare(self) -> None:
        columns = await self.query(f"DESCRIBE {self._table_name()}")
        self._json_columns = {self._folded(column[0]) for column in columns if column[1] == "JSON"}
        self._text_columns = {self._folded(column[0]) for column in columns if column[1] == "VARCHAR"}

    async def autocommits(self) -> bool:
        return True

    async def query(self, statement: str, *parameters: Any) -> list[Row]:
        return list(self.connection.execute(statement, *parameters).fetchall())

    async def _execute_many(self, statement: str, parameters: list[Any]) -> None:
        self.connection.executemany(statement, parameters)

    def _folded(self, name: Any) -> str:
        return str(name).lower()


class _MySQL(Dialect):
    quote = "`"
    upserts = begins = True
    value_faults = ("can not be used with MySQL",)
    # Drivers take these for operational errors: a clash with another key (see `_upsert`), a wrong date or other value,
    # a field with no default, a trigger's refusal, bad JSON, and a failed check in MySQL and in MariaDB.
    _VALUE_CODES = frozenset({1242, 1265, 1292, 1364, 1366, 1644, 3140, 3819, 4025})
    _UNKNOWN_COLUMN, _INCOMPLETE_ROLLBACK, _FAILED_SUBQUERY = 1054, 1196, 1242

    async def prepare(self) -> None:
        if not self._keys:
            return
        indexes: dict[str, set[str]] = {}
        for _, is_plain, index, _, column, *_ in await self.query(f"SHOW INDEX FROM {self._table_name()}"):
            if not int(is_plain):
                indexes.setdefault(index, set()).add(str(column).lower())
        # Other databases refuse the statement. This one would insert every repeat.
        if {key.lower() for key in self._keys} not in indexes.values():
            raise ConfigurationError(f"upsert_on: {self._table} has no unique key of {list_fields(self._keys)}")

    async def autocommits(self) -> bool:
        ask = getattr(self._own, "get_autocommit", None)
        return bool(await resolve(ask())) if ask else await super().autocommits()

    async def was_rolled_back(self) -> bool:
        return all(warning[1] != self._INCOMPLETE_ROLLBACK for warning in await self.query("SHOW WARNINGS"))

    async def _execute_many(self, statement: str, parameters: list[Any]) -> None:
        if not self._keys or "%%" not in statement:
            return await super()._execute_many(statement, parameters)
        # Drivers differ on whether `executemany` reads `%%` after the values as `%`.
        cursor = await resolve(self.connection.cursor())
        for row in parameters:
            await resolve(cursor.execute(statement, row))
        await resolve(cursor.close())

    def fault(self, error: Exception) -> Fault:
        code = _code(error)
        if code == self._UNKNOWN_COLUMN:
            return Fault.FIELD
        return Fault.VALUE if isinstance(code, int) and code in self._VALUE_CODES else super().fault(error)

    def _upsert(self, keys: list[str], others: list[str]) -> str:
        # The update follows a clash with any unique key, and must not overwrite a row that is not this one. Only a
        # failing subquery can refuse that from inside the statement.
        is_same_row = " AND ".join(f"{key} <=> VALUES({key})" for key in keys)
        guard = f"{keys[0]} = IF({is_same_row}, {keys[0]}, (SELECT NULL UNION ALL SELECT NULL))"
        return f" ON DUPLICATE KEY UPDATE {', '.join([guard, *(f'{name} = VALUES({name})' for name in others)])}"

    def explained(self, error: Exception) -> Exception:
        if self._keys and _code(error) == self._FAILED_SUBQUERY:
            return ValueError("the row clashes with another on a unique key that is not that of upsert_on")
        return error

    def _is_foreign(self, kind: type) -> bool:
        return issubclass(kind, (Mapping, *_SEQUENCES))


def _code(error: Exception) -> object:
    return getattr(error, "errno", None) or next(iter(error.args), None)


_BY_DRIVER = {
    "sqlite": _SQLite,
    "psycopg": _Postgres,
    "pg8000": _PG8000,
    "duckdb": _DuckDB,
    "mysql": _MySQL,
    "mariadb": _MySQL,
}


def dialect_of(connection: Any, table: str, keys: Sequence[str]) -> Dialect:
    """Return the dialect of a connection's driver."""
    driver, style = _find_driver(connection)
    if style not in _PLACEHOLDERS:
        raise ConfigurationError(f"{driver} has the unknown paramstyle {style!r}")
    kind = next((kind for name, kind in _BY_DRIVER.items() if name in driver.lower()), Dialect)
    if keys and not kind.upserts:
        raise ConfigurationError(f"upsert_on needs a driver for SQLite, Postgres, MySQL or DuckDB, got {driver}")
    return kind(connection, style, table, keys)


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
