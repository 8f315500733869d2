"""How fast `verify` reads a journal, and in how much memory.

One real conversation runs: a case is created, changed by eight messages and closed through a card. That is
ten events, ten commands and ten turns. Its rows are then copied under new ids, interleaved, until the
journal has the events asked for. `verify` runs in a process of its own, whose peak memory is reported.
"""

import argparse
import asyncio
import multiprocessing
import re
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from uuid import uuid4

import psycopg
from pydantic import BaseModel

from benchmarks import meters
from turnledger import App, Audit, Event, Risk, Workflow
from turnledger.domain.values import CaseKey, stream_id
from turnledger.testing.in_process import run_in_process

EVENTS_A_CASE = 10
INTERLEAVED = 1_000
ACCOUNT, CASE, USER = "bench", "case-template", "user-template"
TABLES = [f"turnledger.{name}" for name in ("conversations", "turns", "commands", "cases", "cards")]
VARIABLE = re.compile(rf"([0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}|{CASE}|{USER})")


class Ticket(BaseModel):
    title: str = "The parcel came a week late, and its box was torn"
    note: str = ""
    open: bool = True


class Noted(Event, name="noted"):
    text: str


class Closed(Event, name="closed"):
    pass


tickets = Workflow("ticket", Ticket)


@tickets.operation(risk=Risk.REVERSIBLE_LOW_RISK, says=["note {text}"])
def note(ticket: Ticket, text: str) -> Noted:
    ticket.note = text
    return Noted(text=text)


@tickets.operation(says=["close it"])
def close(ticket: Ticket) -> Closed:
    ticket.open = False
    return Closed()


app = App(tickets)


async def converse(url: str) -> None:
    async with run_in_process(app, url) as client:
        await client.create_case(tickets, CASE, Ticket(), account=ACCOUNT, owner=USER)
        chat = await client.conversation(account=ACCOUNT, user=USER, key="web")
        for number in range(EVENTS_A_CASE - 2):
            await chat.send(f"note the customer called for time number {number}")
        card = (await chat.send("close it")).card
        assert card is not None
        await chat.click(card, "confirm")


class NewIds(dict[str, str]):
    def __init__(self, number: int) -> None:
        old, new = (stream_id(ACCOUNT, CaseKey("ticket", case)) for case in (CASE, f"case-{number}"))
        super().__init__({CASE: f"case-{number}", USER: f"user-{number}", old: new})

    def __missing__(self, key: str) -> str:
        return self.setdefault(key, str(uuid4()))


def copies(text: str, cases: list[NewIds]) -> Iterator[str]:
    pieces = VARIABLE.split(text)
    old = pieces[1::2]
    for ids in cases:
        pieces[1::2] = [ids[one] for one in old]
        yield "".join(pieces)


def multiply(url: str, events: int) -> None:
    with psycopg.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        templates = {}
        for table in [*TABLES, "public.ticket_snapshots"]:
            with cursor.copy(f"COPY {table} TO STDOUT".encode()) as source:
                templates[table] = [bytes(line).decode() for line in source]
        columns = "originator_id, originator_version, topic, state"
        journal = cursor.execute(f"SELECT {columns} FROM turnledger.events ORDER BY 2".encode()).fetchall()
        for first in range(1, events // EVENTS_A_CASE, INTERLEAVED):
            cases = [NewIds(n) for n in range(first, min(first + INTERLEAVED, events // EVENTS_A_CASE))]
            for table, lines in templates.items():
                with cursor.copy(f"COPY {table} FROM STDIN".encode()) as target:
                    for line in lines:
                        target.write("".join(copies(line, cases)))
            with cursor.copy(f"COPY turnledger.events ({columns}) FROM STDIN".encode()) as target:
                for stream, version, topic, state in journal:
                    for ids, text in zip(cases, copies(state.decode(), cases), strict=True):
                        target.write_row((ids[stream], version, topic, text.encode()))
        cursor.execute("VACUUM ANALYZE")


def measure(url: str, work: str) -> dict[str, Any]:
    audit, started, cpu = Audit(url), time.perf_counter(), time.process_time()
    if work == "seal":
        events = asyncio.run(audit.seal()).events
    else:
        report = asyncio.run(audit.verify())
        if not report.clean:
            raise SystemExit(f"The journal is not valid: {report.findings[0]}")
        events = report.events
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    # getrusage would count the parent's memory too, since its peak survives exec.
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    return {"events": events, "seconds": seconds, "cpu": cpu, "megabytes": int(peak) * 1024 / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--dsn", help="a PostgreSQL server to make a database on; by default an embedded one")
    given = parser.parse_args()
    with meters.database(given.dsn) as url:
        started = time.perf_counter()
        asyncio.run(converse(url))
        multiply(url, given.events)
        print(f"Built the journal in {time.perf_counter() - started:.0f} s, on {meters.hardware()}.")
        for work in ("verify", "seal"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                got = process.submit(measure, url, work).result()
            print(
                f"{work}: {got['events']:,} events in {got['seconds']:.1f} s, "
                f"{got['events'] / got['seconds']:,.0f} a second; its process used {got['cpu']:.1f} s of CPU "
                f"and {got['megabytes']:.0f} MB at its peak"
            )


if __name__ == "__main__":
    main()
