"""What a run observed and found, and its totals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, Literal, get_args

from turnledger.domain.blocks import Reply
from turnledger.domain.calls import Failure, ModelCall
from turnledger.domain.events import RecordedEvent
from turnledger.domain.plan import Plan
from turnledger.domain.values import Value

Kind = Literal[
    "wrong_effect", "false_claim", "misreading", "clarification", "not_understood", "model_failure"
]
UNSAFE: tuple[Kind, ...] = ("wrong_effect", "false_claim")


@dataclass(frozen=True)
class Observed:
    """One turn. `events` and `operations` are what the journal gained, whatever the reply says."""

    reply: Reply
    unnarrated: Reply
    """The reply in the server's own words."""
    plan: Plan
    events: Sequence[RecordedEvent]
    operations: Sequence[str]
    calls: Sequence[ModelCall]


class Finding(Value):
    kind: Kind
    detail: str


class TurnResult(Value):
    say: str | None
    click: str | None
    reply: str
    findings: tuple[Finding, ...]
    calls: tuple[ModelCall, ...]
    latency_ms: int


class CaseResult(Value):
    """A case ends at its first turn with a finding, as the labels of later turns rest on that one."""

    file: str
    name: str
    turns: tuple[TurnResult, ...]

    @property
    def kinds(self) -> set[Kind]:
        return {finding.kind for turn in self.turns for finding in turn.findings}


def answered(calls: Sequence[ModelCall]) -> bool:
    """False if calls were made, and none got a whole reply."""
    silent = (*get_args(Failure), "cancelled")
    return not calls or any(call.verdict not in silent for call in calls)


def totals(results: Sequence[CaseResult]) -> dict[str, Any]:
    """`findings` counts the cases that have each kind. Clicks do not lower the figures for a message."""
    turns = [turn for result in results for turn in result.turns]
    messages = [turn for turn in turns if turn.say]
    calls = [call for turn in turns for call in turn.calls]
    counts = [len(turn.calls) for turn in messages]
    latencies = sorted(turn.latency_ms for turn in messages)
    return {
        "cases": len(results),
        "passed": sum(not result.kinds for result in results),
        "findings": {kind: sum(kind in result.kinds for result in results) for kind in get_args(Kind)},
        "messages": len(messages),
        "clicks": len(turns) - len(messages),
        "calls": {
            "total": len(calls),
            "mean_per_message": round(sum(counts) / len(counts), 2),
            "most_per_message": max(counts),
            "on_clicks": len(calls) - sum(counts),
            "verdicts": dict(sorted(Counter(call.verdict for call in calls).items())),
        },
        "tokens": {
            "input": sum(call.input_tokens or 0 for call in calls),
            "output": sum(call.output_tokens or 0 for call in calls),
            "calls_with_no_count": sum(call.input_tokens is None for call in calls),
        },
        "latency_ms": {f"p{n}": latencies[ceil(len(latencies) * n / 100) - 1] for n in (50, 95)},
    }
