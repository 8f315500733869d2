"""Checks that every receipt that a user was shown cites an event of that turn, as the journal has it.

Looking up each receipt's event would be most of the cost of `verify`. So each event adds a fingerprint to
its turn's bucket, each receipt takes one away, and only the turns in a bucket that does not come back to
zero are looked up. Those are the forgeries, the unfinished turns and the repeated clicks.
"""

from array import array
from collections.abc import Sequence
from itertools import islice
from typing import Any

import orjson

from turnledger.audit.findings import Findings
from turnledger.audit.reports import Progress, counted
from turnledger.audit.revisions import MALFORMED
from turnledger.journal.events import split
from turnledger.journal.history import History
from turnledger.journal.queries import as_uuid, uuid_array

_DIGITS = 5
"""A turn's bucket is the start of its id, so the primary key finds a bucket's turns."""
_FIRST, _LAST = "00000000-0000-0000-0000-000000000000", "ffffffff-ffff-ffff-ffff-ffffffffffff"
_MASK = 2**64 - 1
_AT_ONCE = 200


class Receipts:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._balance = array("Q", bytes(8 * 16**_DIGITS))
        self.checked = 0

    def expect(
        self, turn: str, account: str, event: str, name: str, case: Sequence[str], revision: int
    ) -> None:
        self._add(turn, 1, (turn, account, event, name, *case, revision))

    def _add(self, turn: str, sign: int, parts: tuple[Any, ...]) -> None:
        bucket = int(turn[:_DIGITS], 16)
        self._balance[bucket] = (self._balance[bucket] + sign * hash(parts)) & _MASK

    def check(self, history: History, account: str | None, progress: Progress | None) -> None:
        for turn, owner, reply, ending in counted(
            history.scan("verify_replies", account=account), "turns", progress
        ):
            try:
                for receipt in _receipts(reply, ending):
                    self.checked += 1
                    parts = (
                        turn,
                        owner,
                        receipt["id"][1:],
                        receipt["event"],
                        *receipt["case"],
                        receipt["revision"],
                    )
                    self._add(turn, -1, parts)
            except _Forged as forged:
                self._findings.report("receipt_forged", str(forged), owner, subject=turn)
            except MALFORMED:
                self._findings.report(
                    "receipt_forged", "The turn's reply cannot be read.", owner, subject=turn
                )
        suspects = (f"{bucket:0{_DIGITS}x}" for bucket, left in enumerate(self._balance) if left)
        while some := list(islice(suspects, _AT_ONCE)):
            firsts, lasts = (uuid_array(start + end[_DIGITS:] for start in some) for end in (_FIRST, _LAST))
            turns = history.scan("verify_replies_in", firsts=firsts, lasts=lasts, account=account)
            while rows := list(islice(turns, _AT_ONCE)):
                self._look_up(history, rows)

    def _look_up(self, history: History, turns: Sequence[Any]) -> None:
        cited = []
        for turn, account, reply, ending, conversation in turns:
            try:
                cited += [(turn, account, conversation, receipt) for receipt in _receipts(reply, ending)]
            except (_Forged, *MALFORMED):
                continue  # The first reading reported it.
        ids = uuid_array(filter(None, {as_uuid(r["id"][1:].partition(".")[0]) for *_, r in cited}))
        conversations = {row[0]: row[5] for row in history.rows("audit_commands", ids=ids)}
        envelopes = {}
        for _, stored in history.rows("audit_events_of_commands", ids=ids):
            try:
                envelope = split(stored)[0]
                envelopes[envelope["id"]] = envelope
            except MALFORMED:
                continue  # The walk over its case reported it.
        for turn, account, conversation, receipt in cited:
            event = receipt["id"][1:]
            found = envelopes.get(event)
            said = (account, receipt.get("event"), receipt.get("case"), receipt.get("revision"))
            if found is None:
                fault = "cites an event that the journal does not have"
            elif said != tuple(map(found.get, ("account", "name", "case", "revision"))):
                fault = "disagrees with its event"
            elif conversations.get(event.partition(".")[0]) != conversation:
                fault = "cites an event of another conversation"
            else:
                continue
            self._findings.report("receipt_forged", f"Receipt r{event} {fault}.", account, subject=turn)


class _Forged(Exception):
    pass


def _receipts(reply: str, ending: str | None) -> list[dict[str, Any]]:
    """A reply's receipts. Each must cite the event that it is named after, which the turn read back."""
    blocks = [block for block in orjson.loads(reply)["blocks"] if block["type"] in ("receipt", "artifact")]
    listed = orjson.loads(ending or "{}").get("events", ()) if blocks else ()
    receipts = []
    for block in blocks:
        cites = block["event_ids"]
        if len(cites) != 1 or cites[0] not in listed:
            what = f"Receipt {block['id']}" if block["type"] == "receipt" else "An artifact"
            raise _Forged(f"{what} cites an event that its turn did not read back.")
        if block["type"] == "receipt":
            if block["id"] != "r" + cites[0]:
                raise _Forged(f"Receipt {block['id']} cites another receipt's event.")
            receipts.append(block)
    return receipts
