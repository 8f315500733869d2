"""The sends and deliveries that an operator should look at, in one account or in all."""

from collections.abc import Sequence
from operator import attrgetter
from typing import get_args

from turnledger.domain.errors import InvalidInput
from turnledger.domain.sends import Delivery, InboxStatus, OutboxStatus, StoredSend
from turnledger.journal.inbox import Inbox
from turnledger.journal.outbox import Outbox
from turnledger.journal.session import Connection

OPEN = ("pending", "dispatching", "outcome_unknown", "refused")
STATUSES = tuple(dict.fromkeys((*get_args(OutboxStatus), *get_args(InboxStatus))))


def overview(
    connection: Connection, account: str | None, statuses: Sequence[str], limit: int
) -> tuple[list[StoredSend], list[Delivery]]:
    """The oldest of each. With no statuses given, those that are still open."""
    if not set(statuses) <= set(STATUSES):
        raise InvalidInput(f"A status is one of {', '.join(STATUSES)}.")
    outbox, inbox, wanted = Outbox(connection), Inbox(connection), sorted(set(statuses or OPEN))
    accounts = outbox.accounts() if account is None else [account]
    sends = [send for one in accounts for send in outbox.page(one, wanted, limit, None)]
    deliveries = [delivery for one in accounts for delivery in inbox.page(one, wanted, limit, None)]
    age = attrgetter("created_at")
    return sorted(sends, key=age)[:limit], sorted(deliveries, key=age)[:limit]
