"""A proxy in front of PostgreSQL, which loses what passes through it in chosen ways."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any, Literal

from psycopg.conninfo import conninfo_to_dict, make_conninfo


async def open_server(server: dict[str, Any]) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    host, port = server["host"], int(server.get("port", 5432))
    if host.startswith("/"):
        return await asyncio.open_unix_connection(f"{host}/.s.PGSQL.{port}")
    return await asyncio.open_connection(host, port)


@dataclass
class Ambush:
    """Waits for the next transaction that appends events.

    "drop_answer" lets its COMMIT through and hangs up in place of the answer. "hold" keeps the COMMIT
    back, with the journal's lock taken, until `verdict` says whether to deliver it or to hang up.
    """

    kind: Literal["drop_answer", "hold"]
    sprung: asyncio.Event = field(default_factory=asyncio.Event)
    verdict: asyncio.Future[bool] = field(default_factory=asyncio.Future)


class Proxy:
    def __init__(self, url: str, folder: str) -> None:
        self.url = make_conninfo(url, host=folder, port=5432)
        self.socket = f"{folder}/.s.PGSQL.5432"
        self.upstream = conninfo_to_dict(url)
        self.flowing = asyncio.Event()
        """While it is clear, nothing passes and nothing is refused."""
        self.flowing.set()
        self.ambushes: list[Ambush] = []
        self.links: set[asyncio.Task[None]] = set()

    def ambush(self, kind: Literal["drop_answer", "hold"]) -> Ambush:
        self.ambushes.append(ambush := Ambush(kind))
        return ambush

    def cut(self) -> None:
        for link in self.links:
            link.cancel()

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = asyncio.create_task(_Link(self).run(reader, writer))
        self.links.add(link)
        link.add_done_callback(self.links.discard)
        link.add_done_callback(lambda _: writer.close())


class _Link:
    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._dropping: Ambush | None = None

    async def run(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            server, to_server = await open_server(self._proxy.upstream)
            pumps = [
                asyncio.create_task(self._requests(client, to_server)),
                asyncio.create_task(self._answers(server, to_client)),
            ]
            try:
                await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for pump in pumps:
                    pump.cancel()
                to_server.close()
                await asyncio.gather(*pumps, return_exceptions=True)

    async def _requests(self, client: asyncio.StreamReader, to_server: asyncio.StreamWriter) -> None:
        """Reads the wire protocol just far enough to know when the append is executed."""
        to_server.write(await _sized(client))
        appends: dict[bytes, bool] = {}
        appending = False
        while True:
            kind, message = await client.readexactly(1), await _sized(client)
            await self._proxy.flowing.wait()
            to_server.write(kind + message)
            first, second, *_ = *message[4:].split(b"\0", 2), b""
            if kind == b"P":
                appends[first] = b"INSERT INTO" in second and b'"events"' in second
            elif kind == b"B":
                appending = appends.get(second, False)
            elif kind == b"E" and appending and self._proxy.ambushes:
                ambush = self._proxy.ambushes.pop(0)
                if ambush.kind == "drop_answer":
                    self._dropping = ambush
                    continue
                ambush.sprung.set()
                if not await asyncio.shield(ambush.verdict):
                    return

    async def _answers(self, server: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        while data := await server.read(1 << 16):
            await self._proxy.flowing.wait()
            if self._dropping and b"COMMIT\0" in data:
                self._dropping.sprung.set()
                return
            if not to_client.is_closing():
                to_client.write(data)


async def _sized(reader: asyncio.StreamReader) -> bytes:
    size = await reader.readexactly(4)
    return size + await reader.readexactly(int.from_bytes(size) - 4)


@asynccontextmanager
async def proxied(url: str) -> AsyncIterator[Proxy]:
    """It listens in a private folder, as the server does, and opens no port."""
    with TemporaryDirectory() as folder:
        proxy = Proxy(url, folder)
        server = await asyncio.start_unix_server(proxy.accept, proxy.socket)
        try:
            yield proxy
        finally:
            server.close()
            proxy.cut()
            await asyncio.gather(*proxy.links, return_exceptions=True)
