"""One turn at a time, in its other shapes and sizes, and the time to start."""

import asyncio
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from benchmarks.scenario import main, median_ms, taking_turns
from benchmarks.workload import ACCOUNT, Noted, Record, app, new_record, noise, note, open_chat, take_turn
from turnledger import Act, App, Chat, Risk, Workflow, plan_turn, start


def _application(operations: int) -> App:
    workflow = Workflow("record", Record)
    workflow.operation(name="guarded", emits=[Noted])(note)
    for n in range(operations):
        workflow.operation(
            name=f"set{n}", risk=Risk.REVERSIBLE_LOW_RISK, says=[f"set field {n} to {{note}}"]
        )(note)
    return App(workflow)


def _acts(case: str, count: int = 1, operation: str = "set0") -> list[Act]:
    return [Act(f"record.{operation}", case, {"note": noise(24)}) for _ in range(count)]


async def _commit(chat: Chat, case: str, count: int = 1) -> None:
    assert len((await chat.send(acts=_acts(case, count))).receipts) == count


async def _phrase(chat: Chat) -> None:
    assert (await chat.send(f"set field 1 to {noise(24)}", origin=("record", "small"))).receipts


async def shapes(url: str) -> dict[str, Any]:
    async def card_and_click() -> None:
        card = (await chat.send(acts=_acts("small", operation="guarded"))).card
        assert (await chat.click(card, "confirm")).receipts

    async def streamed() -> None:
        assert len([item async for item in chat.stream(acts=_acts("small"))]) > 1

    few, many = _application(2), _application(200)
    async with start(few, database_url=url) as client, start(many, database_url=url) as wide:
        for case, fields in (("small", 10), ("50kb", 500), ("500kb", 5000)):
            await client.create_case(
                few.workflows["record"], case, new_record(fields), account=ACCOUNT, owner="u"
            )
        chat, wide_chat = [await one.conversation(account=ACCOUNT, user="u") for one in (client, wide)]
        ms = await taking_turns(
            6,
            one_command=partial(_commit, chat, "small"),
            commands_32=partial(_commit, chat, "small", 32),
            card_and_click=card_and_click,
            streamed=streamed,
            case_50kb=partial(_commit, chat, "50kb"),
            case_500kb=partial(_commit, chat, "500kb"),
            phrase_of_2_operations=partial(_phrase, chat),
            phrase_of_200_operations=partial(_phrase, wide_chat),
            plan_turn=partial(plan_turn, few, url, account=ACCOUNT, user="u", acts=_acts("small")),
        )
    return {"ms": ms}


_FIRST_REPLY = """
import asyncio, sys
from benchmarks.shapes import first_reply
print(asyncio.run(first_reply(sys.argv[1])))
"""


async def first_reply(folder: str) -> float:
    began = perf_counter()
    async with start(app, data_dir=folder) as client:
        await take_turn(await open_chat(client, noise(8)))
        return round(perf_counter() - began, 2)


async def starting(url: str) -> dict[str, Any]:
    def python(*arguments: str) -> str:
        root = Path(__file__).parent.parent
        return subprocess.check_output([sys.executable, *arguments], cwd=root, text=True)

    with TemporaryDirectory() as folder:
        first, *later = [float(python("-c", _FIRST_REPLY, folder)) for _ in range(4)]
    help_ms = await median_ms(lambda: asyncio.to_thread(python, "-m", "turnledger.cli", "--help"), 5)
    return {"first_reply_s": {"new_folder": first, "existing_folder": sorted(later)[1]}, "help_ms": help_ms}


if __name__ == "__main__":
    main(__doc__, shapes, starting)
