"""The whole journal as it stood at one moment, on a connection that cannot write."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from typing import Any

import psycopg
from psycopg.sql import SQL

from turnledger.domain.errors import Defect, SetupError, Unavailable
from turnledger.journal.migrate import pending_statements, table_exists
from turnledger.journal.queries import sql
from turnledger.journal.reader import Reader
from turnledger.journal.session import Connection, connect
from turnledger.journal.snapshots import Address, DefaultTable, Stored, Table

_MOST_ROWS = 2_000
_FETCH_BYTES = 4_000_000
_UNJOURNALED = """SELECT account, id FROM {} s WHERE account = coalesce(%(account)s, account) AND NOT EXISTS (
    SELECT FROM turnledger.cases c WHERE (c.account, c.workflow, c.id) = (s.account, %(workflow)s, s.id))"""


class History(Reader):
    def __init__(self, connection: Connection, url: str) -> None:
        super().__init__(connection)
        self._url = url
        self._cursors = count()
        self._abandoned = False

    def twin(self) -> AbstractContextManager["History"]:
        """The same moment on a second connection, for another thread."""
        return history(self._url, self.rows("audit_share_moment")[0][0])

    def abandon(self) -> None:
        """From any thread: makes the work that is reading stop at its next read."""
        self._abandoned = True

    def rows(self, statement: str, /, **parameters: Any) -> list[Any]:
        self._go_on()
        return super().rows(statement, **parameters)

    def _go_on(self) -> None:
        if self._abandoned:
            raise Unavailable("The audit was cancelled.")

    def scan(self, statement: str, /, **parameters: Any) -> Iterator[Any]:
        """Rows from a cursor on the server, a few at a time."""
        return self._scan(sql(statement), parameters)

    def _scan(self, statement: bytes, parameters: dict[str, Any]) -> Iterator[Any]:
        with self.connection.cursor(f"audit_{next(self._cursors)}", binary=True) as cursor:
            cursor.execute(statement, parameters)
            size = 16
            while rows := cursor.fetchmany(size):
                self._go_on()
                yield from rows
                # Rows may hold whole states, so wide ones are fetched fewer at a time.
                sample = rows[:: len(rows) // 16 + 1]
                width = sum(len(cell) for row in sample for cell in row if isinstance(cell, str | bytes))
                size = max(1, min(_MOST_ROWS, size * 4, _FETCH_BYTES * len(sample) // (width + 1)))

    def head(self) -> int:
        """The last position. Appends commit in order, so no lower one can appear later."""
        return int(self.rows("audit_head")[0][0])

    def default_table(self, workflow: str) -> DefaultTable | None:
        table = DefaultTable(workflow)
        return table if table_exists(self.connection, table.name) else None

    def snapshots(self, table: Table, cases: Sequence[Address]) -> Stored:
        """Raises `Defect` if the rows do not load, and `SetupError` if the table cannot be read at all."""
        try:
            with self.connection.transaction():
                return table.load(self.connection, cases, lock=False)()
        except (psycopg.ProgrammingError, psycopg.errors.ReadOnlySqlTransaction) as error:
            raise SetupError(_first_line(error)) from error
        except psycopg.DataError as error:
            raise Defect(f"The snapshot raised {type(error).__name__}") from error

    def unjournaled(self, table: DefaultTable, workflow: str, account: str | None) -> Iterator[Address]:
        """Rows of a table that only the runtime should write, of which the journal knows nothing."""
        return self._scan(
            _UNJOURNALED.format(table.name).encode(), {"account": account, "workflow": workflow}
        )


@contextmanager
def history(url: str, moment: str | None = None) -> Iterator[History]:
    connection = connect(url, name="turnledger-audit")
    try:
        connection.execute(sql("audit_session"), prepare=False)
        if moment:
            connection.execute(SQL("SET TRANSACTION SNAPSHOT {}").format(moment))
        check_schema(connection)
        yield History(connection, url)
    except psycopg.errors.InsufficientPrivilege as error:
        raise SetupError(f"The role needs SELECT on the turnledger schema: {_first_line(error)}.") from error
    except psycopg.OperationalError as error:
        raise Unavailable(f"The database did not answer: {_first_line(error)}") from error
    finally:
        connection.close()


def check_schema(connection: Connection) -> None:
    """For commands that work on a journal as they find it, and migrate nothing."""
    if not table_exists(connection, "turnledger.migrations"):
        raise SetupError("This database holds no journal. Check its URL, or the data folder.")
    if pending_statements(connection):
        raise SetupError("The database's schema is not up to date. Run turnledger migrate first.")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
