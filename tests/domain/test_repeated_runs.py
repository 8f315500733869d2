"""An operation runs more than once, and each run must agree with the one that the user saw."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest

from tests.shop import LOW, Noted, Order, codes
from turnledger import Act, App, Context, Refused, Workflow
from turnledger.domain.batch import Batch, run_batch
from turnledger.domain.cases import Snapshot
from turnledger.domain.commands import Command, run
from turnledger.domain.values import CaseKey
from turnledger.testing import Clock

LAST_SECOND = datetime(2030, 1, 1, 12, 0, 59, tzinfo=UTC)


def before_the_minute_ends(context):
    if context.now > LAST_SECOND:
        raise Refused("Too late.")
    return "in time"


WORDINGS = {
    "random": lambda context: uuid4().hex,
    "packed": lambda context: f"REF-{context.now:%Y%m%d%H%M%S}",
    "spoken": lambda context: context.say.value(context.now),
    "minute": lambda context: f"{context.now:%H.%M}",
    "deadline": before_the_minute_ends,
}
orders = Workflow("order", Order)


@orders.operation()
def stamp(order: Order, how: str, context: Context) -> Noted:
    order.notes.append(WORDINGS[how](context))
    return Noted(text=order.notes[-1])


@orders.operation(risk=LOW)
def count(order: Order) -> Noted:
    return Noted(text=f"{len(order.notes)} {uuid4()}")


async def ask(run_app, clock, how):
    client = await run_app(App(orders, clock=clock))
    await client.create_case(orders, "381", Order(), account="shop", owner="ada")
    chat = await client.conversation(account="shop", user="ada")
    return chat, await chat.send(acts=[Act("order.stamp", arguments={"how": how})])


@pytest.mark.parametrize("how", ["random", "packed"])
async def test_an_effect_that_no_click_could_match_gets_no_card_and_the_log_says_why(run_app, caplog, how):
    _, reply = await ask(run_app, Clock(), how)
    assert (codes(reply), reply.card) == (["command_failed"], None)
    assert "store a time as a datetime" in caplog.text


@pytest.mark.parametrize("how", ["minute", "deadline"])
async def test_an_effect_that_is_about_to_change_once_still_gets_its_card(run_app, how):
    chat, reply = await ask(run_app, Clock(LAST_SECOND), how)
    assert (await chat.click(reply.card, "confirm")).receipts


async def test_a_time_in_the_users_words_may_move_with_the_clock(run_app):
    clock = Clock(datetime(2030, 1, 1, 16, tzinfo=UTC))
    chat, reply = await ask(run_app, clock, "spoken")
    clock.advance(seconds=75)
    assert "4:01:15" in (await chat.click(reply.card, "confirm")).receipts[0].text


def test_a_dry_run_stands_for_the_execution_only_on_the_state_that_it_saw():
    app, case = App(orders), CaseKey("order", "381")
    policy = app.operations["order.count"].policy
    command = Command(id="c", operation="order.count", case=case, policy=policy, user="ada", now=LAST_SECOND)
    tried = run(app, "shop", command, {case: b'{"notes":[]}'})

    def executed(data):
        batch = Batch("shop", [command], {case: Snapshot(case, 1, "", data)}, dry_runs={"c": tried})
        return run_batch(app, batch).effects[0].events[0].event.text

    assert executed(b'{"notes":[]}') == tried.events[0].event.text
    assert executed(b'{"notes":["since"]}').startswith("1 ")
