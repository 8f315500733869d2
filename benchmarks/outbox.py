"""Drains a backlog of sends through Ray, and times each quarter. The last line is the result, as JSON."""

import argparse
import asyncio
import json
import tempfile
from time import monotonic

import uvloop
from pydantic import BaseModel

from turnledger import (
    Act,
    App,
    Client,
    Completed,
    Event,
    Message,
    OutboxDispatcher,
    Risk,
    Send,
    Workflow,
    start,
)

SENDS_A_TURN = 100


class Mailing(BaseModel):
    pass


class Queued(Event, name="queued"):
    pass


mailings = Workflow("mailing", Mailing)


@mailings.operation(risk=Risk.REVERSIBLE_LOW_RISK)
def queue(mailing: Mailing, count: int) -> list[Queued | Send]:
    return [Queued(), *(Send("mail", {"number": number}) for number in range(count))]


class Mail:
    def __init__(self) -> None:
        self.times: list[float] = []

    async def send(self, message: Message, /) -> Completed:
        self.times.append(monotonic())
        return Completed()


async def fill(client: Client, case: str, sends: int) -> None:
    await client.create_case(mailings, case, Mailing(), account="bench", owner=case)
    chat = await client.conversation(account="bench", user=case)
    for done in range(0, sends, SENDS_A_TURN):
        await chat.send(acts=[Act("mailing.queue", case, {"count": min(SENDS_A_TURN, sends - done)})])


async def main(sends: int, cases: int) -> dict[str, object]:
    mail = Mail()
    with tempfile.TemporaryDirectory(prefix="turnledger-outbox-") as folder:
        async with start(App(mailings), data_dir=folder) as client:
            await asyncio.gather(*(fill(client, str(case), sends // cases) for case in range(cases)))
            started = monotonic()
            done = await OutboxDispatcher(client, {"mail": mail}).run_once()
            seconds = monotonic() - started
    marks = [started, *(mail.times[len(mail.times) * n // 4 - 1] for n in (1, 2, 3, 4))]
    quarters = [round(marks[n + 1] - marks[n], 1) for n in range(4)]
    return {"sent": done.attempts, "told": done.delivered, "seconds": round(seconds, 1), "quarters": quarters}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sends", type=int, default=10_000)
    parser.add_argument("--cases", type=int, default=100, help="the sends are shared equally among these")
    given = parser.parse_args()
    if not 0 < given.cases <= given.sends:
        parser.error("give at least one case, and at least one send for each")
    print(json.dumps(uvloop.run(main(given.sends, given.cases))))
