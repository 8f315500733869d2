"""What becomes of a delivery. The journal's record of each try decides, never what a driver saw."""

from typing import Literal

from turnledger.domain.errors import Conflict, NotFound
from turnledger.domain.policy import Origin
from turnledger.domain.sends import Delivery, InboxStatus
from turnledger.domain.turns import Authority, storable, turn_id
from turnledger.journal.inbox import Inbox, Tried
from turnledger.journal.reader import Reader
from turnledger.journal.session import Connection
from turnledger.recovery.settlement import growing_wait

Remedy = Literal["retry", "discard"]

LOST_RACE = "revision_conflict"
# A deployment or a source that comes back can mend these, so they are not the application's no.
_MAY_PASS = ("source_unavailable", "command_failed", "unknown_operation")


def authority(delivery: Delivery) -> Authority:
    return Authority(outside=Origin(kind="external_callback", verified=True, by=delivery.source))


def record_try(connection: Connection, tried: Delivery, refusal: tuple[str, str] | None = None) -> Delivery:
    """`refusal` is the code and reason for a try that cannot become a turn at all."""
    inbox = Inbox(connection)
    inbox.lock(tried.account, tried.case)
    delivery = inbox.get(tried.account, tried.id)
    if delivery.tries != tried.tries:
        return delivery
    conversation = delivery.conversation
    turn = turn_id(conversation, delivery.turn_key, authority(delivery)) if conversation else None
    found = inbox.tried(turn) if turn else None
    status: InboxStatus
    if found and found.phase in ("delivered", "failed"):
        status, code, reason = _outcome(found)
    elif found is None and refusal:
        code, reason = refusal
        status, turn = "duplicate" if code == "duplicate" else "refused", None
    elif found is None and conversation and not _exists(connection, delivery.account, conversation):
        return inbox.save(delivery.but(conversation=None, user=None, tries=delivery.tries + 1))
    else:
        return delivery
    if delivery.status == "discarded" and status != "applied":
        status = "discarded"
    failed = status == "pending" and code != LOST_RACE
    ended = delivery.but(
        status=status, code=code, reason=storable(reason), turn=turn, tries=delivery.tries + 1
    )
    return inbox.save(
        ended.but(failures=delivery.failures + failed),
        due_in=growing_wait(delivery.failures) if failed else 0,
    )


def remedy(connection: Connection, account: str, delivery_id: str, action: Remedy, operator: str) -> Delivery:
    """An operator's word on a refused or stuck delivery. The same word again succeeds."""
    inbox = Inbox(connection)
    inbox.lock(account, inbox.get(account, delivery_id).case)
    delivery = inbox.get(account, delivery_id).but(settled_by=operator)
    if delivery.status in ("applied", "duplicate"):
        raise Conflict("The delivery has already been applied.")
    if action == "discard":
        return inbox.save(delivery.but(status="discarded"))
    # To retry a second, different answer is to say that it should run as well.
    once = delivery.once and delivery.code != "already_answered"
    return inbox.save(delivery.but(status="pending", failures=0, once=once))


def _outcome(turn: Tried) -> tuple[InboxStatus, str | None, str | None]:
    if turn.command_status == "committed":
        return "applied", None, None
    if turn.command_status or turn.phase == "failed":
        return "pending", (turn.ending and turn.ending.failure) or "turn_failed", None
    if turn.plan is None or not turn.plan.results:
        return "refused", "erased", None
    result, reason = turn.plan.results[0], " ".join(notice.text for notice in turn.plan.notices)
    if result.status in ("no_change", "awaiting_confirmation"):
        return "applied", result.status, None
    return "pending" if result.code in _MAY_PASS else "refused", result.code, reason


def _exists(connection: Connection, account: str, conversation: str) -> bool:
    try:
        Reader(connection).conversation(account, conversation, None)
    except NotFound:
        return False
    return True
