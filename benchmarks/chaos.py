"""Turns and payments while hosts, dispatchers, PostgreSQL and connections fail. The last line is JSON."""

import argparse
import asyncio
import json
import multiprocessing
import os
import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import count
from multiprocessing.process import BaseProcess
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import psycopg
import uvloop

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.chaos_app import ACCOUNT, Till, app, tills
from benchmarks.chaos_check import Request, check, open_work, read_stored
from benchmarks.chaos_faults import Saboteur
from benchmarks.chaos_payments import LEASE_SECONDS, PaymentService, dispatch
from benchmarks.proxy import proxied
from turnledger import Act, Busy, Chat, Client, Reply, Unavailable, start
from turnledger.journal.embedded import embedded_postgres
from turnledger.testing.faults import Faults

T = TypeVar("T")

CONVERSATIONS = 64
TILLS = 64
SETTLING_SECONDS = 90


async def insist(send: Callable[[], Awaitable[T]]) -> T:
    while True:
        with suppress(Unavailable, Busy):
            return await send()
        await asyncio.sleep(0.1)


class Users:
    def __init__(self, client: Client) -> None:
        self.log: list[Request] = []
        self.leaving = False
        self.callbacks: list[asyncio.Task[Any]] = []
        self._client = client

    async def talk(self, chat: Chat, random: Random) -> None:
        for number in count():
            if self.leaving:
                return
            tag, (till, other) = f"#{chat.caller.user}-{number}.", map(str, random.sample(range(TILLS), 2))
            operation, more = random.choice(
                [
                    ("deposit", {}),
                    ("deposit", {}),
                    ("transfer", {"to": other}),
                    ("pay", {"provider": random.choice(["bank", "cards"])}),
                ]
            )
            act = Act(f"till.{operation}", till, {"tag": tag, "cents": random.randint(1, 999), **more})
            reply = await self._turn(tag, partial(chat.send, acts=[act], key=tag), random)
            # A reply also shows older cards that are still open. Sometimes the click is a double one.
            for card in [card for card in reply.cards if tag in card.text]:
                for click in range(random.choice([1, 1, 2])):
                    await self._turn(tag, partial(chat.click, card, "confirm", key=f"{tag}{click}"), random)
            await asyncio.sleep(random.uniform(0, 0.4))

    def call_back(self, provider: str, send: str, tag: str) -> None:
        """The payment service's webhook, which arrives twice."""
        deliver = partial(
            self._client.deliver,
            account=ACCOUNT,
            source=provider,
            key=send,
            send=send,
            arguments={"tag": tag},
        )
        self.callbacks += [asyncio.create_task(insist(deliver)) for _ in range(2)]

    async def _turn(self, tag: str, send: Callable[[], Awaitable[Reply]], random: Random) -> Reply:
        self.log.append(request := Request(tag))
        for _ in range(2 if random.random() < 0.1 else 1):
            request.replies.append(await insist(send))
        return request.replies[0]


async def keep_dispatchers(running: list[BaseProcess], *arguments: str) -> None:
    """Keeps two alive. They fork from a process that has done the imports, so a kill costs little time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["turnledger.testing.in_process", "turnledger.recovery.http_sender"])
    try:
        while True:
            running[:] = [process for process in running if process.is_alive()]
            while len(running) < 2:
                process = context.Process(target=dispatch, args=arguments, daemon=True)
                process.start()
                running.append(process)
            await asyncio.sleep(0.2)
    finally:
        for one in running:
            one.kill()
            one.join()


async def settle(url: str, users: Users, talking: list[asyncio.Task[None]]) -> None:
    """Whatever is still open when the time is up is for the checker to find."""
    with suppress(TimeoutError):
        async with asyncio.timeout(SETTLING_SECONDS):
            await asyncio.gather(*talking)
            while True:
                with suppress(psycopg.OperationalError):
                    callbacks = len(users.callbacks)
                    await asyncio.gather(*users.callbacks)
                    if not await asyncio.to_thread(open_work, url) and callbacks == len(users.callbacks):
                        return
                await asyncio.sleep(0.2)


async def chaos(seed: int, seconds: float, url: str, data_dir: Path, traps: str) -> dict[str, Any]:
    async with AsyncExitStack() as stack:
        proxy, faults = await stack.enter_async_context(proxied(url)), Faults(traps)
        running = start(app.but(faults=faults), database_url=proxy.url, hosts=2, lease_seconds=LEASE_SECONDS)
        client = await stack.enter_async_context(running)
        for till in range(TILLS):
            await client.create_case(tills, str(till), Till(), account=ACCOUNT, owner="shop")
        chats = [await client.conversation(account=ACCOUNT, user=f"u{n}") for n in range(CONVERSATIONS)]
        users = Users(client)
        payments = PaymentService(Random(f"{seed} payments"), users.call_back)
        server = await asyncio.start_server(payments.serve, "127.0.0.1", 0)
        stack.callback(server.close)
        dispatchers: list[BaseProcess] = []
        service = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        keeper = asyncio.create_task(keep_dispatchers(dispatchers, proxy.url, service, traps))
        stack.push_async_callback(asyncio.wait, [keeper])
        stack.callback(keeper.cancel)

        talking = [asyncio.create_task(users.talk(c, Random(f"{seed} {c.caller.user}"))) for c in chats]
        saboteur = Saboteur(Random(seed), client, proxy, faults, dispatchers, data_dir)
        await saboteur.run(seconds)
        users.leaving = True
        await settle(url, users, talking)
        stored = await asyncio.to_thread(read_stored, url)

    findings = check(users.log, stored, payments.ledger)
    for kind, found in findings.items():
        for finding in found[:20]:
            print(f"{kind}: {finding}")
    notices = Counter(n.code for request in users.log for r in request.replies[:1] for n in r.notices)
    print("faults:", json.dumps(dict(sorted(saboteur.landed.items()))))
    print("notices:", json.dumps(dict(notices.most_common())))
    return {
        "seed": seed,
        "turns": len(users.log),
        "events": len(stored.events),
        "payments": len(payments.ledger),
        "gave_up": notices["turn_failed"],
        "faults": saboteur.landed.total(),
    } | {kind: len(found) for kind, found in findings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--data-dir", type=Path, help="a new folder in which to keep the database")
    given = parser.parse_args()
    if given.data_dir and given.data_dir.exists() and any(given.data_dir.iterdir()):
        parser.error("--data-dir must be a new or empty folder, since the run crashes its database")
    # The run kills what it talks to, so no setting may aim it at a real server.
    for name in [name for name in os.environ if name.upper().startswith("TURNLEDGER_")]:
        del os.environ[name]
    with TemporaryDirectory() as scratch:
        data_dir = given.data_dir or Path(scratch, "data")
        with embedded_postgres(data_dir) as url:
            result = uvloop.run(chaos(given.seed, given.seconds, url, data_dir, f"{scratch}/traps"))
    print(json.dumps(result))
    sys.exit(any(result[kind] for kind in ("lost", "duplicated", "false_receipts", "stuck")))


if __name__ == "__main__":
    main()
