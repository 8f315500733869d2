"""Actors that take one message at a time, in arrival order, and exist only while they have mail."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from turnledger.domain.errors import Busy

K = TypeVar("K", bound=Hashable)
A = TypeVar("A")
T = TypeVar("T")


class _Mailbox(Generic[A]):
    __slots__ = ("actor", "lock", "messages")

    def __init__(self, actor: A) -> None:
        self.actor = actor
        self.lock = asyncio.Lock()
        self.messages = 0


class Mailboxes(Generic[K, A]):
    def __init__(self, activate: Callable[[K], A], *, waiting: int | None = None) -> None:
        self._activate = activate
        self._waiting = waiting
        self._active: dict[K, _Mailbox[A]] = {}

    def __len__(self) -> int:
        return len(self._active)

    def __contains__(self, key: K) -> bool:
        return key in self._active

    async def ask(self, key: K, message: Callable[[A], Awaitable[T]]) -> T:
        mailbox = self._active.get(key)
        if mailbox is None:
            mailbox = self._active[key] = _Mailbox(self._activate(key))
        elif self._waiting is not None and mailbox.messages > self._waiting:
            raise Busy(f"The conversation already has {self._waiting} turns waiting. Try again shortly.")
        mailbox.messages += 1
        try:
            async with mailbox.lock:
                return await message(mailbox.actor)
        finally:
            mailbox.messages -= 1
            if not mailbox.messages:
                del self._active[key]
