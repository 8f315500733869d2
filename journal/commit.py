"""The commit: it locks, decides each bundle whole, writes, and appends the events last."""

from collections.abc import Sequence
from typing import Any

from eventsourcing.persistence import StoredEvent
from pydantic_core import from_json

from turnledger.domain.batch import Bundle
from turnledger.domain.cases import Snapshot
from turnledger.domain.delta import diff
from turnledger.domain.errors import Conflict, Defect, Fenced, TurnledgerError
from turnledger.domain.events import event_id
from turnledger.domain.turns import storable
from turnledger.domain.values import CaseKey, derive_id, digest, stream_id
from turnledger.journal.events import Rebased, Recorder, StateChange, encode
from turnledger.journal.names import LABEL_CHARACTERS, terms_of
from turnledger.journal.queries import as_json, sql, uuid_array
from turnledger.journal.rows import command_row, same_json
from turnledger.journal.session import Connection
from turnledger.journal.snapshots import NO_ROW, Address, CaseRow, Tables, case_rows
from turnledger.journal.turn_steps import FENCED

Committed = list[Snapshot] | None
"""The cases as the commit left them, or None if an earlier commit had already done this."""

CONFLICT = "The case is no longer at the revision, or in the state, that was expected."


class Committer:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._recorders: dict[Connection, Recorder] = {}

    def commit(self, connection: Connection, bundles: Sequence[Bundle]) -> list[Committed | TurnledgerError]:
        if connection not in self._recorders:
            live = {c: recorder for c, recorder in self._recorders.items() if not c.closed}
            self._recorders = live | {connection: Recorder(connection)}
        group = _Group(self._tables, connection, bundles)
        with connection.pipeline():
            connection.execute("BEGIN")
            group.lock()
            verdicts = [group.decide(bundle) for bundle in bundles]
            accepted = [bundle for bundle, verdict in zip(bundles, verdicts, strict=True) if verdict is True]
            if accepted:
                self._recorders[connection].append(group.write(accepted))
            connection.execute("COMMIT")
        return [
            [group.written[bundle.batch.account, case] for case in bundle.states]
            if verdict is True
            else verdict or None
            for bundle, verdict in zip(bundles, verdicts, strict=True)
        ]


