"""What can happen to a trip. Each event words its own receipt."""

from datetime import date

from examples.travel_desk.trip import Extra, Leg, Payer, Quote
from turnledger import Event, Say


class TripOpened(Event, name="trip_opened"):
    def receipt(self, say: Say) -> str:
        return say("A new trip is open.")


class TravelerSet(Event, name="traveler_set"):
    traveler: str

    def receipt(self, say: Say) -> str:
        return say("The traveler is {traveler}.", traveler=self.traveler)


class NameSet(Event, name="name_set"):
    name: str

    def receipt(self, say: Say) -> str:
        return say("The trip is now called {name}.", name=self.name)


class TravelDateSet(Event, name="travel_date_set"):
    travel_date: date

    def receipt(self, say: Say) -> str:
        return say("The travel date is {day}.", day=self.travel_date)


class ExtraAdded(Event, name="extra_added"):
    key: str
    extra: Extra

    def receipt(self, say: Say) -> str:
        return say("Added {description}: {quantity} at {price} each.", **dict(self.extra))


class ExtraChanged(Event, name="extra_changed"):
    key: str
    extra: Extra

    def receipt(self, say: Say) -> str:
        return say("Changed {description} to {quantity} at {price} each.", **dict(self.extra))


class PayerAssigned(Event, name="payer_assigned"):
    key: str
    description: str
    payer: Payer

    def receipt(self, say: Say) -> str:
        return say("The {payer} pays for {extra}.", payer=say(self.payer), extra=self.description)


class LegProtected(Event, name="leg_protected"):
    leg: Leg

    def receipt(self, say: Say) -> str:
        return say("The {leg} flight is locked.", leg=say(self.leg))


class TripWithdrawn(Event, name="trip_withdrawn"):
    def receipt(self, say: Say) -> str:
        return say("The trip is withdrawn.")


class Requoted(Event, name="requoted"):
    offer: Quote

    def receipt(self, say: Say) -> str:
        return say("The airline offers {flight} for {price}.", **dict(self.offer))


class RebookingRequested(Event, name="rebooking_requested"):
    def receipt(self, say: Say) -> str:
        return say("The rebooking is ready for you to confirm.")


class BookingKept(Event, name="booking_kept"):
    def receipt(self, say: Say) -> str:
        return say("Your booking stays as it is.")


class RebookingSent(Event, name="rebooking_sent"):
    offer: Quote

    def receipt(self, say: Say) -> str:
        return say("The request for {flight} at {price} was sent to the airline.", **dict(self.offer))


class RebookingRefused(Event, name="rebooking_refused"):
    reason: str | None

    def receipt(self, say: Say) -> str:
        return say("The flight was not rebooked.")


class Ticketed(Event, name="ticketed"):
    ticket: str

    def receipt(self, say: Say) -> str:
        return say("The airline issued ticket {ticket}.", ticket=self.ticket)


class TravelerNotified(Event, name="traveler_notified"):
    def receipt(self, say: Say) -> str:
        return say("The traveler has been told.")


class NotificationFailed(Event, name="notification_failed"):
    reason: str | None

    def receipt(self, say: Say) -> str:
        return say("The traveler could not be told. The ticket stands.")
