import asyncio
import os

import pytest

from tests.shop import app, customer, noting, orders
from turnledger import Act
from turnledger.cli.dialogue import Dialogue


@pytest.fixture
def keyboard():
    before, (reading, writing) = os.dup(0), os.pipe()
    os.dup2(reading, 0)
    with open(writing, "w", buffering=1) as keys:
        yield keys
    os.dup2(before, 0)
    os.close(before)
    os.close(reading)


async def test_a_late_reply_shows_with_no_key_pressed_and_takes_no_number_that_is_on_the_screen(
    run_app, keyboard, capsys
):
    screen = ""

    async def until_shown(text):
        nonlocal screen
        async with asyncio.timeout(30):
            while text not in (screen := screen + capsys.readouterr().out):
                await asyncio.sleep(0.02)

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
