"""The reads and writes that erasure needs, on one connection and inside one account."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg import errors
from psycopg.rows import args_row

from turnledger.domain.batch import Lease
from turnledger.domain.blocks import Reply
from turnledger.domain.cases import Snapshot
from turnledger.domain.errors import NotAllowed, TurnledgerError, Unavailable
from turnledger.domain.events import RecordedEvent
from turnledger.domain.plan import Ending, Memory
from turnledger.domain.values import CaseKey
from turnledger.domain.workflow import Workflow
from turnledger.journal.history import check_schema
from turnledger.journal.lookups import load_cases, read_back
from turnledger.journal.migrate import table_exists
from turnledger.journal.queries import sql
from turnledger.journal.session import Connection, connect
from turnledger.journal.snapshots import AdaptedTable, DefaultTable, Tables
from turnledger.journal.turn_steps import Delivering, deliver

T = TypeVar("T")
Rows = Callable[[], Iterator[T]]

_TRIES = 5
_ROWS_AT_ONCE = 32


class TurnRow(NamedTuple):
    """The JSON columns stay text, so that a turn of any stored format can be erased."""

    id: str
    attempt: int
    phase: str
    commands: list[str]
    input: str | None
    plan: str | None
    ending: str | None
    reply: str | None
    memory: str | None

    @property
    def finished(self) -> bool:
        return self.phase in ("delivered", "failed")


class CardRow(NamedTuple):
    id: str
    raised_in: str
    bound: bool
    body: str


@contextmanager
def open_records(
    url: str, account: str, workflows: Mapping[str, Workflow[Any]], *, read_only: bool
) -> Iterator["Records"]:
    with connect(url, name="turnledger-erasure") as connection:
        try:
            check_schema(connection)
            yield Records(connection, account, Tables(workflows), read_only=read_only)
        except psycopg.Error as error:
            # The server's detail quotes row values, so only its first line goes on.
            cause = error.diag.message_primary or type(error).__name__
            if isinstance(error, psycopg.OperationalError):
                raise Unavailable(f"The erasure did not finish: {cause}. Run it again.") from None
            raise NotAllowed(f"The database refused the erasure: {cause}.") from None


class Records:
    def __init__(self, connection: Connection, account: str, tables: Tables, *, read_only: bool) -> None:
        self._connection, self._account, self._tables = connection, account, tables
        [(self.started, *_)] = self.run("erasure_session", read_only="on" if read_only else "off")

    def run(self, statement: str, /, **parameters: Any) -> list[Any]:
        values = {name: list(v) if isinstance(v, set | dict) else v for name, v in parameters.items()}
        cursor = self._connection.execute(sql(statement), {"account": self._account, **values}, prepare=False)
        return cursor.fetchall() if cursor.description else []

    def ids(self, statement: str, /, **parameters: Any) -> set[str]:
        return {id for (id,) in self.run(statement, **parameters)}

    def transact(self, work: Callable[[], T]) -> T:
        """`work` runs again if it loses a lock to a turn."""
        for _ in range(_TRIES):
            try:
                with self._connection.transaction():
                    return work()
            except (errors.DeadlockDetected, errors.LockNotAvailable):
                continue
        raise Unavailable("The erasure did not finish: its rows stayed locked. Run it again.")

    @contextmanager
    def conversation(self, conversation: str) -> Iterator[tuple[Rows[TurnRow], Rows[CardRow]]]:
        """Its turns and its cards. Each reading gives the same rows, whatever has been written since."""
        with (
            self._rereadable("erasure_turns", TurnRow, conversation) as turns,
            self._rereadable("erasure_cards", CardRow, conversation) as cards,
        ):
            yield turns, cards

    @contextmanager
    def _rereadable(self, statement: str, row: Callable[..., T], conversation: str) -> Iterator[Rows[T]]:
        with self._connection.cursor(statement, row_factory=args_row(row), scrollable=True) as cursor:
            cursor.execute(sql(statement), {"conversation": conversation})

            def rows() -> Iterator[T]:
                cursor.scroll(0, "absolute")
                while some := cursor.fetchmany(_ROWS_AT_ONCE):
                    yield from some

            yield rows

    def events(self, commands: Collection[str]) -> list[RecordedEvent]:
        return read_back(self._connection, [(self._account, list(commands))])[0]

    def finish(self, turn: TurnRow, reply: Reply, ending: Ending) -> None:
        """Fences the attempt that holds the turn, and ends it."""
        for (attempt,) in self.run("erasure_fence", ids=[turn.id]):
            [stored] = deliver(
                self._connection, [Delivering(Lease(turn.id, attempt), reply, Memory(), ending)]
            )
            if not isinstance(stored, TurnledgerError):
                return
        raise errors.LockNotAvailable("The turn moved on meanwhile.")

    def listed(self, owner: str) -> set[CaseKey]:
        """The owner's cases in the application's own tables."""
        return {
            CaseKey(name, case_id)
            for name, table in self._tables.tables.items()
            for case_id in table.owned(self._connection, self._account, owner) or ()
        }

    def snapshot(self, case: CaseKey) -> Snapshot | None:
        """None if the state cannot be read, which is no reason to keep it."""
        if case.workflow not in self._tables.tables:
            return None
        try:
            [found] = load_cases(self._tables, self._connection, [(self._account, [case])])
        except TurnledgerError:
            return None
        return found[0] if isinstance(found, list) else None

    def erase_snapshot(self, case: CaseKey, *, write: bool) -> bool:
        """False if the state is in a table of the application's that has no hook for this."""
        ours, table = DefaultTable(case.workflow), self._tables.tables.get(case.workflow)
        has_ours = table_exists(self._connection, ours.name)
        if has_ours and write:
            ours.erase(self._connection, (self._account, case.id))
        if not isinstance(table, AdaptedTable):
            return has_ours
        if write:
            table.erase(self._connection, (self._account, case.id))
        return table.can_erase
