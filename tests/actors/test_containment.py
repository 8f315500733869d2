"""One turn's odd result, or one stuck neighbour, harms no other turn."""

import asyncio
import json
import uuid
from typing import Annotated, Any

import psycopg
import pytest
from pydantic import BaseModel

from tests.shop import LOW, codes
from turnledger import (
    Act,
    App,
    Completed,
    Event,
    Facts,
    InvalidInput,
    LimitExceeded,
    Limits,
    NotFound,
    OutboxDispatcher,
    Permanent,
    Refused,
    Send,
    Workflow,
)


class Till(BaseModel):
    name: str = ""
    extra: Any = None


class Rang(Event, name="rang"):
    value: Any = None


tills = Workflow("till", Till)


async def awaits_a_cancelled_task(till) -> int:
    task = asyncio.ensure_future(asyncio.Event().wait())
    task.cancel()
    await task


@tills.operation(risk=LOW)
def buy(till: Till, quantity: int) -> Rang:
    return Rang(value=quantity * 1999)


@tills.operation(risk=LOW)
def keep(till: Till, text: str) -> Rang:
    till.extra = json.loads(text)
    return Rang()


@tills.operation(risk=LOW)
def pay(till: Till, quantity: int = 1, as_list: bool = False) -> tuple[Rang, Send]:
    cents = quantity * 100
    return Rang(), Send("bank", [cents] if as_list else {"cents": cents**2}, failure="undo")


@tills.operation(risk=LOW)
def look_up(till: Till, found: Annotated[int, Facts(awaits_a_cancelled_task)]) -> Rang:
    return Rang()


@tills.operation(via="outside")
def undo(till: Till) -> Rang:
    return Rang(value="undone")


@tills.operation(via="outside")
def close(till: Till) -> Rang:
    raise Refused(f"{till.name} stays open")


app = App(tills)


def do(operation, case="1", **arguments):
    return [Act(f"till.{operation}", case, arguments)]


async def open_till(client, case="1", account="shop", name=""):
    await client.create_case(tills, case, Till(name=name), account=account, owner="ada")
    return await client.conversation(account=account, user="ada")


@pytest.mark.parametrize(
    ("acts", "code"),
    [
        (do("keep", text="[" * 198 + "]" * 198), "command_failed"),
        (do("pay", quantity=10**3000), "command_failed"),
        (do("pay", as_list=True), "command_failed"),
        (do("look_up"), "source_unavailable"),
    ],
    ids=["too deep", "too long", "no mapping", "stray cancellation"],
)
async def test_a_result_that_could_not_be_read_back_is_never_committed(run_app, sql, acts, code):
    chat = await open_till(await run_app(app))
    assert codes(await chat.send(acts=acts)) == [code]
    assert sql("SELECT count(*) FROM turnledger.outbox") == [(0,)]
    assert (await chat.send(acts=do("buy", quantity=1))).receipts[0].revision == 2


async def test_input_of_the_wrong_kind_is_a_typed_error(run_app):
    client = await run_app(app)
    chat, who = await open_till(client), {"account": "shop", "user": "ada"}
    deep = json.loads("[" * 220 + "]" * 220)
    for attempt, error in [
        (chat.send(acts=do("buy", quantity=10**5000)), LimitExceeded),
        (client.conversation(**who, metadata={"a": deep}), LimitExceeded),
        (client.conversation(**who, metadata="abc"), InvalidInput),
        (client.conversation(**who, id=uuid.UUID(chat.id)), NotFound),
        (chat.turns(limit="5"), InvalidInput),
        (chat.turns(after="1"), InvalidInput),
    ]:
        with pytest.raises(error):
            await attempt


async def test_a_refusal_that_holds_a_nul_does_not_block_the_cases_later_deliveries(run_app):
    client = await run_app(app)
    await open_till(client, name="a\0b")
    hook = {"account": "shop", "source": "bank", "case": "1"}
    refused = await client.deliver(**hook, key="1", operation="till.close")
    applied = await client.deliver(**hook, key="2", operation="till.undo")
    assert (refused.status, applied.status) == ("refused", "applied")


async def test_a_refusal_after_an_attempt_in_doubt_is_unknown_and_undoes_nothing(run_app, sql):
    class Bank:
        deduplicates = True

        def __init__(self):
            self.verdicts = [Completed(), Permanent("http_401")]

        async def send(self, message):
            return self.verdicts.pop(0)

    def die(point):
        if point == "after_outbox_dispatch":
            raise RuntimeError("The dispatcher died.")

    client, senders = await run_app(app), {"bank": Bank()}
    await (await open_till(client)).send(acts=do("pay"))
    await OutboxDispatcher(client, senders, lease_seconds=0.5, faults=die, backoff=[0] * 4).run_once()
    async with asyncio.timeout(60):
        while senders["bank"].verdicts:
            await OutboxDispatcher(client, senders, backoff=[0] * 4).run_once()
    assert sql("SELECT status FROM turnledger.outbox") == [("outcome_unknown",)]
    topics = sql("SELECT topic FROM turnledger.events ORDER BY notification_id")
    assert topics[1:] == [("till.rang",), ("till.outcome_unknown",)]


async def test_many_turns_that_wait_for_locked_rows_do_not_use_up_a_neighbours_time(run_app, database_url):
    client = await run_app(app.but(limits=Limits(commit_seconds=15)))
    free = await open_till(client)
    blocked = [await open_till(client, str(n), "other") for n in range(20)]
    with psycopg.connect(database_url) as outsider:
        outsider.execute("SELECT FROM till_snapshots WHERE account = 'other' FOR UPDATE")
        waiting = asyncio.gather(*(c.send(acts=do("buy", str(n), quantity=1)) for n, c in enumerate(blocked)))
        reply = await asyncio.create_task(free.send(acts=do("buy", quantity=1)))
        attempt = outsider.execute("SELECT attempt FROM turnledger.turns WHERE id = %s", [reply.turn_id])
        assert (len(reply.receipts), attempt.fetchone()) == (1, (1,))
    assert all(reply.receipts for reply in await waiting)


async def test_an_interpreter_or_a_narrator_that_never_returns_wedges_nothing(run_app):
    class Silent:
        async def understand(self, *_):
            await asyncio.Event().wait()

        narrate = understand

    silent = app.but(interpreter=Silent(), narrator=Silent(), limits=Limits(language_seconds=0.1))
    chat = await open_till(await run_app(silent))
    assert codes(await chat.send("buy one")) == ["unreadable"]
    assert len((await chat.send(acts=do("buy", quantity=1))).receipts) == 1
