"""The writing half of the journal, as one host uses it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from turnledger.domain.batch import Bundle, Lease
from turnledger.domain.blocks import Card
from turnledger.domain.errors import Conflict
from turnledger.domain.workflow import Workflow
from turnledger.journal import turn_steps as steps
from turnledger.journal.commit import Committed, Committer
from turnledger.journal.lane import Lane, Step
from turnledger.journal.queries import as_uuid, sql
from turnledger.journal.reader import Reader
from turnledger.journal.session import Connection
from turnledger.journal.snapshots import Tables

T = TypeVar("T")
U = TypeVar("U")


class Writer:
    """`owner` names this life of the host. Commits have their own lane, since they may wait for locks."""

    def __init__(self, url: str, workflows: Mapping[str, Workflow[Any]], *, seconds: float = 30) -> None:
        tables = Tables(workflows)
        self.owner = str(uuid4())
        self._turns = Lane(url, seconds=seconds)
        self._commits = Lane(url, seconds=seconds)
        self._others = Lane(url, seconds=seconds, alone=True)
        self._shared = Lane(url, seconds=seconds)
        self._accept: Step[steps.Arrival, steps.Acceptance] = partial(steps.accept, tables, self.owner)
        self._take_over: Step[str, Lease | None] = partial(steps.take_over, self.owner)
        self._commit: Step[Bundle, Committed] = Committer(tables).commit

    @property
    def backlog(self) -> int:
        """The turns that wait for the database."""
        return self._turns.backlog + self._commits.backlog

    def open_conversation(self, opening: steps.Opening) -> Awaitable[tuple[str, dict[str, Any]]]:
        return self._turns.submit(steps.open_conversations, opening)

    def accept(self, arrival: steps.Arrival) -> Awaitable[steps.Acceptance]:
        return self._turns.submit(self._accept, arrival)

    def take_over(self, turn: str) -> Awaitable[Lease | None]:
        return self._commits.submit(self._take_over, turn)

    def admit(self, admission: steps.Admission) -> Awaitable[bool]:
        return self._turns.submit(steps.admit, admission)

    def commit(self, bundle: Bundle) -> Awaitable[Committed]:
        return self._commits.submit(self._commit, bundle)

    def raise_cards(self, raising: steps.Raising) -> Awaitable[list[Card]]:
        return self._turns.submit(steps.raise_cards, raising)

    def deliver(self, delivering: steps.Delivering) -> Awaitable[str]:
        return self._turns.submit(steps.deliver, delivering)

    async def transact(self, work: Callable[[Connection], T]) -> T:
        """One transaction of its own, for rare writes. `work` runs again if it loses a lock."""
        result: T = await self._others.submit(_transact, work)
        return result

    async def transact_together(self, work: Callable[[Connection], T]) -> T:
        """Like `transact`, but shares its transaction with whatever else waits."""
        result: T = await self._shared.submit(_transact, work)
        return result

    def in_groups(self, step: Step[U, T], unit: U) -> Awaitable[T]:
        """For the outbox's frequent writes: `step` is given every unit that waits for it."""
        return self._shared.submit(step, unit)

    async def invalidate_card(self, account: str, card: str) -> None:
        def invalidate(connection: Connection) -> None:
            if not connection.execute(
                sql("invalidate_card"), {"id": as_uuid(card), "account": account}
            ).rowcount:
                raise Conflict(f"The card is {Reader(connection).card(account, card).status}, not active.")

        await self.transact(invalidate)

    async def close(self) -> None:
        await asyncio.gather(
            *(lane.close() for lane in (self._turns, self._commits, self._others, self._shared))
        )


def _transact(connection: Connection, units: Sequence[Callable[[Connection], Any]]) -> list[Any]:
    with connection.transaction():
        return [work(connection) for work in units]
