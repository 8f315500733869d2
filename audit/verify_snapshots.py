"""Compares each snapshot with the state that the journal's changes add up to, and checks its owner."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from turnledger.audit.findings import Findings
from turnledger.audit.revisions import MALFORMED
from turnledger.domain.app import App
from turnledger.domain.delta import diff
from turnledger.domain.errors import Defect, Refused, SetupError
from turnledger.domain.values import CaseKey, digest
from turnledger.journal.history import History
from turnledger.journal.queries import as_uuid, uuid_array
from turnledger.journal.snapshots import DefaultTable, Table, table_of

UNKNOWN: Any = object()
"""A state that the journal cannot rebuild."""

_MOST_CASES = 200
_MOST_BYTES = 2_000_000


class Expected(NamedTuple):
    account: str
    case: CaseKey
    revision: int
    digest: str | None
    state: Any
    erased: bool
    version: int | None
    """Of the workflow that last wrote it."""
    owner: str | None
    created_by: str | None
    """The id of a command."""


class Snapshots:
    def __init__(self, history: History, app: App | None, findings: Findings) -> None:
        self._history = history
        self._workflows = app.workflows if app else {}
        self._findings = findings
        self._tables: dict[str, Table | None] = {}
        self._waiting: list[Expected] = []
        self._bytes = 0
        self.checked = 0
        self.not_checked: dict[str, str] = {}

    def _table(self, workflow: str) -> Table | None:
        if workflow not in self._tables:
            declared = self._workflows.get(workflow)
            self._tables[workflow] = table_of(declared) if declared else self._history.default_table(workflow)
        return self._tables[workflow]

    def is_ours(self, workflow: str) -> bool:
        """In an application's own tables, rows that the runtime never wrote are to be expected."""
        return isinstance(self._table(workflow), DefaultTable)

    def differing(self, workflow: str, journaled: Any, found: Any) -> str:
        """The fields that differ, in words. A default that a newer model adds is no difference."""
        if journaled is UNKNOWN:
            return "its state"
        delta = diff(journaled, found)
        if delta and (declared := self._workflows.get(workflow)) and declared.snapshots:
            with suppress(ValueError):
                delta = diff(from_json(declared.codec.dump(declared.codec.parse(to_json(journaled)))), found)
        return ", ".join(dict.fromkeys(str(path[0]) if path else "its state" for path, *_ in delta))

    def expect(self, expected: Expected) -> None:
        self._waiting.append(expected)
        self._bytes += _MOST_BYTES // 16 if expected.state is UNKNOWN else len(to_json(expected.state))
        if len(self._waiting) >= _MOST_CASES or self._bytes >= _MOST_BYTES:
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        for workflow in dict.fromkeys(one.case.workflow for one in waiting):
            if (table := self._table(workflow)) is None:
                self.not_checked[workflow] = "they are not in a default table, so give the application"
            elif workflow not in self.not_checked:
                self._load(workflow, table, [one for one in waiting if one.case.workflow == workflow])

    def _load(self, workflow: str, table: Table, cases: Sequence[Expected]) -> None:
        try:
            stored = self._history.snapshots(table, [(one.account, one.case.id) for one in cases])
        except SetupError as error:
            self.not_checked[workflow] = str(error)
        except Defect as error:
            if len(cases) == 1:
                detail = f"Its snapshot no longer loads: {error}."
                self._findings.report("outside_write", detail, cases[0].account, cases[0].case)
            for one in cases if len(cases) > 1 else ():
                self._load(workflow, table, [one])
        else:
            creators = self._creators(cases) if workflow in self._workflows else {}
            for one in cases:
                data = stored.get((one.account, one.case.id))
                self._compare(one, data)
                if data and digest(data) == one.digest and self._has_wrong_owner(one, data, creators):
                    detail = "Its owner is not the one that its state names, or that created it."
                    self._findings.report("case_edited", detail, one.account, one.case)

    def _creators(self, cases: Sequence[Expected]) -> dict[str | None, str]:
        """The user of each command that created one of the cases."""
        users = {}
        ids = uuid_array(filter(None, (as_uuid(one.created_by) for one in cases)))
        for command, header in self._history.rows("audit_headers", ids=ids):
            with suppress(*MALFORMED):  # The check of the commands reports it.
                users[command] = from_json(header)["user"]
        return users

    def _has_wrong_owner(self, expected: Expected, data: bytes, creators: dict[str | None, str]) -> bool:
        """Only the version of the workflow that wrote a case knows where its owner came from."""
        declared = self._workflows.get(expected.case.workflow)
        if declared is None or declared.version != expected.version:
            return False
        if not declared.has_owner:
            creator = creators.get(expected.created_by)
            return creator is not None and not expected.erased and (creator or None) != expected.owner
        with suppress(Defect, Refused):
            return declared.own_owner(data) not in (None, expected.owner)
        return False

    def _compare(self, expected: Expected, data: bytes | None) -> None:
        account, case, revision, last_digest, state, erased, *_ = expected
        if last_digest is None:
            if not erased:
                self._findings.report("case_edited", "Its digest is gone, with no erasure.", account, case)
            elif data is not None and self.is_ours(case.workflow):
                self._findings.report(
                    "outside_write", "It was erased, and has a snapshot again.", account, case
                )
            elif data is not None:
                why = "what is left of them in the application's tables is unknown to the journal"
                self.not_checked[f"erased cases of {case.workflow}"] = why
            return
        self.checked += 1
        if data is None:
            detail = f"Its snapshot was deleted outside the runtime, after revision {revision}."
            self._findings.report("outside_write", detail, account, case)
        elif digest(data) != last_digest:
            if fields := self.differing(case.workflow, state, from_json(data)):
                detail = f"A write outside the runtime, after revision {revision}, changed {fields}."
                self._findings.report("outside_write", detail, account, case)
        elif state is not UNKNOWN and (fields := self.differing(case.workflow, state, from_json(data))):
            detail = f"Its events do not add up to its snapshot, in {fields}."
            self._findings.report("snapshot_mismatch", detail, account, case)

    def check_unjournaled(self, account: str | None) -> None:
        for workflow in dict.fromkeys([*self._tables, *self._workflows]):
            table = self._table(workflow)
            if isinstance(table, DefaultTable) and workflow not in self.not_checked:
                try:
                    self._history.snapshots(table, [])
                except SetupError as error:
                    self.not_checked[workflow] = str(error)
                    continue
                for owner, case_id in self._history.unjournaled(table, workflow, account):
                    detail = "It has a snapshot, and the journal has no such case."
                    self._findings.report("outside_write", detail, owner, CaseKey(workflow, case_id))
