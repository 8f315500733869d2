"""The refund desk against a model that misreads. The user wants €129 back on order 381."""

import pytest

from examples import refund_desk
from tests.language.scripts import NOW, Talk, codes, events, request, unit
from turnledger.language.model import ModelFailed

REFUND = request("Refund €129 on order 381", "order.request_refund", {"amount": "€129"}, case="381")


@pytest.fixture(params=["low", "medium"])
async def talk(run_app, request):
    talk = await Talk(refund_desk.app, effort=request.param).start(run_app)
    await refund_desk.seed(talk.client, "acme", "ada", today=NOW.date())
    return talk


async def test_the_card_shows_a_wrong_pick_and_declining_it_moves_no_money(talk, sql):
    card = (await talk.say(REFUND | {"case": "318"})).card
    assert "order 318" in card.title
    assert "Charles Babbage" in card.text
    await talk.chat.click(card, "decline")
    assert (await talk.state("318", "order")).balance == refund_desk.euros(189)
    assert sql("select count(*) from turnledger.outbox") == [(0,)]


async def test_a_misreading_or_a_failure_raises_no_card_and_writes_nothing(talk, sql):
    before = sql("select count(*) from turnledger.events")
    large = {"values": {"amount": "€1,290"}}
    foreign = {"text": "Refund €129 on order 402", "case": None, "name": "402"}
    for units, tasks, expected in [
        ([REFUND | large], {}, "not_understood"),
        ([REFUND | large | {"text": "Refund €129 of my €1,290 on 381"}], {}, "refused"),
        ([REFUND | foreign], {}, "not_found"),
        ([REFUND], {"extract": ModelFailed("down")}, "not_understood"),
    ]:
        reply = await talk.say(*units, parts={"locale": "en"}, **tasks)
        assert (codes(reply), reply.cards) == ([expected], [])
    asked = unit("question", "is it eligible?", topic="query", query="order.eligibility", case="381")
    reply = await talk.say(REFUND, unit("cancel", "no wait,", request=1), asked)
    assert (codes(reply), reply.cards) == (["retracted"], [])
    assert "Up to €129.00" in reply.answers[0].text
    assert sql("select count(*) from turnledger.events") == before


async def test_no_reading_stands_in_for_the_click(talk, sql):
    card = (await talk.say(REFUND)).card
    assert codes(await talk.say(unit("card_answer", "Yes", button="b1.1"))) == ["channel_not_allowed"]
    assert codes(await talk.say(request("Send it", "order.refund", case="381"))) == ["card_only"]
    assert sql("select count(*) from turnledger.outbox") == [(0,)]
    assert events(await talk.chat.click(card, "confirm")) == ["refund_sent"]
