"""The application that the gateway's tests serve."""

import asyncio
from typing import Annotated

from pydantic import BaseModel

from turnledger import App, Choice, Confirmation, Event, Facts, Refused, Risk, Send, Workflow
from turnledger.domain.sends import Completed, Unknown

LOW = Risk.REVERSIBLE_LOW_RISK
CODE = "424242"


class Order(BaseModel):
    title: str = "Desk lamp"
    note: str = ""
    balance: int = 100
    extras: list[str] = []


class Changed(Event, name="changed"):
    text: str

    def receipt(self):
        return self.text


orders = Workflow("order", Order, label=lambda order: order.title)
gates = {}
"""A turn that says "wait for NAME" stays at work until gates[NAME] is set."""


@orders.operation(risk=LOW, says=["note {text}"])
def note(order: Order, text: str) -> Changed:
    order.note = text
    return Changed(text=f"Noted: {text}")


async def at_gate(order: Order, name: str) -> str:
    await (gates[name].wait() if name in gates else asyncio.sleep(1))
    return name


@orders.operation(risk=LOW, says=["wait for {name}"])
def wait(order: Order, name: str, passed: Annotated[str, Facts(at_gate)]) -> Changed:
    order.note = passed
    return Changed(text=f"Passed {passed}")


@orders.operation(says=["refund {amount}"])
def refund(order: Order, amount: int) -> tuple[Changed, Send]:
    if not 0 < amount <= order.balance:
        raise Refused("That is more than the balance.")
    order.balance -= amount
    return Changed(text=f"Asked the bank for {amount}"), Send("bank", {"amount": amount}, answer="refunded")


@orders.operation(risk=LOW, via="outside")
def refunded(order: Order, reference: str) -> Changed:
    order.note = reference
    return Changed(text=f"The bank paid: {reference}")


@orders.operation(risk=LOW, via="outside")
def shipped(order: Order) -> Changed:
    order.note = "shipped"
    return Changed(text="Shipped")


@orders.operation(confirmation=Confirmation.REAUTHENTICATION, says=["insure it"])
def insure(order: Order) -> Changed:
    order.note = "insured"
    return Changed(text="Insured")


@orders.operation(says=["rename to {title}"])
def rename(order: Order, title: str) -> Changed:
    order.title = title
    return Changed(text="Renamed")


@orders.operation(confirmation=Confirmation.HUMAN_PROFESSIONAL_REVIEW, says=["double it"])
def double(order: Order) -> Changed:
    order.balance *= 2
    return Changed(text="Doubled")


@orders.operation(risk=LOW, says=["add extras"])
def add_extras(
    order: Order, extras: Annotated[list[str], Choice(lambda order: {"bulb": "Bulb", "shade": "Shade"})]
) -> Changed:
    order.extras = extras
    return Changed(text=f"Added {' and '.join(extras)}")


class Bank:
    """Pays at once, but goes silent on a refund of 13."""

    async def send(self, message):
        return Unknown() if message.payload["amount"] == 13 else Completed({"reference": "R-1"})


async def verifier(caller, card, proof):
    return proof == CODE


async def seed(client, account, user):
    await client.create_case(orders, "381", Order(), account=account, owner=user)


senders = {"bank": Bank()}
app = App(orders, verifier=verifier, senders=senders)
