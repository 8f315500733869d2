import re
import subprocess
from datetime import UTC, datetime

import pytest

from examples import refund_desk, travel_desk
from examples.travel_desk import LISBON, OSLO, app
from tests.scenarios.desk import ACCOUNT, USER, open_desk
from turnledger import Case, Click, InvalidInput, NotFound
from turnledger.actors.planning import plan_turn, plan_turn_from
from turnledger.journal.embedded import postgres_bin

WHO = {"account": ACCOUNT, "user": USER}
TRIPS = [Case("trip", "T1", 1, USER, LISBON), Case("trip", "T2", 1, USER, OSLO.model_dump(mode="json"))]


def dump(url):
    """Without the hosts' heartbeats, which go on meanwhile, and pg_dump's own random key."""
    command = [postgres_bin("pg_dump"), "--exclude-table-data=turnledger.hosts", "--dbname", url]
    return re.sub(rb"(?m)^\\(un)?restrict .*", b"", subprocess.check_output(command))


def shown(cards):
    return [(card.kind, card.text, card.revision) for card in cards]


async def test_a_dump_is_identical_before_and_after_planning(run_app, sql, database_url):
    desk = await open_desk(run_app, sql, travel_desk)
    card = (await desk.chat.send("rebook Lisbon")).card
    before = dump(database_url)
    planned = await plan_turn(
        app,
        database_url,
        "withdraw Oslo and open a trip",
        click=Click(card=card.id, option="confirm"),
        conversation=desk.chat.id,
        **WHO,
    )
    assert [command.operation for command in planned.commands] == ["trip.rebook", "trip.open"]
    assert ([send.destination for send in planned.sends], len(planned.cards)) == (["airline"], 1)
    assert dump(database_url) == before
    await desk.chat.click(card, "confirm")
    assert dump(database_url) != before


async def test_each_plan_is_what_the_turn_then_does(run_app, sql, database_url):
    desk = await open_desk(run_app, sql, travel_desk)
    reply = None
    for message in [
        "rename Oslo to Bergen and status of Oslo",
        "2 June 2030",
        "call it Porto",
        "#1",
        "no loyalty number",
        "#2",
        "#decline",
        "rebook Porto",
        "#confirm",
        "gibberish?",
    ]:
        parts = (
            {"click": Click(card=reply.card.id, option=message[1:])} if "#" in message else {"text": message}
        )
        planned = await plan_turn(app, database_url, conversation=desk.chat.id, **parts, **WHO)
        reply = await desk.chat.send(**parts)
        assert planned.claims == [receipt.text for receipt in reply.receipts], message
        assert (shown(planned.cards), list(planned.answers)) == (shown(reply.cards), reply.answers), message
    assert desk.events() == 6
    with pytest.raises(NotFound):
        await plan_turn(app, database_url, "status", account=ACCOUNT, user="bob", conversation=desk.chat.id)


async def test_handed_in_cases_are_found_by_name_and_show_the_card_that_would_follow():
    planned = await plan_turn_from(app, TRIPS, "riprenota LISBON", locale="it", **WHO)
    assert [(event.case.id, event.name) for event in planned.events] == [("T1", "rebooking_requested")]
    assert [card.title for card in planned.cards] == ["Riprenotare Lisbon conference per 84,00\xa0€?"]
    assert LISBON.status == "collecting"


@pytest.mark.parametrize(
    ("user", "text", "target"),
    [
        (USER, "call it Porto", "ambiguous"),
        (USER, "withdraw Paris", "missing"),
        ("bob", "withdraw T1", "missing"),
    ],
)
async def test_an_unresolved_target_plans_no_command(user, text, target):
    planned = await plan_turn_from(app, TRIPS, text, account=ACCOUNT, user=user)
    assert ([result.target for result in planned.plan.results], planned.commands) == ([target], ())


async def test_the_time_handed_in_is_the_turns_time():
    state = {
        "number": "1",
        "customer": "A",
        "item": "B",
        "delivered": "2030-01-01",
        "balance": refund_desk.euros(9),
    }
    cases, ran = [Case("order", "1", 1, USER, state)], []
    for now in (datetime(2030, 1, 31, 23, tzinfo=UTC), datetime(2030, 2, 1, tzinfo=UTC)):
        ran.append(len((await plan_turn_from(refund_desk.app, cases, "refund €9", now=now, **WHO)).commands))
    assert ran == [1, 0]


@pytest.mark.parametrize(
    ("cases", "fault"),
    [(TRIPS * 2, "given twice"), ([Case("trip", "T", 1, USER, {"name": 4})], "valid Trip: name")],
)
async def test_wrong_cases_are_refused(cases, fault):
    with pytest.raises(InvalidInput, match=fault):
        await plan_turn_from(app, cases, "status", **WHO)
