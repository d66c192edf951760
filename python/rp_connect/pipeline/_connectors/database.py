"""Inserting records through any DB-API driver."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from rp_connect.pipeline._calls import resolve
from rp_connect.pipeline._connectors.batching import BatchingSink
from rp_connect.pipeline._connectors.dialects import Dialect, Fault, dialect_of
from rp_connect.pipeline._errors import ConfigurationError, SinkError, describe, require_callable
from rp_connect.pipeline._parts import Failure, Records, Run

_REPEAT_WORDS = ("unique", "duplicate")


class DatabaseSink(BatchingSink):
    """Inserts dicts into `table` (or `schema.table`), with a commit for each batch.

    `connection_factory` is called once for a run, and its connection is closed at the end. A field that a record lacks
    gets its column's default, and a dict in a field is stored as JSON. `upsert_on` names the columns of a unique key: a
    record whose key is there already updates that row. A row that the database refuses goes to the error strategy.
    """

    def __init__(
        self,
        table: str,
        connection_factory: Callable[[], Any],
        batch_size: int = 500,
        *,
        upsert_on: str | Sequence[str] | None = None,
    ) -> None:
        # A sqlite3 connection is itself callable.
        if hasattr(type(connection_factory), "cursor"):
            raise ConfigurationError("connection_factory must be a function that opens a connection, got a connection")
        require_callable(connection_factory=connection_factory)
        super().__init__(batch_size)
        self.table = table
        self.upsert_on = _column_names(upsert_on)
        self._connect = connection_factory
        self._connection: Any = None
        self._dialect: Dialect | None = None
        self._report: Callable[[str, Any, Exception], Awaitable[None]] | None = None
        self._has_stored = self._autocommits = False

    async def open_part(self, run: Run) -> None:
        self._report = run.report if run.sink_may_refuse(self) else None
        await self._open()

    async def close_part(self, failed: bool) -> None:
        await super().close_part(failed)
        connection, self._connection, self._dialect, self._report = self._connection, None, None, None
        if connection is not None:
            await resolve(connection.close())

    async def _open(self) -> Dialect:
        if self._connection is None:
            self._connection = await resolve(self._connect())
        dialect = dialect_of(self._connection, self.table, self.upsert_on)
        self._has_stored = False
        self._autocommits = await dialect.autocommits()
        try:
            await dialect.prepare()
            # A table that the factory has made must outlast a rollback, and an idle run must hold no transaction.
            await resolve(self._connection.commit())
        except ConfigurationError:
            raise
        except Exception as error:
            raise self._error(error) from error
        self._dialect = dialect
        return dialect

    def _prepare(self, records: Records) -> Records:
        mappings = records if set(map(type, records)) == {dict} else list(map(self._as_mapping, records))
        if not all(mappings):
            raise SinkError(f"cannot insert into {self.table}: a record has no fields")
        return [(tuple(each), tuple(each.values()), record) for each, record in zip(mappings, records, strict=True)]

    def _as_mapping(self, record: Any) -> Mapping[Any, Any]:
        from rp_connect.pipeline._json import without_messages

        mapping = without_messages(record, depth=0)
        if not isinstance(mapping, Mapping):
            hint = "; FlattenStage turns lists into their items" if isinstance(mapping, list) else ""
            raise SinkError(f"DatabaseSink needs dict records, got a {type(mapping).__name__}{hint}")
        return mapping

    async def _send(self, batch: Records) -> None:
        dialect = self._dialect or await self._open()
        if self._report is None:
            if error := await self._store(dialect, batch):
                raise self._error(error) from error
            return
        # Without transactions, the rows before a refused one would be stored twice.
        parts = [[row] for row in batch] if self._autocommits and not dialect.begins else [batch]
        refusals = [refusal for part in parts for refusal in await self._store_the_good(dialect, part)]
        # If the very first rows all have the wrong fields, the table is at fault, and every record would be refused.
        if not self._has_stored and all(dialect.fault(error) is Fault.FIELD for _, error in refusals):
            raise self._error(refusals[0].error) from refusals[0].error
        for record, error in refusals:
            await self._report(type(self).__name__, record, error)

    async def _store_the_good(self, dialect: Dialect, rows: Records) -> list[Failure]:
        """Store the rows that the database takes, and return the others, which are found by halving."""
        if (error := await self._store(dialect, rows)) is None:
            return []
        if len(rows) == 1:
            return [Failure(rows[0][2], error)]
        half = len(rows) // 2
        return await self._store_the_good(dialect, rows[:half]) + await self._store_the_good(dialect, rows[half:])

    async def _store(self, dialect: Dialect, rows: Records) -> Exception | None:
        """Store all the rows or none. Return the error if a row is to blame, and raise any other."""
        by_statement = self._autocommits and dialect.begins
        try:
            if by_statement:
                await dialect.query("BEGIN")
            for columns, group in groupby(rows, itemgetter(0)):
                await dialect.insert(columns, [row[1] for row in group])
            await (dialect.query("COMMIT") if by_statement else resolve(self._connection.commit()))
        except Exception as error:
            try:
                await (dialect.query("ROLLBACK") if by_statement else resolve(self._connection.rollback()))
                is_undone = len(rows) == 1 or await dialect.was_rolled_back()
            except Exception as second:
                is_undone = "no transaction is active" in str(second)  # The error had ended it.
            if not is_undone or dialect.fault(error) is Fault.OTHER:
                raise self._error(error) from error
            return dialect.explained(error)
        self._has_stored = True
        return None

    def _error(self, error: Exception) -> SinkError:
        cause = describe(error)
        if not self.upsert_on and any(word in cause.lower() for word in _REPEAT_WORDS):
            cause += ". If records can come again, give upsert_on=[...] the columns of the key"
        return SinkError(f"cannot insert into {self.table}: {cause}")


def _column_names(names: Any) -> list[str]:
    if names is None:
        return []
    listed = [names] if isinstance(names, str) else names
    if not isinstance(listed, list | tuple) or not listed or not all(isinstance(name, str) for name in listed):
        raise ConfigurationError(f"upsert_on must be a list of the names of a key's columns, got {names!r}")
    return list(listed)
