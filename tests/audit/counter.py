"""A refund counter whose rules can be changed, and one day's business at it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Annotated

from pydantic import BaseModel

from turnledger import Act, App, Event, Facts, Further, Refused, Reply, Risk, Row, Send, Workflow

LOW = Risk.REVERSIBLE_LOW_RISK
OPENING = datetime(2030, 1, 1, 9, tzinfo=UTC)


class Order(BaseModel):
    balance: int = 100
    notes: list[str] = []


class Noted(Event, name="noted"):
    text: str


class Refunded(Event, name="refunded"):
    amount: int


async def fee_today(order):
    return 2


def counter(
    *,
    most=100,
    rounding=0,
    bank="bank",
    fee=fee_today,
    note_risk=LOW,
    confirmation=None,
    state=Order,
    **workflow,
):
    orders = Workflow("order", state, **workflow)

    @orders.operation(risk=note_risk, says=["note {text} on {case}"])
    def note(order: state, text: str) -> Noted:
        order.notes.append(text)
        return Noted(text=text)

    @orders.operation(risk=LOW)
    def link(order: state, to: str, other: Annotated[state, Further(orders, "to")]) -> list[Noted]:
        other.notes.append("linked")
        return [Noted(text="one"), Noted(text="two"), Noted(text="linked").on(other)]

    @orders.operation(confirmation=confirmation, says=["refund {amount} of {case}"])
    def refund(order: state, amount: int, charge: Annotated[int, Facts(fee)]) -> tuple[Refunded, Send]:
        if amount > most:
            raise Refused("That is too much.")
        order.balance -= amount + charge + rounding
        return Refunded(amount=amount + rounding), Send(bank, {"amount": amount})

    @orders.operation(via="outside")
    def remark(order: state, text: str) -> Noted:
        return Noted(text=text)

    @orders.query(says=["list the notes of {case}"])
    def notes(order: state) -> list[Row]:
        return [Row(text, {"text": text}) for text in order.notes]

    minutes = count()
    return App(orders, clock=lambda: OPENING + timedelta(minutes=next(minutes)))


@dataclass
class Day:
    client: object
    chat: object
    noted: Reply
    asked: Reply
    refunded: Reply


async def customer(client, *cases, account="shop", user="ada"):
    for case in cases:
        await client.create_case(counter().workflow("order"), case, Order(), account=account, owner=user)
    return await client.conversation(account=account, user=user, key="web")


async def a_day(client, account="shop", user="ada"):
    """Order 381 is created, noted, refunded 30 by a click, and noted again."""
    chat = await customer(client, "381", account=account, user=user)
    noted = await chat.send("note fragile on 381")
    asked = await chat.send("refund 30 of 381")
    refunded = await chat.click(asked.card, "confirm")
    assert noted.receipts and refunded.receipts and (await chat.send("note thanks on 381")).receipts
    return Day(client, chat, noted, asked, refunded)


async def odd_turns(day):
    """A second click, a lookup, a question back, two cases at once, a decline, a stale card and a webhook."""
    chat = await customer(day.client, "382")
    assert (await chat.click(day.asked.card, "confirm")).receipts == day.refunded.receipts
    assert "fragile" in (await chat.send("list the notes of 381")).as_text()
    assert (await chat.send(acts=[Act("order.note", "381")])).ask.argument == "text"
    assert (await chat.send(acts=[Act("order.note", "381", {"text": "late"})])).receipts
    assert len((await chat.send(acts=[Act("order.link", "381", {"to": "382"})])).receipts) == 3
    await chat.click((await chat.send("refund 5 of 382")).card, "decline")
    stale = (await chat.send("refund 6 of 382")).card
    await chat.send("note moved on 382")
    assert (await chat.click(stale, "confirm")).card
    for text in ("refund 500 of 381", "note x on 999", "gibberish"):
        assert not (await chat.send(text)).receipts
    entered = await day.client.deliver(
        account="shop", source="bank", key="1", operation="order.remark", case="381", arguments={"text": "hi"}
    )
    assert entered.status == "applied"


async def listed(items):
    return [item async for item in items]
