"""Checks the journal against itself, the snapshots and a seal, all as of one moment."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import orjson

from turnledger.audit.findings import Finding, Findings, Verification
from turnledger.audit.reports import Progress, counted
from turnledger.audit.revisions import MALFORMED
from turnledger.audit.seal import Seal, seal_fault
from turnledger.audit.verify_receipts import Receipts
from turnledger.audit.verify_snapshots import Snapshots
from turnledger.audit.verify_streams import Streams
from turnledger.domain.app import App
from turnledger.domain.built_in import CREATE
from turnledger.domain.policy import DIRECT, Origin, Policy
from turnledger.domain.values import CaseKey
from turnledger.journal.history import History

_DIRECT = {"kind": DIRECT.kind}


def verify(
    history: History,
    app: App | None,
    account: str | None,
    seal: Seal | None,
    progress: Progress | None,
    each: Callable[[Finding], None] | None,
) -> Verification:
    findings = Findings(each)
    receipts, snapshots = Receipts(findings), Snapshots(history, app, findings)
    streams = Streams(findings, receipts, snapshots)
    # Side by side, so that Python works on one while it waits for the database on the other.
    with history.twin() as twin, ThreadPoolExecutor(1) as thread:
        checking = thread.submit(_check_commands, twin, account, findings, progress)
        try:
            streams.check(history, account, progress)
            snapshots.check_unjournaled(account)
            receipts.check(history, account, progress)
            commands = checking.result()
        finally:
            twin.abandon()
    if seal and (fault := seal_fault(history, seal, progress)):
        findings.report("seal_broken", fault, seal.account)
    return Verification(
        clean=not findings.count,
        findings=tuple(findings.kept),
        counts=dict(findings.kinds),
        position=history.head(),
        cases=streams.cases,
        events=streams.events,
        redacted=streams.redacted,
        commands=commands,
        receipts=receipts.checked,
        snapshots=snapshots.checked,
        snapshots_not_checked=snapshots.not_checked,
        sealed=seal.events if seal else None,
    )


def _check_commands(
    history: History, account: str | None, findings: Findings, progress: Progress | None
) -> int:
    count = 0
    for row in counted(history.scan("verify_commands", account=account), "commands", progress):
        command, owner, text, has_events = row[:4]
        count += 1
        try:
            header = orjson.loads(text)
            if fault := _unauthorized(header, *row[4:]):
                findings.report("command_unauthorized", fault, owner, CaseKey(*header["case"]), command)
        except MALFORMED:
            findings.report("command_damaged", "Its header cannot be read.", owner, subject=command)
        if not has_events:
            findings.report("command_damaged", "It is committed, with no event.", owner, subject=command)
    return count


def _unauthorized(
    header: dict[str, Any],
    turn: str | None,
    admitted: bool | None,
    user: str | None,
    stored_authority: str | None,
    *answered: str | None,
) -> str | None:
    """An origin must satisfy the policy, and be borne out by the turn and the card that it names."""
    origin, policy = header.get("origin", _DIRECT), header["policy"]
    kind, card = origin["kind"], origin.get("card")
    claimed = (origin.get("card_kind"), origin.get("verified", False), origin.get("ceiling"))
    if not _satisfies(policy["risk"], policy["confirmation"], kind, *claimed):
        return f"Its origin, {kind}, does not satisfy its policy, {policy['confirmation']}."
    if turn is None:
        creates = kind == "internal_policy" and header["operation"].endswith(f".{CREATE}")
        return None if creates else "It belongs to no turn."
    if not admitted or header["user"] != user:
        return f"Turn {turn} did not admit it, or was not its user's."
    authority = orjson.loads(stored_authority) if stored_authority else {}
    if kind == "external_callback":
        return None if authority.get("outside") == origin else f"Turn {turn} did not come from that source."
    if kind == DIRECT.kind:
        return None
    if card is None or answered != (card, origin.get("card_kind"), origin.get("option")):
        return f"Turn {turn} did not answer the card that it names in that way."
    if origin.get("by") != (authority.get("operator") if kind == "internal_policy" else user):
        return "Someone else answered its card."
    return None


@lru_cache(maxsize=1024)
def _satisfies(risk: Any, confirmation: Any, kind: Any, card_kind: Any, verified: Any, ceiling: Any) -> bool:
    origin = Origin(kind=kind, card_kind=card_kind, verified=verified, ceiling=ceiling)
    return Policy(risk=risk, confirmation=confirmation).satisfied_by(origin)
