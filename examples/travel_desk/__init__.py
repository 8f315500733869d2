"""A travel desk: trips that are collected, rebooked with an airline and ticketed, and their travelers.

turnledger chat --app examples.travel_desk:app
"""

import tomllib
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path

from examples.travel_desk import editing, rebooking, services
from examples.travel_desk.traveler import Traveler, travelers
from examples.travel_desk.trip import Quote, Trip, trips
from turnledger import App, Client, Conflict, Money

__all__ = ["Quote", "Traveler", "Trip", "app", "editing", "rebooking", "seed", "travelers", "trips"]

ITALIAN = tomllib.loads(Path(__file__).with_name("it.toml").read_text(encoding="utf-8"))

app = App(trips, travelers, wording={"it": ITALIAN}, senders=services.senders())

LISBON = Trip(
    traveler="Ada Lovelace",
    name="Lisbon conference",
    travel_date=date(2030, 5, 14),
    offer=Quote(leg="outbound", flight="TP 833", price=Money(amount=Decimal(84), currency="EUR")),
)
OSLO = Trip(traveler="Ada Lovelace", name="Oslo workshop")
ADA = Traveler(full_name="Ada Lovelace", email="ada@example.com")


async def seed(client: Client, account: str, user: str) -> None:
    """One trip that is ready to rebook, one that lacks its date, and their traveler."""
    for workflow, case_id, state in [("trip", "T1", LISBON), ("trip", "T2", OSLO), ("traveler", "P1", ADA)]:
        with suppress(Conflict):  # The account has this sample already.
            await client.create_case(workflow, case_id, state.model_dump(), account=account, owner=user)
