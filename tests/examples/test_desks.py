import ast
from datetime import UTC, date, datetime
from pathlib import Path
from string import Formatter

import pytest

from examples import refund_desk, travel_desk
from examples.refund_desk import Order, euros, orders
from examples.refund_desk.refunds import request_refund
from examples.travel_desk import LISBON, editing, events, rebooking, travelers, trips
from tests.scenarios.desk import ACCOUNT, USER, happened, open_desk
from turnledger import Propose
from turnledger.testing import explore, given

NOW = datetime(2030, 1, 31, tzinfo=UTC)
ORDER = Order(number="1", customer="Ada", item="Lamp", delivered=date(2030, 1, 1), balance=euros(129))
QUOTE = {"leg": "return", "flight": "TP 9", "price": euros(132)}


def test_a_trip_reaches_every_phase_and_has_no_flaw():
    samples = {
        "set_traveler": [{"traveler": "Ada"}],
        "change_traveler": [],
        "set_name": [{"name": "Rome"}],
        "set_travel_date": [{"travel_date": "2030-05-01"}],
        "add_extra": [],
        "requote": [QUOTE],
        "airline_answered": [{"ticket": "1"}, {}, {"counter_offer": QUOTE | {"leg": "outbound"}}],
    }
    found = explore(travel_desk.app, trips, samples=samples).check()
    assert len(found.phases) == 9
    assert found.never_ran == {"change_traveler", "add_extra", "change_extra", "assign_payer"}
    samples |= {
        "change_traveler": [{"traveler": "Bo"}],
        "add_extra": [{"description": "Bag", "price": euros(30)}],
        "change_extra": [{"quantity": 2}],
    }
    nearby = explore(travel_desk.app, trips, LISBON, samples=samples, depth=2).check()
    assert not nearby.never_ran & found.never_ran


def test_a_traveler_reaches_every_phase_and_has_no_flaw():
    samples = {
        "set_full_name": [{"full_name": "Ada"}],
        "change_email": [{"email": "ada@example.com"}],
        "set_loyalty_number": [{"loyalty_number": "7"}],
    }
    found = explore(travel_desk.app, travelers, samples=samples).check()
    assert (len(found.phases), found.never_ran) == (5, set())


def test_an_order_reaches_every_phase_and_has_no_flaw():
    amounts = [{"amount": euros(amount)} for amount in (30, 99, 1290)]
    samples = {"request_refund": amounts, "refunded_elsewhere": amounts, "refund_paid": [{"reference": "r"}]}
    found = explore(refund_desk.app, orders, ORDER, samples=samples, now=NOW).check()
    assert (len(found.phases), found.never_ran) == (4, set())


@pytest.mark.parametrize(
    ("changes", "amount", "words"),
    [
        ({}, euros("129.01"), "at most €129.00"),
        ({}, euros(0), "above zero"),
        ({}, euros("0.001"), "whole cents"),
        ({}, euros(5).but(currency="USD"), "at most €129.00"),
        ({"pending": euros(1)}, euros(5), "still pending"),
        ({"delivered": date(2029, 12, 31)}, euros(5), "closed on January 30"),
    ],
)
def test_a_refund_needs_an_open_window_nothing_pending_and_a_fitting_amount(changes, amount, words):
    order = ORDER.model_copy(update=changes)
    given(refund_desk.app, order, now=NOW).when(request_refund, amount=amount).then_refused(words)


def test_a_trip_keeps_its_limits():
    trip = given(travel_desk.app, LISBON)
    trip.when(editing.set_name, name="x" * 121).then_refused("120")
    trip.when(editing.set_travel_date, travel_date=date(2101, 1, 1)).then_refused("2100")
    trip.when(editing.add_extra, description="Bag", price=euros(-1)).then_refused("negative")
    trip.when(editing.protect_leg, leg="outbound").when(rebooking.request_rebooking).then_refused("locked")
    for _ in range(4):
        trip = trip.when(editing.add_extra, description="Bag", price=euros(0))
    trip.when(editing.add_extra, description="Bag", price=euros(0)).then_refused("at most four")
    trip.when(rebooking.request_rebooking).then_refused("missing")


def test_a_counter_offer_is_proposed_and_not_booked():
    sent = given(travel_desk.app, LISBON).when(rebooking.request_rebooking).when(rebooking.rebook)
    answered = sent.when(rebooking.airline_answered, reason="full", counter_offer=QUOTE)
    answered.then(events.RebookingRefused(reason="full"), events.Requoted(offer=QUOTE))
    assert (answered.proposals, answered.sends) == ([Propose("rebook")], [])


@pytest.mark.parametrize("example", [travel_desk, refund_desk])
def test_every_sentence_has_its_italian(example):
    sentences = set()
    for path in Path(example.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            speaks = isinstance(node, ast.Call) and ast.unparse(node.func) in (
                "say",
                "context.say",
                "Refused",
            )
            if speaks and isinstance(node.args[0], ast.Constant):
                sentences.add(node.args[0].value)
    for operation in example.app.operations.values():
        if operation.via != "outside":
            sentences |= {operation.title, *operation.says[:1], *operation.asks.values()}
    assert len(sentences) > 20
    assert sentences - example.ITALIAN.keys() == set()
    for english, italian in example.ITALIAN.items():
        blanks = [{name for _, name, _, _ in Formatter().parse(text) if name} for text in (english, italian)]
        assert blanks[0] == blanks[1], english


async def test_a_trip_is_filled_in_by_following_the_desks_italian_questions(run_app, sql):
    desk = await open_desk(run_app, sql, travel_desk)
    for text, event, question in [
        ("nuovo viaggio e chiamalo Forlì", "name_set", "Chi viaggia?"),
        ("il viaggiatore è Niccolò", "traveler_set", "In che giorno è il viaggio?"),
        ("3 maggio 2031", "travel_date_set", "Che cosa vuoi fare adesso?"),
        ("aggiungi bagaglio a Forli per 30,50 €", "extra_added", "Chi paga bagaglio"),
        ("azienda", "payer_assigned", "Che cosa vuoi fare adesso?"),
    ]:
        reply = await desk.chat.send(text, locale="it")
        assert (happened(reply)[-1:], reply.ask.text.startswith(question)) == ([event], True), reply.as_text()


async def test_seeding_again_on_another_day_changes_nothing(run_app, sql):
    desk = await open_desk(run_app, sql, refund_desk)
    await desk.chat.send("refund €5 on order 381")
    before = await desk.case(orders, "381")
    await refund_desk.seed(desk.client, ACCOUNT, USER, today=date(2040, 1, 1))
    assert (await desk.case(orders, "381"), before.revision) == (before, 2)
