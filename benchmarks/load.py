"""Many conversations at once: slow models, idle memory, a hot case and overload."""

import asyncio
import random
from collections import Counter, deque
from time import monotonic
from typing import Any

import psutil

from benchmarks import meters
from benchmarks.scenario import main
from benchmarks.workload import ACCOUNT, StandInModel, app, noise, open_chat, records, take_turn
from turnledger import Busy, Chat, Client, TurnledgerError, start
from turnledger.testing import host_pids


async def _open(client: Client, names: range) -> list[Chat]:
    chats: list[Chat] = []
    for first in range(0, len(names), 500):
        chats += await asyncio.gather(*(open_chat(client, f"c{n}") for n in names[first : first + 500]))
    return chats


async def _megabytes(client: Client) -> int:
    return round(sum(psutil.Process(pid).memory_info().rss for pid in await host_pids(client)) / 1e6)


def _percentile(values: list[float], share: float) -> float | None:
    return round(1000 * sorted(values)[int(len(values) * share)], 1) if values else None


async def slow_model(url: str) -> dict[str, Any]:
    """10,000 conversations, two model calls of 1 s in each turn, and 20 s between turns."""
    added: list[float] = []
    errors: Counter[str] = Counter()

    async def converse(chat: Chat, wait: float) -> None:
        for pause in (wait, 20):
            await asyncio.sleep(pause)
            began = monotonic()
            try:
                await take_turn(chat)
                added.append(monotonic() - began - 2)
            except TurnledgerError as error:
                errors[error.code] += 1

    model, chance = StandInModel(seconds=1), random.Random(1)
    async with start(app.but(interpreter=model, narrator=model), database_url=url) as client:
        chats = await _open(client, range(10_000))
        await asyncio.gather(*(converse(chat, chance.uniform(0, 22)) for chat in chats))
    return {
        "turns": len(added),
        "errors": errors,
        "added_ms": {f"p{p}": _percentile(added, p / 100) for p in (50, 99)},
    }


async def idle_memory(url: str) -> dict[str, Any]:
    """100,000 conversations, each with one turn."""
    async with start(app, database_url=url) as client:
        before, peak = await _megabytes(client), 0
        for first in range(0, 100_000, 500):
            await asyncio.gather(*map(take_turn, await _open(client, range(first, first + 500))))
            peak = max(peak, await _megabytes(client))
        await asyncio.sleep(5)
        return {"hosts_mb": {"before": before, "peak": peak, "idle": await _megabytes(client)}}


async def hot_case(url: str, seconds: float = 5) -> dict[str, Any]:
    outcomes: Counter[str] = Counter()

    async def write(chat: Chat, until: float) -> None:
        while monotonic() < until:
            reply = await chat.send(noise(120), origin=("record", "hot"))
            outcomes["commits" if reply.receipts else reply.notices[0].code] += 1

    async with start(app, database_url=url) as client:
        await open_chat(client, "hot")
        chats = [await client.conversation(account=ACCOUNT, user="hot") for _ in range(64)]
        began = monotonic()
        await asyncio.gather(*(write(chat, began + seconds) for chat in chats))
        elapsed = monotonic() - began
        revision = (await client.load_case(records, "hot", account=ACCOUNT)).revision
    per_second = {name: round(count / elapsed) for name, count in outcomes.items()}
    return {"per_s": per_second, "lost_writes": outcomes["commits"] - (revision - 1)}


async def overload(url: str, seconds: float = 30) -> dict[str, Any]:
    """Offers turns at ten times the peak rate, on a schedule that ignores the answers."""
    done: list[float] = []
    refusals: list[float] = []

    async def offer(chat: Chat) -> None:
        began = monotonic()
        try:
            await take_turn(chat)
            done.append(monotonic() - began)
        except Busy:
            refusals.append(monotonic() - began)
        idle.append(chat)

    async def keep_talking(chat: Chat, until: float) -> None:
        while monotonic() < until:
            await take_turn(chat)
            done.append(0)

    async with start(app, database_url=url) as client:
        idle = deque(await _open(client, range(12_000)))
        with meters.client_on_its_own_core(url):
            began = monotonic()
            await asyncio.gather(*(keep_talking(idle[n], began + 6) for n in range(512)))
            peak, memory = len(done) / (monotonic() - began), await _megabytes(client)
            done.clear()
            began, offered = monotonic(), 0
            async with asyncio.TaskGroup() as turns:
                while (now := monotonic()) < began + seconds:
                    for _ in range(min(len(idle), int((now - began) * 10 * peak) - offered)):
                        turns.create_task(offer(idle.popleft()))
                        offered += 1
                    await asyncio.sleep(0.01)
                loaded = await _megabytes(client)
            served = len(done) / (monotonic() - began)
    return {
        "per_s": {"peak": round(peak), "offered": round(offered / seconds), "served": round(served)},
        "busy": len(refusals),
        "busy_ms": {f"p{p}": _percentile(refusals, p / 100) for p in (50, 99)},
        "served_ms": {f"p{p}": _percentile(done, p / 100) for p in (50, 99)},
        "hosts_mb": {"at_peak": memory, "overloaded": loaded},
    }


if __name__ == "__main__":
    main(__doc__, slow_model, idle_memory, hot_case, overload)