class _Group:
    def __init__(self, tables: Tables, connection: Connection, bundles: Sequence[Bundle]) -> None:
        self._tables = tables
        self._connection = connection
        self._batches = batches = [bundle.batch for bundle in bundles]
        self._streams = {(b.account, case): stream_id(b.account, case) for b in batches for case in b.seen}
        self._taken: set[tuple[str, CaseKey]] = set()
        self.written: dict[tuple[str, CaseKey], Snapshot] = {}

    def lock(self) -> None:
        """Turns, then cases, then snapshots, each in key order."""
        execute = self._connection.execute
        turns = execute(
            sql("lock_turns"), {"ids": uuid_array(b.lease.turn for b in self._batches if b.lease)}
        )
        cases = execute(sql("lock_cases"), {"streams": uuid_array(self._streams.values())})
        states = self._tables.load(self._connection, list(self._streams), lock=True)
        loose = [command.id for batch in self._batches if not batch.lease for command in batch.commands]
        self._known = (
            dict(execute(sql("known_commands"), {"ids": uuid_array(loose)}).fetchall()) if loose else {}
        )
        self._states = states()
        self._turns = {turn: (attempt, phase) for turn, attempt, phase in turns.fetchall()}
        self._rows = case_rows(cases)

    def decide(self, bundle: Bundle) -> bool | TurnledgerError:
        """True to write it, False if it is already written. A resend must not conflict with itself."""
        batch = bundle.batch
        if not batch.commands or not all(effect.events for effect in bundle.effects):
            return Defect("A command must have an event")
        if batch.lease:
            attempt, phase = self._turns.get(batch.lease.turn, (None, None))
            if attempt != batch.lease.attempt or phase not in ("executing", "committed"):
                return Fenced(FENCED)
            if phase == "committed":
                return False
        elif batch.commands[0].id in self._known:
            first, again = self._known[batch.commands[0].id], command_row(batch.commands[0])["body"]
            if first and same_json(first, again):
                return False
            return Conflict("Another command has this key.", code="idempotency_mismatch")
        for case, seen in batch.seen.items():
            key = (batch.account, case)
            data, row = self._states.get(key), self._rows.get(self._streams[key], NO_ROW)
            found = digest(data) if data else ""
            if key in self._taken or row.revision != seen.revision or found != seen.digest:
                return Conflict(CONFLICT, code="revision_conflict")
        self._taken.update((batch.account, case) for case in bundle.states)
        return True

    def write(self, bundles: Sequence[Bundle]) -> list[StoredEvent]:
        """Queues everything but the events, which it returns."""
        saved = self._save_snapshots(bundles)
        rows: dict[str, list[dict[str, Any]]] = {"cases": [], "commands": [], "sends": []}
        events = [event for bundle in bundles for event in self._journal(bundle, saved, rows)]
        leases = [(b.batch.lease.turn, b.batch.card_status) for b in bundles if b.batch.lease]
        parameters = {name: as_json(values) for name, values in rows.items()} | {
            "turns": uuid_array(turn for turn, _ in leases),
            "card_statuses": as_json({turn: status for turn, status in leases if status}),
        }
        self._connection.execute(sql("commit"), parameters)
        return events

    def _save_snapshots(self, bundles: Sequence[Bundle]) -> dict[str, dict[Address, bytes]]:
        states: dict[str, dict[Address, bytes]] = {}
        for bundle in bundles:
            for case, state in bundle.states.items():
                states.setdefault(case.workflow, {})[bundle.batch.account, case.id] = state.data
        saved = {}
        for name, changed in states.items():
            new = {address for address in changed if (address[0], (name, address[1])) not in self._states}
            saved[name] = self._tables.tables[name].save(self._connection, changed, new)
        return saved

    def _journal(
        self, bundle: Bundle, saved: dict[str, dict[Address, bytes]], rows: dict[str, list[dict[str, Any]]]
    ) -> list[StoredEvent]:
        batch, account = bundle.batch, bundle.batch.account
        before = {case: self._rows.get(self._streams[account, case], NO_ROW) for case in bundle.states}
        versions = {case: row.events for case, row in before.items()}
        last = {new.case: new for effect in bundle.effects for new in effect.events}
        events = []
        for command, effect in zip(batch.commands, bundle.effects, strict=True):
            outcome: dict[str, Any] = {"id": command.id, "streams": [], "versions": []}
            for number, new in enumerate(effect.events, 1):
                case, row, stream = new.case, before[new.case], self._streams[account, new.case]
                versions[case] += 1
                after = saved[case.workflow][account, case.id]
                change = None
                if new is last[case]:
                    version = self._tables.workflows[case.workflow].version
                    found = batch.seen[case].digest
                    change = _change(row, self._states.get((account, case)), found, after, version)
                state = encode(
                    account,
                    command,
                    new,
                    id=event_id(command.id, number),
                    revision=row.revision + 1,
                    change=change,
                )
                events.append(
                    StoredEvent(stream, versions[case], f"{case.workflow}.{new.event.event_name}", state)
                )
                outcome["streams"].append(stream)
                outcome["versions"].append(versions[case])
            rows["commands"].append(
                outcome if batch.lease else outcome | command_row(command) | {"account": account}
            )
            rows["sends"] += [
                send._asdict()
                | {
                    "id": derive_id("send", command.id, number),
                    "command": command.id,
                    "conversation": batch.conversation,
                    "account": account,
                    "workflow": command.case.workflow,
                    "case_id": command.case.id,
                }
                for number, send in enumerate(effect.sends, 1)
            ]
        for case, row in before.items():
            rows["cases"].append(
                self._case_row(bundle, case, row, saved[case.workflow][account, case.id], versions[case])
            )
        return events

    def _case_row(
        self, bundle: Bundle, case: CaseKey, row: CaseRow, data: bytes, events: int
    ) -> dict[str, Any]:
        account, state = bundle.batch.account, bundle.states[case]
        label = state.label and storable(state.label[:LABEL_CHARACTERS])
        self.written[account, case] = now = Snapshot(
            case, row.revision + 1, digest(data), data, state.owner, bundle.batch.conversation
        )
        same_name = row.digest and (row.label, row.owner) == (label, state.owner)
        return {
            "stream": self._streams[account, case],
            "new": row is NO_ROW,
            "conversation": bundle.batch.conversation,
            "revision": now.revision,
            "events": events,
            "workflow_version": self._tables.workflows[case.workflow].version,
            "account": account,
            "workflow": case.workflow,
            "id": case.id,
            "owner": state.owner,
            "digest": now.digest,
            "label": label,
            "terms": None if same_name else terms_of(account, state.owner, case, label),
        }


def _change(row: CaseRow, before: bytes | None, found: str, after: bytes, version: int) -> StateChange:
    """`found` is the digest of the state before."""
    versions = (row.workflow_version or version, version)
    if before is None:
        return StateChange([[[], from_json(after)]], versions=versions)
    delta = diff(from_json(before), from_json(after))
    if found == row.digest:
        return StateChange(delta, versions=versions)
    reason: Rebased = "adopted" if row is NO_ROW else "outside_write" if row.digest else "erased"
    return StateChange(delta, before, reason, versions)
