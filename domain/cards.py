"""A card as it is stored, and the checks on a click."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from turnledger.domain.acts import Act
from turnledger.domain.blocks import Card, CardStatus
from turnledger.domain.cases import Binding
from turnledger.domain.commands import Command
from turnledger.domain.policy import CONFIRMS, NEEDS_PROOF
from turnledger.domain.turns import Click, Turn
from turnledger.domain.values import Value

Action = Literal[
    "confirm_commands",
    "apply_operation",
    "decline_commands",
    "decline_and_record",
    "select_target",
    "resolve_clarification",
    "dismiss",
    "custom",
]
Reason = Literal["revision", "replaced", "operator"]

TEXT_LIMIT = 2_000


class Previewed(Value):
    command: Command
    effect: dict[str, Any]


class CardOption(Value):
    """What a button does: it resumes `acts`, of which the first were `previewed` and are authorized."""

    id: str
    action: Action
    acts: tuple[Act, ...] = ()
    previewed: tuple[Previewed, ...] = ()
    argument: str | None = None
    """Takes the click's text, or on a multi_select card the values of its choices."""

    @property
    def authorizes(self) -> bool:
        return self.action in ("confirm_commands", "apply_operation")

    @property
    def closes_as(self) -> CardStatus:
        if self.action in ("decline_commands", "decline_and_record"):
            return "declined"
        return "dismissed" if self.action == "dismiss" else "resolved"


class CardBody(Value):
    """Frozen once saved. A card with `bindings` blocks its case, and dies with those revisions."""

    card: Card
    options: tuple[CardOption, ...]
    bindings: tuple[Binding, ...] = ()
    values: dict[str, Any] = Field(default_factory=dict)
    projected: bool = False
    typed_answers: bool = False

    @property
    def for_operator(self) -> bool:
        return self.card.kind == "professional_review"

    @property
    def blocking(self) -> bool:
        return bool(self.bindings) and not self.for_operator

    @property
    def acts(self) -> tuple[Act, ...]:
        """The acts that wait behind this card."""
        return () if self.projected else self.options[0].acts

    @property
    def awaiting(self) -> list[Command]:
        return [] if self.projected else [p.command for option in self.options for p in option.previewed]

    def option(self, option_id: str | None) -> CardOption | None:
        return next((option for option in self.options if option.id == option_id), None)

    def label(self, option_id: str | None) -> str:
        return next((button.label for button in self.card.options if button.id == option_id), "")


class StoredCard(Value):
    """`body` is None if it was erased, or cannot be read."""

    id: str
    conversation: str
    status: CardStatus
    expires_at: datetime
    body: CardBody | None
    reason: Reason | None = None
    option: str | None = None

    @property
    def answered(self) -> bool:
        return self.status in ("resolving", "resolved", "declined", "dismissed")


class Settlement(Value):
    card: str
    status: CardStatus
    option: str | None = None
    reason: Reason | None = None


def click_fault(card: StoredCard | None, click: Click, turn: Turn, *, typed: bool) -> str | None:
    """The first reason to refuse a click, as a notice code. What the cases say is checked after this."""
    body = card.body if card else None
    if card is None or (body and body.for_operator != bool(turn.authority.operator)):
        return "not_found"
    if turn.authority.operator == turn.caller.user:
        return "not_found"
    if card.answered:
        return "already_resolved"
    outdated = card.status == "invalidated" and card.reason == "revision"
    if card.status not in ("active", "expired") and not outdated:
        return "not_active"
    if card.status == "expired" or turn.now >= card.expires_at:
        return "expired"
    if outdated or (body and click.revision not in (None, body.card.revision)):
        return "stale"
    if body is None:
        return "payload_corrupt"
    option = body.option(click.option)
    if typed and not _may_be_typed(body, option):
        return "channel_not_allowed"
    if option is None:
        return "unknown_option"
    if option.authorizes and body.card.kind in NEEDS_PROOF and not turn.authority.proved:
        return "proof_required"
    return _value_fault(body, option, click)


def _may_be_typed(body: CardBody, option: CardOption | None) -> bool:
    risky = option and any(not p.command.policy.risk.is_low for p in option.previewed)
    return body.typed_answers and option is not None and body.card.kind not in CONFIRMS and not risky


def _value_fault(body: CardBody, option: CardOption, click: Click) -> str | None:
    picks = option.argument is not None and body.card.kind == "multi_select"
    if bool(click.selected) != picks or not body.values.keys() >= set(click.selected):
        return "unknown_option"
    text = (click.text or "").strip()
    if option.argument is None or picks:
        return "freeform_not_allowed" if text else None
    if not text:
        return "freeform_required"
    return "freeform_too_long" if len(text) > TEXT_LIMIT else None
