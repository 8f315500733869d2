"""Where a workflow's state lives: in a table that we create, or behind the application's own adapter."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol

import psycopg
from psycopg.sql import Identifier
from pydantic_core import from_json, to_json

from turnledger.domain.cases import Snapshot, Snapshots
from turnledger.domain.errors import Defect, DefinitionError, TurnledgerError
from turnledger.domain.values import Caller, CaseKey
from turnledger.domain.workflow import Workflow
from turnledger.journal.names import terms_for, terms_of
from turnledger.journal.queries import as_json
from turnledger.journal.session import Connection

Address = tuple[str, str]
"""An account and a case id."""
Stored = dict[Address, bytes]


class Table(Protocol):
    definitions: Mapping[str, str]
    """Statements for `migrate`, each under the name of a table whose absence calls for it."""

    def load(self, connection: Connection, cases: Sequence[Address], *, lock: bool) -> Callable[[], Stored]:
        """Asks now and answers when called, so that several reads can share a round trip."""

    def save(self, connection: Connection, states: Mapping[Address, bytes], new: set[Address]) -> Stored:
        """Returns the states as they will load."""

    def owned(self, connection: Connection, account: str, owner: str) -> Sequence[str] | None:
        """Every case of the owner, or None if the journal's own list of them is whole."""


class DefaultTable:
    def __init__(self, workflow: str) -> None:
        self.name = name = Identifier("public", f"{workflow}_snapshots").as_string()
        self.definitions: Mapping[str, str] = {
            name: f"CREATE TABLE {name} (account text NOT NULL, id text NOT NULL, state json NOT NULL, "
            "PRIMARY KEY (account, id)) WITH (fillfactor = 70);"
        }
        rows = "json_to_recordset(%s::json) AS b (account text, id text, state text)"
        row = f"SELECT state::text FROM {name} WHERE account = b.account AND id = b.id LIMIT 1"
        self._load = f"SELECT b.account, b.id, s.state FROM {rows}, LATERAL ({row}) s".encode()
        self._lock = self._load.replace(b"LIMIT 1", b"LIMIT 1 FOR NO KEY UPDATE")
        self._insert = f"INSERT INTO {name} (account, id, state) SELECT account, id, state::json FROM {rows}"
        self._upsert = f"{self._insert} ON CONFLICT (account, id) DO UPDATE SET state = excluded.state"

    def load(self, connection: Connection, cases: Sequence[Address], *, lock: bool) -> Callable[[], Stored]:
        batch = as_json([{"account": account, "id": case_id} for account, case_id in cases])
        cursor = connection.execute(self._lock if lock else self._load, [batch])
        return lambda: {(account, case_id): state.encode() for account, case_id, state in cursor.fetchall()}

    def save(self, connection: Connection, states: Mapping[Address, bytes], new: set[Address]) -> Stored:
        # A new row is only inserted, so that one which appeared meanwhile is never overwritten.
        for statement, is_new in ((self._insert, True), (self._upsert, False)):
            rows = [
                {"account": address[0], "id": address[1], "state": data.decode()}
                for address, data in states.items()
                if (address in new) == is_new
            ]
            if rows:
                connection.execute(statement.encode(), [as_json(rows)])
        return dict(states)

    def owned(self, connection: Connection, account: str, owner: str) -> None:
        return None

    def erase(self, connection: Connection, address: Address) -> None:
        connection.execute(f"DELETE FROM {self.name} WHERE account = %s AND id = %s".encode(), address)


