"""The reads that every turn makes, each for a whole group of turns at once."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from turnledger.domain.cases import Snapshot
from turnledger.domain.errors import TurnledgerError
from turnledger.domain.events import RecordedEvent
from turnledger.domain.values import Caller, CaseKey, digest, stream_id
from turnledger.journal import events
from turnledger.journal.names import terms_for
from turnledger.journal.queries import as_json, sql, uuid_array
from turnledger.journal.session import Connection
from turnledger.journal.snapshots import NO_ROW, Tables, case_rows

Wanted = tuple[str, Sequence[CaseKey]]
"""An account, and some of its cases."""


def load_cases(
    tables: Tables, connection: Connection, units: Sequence[Wanted], *, isolated: bool = False
) -> list[list[Snapshot] | TurnledgerError]:
    streams = {(account, case): stream_id(account, case) for account, cases in units for case in cases}
    if not streams:
        return [[] for _ in units]
    rows = case_rows(connection.execute(sql("cases"), {"streams": uuid_array(streams.values())}))
    states = tables.load(connection, list(streams))()

    def snapshots(account: str, cases: Sequence[CaseKey]) -> list[Snapshot] | TurnledgerError:
        found = []
        for case in cases:
            row, data = rows.get(streams[account, case], NO_ROW), states.get((account, case))
            stored = digest(data) if data else ""
            if data and stored != row.digest and not isolated:
                # A commit may have landed between the two reads. If not, the write came from outside.
                with connection.transaction():
                    connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                    return load_cases(tables, connection, [(account, cases)], isolated=True)[0]
            try:
                found.append(tables.snapshot(case, row, data, stored))
            except TurnledgerError as error:
                return error
        return found

    return [snapshots(*unit) for unit in units]


class Search(NamedTuple):
    caller: Caller
    workflow: str
    name: str | None
    limit: int
    whole: bool


def owned_cases(tables: Tables, connection: Connection, units: Sequence[Search]) -> list[list[str]]:
    batch = [
        {
            "n": n,
            "account": caller.account,
            "owner": caller.user,
            "workflow": workflow,
            "terms": None if name is None else terms_for(*caller, workflow, name, whole=whole),
            "most": limit,
        }
        for n, (caller, workflow, name, limit, whole) in enumerate(units)
    ]
    journaled = connection.execute(sql("owned_cases"), {"batch": as_json(batch)}).fetchall()
    listed = [tables.owned(connection, *unit) for unit in units]
    return [ids if own is None else own for own, (ids,) in zip(listed, journaled, strict=True)]


def read_back(
    connection: Connection, units: Sequence[tuple[str, Sequence[str]]]
) -> list[list[RecordedEvent]]:
    """The events of an account's commands, in append order."""
    ids = uuid_array(command for _, commands in units for command in commands)
    found: dict[tuple[str, str], list[RecordedEvent]] = {}
    rows = connection.execute(sql("events_of_commands"), {"ids": ids}, binary=True).fetchall()
    for command, account, position, state in rows:
        found.setdefault((account, command), []).append(events.decode(position, state))
    return [
        sorted(
            [e for command in commands for e in found.get((account, command), ())], key=attrgetter("position")
        )
        for account, commands in units
    ]
