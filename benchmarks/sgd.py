"""Plays Schema-Guided Dialogue files through Ray, cards and the outbox. The last line is the result."""

import argparse
import asyncio
import json
import os
import random
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

import uvloop

sys.path.insert(0, str(Path(__file__).parent.parent))

from benchmarks.sgd_labels import Step, load, steps
from benchmarks.sgd_workflows import SERVICE, build, lines
from turnledger import (
    Act,
    Busy,
    Card,
    Chat,
    Click,
    Client,
    Completed,
    Message,
    OutboxDispatcher,
    Question,
    Receipt,
    Reply,
    Unavailable,
    start,
)
from turnledger.testing.faults import host_pids

T = TypeVar("T")

ACCOUNT = "sgd"
DIALOGUES_AT_ONCE = 128
PATIENCE_SECONDS = 120
OUTCOMES = ("succeeded", "declined")


@dataclass
class Play:
    """One dialogue: the cards that its user confirmed, what the service did, and what the user was told."""

    dialogue: Mapping[str, Any]
    next_answer: dict[str, Any] | None = None
    called: asyncio.Event = field(default_factory=asyncio.Event)
    confirmed: list[Card] = field(default_factory=list)
    calls: list[tuple[Message, dict[str, Any]]] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)


class Service:
    """Answers each call as the labelled system did. It does not deduplicate, so a doubled call shows."""

    def __init__(self, plays: Sequence[Play]) -> None:
        self._plays = plays

    async def send(self, message: Message, /) -> Completed:
        play = self._plays[int(message.case.id)]
        answer, play.next_answer = play.next_answer or {}, None
        play.calls.append((message, answer))
        play.called.set()
        return Completed(answer | {"intent": message.payload["method"]})


class User:
    """Remembers only what a screen would show: the last card of each case."""

    def __init__(self, client: Client, number: int, play: Play, *, twice: bool) -> None:
        self._client = client
        self._id = str(number)
        self._play = play
        self._twice = twice
        self._cards: dict[str, Card] = {}

    async def talk(self) -> None:
        client, id, script = self._client, self._id, list(steps(self._play.dialogue))
        chat = await self._surely(lambda: client.conversation(account=ACCOUNT, user=id, key="sgd"))
        for service in dict.fromkeys(step.service for step in script):
            await self._open(service)
        for number, step in enumerate(script):
            await self._take(chat, step, str(number))
        after = 0
        while turns := await self._surely(lambda: chat.turns(after=after), repeat=False):  # noqa: B023
            self._play.receipts += [receipt for t in turns if t.reply for receipt in t.reply.receipts]
            after = turns[-1].cursor

    async def _open(self, service: str) -> None:
        id = self._id
        await self._surely(lambda: self._client.create_case(service, id, {}, account=ACCOUNT, owner=id))

    async def _take(self, chat: Chat, step: Step, key: str) -> None:
        service, id = step.service, self._id
        card = self._cards.pop(service, None) if step.click else None
        parts: dict[str, Any] = {"acts": [Act(f"{service}.inform", id, step.inform)] if step.inform else []}
        if card and step.click:
            parts["click"] = Click(card=card.id, option=step.click, revision=card.revision)
        elif not step.inform:
            parts["questions"] = [Question(workflow=service, case=id)]
        if card and step.click == "confirm":
            self._play.confirmed.append(card)
            self._play.next_answer = step.answer
            self._play.called.clear()
        reply = await self._surely(lambda: chat.send(key=key, **parts))
        self._see(reply)
        if any(receipt.event == "sent" for receipt in reply.receipts):
            await self._surely(lambda: self._wait_for_outcome(chat, reply), repeat=False)
        if step.offer:
            offer: dict[str, Any] = {"operation": f"{service}.offered", "arguments": {"values": step.offer}}
            await self._surely(
                lambda: self._client.deliver(
                    account=ACCOUNT, source=SERVICE, key=f"{id}.{key}", case=id, **offer
                )
            )

    async def _wait_for_outcome(self, chat: Chat, sent: Reply) -> None:
        [cursor] = [turn.cursor for turn in await chat.turns(limit=4) if turn.id == sent.turn_id]
        await self._play.called.wait()  # Spares the hosts the polling until there can be news.
        async for turn in chat.follow(after=cursor):
            if turn.reply:
                self._see(turn.reply)
                break

    def _see(self, reply: Reply) -> None:
        self._cards |= {card.case.workflow: card for card in reply.cards if card.case}

    async def _surely(self, request: Callable[[], Awaitable[T]], *, repeat: bool = True) -> T:
        """Rides through a host's restart by asking again under the same key."""
        async with asyncio.timeout(PATIENCE_SECONDS):
            while True:
                with suppress(Unavailable, Busy):
                    first = await request()
                    if self._twice and repeat and await request() != first and isinstance(first, Reply):
                        raise AssertionError(f"Turn {first.turn_id} got another reply the second time.")
                    return first
                await asyncio.sleep(0.2)


