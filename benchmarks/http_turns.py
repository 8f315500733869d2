"""The durable turn through `turnledger serve`, with authentication on. Takes the arguments of turns.py."""

import argparse
import asyncio
import json
import os
import re
import secrets
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from pathlib import Path

from benchmarks.turns import Take, arguments, measure
from benchmarks.workload import ACCOUNT, app, noise, open_chat
from turnledger import Tokens
from turnledger.testing import run_in_process

ROOT = Path(__file__).parent.parent


async def post(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, head: str, case: str) -> None:
    """Written on bare streams, since a full HTTP client would take more of the two cores than the server."""
    body = json.dumps({"text": noise(120), "origin": ["record", case]})
    writer.write(
        f"{head}Idempotency-Key: {secrets.token_hex(8)}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )
    headers = await reader.readuntil(b"\r\n\r\n")
    answer = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", headers)[0]))
    if not headers.startswith(b"HTTP/1.1 200") or json.loads(answer)["blocks"][1]["type"] != "receipt":
        raise AssertionError(f"The turn did not commit: {answer!r}")


@asynccontextmanager
async def over_http(args: argparse.Namespace, url: str, names: Sequence[str]) -> AsyncIterator[list[Take]]:
    async with run_in_process(app, url) as client:
        chats = await asyncio.gather(*(open_chat(client, name) for name in names))
    secret = secrets.token_hex(32)
    settings = {"DATABASE_URL": url, "JWT_SECRET": secret, "HOSTS": str(args.hosts or "")}
    server = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "turnledger.cli", "serve", "--app", "benchmarks.workload:app", "--port", "0"),
        cwd=ROOT,
        env=os.environ | {f"TURNLEDGER_{name}": value for name, value in settings.items()},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        assert server.stdout is not None
        port = int((await server.stdout.readline()).rpartition(b":")[2])
        async with AsyncExitStack() as stack:

            async def take(
                link: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]], head: str, case: str
            ) -> None:
                if not link:
                    link.append(await asyncio.open_connection("127.0.0.1", port))
                    stack.enter_context(closing(link[0][1]))
                await post(*link[0], head, case)

            heads = [
                f"POST /v1/conversations/{chat.id}/turns HTTP/1.1\r\nHost: 127.0.0.1\r\n"
                f"Authorization: Bearer {Tokens(secret=secret).issue(ACCOUNT, chat.caller.user)}\r\n"
                "Content-Type: application/json\r\n"
                for chat in chats
            ]
            yield [partial(take, [], head, name) for head, name in zip(heads, names, strict=True)]
    finally:
        server.terminate()
        await server.wait()


if __name__ == "__main__":
    print(json.dumps(measure(arguments().parse_args(), over_http) | {"peer": "turnledger over HTTP"}))
