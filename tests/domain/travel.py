"""An application with one operation for each thing that the rules must decide, and the world around it."""

from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal

import psycopg
from pydantic import BaseModel, Field

from turnledger import (
    Act,
    App,
    CardText,
    Choice,
    Confirmation,
    Context,
    Decision,
    Event,
    Facts,
    Further,
    Money,
    Obligation,
    Option,
    Propose,
    Refused,
    Risk,
    Row,
    Send,
    Stored,
    Suggestion,
    View,
    Workflow,
)

LOW = Risk.REVERSIBLE_LOW_RISK
PRICES = {}
"""By account. Where there is none, the fare service is down."""


class Leg(BaseModel):
    to: str
    nights: int = Field(1, ge=1)


class Trip(BaseModel):
    name: str = ""
    day: date | None = None
    budget: Money | None = None
    notes: list[str] = []
    legs: list[Leg] = []
    seat: str | None = None
    status: str = "draft"
    stamps: list[str] = []
    passport: str = Field("", repr=False)


class Wallet(BaseModel):
    balance: Decimal = Decimal(100)


class Did(Event, name="did"):
    what: str

    def receipt(self):
        return self.what


def label(trip):
    if trip.status == "bad_label":
        raise KeyError("label")
    return trip.name


trips = Workflow("trip", Trip, label=label)
wallets = Workflow("wallet", Wallet)


@trips.operation(risk=LOW, creates=True, says=["open a trip to {name}"])
def open_trip(name: str) -> tuple[Trip, Did]:
    return Trip(name=name), Did(what=f"opened {name}")


@trips.operation(risk=LOW, says=["call it {name}", "rename {case} to {name}", "chiamalo {name}"])
def rename(trip: Trip, name: Annotated[str, Field(max_length=40)]) -> Did | None:
    if trip.name == name:
        return None
    trip.name = name
    return Did(what=f"named {name}")


@trips.operation(risk=LOW, says=["note {text}"])
def note(trip: Trip, text: str) -> Did:
    trip.notes.append(text)
    return Did(what=f"noted {text}")


@trips.operation(risk=LOW, says=["leave on {day}", "partirò il {day}"], asks={"day": "Which day?"})
def set_day(trip: Trip, day: Annotated[date, Stored("day")]) -> Did:
    if day.year > 2100:
        raise Refused("That is too far off.", argument="day")
    trip.day = day
    return Did(what=f"day {day}")


@trips.operation(risk=LOW, says=["my budget is {budget}"])
def set_budget(trip: Trip, budget: Money) -> Did:
    if budget.amount == 999:
        raise Refused("Too much.", fixes={"The most": {"budget": Money(amount=500, currency="EUR")}})
    trip.budget = budget
    return Did(what=f"budget {budget.amount}")


@trips.operation(risk=LOW)
def add_legs(trip: Trip, legs: list[Leg]) -> list[Did]:
    trip.legs += legs
    return [Did(what=f"{leg.to} {leg.nights}") for leg in legs]


def seats(trip):
    return {"1a": "Window", "1b": "Aisle", "2a": "Front, A+"}


@trips.operation(risk=LOW, says=["pick a seat"])
def pick_seat(trip: Trip, who: str, seat: Annotated[str, Choice(seats)]) -> Did:
    trip.seat = seat
    return Did(what=f"{who} in {seat}")


@trips.operation(risk=LOW, says=["order {meals}"])
def order_meals(trip: Trip, meals: list[Literal["lunch", "dinner", "late_snack"]]) -> Did:
    return Did(what=" ".join(meals))


@trips.operation(risk=LOW, says=["tag it {tags}"])
def tag(trip: Trip, tags: list[str]) -> Did:
    return Did(what="|".join(tags))


def is_open(trip):
    if trip.status == "bad_when":
        raise KeyError("when")
    return trip.status != "withdrawn"


@trips.operation(risk=Risk.DESTRUCTIVE, when=is_open, says=["withdraw it", "I won't go"])
def withdraw(trip: Trip) -> Did:
    """Withdraw the trip."""
    trip.status = "withdrawn"
    return Did(what="withdrawn")


@trips.operation(risk=Risk.SENSITIVE_DATA_CHANGE, confirmation=Confirmation.REVIEW_CARD)
def reissue(trip: Trip, name: str, day: date | None = None) -> Did:
    trip.name, trip.day, trip.passport = name, day, "X123"
    return Did(what=f"reissued {name} {day}")


async def fare(trip: Trip, ctx: Context):
    return PRICES[ctx.account]


@trips.operation(
    risk=Risk.EXTERNAL_REGULATED,
    card=lambda seen: CardText("Buy it?", [f"Fare: {seen.facts['price']}"], confirm="Pay"),
)
def buy(trip: Trip, price: Annotated[int, Facts(fare)]) -> tuple[Did, Send]:
    trip.status = "bought"
    return Did(what=f"bought at {price}"), Send("airline", {"price": price})


