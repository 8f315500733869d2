"""What can happen in the shop. Each event words its own receipt."""

from decimal import Decimal

from examples.retail.records import Address, Item, Reason
from turnledger import Event


def _difference(amount: Decimal, method: str) -> str:
    if not amount:
        return "The price is the same."
    return f"${abs(amount):,.2f} is {'charged' if amount > 0 else 'refunded'} to your {method}."


def _swaps(old: list[Item], new: list[Item]) -> str:
    return "; ".join(f"{one} for {other}" for one, other in zip(old, new, strict=True))


class Cancelled(Event, name="cancelled"):
    reason: Reason
    refund: Decimal

    def receipt(self) -> str:
        return f"The order is cancelled, with a refund of ${self.refund:,.2f}."


class ShippingAddressChanged(Event, name="shipping_address_changed"):
    address: Address

    def receipt(self) -> str:
        return f"The order now ships to {self.address}."


class PaymentChanged(Event, name="payment_changed"):
    method: str
    amount: Decimal

    def receipt(self) -> str:
        return f"{_difference(self.amount, self.method)} The earlier payment is refunded."


class ItemsChanged(Event, name="items_changed"):
    old: list[Item]
    new: list[Item]
    difference: Decimal
    method: str

    def receipt(self) -> str:
        return f"Swapped {_swaps(self.old, self.new)}. {_difference(self.difference, self.method)}"


class ReturnRequested(Event, name="return_requested"):
    items: list[Item]
    method: str

    def receipt(self) -> str:
        items = "; ".join(map(str, self.items))
        return f"A return is requested for {items}. The refund will go to your {self.method}."


class ExchangeRequested(Event, name="exchange_requested"):
    old: list[Item]
    new: list[Item]
    difference: Decimal
    method: str

    def receipt(self) -> str:
        return (
            f"An exchange is requested: {_swaps(self.old, self.new)}. "
            f"The difference of ${self.difference:,.2f} will be settled with your {self.method}."
        )


class GiftCardUsed(Event, name="gift_card_used"):
    """A negative amount is a refund."""

    card: str
    amount: Decimal
    balance: Decimal

    def receipt(self) -> str:
        return f"Your gift card now holds ${self.balance:,.2f}."


class AddressChanged(Event, name="address_changed"):
    address: Address

    def receipt(self) -> str:
        return f"Your default address is now {self.address}."
