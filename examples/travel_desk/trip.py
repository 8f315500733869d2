"""A trip's state, and where it stands."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from turnledger import CardText, Decision, Money, Obligation, Option, Say, Suggestion, View, Workflow

Leg = Literal["outbound", "return"]
Payer = Literal["traveler", "company", "airline"]
Status = Literal[
    "collecting",
    "awaiting_rebooking_confirmation",
    "dispatching",
    "refused",
    "ticketed",
    "notified",
    "not_notified",
    "withdrawn",
]


class Extra(BaseModel):
    description: str
    quantity: int
    price: Money
    payer: Payer | None = None


class Quote(BaseModel):
    """What the airline asks for moving one leg to another flight."""

    leg: Leg
    flight: str
    price: Money


class Trip(BaseModel):
    # The projection tells the user the phase, so the field itself stays off cards and answers.
    status: Status = Field(default="collecting", repr=False)
    traveler: str | None = None
    name: str | None = None
    travel_date: date | None = None
    locked_legs: list[Leg] = []
    extras: dict[str, Extra] = {}
    offer: Quote | None = None
    ticket: str | None = None

    def is_editable(self) -> bool:
        return self.status in ("collecting", "awaiting_rebooking_confirmation", "refused")


trips = Workflow("trip", Trip, label=lambda trip: trip.name)


def obligations(trip: Trip, say: Say) -> list[Obligation]:
    needed = [
        (trip.traveler, Obligation("traveler", say("Who is traveling?"), "set_traveler")),
        (trip.name, Obligation("name", say("What should the trip be called?"), "set_name")),
        (trip.travel_date, Obligation("date", say("What day is the trip?"), "set_travel_date")),
    ]
    return [obligation for value, obligation in needed if value is None] + [
        Obligation(
            "payer",
            say("Who pays for {extra}: traveler, company or airline?", extra=extra.description),
            "assign_payer",
            {"extra": key},
            entity=key,
        )
        for key, extra in trip.extras.items()
        if extra.payer is None
    ]


def rebooking_card(trip: Trip, say: Say) -> CardText:
    assert trip.offer is not None
    return CardText(
        say("Rebook {trip} for {price}?", trip=trip.name, price=trip.offer.price),
        [
            say("{traveler}, on {day}", traveler=trip.traveler, day=trip.travel_date),
            say("Flight {flight} ({leg})", flight=trip.offer.flight, leg=say(trip.offer.leg)),
        ],
        confirm=say("Rebook"),
        decline=say("Keep my booking"),
    )


@trips.projection
def project(trip: Trip, say: Say) -> View:
    match trip.status:
        case "collecting" | "refused":
            return View(
                "pre_draft" if trip == Trip() else trip.status,
                obligations=obligations(trip, say),
                # The runtime shows an offer only if its dry run passes, so no rule is repeated here.
                offers=[Suggestion(say("Rebook the flight"), "request_rebooking")],
            )
        case "awaiting_rebooking_confirmation":
            text = rebooking_card(trip, say)
            options = [
                Option("confirm", text.confirm, "rebook"),
                Option("decline", text.decline, "keep_booking", declines=True),
            ]
            return View(trip.status, "user", card=Decision(text.title, options, text.lines))
        case "dispatching" | "ticketed":
            return View(trip.status, "external")
        case "notified" | "not_notified":
            return View(trip.status, "terminal", outcome="rebooked")
        case "withdrawn":
            return View(trip.status, "terminal", outcome="withdrawn")
