"""The reading half of the journal. Its connections are read-only, so nothing that holds it can write."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import psycopg

from turnledger.domain.cards import StoredCard
from turnledger.domain.cases import Binding, Snapshot
from turnledger.domain.errors import Unavailable
from turnledger.domain.events import RecordedEvent
from turnledger.domain.scene import PastTurn
from turnledger.domain.turns import Turn
from turnledger.domain.values import CaseKey
from turnledger.domain.workflow import Workflow
from turnledger.journal import lookups
from turnledger.journal.lane import Lane, Step
from turnledger.journal.reader import Reader
from turnledger.journal.session import Connection, Session
from turnledger.journal.snapshots import Tables

T = TypeVar("T")

_SESSIONS = 3


class Store:
    def __init__(self, url: str, workflows: Mapping[str, Workflow[Any]], *, seconds: float = 30) -> None:
        tables = Tables(workflows)
        self._owned: Step[lookups.Search, list[str]] = partial(lookups.owned_cases, tables)
        self._load: Step[lookups.Wanted, list[Snapshot]] = partial(lookups.load_cases, tables)
        self._lane = Lane(url, read_only=True, seconds=seconds)
        self._sessions = [Session(url, read_only=True, seconds=seconds) for _ in range(_SESSIONS)]
        self._idle: asyncio.LifoQueue[Session] = asyncio.LifoQueue()
        for session in self._sessions:
            self._idle.put_nowait(session)

    async def read(self, work: Callable[[Reader], T]) -> T:
        """Runs `work` on a thread. Each of its statements sees the latest commits."""
        session = await self._idle.get()
        try:
            return await session.run(_read, work)
        finally:
            self._idle.put_nowait(session)

    def cases(self, account: str, keys: Sequence[CaseKey]) -> Awaitable[list[Snapshot]]:
        return self._lane.submit(self._load, (account, keys))

    def owned(self, search: lookups.Search) -> Awaitable[list[str]]:
        return self._lane.submit(self._owned, search)

    def events(self, account: str, commands: Sequence[str]) -> Awaitable[list[RecordedEvent]]:
        return self._lane.submit(lookups.read_back, (account, commands))

    async def close(self) -> None:
        await asyncio.gather(self._lane.close(), *(session.close() for session in self._sessions))


def _read(connection: Connection, work: Callable[[Reader], T]) -> T:
    try:
        return work(Reader(connection))
    except psycopg.OperationalError as error:
        raise Unavailable(f"The database did not answer: {type(error).__name__}") from error


class StoredWorld:
    """What one turn may read."""

    def __init__(self, store: Store, turn: Turn) -> None:
        self._store = store
        self._turn = turn

    async def cases(self, keys: Sequence[CaseKey]) -> Sequence[Snapshot]:
        return await self._store.cases(self._turn.caller.account, keys)

    async def owned(self, workflow: str, name: str | None, limit: int, *, whole: bool) -> Sequence[str]:
        return await self._store.owned(lookups.Search(self._turn.caller, workflow, name, limit, whole))

    async def cards_at(self, binding: Binding) -> Sequence[StoredCard]:
        return await self._store.read(lambda reader: reader.cards_at(self._turn.caller.account, binding))

    async def history(self, count: int) -> Sequence[PastTurn]:
        turn = self._turn
        turns = await self._store.read(
            lambda reader: reader.turns(turn.conversation, turn.now, limit=count + 1)
        )
        return [past for past in turns if past.id != turn.id][-count:] if count else []
