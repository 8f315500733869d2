import asyncio

import pytest

from examples import refund_desk, travel_desk
from examples.refund_desk.services import Payments
from examples.travel_desk.services import Airline, Mail
from turnledger import Click, OutboxDispatcher


async def at_a_card(run_app, desk, text):
    client = await run_app(desk.app)
    await desk.seed(client, "shop", "ada")
    chat = await client.conversation(account="shop", user="ada")
    return client, chat, (await chat.send(text)).card


async def events(chat):
    return [receipt.event for turn in await chat.turns() for receipt in turn.reply.receipts]


async def test_a_click_with_a_typed_question_sends_the_rebooking_and_answers(run_app):
    client, chat, card = await at_a_card(run_app, travel_desk, "rebook Lisbon")
    reply = await chat.send("what can you do?", click=Click(card=card.id, option="confirm"))
    assert [receipt.event for receipt in reply.receipts] == ["rebooking_sent"]
    assert [answer.status for answer in reply.answers] == ["answered"]
    airline, mail = Airline(), Mail()
    for _ in range(2):
        await OutboxDispatcher(client, {"airline": airline, "mail": mail}).run_once()
    assert (len(airline.orders), len(mail.delivered)) == (1, 1)
    assert (await events(chat))[1:] == ["rebooking_sent", "ticketed", "traveler_notified"]


async def test_a_sender_that_times_out_gives_an_unknown_outcome_and_no_retry(run_app, sql):
    client, chat, card = await at_a_card(run_app, travel_desk, "rebook Lisbon")
    await chat.click(card, "confirm")
    got = []

    class Mute:
        async def send(self, message):
            got.append(message)
            await asyncio.Event().wait()

    for _ in range(2):
        await OutboxDispatcher(client, {"airline": Mute()}, send_seconds=0.05, backoff=[0]).run_once()
    reply = (await chat.turns())[-1].reply
    assert [notice.code for notice in reply.notices] == ["verification_in_progress"]
    assert (await events(chat))[1:] == ["rebooking_sent", "outcome_unknown"]
    [message] = got
    [(event,)] = sql("SELECT state FROM turnledger.events WHERE topic = 'trip.outcome_unknown'")
    assert message.attempt.encode() in event


async def test_a_counter_offer_comes_as_a_card_and_leaves_only_on_its_click(run_app):
    client, chat, card = await at_a_card(run_app, travel_desk, "rebook Lisbon")
    await chat.click(card, "confirm")
    airline = Airline(sold_out={"TP 833": travel_desk.LISBON.offer.model_copy(update={"flight": "TP 837"})})
    dispatcher = OutboxDispatcher(client, {"airline": airline})
    for _ in range(2):
        await dispatcher.run_once()
    assert (await airline.call_back(client, *airline.orders)).status == "duplicate"
    await chat.click((await chat.turns())[-1].reply.card, "confirm")
    await dispatcher.run_once()
    assert [order.payload["flight"] for order in airline.orders] == ["TP 833", "TP 837"]
    assert (await events(chat))[-1] == "ticketed"


async def test_a_double_click_makes_one_outbox_row_and_one_refund(run_app):
    client, chat, card = await at_a_card(run_app, refund_desk, "refund €129 on order 381")
    other_tab = (await run_app(refund_desk.app)).chat("shop", "ada", chat.id)
    await asyncio.gather(chat.click(card, "confirm"), other_tab.click(card, "confirm"))
    await OutboxDispatcher(client, {"payments": (payments := Payments())}).run_once()
    assert (len(await client.sends(account="shop")), len(payments.ledger)) == (1, 1)
    assert (await events(chat)).count("refund_paid") == 1


@pytest.mark.parametrize("news", ["webhook", "look_up"])
async def test_a_silent_provider_is_not_asked_again_and_its_doubled_late_answer_records_once(run_app, news):
    client, chat, card = await at_a_card(run_app, refund_desk, "refund €129 on order 381")
    await chat.click(card, "confirm")
    payments = Payments("silent")
    dispatcher = OutboxDispatcher(client, {"payments": payments}, backoff=[0])
    await dispatcher.run_once()
    assert (await events(chat))[1:] == ["refund_sent", "outcome_unknown"]
    if news == "look_up":
        payments.mood = "pays"
        assert (await dispatcher.run_once()).reconciled == 1
    await asyncio.gather(*(payments.call_back(client, *payments.ledger) for _ in range(2)))
    await dispatcher.run_once()
    assert (await events(chat))[1:] == ["refund_sent", "outcome_unknown", "refund_paid"]
    assert [send.status for send in await client.sends(account="shop")] == ["completed"]
    assert len(payments.ledger) == 1


async def test_a_declined_refund_gives_the_balance_back(run_app):
    client, chat, card = await at_a_card(run_app, refund_desk, "refund €129 on order 381")
    await chat.click(card, "confirm")
    await OutboxDispatcher(client, {"payments": Payments("declines")}).run_once()
    order = await client.load_case(refund_desk.orders, "381", account="shop")
    assert (order.state.balance, (await events(chat))[-1]) == (refund_desk.euros(129), "refund_failed")
