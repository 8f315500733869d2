"""Group commit: whatever is waiting goes to the database together, with no timer."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

import psycopg
from psycopg import errors

from turnledger.domain.errors import Defect, TurnledgerError, Unavailable
from turnledger.journal.queries import sql
from turnledger.journal.session import WRITER_NAME, Connection, Session

U = TypeVar("U")
R = TypeVar("R")
Step = Callable[[Connection, Sequence[U]], Sequence[R | TurnledgerError]]
"""Does one kind of work for many units, in one transaction, and gives each its own result or refusal."""

GROUP_SIZE = 256

_Job = tuple[Any, asyncio.Future[Any], float]
"""A unit, the result to come, and when to stop trying."""


class Lane:
    """If a group fails, its units are tried one by one on a second connection, out of the others' way.

    That one is `hasty`: it hands a unit whose rows are locked on to a third, so no neighbour waits with it.
    """

    def __init__(
        self,
        url: str,
        *,
        read_only: bool = False,
        seconds: float = 30,
        alone: bool = False,
        hasty: bool = False,
    ) -> None:
        self._session = Session(url, read_only=read_only, seconds=seconds, hasty=hasty)
        self._seconds = seconds
        self._group_size = 1 if alone or hasty else GROUP_SIZE
        self._spare = (
            None if alone else Lane(url, read_only=read_only, seconds=seconds, alone=hasty, hasty=not hasty)
        )
        self._waiting: dict[Step[Any, Any], deque[_Job]] = {}
        self._count = 0
        self._worker: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def backlog(self) -> int:
        return self._count + (self._spare.backlog if self._spare else 0)

    def submit(self, step: Step[U, R], unit: U) -> asyncio.Future[R]:
        done: asyncio.Future[R] = asyncio.Future()
        self._queue(step, (unit, done, monotonic() + self._seconds))
        return done

    async def close(self) -> None:
        self._closed = True
        await self._session.close()
        if self._worker:
            await self._worker
        if self._spare:
            await self._spare.close()

    def _queue(self, step: Step[Any, Any], job: _Job) -> None:
        (self._waiting.get(step) or self._waiting.setdefault(step, deque())).append(job)
        self._count += 1
        if self._worker is None:
            self._worker = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        """The steps take turns, and each takes what has gathered for it by then."""
        try:
            while self._waiting:
                line = self._waiting.pop(step := next(iter(self._waiting)))
                taken = [line.popleft() for _ in range(min(len(line), self._group_size))]
                self._count -= len(taken)
                if line:
                    self._waiting[step] = line
                if jobs := [job for job in taken if not job[1].cancelled()]:
                    await self._run(step, jobs)
        finally:
            self._worker = None

    async def _run(self, step: Step[Any, Any], jobs: list[_Job]) -> None:
        units, futures, deadlines = zip(*jobs, strict=True)
        try:
            if self._closed:
                raise Unavailable("The runtime is shutting down.")
            results = await self._session.run(step, units)
        except Unavailable as error:
            results = [Unavailable(str(error)) for _ in jobs]
        except Exception as error:
            if isinstance(error, errors.LockNotAvailable):
                with suppress(psycopg.Error, Unavailable, RuntimeError):
                    await self._session.run(_evict_stalled_writers)
            if self._group_size > 1 or (_may_pass(error) and monotonic() < deadlines[0]):
                for job in jobs:
                    (self._spare or self)._queue(step, job)
                return
            results = [_as_ours(error)]
        for done, result in zip(futures, results, strict=True):
            if done.done():
                continue
            if isinstance(result, Exception):
                done.set_exception(result)
            else:
                done.set_result(result)


def _evict_stalled_writers(connection: Connection) -> None:
    connection.execute(sql("evict_stalled_writers"), {"name": WRITER_NAME})


def _may_pass(error: Exception) -> bool:
    """A wait for a lock, or a race to create the same row, goes another way the next time."""
    if isinstance(error, errors.UniqueViolation):
        return error.diag.constraint_name in ("cases_pkey", "commands_pkey")
    return isinstance(error, errors.LockNotAvailable | errors.DeadlockDetected | errors.SerializationFailure)


def _as_ours(error: Exception) -> Exception:
    if not isinstance(error, psycopg.Error):
        return error
    # The server's detail quotes row values, so only its first line goes on.
    message = f"The database refused: {error.diag.message_primary or type(error).__name__}"
    passing = isinstance(error, psycopg.OperationalError | errors.ReadOnlySqlTransaction)
    return Unavailable(message) if passing else Defect(message)
