"""A reply, and the blocks that it is made of."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from turnledger.domain.acts import Act, Basis
from turnledger.domain.errors import InvalidInput
from turnledger.domain.events import Attachment
from turnledger.domain.policy import CardKind
from turnledger.domain.values import CaseKey, Value

CardStatus = Literal[
    "active", "resolving", "resolved", "declined", "dismissed", "invalidated", "expired", "failed"
]
AnswerStatus = Literal[
    "answered", "clarification_requested", "unsupported", "source_unavailable", "withheld", "not_written"
]


class Transition(Value):
    """Prose that acknowledges the turn. It and an answer's text are all that a model may write."""

    type: Literal["transition"]
    text: str


class Answer(Value):
    type: Literal["answer"]
    text: str
    status: AnswerStatus
    basis: Basis
    question: str = ""
    case: CaseKey | None = None
    facts: dict[str, str] = Field(default_factory=dict)
    rows: tuple[dict[str, Any], ...] = ()


class Receipt(Value):
    type: Literal["receipt"]
    id: str
    text: str
    event: str
    event_ids: tuple[str, ...] = Field(min_length=1)
    case: CaseKey
    revision: int
    redacted: bool = False


class Artifact(Value):
    type: Literal["artifact"]
    attachment: Attachment
    event_ids: tuple[str, ...] = Field(min_length=1)

    @property
    def text(self) -> str:
        return f"{self.attachment.name}: {self.attachment.uri}"


class Notice(Value):
    type: Literal["notice"]
    code: str
    text: str


class Change(Value):
    case: str
    field: str
    before: str
    after: str


class Button(Value):
    id: str
    label: str
    takes_text: bool = False
    code: str | None = None
    """The reply that chooses it on a channel with no buttons."""


class Card(Value):
    """A stored question. A multi_select card is answered with "submit" and the ids of some `choices`."""

    type: Literal["card"]
    id: str
    kind: CardKind
    title: str
    options: tuple[Button, ...]
    expires_at: datetime
    lines: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    choices: tuple[Button, ...] = ()
    case: CaseKey | None = None
    revision: int | None = None
    message: str | None = None
    """The whole card as text, with its codes, on a channel with no buttons."""

    @property
    def details(self) -> list[str]:
        several = len({change.case for change in self.changes}) > 1
        changes = [
            f"{f'{change.case}, ' if several else ''}{change.field}: {change.before} → {change.after}"
            for change in self.changes
        ]
        return [*self.lines, *changes]

    @property
    def text(self) -> str:
        buttons = " ".join(f"[{button.label}]" for button in (*self.choices, *self.options))
        return self.message or "\n".join([self.title, *(f"  {line}" for line in self.details), buttons])


class Offer(Value):
    """Something that the user can take up in a later turn. It has passed a dry run."""

    id: str
    label: str
    operation: str | None = None
    case: CaseKey | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    version: int = 1

    def act(self, **arguments: Any) -> Act:
        if self.operation is None:
            raise InvalidInput("This offer holds only values. Take it up with Act(operation, offer=id).")
        return Act(self.operation, arguments=arguments, offer=self.id)


class Ask(Value):
    """The question that ends a reply with no card. It names the value that it wants, if any."""

    type: Literal["ask"]
    text: str
    operation: str | None = None
    argument: str | None = None
    case: CaseKey | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    offers: tuple[Offer, ...] = ()


Block = Annotated[Transition | Answer | Receipt | Artifact | Notice | Card | Ask, Field(discriminator="type")]


def notice(code: str, text: str) -> Notice:
    return Notice(type="notice", code=code, text=text)


class Reply(Value):
    turn_id: str
    blocks: tuple[Block, ...]

    @property
    def receipts(self) -> list[Receipt]:
        return [block for block in self.blocks if block.type == "receipt"]

    @property
    def answers(self) -> list[Answer]:
        return [block for block in self.blocks if block.type == "answer"]

    @property
    def notices(self) -> list[Notice]:
        return [block for block in self.blocks if block.type == "notice"]

    @property
    def cards(self) -> list[Card]:
        return [block for block in self.blocks if block.type == "card"]

    @property
    def card(self) -> Card | None:
        return next(iter(self.cards), None)

    @property
    def ask(self) -> Ask | None:
        return next((block for block in self.blocks if block.type == "ask"), None)

    @property
    def offers(self) -> list[Offer]:
        return [offer for block in self.blocks if block.type == "ask" for offer in block.offers]

    def as_text(self) -> str:
        return "\n".join([*(block.text for block in self.blocks), *(f"- {o.label}" for o in self.offers)])
