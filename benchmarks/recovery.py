"""How long recovery takes with the default settings. The last line printed is the result, as JSON."""

import argparse
import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import uvloop

from benchmarks import meters
from benchmarks.proxy import proxied
from benchmarks.workload import app, open_chat, take_turn
from turnledger import App, Client, Unavailable, start
from turnledger.actors.recover import POLL_SECONDS, SECONDS_A_TURN
from turnledger.journal.unfinished import read_status
from turnledger.testing.faults import Action, Boundary, Faults
from turnledger.testing.in_process import run_in_process

BOUNDARY: Boundary = "after_journal_insert_before_commit"


async def abandon(
    app: App, url: str, count: int, turn: Callable[[Client, str], Coroutine[Any, Any, None]]
) -> None:
    """Leaves `count` turns with their commands pending and their host gone."""
    reached = asyncio.Semaphore(0)

    def stop_there(boundary: str) -> None:
        if boundary == BOUNDARY and (attempt := asyncio.current_task()):
            reached.release()
            attempt.cancel()
            raise asyncio.CancelledError

    # The lease is so long that this host's own sweep never comes round.
    stopping = run_in_process(app.but(faults=stop_there), url, lease_seconds=10_000, host_backlog=3 * count)
    async with stopping as client, asyncio.TaskGroup() as group:
        turns = [group.create_task(turn(client, str(n))) for n in range(count)]
        for _ in turns:
            await reached.acquire()
        for waiting in turns:
            waiting.cancel()


async def timed(work: Awaitable[object]) -> float:
    began = monotonic()
    await work
    return round(monotonic() - began, 1)


async def after_a_fault(url: str, action: Action) -> float:
    with TemporaryDirectory() as folder:
        faults = Faults(folder)
        async with start(app.but(faults=faults), database_url=url) as client:
            chat = await open_chat(client, action)
            faults.arm(BOUNDARY, action)
            return await timed(take_turn(chat))


async def behind_a_held_lock(url: str) -> float:
    async with (
        proxied(url) as proxy,
        run_in_process(app, proxy.url) as one,
        run_in_process(app, url) as other,
    ):
        holder, waiter = await open_chat(one, "holder"), await open_chat(other, "waiter")
        ambush = proxy.ambush("hold")
        held = asyncio.create_task(take_turn(holder))
        await ambush.sprung.wait()
        await asyncio.sleep(0.1)
        seconds = await timed(take_turn(waiter))
        ambush.verdict.set_result(False)
        await held
        return seconds


async def with_a_silent_database(url: str) -> float:
    async with proxied(url) as proxy, run_in_process(app, proxy.url) as client:
        chat = await open_chat(client, "silence")
        proxy.flowing.clear()
        seconds = await timed(refusal := asyncio.gather(take_turn(chat), return_exceptions=True))
        proxy.flowing.set()
        assert isinstance(refusal.result()[0], Unavailable)
        return seconds


async def sweeping(url: str, count: int) -> dict[str, float]:
    async def turn(client: Client, name: str) -> None:
        await take_turn(await open_chat(client, f"{count}-{name}"))

    async def swept() -> None:
        while left := (await asyncio.to_thread(read_status, url)).unfinished_turns:
            await asyncio.sleep(POLL_SECONDS + SECONDS_A_TURN * left)

    await abandon(app, url, count, turn)
    async with run_in_process(app, url):
        before, seconds, after = meters.cpu_seconds(url), await timed(swept()), meters.cpu_seconds(url)
    cpu = {role: round(after[role] - before[role], 1) for role in ("client", "postgres")}
    return {"seconds": seconds, "host_cpu_s": cpu["client"], "postgres_cpu_s": cpu["postgres"]}


async def measure(url: str, sizes: list[int]) -> dict[str, Any]:
    return {
        "kill_s": await after_a_fault(url, "kill"),
        "freeze_s": await after_a_fault(url, "freeze"),
        "held_lock_s": await behind_a_held_lock(url),
        "silent_database_s": await with_a_silent_database(url),
    } | {f"sweep_{count}": await sweeping(url, count) for count in sizes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, nargs="+", default=[1_000, 10_000], help="how many to sweep")
    sizes = parser.parse_args().turns
    with meters.database(None) as url:
        print(json.dumps(uvloop.run(measure(url, sizes))))


if __name__ == "__main__":
    main()
