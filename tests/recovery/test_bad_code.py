"""Application code that loops or raises, and turns that fail every time."""

import asyncio

import pytest

from tests.recovery.rig import events, texts, unfinished
from tests.shop import LOW, Noted, Order, app, codes, customer, noting, orders
from turnledger import Act, App, Event, Limits, View, Workflow
from turnledger.testing.faults import Faults
from turnledger.testing.in_process import run_in_process


def loop_for_ever():
    while True:
        try:
            sum(range(100))
        except Exception:
            continue


class Speechless(Event, name="speechless"):
    loops: bool

    def receipt(self):
        return loop_for_ever() if self.loops else 1 / 0


broken = Workflow("broken", Order)


@broken.operation(risk=LOW)
def spin(order: Order) -> Noted:
    loop_for_ever()


@broken.operation(risk=LOW)
def mumble(order: Order, loops: bool) -> Speechless:
    order.notes.append("mumbled")
    return Speechless(loops=loops)


@broken.operation(risk=LOW)
def spoil_view(order: Order) -> Noted:
    order.status = "cancelled"
    return Noted(text="spoilt")


@broken.projection
def view(order: Order) -> View:
    return loop_for_ever() if order.status == "cancelled" else View("open")


@pytest.mark.parametrize(
    ("operation", "arguments", "receipts", "notices"),
    [
        ("spin", {}, [], ["command_failed"]),
        ("mumble", {"loops": True}, ["speechless"], []),
        ("mumble", {"loops": False}, ["speechless"], []),
        ("spoil_view", {}, ["noted"], ["next_step_unavailable"]),
    ],
    ids=["operation_loops", "receipt_loops", "receipt_raises", "projection_loops"],
)
async def test_code_that_loops_or_raises_wedges_neither_its_conversation_nor_a_neighbour(
    run_app, sql, operation, arguments, receipts, notices
):
    client = await run_app(App(orders, broken, limits=Limits(code_seconds=1)))
    await client.create_case(broken, "b", Order(), account="shop", owner="ada")
    chat, neighbour = await customer(client, "381"), await customer(client, "402", user="bo")
    reply, beside = await asyncio.gather(
        chat.send(acts=[Act(f"broken.{operation}", "b", arguments)]), neighbour.send(acts=noting("hi", "402"))
    )
    assert ([receipt.event for receipt in reply.receipts], codes(reply)) == (receipts, notices)
    assert texts(beside) == ["Noted: hi"]
    assert texts(await chat.send(acts=noting("next"))) == ["Noted: next"]
    assert sql("SELECT DISTINCT attempt FROM turnledger.turns") == [(1,)]


async def test_after_three_attempts_a_click_with_no_commit_fails_and_settles_its_card(run_app, sql, tmp_path):
    faults = Faults(tmp_path)
    chat = await customer(await run_app(app.but(faults=faults)), "381")
    card = (await chat.send("cancel my order")).card
    traps = [faults.arm("after_journal_insert_before_commit", "raise") for _ in range(4)]
    reply = await chat.click(card, "confirm")
    assert (codes(reply), reply.receipts, events(sql, "order.cancelled")) == (["turn_failed"], [], 0)
    assert sum(trap.pid is not None for trap in traps) == 3
    assert sql("SELECT status FROM turnledger.cards") == [("failed",)]
    assert sql("SELECT status FROM turnledger.commands WHERE turn_id IS NOT NULL") == [("failed",)]
    assert not unfinished(sql)


async def test_after_three_attempts_a_turn_with_a_commit_gets_plain_receipts(run_app, sql, tmp_path):
    faults = Faults(tmp_path)
    chat = await customer(await run_app(app.but(faults=faults)), "381")
    for _ in range(3):
        faults.arm("before_response_persistence", "raise")
    reply = await chat.send(acts=noting("once"))
    assert ([receipt.event for receipt in reply.receipts], codes(reply), events(sql)) == (["noted"], [], 1)
    assert texts(reply) != ["Noted: once"]


async def test_a_host_checks_its_model_on_start_and_closes_it_on_stop(database_url):
    calls = []

    class Model:
        def check(self):
            calls.append("check")

        async def close(self):
            calls.append("close")

    both = Model()
    async with run_in_process(app.but(interpreter=both, narrator=both), database_url):
        assert calls == ["check"]
    assert calls == ["check", "close"]
