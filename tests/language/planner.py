"""A small application with an argument of every kind."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from tests.language.scripts import Talk
from turnledger import (
    App,
    Choice,
    Claim,
    Decision,
    Event,
    Further,
    Money,
    Obligation,
    Option,
    Refused,
    Risk,
    Row,
    View,
    Workflow,
)

LOW = Risk.REVERSIBLE_LOW_RISK
ROME, OSLO, FOREIGN = "id-7f3a", "id-9c1e", "id-5b2d"


class Extra(BaseModel):
    kind: Literal["bag", "meal"]
    quantity: int = 1


class Trip(BaseModel):
    name: str
    day: date | None = None
    pickup: datetime | None = None
    budget: Money = Money(amount=Decimal(500), currency="EUR")
    extras: list[Extra] = []
    seat: str | None = None
    guide_id: str | None = None
    stage: str = "open"
    passport: str = Field(default="SECRET-77", repr=False)


class Guide(BaseModel):
    name: str


class Changed(Event, name="changed"):
    pass


class Renamed(Event, name="renamed"):
    name: str

    def receipt(self):
        return f"It is now called {self.name}."


trips = Workflow("trip", Trip, label=lambda trip: trip.name)
guides = Workflow("guide", Guide, label=lambda guide: guide.name)


@trips.projection
def project(trip):
    if trip.stage == "needs_day" and trip.day is None:
        return View("collecting", obligations=[Obligation("day", "When do you leave?", "set_day")])
    if trip.stage == "polled":
        options = [Option("yes", "Yes", "accept"), Option("no", "No", declines=True)]
        return View("polled", "user", card=Decision("Keep it?", options, kind="boolean", typed_answers=True))
    return View("open")


@trips.operation(risk=LOW, creates=True)
def open_trip(name: str) -> tuple[Trip, Changed]:
    return Trip(name=name), Changed()


@guides.operation(risk=LOW, creates=True)
def hire(name: str) -> tuple[Guide, Changed]:
    return Guide(name=name), Changed()


@trips.operation(risk=LOW, claim=Claim.EVENT_REFERENCED_PARAPHRASE)
def rename(trip: Trip, name: str) -> Renamed:
    trip.name = name
    return Renamed(name=name)


@trips.operation(risk=LOW)
def set_day(trip: Trip, day: date | None) -> Changed:
    trip.day = day
    return Changed()


@trips.operation(risk=Risk.SENSITIVE_DATA_CHANGE)
def rebook(trip: Trip, day: date, budget: Money) -> Changed:
    trip.day, trip.budget = day, budget
    return Changed()


@trips.operation(risk=LOW)
def set_pickup(trip: Trip, at: datetime) -> Changed:
    trip.pickup = at
    return Changed()


@trips.operation(risk=LOW)
def set_budget(trip: Trip, budget: Money) -> Changed:
    if budget.amount > 1000:
        raise Refused("That is over the limit.", argument="budget")
    trip.budget = budget
    return Changed()


@trips.operation(risk=LOW)
def add_extras(trip: Trip, extras: list[Extra]) -> Changed:
    trip.extras += extras
    return Changed()


@trips.operation(risk=LOW)
def pick_seat(
    trip: Trip, seat: Annotated[str, Choice(lambda _: {"id-s1": "Window", "id-s2": "Aisle"})]
) -> Changed:
    trip.seat = seat
    return Changed()


@trips.operation(risk=LOW)
def assign(trip: Trip, guide_id: str, guide: Annotated[Guide, Further(guides, "guide_id")]) -> Changed:
    trip.guide_id = guide_id
    return Changed()


@trips.operation(risk=LOW, via="card")
def accept(trip: Trip) -> Changed:
    trip.stage = "kept"
    return Changed()


@trips.operation(risk=Risk.DESTRUCTIVE)
def withdraw(trip: Trip) -> Changed:
    trip.stage = "withdrawn"
    return Changed()


@trips.operation(risk=LOW)
def break_down(trip: Trip) -> Changed:
    raise RuntimeError("a fault in the application")


@trips.query(offers="set_day")
def free_days(trip: Trip, count: int = 2) -> list[Row]:
    return [Row(f"June {n}", {"day": date(2027, 6, n)}) for n in range(1, count + 1)]


app = App(trips, guides)


async def seed(client, **fields):
    await client.create_case(trips, ROME, Trip(name="Rome", **fields), account="acme", owner="ada")
    await client.create_case(trips, OSLO, Trip(name="Oslo"), account="acme", owner="ada")
    await client.create_case(trips, FOREIGN, Trip(name="Lima"), account="acme", owner="bob")


async def planning(run_app, application=app, *, rome=None, **options):
    talk = await Talk(application, **options).start(run_app)
    await seed(talk.client, **rome or {})
    return talk
