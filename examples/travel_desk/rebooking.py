"""Rebooking: the user's click, the message to the airline, and what comes back from outside."""

from examples.travel_desk import events
from examples.travel_desk.trip import Leg, Quote, Trip, obligations, rebooking_card, trips
from turnledger import Confirmation, Context, Money, Propose, Refused, Risk, Send


def _check_ready(trip: Trip, context: Context) -> Quote:
    if trip.offer is None:
        raise Refused("The airline has made no offer for this trip.")
    if trip.offer.leg in trip.locked_legs:
        raise Refused("The airline's offer is for a flight that is locked.")
    if obligations(trip, context.say):
        raise Refused("Some details of the trip are still missing.")
    return trip.offer


@trips.operation(
    risk=Risk.REVERSIBLE_LOW_RISK,
    when=Trip.is_editable,
    says=["rebook {case}", "rebook my flight", "rebook the trip", "riprenota {case}", "riprenota il volo"],
)
def request_rebooking(trip: Trip, context: Context) -> events.RebookingRequested | None:
    """Ask to rebook on the airline's offer."""
    _check_ready(trip, context)
    if trip.status == "awaiting_rebooking_confirmation":
        return None
    trip.status = "awaiting_rebooking_confirmation"
    return events.RebookingRequested()


@trips.operation(
    via="card",
    risk=Risk.EXTERNAL_REGULATED,
    confirmation=Confirmation.EXPLICIT_CLICK,
    when=lambda trip: trip.status in ("awaiting_rebooking_confirmation", "refused"),
    card=lambda preview: rebooking_card(preview.after, preview.say),
)
def rebook(trip: Trip, context: Context) -> tuple[events.RebookingSent, Send]:
    """Send the rebooking to the airline."""
    offer = _check_ready(trip, context)
    trip.status = "dispatching"
    order = {"trip": context.case_id, "traveler": trip.traveler, "date": trip.travel_date, **dict(offer)}
    return (
        events.RebookingSent(offer=offer),
        Send("airline", order, answer="airline_answered", failure="rebooking_failed"),
    )


@trips.operation(
    via="card",
    risk=Risk.REVERSIBLE_LOW_RISK,
    when=lambda trip: trip.status == "awaiting_rebooking_confirmation",
)
def keep_booking(trip: Trip) -> events.BookingKept:
    """Keep the booking as it is."""
    trip.status = "collecting"
    return events.BookingKept()


@trips.operation(via="outside", when=Trip.is_editable)
def requote(trip: Trip, leg: Leg, flight: str, price: Money) -> events.Requoted | None:
    """Record the airline's latest offer.

    The new revision makes an open card stale, and the projection raises one with the new price.
    """
    offer = Quote(leg=leg, flight=flight, price=price)
    if offer == trip.offer:
        return None
    trip.offer = offer
    if leg in trip.locked_legs:
        trip.status = "collecting"
    return events.Requoted(offer=offer)


@trips.operation(via="outside", when=lambda trip: trip.status == "dispatching")
def airline_answered(
    trip: Trip,
    context: Context,
    ticket: str | None = None,
    reason: str | None = None,
    counter_offer: Quote | None = None,
) -> list[events.Ticketed | events.RebookingRefused | events.Requoted | Send | Propose]:
    """Record the airline's answer: a ticket, or a refusal that may come with another offer."""
    if ticket:
        trip.status, trip.ticket = "ticketed", ticket
        message = {"trip": context.case_id, "traveler": trip.traveler, "ticket": ticket}
        return [
            events.Ticketed(ticket=ticket),
            Send("mail", message, answer="traveler_notified", failure="notification_failed"),
        ]
    refused = rebooking_failed(trip, reason)
    trip.offer = counter_offer
    if counter_offer is None:
        return [refused]
    return [refused, events.Requoted(offer=counter_offer), Propose("rebook")]


@trips.operation(via="outside", when=lambda trip: trip.status == "dispatching")
def rebooking_failed(trip: Trip, reason: str | None = None) -> events.RebookingRefused:
    """Record that the rebooking had no effect."""
    trip.status = "refused"
    return events.RebookingRefused(reason=reason)


@trips.operation(via="outside", when=lambda trip: trip.status == "ticketed")
def traveler_notified(trip: Trip) -> events.TravelerNotified:
    """Record that the traveler got the new ticket."""
    trip.status = "notified"
    return events.TravelerNotified()


@trips.operation(via="outside", when=lambda trip: trip.status == "ticketed")
def notification_failed(trip: Trip, reason: str | None = None) -> events.NotificationFailed:
    """Record that the traveler could not be reached."""
    trip.status = "not_notified"
    return events.NotificationFailed(reason=reason)
