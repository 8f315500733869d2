"""Tries an application's snapshot adapter against the rules that the commit relies on."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any
from uuid import uuid4

from psycopg import errors
from psycopg.pq import TransactionStatus

from turnledger.domain.workflow import Workflow
from turnledger.journal.session import Connection, connect
from turnledger.journal.snapshots import AdaptedTable, Address

_BLOCKED = "SELECT 1 WHERE cardinality(pg_blocking_pids(%s)) > 0"


def faults(
    url: str,
    workflow: Workflow[Any],
    address: Address,
    states: Sequence[bytes],
    outside_writes: Sequence[str],
) -> list[str]:
    with connect(url) as ours, connect(url) as rival:
        rival.execute("SET lock_timeout = '100ms'")
        return list(dict.fromkeys(_Trial(workflow, address, ours, rival).run(states, outside_writes)))


class _Trial:
    def __init__(
        self, workflow: Workflow[Any], address: Address, ours: Connection, rival: Connection
    ) -> None:
        assert workflow.snapshots is not None
        self._workflow, self._table = workflow, AdaptedTable(workflow, workflow.snapshots)
        self._address, self._ours, self._rival = address, ours, rival
        self._rival_pid = rival.execute("SELECT pg_backend_pid()").fetchall()[0][0]

    def run(self, states: Sequence[bytes], outside_writes: Sequence[str]) -> Iterator[str]:
        if self._load(self._ours) is not None:
            yield "load must give None for a case that does not exist: use an id that is free"
            return
        for data in states:
            if broken := list(self._saving(data)):
                yield from broken
                return  # The other rules cannot be tried without a save that works.
            yield from self._finding(data)
        yield from self._locking(outside_writes)
        yield from self._waiting(states[-1], outside_writes)
        yield from self._erasing()

    def _load(self, connection: Connection, *, lock: bool = False, at: Address | None = None) -> bytes | None:
        return self._table.load(connection, [at or self._address], lock=lock)().get(at or self._address)

    def _saving(self, data: bytes) -> Iterator[str]:
        before = self._load(self._ours)
        for ending in ("ROLLBACK", "COMMIT"):
            self._ours.execute("BEGIN")
            self._load(self._ours, lock=True)
            saved = self._table.save(self._ours, {self._address: data}, set() if before else {self._address})
            committed = self._ours.info.transaction_status != TransactionStatus.INTRANS
            self._ours.execute(ending.encode())
            if ending == "ROLLBACK" and (committed or self._load(self._rival) != before):
                yield "save must write on the connection that it is given, and never commit"
                break
        if self._workflow.parse(saved[self._address]) != self._workflow.parse(data):
            yield "load must give back every field that save was given"
        self._rival.execute("BEGIN READ ONLY")
        if self._load(self._rival) != saved[self._address]:
            yield "load must give the same state each time, with lists in a fixed order"
        self._rival.execute("ROLLBACK")

    def _finding(self, data: bytes) -> Iterator[str]:
        (account, case_id), stranger = self._address, str(uuid4())
        if self._load(self._ours, at=(stranger, case_id)) is not None:
            yield "load must not show one account's case to another"
        # Users type ids, so any text may arrive.
        for other in (f"0{case_id}", f"{case_id} ", case_id.swapcase(), "it's 100%"):
            try:
                if other != case_id and self._load(self._ours, at=(account, other)) is not None:
                    yield "load must find a case under one spelling of its id only"
            except errors.DataError:
                yield "load must give None for an id that the key's type cannot hold"
        if owner := self._workflow.own_owner(data):
            listed = [
                self._table.owned(self._ours, *asker) or ()
                for asker in ((account, owner), (stranger, owner), (account, stranger))
            ]
            if [case_id in ids for ids in listed] != [True, False, False]:
                yield "owned must list a case for its owner, in its account, and for nobody else"

    def _locking(self, outside_writes: Sequence[str]) -> Iterator[str]:
        before = self._load(self._ours)
        for statement in outside_writes:
            with self._rival.transaction(force_rollback=True):
                self._rival.execute(statement.encode())
                unseen = self._load(self._rival) == before
            if unseen:
                yield f"load must show the effect of: {statement}"
        rivals: dict[str, Callable[[], object]] = {"another lock": lambda: self._load(self._rival, lock=True)}
        rivals |= {text: partial(self._rival.execute, text.encode()) for text in outside_writes}
        with self._ours.transaction():
            self._load(self._ours, lock=True)
            passed = [what for what, attempt in rivals.items() if not self._waits(attempt)]
        yield from (f"lock must hold off: {what}" for what in passed)

    def _waits(self, attempt: Callable[[], object]) -> bool:
        try:
            with self._rival.transaction(force_rollback=True):
                attempt()
        except errors.LockNotAvailable:
            return True
        return False

    def _waiting(self, data: bytes, outside_writes: Sequence[str]) -> Iterator[str]:
        """A statement that waits for a row which is then deleted and inserted again skips that row."""
        for statement in outside_writes:
            with ThreadPoolExecutor(1) as pool, self._rival.transaction(force_rollback=True):
                self._rival.execute("SET LOCAL lock_timeout = '60s'")
                with self._ours.transaction():
                    self._load(self._ours, lock=True)
                    saved = self._table.save(self._ours, {self._address: data}, set())[self._address]
                    write, rival = pool.submit(self._rival.execute, statement.encode()), self._rival_pid
                    while not (wait([write], 0.01).done or self._ours.execute(_BLOCKED, [rival]).fetchall()):
                        pass
                write.result()
                lost = self._load(self._rival) == saved
            if lost:
                yield f"save must update rows in place, or this is lost while it waits: {statement}"

    def _erasing(self) -> Iterator[str]:
        before = self._load(self._ours)
        if self._table.can_erase:
            with self._ours.transaction():
                self._table.erase(self._ours, self._address)
                self._table.erase(self._ours, self._address)
            if self._load(self._ours) == before:
                yield "erase must remove or overwrite the case's data"
