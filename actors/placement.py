"""Which host has which actor. A wrong answer costs time and never correctness: PostgreSQL decides."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any
from zlib import crc32

from turnledger.actors.channel import Channel, Exchange, HostLost, Listener

Reach = Callable[[int], Exchange]
Relocate = Callable[[], Awaitable[tuple[int, Reach] | None]]
"""Gives the hosts that have replaced the known ones, if any have."""

PAUSE_SECONDS = 0.2


class Router:
    """Sends a request to the host of (account, id), and sends it again if that host is lost."""

    def __init__(
        self, hosts: int, reach: Reach, *, resend_seconds: float, relocate: Relocate | None = None
    ) -> None:
        self.channels = [Channel(reach(index)) for index in range(hosts)]
        self._replaced: list[Channel] = []
        self._resend_seconds = resend_seconds
        self._relocate = relocate
        self._pause: asyncio.Task[None] | None = None
        self._closed = False

    def host_of(self, account: str, id: str) -> int:
        return crc32(f"{account}\0{id}".encode()) % len(self.channels)

    def is_full(self, host: int) -> bool:
        return self.channels[host].is_full

    async def call(self, host: int, method: str, *args: Any, listener: Listener | None = None) -> Any:
        """Every request is idempotent, which is what makes the resend safe."""
        deadline = None
        while not self._closed:
            channels = self.channels
            try:
                return await channels[host % len(channels)].call(method, args, listener)
            except HostLost:
                deadline = deadline or monotonic() + self._resend_seconds
                if self._closed or monotonic() > deadline:
                    raise
            if channels is self.channels:
                if self._pause is None or self._pause.done():
                    self._pause = asyncio.create_task(self._look_again())
                await asyncio.shield(self._pause)
        raise HostLost("The client was closed.")

    async def _look_again(self) -> None:
        """One look serves every request that waits. Those still running on the old hosts finish there."""
        if self._relocate and (found := await self._relocate()):
            hosts, reach = found
            self._replaced, self.channels = self.channels, [Channel(reach(index)) for index in range(hosts)]
        else:
            await asyncio.sleep(PAUSE_SECONDS)

    def close(self) -> None:
        self._closed = True
        for channel in (*self.channels, *self._replaced):
            channel.close()
