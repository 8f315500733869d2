"""A mock payment service with a ledger of its own, and the dispatcher processes that call it."""

import asyncio
import json
import os
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import Any

import httpx
import uvloop

from benchmarks.chaos_app import app
from turnledger import Completed, HttpSender, Message, OutboxDispatcher, Permanent, SetupError, Unavailable
from turnledger.testing.faults import Faults
from turnledger.testing.in_process import run_in_process

LEASE_SECONDS = 1


class PaymentService:
    """Its "cards" provider pays once for each key. Its "bank" pays as often as it is asked."""

    def __init__(self, random: Random, call_back: Callable[[str, str, str], None]) -> None:
        self.ledger: list[str] = []
        """The tag of each payment made."""
        self._random = random
        self._call_back = call_back
        self._tags: dict[str, str | None] = {}
        """By key. None is a refusal, which stands for ever."""

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().lower().split("\r\n")
            headers = dict(line.split(": ", 1) for line in lines)
            path, key = first.split()[1].strip("/"), headers["idempotency-key"]
            body = await reader.readexactly(int(headers["content-length"]))
            answer = (
                self._look_up(key) if path == "look-up" else self._pay(path, key, json.loads(body)["tag"])
            )
            await asyncio.sleep(self._random.uniform(0, 0.2))
            if answer:
                writer.write(f"HTTP/1.1 {answer[0]} -\r\nConnection: close\r\n\r\n".encode())
                writer.write(json.dumps(answer[1]).encode())
        writer.close()

    def _pay(self, provider: str, key: str, tag: str) -> tuple[int, Any] | None:
        """None is to hang up without a word."""
        if key in self._tags and (provider == "cards" or self._tags[key] is None):
            return self._look_up(key)
        mood = self._random.choices(["pay", "later", "mute", "deaf", "busy", "refuse"], [12, 3, 2, 1, 1, 1])[
            0
        ]
        if mood in ("deaf", "busy"):
            return (429, {}) if mood == "busy" else None
        if mood == "refuse":
            return self._look_up(key)
        self._tags[key] = tag
        self.ledger.append(tag)
        if mood == "later":
            self._call_back(provider, key, tag)
            return 202, {}
        return (200, {"tag": tag}) if mood == "pay" else None

    def _look_up(self, key: str) -> tuple[int, Any]:
        """A key that it has not seen is void from now on, so a request still on its way cannot be paid."""
        tag = self._tags.setdefault(key, None)
        return (200, {"tag": tag}) if tag else (402, {})


class PaymentSender(HttpSender):
    def __init__(self, service: str, provider: str) -> None:
        super().__init__(f"{service}/{provider}", deduplicates=provider == "cards", seconds=5)
        self._look_up_url = f"{service}/look-up"

    async def look_up(self, message: Message) -> Completed | Permanent:
        async with httpx.AsyncClient(trust_env=False) as http:
            found = await http.post(self._look_up_url, headers={"Idempotency-Key": message.key})
        return Permanent() if found.status_code == 402 else Completed(found.raise_for_status().json())


def dispatch(database_url: str, service: str, traps: str) -> None:
    """It brings a host of its own, so every actor also has a second live copy."""
    parent = os.getppid()

    async def run() -> None:
        faulty = app.but(faults=Faults(traps))
        async with run_in_process(faulty, database_url, lease_seconds=LEASE_SECONDS) as client:
            senders = {provider: PaymentSender(service, provider) for provider in ("bank", "cards")}
            dispatcher = OutboxDispatcher(
                client, senders, send_seconds=5, lease_seconds=2 * LEASE_SECONDS, backoff=(0.2, 0.4, 0.8, 1.6)
            )
            running = asyncio.create_task(dispatcher.run())
            while os.getppid() == parent and not running.done():
                await asyncio.sleep(0.5)
            running.cancel()

    # It may start while the database is down. Another is then started in its place.
    with suppress(Unavailable, SetupError):
        uvloop.run(run())
