from typing import Annotated

from tests.shop import Noted, Order, codes
from turnledger import Act, App, Facts, Workflow


async def test_other_facts_make_a_card_stale_even_if_the_effect_is_the_same(run_app):
    orders, terms = Workflow("order", Order), ["refundable"]

    async def load_terms(order):
        return terms[-1]

    @orders.operation()
    def accept(order: Order, offered: Annotated[str, Facts(load_terms)]) -> Noted:
        return Noted(text="accepted")

    client = await run_app(App(orders))
    await client.create_case(orders, "381", Order(), account="shop", owner="ada")
    chat = await client.conversation(account="shop", user="ada")
    card = (await chat.send(acts=[Act("order.accept")])).card
    terms.append("not refundable")
    stale = await chat.click(card, "confirm")
    assert (codes(stale), stale.receipts) == (["stale"], [])
    assert (await chat.click(stale.card, "confirm")).receipts
