"""Which host has which actor. A wrong answer costs time and never correctness: PostgreSQL decides."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any
from zlib import crc32

from turnledger.actors.channel import Channel, Exchange, HostLost, Listener


class Router:
    """Sends a request to the host of (account, id), and sends it again if that host is lost."""

    def __init__(self, hosts: int, reach: Callable[[int], Exchange], *, resend_seconds: float) -> None:
        self.channels = [Channel(reach(index)) for index in range(hosts)]
        self._resend_seconds = resend_seconds
        self._closed = False

    def host_of(self, account: str, id: str) -> int:
        return crc32(f"{account}\0{id}".encode()) % len(self.channels)

    async def call(self, host: int, method: str, *args: Any, listener: Listener | None = None) -> Any:
        """Every request is idempotent, which is what makes the resend safe."""
        deadline = None
        while not self._closed:
            try:
                return await self.channels[host].call(method, args, listener)
            except HostLost:
                deadline = deadline or monotonic() + self._resend_seconds
                if self._closed or monotonic() > deadline:
                    raise
            await asyncio.sleep(0.2)
        raise HostLost("The client was closed.")

    def close(self) -> None:
        self._closed = True
        for channel in self.channels:
            channel.close()
