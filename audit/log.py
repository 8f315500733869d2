"""The journal in the order of its commits: a page for a feed, or all of it for a seal or an export."""

from collections.abc import Iterator
from typing import Any

from turnledger.audit.revisions import read_event
from turnledger.domain.events import RecordedEvent
from turnledger.domain.values import Value
from turnledger.journal.history import History

_MOST_EVENTS = 1_000
_MOST_BYTES = 4_000_000


class EventPage(Value):
    """Pass `cursor` as the next call's `after`. Positions have gaps, and none is filled in later."""

    events: tuple[RecordedEvent, ...]
    cursor: int


def event_page(history: History, account: str | None, after: int, limit: int) -> EventPage:
    rows = history.scan("audit_feed", account=account, after=after, limit=limit)
    events = tuple(read_event(*row) for row in rows)
    cursor = events[-1].position if len(events) == limit else max(after, history.head())
    return EventPage(events=events, cursor=cursor)


def log_batches(
    history: History, account: str | None, last: int, stream: str | None = None
) -> Iterator[list[Any]]:
    """Rows of position, stream, version, topic and state, in batches whose commands can be read at once."""
    statement = "audit_log" if account is None else "audit_log_of_account"
    batch, size = [], 0
    for row in history.scan(statement, account=account, last=last, stream=stream):
        batch.append(row)
        size += len(row[4] or b"")
        if len(batch) == _MOST_EVENTS or size > _MOST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
