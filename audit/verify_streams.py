"""Walks each case's events beside the commands that claim them, rebuilding its state as it goes."""

from collections.abc import Iterator
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Any

import orjson
from pydantic_core import from_json

from turnledger.audit.findings import Findings, Kind
from turnledger.audit.reports import Progress, counted
from turnledger.audit.revisions import MALFORMED, replaces_all
from turnledger.audit.verify_receipts import Receipts
from turnledger.audit.verify_snapshots import UNKNOWN, Expected, Snapshots
from turnledger.domain.delta import patch
from turnledger.domain.values import CaseKey, stream_id
from turnledger.journal.events import body_digest
from turnledger.journal.history import History
from turnledger.journal.names import terms_of

_CASE, _PLACE = 0, 1


class Streams:
    def __init__(self, findings: Findings, receipts: Receipts, snapshots: Snapshots) -> None:
        self.findings, self.receipts, self.snapshots = findings, receipts, snapshots
        self.cases = self.events = self.redacted = 0

    def check(self, history: History, account: str | None, progress: Progress | None) -> None:
        events = history.scan(
            "verify_events" if account is None else "verify_events_of_account", account=account
        )
        rows = merge(
            history.scan("verify_cases", account=account),
            history.scan("verify_places", account=account),
            counted(events, "events", progress),
        )
        for stream, group in groupby(rows, itemgetter(0)):
            _Walk(self, stream).through(group)
        self.snapshots.flush()


