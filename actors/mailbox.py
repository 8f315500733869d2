"""Actors that take one message at a time, in arrival order, and exist only while they have mail."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from turnledger.domain.errors import Busy

K = TypeVar("K", bound=Hashable)
A = TypeVar("A")
T = TypeVar("T")


class Mailboxes(Generic[K, A]):
    def __init__(self, activate: Callable[[K], A], *, waiting: int | None = None) -> None:
        self._activate = activate
        self._waiting = waiting
        self._active: dict[K, deque[asyncio.Future[A]]] = {}
        """Each actor at work, by the messages that wait for it."""

    def __len__(self) -> int:
        return len(self._active)

    def __contains__(self, key: K) -> bool:
        return key in self._active

    async def ask(self, key: K, message: Callable[[A], Awaitable[T]]) -> T:
        if key in self._active:
            actor = await self._wait_for(key)
        else:
            actor, self._active[key] = self._activate(key), deque()
        try:
            return await message(actor)
        finally:
            self._pass_on(key, actor)

    async def _wait_for(self, key: K) -> A:
        line = self._active[key]
        if self._waiting is not None and len(line) >= self._waiting:
            raise Busy(f"The conversation already has {self._waiting} turns waiting. Try again shortly.")
        given: asyncio.Future[A] = asyncio.get_running_loop().create_future()
        line.append(given)
        try:
            return await given
        except asyncio.CancelledError:
            if not given.cancelled():
                self._pass_on(key, given.result())
            elif given in line:
                line.remove(given)
            raise

    def _pass_on(self, key: K, actor: A) -> None:
        line = self._active[key]
        while line:
            if not (following := line.popleft()).cancelled():
                following.set_result(actor)
                return
        del self._active[key]
