"""Derives a turn's signals from what it decided and delivered. Only the attempt that ends it gets here."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic_core import from_json

from turnledger.actors.tally import Tally
from turnledger.domain.blocks import Card, Reply
from turnledger.domain.calls import BudgetExhausted, ModelCall
from turnledger.domain.events import RecordedEvent, SendOutcomeUnknown
from turnledger.domain.plan import ActResult, Plan
from turnledger.domain.scene import Scene

_OUTDATED = ("stale", "expired", "not_active")
_BAD_ANSWER = (
    *("payload_corrupt", "channel_not_allowed", "code_not_allowed", "unknown_code", "unknown_option"),
    *("proof_required", "freeform_not_allowed", "freeform_required", "freeform_too_long"),
)
_UNKNOWN = (None, None, None)


@dataclass(slots=True)
class Spent:
    """Seconds in each stage of an attempt. None for one that did not run."""

    persistence: float = 0
    reduction: float | None = None
    projection: float | None = None
    narration: float | None = None


def turn_ended(
    tally: Tally,
    scene: Scene,
    plan: Plan,
    reply: Reply,
    events: Sequence[RecordedEvent],
    saved: Sequence[Card],
    failure: str | None,
) -> None:
    effort = scene.turn.input.effort
    for result in plan.results:
        _act(tally, scene, result, failure)
    spent_budget = False
    for block in reply.blocks:
        if block.type == "receipt":
            tally.count(("claim.receipt_emitted", block.case.workflow))
        elif block.type == "answer":
            workflow = block.case.workflow if block.case else None
            workflow = workflow if workflow in scene.app.workflows else None
            if block.status == "answered":
                tally.count(("question.answered", workflow))
            else:
                tally.count(("question.unanswered", workflow, block.status))
        elif block.type == "notice":
            spent_budget |= block.code == BudgetExhausted.code
            _notice(tally, block.code, effort)
    for event in events:
        if event.name == SendOutcomeUnknown.event_name:
            tally.count(("external.outcome_unknown", event.case.workflow))
    for card in saved:
        tally.count(("interaction.created", card.case.workflow if card.case else None, card.kind))
    if plan.click:
        _answered(tally, scene, plan.click.card, failure)
    if plan.repeats and reply.receipts:
        tally.count(("command.idempotency_replay",))
    # A resumed attempt has only the later calls in its scene, and the earlier ones in its plan.
    resumed = plan.calls and scene.calls[: len(plan.calls)] != list(plan.calls)
    for call in (*plan.calls, *scene.calls) if resumed else scene.calls:
        _call(tally, call, effort)
    if failure == "turn_failed":
        tally.count(("turn.failed", effort, BudgetExhausted.code if spent_budget else failure))
    else:
        tally.count(("turn.completed", effort))


def turn_repeated(tally: Tally, stored_reply: str) -> None:
    """As plain JSON, so that a reply in a format of the past cannot fail here."""
    if any(block["type"] == "receipt" for block in from_json(stored_reply)["blocks"]):
        tally.count(("command.idempotency_replay",))


def time_stages(tally: Tally, effort: str, seconds: float, spent: Spent) -> None:
    tally.time(("turn.duration_ms", effort), seconds)
    tally.time(("persistence.duration_ms",), spent.persistence)
    if spent.reduction is not None:
        tally.time(("reduction.duration_us",), spent.reduction)
    if spent.projection is not None:
        tally.time(("projection.duration_us",), spent.projection)
    if spent.narration is not None:
        tally.time(("narration.latency_ms", effort), spent.narration)


def _act(tally: Tally, scene: Scene, result: ActResult, failure: str | None) -> None:
    # The name in an act is its sender's text, so only one that the application declares becomes a label.
    known = scene.app.operations.get(result.operation)
    workflow, operation, risk = (known.workflow, known.key, known.policy.risk) if known else _UNKNOWN
    if result.status == "ready_to_execute" and not failure:
        tally.count(("command.executed", workflow, operation, risk))
        return
    match result.status:
        case "ready_to_execute":
            tally.count(("command.rejected", workflow, operation, risk, failure))
            if failure == "revision_conflict":
                tally.count(("command.revision_conflict", workflow, operation, risk))
        case "awaiting_confirmation":
            tally.count(("command.confirmation_required", workflow, operation, risk))
        case "superseded_by_correction":
            tally.count(("act.superseded", workflow, operation))
        case "rejected" | "held":
            tally.count(("act.refused", workflow, operation, result.code))
    code = failure if result.status == "ready_to_execute" else result.code
    if code == "command_failed":
        tally.count(("workflow.invariant_violation", workflow, operation, code))
    if result.target == "unauthorized" or code == "not_authorized":
        tally.count(("case.not_authorized", workflow, operation))
    if result.target in ("ambiguous", "missing"):
        tally.count((f"target.{result.target}", workflow, operation))
    if result.target not in ("exact", None):
        tally.count(("target.unresolved", workflow, operation, result.target))


def _notice(tally: Tally, code: str, effort: str) -> None:
    if code in _OUTDATED:
        tally.count(("interaction.stale", code))
    elif code in _BAD_ANSWER or code == "interaction_unavailable":
        tally.count(("interaction.failed", code))
    elif code == "next_step_unavailable":
        tally.count(("workflow.invariant_violation", None, None, code))
    elif code == BudgetExhausted.code:
        tally.count(("budget.exhausted", effort))


def _answered(tally: Tally, scene: Scene, card_id: str, failure: str | None) -> None:
    card = next((c.body.card for c in scene.cards if c.id == card_id and c.body), None)
    if failure:
        tally.count(("interaction.failed", failure))
    else:
        workflow = card.case.workflow if card and card.case else None
        tally.count(("interaction.resolved", workflow, card.kind if card else None))


def _call(tally: Tally, call: ModelCall, effort: str) -> None:
    seconds, disagreed = call.latency_ms / 1000, call.verdict in ("outvoted", "split")
    fault = None if call.verdict == "accepted" or disagreed else call.verdict
    tally.time(("provider.latency_ms", call.provider, call.model, fault), seconds)
    if call.verdict == "accepted":
        tally.time(("task.latency_ms", call.task, effort), seconds)
    for name, happened in (
        ("task.completed", call.verdict == "accepted"),
        ("task.repaired", call.attempt > 1),
        ("task.escalated", call.escalated),
        ("task.vote_disagreement", disagreed),
        ("provider.fallback", call.fallback),
        ("provider.capability_mismatch", call.verdict == "incapable"),
    ):
        if happened:
            tally.count((name, call.provider, call.model, call.task, effort))
