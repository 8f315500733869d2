"""Durable turns through the public client and Ray. The last line printed is the result, as JSON."""

import argparse
import asyncio
import json
import multiprocessing
import statistics
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from time import monotonic
from typing import Any

import uvloop

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks import meters
from benchmarks.workload import app, open_chat, take_turn
from turnledger import start

WARM_UP_TURNS = 5

Sample = tuple[int, float, float]
"""A turn's number in its conversation, its start and its end."""
Take = Callable[[], Awaitable[object]]
Interface = Callable[[argparse.Namespace, str, Sequence[str]], AbstractAsyncContextManager[list[Take]]]


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dsn", help="a server on which to make a scratch database; embedded by default")
    parser.add_argument("--conversations", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--processes", type=int, default=1, help="clients, each with its own Ray and hosts")
    parser.add_argument("--pool", type=int, default=8, help="no effect: a host's connections are fixed")
    parser.add_argument("--turns", type=int, help="this many turns in each conversation, one at a time")
    parser.add_argument("--hosts", type=int, help="hosts for each client; the library's default if not given")
    return parser


@asynccontextmanager
async def python_client(
    args: argparse.Namespace, url: str, names: Sequence[str]
) -> AsyncIterator[list[Take]]:
    async with start(app, database_url=url, hosts=args.hosts) as client:
        chats = await asyncio.gather(*(open_chat(client, name) for name in names))
        yield [partial(take_turn, chat) for chat in chats]


async def converse(take: Take, args: argparse.Namespace) -> list[Sample]:
    samples: list[Sample] = []
    deadline = monotonic() + args.seconds
    while len(samples) < args.turns if args.turns else monotonic() < deadline:
        began = monotonic()
        await take()
        samples.append((len(samples) + 1, began, monotonic()))
    return samples


async def drive(
    interface: Interface, args: argparse.Namespace, url: str, index: int, gate: Any
) -> list[Sample]:
    names = [f"c{n}" for n in range(index, args.conversations, args.processes)]
    async with interface(args, url, [f"warm{index}", *names]) as (warm, *takes):
        for _ in range(WARM_UP_TURNS):
            await warm()
        # Each pair of waits lets the parent read its meters while nothing runs.
        await asyncio.to_thread(lambda: (gate.wait(), gate.wait()))
        if args.turns:
            runs = [await converse(take, args) for take in takes]
        else:
            runs = await asyncio.gather(*(converse(take, args) for take in takes))
        await asyncio.to_thread(lambda: (gate.wait(), gate.wait()))
    return [sample for run in runs for sample in run]


def client_process(
    interface: Interface, args: argparse.Namespace, url: str, index: int, gate: Any
) -> list[Sample]:
    try:
        return uvloop.run(drive(interface, args, url, index, gate))
    except BaseException:
        gate.abort()
        raise


def measure(args: argparse.Namespace, interface: Interface = python_client) -> dict[str, Any]:
    spawn = multiprocessing.get_context("spawn")
    with (
        meters.database(args.dsn) as url,
        spawn.Manager() as shared,
        ProcessPoolExecutor(args.processes, spawn) as pool,
    ):
        gate = shared.Barrier(args.processes + 1)
        clients = [pool.submit(client_process, interface, args, url, n, gate) for n in range(args.processes)]
        try:
            gate.wait()
            size = meters.live_bytes(url) if args.turns else 0
            (wal, xid), cpu = meters.log_position(url), meters.cpu_seconds(url)
            gate.wait()
            gate.wait()
            cpu = {role: seconds - cpu[role] for role, seconds in meters.cpu_seconds(url).items()}
            wal_after, xid_after = meters.log_position(url)
            gate.wait()
        finally:
            samples = [sample for client in clients for sample in client.result()]
        turns = len(samples)
        elapsed = max(end for *_, end in samples) - min(began for _, began, _ in samples)
        ms = sorted(1000 * (end - began) for _, began, end in samples)
        counts = meters.row(
            url,
            """SELECT (SELECT count(*) FROM turnledger.events WHERE topic = 'record.noted'),
                      (SELECT sum(revision - 1) FROM turnledger.cases),
                      (SELECT count(*) FROM turnledger.turns WHERE phase = 'delivered')""",
        )
        machine = cpu.pop("machine")
        result = {
            "peer": "turnledger",
            "settings": {
                name: value for name, value in vars(args).items() if name != "dsn" and value is not None
            },
            "turns": turns,
            "turns_per_s": round(turns / elapsed, 1),
            "p50_ms": round(ms[turns // 2], 2),
            "p99_ms": round(ms[int(turns * 0.99)], 2),
            "pg_write_tx_per_turn": round((xid_after - xid) / turns, 2),
            "pg_wal_bytes_per_turn": round((wal_after - wal) / turns),
            "exactly_once": set(counts) == {turns + WARM_UP_TURNS * args.processes},
            "foreign_cores": round(max(0, machine - sum(cpu.values())) / elapsed, 2),
            "cpu_ms_per_turn": {
                "hosts": round(1000 * cpu["hosts"] / turns, 3),
                "postgres": round(1000 * cpu["postgres"] / turns, 3),
                "clients_and_ray": round(1000 * (cpu["client"] + cpu["other"]) / turns, 3),
            },
        }
        if args.turns:
            result["bytes_per_turn"] = round((meters.live_bytes(url) - size) / turns)
            for mark in (10, 200, 5000):
                if near := [1000 * (end - began) for n, began, end in samples if mark - 5 < n <= mark]:
                    result[f"turn_{mark}_ms"] = round(statistics.median(near), 2)
    return result | {"versions": {name: version(name) for name in ("turnledger", "ray", "eventsourcing")}}


if __name__ == "__main__":
    print(json.dumps(measure(arguments().parse_args())))
