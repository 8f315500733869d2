"""What the system reports about itself. A signal holds names from the code, never a user's words or ids."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple, Protocol

_LABEL = re.compile(r"\S{1,64}")
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Signal:
    """`value` is 1 for a counter, and for a timing is in the unit that ends its name."""

    name: str
    value: float
    labels: Mapping[str, str]
    safety: bool
    """A guard has stopped something, or an outcome is in doubt."""


class Observer(Protocol):
    """Each host calls its own copy, on its event loop, so it must not block. What it raises is dropped."""

    def observe(self, signal: Signal, /) -> None: ...


class Declared(NamedTuple):
    meaning: str
    labels: tuple[str, ...] = ()
    safety: bool = False


_ACT = ("workflow", "operation")
_COMMAND = (*_ACT, "risk")
_MODEL = ("provider", "model")
_TASK = (*_MODEL, "purpose", "effort")

COUNTERS: Mapping[str, Declared] = MappingProxyType(
    {
        "turn.received": Declared("A new turn was accepted", ("effort",)),
        "turn.completed": Declared("A turn ended with its reply", ("effort",)),
        "turn.failed": Declared("A turn could not be processed", ("effort", "error_code")),
        "target.ambiguous": Declared("Several cases fit an act", _ACT),
        "target.missing": Declared("No case fits an act", _ACT),
        "target.unresolved": Declared("An act did not get exactly one case", (*_ACT, "error_code")),
        "case.not_authorized": Declared("An act named a case that its user may not address", _ACT),
        "act.refused": Declared("An act was refused or held", (*_ACT, "error_code")),
        "act.superseded": Declared("An act was corrected or taken back", _ACT),
        "command.confirmation_required": Declared("A command waits behind a card", _COMMAND),
        "command.executed": Declared("A command committed", _COMMAND),
        "command.rejected": Declared("An admitted command did not commit", (*_COMMAND, "error_code")),
        "command.idempotency_replay": Declared("A repeated key or click got the first one's receipts"),
        "command.revision_conflict": Declared("A command lost a race for its case", _COMMAND, safety=True),
        "interaction.created": Declared("A card was saved", ("workflow", "card_kind")),
        "interaction.resolved": Declared("A card was answered", ("workflow", "card_kind")),
        "interaction.stale": Declared("An answer came for an outdated card", ("error_code",), safety=True),
        "interaction.failed": Declared("A card was not saved, or its answer failed", ("error_code",)),
        "claim.receipt_emitted": Declared("A reply carried a receipt", ("workflow",)),
        "external.outcome_unknown": Declared("A send's outcome became unknown", ("workflow",), safety=True),
        "external.reconciled": Declared("An unknown outcome was settled", ("workflow",)),
        "provider.fallback": Declared("A call went to a fallback model", _TASK),
        "provider.capability_mismatch": Declared("A model cannot do what a task needs", _TASK, safety=True),
        "workflow.invariant_violation": Declared(
            "The application's code misbehaved", (*_ACT, "error_code"), safety=True
        ),
        "question.answered": Declared("A question was answered", ("workflow",)),
        "question.unanswered": Declared("A question was not answered", ("workflow", "error_code")),
        "task.completed": Declared("A model's answer was accepted", _TASK),
        "task.repaired": Declared("A model was asked to repair its answer", _TASK),
        "task.escalated": Declared("A task went to the stronger model", _TASK),
        "task.vote_disagreement": Declared("A valid answer was not with a majority", _TASK),
        "budget.exhausted": Declared("A turn reached a bound on its model calls", ("effort",)),
    }
)
TIMINGS: Mapping[str, Declared] = MappingProxyType(
    {
        "turn.duration_ms": Declared("The attempt that ended a turn", ("effort",)),
        "persistence.duration_ms": Declared("A turn's writes, from its admission to its reply"),
        "projection.duration_us": Declared("Answers, projections and next steps after the commit"),
        "reduction.duration_us": Declared("Deciding a message, with the reads that it needs"),
        "provider.latency_ms": Declared("One model call, however it ended", (*_MODEL, "error_code")),
        "external.latency_ms": Declared("A send, from its claim to its verdict", ("workflow",)),
        "narration.latency_ms": Declared("Wording a reply with a model", ("effort",)),
        "task.latency_ms": Declared("A model call whose answer was accepted", ("purpose", "effort")),
    }
)
SIGNALS: Mapping[str, Declared] = MappingProxyType({**COUNTERS, **TIMINGS})


def labels_of(name: str, values: Sequence[str | None]) -> dict[str, str]:
    """A value that is empty, overlong, spaced or holds a UUID could be someone's data, and is dropped."""
    return {
        label: str(value)
        for label, value in zip(SIGNALS[name].labels, values, strict=True)
        if value and _LABEL.fullmatch(value) and value.isprintable() and not _UUID.search(value)
    }
