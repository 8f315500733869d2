"""Drains backlogs of sends through Ray, until every outcome has entered. One line of JSON for each size."""

import argparse
import asyncio
import json
from time import monotonic

import uvloop
from pydantic import BaseModel

from benchmarks import meters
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

SENDS_A_CASE = 100


class Mailing(BaseModel):
    pass


class Queued(Event, name="queued"):
    pass


mailings = Workflow("mailing", Mailing)


@mailings.operation(risk=Risk.REVERSIBLE_LOW_RISK)
def queue(mailing: Mailing, count: int) -> list[Queued | Send]:
    return [Queued(), *(Send("mail", {"number": number}) for number in range(count))]


class Mail:
    last = 0.0

    async def send(self, message: Message, /) -> Completed:
        self.last = monotonic()
        return Completed()


async def fill(client: Client, case: str, sends: int) -> None:
    await client.create_case(mailings, case, Mailing(), account="bench", owner=case)
    chat = await client.conversation(account="bench", user=case)
    await chat.send(acts=[Act("mailing.queue", case, {"count": sends})])


async def drain(url: str, sends: int, each: int) -> dict[str, object]:
    mail, room = Mail(), asyncio.Semaphore(64)

    async def add(first: int) -> None:
        async with room:
            await fill(client, str(first), min(each, sends - first))

    async with start(App(mailings), database_url=url) as client:
        await asyncio.gather(*map(add, range(0, sends, each)))
        cpu, (_, writes), started = meters.cpu_seconds(url), meters.log_position(url), monotonic()
        done = await OutboxDispatcher(client, {"mail": mail}).run_once()
        seconds, used = monotonic() - started, meters.cpu_seconds(url)
        writes = meters.log_position(url)[1] - writes
    return {
        "sent": done.attempts,
        "told": done.delivered,
        "last_send_s": round(mail.last - started, 1),
        "last_outcome_s": round(seconds, 1),
        "transactions_a_send": round(writes / sends, 2),
        "cpu_ms_a_send": {
            role: round((used[role] - cpu[role]) * 1000 / sends, 2)
            for role in ("client", "hosts", "postgres")
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sends", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--each", type=int, default=SENDS_A_CASE, help="how many of them a case has")
    given = parser.parse_args()
    if min(given.each, *given.sends) < 1:
        parser.error("give at least one send")
    for sends in given.sends:
        with meters.database(None) as url:
            print(json.dumps(uvloop.run(drain(url, sends, given.each))), flush=True)


if __name__ == "__main__":
    main()
