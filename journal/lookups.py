"""The reads that every turn makes, each for a whole group of turns at once."""

from collections.abc import Sequence
from typing import NamedTuple

from turnledger.domain.cases import Snapshot
from turnledger.domain.errors import TurnledgerError
from turnledger.domain.events import RecordedEvent
from turnledger.domain.values import Caller, CaseKey, digest, stream_id
from turnledger.journal import events
from turnledger.journal.names import terms_for
from turnledger.journal.queries import as_json, sql, uuid_array
from turnledger.journal.session import Connection
from turnledger.journal.snapshots import CaseRow, Tables

Wanted = tuple[str, Sequence[CaseKey]]
"""An account, and some of its cases."""
_NO_ROW = CaseRow()


def load_cases(
    tables: Tables, connection: Connection, units: Sequence[Wanted], *, isolated: bool = False
) -> list[list[Snapshot] | TurnledgerError]:
    streams = {(account, case): stream_id(account, case) for account, cases in units for case in cases}
    if not streams:
        return [[] for _ in units]
    cursor = connection.execute(sql("cases"), {"streams": uuid_array(streams.values())})
    listed = cursor.fetchall()
    rows = {stream: CaseRow(*rest) for stream, _, *rest in listed}
    writers = {row[0]: row[1] for row in listed}
    states = tables.load(connection, list(streams))()
    results: list[list[Snapshot] | TurnledgerError] = []
    for account, cases in units:
        found = [
            (case, rows.get(streams[account, case], _NO_ROW), states.get((account, case))) for case in cases
        ]
        if not isolated and any(data and digest(data) != row.digest for _, row, data in found):
            # A commit may have landed between the two reads. If not, the write came from outside.
            with connection.transaction():
                connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                results += load_cases(tables, connection, [(account, cases)], isolated=True)
            continue
        try:
            results.append(
                [
                    tables.snapshot(*one)._replace(last_conversation=writers.get(streams[account, one[0]]))
                    for one in found
                ]
            )
        except TurnledgerError as error:
            results.append(error)
    return results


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
    for command, account, position, state in connection.execute(
        sql("events_of_commands"), {"ids": ids}, binary=True
    ):
        found.setdefault((account, command), []).append(events.decode(position, state))
    return [
        sorted(
            (e for command in commands for e in found.get((account, command), ())), key=lambda e: e.position
        )
        for account, commands in units
    ]
