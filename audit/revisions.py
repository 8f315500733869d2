"""Rebuilds a case's states from the changes that its commits journaled, with no application code."""

from collections import OrderedDict
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

from turnledger.domain.delta import patch
from turnledger.domain.errors import TurnledgerError
from turnledger.domain.events import RecordedEvent
from turnledger.domain.values import Value
from turnledger.journal import events
from turnledger.journal.events import Rebased
from turnledger.journal.history import History

Gap = Literal["erased", "damaged"]
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
"""What reading a row raises once someone has changed its shape."""

_PAGE = 64
_KEPT_BYTES = 32_000_000
_LOOK_BACK = 256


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
    while rows := history.rows("audit_stream", stream=stream, after=after, limit=_PAGE):
        for version, position, state, at, authority in rows:
            redaction = Redaction(at=at, authority=authority) if at else None
            event = AuditedEvent(**vars(read_event(position, state)), redaction=redaction)
            yield _Stored(version, event, *events.split(state))
        if len(rows) < _PAGE:
            return
        after = rows[-1][0]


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
    """Finds any revision. It keeps the latest that it built, so a walk forwards reads each event once."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._kept: OrderedDict[tuple[str, int], Revision] = OrderedDict()
        self._bytes = 0

    def get(self, stream: str, number: int) -> Revision | None:
        if number < 1:
            return None
        earlier = (self._kept.get((stream, n)) for n in range(number, max(0, number - _LOOK_BACK), -1))
        start = next(filter(None, earlier), None)
        if start and start.number == number:
            self._kept.move_to_end((stream, number))
            return start
        for revision in revisions(self._history, stream, start):
            self._keep(stream, revision)
            if revision.number >= number:
                return revision if revision.number == number else None
        return None

    def _keep(self, stream: str, revision: Revision) -> None:
        if (stream, revision.number) not in self._kept:
            self._kept[stream, revision.number] = revision
            self._bytes += _weight(revision)
        while self._bytes > _KEPT_BYTES:
            self._bytes -= _weight(self._kept.popitem(last=False)[1])


def _weight(revision: Revision) -> int:
    payloads = sum(2_000 + 4 * len(to_json(event.payload)) for event in revision.events)
    return payloads + 2 * len(revision.after or b"")