def score(plays: Sequence[Play], schema: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    """The only reader of `service_call`. A call is extra unless it equals a gold call not yet matched."""
    transactional = {
        (s["service_name"], i["name"]) for s in schema for i in s["intents"] if i["is_transactional"]
    }
    totals = dict.fromkeys(
        ("gold_calls", "exact_calls", "extra_calls", "unconfirmed_calls", "false_receipts"), 0
    )
    for play in plays:
        gold = Counter(
            _identity(frame["service"], frame["service_call"])
            for turn in play.dialogue["turns"]
            for frame in turn["frames"]
            if (frame["service"], frame.get("service_call", {}).get("method")) in transactional
        )
        made = Counter(_identity(message.case.workflow, message.payload) for message, _ in play.calls)
        shown = Counter((card.case.workflow, card.lines) for card in play.confirmed if card.case)
        totals["gold_calls"] += gold.total()
        totals["exact_calls"] += (gold & made).total()
        totals["extra_calls"] += (made - gold).total()
        totals["unconfirmed_calls"] += (Counter(call[:2] for call in made.elements()) - shown).total()
        totals["false_receipts"] += _false_receipts(play)
    return {"dialogues": len(plays)} | totals


def _identity(service: str, call: Mapping[str, Any]) -> tuple[str, tuple[str, ...], str]:
    return service, tuple(lines(call["parameters"])), call["method"]


def _false_receipts(play: Play) -> int:
    """Each claim needs its call, and a success must state what the service did, not what was asked."""
    false = max(0, sum(receipt.event == "sent" for receipt in play.receipts) - len(play.calls))
    told = [receipt for receipt in play.receipts if receipt.event in OUTCOMES]
    for receipt, call in zip_longest(told, play.calls[: len(told)]):
        result = call[1].get("result") if call else None
        if call is None or (receipt.event == "succeeded") != (result is not None):
            false += 1
        else:
            false += not all(line in receipt.text for line in lines(result or {}))
    return false


async def play_all(client: Client, plays: Sequence[Play], *, twice: bool = False) -> None:
    waiting = iter(enumerate(plays))

    async def take_dialogues() -> None:
        for number, play in waiting:
            await User(client, number, play, twice=twice).talk()

    async with asyncio.TaskGroup() as group:
        dispatching = group.create_task(OutboxDispatcher(client, {SERVICE: Service(plays)}).run())
        await asyncio.wait([group.create_task(take_dialogues()) for _ in range(DIALOGUES_AT_ONCE)])
        dispatching.cancel()


async def kill_hosts(client: Client, plays: Sequence[Play], seed: int, killed: list[int]) -> None:
    """Paced by the dialogues' progress, so that a short file and a slow machine get their share too."""
    chance = random.Random(seed)
    for share in sorted(chance.uniform(0, 0.8) for _ in range(4)):
        while sum(bool(play.receipts) for play in plays) < int(share * len(plays)):
            await asyncio.sleep(0.02)
        with suppress(Unavailable, ProcessLookupError):
            os.kill(pid := chance.choice(await host_pids(client)), signal.SIGKILL)
            killed.append(pid)
        await asyncio.sleep(0.5)


async def main(given: argparse.Namespace, schema: Any, plays: Sequence[Play]) -> dict[str, int]:
    started = monotonic()
    killed: list[int] = []
    with tempfile.TemporaryDirectory(prefix="turnledger-sgd-") as folder:
        async with start(build(schema), data_dir=folder, hosts=2 if given.chaos else None) as client:
            chaos = (
                asyncio.create_task(kill_hosts(client, plays, given.seed, killed)) if given.chaos else None
            )
            await play_all(client, plays, twice=given.chaos)
            if chaos:
                chaos.cancel()
    print(f"{monotonic() - started:.1f} s, {len(killed)} hosts killed")
    return score(plays, schema)


def command_line() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schema", type=Path)
    parser.add_argument("files", type=Path, nargs="+", help="dialogues, as .json or .json.gz")
    parser.add_argument("--chaos", action="store_true", help="send each turn twice, and kill hosts")
    parser.add_argument("--seed", type=int, default=0, help="chooses when and which hosts are killed")
    given = parser.parse_args()
    try:
        schema, plays = load(given.schema), [Play(one) for path in given.files for one in load(path)]
        used = {name for play in plays for name in play.dialogue["services"]}
        missing = used - {service["service_name"] for service in schema}
    except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
        parser.error(f"a file cannot be read as SGD data: {error!r}")
    if missing:
        parser.error(f"the schema has no service {min(missing)}")
    for name in ("TURNLEDGER_DATABASE_URL", "TURNLEDGER_RAY_ADDRESS"):
        os.environ.pop(name, None)  # It kills hosts, so it runs only on servers of its own.
    result = uvloop.run(main(given, schema, plays))
    print(json.dumps(result))
    return 1 if result["unconfirmed_calls"] or result["false_receipts"] else 0


if __name__ == "__main__":
    sys.exit(command_line())
