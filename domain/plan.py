"""What a turn decided, what a conversation remembers, and the record that lets both be replayed."""

from typing import Any, Literal

from pydantic import Field

from turnledger.domain.acts import Act, Source, Understanding
from turnledger.domain.blocks import Answer, Ask, Notice, Offer
from turnledger.domain.calls import ModelCall
from turnledger.domain.cards import CardBody, Settlement
from turnledger.domain.cases import Binding
from turnledger.domain.values import CaseKey, Value, digest

ActStatus = Literal[
    "ready_to_execute",
    "awaiting_confirmation",
    "needs_clarification",
    "rejected",
    "superseded_by_correction",
    "no_change",
    "needs_value",
    "held",
    "awaiting_prerequisite",
]
Target = Literal["exact", "ambiguous", "missing", "unauthorized", "stale"]


class ActResult(Value):
    """`act` is its place in the understanding, or None if it came from a card or from an earlier turn."""

    operation: str
    status: ActStatus
    act: int | None = None
    code: str | None = None
    case: CaseKey | None = None
    target: Target | None = "exact"
    command: str | None = None
    sources: dict[str, Source] = Field(default_factory=dict)


class Pending(Value):
    """An act that lacks a value, followed by the acts that depend on it."""

    acts: tuple[Act, ...]
    ask: Ask


class Memory(Value):
    """All that one turn hands to the next. It never says where a case stands."""

    pending: tuple[Pending, ...] = ()
    offers: tuple[Offer, ...] = ()
    ask: Ask | None = None
    cards: tuple[str, ...] = ()
    focus: tuple[CaseKey, ...] = ()


class Seen(Value):
    """Every answer that the reducer got from outside. With these, it decides the same again."""

    cases: tuple[Binding, ...] = ()
    denied: tuple[CaseKey, ...] = ()
    lookups: dict[str, list[str] | None] = Field(default_factory=dict)
    facts: dict[str, Any] = Field(default_factory=dict)
    refusals: dict[str, str | None] = Field(default_factory=dict)
    tokens: dict[str, CaseKey] = Field(default_factory=dict)
    versions: dict[str, int] = Field(default_factory=dict)
    """Workflow versions other than 1."""
    cards: tuple[Settlement, ...] = ()


class Plan(Value):
    """`understanding` is None if it was exactly the turn's own structured input."""

    understanding: Understanding | None = None
    seen: Seen = Field(default=Seen())
    results: tuple[ActResult, ...] = ()
    commands: tuple[str, ...] = ()
    click: Settlement | None = None
    """How the answered card ends. If there are commands it is `resolving` until they commit."""
    closes: tuple[Settlement, ...] = ()
    cards: tuple[CardBody, ...] = ()
    repeats: tuple[str, ...] = ()
    """Commands of an earlier click, whose receipts are shown again."""
    notices: tuple[Notice, ...] = ()
    answers: dict[int, Answer] = Field(default_factory=dict)
    pending: tuple[Pending, ...] = ()
    ask: Ask | None = None
    focus: tuple[CaseKey, ...] = ()
    calls: tuple[ModelCall, ...] = ()

    @property
    def writes(self) -> bool:
        return bool(self.commands or self.click or self.closes or self.cards)

    @property
    def hash(self) -> str:
        return digest(self.but(calls=()).stored().encode())


class Ending(Value):
    """The half of the replay record that is known only once the plan has run."""

    events: tuple[str, ...] = ()
    failure: str | None = None
    calls: tuple[ModelCall, ...] = ()
    phases: dict[str, int] = Field(default_factory=dict)
    """Milliseconds from the start of the last attempt."""
