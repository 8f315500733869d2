"""What becomes of a delivery. The journal's record of each try decides, never what a driver saw."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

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


class Try(NamedTuple):
    """`refusal` is the code and reason for a try that cannot become a turn at all."""

    delivery: Delivery
    refusal: tuple[str, str] | None = None


def record_tries(connection: Connection, tries: Sequence[Try]) -> list[Delivery]:
    """Each delivery as its try left it. A try that is already recorded changes nothing."""
    inbox, changed = Inbox(connection), {}
    with connection.transaction():
        inbox.lock(one.delivery for one in tries)
        stored = inbox.by_id(one.delivery.id for one in tries)
        turns = {id: turn for id, delivery in stored.items() if (turn := _turn_of(delivery))}
        found = inbox.tried(turns.values())
        for tried, refusal in tries:
            delivery, turn = stored[tried.id], turns.get(tried.id)
            if delivery.tries == tried.tries and (
                ended := _ended(connection, delivery, turn, found.get(turn or ""), refusal)
            ):
                wait = growing_wait(delivery.failures) if ended.failures > delivery.failures else 0
                stored[tried.id], changed[tried.id] = ended, (ended, wait)
        inbox.save(changed.values())
    return [stored[one.delivery.id] for one in tries]


def _turn_of(delivery: Delivery) -> str | None:
    return delivery.conversation and turn_id(delivery.conversation, delivery.turn_key, authority(delivery))


def _ended(
    connection: Connection,
    delivery: Delivery,
    turn: str | None,
    found: Tried | None,
    refusal: tuple[str, str] | None,
) -> Delivery | None:
    """None while the try's turn is still to come, or to finish."""
    status: InboxStatus
    if found and found.phase in ("delivered", "failed"):
        status, code, reason = _outcome(found)
    elif found is None and refusal:
        code, reason = refusal
        status, turn = "duplicate" if code == "duplicate" else "refused", None
    elif (
        found is None
        and delivery.conversation
        and not _exists(connection, delivery.account, delivery.conversation)
    ):
        return delivery.but(conversation=None, user=None, tries=delivery.tries + 1)
    else:
        return None
    if delivery.status == "discarded" and status != "applied":
        status = "discarded"
    failures = delivery.failures + (status == "pending" and code != LOST_RACE)
    return delivery.but(
        status=status,
        code=code,
        reason=storable(reason),
        turn=turn,
        tries=delivery.tries + 1,
        failures=failures,
    )


def remedy(connection: Connection, account: str, delivery_id: str, action: Remedy, operator: str) -> Delivery:
    """An operator's word on a refused or stuck delivery. The same word again succeeds."""
    inbox = Inbox(connection)
    inbox.lock([inbox.get(account, delivery_id)])
    delivery = inbox.get(account, delivery_id).but(settled_by=operator)
    if delivery.status in ("applied", "duplicate"):
        raise Conflict("The delivery has already been applied.")
    if action == "discard":
        delivery = delivery.but(status="discarded")
    else:
        # To retry a second, different answer is to say that it should run as well.
        once = delivery.once and delivery.code != "already_answered"
        delivery = delivery.but(status="pending", failures=0, once=once)
    inbox.save([(delivery, 0)])
    return delivery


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
