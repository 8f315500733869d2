"""An order's state, and where it stands."""

from datetime import date
from decimal import Decimal

from pydantic import BaseModel

from turnledger import Decision, Money, Option, Say, Suggestion, View, Workflow


class Order(BaseModel):
    """`balance` can still be refunded. `requested` waits for a click, and `pending` for the provider."""

    number: str
    customer: str
    item: str
    delivered: date
    balance: Money
    requested: Money | None = None
    pending: Money | None = None

    def refundable(self) -> Money:
        """What was requested, or less if the balance has fallen since."""
        assert self.requested is not None
        return min(self.requested, self.balance, key=lambda money: money.amount)

    def change_balance(self, by: Decimal) -> None:
        self.balance = Money(amount=self.balance.amount + by, currency=self.balance.currency)


orders = Workflow("order", Order, label=lambda order: f"{order.number} {order.item}")


@orders.projection
def project(order: Order, say: Say) -> View:
    if order.pending:
        return View("refunding", "external")
    if order.requested:
        return View("awaiting_confirmation", "user", card=_refund_card(order, say))
    if not order.balance.amount:
        return View("refunded", "terminal", outcome="refunded")
    label = say("Refund {amount} on order {number}", amount=order.balance, number=order.number)
    return View("delivered", offers=[Suggestion(label, "request_refund", {"amount": order.balance})])


def _refund_card(order: Order, say: Say) -> Decision:
    """It names the order and the customer, so that the user can see a wrong pick."""
    amount = order.refundable()
    lines = [say("{item}, bought by {customer}", item=order.item, customer=order.customer)]
    if amount != order.requested:
        lines.append(say("Part was refunded meanwhile: {asked} → {left}", asked=order.requested, left=amount))
    return Decision(
        say("Refund {amount} on order {number}?", amount=amount, number=order.number),
        [
            Option("confirm", say("Refund"), "refund"),
            Option("decline", say("Do not refund"), "decline_refund", declines=True),
        ],
        lines,
    )