class AdaptedTable:
    """Besides lock, load and save, an adapter may have create, owned, erase, check and definitions."""

    def __init__(self, workflow: Workflow[Any], adapter: Snapshots[Any]) -> None:
        self._workflow = workflow
        self._adapter = adapter
        self.definitions: Mapping[str, str] = getattr(adapter, "definitions", {})
        self._create = getattr(adapter, "create", None) or adapter.save
        self._owned = getattr(adapter, "owned", None)
        self._erase = getattr(adapter, "erase", None)
        self._check = getattr(adapter, "check", None)
        self.can_erase = self._erase is not None
        # Rows that the runtime never wrote have owners too. Left unlisted, they would hide an ambiguity.
        if workflow.has_owner and not self._owned:
            raise DefinitionError(
                f"Workflow {workflow.name!r} reads its owner from the state, so its snapshots must list an "
                "owner's cases: give them owned(connection, account, owner), or owner_column=."
            )
        if self._owned and not workflow.has_owner:
            raise DefinitionError(
                f"Workflow {workflow.name!r} needs owner=, since its snapshots list owners."
            )

    def load(self, connection: Connection, cases: Sequence[Address], *, lock: bool) -> Callable[[], Stored]:
        found = {}
        for address in cases:
            if lock:
                self._call(self._adapter.lock, connection, *address)
            if (state := self._call(self._adapter.load, connection, *address)) is not None:
                found[address] = self._workflow.codec.dump(state)
        return lambda: found

    def save(self, connection: Connection, states: Mapping[Address, bytes], new: set[Address]) -> Stored:
        for address, data in states.items():
            write = self._create if address in new else self._adapter.save
            self._call(write, connection, *address, self._workflow.parse(data))
        # Columns round and triggers rewrite, and the journal must hold what the tables really hold.
        saved = self.load(connection, list(states), lock=False)()
        if len(saved) < len(states):
            raise Defect(f"The snapshots of {self._workflow.name} do not load a case that they just saved")
        return saved

    def owned(self, connection: Connection, account: str, owner: str) -> Sequence[str] | None:
        if (owned := self._owned) is None:
            return None
        ids: list[str] = self._call(lambda: [str(case_id) for case_id in owned(connection, account, owner)])
        return ids

    def erase(self, connection: Connection, address: Address) -> None:
        if self._erase:
            self._call(self._adapter.lock, connection, *address)
            self._call(self._erase, connection, *address)

    def check(self, connection: Connection) -> None:
        if self._check:
            self._call(self._check, connection)

    def _call(self, method: Callable[..., Any], *args: Any) -> Any:
        try:
            return method(*args)
        except (psycopg.Error, TurnledgerError):
            raise
        except Exception as error:
            raise Defect(f"The snapshots of {self._workflow.name} raised {type(error).__name__}") from error


def table_of(workflow: Workflow[Any]) -> Table:
    return AdaptedTable(workflow, workflow.snapshots) if workflow.snapshots else DefaultTable(workflow.name)


class CaseRow(NamedTuple):
    """What our own schema knows of a case. A row that the runtime has never written has none."""

    revision: int = 0
    digest: str | None = None
    owner: str | None = None
    workflow_version: int | None = None
    events: int = 0
    label: str | None = None
    conversation: str | None = None


NO_ROW = CaseRow()


def case_rows(cursor: psycopg.Cursor[Any]) -> dict[str, CaseRow]:
    """By stream."""
    return {row[0]: CaseRow._make(row[1:]) for row in cursor.fetchall()}


class Tables:
    def __init__(self, workflows: Mapping[str, Workflow[Any]]) -> None:
        self.workflows = workflows
        self.tables: dict[str, Table] = {name: table_of(workflow) for name, workflow in workflows.items()}

    def load(
        self, connection: Connection, cases: Sequence[tuple[str, CaseKey]], *, lock: bool = False
    ) -> Callable[[], dict[tuple[str, CaseKey], bytes]]:
        """Locks are taken in one global order."""
        by_workflow: dict[str, list[Address]] = {}
        for account, case in sorted(cases, key=lambda pair: (pair[1], pair[0])):
            by_workflow.setdefault(case.workflow, []).append((account, case.id))
        asked = {
            name: self.tables[name].load(connection, ids, lock=lock) for name, ids in by_workflow.items()
        }
        return lambda: {
            (account, CaseKey(name, case_id)): data
            for name, answer in asked.items()
            for (account, case_id), data in answer().items()
        }

    def owned(
        self, connection: Connection, caller: Caller, workflow: str, name: str | None, limit: int, whole: bool
    ) -> list[str] | None:
        """Searches the application's own tables, where rows come, go and change without the journal."""
        table, (account, owner) = self.tables[workflow], caller
        ids = table.owned(connection, account, owner)
        if ids is None or name is None:
            return None if ids is None else list(ids[:limit])
        wanted = set(terms_for(account, owner, workflow, name, whole=whole))
        declared = self.workflows[workflow]

        def fits(case_id: str) -> bool:
            data = declared.has_label and table.load(connection, [(account, case_id)], lock=False)()
            text = declared.own_label(data[account, case_id]) if data else None
            return wanted.issubset(terms_of(account, owner, CaseKey(workflow, case_id), text))

        return list(islice(filter(fits, ids), limit))

    def snapshot(self, case: CaseKey, row: CaseRow, data: bytes | None, stored: str) -> Snapshot:
        """`stored` is the data's digest."""
        if data is None:
            return Snapshot(case, row.revision, last_conversation=row.conversation)
        workflow = self.workflows[case.workflow]
        if workflow.snapshots is None and (row.workflow_version or workflow.version) != workflow.version:
            data = _upcast(workflow, row.workflow_version or 1, data)
        owner = row.owner if stored == row.digest else workflow.own_owner(data) or row.owner
        return Snapshot(case, row.revision, stored, data, owner, row.conversation)


def _upcast(workflow: Workflow[Any], version: int, data: bytes) -> bytes:
    if version > workflow.version:
        raise Defect(f"A case of {workflow.name} was written by version {version}, which is newer than this")
    return to_json(workflow.upcast(version, from_json(data)))
