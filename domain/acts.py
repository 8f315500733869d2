"""What a message asks for. Whoever wrote it, a person, a form or a model, it has no authority."""

from dataclasses import KW_ONLY, field
from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from turnledger.domain.policy import ConstraintKind
from turnledger.domain.values import CaseKey, Value

Span = tuple[int, int]
Basis = Literal[
    "current_committed_state", "proposed_state", "committed_state_after_turn", "general_domain_knowledge"
]


class Source(Value):
    """Where a value came from. `words` is a range of characters in the text of `turn`."""

    kind: Literal["words", "form", "offer", "card", "stored", "default"]
    turn: str | None = None
    words: Span | None = None


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Act:
    """One thing that a message asks for: an operation such as "order.cancel", on one case.

    The case is given by id (`case`), by a `name` to look up, or by a `token` of this turn. With none of
    them, it is the only case that fits.
    """

    operation: str
    case: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    name: str | None = None
    offer: str | None = None
    """An offer of an earlier reply, whose values fill what `arguments` leaves out."""
    after: int | None = None
    """The earlier act of this message that must succeed first. If that creates a case, this act is on it."""
    case_argument: str | None = None
    """The argument that takes the id of that act's case instead."""
    only_if: str | None = None
    """A condition in the user's words. It is never evaluated, but put to the user on a card."""
    corrects: int | None = None
    """The earlier act of this message that this one replaces. It inherits what it leaves unsaid."""
    amends: bool = False
    """Replaces the same operation on an open card, and inherits what it leaves unsaid."""
    show_first: bool = False
    """It runs only from a card that shows it, however many turns it waits for a value or a case."""
    version: int | None = None
    """The version of the operation that its values were given for. Under another, it is refused."""
    token: str | None = None
    words: Span | None = None
    sources: dict[str, Source] = field(default_factory=dict)
    """A value with no entry came from a form."""
    unclear: dict[str, str] = field(default_factory=dict)
    """Arguments that the words do not settle, each with the question to ask."""


class Question(Value):
    """`subject` is a field for record_state, and an argument of `operation` for accepted_values."""

    topic: Literal["record_state", "accepted_values", "capabilities", "knowledge", "query"] = "record_state"
    text: str = ""
    workflow: str | None = None
    case: str | None = None
    name: str | None = None
    token: str | None = None
    subject: str | None = None
    operation: str | None = None
    query: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    basis: Basis = "committed_state_after_turn"


class Constraint(Value):
    """Binds this turn, its click included. keep_unchanged lists the `acts` that would break it."""

    kind: ConstraintKind
    text: str = ""
    acts: tuple[int, ...] = ()
    binds_click: bool = False


class Retraction(Value):
    """Takes back an `act` of this message, or else what waits from earlier turns.

    That is whatever has this `operation` and `case`; with neither, what the last reply asked about.
    """

    act: int | None = None
    operation: str | None = None
    case: str | None = None


class Unread(Value):
    """Words that were not understood. They hold the acts on `case`, or every act if that is unknown."""

    text: str
    case: CaseKey | None = None


class CardAnswer(Value):
    """A typed answer to a card, which counts for less than a click."""

    card: str
    option: str


class Understanding(Value):
    acts: tuple[Act, ...] = ()
    questions: tuple[Question, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    retractions: tuple[Retraction, ...] = ()
    card_answer: CardAnswer | None = None
    disputes: tuple[str, ...] = ()
    unread: tuple[Unread, ...] = ()
    unreadable: bool = False
