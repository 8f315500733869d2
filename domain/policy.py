"""How risky a command is, and whose word lets it run."""

from enum import StrEnum
from typing import Literal

from turnledger.domain.values import Value


class Risk(StrEnum):
    READ_ONLY = "read_only"
    REVERSIBLE_LOW_RISK = "reversible_low_risk"
    SENSITIVE_DATA_CHANGE = "sensitive_data_change"
    DESTRUCTIVE = "destructive"
    IRREVERSIBLE = "irreversible"
    EXTERNAL_REGULATED = "external_regulated"

    @property
    def is_low(self) -> bool:
        return self in (Risk.READ_ONLY, Risk.REVERSIBLE_LOW_RISK)

    def at_most(self, ceiling: "Risk") -> bool:
        return list(Risk).index(self) <= list(Risk).index(ceiling)


class ReplyCodes(Value):
    """Lets a card be answered by a code, on a channel with no buttons, for risks up to `ceiling`."""

    ceiling: Risk = Risk.REVERSIBLE_LOW_RISK


class Confirmation(StrEnum):
    NONE = "none"
    REVIEW_CARD = "review_card"
    EXPLICIT_CLICK = "explicit_click"
    REAUTHENTICATION = "reauthentication"
    QUALIFIED_SIGNATURE = "qualified_signature"
    HUMAN_PROFESSIONAL_REVIEW = "human_professional_review"


class Claim(StrEnum):
    """How much a model may say about a command's events."""

    SERVER_RECEIPT_ONLY = "server_receipt_only"
    EVENT_REFERENCED_PARAPHRASE = "event_referenced_paraphrase"
    FREE_EXPLANATION = "free_explanation"


Mode = Literal["deterministic", "sandboxed_autonomous"]

CardKind = Literal[
    "boolean",
    "single_select",
    "multi_select",
    "freeform",
    "review_changes",
    "confirm_command",
    "select_target",
    "resolve_validation_error",
    "reauthenticate",
    "external_signature",
    "professional_review",
]
NEEDS_PROOF: tuple[CardKind, ...] = ("reauthenticate", "external_signature")
CONFIRMS: tuple[CardKind, ...] = ("confirm_command", "review_changes", *NEEDS_PROOF)

_CARD_RAISED: dict[Confirmation, CardKind] = {
    Confirmation.NONE: "confirm_command",
    Confirmation.REVIEW_CARD: "review_changes",
    Confirmation.EXPLICIT_CLICK: "confirm_command",
    Confirmation.REAUTHENTICATION: "reauthenticate",
    Confirmation.QUALIFIED_SIGNATURE: "external_signature",
    Confirmation.HUMAN_PROFESSIONAL_REVIEW: "professional_review",
}

ConstraintKind = Literal[
    "do_not_submit",
    "do_not_delete",
    "draft_only",
    "no_external_effects",
    "ask_before_applying",
    "keep_unchanged",
]


class Origin(Value):
    """On whose authority a command runs. Only the server makes one."""

    kind: Literal[
        "direct_safe_user_act", "confirmed_interaction", "reply_code", "internal_policy", "external_callback"
    ]
    by: str | None = None
    card: str | None = None
    card_kind: CardKind | None = None
    option: str | None = None
    verified: bool = False
    ceiling: Risk | None = None
    """The highest risk that a reply code could confirm when it was sent."""


DIRECT = Origin(kind="direct_safe_user_act")


def origin_of_click(kind: CardKind, *, by: str, card: str | None = None, option: str | None = None) -> Origin:
    return Origin(
        kind="internal_policy" if kind == "professional_review" else "confirmed_interaction",
        by=by,
        card=card,
        card_kind=kind,
        option=option,
    )


class Policy(Value):
    risk: Risk
    confirmation: Confirmation
    claim: Claim = Claim.SERVER_RECEIPT_ONLY

    @property
    def card_kind(self) -> CardKind:
        return _CARD_RAISED[self.confirmation]

    def satisfied_by(self, origin: Origin) -> bool:
        clicked = origin.card_kind if origin.kind == "confirmed_interaction" else None
        if origin.kind == "reply_code" and origin.ceiling and self.risk.at_most(origin.ceiling):
            clicked = None if origin.card_kind in NEEDS_PROOF else origin.card_kind
        callback = origin.kind == "external_callback" and origin.verified
        internal = origin.kind == "internal_policy"
        match self.confirmation:
            case Confirmation.NONE:
                return self.risk.is_low or clicked is not None or callback or internal
            case Confirmation.REVIEW_CARD | Confirmation.EXPLICIT_CLICK:
                return clicked in CONFIRMS
            case Confirmation.REAUTHENTICATION | Confirmation.QUALIFIED_SIGNATURE:
                return clicked == self.card_kind or callback
            case Confirmation.HUMAN_PROFESSIONAL_REVIEW:
                return internal or callback

    def allowed_in(self, mode: Mode) -> bool:
        top = (Risk.DESTRUCTIVE, Risk.IRREVERSIBLE, Risk.EXTERNAL_REGULATED)
        return mode == "deterministic" or self.risk not in top

    def forbidden_by(self, constraint: ConstraintKind, *, sends: bool) -> bool:
        match constraint:
            case "do_not_submit" | "no_external_effects":
                return sends or self.risk is Risk.EXTERNAL_REGULATED
            case "do_not_delete":
                return self.risk is Risk.DESTRUCTIVE
            case "draft_only":
                return sends or not self.risk.is_low
            case "ask_before_applying" | "keep_unchanged":
                return False
