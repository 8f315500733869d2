"""What the demo does. Every line that it prints is a reply, or is read from the database."""

import asyncio
from contextlib import redirect_stdout
from decimal import Decimal
from io import StringIO
from pathlib import Path
from uuid import uuid4

from rich.table import Table

from turnledger.actors.chat import Chat
from turnledger.actors.client import Client
from turnledger.actors.settings import Settings
from turnledger.cli.demo_shop import Order, app, orders
from turnledger.cli.replies import show
from turnledger.cli.terminal import output, plain
from turnledger.domain.blocks import Reply
from turnledger.domain.values import CaseKey
from turnledger.journal.reader import Reader
from turnledger.journal.session import connect
from turnledger.runtime import database, start, stop
from turnledger.testing.faults import Faults

ORDER = CaseKey("order", "381")
USER = "customer"


async def tell(settings: Settings, scratch: Path) -> None:
    faults = Faults(scratch)
    story = _Story(f"demo-{uuid4().hex[:6]}")
    story.say("Starting PostgreSQL and Ray…", "dim")
    # Its own name, so that on a real cluster the demo never replaces a running application's hosts.
    given = settings.model_dump(exclude_unset=True) | {"hosts": 1, "lease_seconds": 2, "name": story.account}
    async with database(settings) as url:
        try:
            async with start(app.but(faults=faults), **given) as client:
                await story.play(client, faults)
        finally:
            if settings.ray_address:
                await stop(settings.ray_address, name=story.account)
        await asyncio.to_thread(story.audit, url)


class _Story:
    def __init__(self, account: str) -> None:
        self.account = account
        self._console = output()
        self._scenes = 0
        self._replies: list[Reply] = []

    def say(self, text: str, style: str = "") -> None:
        self._console.print(plain(text, style))

    def scene(self, title: str) -> None:
        self._scenes += 1
        self._console.print()
        self._console.rule(plain(f"{self._scenes}. {title}", "bold"), align="left")

    def shown(self, said: str, reply: Reply) -> Reply:
        self.say(f"> {said}", "bold")
        self._replies.append(reply)
        show(self._console, reply.but(blocks=tuple(block for block in reply.blocks if block.type != "ask")))
        return reply

    async def send(self, chat: Chat, text: str) -> Reply:
        return self.shown(text, await chat.send(text))

    async def balance(self, client: Client) -> None:
        order = await client.load_case(orders, ORDER.id, account=self.account)
        self.say(f"The order's row: balance €{order.state.balance}, revision {order.revision}.", "blue")

    async def play(self, client: Client, faults: Faults) -> None:
        order = Order(email="old@example.com", balance=Decimal(129))
        await client.create_case(orders, ORDER.id, order, account=self.account, owner=USER)
        chat = await client.conversation(account=self.account, user=USER, key="web")
        phone = await client.conversation(account=self.account, user=USER, key="phone")

        self.scene("A low-risk change runs at once, and its receipt cites the event")
        await self.send(chat, "send updates to new@example.com")

        self.scene("A refund needs a click, and a double click has one effect")
        card = (await self.send(chat, "refund 20")).card
        for reply in await asyncio.gather(chat.click(card, "confirm"), chat.click(card, "confirm")):
            self.shown("[Confirm]", reply)
        await self.balance(client)

        self.scene("The order changes under a card, so that card is refused")
        card = (await self.send(chat, "refund 30")).card
        self.say("Meanwhile, in another conversation:", "dim")
        elsewhere = await phone.send("send updates to phone@example.com")
        self.say(elsewhere.receipts[0].text, "dim")
        card = self.shown("[Confirm]", await chat.click(card, "confirm")).card
        await self.balance(client)

        self.scene("The host is killed after the commit, before it can reply")
        trap = faults.arm("after_commit_before_event_readback", "kill")
        with redirect_stdout(StringIO()):  # Ray prints a long paragraph about the death.
            reply = await chat.click(card, "confirm")
        self.say(
            f"kill -9 ended process {trap.pid}." if trap.pid else "The host is on another machine.", "red"
        )
        self.shown("[Confirm]", reply)
        await self.balance(client)

        self.scene("A reload shows the same conversation")
        reloaded = await client.conversation(account=self.account, user=USER, key="web")
        turns = await reloaded.turns()
        same = sum(turn.reply == reply for turn, reply in zip(turns, self._replies, strict=True))
        self.say(f"{len(turns)} turns came back from PostgreSQL, {same} of them exactly as first returned.")

    def audit(self, url: str) -> None:
        self.scene("The audit trail")
        table = Table("Revision", "Event", "Payload", "On whose authority", box=None)
        with connect(url) as connection:
            reader = Reader(connection)
            for event in reader.case_events(self.account, ORDER):
                [(command, _)] = reader.commands(self.account, [event.command])
                payload = ", ".join(f"{name}={value}" for name, value in (event.payload or {}).items())
                origin = command.origin
                authority = f"click by {origin.by}" if origin.card else origin.kind
                table.add_row(*map(plain, (event.revision, event.name, payload, authority)))
        self._console.print(table)
