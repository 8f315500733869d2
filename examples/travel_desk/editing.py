"""Filling in a trip. An operation that returns no event has changed nothing."""

from datetime import date
from typing import Annotated

from pydantic import Field, StringConstraints

from examples.travel_desk import events
from examples.travel_desk.trip import Extra, Leg, Payer, Trip, trips
from turnledger import Choice, Confirmation, Money, Refused, Risk

LOW = Risk.REVERSIBLE_LOW_RISK
MOST_EXTRAS = 4

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=120)]
Quantity = Annotated[int, Field(ge=1)]
AnExtra = Annotated[str, Choice(lambda trip: {key: e.description for key, e in trip.extras.items()})]


def _edited(trip: Trip) -> None:
    """An edit under the rebooking card takes that card down."""
    trip.status = "collecting"


def _check_price(price: Money) -> None:
    if price.amount < 0:
        raise Refused("A price cannot be negative.", argument="price")


@trips.operation(
    name="open",
    creates=True,
    risk=LOW,
    says=["open a trip", "open a new trip", "new trip", "apri un viaggio", "nuovo viaggio"],
)
def open_trip() -> tuple[Trip, events.TripOpened]:
    """Open a new trip."""
    return Trip(), events.TripOpened()


@trips.operation(
    risk=LOW,
    when=lambda trip: trip.is_editable() and trip.traveler is None,
    says=["the traveler is {traveler}", "il viaggiatore è {traveler}"],
    asks={"traveler": "Who is traveling?"},
)
def set_traveler(trip: Trip, traveler: Name) -> events.TravelerSet:
    """Say who is traveling."""
    trip.traveler = traveler
    _edited(trip)
    return events.TravelerSet(traveler=traveler)


@trips.operation(
    risk=Risk.SENSITIVE_DATA_CHANGE,
    confirmation=Confirmation.REVIEW_CARD,
    when=lambda trip: trip.is_editable() and trip.traveler is not None,
    says=[
        "change the traveler to {traveler}",
        "change the traveler of {case} to {traveler}",
        "cambia il viaggiatore in {traveler}",
        "cambia il viaggiatore di {case} in {traveler}",
    ],
    asks={"traveler": "Who is traveling?"},
)
def change_traveler(trip: Trip, traveler: Name) -> events.TravelerSet | None:
    """Give the trip to another traveler."""
    return None if traveler == trip.traveler else set_traveler(trip, traveler)


@trips.operation(
    risk=LOW,
    when=Trip.is_editable,
    says=[
        "rename {case} to {name}",
        "rename the trip to {name}",
        "call it {name}",
        "rinomina {case} in {name}",
        "rinomina il viaggio in {name}",
        "chiamalo {name}",
    ],
    asks={"name": "What should the trip be called?"},
)
def set_name(trip: Trip, name: Name) -> events.NameSet | None:
    """Name the trip."""
    if name == trip.name:
        return None
    trip.name = name
    _edited(trip)
    return events.NameSet(name=name)


@trips.operation(
    risk=LOW,
    when=Trip.is_editable,
    says=[
        "move {case} to {travel_date}",
        "move the trip to {travel_date}",
        "set the date to {travel_date}",
        "sposta {case} al {travel_date}",
        "sposta il viaggio al {travel_date}",
        "la data è {travel_date}",
    ],
    asks={"travel_date": "What day is the trip?"},
)
def set_travel_date(trip: Trip, travel_date: date) -> events.TravelDateSet | None:
    """Set the travel date."""
    if not 2000 <= travel_date.year <= 2100:
        raise Refused("The year must be between 2000 and 2100.", argument="travel_date")
    if travel_date == trip.travel_date:
        return None
    trip.travel_date = travel_date
    _edited(trip)
    return events.TravelDateSet(travel_date=travel_date)


@trips.operation(
    risk=LOW,
    when=Trip.is_editable,
    says=[
        "add {description} for {price}",
        "add {description} to {case} for {price}",
        "aggiungi {description} per {price}",
        "aggiungi {description} a {case} per {price}",
    ],
)
def add_extra(trip: Trip, description: Name, price: Money, quantity: Quantity = 1) -> events.ExtraAdded:
    """Add an extra, such as a bag or a seat."""
    if len(trip.extras) >= MOST_EXTRAS:
        raise Refused("A trip has at most four extras.")
    _check_price(price)
    key = f"extra-{len(trip.extras) + 1}"
    trip.extras[key] = Extra(description=description, quantity=quantity, price=price)
    _edited(trip)
    return events.ExtraAdded(key=key, extra=trip.extras[key])


@trips.operation(
    risk=LOW,
    when=lambda trip: trip.is_editable() and bool(trip.extras),
    says=[
        "change the quantity of {extra} to {quantity}",
        "change the price of {extra} to {price}",
        "cambia la quantità di {extra} in {quantity}",
        "cambia il prezzo di {extra} in {price}",
    ],
)
def change_extra(
    trip: Trip, extra: AnExtra, quantity: Quantity | None = None, price: Money | None = None
) -> events.ExtraChanged | None:
    """Change an extra's quantity or price."""
    old = trip.extras[extra]
    new = old.model_copy(update={"quantity": quantity or old.quantity, "price": price or old.price})
    _check_price(new.price)
    if new == old:
        return None
    trip.extras[extra] = new
    _edited(trip)
    return events.ExtraChanged(key=extra, extra=new)


@trips.operation(
    risk=LOW,
    when=lambda trip: trip.is_editable() and bool(trip.extras),
    says=["the {payer} pays for {extra}", "addebita {extra} a {payer}"],
)
def assign_payer(trip: Trip, extra: AnExtra, payer: Payer) -> events.PayerAssigned | None:
    """Say who pays for an extra."""
    chosen = trip.extras[extra]
    if payer == chosen.payer:
        return None
    chosen.payer = payer
    _edited(trip)
    return events.PayerAssigned(key=extra, description=chosen.description, payer=payer)


@trips.operation(
    risk=LOW,
    when=Trip.is_editable,
    says=[
        "lock the {leg} flight",
        "lock the {leg} flight of {case}",
        "blocca il volo di {leg}",
        "blocca il volo di {leg} per {case}",
    ],
)
def protect_leg(trip: Trip, leg: Leg) -> events.LegProtected | None:
    """Lock a flight, so that it is not rebooked."""
    if leg in trip.locked_legs:
        return None
    trip.locked_legs = sorted([*trip.locked_legs, leg])
    _edited(trip)
    return events.LegProtected(leg=leg)


@trips.operation(
    risk=Risk.DESTRUCTIVE,
    when=Trip.is_editable,
    says=["withdraw {case}", "withdraw the trip", "ritira {case}", "ritira il viaggio"],
)
def withdraw(trip: Trip) -> events.TripWithdrawn:
    """Withdraw the trip."""
    trip.status = "withdrawn"
    return events.TripWithdrawn()