@trips.operation()
def pay(
    trip: Trip, wallet_id: str, amount: Decimal, wallet: Annotated[Wallet, Further(wallets, "wallet_id")]
) -> list[Did]:
    wallet.balance -= amount
    return [Did(what=f"paid {amount}"), Did(what="debited").on(wallet)]


@trips.operation()
def stamp(trip: Trip, ctx: Context, before: datetime | None = None) -> Did:
    if before and ctx.now > before:
        raise Refused("Too late.")
    trip.stamps = [ctx.now.isoformat(), f"at {ctx.now:%Y-%m-%d %H:%M:%S}", ctx.new_id()]
    return Did(what=ctx.say("yes"))


@trips.operation(confirmation=Confirmation.REAUTHENTICATION)
def reveal(trip: Trip) -> Did:
    return Did(what="revealed")


@trips.operation(confirmation=Confirmation.QUALIFIED_SIGNATURE)
def sign(trip: Trip) -> Did:
    return Did(what="signed")


@trips.operation(confirmation=Confirmation.HUMAN_PROFESSIONAL_REVIEW)
def waive(trip: Trip) -> Did:
    return Did(what="waived")


@trips.operation(risk=LOW)
def haggle(trip: Trip, price: int) -> tuple[Did, Propose]:
    return Did(what="haggled"), Propose("accept", {"price": price + 50})


@trips.operation(via="card")
def accept(trip: Trip, price: int) -> Did:
    return Did(what=f"accepted {price}")


@trips.operation(risk=LOW, via="card")
def settle(trip: Trip, words: str = "fine") -> Did:
    if words == "no idea":
        raise Refused("Say more.", argument="words")
    trip.status = "draft"
    return Did(what=f"settled {words}")


@trips.operation(risk=LOW)
def misbehave(trip: Trip, how: str) -> Did | None:
    trip.notes.append("x" * 1_100_000 if how == "grow" else "half done")
    if how == "raise":
        raise RuntimeError("a secret")
    if how == "invalid":
        trip.day = "soon"
    return {"silent": None, "junk": "done"}.get(how, Did(what=how))


@trips.query(offers="set_day", says=["when can I go"])
def free_days(trip: Trip) -> list[Row]:
    return [Row(f"May {year}", {"day": date(year, 5, 1)}) for year in (2031, 2032, 2200)]


@trips.projection
def stand(trip):
    later = Option("no", "Later")
    match trip.status:
        case "asking":
            card = Decision(
                "Go on?", [Option("yes", "Go on", "settle"), later], kind="boolean", typed_answers=True
            )
        case "risky":
            card = Decision(
                "Drop?", [Option("yes", "Drop", "withdraw"), later], kind="boolean", typed_answers=True
            )
        case "writing":
            card = Decision("Why?", [Option("say", "Say", "settle", text="words"), later], kind="freeform")
        case "collecting":
            needs = [] if trip.day else [Obligation("day", "When do you leave?", "set_day")]
            offers = [
                Suggestion("Call it Home", "rename", {"name": "Home"}),
                Suggestion("Far", "set_day", {"day": "2200-01-01"}),
            ]
            return View("collecting", obligations=needs, offers=offers)
        case "bad_view":
            raise KeyError("view")
        case "no_card":
            return View("waiting", "user")
        case _:
            return View("open" if trip.status == "draft" else trip.status)
    return View(trip.status, "user", card=card)


async def verifier(caller, card, proof):
    return proof == f"{caller.user}'s code"


app = App(trips, wallets, verifier=verifier)


def act(name, case="1", /, **given):
    """Keywords that an Act has go to it, and the rest are its arguments."""
    links = {
        key: given.pop(key) for key in ("after", "corrects", "amends", "only_if", "offer") if key in given
    }
    return Act(f"trip.{name}", case, given, **links)


def codes(reply):
    return [notice.code for notice in reply.notices]


def done(reply):
    return [receipt.text for receipt in reply.receipts]


@dataclass
class Reads:
    """An interpreter that reads every message as `next`: a reading, or an async function that gives one."""

    next: object = None

    async def understand(self, scene):
        return await self.next(scene) if callable(self.next) else self.next


@dataclass
class Desk:
    """One user's conversation, in an account of its own."""

    client: object
    account: str
    chat: object
    reads: Reads = field(default_factory=Reads)

    async def trip(self, id="1", owner="ada", **state):
        await self.client.create_case(trips, id, Trip(**state), account=self.account, owner=owner)

    async def case(self, id="1", workflow=trips):
        return await self.client.load_case(workflow, id, account=self.account)

    async def do(self, *acts, **parts):
        return await self.chat.send(acts=acts, **parts)

    async def hears(self, understanding, **parts):
        self.reads.next = understanding
        return await self.chat.send("something", **parts)

    async def write_behind_its_back(self, database_url, id="1", **changes):
        state = (await self.case(id)).state.model_copy(update=changes).model_dump_json()
        with psycopg.connect(database_url) as connection:
            update = "UPDATE trip_snapshots SET state = %s WHERE (account, id) = (%s, %s)"
            connection.execute(update, [state, self.account, id])

    async def other_chat(self, user="ada"):
        return await self.client.conversation(account=self.account, user=user)
