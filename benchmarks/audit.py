"""Times every audit and erasure command on a small and a large journal. One line of JSON for each.

One real conversation runs: a case is created, changed by eight messages and closed through a card. That is
ten events, ten commands and ten turns. Its rows are then copied under new ids, interleaved, until the
journal has the events asked for. A last conversation makes a long case, with a twentieth as many events
and 1,000 at most. The commands run in a process of their own, whose peak memory is reported.
"""

import argparse
import asyncio
import json
import multiprocessing
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any
from uuid import uuid4

import psycopg
from pydantic import BaseModel

from benchmarks import meters
from turnledger import App, Audit, Event, Risk, Workflow, erase, redact
from turnledger.domain.values import CaseKey, derive_id, stream_id
from turnledger.journal.names import terms_of
from turnledger.testing.in_process import run_in_process

EVENTS_A_CASE = 10
INTERLEAVED = 1_000
ACCOUNT, CASE, USER = "bench", "case-template", "user-template"
TERMS, LONG = "terms-template", "long"
COMMANDS = (
    *("verify", "seal", "export_jsonl", "export_csv", "rerun", "feed_page"),
    *("replay_case", "replay_state", "replay_conversation", "rerun_case", "explain_receipt", "explain_case"),
    *("redact", "erase_case", "erase_conversation", "erase_user"),
)
TABLES = [f"turnledger.{name}" for name in ("conversations", "turns", "commands", "cases", "cards")]
VARIABLE = re.compile(rf"([0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}|{CASE}|{USER}|{TERMS})")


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


async def converse(url: str, case: str, user: str, events: int) -> tuple[str, str]:
    """The conversation's id, and that of its last event."""
    async with run_in_process(app, url) as client:
        await client.create_case(tickets, case, Ticket(), account=ACCOUNT, owner=user)
        chat = await client.conversation(account=ACCOUNT, user=user, key="web")
        for number in range(events - 2):
            await chat.send(f"note the customer called for time number {number}")
        reply = await chat.click((await chat.send("close it")).card, "confirm")
    return chat.id, reply.receipts[0].event_ids[0]


def terms(case: str, user: str) -> str:
    return ",".join(terms_of(ACCOUNT, user, CaseKey("ticket", case), None))


Derived = dict[str, tuple[str, str, int]]
"""The ids that a turn mints from its own, and a rerun mints again."""


class NewIds(dict[str, str]):
    def __init__(self, number: int, derived: Derived) -> None:
        self._derived = derived
        case, user = f"case-{number}", f"user-{number}"
        old, new = (stream_id(ACCOUNT, CaseKey("ticket", one)) for one in (CASE, case))
        super().__init__({CASE: case, USER: user, TERMS: terms(case, user), old: new})

    def __missing__(self, key: str) -> str:
        if key not in self._derived:
            return self.setdefault(key, str(uuid4()))
        kind, turn, number = self._derived[key]
        return self.setdefault(key, derive_id(kind, self[turn], number))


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
                templates[table] = [bytes(line).decode().replace(terms(CASE, USER), TERMS) for line in source]
        columns = "originator_id, originator_version, topic, state"
        journal = cursor.execute(f"SELECT {columns} FROM turnledger.events ORDER BY 2".encode()).fetchall()
        turns = [turn for (turn,) in cursor.execute("SELECT id::text FROM turnledger.turns")]
        derived = {derive_id(*parts): parts for parts in product(("command", "card"), turns, range(3))}
        for first in range(1, events // EVENTS_A_CASE, INTERLEAVED):
            cases = [
                NewIds(n, derived) for n in range(first, min(first + INTERLEAVED, events // EVENTS_A_CASE))
            ]
            for table, lines in templates.items():
                with cursor.copy(f"COPY {table} FROM STDIN".encode()) as target:
                    for line in lines:
                        target.write("".join(copies(line, cases)))
            with cursor.copy(f"COPY turnledger.events ({columns}) FROM STDIN".encode()) as target:
                for stream, version, topic, state in journal:
                    for ids, text in zip(cases, copies(state.decode(), cases), strict=True):
                        target.write_row((ids[stream], version, topic, text.encode()))


def commands(url: str, conversation: str, event: str) -> dict[str, Callable[[], Awaitable[object]]]:
    """Those that take a subject are given the long case, but for `erase_case`."""
    audit = Audit(url, app)
    who: dict[str, Any] = {"account": ACCOUNT, "authority": "benchmark", "app": app}

    async def verify() -> None:
        if findings := (await audit.verify()).findings:
            raise SystemExit(f"The journal is not valid: {findings[0]}")

    async def rerun(case: tuple[str, str] | None = None) -> None:
        report = await audit.rerun(case=case)
        if report.differences or report.not_rerun or not report.turns:
            raise SystemExit(f"The rerun is not clean: {report.differences[:1] or report.not_rerun}")

    async def read(records: AsyncIterator[object]) -> None:
        async for _ in records:
            pass

    return {
        "verify": verify,
        "seal": audit.seal,
        "export_jsonl": lambda: read(audit.export("jsonl")),
        "export_csv": lambda: read(audit.export("csv")),
        "rerun": rerun,
        "feed_page": audit.events,
        "replay_case": lambda: read(audit.timeline("ticket", LONG)),
        "replay_state": lambda: audit.state("ticket", LONG),
        "replay_conversation": lambda: read(audit.conversation(conversation)),
        "rerun_case": lambda: rerun(("ticket", LONG)),
        "explain_receipt": lambda: audit.explain(f"r{event}"),
        "explain_case": lambda: read(audit.explain_case("ticket", LONG)),
        "redact": lambda: redact(url, event, **who),
        "erase_case": lambda: erase(url, case=("ticket", CASE), **who),
        "erase_conversation": lambda: erase(url, conversation=conversation, **who),
        "erase_user": lambda: erase(url, user=LONG, **who),
    }


def measure(url: str, only: list[str], conversation: str, event: str) -> dict[str, Any]:
    async def time_each() -> dict[str, float]:
        seconds = {}
        for name, command in commands(url, conversation, event).items():
            if name in only:
                started = time.perf_counter()
                await command()
                seconds[name] = round(time.perf_counter() - started, 3)
        return seconds

    seconds = asyncio.run(time_each())
    # getrusage would count the parent's memory too, since its peak survives exec.
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    return {
        "seconds": seconds,
        "cpu_s": round(time.process_time(), 1),
        "peak_mb": round(int(peak) * 1024 / 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=COMMANDS, metavar="COMMAND")
    parser.add_argument("--dsn", help="a PostgreSQL server to make a database on; by default an embedded one")
    given = parser.parse_args()
    if min(given.events) < 200:
        parser.error("give at least 200 events")
    for events in given.events:
        long = min(events // 20, 1_000)
        with meters.database(given.dsn) as url:
            asyncio.run(converse(url, CASE, USER, EVENTS_A_CASE))
            multiply(url, events - long)
            ids = asyncio.run(converse(url, LONG, LONG, long))
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")
            [total] = meters.row(url, "SELECT count(*) FROM turnledger.events")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                got = process.submit(measure, url, given.only, *ids).result()
        print(json.dumps({"events": total, "long_case": long} | got), flush=True)


if __name__ == "__main__":
    main()
