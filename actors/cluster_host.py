"""A host on a cluster: it can be drained, and can give each conversation a process of its own."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from turnledger.actors.channel import Channel, Exchange, HostLost, Listener
from turnledger.actors.host import DRAIN_SECONDS, Host
from turnledger.actors.placement import Reach
from turnledger.actors.settings import Settings
from turnledger.domain.app import App
from turnledger.domain.errors import Busy
from turnledger.domain.values import Caller
from turnledger.journal.unfinished import OpenTurn

NO_SHARE = -1
"""The index of a dedicated host: no hash leads to it."""

Spawn = Callable[[], AbstractAsyncContextManager[Exchange]]


@dataclass
class _Dedicated:
    stack: AsyncExitStack = field(default_factory=AsyncExitStack)
    starting: asyncio.Lock = field(default_factory=asyncio.Lock)
    channel: Channel | None = None
    turns: int = 0
    idle: asyncio.TimerHandle | None = None


class ClusterHost(Host):
    def __init__(
        self, app: App, settings: Settings, index: int, reach: Reach, name: str, spawn: Spawn
    ) -> None:
        super().__init__(app, settings, index, reach, name)
        self._spawn = spawn if settings.placement == "dedicated" and index != NO_SHARE else None
        self._dedicated: dict[tuple[Caller, str], _Dedicated] = {}
        self._ending: set[asyncio.Task[None]] = set()
        self._draining = False

    async def drain(self) -> None:
        """Turns away new work, except the commits of turns that other old hosts are finishing."""
        self._draining = True
        if running := set(self._switchboard.running):
            await asyncio.wait(running, timeout=DRAIN_SECONDS)

    async def stop(self) -> None:
        await super().stop()
        for key, own in list(self._dedicated.items()):
            self._end(key, own)
        await asyncio.gather(*self._ending)

    def is_asleep(self, turn: OpenTurn) -> bool:
        return not self._draining and super().is_asleep(turn)

    def _handle(self, method: str, args: tuple[Any, ...], listener: Listener | None) -> Awaitable[Any]:
        if self._draining and method != "commit":
            raise HostLost("The host is being replaced. Sending again under the same key is safe.")
        if self._spawn and method == "turn":
            return self._forward(self._spawn, args, listener)
        return super()._handle(method, args, listener)

    async def _forward(self, spawn: Spawn, args: tuple[Any, ...], listener: Listener | None) -> Any:
        caller, conversation = key = args[:2]
        if key not in self._dedicated:
            # A stranger, or an invented id, must not cost a process.
            await self._requests.find_conversation(caller.account, conversation, caller.user)
        if key not in self._dedicated and len(self._dedicated) >= self._settings.dedicated_actors:
            resting = next(((k, own) for k, own in self._dedicated.items() if not own.turns), None)
            if resting is None:
                raise Busy("Every dedicated actor of this host is at work. Try again shortly.")
            self._end(*resting)
        own = self._dedicated.setdefault(key, _Dedicated())
        own.turns += 1
        if own.idle:
            own.idle.cancel()
        try:
            async with own.starting:
                if self._dedicated.get(key) is not own:
                    raise HostLost("The conversation's actor was lost.")
                own.channel = own.channel or Channel(await own.stack.enter_async_context(spawn()))
            return await own.channel.call("turn", args, listener)
        except HostLost:
            self._end(key, own)
            raise
        finally:
            own.turns -= 1
            if not own.turns:
                seconds = self._settings.dedicated_idle_seconds
                own.idle = asyncio.get_running_loop().call_later(seconds, self._end, key, own)

    def _end(self, key: tuple[Caller, str], own: _Dedicated) -> None:
        if self._dedicated.get(key) is own:
            del self._dedicated[key]
            self._ending.add(ending := asyncio.create_task(own.stack.aclose()))
            ending.add_done_callback(self._ending.discard)
