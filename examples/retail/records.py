"""What the shop keeps: customers, orders and a catalogue."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints

from turnledger import Refused

Dollars = Annotated[Decimal, Field(decimal_places=2)]
Filled = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Reason = Literal["no longer needed", "ordered by mistake"]
Status = Literal[
    "pending",
    "pending (item modified)",
    "processed",
    "delivered",
    "cancelled",
    "return requested",
    "exchange requested",
]


class Address(BaseModel, extra="forbid"):
    address1: Filled
    address2: str = ""
    city: Filled
    state: Filled
    zip: Filled
    country: Filled = "USA"

    def __str__(self) -> str:
        lines = (self.address1, self.address2, self.city, f"{self.state} {self.zip}", self.country)
        return ", ".join(filter(None, lines))


class PaymentMethod(BaseModel):
    """Only a gift card has a balance."""

    source: Literal["gift_card", "paypal", "credit_card"]
    balance: Dollars | None = None
    brand: str | None = None
    last_four: str | None = None

    def __str__(self) -> str:
        kind = self.source.replace("_", " ")
        return f"{kind} {self.last_four}" if self.last_four else kind


class Customer(BaseModel):
    user_id: str
    first_name: str
    last_name: str
    email: str
    address: Address
    payment_methods: dict[str, PaymentMethod]

    def method_id(self, said: str) -> str:
        """A payment method is named by its id, or by words that fit only one, like "gift card"."""
        if said in self.payment_methods:
            return said
        words = set(said.casefold().split()) - {"my", "the"}
        fits = [id for id, method in self.payment_methods.items() if words <= set(str(method).split())]
        if not words or len(fits) != 1:
            known = ", ".join(f"{method} ({id})" for id, method in self.payment_methods.items())
            raise Refused(f"Choose one of your payment methods: {known}.", argument="payment_method_id")
        return fits[0]


class Item(BaseModel):
    item_id: str
    product_id: str
    name: str
    price: Dollars
    options: dict[str, str]

    def __str__(self) -> str:
        return f"{self.name} ({', '.join(sorted(self.options.values()))})"


class Variant(Item):
    available: bool


Catalogue = Mapping[str, Variant]
"""By item id."""


class Payment(BaseModel):
    transaction_type: Literal["payment", "refund"]
    amount: Dollars
    payment_method_id: str


class Fulfillment(BaseModel):
    tracking_id: list[str]
    item_ids: list[str]


class Order(BaseModel):
    user_id: str
    status: Status
    address: Address
    items: list[Item]
    payment_history: list[Payment]
    fulfillments: list[Fulfillment] = []
    cancel_reason: Reason | None = None
    return_items: list[str] | None = None
    return_payment_method_id: str | None = None
    exchange_items: list[str] | None = None
    exchange_new_items: list[str] | None = None
    exchange_payment_method_id: str | None = None
    exchange_price_difference: Dollars | None = None

    def require(self, status: Status, action: str) -> None:
        if self.status != status:
            raise Refused(f"Only a {status} order can be {action}, and this one's status is {self.status}.")

    def paid(self) -> dict[str, Decimal]:
        """What each payment method has paid and not got back."""
        totals: dict[str, Decimal] = {}
        for row in self.payment_history:
            signed = row.amount if row.transaction_type == "payment" else -row.amount
            totals[row.payment_method_id] = totals.get(row.payment_method_id, Decimal()) + signed
        return {method: total for method, total in totals.items() if total > 0}

    def lines_of(self, item_ids: list[str]) -> list[int]:
        """An item that is named twice must be in the order twice."""
        free, lines = dict(enumerate(self.items)), []
        for item_id in item_ids:
            line = next((line for line, item in free.items() if item.item_id == item_id), None)
            if line is None:
                raise Refused(f"The order does not hold that many of item {item_id}.", argument="item_ids")
            del free[line]
            lines.append(line)
        return lines