class _Walk:
    def __init__(self, streams: Streams, stream: str) -> None:
        self._all = streams
        self._stream = stream
        self._account: str | None = None
        self._case: CaseKey | None = None
        self._version = self._position = self._revision = 0
        self._state: Any = UNKNOWN
        self._unfinished = False
        """The last event seen must be followed by another of its revision, which holds the change."""
        self._after_hole = False
        self._created_by: str | None = None
        """The command that made the case. None for a row that was adopted."""

    def _report(self, kind: Kind, detail: str, subject: str | None = None) -> None:
        self._all.findings.report(kind, detail, self._account, self._case, subject or self._stream)

    def through(self, rows: Iterator[Any]) -> None:
        case = place = None
        for row in rows:
            if row[2] == _CASE:
                case, self._account, self._case = row, row[3], CaseKey(row[4], row[5])
                if stream_id(row[3], self._case) != self._stream:
                    self._report("case_missing", "The case's row was renamed, or given to another account.")
                    self._account = self._case = None
                continue
            if place and (row[2] == _PLACE or row[1] != place[1]):
                self._lost(place)
                place = None
            if row[2] == _PLACE:
                place = row
            else:
                self._event(row, place)
                place = None
        if place:
            self._lost(place)
        self._end(case)

    def _lost(self, place: Any) -> None:
        self._skip_to(place[1])
        self._report("event_missing", f"Event {place[1]} of the case is gone; its command remains.", place[3])
        self._lose_track()

    def _skip_to(self, version: int) -> None:
        if version > self._version + 1:
            first, last = self._version + 1, version - 1
            which = f"Event {first} of the case is" if first == last else f"Events {first} to {last} are"
            self._report("event_missing", f"{which} gone.")
            self._lose_track()
        self._version = version

    def _lose_track(self) -> None:
        """One fault is one finding: what could only be checked through it is left unchecked."""
        self._state, self._unfinished, self._after_hole = UNKNOWN, False, True

    def _event(self, row: Any, place: Any) -> None:
        _, version, _, position, topic, stored, redacted = row
        self._all.events += 1
        if version != self._version + 1:
            self._skip_to(version)
        self._version = version
        try:
            head, _, body = stored.partition(b"\n")
            envelope = orjson.loads(head)
            event, name, revision = envelope["id"], envelope["name"], envelope["revision"] + 0
            account, case, digest = envelope["account"], CaseKey(*envelope["case"]), envelope["digest"]
            if self._case is None and stream_id(account, case) == self._stream:
                self._account, self._case = account, case
            hash((event, name, account, case))  # Only plain values can be fingerprinted.
            consistent = topic == f"{case[0]}.{name}" and event.rpartition(".")[0] == envelope["command"]
        except MALFORMED:
            self._report("event_edited", f"The envelope at position {position} cannot be read.")
            return self._lose_track()
        if place is None:
            self._report("event_without_command", "No committed command made this event.", event)
        elif place[3] != event:
            self._report("event_reordered", f"It stands where {place[3]} was committed.", event)
            return self._lose_track()
        if (
            case != self._case
            or account != self._account
            or not consistent
            or (place and place[4] != account)
        ):
            self._report("event_edited", "Its envelope disagrees with its case, topic or command.", event)
            return self._lose_track()
        if place and place[5]:
            self._all.receipts.expect(place[5], account, event, name, case, revision)
        if position <= self._position:
            self._report("event_reordered", f"Its position {position} precedes an earlier event's.", event)
        self._position = position
        self._follow(event, revision)
        if version == 1:
            self._created_by = envelope["command"]
        if envelope.get("rebased") == "adopted":
            self._created_by = None
        if not body:
            self._all.redacted += redacted
            if not redacted:
                self._report("body_removed", "Its body is gone, and no redaction is on record.", event)
            self._state, self._unfinished = UNKNOWN, False
        elif body_digest(body) != digest:
            self._report("event_edited", "Its payload or state change does not match its digest.", event)
            self._lose_track()
        else:
            if redacted:
                self._report("redaction_undone", "It is on record as redacted, but has a body.", event)
            self._apply(event, body, envelope.get("rebased"))
        return None

    def _follow(self, event: str, revision: int) -> None:
        if not self._after_hole:
            step = revision - self._revision
            # A redacted event does not show whether it was the last of its commit.
            may_repeat = self._state is UNKNOWN and self._revision > 0
            if not (step == 0 if self._unfinished else step == 1 or (step == 0 and may_repeat)):
                self._report("revision_broken", f"Revision {revision} follows {self._revision}.", event)
        self._revision, self._after_hole = revision, False

    def _apply(self, event: str, text: bytes, rebased: str | None) -> None:
        try:
            body = from_json(text)
            self._unfinished = "change" not in body
            if self._unfinished:
                return
            if "base" in body:
                self._rebase(event, rebased, body["base"])
            elif replaces_all(body["change"]):
                if isinstance(self._state, dict):
                    self._report("outside_write", f"It was deleted before revision {self._revision}.", event)
                if self._revision > 1:
                    self._created_by = None
                self._state = None
            if self._state is not UNKNOWN:
                self._state = patch(self._state, body["change"])
        except MALFORMED:
            self._report("event_edited", "Its change does not fit the state before it.", event)
            self._lose_track()

    def _rebase(self, event: str, rebased: str | None, base: Any) -> None:
        assert self._case is not None
        snapshots, when = self._all.snapshots, f"before revision {self._revision}"
        if rebased == "outside_write":
            if fields := snapshots.differing(self._case.workflow, self._state, base):
                self._report(
                    "outside_write", f"A write outside the runtime, {when}, changed {fields}.", event
                )
        elif rebased == "adopted" and snapshots.is_ours(self._case.workflow):
            self._report("outside_write", f"Its snapshot was inserted outside the runtime, {when}.", event)
        self._state = base

    def _end(self, case: Any) -> None:
        if case is None:
            return self._report("case_missing", "There are events or commands, but no row for their case.")
        account, workflow, case_id, revision, events, digest, version, owner, label, terms, erased = case[3:]
        self._all.cases += 1
        if events > self._version:
            self._skip_to(events + 1)
        elif not self._after_hole and (
            self._unfinished or (events, revision) != (self._version, self._revision)
        ):
            self._report(
                "revision_broken",
                f"The case is at revision {revision} with {events} events; "
                f"the journal ends in revision {self._revision} with {self._version}.",
            )
        key = CaseKey(workflow, case_id)
        # The search terms are tagged with the owner, so they give away an edit of either.
        blank = erased and (owner, label, terms) == (None, None, None)
        if self._case and not blank and terms != terms_of(account, owner, key, label):
            self._report("case_edited", "Its owner or its label is not the one that its last commit wrote.")
            version = None
        self._all.snapshots.expect(
            Expected(account, key, revision, digest, self._state, erased, version, owner, self._created_by)
        )
        return None
