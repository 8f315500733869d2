"""A small application that the journal's and the actors' tests share."""

from typing import Annotated, Literal

from pydantic import BaseModel

from turnledger import Act, App, Event, Further, Refused, Risk, Send, Workflow

LOW = Risk.REVERSIBLE_LOW_RISK


class Order(BaseModel):
    notes: list[str] = []
    status: Literal["paid", "cancelled"] = "paid"


class Noted(Event, name="noted"):
    text: str

    def receipt(self):
        return f"Noted: {self.text}"


class Cancelled(Event, name="cancelled"):
    def receipt(self):
        return "Cancelled."


orders = Workflow("order", Order)


@orders.operation(risk=LOW, says=["note {text}"])
def note(order: Order, text: str) -> Noted:
    order.notes.append(text)
    return Noted(text=text)


@orders.operation(risk=LOW)
def note_both(
    order: Order, other_id: str, text: str, other: Annotated[Order, Further(orders, "other_id")]
) -> list[Noted]:
    order.notes.append(text)
    other.notes.append(text)
    return [Noted(text=text), Noted(text=text).on(other)]


@orders.operation(says=["cancel my order"])
def cancel(order: Order) -> tuple[Cancelled, Send]:
    if order.status != "paid":
        raise Refused("Already cancelled.")
    order.status = "cancelled"
    return Cancelled(), Send("warehouse", {"stop": True})


@orders.operation(risk=LOW)
def explode(order: Order) -> Noted:
    order.notes.append("half done")
    raise RuntimeError("a secret from the stack")


app = App(orders)


def noting(text, case="381"):
    return [Act("order.note", case, {"text": text})]


def codes(reply):
    return [notice.code for notice in reply.notices]


async def customer(client, *cases, account="shop", user="ada", key="web"):
    for case in cases:
        await client.create_case(orders, case, Order(), account=account, owner=user)
    return await client.conversation(account=account, user=user, key=key)
