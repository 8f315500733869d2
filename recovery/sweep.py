"""Wakes the conversations that nobody writes to. Any number may run at once: a takeover has one winner."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Protocol

from turnledger.domain.errors import TurnledgerError
from turnledger.journal.store import Store
from turnledger.journal.unfinished import OpenTurn, cards_past_their_time, expire_cards, turns_to_settle
from turnledger.journal.writer import Writer
from turnledger.recovery.chores import repeat

log = logging.getLogger("turnledger")

TURNS_AT_ONCE = 500
CARDS_AT_ONCE = 500
EXPIRY_SECONDS = 60


class Conversations(Protocol):
    def is_asleep(self, turn: OpenTurn, /) -> bool:
        """Whether the turn's conversation is this sweep's to wake, and is not at work already."""

    async def settle(self, turn: OpenTurn, /) -> bool:
        """True if this call finished the turn."""


class Sweep:
    def __init__(
        self, store: Store, writer: Writer, conversations: Conversations, clock: Callable[[], datetime]
    ) -> None:
        self._store = store
        self._writer = writer
        self._conversations = conversations
        self._clock = clock
        self._room = asyncio.Semaphore(TURNS_AT_ONCE)
        self._settling: set[asyncio.Task[None]] = set()

    async def run(self, seconds: float) -> None:
        """Until it is cancelled. A pass does not wait for the turns of the one before."""
        try:
            await asyncio.gather(repeat(self._wake, seconds), repeat(self.expire_cards, EXPIRY_SECONDS))
        finally:
            for task in self._settling:
                task.cancel()
            await asyncio.gather(*self._settling, return_exceptions=True)

    async def expire_cards(self) -> int:
        # One read for all, since each looks through every active card.
        ids, expired = await self._store.read(partial(cards_past_their_time, now=self._clock())), 0
        for first in range(0, len(ids), CARDS_AT_ONCE):
            expired += await self._writer.transact(
                partial(expire_cards, ids=ids[first : first + CARDS_AT_ONCE])
            )
        return expired

    async def _wake(self) -> None:
        # One read for the whole pass: with pages, live turns at the front would hide those behind them.
        turns = await self._store.read(partial(turns_to_settle, owner=self._writer.owner))
        for turn in filter(self._conversations.is_asleep, turns):
            await self._room.acquire()
            task = asyncio.create_task(self._settle(turn))
            self._settling.add(task)
            task.add_done_callback(self._settling.discard)

    async def _settle(self, turn: OpenTurn) -> None:
        try:
            await self._conversations.settle(turn)
        except TurnledgerError as error:
            log.info("Turn %s: %s", turn.id, error)
        finally:
            self._room.release()
