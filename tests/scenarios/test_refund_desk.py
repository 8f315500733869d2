"""The user wants €129 back on order 381. Whatever goes wrong, no other money moves."""

import asyncio
from functools import partial

import pytest

from examples import refund_desk
from examples.refund_desk import euros, orders
from tests.scenarios.desk import ACCOUNT, codes, happened, open_desk
from turnledger import Act, Question, Retraction, Understanding
from turnledger.testing import Clock

WISH = "I want €129 back on order 381"


@pytest.fixture
def refunds(run_app, sql):
    return partial(open_desk, run_app, sql, refund_desk)


def request(case, amount):
    return Act("order.request_refund", case, {"amount": euros(amount)})


def amounts_sent(desk):
    return [(payload["order"], payload["amount"]["amount"]) for _, _, payload in desk.outbox()]


async def test_a_wrong_order_is_named_on_the_card_and_declining_moves_nothing(refunds):
    desk = await refunds({WISH: request("318", 129)})
    card = (await desk.chat.send(WISH)).card
    assert "order 318" in card.title
    assert "Charles Babbage" in card.text
    assert happened(await desk.chat.click(card, "decline")) == ["refund_declined"]
    order = (await desk.case(orders, "318")).state
    assert (order.balance, order.requested, desk.outbox()) == (euros(189), None, [])


async def test_a_misread_amount_is_refused_by_the_domain_with_no_card(refunds):
    desk = await refunds({WISH: request("381", 1290)})
    reply = await desk.chat.send(WISH)
    assert (codes(reply), reply.cards, desk.events()) == (["refused"], [], 0)
    assert reply.ask.argument == "amount"


async def test_another_accounts_order_reads_as_one_that_does_not_exist(refunds):
    desk = await refunds()
    foreign, invented = [await desk.chat.send(f"refund €129 on order {number}") for number in (402, 999)]
    assert (codes(foreign), foreign.blocks) == (["not_found"], invented.blocks)
    assert (desk.events(), (await desk.case(orders, "402", f"not-{ACCOUNT}")).revision) == (0, 1)


async def test_a_refund_retracted_for_a_question_is_only_answered(refunds):
    question = Question(topic="query", query="order.eligibility", case="381")
    meaning = Understanding(acts=[request("381", 129)], retractions=[Retraction(act=0)], questions=[question])
    desk = await refunds({"Refund it. No, wait: could it be?": meaning})
    reply = await desk.chat.send("Refund it. No, wait: could it be?")
    assert reply.answers[0].text.startswith("Up to €129.00 can be refunded")
    assert (codes(reply), reply.cards, desk.journal()) == (["retracted"], [], [])


async def test_a_double_click_from_two_deployments_is_one_refund(refunds, run_app):
    desk = await refunds()
    card = (await desk.chat.send(WISH)).card
    other_tab = (await run_app(refund_desk.app)).chat(*desk.chat.caller, desk.chat.id)
    first, second = await asyncio.gather(desk.chat.click(card, "confirm"), other_tab.click(card, "confirm"))
    assert (happened(first), first.receipts) == (["refund_sent"], second.receipts)
    assert codes(first) + codes(second) == ["already_resolved"]
    assert amounts_sent(desk) == [("381", "129")]


async def test_a_resent_turn_gives_the_stored_reply_and_one_card(refunds, sql):
    desk = await refunds()
    first, again = [await desk.chat.send(WISH, key="message-1") for _ in range(2)]
    assert first == again
    assert (sql("SELECT id::text FROM turnledger.cards"), desk.events()) == ([(first.card.id,)], 1)


async def test_a_colleagues_refund_makes_the_click_stale_and_the_new_card_shows_the_fall(refunds):
    desk = await refunds()
    old = (await desk.chat.send(WISH)).card
    await desk.client.deliver(
        account=ACCOUNT,
        source="back-office",
        key="credit-note-1",
        operation="order.refunded_elsewhere",
        case="381",
        arguments={"amount": {"amount": "30", "currency": "EUR"}},
    )
    reply = await desk.chat.click(old, "confirm")
    assert (codes(reply), desk.outbox()) == (["stale"], [])
    assert "€129.00 → €99.00" in reply.card.text
    await desk.chat.click(reply.card, "confirm")
    assert amounts_sent(desk) == [("381", "99")]


async def test_only_the_cards_button_sends_a_refund(refunds):
    desk = await refunds({"just do it": Act("order.refund", "381")})
    card = (await desk.chat.send(WISH)).card
    assert codes(await desk.chat.send("just do it")) == ["card_only"]
    assert codes(await desk.chat.send("yes")) == ["channel_not_allowed"]
    forged = Act("order.refunded_elsewhere", "381", {"amount": euros(1)})
    assert codes(await desk.chat.send(acts=[forged])) == ["unknown_operation"]
    assert (desk.outbox(), desk.events(), desk.card_status(card)) == ([], 1, "active")


async def test_a_reading_that_fails_runs_no_act(refunds):
    desk = await refunds({WISH: RuntimeError("cut off")})
    reply = await desk.chat.send(WISH)
    assert (codes(reply), reply.cards, desk.journal()) == (["unreadable"], [], [])


async def test_a_card_left_for_a_day_expires_and_sends_nothing(refunds):
    clock = Clock(refund_desk.app.options.clock())
    desk = await refunds(clock=clock)
    card = (await desk.chat.send(WISH)).card
    clock.advance(hours=24)
    assert (codes(await desk.chat.click(card, "confirm")), desk.outbox()) == (["expired"], [])
