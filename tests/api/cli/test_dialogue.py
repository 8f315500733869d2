import asyncio
import os
from contextlib import contextmanager

import pytest

from tests.shop import Noted, Order, app, customer, noting, orders
from turnledger import Act, App, Confirmation, Workflow
from turnledger.cli.dialogue import Dialogue


@contextmanager
def typing_into(reading, writing):
    before = os.dup(0)
    os.dup2(reading, 0)
    with open(writing, "w", buffering=1) as keys:
        yield keys
    os.dup2(before, 0)
    os.close(before)
    os.close(reading)


@pytest.fixture
def keyboard():
    with typing_into(*os.pipe()) as keys:
        yield keys


@pytest.fixture
def terminal():
    with typing_into(*reversed(os.openpty())) as keys:
        yield keys


@pytest.fixture
def until_shown(capsys):
    screen = ""

    async def wait(text):
        nonlocal screen
        async with asyncio.timeout(30):
            while text not in (screen := screen + capsys.readouterr().out):
                await asyncio.sleep(0.02)
        return screen

    return wait


async def test_a_late_reply_shows_with_no_key_pressed_and_takes_no_number_that_is_on_the_screen(
    run_app, keyboard, until_shown
):
    client = await run_app(app)
    chat = await customer(client, "381", "382")
    await chat.send(acts=[Act("order.cancel", "381")])
    dialogue = asyncio.create_task(Dialogue(chat, {}).run())
    await until_shown("[1] Confirm")

    await chat.send(acts=noting("from elsewhere", "382"))
    await until_shown("Noted: from elsewhere")
    await chat.send(acts=[Act("order.cancel", "382")])
    await until_shown("[3] Confirm")
    print("1", file=keyboard)
    keyboard.close()
    await dialogue
    cases = [await client.load_case(orders, id, account="shop") for id in ("381", "382")]
    assert [case.state.status for case in cases] == ["cancelled", "paid"]


async def test_a_proof_is_not_echoed_and_the_next_line_is(run_app, terminal, until_shown):
    guarded = Workflow("order", Order)

    @guarded.operation(confirmation=Confirmation.REAUTHENTICATION)
    def pay(order: Order) -> Noted:
        return Noted(text="paid")

    async def verifier(caller, card, proof):
        return proof == "hunter2"

    chat = await customer(await run_app(App(guarded, verifier=verifier)), "381")
    await chat.send(acts=[Act("order.pay", "381")])
    dialogue = asyncio.create_task(Dialogue(chat, {}).run())
    for cue, typed in (("[1] ", "1"), ("Proof: ", "hunter2"), ("Noted: paid", "thanks\n\x04")):
        screen = await until_shown(cue)
        print(typed, file=terminal)
    await dialogue
    echoed = os.read(terminal.fileno(), 1000).decode()
    assert "thanks" in echoed and "hunter2" not in echoed + screen
