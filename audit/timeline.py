"""A case's commits: who ran what, the events, and what changed in the state."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic_core import from_json

from turnledger.audit.revisions import MALFORMED, AuditedEvent, Gap, Revision, damaged, revisions
from turnledger.domain.delta import diff
from turnledger.domain.errors import InvalidInput, NotFound
from turnledger.domain.events import event_id
from turnledger.domain.policy import Origin, Policy
from turnledger.domain.turns import Limits
from turnledger.domain.values import CaseKey, Value, stream_id
from turnledger.journal.events import Rebased
from turnledger.journal.history import History
from turnledger.journal.queries import as_uuid, uuid_array
from turnledger.journal.rows import read_command


class FieldChange(Value):
    path: tuple[str | int, ...]
    kind: Literal["added", "changed", "removed"]
    before: Any = None
    after: Any = None


class CommandRecord(Value):
    """Its id is its idempotency key. `arguments` and `facts` are None once erased."""

    id: str
    account: str
    operation: str
    version: int
    case: CaseKey
    user: str
    at: datetime
    policy: Policy
    origin: Origin
    authorized: bool
    """Whether its origin satisfies its policy. That of a command behind a card does not, until the click."""
    status: str
    failure: str | None
    turn: str | None
    conversation: str | None
    events: tuple[str, ...]
    arguments: dict[str, Any] | None
    facts: dict[str, Any] | None


class Commit(Value):
    """One revision of a case. Where the journal cannot give `state` and `changes`, `gap` says why."""

    case: CaseKey
    revision: int
    at: datetime
    commands: tuple[CommandRecord, ...]
    events: tuple[AuditedEvent, ...]
    changes: tuple[FieldChange, ...] | None
    state: Any
    gap: Gap | None
    rebased: Rebased | None
    """Why the commit started from a state that the journal had not seen."""
    outside_changes: tuple[FieldChange, ...]


def changes(before: Any, after: Any) -> tuple[FieldChange, ...]:
    found = []
    for path, *value in diff(before, after):
        old = before
        try:
            for key in path:
                old = old[key]
        except LookupError:
            found.append(FieldChange(path=path, kind="added", after=value[0]))
        else:
            kind: Literal["changed", "removed"] = "changed" if value else "removed"
            found.append(FieldChange(path=path, kind=kind, before=old, after=value[0] if value else None))
    return tuple(found)


def command_records(history: History, ids: Iterable[str]) -> dict[str, CommandRecord]:
    """In the order asked."""
    wanted = list(dict.fromkeys(filter(as_uuid, ids)))
    rows = history.rows("audit_commands", ids=uuid_array(wanted)) if wanted else []
    found = {row[0]: _record(row) for row in rows}
    return {command: found[command] for command in wanted if command in found}


def _record(row: Sequence[Any]) -> CommandRecord:
    command_id, account, status, failure, turn, conversation, events, header, body = row
    try:
        command = read_command(command_id, header, body)
    except MALFORMED:
        raise damaged(f"Command {command_id}") from None
    return CommandRecord(
        id=command_id,
        account=account,
        operation=command.operation,
        version=command.version,
        case=command.case,
        user=command.user,
        at=command.now,
        policy=command.policy,
        origin=command.origin,
        authorized=command.policy.satisfied_by(command.origin),
        status=status,
        failure=failure,
        turn=turn,
        conversation=conversation,
        events=tuple(event_id(command_id, number + 1) for number in range(events)),
        arguments=command.arguments if body else None,
        facts=command.facts if body else None,
    )


def commit_of(history: History, revision: Revision) -> Commit:
    left, before, after = (from_json(s or b"{}") for s in (revision.left, revision.before, revision.after))
    return Commit(
        case=revision.events[0].case,
        revision=revision.number,
        at=revision.events[0].at,
        commands=tuple(command_records(history, (event.command for event in revision.events)).values()),
        events=revision.events,
        changes=changes(before, after) if revision.after else None,
        state=after if revision.after else None,
        gap=revision.gap,
        rebased=revision.rebased,
        outside_changes=changes(left, before) if revision.left and revision.before else (),
    )


def case_key(case: tuple[str, str], limits: Limits) -> CaseKey:
    if not isinstance(case, tuple | list) or len(case) != 2:
        raise InvalidInput('A case is named by its workflow and its id, like ("order", "381").')
    limits.check_id("workflow", case[0])
    limits.check_id("case id", case[1])
    return CaseKey(*case)


def account_of(history: History, account: str | None, case: CaseKey) -> str:
    """With no account given, the only one that has this case."""
    if account is None:
        accounts = history.rows("audit_accounts_of_case", workflow=case.workflow, id=case.id)
        if len(accounts) > 1:
            raise InvalidInput(f"Several accounts have {case.workflow} {case.id}. Name the account.")
        if accounts:
            return str(accounts[0][0])
    elif history.rows("audit_case", stream=stream_id(account, case)):
        return account
    raise NotFound(f"The journal has no {case.workflow} {case.id}.")


def revisions_of(history: History, account: str | None, case: CaseKey) -> Iterator[Revision]:
    return revisions(history, stream_id(account_of(history, account, case), case))


def commit_at(
    history: History, account: str | None, case: CaseKey, number: int | None, at: datetime | None
) -> Commit:
    """The last commit up to a revision, or up to a time."""
    last = None
    for revision in revisions_of(history, account, case):
        if number is not None and revision.number > number:
            break
        if at is None or revision.events[0].at <= at:
            last = revision
    if last is None or number not in (None, last.number):
        wanted = f"no revision {number}" if at is None else f"no revision as early as {at.isoformat()}"
        raise NotFound(f"The journal has {wanted} of {case.workflow} {case.id}.")
    return commit_of(history, last)
