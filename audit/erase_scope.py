"""Finds the cases and conversations that an erasure is asked for, and who else may have seen them."""

from dataclasses import dataclass, field
from typing import Literal

from turnledger.domain.app import App
from turnledger.domain.cases import Directory
from turnledger.domain.errors import NotFound
from turnledger.domain.values import CaseKey, stream_id
from turnledger.journal.erasure import Records
from turnledger.journal.queries import as_uuid

Kind = Literal["user", "conversation", "case", "event"]


@dataclass
class Scope:
    kind: Kind
    subject: str
    cases: set[CaseKey] = field(default_factory=set)
    conversations: set[str] = field(default_factory=set)
    """Those that go whole."""
    touched: set[str] = field(default_factory=set)
    """Conversations that may hold a copy."""
    of_owners: set[str] = field(default_factory=set)
    fresh: set[CaseKey] = field(default_factory=set)
    """The cases that were not erased before."""
    open_to_all: bool = False
    """Whether a turn of any user in the account may have read one of the cases."""


def of_user(records: Records, app: App | None, account: str, user: str) -> Scope:
    scope = Scope("user", user, conversations=records.ids("erasure_conversations", users=[user], id=None))
    journaled = {CaseKey(*row) for row in records.run("erasure_cases_of_user", user=user)}
    for case in journaled | records.listed(user):
        # A write from outside may have given the case to somebody else.
        snapshot = records.snapshot(case)
        if snapshot is None or snapshot.owner in (None, user):
            scope.cases.add(case)
    if not (scope.cases or scope.conversations or records.run("erasure_record", kind="user", subject=user)):
        raise NotFound("This account holds nothing of that user.")
    return _with_readers(records, app, account, scope)


def of_conversation(records: Records, conversation: str) -> Scope:
    found = records.ids("erasure_conversations", users=[], id=as_uuid(conversation))
    if not found:
        raise NotFound("There is no such conversation.")
    return Scope("conversation", conversation, conversations=found)


def of_case(records: Records, app: App | None, account: str, case: CaseKey) -> Scope:
    scope, snapshot = Scope("case", "/".join(case), cases={case}), records.snapshot(case)
    if not (
        (snapshot and snapshot.data)
        or records.run("erasure_cases", streams=[stream_id(account, case)])
        or records.run("erasure_record", kind="case", subject=scope.subject)
    ):
        raise NotFound("There is no such case.")
    return _with_readers(records, app, account, scope)


def of_event(records: Records, event: str) -> Scope:
    command = as_uuid(event.partition(".")[0])
    if not (command and any(found.id == event for found in records.events([command]))):
        raise NotFound("There is no such event.")
    return Scope("event", event, touched=records.ids("erasure_conversation_of_command", id=command))


def _with_readers(records: Records, app: App | None, account: str, scope: Scope) -> Scope:
    rows = records.run("erasure_cases", streams=[stream_id(account, case) for case in scope.cases])
    snapshots = [snapshot for case in scope.cases if (snapshot := records.snapshot(case)) and snapshot.data]
    owners = {owner for _, _, owner, _ in rows} | {snapshot.owner for snapshot in snapshots}
    scope.of_owners = records.ids("erasure_conversations", users=owners - {None}, id=None)
    scope.fresh = {CaseKey(workflow, id) for workflow, id, _, erased in rows if not erased}
    scope.fresh |= {snapshot.case for snapshot in snapshots if not snapshot.revision}
    scope.open_to_all = any(app is None or _is_shared(app, case.workflow) for case in scope.cases)
    return scope


def _is_shared(app: App, workflow: str) -> bool:
    further = [one for operation in app.operations.values() for one in operation.signature.further.values()]
    return type(app.options.directory) is not Directory or any(
        one.shared and one.workflow.name == workflow for one in further
    )
