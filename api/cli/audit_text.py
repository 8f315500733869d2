"""Audit records as lines for a person. A stored value never starts a line of its own."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from turnledger.audit.explain import ClickRecord, Explanation
from turnledger.audit.findings import Finding, Verification
from turnledger.audit.rerun import Difference, Rerun
from turnledger.audit.timeline import CommandRecord, Commit, FieldChange

_REBASED = {
    "adopted": "started from a row that the journal had not seen",
    "outside_write": "before this, a write outside the runtime",
    "erased": "started again after an erasure",
}
_NOT_RERUN = {
    "erased": "what they read or decided was erased",
    "state_not_journaled": "they read a state that the journal never saw",
    "never_decided": "they failed before anything was decided",
    "damaged": "their record is damaged; run audit verify",
}
_GAPS = {"erased": "state not known: erased", "damaged": "state not known: DAMAGED, run audit verify"}


def value(item: Any) -> str:
    return json.dumps(item, ensure_ascii=False)


def _time(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def _change(change: FieldChange) -> str:
    field = ".".join(map(str, change.path)) or "state"
    if change.kind == "changed":
        return f"{field}: {value(change.before)} → {value(change.after)}"
    return f"{field}: {value(change.after)}" if change.kind == "added" else f"{field}: removed"


def _authority(command: CommandRecord) -> str:
    origin = command.origin
    if origin.kind == "reply_code":
        return f"{origin.by} sent the code for {origin.option} on a {origin.card_kind} card"
    if origin.card:
        return f"{origin.by} chose {origin.option} on a {origin.card_kind} card"
    if origin.kind == "external_callback":
        return f"{origin.by} called back"
    return "the application" if origin.kind == "internal_policy" else f"{command.user} asked"


def _effects(commit: Commit) -> Iterator[str]:
    if commit.rebased:
        yield _REBASED[commit.rebased]
        yield from _indented(map(_change, commit.outside_changes))
    for event in commit.events:
        gone = event.redaction
        said = f"redacted {_time(gone.at)} by {gone.authority}" if gone else value(event.payload)
        yield f"event {event.name} {said}  ({event.id})"
    yield from [_GAPS[commit.gap]] if commit.gap else map(_change, commit.changes or ())


def commit_lines(commit: Commit) -> Iterator[str]:
    yield f"{' '.join(commit.case)}, revision {commit.revision}, {_time(commit.at)}"
    yield from _indented(f"{command.operation}: {_authority(command)}" for command in commit.commands)
    yield from _indented(_effects(commit))


def _click_lines(click: ClickRecord) -> Iterator[str]:
    how, counted = "typed" if click.typed else "clicked", "" if click.accepted else ", which did not count"
    yield f"{click.by} {how} {value(click.label or click.option)} on card {click.card_id}{counted}"
    yield from _indented(f"| {line}" for line in (click.card.text.splitlines() if click.card else ()))


def _command_lines(command: CommandRecord) -> Iterator[str]:
    arguments = "(erased)" if command.arguments is None else value(command.arguments)
    status = command.failure or command.status
    yield f"command {command.operation} {arguments} on {' '.join(command.case)}: {status}"
    verdict = "satisfied" if command.authorized else "not satisfied"
    yield f"  policy: {command.policy.risk}, confirmation {command.policy.confirmation}; {verdict}"
    yield f"  authority: {_authority(command)}; key {command.id}"
    if command.facts:
        yield f"  facts: {value(command.facts)}"


def _turn_lines(turn: Explanation) -> Iterator[str]:
    if turn.erased:
        yield "its record was erased"
    if turn.input and turn.input.text:
        yield f"said {value(turn.input.text)}"
    if turn.click:
        yield from _click_lines(turn.click)
    for one in turn.loaded:
        yield f"loaded {' '.join(one.case)}, revision {one.revision}, workflow version {one.workflow_version}"
    if turn.understanding and (read := turn.understanding.stored()) != "{}":
        yield f"understood {read}  (hash {turn.understanding_hash})"
    for quote in turn.words:
        yield f"words for {quote.argument or quote.operation}: {value(quote.text)}"
    for call in turn.calls:
        yield f"call {call.task} ({call.prompt}) to {call.provider}:{call.model}: {call.verdict}"
    if turn.calls:
        cost = turn.cost
        yield f"cost: {cost.calls} calls, {cost.input_tokens:,} tokens in, {cost.output_tokens:,} out"
    for result in turn.results:
        target = " ".join(result.case) if result.case else f"no case ({result.target})"
        yield f"decided {result.operation} on {target}: {result.status} {result.code or ''}".rstrip()
    for command in turn.commands:
        if command.turn == turn.turn:
            yield from _command_lines(command)
    for commit in turn.commits:
        yield f"committed {' '.join(commit.case)}, revision {commit.revision}"
        yield from _indented(_effects(commit))
    for send in turn.sends:
        yield f"send {send.id} to {send.destination}: {send.status}, attempts: {send.attempts}"
    for card in turn.cards:
        yield f"card {card.id}: now {card.status}"
    for block in turn.blocks:
        yield f"replied {block.type} {value(block.text)}" + (
            f"  ({block.id})" if block.type == "receipt" else ""
        )


def explanation_lines(turn: Explanation) -> Iterator[str]:
    """The turn that raised a clicked card comes first, so that it reads in order."""
    if turn.click and turn.click.asked_in:
        yield from explanation_lines(turn.click.asked_in)
    if turn.turn:
        yield f"turn {turn.turn}, {_time(turn.at)}: {turn.failure or turn.phase}, attempt {turn.attempts}"
        yield f"  user {turn.user} of {turn.account}, conversation {turn.conversation}"
    else:
        yield f"by the application of {turn.account}, {_time(turn.at)}"
    yield from _indented(_turn_lines(turn))


def finding_lines(finding: Finding) -> Iterator[str]:
    where = [finding.account, "/".join(finding.case or ()), finding.subject]
    yield f"{finding.kind}: {' '.join(filter(None, where)) or 'journal'}: {finding.detail}"


def verification_lines(report: Verification) -> Iterator[str]:
    yield (
        f"Checked {report.events:,} events ({report.redacted:,} redacted) of {report.cases:,} cases, "
        f"{report.commands:,} commands, {report.receipts:,} receipts and {report.snapshots:,} snapshots."
    )
    for workflow, why in report.snapshots_not_checked.items():
        yield f"The snapshots of {workflow} were not checked: {why}."
    if report.sealed is not None and "seal_broken" not in report.counts:
        yield f"The seal holds, over {report.sealed:,} events."
    counts = ", ".join(f"{count:,} {kind}" for kind, count in report.counts.items())
    yield f"Findings: {counts}." if counts else "No findings."


def difference_lines(one: Difference) -> Iterator[str]:
    yield f"turn {one.turn}: {'.'.join(map(str, (one.part, *one.path)))}"
    yield f"  recorded: {value(one.recorded)}"
    yield f"  today:    {value(one.rerun)}"


def rerun_lines(report: Rerun) -> Iterator[str]:
    for reason, count in report.not_rerun.items():
        yield f"Not rerun: {count:,} turns, because {_NOT_RERUN[reason]}."
    found = f"{report.difference_count:,} differences in {report.differing_turns:,} of them"
    yield f"Reran {report.turns:,} turns: {found if report.difference_count else 'no difference'}."
