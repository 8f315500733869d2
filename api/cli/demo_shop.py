"""The application that the demo runs."""

from decimal import Decimal

from pydantic import BaseModel

from turnledger import App, Event, Refused, Risk, Workflow


class Order(BaseModel):
    email: str
    balance: Decimal


class EmailChanged(Event, name="email_changed"):
    email: str

    def receipt(self) -> str:
        return f"Updates now go to {self.email}."


class Credited(Event, name="credited"):
    amount: Decimal

    def receipt(self) -> str:
        return f"€{self.amount} went back as store credit."


orders = Workflow("order", Order)


@orders.operation(risk=Risk.REVERSIBLE_LOW_RISK, says=["send updates to {email}"])
def change_email(order: Order, email: str) -> EmailChanged:
    """Change the address that updates go to."""
    order.email = email
    return EmailChanged(email=email)


@orders.operation(says=["refund {amount}"])
def refund(order: Order, amount: Decimal) -> Credited:
    """Refund as store credit."""
    if not 0 < amount <= order.balance:
        raise Refused(f"At most €{order.balance} can be refunded.")
    order.balance -= amount
    return Credited(amount=amount)


app = App(orders)
