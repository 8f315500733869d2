"""A gateway on a loopback port, and callers with tokens."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from uuid import uuid4

import httpx

from tests.api.gateway import desk
from turnledger.gateway.server import bind, serving, url_of
from turnledger.gateway.tokens import Tokens
from turnledger.recovery.dispatcher import OutboxDispatcher

ROOT = Path(__file__).parents[3]
SECRET = "a secret that only these tests know" * 2
TOKENS = Tokens(secret=SECRET)
STREAM = {"Accept": "text/event-stream"}


@asynccontextmanager
async def served(app, closing=None, prefix=""):
    with bind("127.0.0.1", 0) as listener:
        async with (
            serving(app, listener, closing or asyncio.Event()),
            httpx.AsyncClient(base_url=url_of(listener) + prefix, verify=False, timeout=60) as http,
        ):
            yield http


def bearer(account, user, *roles, seconds=600):
    return {"Authorization": f"Bearer {TOKENS.issue(account, user, roles=roles, seconds=seconds)}"}


def problem(response):
    assert response.headers["content-type"] == "application/problem+json", response.text
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]


def blocks(reply, kind):
    return [block for block in reply["blocks"] if block["type"] == kind]


def receipts(reply):
    return [block["text"] for block in blocks(reply, "receipt")]


async def events(response):
    fields = {}
    async for line in response.aiter_lines():
        if line:
            fields.update([line.split(": ", 1)])
            continue
        if "event" in fields:
            yield fields | {"data": json.loads(fields["data"])}
        fields = {}


async def until(condition):
    async with asyncio.timeout(60):
        while not (found := await condition()):
            await asyncio.sleep(0.02)
    return found


class Customer:
    """Ada, with order 381 and a conversation, in an account of her own."""

    @classmethod
    async def of(cls, client, http, account=None):
        self = cls()
        self.client, self.http, self.account = client, http, account or uuid4().hex
        self.headers = bearer(self.account, "ada")
        self.operator = bearer(self.account, "olga", "operator")
        await desk.seed(client, self.account, "ada")
        self.id = (await client.conversation(account=self.account, user="ada", key="web")).id
        self.turns, self.feed = (f"/v1/conversations/{self.id}/{end}" for end in ("turns", "feed"))
        return self

    def post(self, body, key=None):
        return self.http.post(
            self.turns, json=body, headers=self.headers | ({"Idempotency-Key": key} if key else {})
        )

    async def say(self, text):
        return (await self.post({"text": text})).raise_for_status().json()

    async def confirm(self, reply, **more):
        click = {"card": blocks(reply, "card")[0]["id"], "option": "confirm", **more}
        return (await self.post({"click": click})).raise_for_status().json()

    async def page(self, **query):
        return (await self.http.get(self.turns, params=query, headers=self.headers)).raise_for_status().json()

    async def order(self):
        return (await self.client.load_case(desk.orders, "381", account=self.account)).state

    async def refund(self, amount):
        """Returns the id of its send, after one pass of the outbox."""
        await self.confirm(await self.say(f"refund {amount}"))
        await OutboxDispatcher(self.client, desk.senders, poll_seconds=0.01).run_once()
        return (await self.client.sends(account=self.account))[-1].id


@contextmanager
def serve_command(app, environment):
    """`turnledger serve` on a free port. Yields the process, with its `url`."""
    command = [sys.executable, "-m", "turnledger.cli", "serve", "--app", app, "--port", "0", "--hosts", "1"]
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            first = process.stdout.readline()
            assert first.startswith("Serving"), first
            process.url = first.split()[-1]
            yield process
        finally:
            process.terminate()
