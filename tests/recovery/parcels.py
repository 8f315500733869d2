"""A small application with sends, and a scripted outside system, for the outbox's tests."""

import asyncio
from contextlib import asynccontextmanager

from pydantic import BaseModel

from turnledger import Act, App, Completed, Context, Event, Propose, Refused, Risk, Send, Workflow

ACCOUNT = "shop"
AT_ONCE = (0, 0, 0, 0)


class Parcel(BaseModel):
    log: list[str] = []


class Logged(Event, name="logged"):
    text: str

    def receipt(self):
        return self.text


parcels = Workflow("parcel", Parcel)


def logged(parcel, text):
    parcel.log = [*parcel.log[-50:], text]
    return Logged(text=text)


@parcels.operation(risk=Risk.REVERSIBLE_LOW_RISK)
def ship(parcel: Parcel, to: str = "post", copies: int = 1, answers: bool = True) -> list[Logged | Send]:
    names = {"answer": "shipped", "failure": "lost"} if answers else {}
    return [logged(parcel, "sent"), *(Send(to, {"copy": copy}, **names) for copy in range(copies))]


@parcels.operation(risk=Risk.REVERSIBLE_LOW_RISK)
def note(parcel: Parcel, text: str) -> Logged:
    return logged(parcel, text)


@parcels.operation(via="outside")
def shipped(parcel: Parcel, code: str) -> Logged:
    if code == "bad":
        raise Refused("That is no tracking code.")
    return logged(parcel, f"shipped {code}")


@parcels.operation(via="outside")
def lost(parcel: Parcel, reason: str = "") -> Logged:
    return logged(parcel, f"lost {reason}")


@parcels.operation(via="outside")
def scanned(parcel: Parcel, place: str, context: Context) -> list[Logged | Propose]:
    if place == "nowhere" and "mended" not in parcel.log:
        raise RuntimeError("a defect")
    if place == "customs":
        return [logged(parcel, "in customs"), Propose("note", {"text": "duty paid"})]
    return [logged(parcel, str(context.now.tzinfo) if place == "clock" else place)]


app = App(parcels)


class Remote:
    """Gives its verdicts in turn, and then the last one. It waits for `gate`, if there is one."""

    def __init__(self, *verdicts, gate=None, deduplicates=False):
        self.verdicts = list(verdicts or [Completed({"code": "A1"})])
        self.gate = gate
        self.deduplicates = deduplicates
        self.got = []

    async def send(self, message):
        self.got.append(message)
        if self.gate:
            await self.gate.wait()
        verdict = self.verdicts.pop(0) if len(self.verdicts) > 1 else self.verdicts[0]
        if isinstance(verdict, Exception):
            raise verdict
        return verdict


async def shipping(client, case="p1", *, user="ada", timezone=None, **arguments):
    """A conversation whose one turn has left a send in the outbox."""
    await client.create_case(parcels, case, Parcel(), account=ACCOUNT, owner=user)
    chat = await client.conversation(account=ACCOUNT, user=user)
    await chat.send(acts=[Act("parcel.ship", case, arguments)], timezone=timezone)
    return chat


async def told(chat):
    """What has been added to the conversation from outside: one entry a turn."""
    turns = [turn for turn in await chat.turns() if not turn.by_user]
    return [" ".join(r.text if r.event == "logged" else r.event for r in t.reply.receipts) for t in turns]


async def statuses(client):
    return [send.status for send in await client.sends(account=ACCOUNT)]


async def until(read, wanted):
    async with asyncio.timeout(60):
        while (await found if asyncio.iscoroutine(found := read()) else found) != wanted:
            await asyncio.sleep(0.02)


@asynccontextmanager
async def running(*dispatchers):
    tasks = [asyncio.create_task(dispatcher.run()) for dispatcher in dispatchers]
    try:
        yield
        assert not any(task.done() for task in tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
