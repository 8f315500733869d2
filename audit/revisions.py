"""Rebuilds a case's states from the changes that its commits journaled, with no application code."""

from collections import OrderedDict
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic_core import from_json, to_json

from turnledger.domain.delta import patch
from turnledger.domain.errors import TurnledgerError
from turnledger.domain.events import RecordedEvent
from turnledger.domain.values import Value
from turnledger.journal import events
from turnledger.journal.events import Rebased
from turnledger.journal.history import History

K = TypeVar("K")
Gap = Literal["erased", "damaged"]
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
"""What reading a row raises once someone has changed its shape."""

_PAGE = 64
_LAST_BYTES = 128_000_000
_RECENT_BYTES = 16_000_000


class Redaction(Value):
    at: datetime
    authority: str


class AuditedEvent(RecordedEvent):
    redaction: Redaction | None = None


class Revision(NamedTuple):
    """States are JSON, or None where there was none or the journal cannot tell."""

    number: int = 0
    last_version: int = 0
    events: tuple[AuditedEvent, ...] = ()
    left: bytes | None = None
    """The state as the commit before left it. An outside write makes it differ from `before`."""
    before: bytes | None = None
    after: bytes | None = None
    gap: Gap | None = None
    rebased: Rebased | None = None
    versions: tuple[int, int] = (1, 1)
    """The workflow's versions that wrote `before` and `after`."""


class _Stored(NamedTuple):
    version: int
    event: AuditedEvent
    envelope: dict[str, Any]
    body: bytes


def damaged(what: str) -> TurnledgerError:
    return TurnledgerError(f"{what} cannot be read. Run turnledger audit verify.", code="journal_damaged")


def read_event(position: int, state: bytes) -> RecordedEvent:
    try:
        return events.decode(position, state)
    except MALFORMED:
        raise damaged(f"The event at position {position}") from None


def revisions(history: History, stream: str, start: Revision | None = None) -> Iterator[Revision]:
    """Those after `start`, oldest first."""
    last = start or Revision()
    for number, group in groupby(_stored(history, stream, last.last_version), lambda s: s.event.revision):
        yield (last := _next(last, number, list(group)))


def _stored(history: History, stream: str, after: int) -> Iterator[_Stored]:
    limit = 4  # Most callers want only the next revision.
    while rows := history.rows("audit_stream", stream=stream, after=after, limit=limit):
        for version, position, state, at, authority in rows:
            redaction = Redaction(at=at, authority=authority) if at else None
            event = AuditedEvent(**vars(read_event(position, state)), redaction=redaction)
            yield _Stored(version, event, *events.split(state))
        if len(rows) < limit:
            return
        after, limit = rows[-1][0], min(_PAGE, limit * 4)


def _next(last: Revision, number: int, stored: list[_Stored]) -> Revision:
    final, follows = stored[-1], number == last.number + 1
    known = Revision(
        number,
        final.version,
        tuple(one.event for one in stored),
        left=last.after if follows else None,
        rebased=final.envelope.get("rebased"),
    )
    if any(
        events.body_digest(one.body) != one.envelope["digest"] if one.body else not one.event.redaction
        for one in stored
    ):
        return known._replace(gap="damaged")
    if not final.body:
        return known._replace(gap="erased", before=None if known.rebased else known.left)
    try:
        body = from_json(final.body)
        before = to_json(body["base"]) if "base" in body else known.left
        if replaces_all(body["change"]) and "base" not in body:
            before = None
        elif before is None:
            return known._replace(gap=(follows and last.gap) or "damaged")
        after = to_json(patch(from_json(before or b"null"), body["change"]))
        return known._replace(before=before, after=after, versions=tuple(body.get("versions", (1, 1))))
    except MALFORMED:
        return known._replace(gap="damaged")


def replaces_all(delta: list[list[Any]]) -> bool:
    return bool(delta) and not delta[0][0]


class Revisions:
    """Finds any revision. It goes on from the last that it built of each case, so a walk forwards is linear.

    Those are kept apart from the recent ones, so that one long case does not push out all the others.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._last: _Kept[str] = _Kept(_LAST_BYTES)
        self._recent: _Kept[tuple[str, int]] = _Kept(_RECENT_BYTES)

    def get(self, stream: str, number: int) -> Revision | None:
        if number < 1:
            return None
        last = self._last.get(stream)
        if found := last if last and last.number == number else self._recent.get((stream, number)):
            return found
        for revision in revisions(self._history, stream, last if last and last.number < number else None):
            self._last.put(stream, revision)
            self._recent.put((stream, revision.number), revision)
            if revision.number >= number:
                return revision if revision.number == number else None
        return None


class _Kept(Generic[K]):
    """Drops the least recently used."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._kept: OrderedDict[K, tuple[Revision, int]] = OrderedDict()

    def get(self, key: K) -> Revision | None:
        if key not in self._kept:
            return None
        self._kept.move_to_end(key)
        return self._kept[key][0]

    def put(self, key: K, revision: Revision) -> None:
        weight = _weight(revision)
        self._room += self._kept.pop(key, (None, 0))[1] - weight
        self._kept[key] = revision, weight
        while self._room < 0:
            self._room += self._kept.popitem(last=False)[1][1]


def _weight(revision: Revision) -> int:
    payloads = sum(2_000 + 4 * len(to_json(event.payload)) for event in revision.events)
    return payloads + 2 * len(revision.after or b"")
