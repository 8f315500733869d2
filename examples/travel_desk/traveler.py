"""A traveler's profile: three details, one of which may be declined, and a card to activate it."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from examples.travel_desk.editing import LOW, Name
from turnledger import Decision, Event, Obligation, Option, Risk, Say, Suggestion, View, Workflow

Email = Annotated[str, Field(pattern=r"^[^@\s]+@[^@\s]+\.[^@\s]+$", max_length=254)]
Reason = Literal["not_applicable", "unknown", "withheld"]


class Traveler(BaseModel):
    status: Literal["draft", "active", "archived", "deleted"] = Field(default="draft", repr=False)
    full_name: str | None = None
    email: str | None = None
    loyalty_number: str | None = None
    loyalty_declined: Reason | None = None

    def is_editable(self) -> bool:
        return self.status in ("draft", "active")

    def is_complete(self) -> bool:
        return bool(self.full_name and self.email and (self.loyalty_number or self.loyalty_declined))


class DraftCreated(Event, name="draft_created"):
    def receipt(self, say: Say) -> str:
        return say("A new traveler profile is open.")


class FullNameSet(Event, name="full_name_set"):
    full_name: str

    def receipt(self, say: Say) -> str:
        return say("The full name is {name}.", name=self.full_name)


class EmailChanged(Event, name="email_changed"):
    email: str

    def receipt(self, say: Say) -> str:
        return say("The email address is {email}.", email=self.email)


class LoyaltyNumberSet(Event, name="loyalty_number_set"):
    loyalty_number: str

    def receipt(self, say: Say) -> str:
        return say("The loyalty number is {number}.", number=self.loyalty_number)


class LoyaltyNumberDeclined(Event, name="loyalty_number_declined"):
    reason: Reason

    def receipt(self, say: Say) -> str:
        return say("The profile has no loyalty number.")


class Activated(Event, name="activated"):
    def receipt(self, say: Say) -> str:
        return say("The profile is active.")


class Archived(Event, name="archived"):
    def receipt(self, say: Say) -> str:
        return say("The profile is archived.")


class Deleted(Event, name="deleted"):
    def receipt(self, say: Say) -> str:
        return say("The profile is deleted.")


travelers = Workflow("traveler", Traveler, label=lambda traveler: traveler.full_name)


@travelers.projection
def project(traveler: Traveler, say: Say) -> View:
    if not traveler.is_editable():
        return View(traveler.status, "terminal", outcome=traveler.status)
    if traveler.status == "active":
        return View("active")
    if traveler.is_complete():
        options = [
            Option("confirm", say("Activate"), "activate"),
            Option("decline", say("Not yet"), declines=True),
        ]
        title = say("Activate the profile of {name}?", name=traveler.full_name)
        return View("awaiting_activation", "user", card=Decision(title, options, [str(traveler.email)]))
    loyalty = traveler.loyalty_number or traveler.loyalty_declined
    needed = [
        (traveler.full_name, Obligation("name", say("What is the full name?"), "set_full_name")),
        (traveler.email, Obligation("email", say("What is the email address?"), "change_email")),
        (loyalty, Obligation("loyalty_number", say("What is the loyalty number?"), "set_loyalty_number")),
    ]
    skip = Suggestion(say("Skip the loyalty number"), "decline_loyalty_number")
    return View(
        "collecting",
        obligations=[obligation for value, obligation in needed if value is None],
        offers=[] if loyalty else [skip],
    )


@travelers.operation(
    creates=True,
    risk=LOW,
    says=[
        "register {full_name}",
        "register a traveler",
        "new traveler",
        "registra {full_name}",
        "registra un viaggiatore",
        "nuovo viaggiatore",
    ],
)
def create_draft(full_name: Name | None = None) -> list[Traveler | DraftCreated | FullNameSet]:
    """Register a traveler."""
    named = [FullNameSet(full_name=full_name)] if full_name else []
    return [Traveler(full_name=full_name), DraftCreated(), *named]


@travelers.operation(
    risk=LOW,
    when=Traveler.is_editable,
    says=["the full name is {full_name}", "il nome completo è {full_name}"],
)
def set_full_name(traveler: Traveler, full_name: Name) -> FullNameSet | None:
    """Set the traveler's full name."""
    if full_name == traveler.full_name:
        return None
    traveler.full_name = full_name
    return FullNameSet(full_name=full_name)


@travelers.operation(
    risk=Risk.SENSITIVE_DATA_CHANGE,
    when=Traveler.is_editable,
    says=[
        "the email is {email}",
        "change the email of {case} to {email}",
        "l'email è {email}",
        "cambia l'email di {case} in {email}",
    ],
)
def change_email(traveler: Traveler, email: Email) -> EmailChanged | None:
    """Change the traveler's email address."""
    if email == traveler.email:
        return None
    traveler.email = email
    return EmailChanged(email=email)


@travelers.operation(
    risk=LOW,
    when=Traveler.is_editable,
    says=["the loyalty number is {loyalty_number}", "il numero fedeltà è {loyalty_number}"],
)
def set_loyalty_number(traveler: Traveler, loyalty_number: Name) -> LoyaltyNumberSet | None:
    """Set the loyalty number."""
    if loyalty_number == traveler.loyalty_number:
        return None
    traveler.loyalty_number, traveler.loyalty_declined = loyalty_number, None
    return LoyaltyNumberSet(loyalty_number=loyalty_number)


@travelers.operation(
    risk=LOW,
    when=Traveler.is_editable,
    says=["no loyalty number", "nessun numero fedeltà"],
    asks={"reason": "Why is there no loyalty number?"},
)
def decline_loyalty_number(traveler: Traveler, reason: Reason) -> LoyaltyNumberDeclined | None:
    """Go without a loyalty number."""
    if reason == traveler.loyalty_declined:
        return None
    traveler.loyalty_number, traveler.loyalty_declined = None, reason
    return LoyaltyNumberDeclined(reason=reason)


@travelers.operation(
    via="card",
    risk=Risk.SENSITIVE_DATA_CHANGE,
    when=lambda traveler: traveler.status == "draft" and traveler.is_complete(),
    says=["activate {case}", "attiva {case}"],
)
def activate(traveler: Traveler) -> Activated:
    """Activate the profile."""
    traveler.status = "active"
    return Activated()


@travelers.operation(
    risk=Risk.DESTRUCTIVE,
    when=lambda traveler: traveler.status == "active",
    says=["archive {case}", "archivia {case}"],
)
def archive(traveler: Traveler) -> Archived:
    """Archive the profile."""
    traveler.status = "archived"
    return Archived()


@travelers.operation(
    risk=Risk.DESTRUCTIVE, when=Traveler.is_editable, says=["delete {case}", "elimina {case}"]
)
def delete(traveler: Traveler) -> Deleted:
    """Delete the profile."""
    traveler.status = "deleted"
    traveler.full_name = traveler.email = traveler.loyalty_number = traveler.loyalty_declined = None
    return Deleted()
