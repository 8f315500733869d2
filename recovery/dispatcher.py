"""The dispatcher: it sends what the outbox holds, looks up unknown outcomes, and has the results enter."""

import asyncio
import logging
import os
import socket
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from time import monotonic
from typing import Any, Protocol
from uuid import uuid4

from turnledger.domain.errors import SetupError, TurnledgerError
from turnledger.domain.sends import Delivery, Permanent, Sender, StoredSend, Unknown, Verdict
from turnledger.domain.values import CaseKey
from turnledger.journal.outbox import Claim, Due, Queue
from turnledger.recovery.senders import ask
from turnledger.recovery.settlement import BACKOFF
from turnledger.recovery.waves import Waves

log = logging.getLogger("turnledger")

Faults = Callable[[str], None]

CLAIM_SIZE = 16
DELIVERIES_AT_ONCE = 64
GRACE_SECONDS = 5


class Hosts(Protocol):
    """All that the dispatcher needs of a deployment. Each call is safe to repeat."""

    async def faults(self) -> Faults | None: ...
    async def due(self, queues: Sequence[Queue], before: datetime | None) -> Due: ...
    async def claim(self, claim: Claim) -> list[StoredSend]: ...
    async def claim_look_ups(self, claim: Claim) -> list[StoredSend]: ...
    async def claim_deliveries(self, limit: int, seconds: float) -> list[tuple[str, CaseKey]]: ...
    async def renew(self, worker: str, ids: Sequence[str], seconds: float) -> dict[str, int]: ...
    async def expire(self, destination: str, held: Sequence[str], backoff: Sequence[float]) -> int: ...
    async def settle(self, send: StoredSend, verdict: Verdict, backoff: Sequence[float]) -> bool: ...
    async def reconcile(self, send: StoredSend, verdict: Verdict, backoff: Sequence[float]) -> bool: ...
    async def enter(self, account: str, case: CaseKey) -> Delivery | None: ...


class Deployment(Protocol):
    @property
    def outbox(self) -> Hosts: ...


@dataclass
class Dispatched:
    """What one pass did: attempts made, leases ended, unknown outcomes settled, and deliveries applied."""

    attempts: int = 0
    expired: int = 0
    reconciled: int = 0
    delivered: int = 0


class OutboxDispatcher:
    """Any number may run at once. A send to a destination not in `senders` waits for one that has it."""

    def __init__(
        self,
        client: Deployment,
        senders: Mapping[str, Sender] | None = None,
        *,
        send_seconds: float = 30,
        lease_seconds: float = 15,
        poll_seconds: float = 0.2,
        backoff: Sequence[float] = BACKOFF,
        faults: Faults | None = None,
    ) -> None:
        if not hasattr(client, "outbox"):
            raise SetupError(
                f"A dispatcher needs the client that start() gives, not {type(client).__name__}."
            )
        if not isinstance(senders, Mapping):
            raise SetupError(
                "A dispatcher needs a sender for each destination, as in "
                'OutboxDispatcher(client, {"bank": sender}). Those of an App are app.options.senders.'
            )
        for destination, sender in senders.items():
            if isinstance(sender, type) or not callable(getattr(sender, "send", None)):
                raise SetupError(
                    f"The sender for {destination!r} must be an object with an async method send(message)."
                )
        if not all(isinstance(n, int | float) and n > 0 for n in (send_seconds, lease_seconds, poll_seconds)):
            raise SetupError("The dispatcher's times must be numbers of seconds, above zero.")
        if not (
            isinstance(backoff, Sequence) and all(isinstance(n, int | float) and n >= 0 for n in backoff)
        ):
            raise SetupError("backoff lists the seconds between attempts, like (1, 4, 16, 60).")
        self.hosts = client.outbox
        self.senders = dict(senders)
        self.send_seconds = send_seconds
        self.lease_seconds = lease_seconds
        self.poll_seconds = poll_seconds
        self.backoff = tuple(backoff)
        self.faults = faults

    async def run_once(self) -> Dispatched:
        """Makes one attempt at each send that is due now, and returns when their outcomes have entered."""
        return await _Shift(self, once=True).work()

    async def run(self) -> None:
        """Until cancelled. It outlasts any outage, and gives sends in flight a few seconds to end."""
        await _Shift(self, once=False).work()


class _Shift:
    """Each queue has its own places, so a slow destination fills only its own."""

    def __init__(self, dispatcher: OutboxDispatcher, *, once: bool) -> None:
        self._given = dispatcher
        self._hosts = dispatcher.hosts
        self._once = once
        self._worker = f"{socket.gethostname()}:{os.getpid()}:{uuid4().hex[:8]}"
        self._faults = dispatcher.faults
        self._started: datetime | None = None
        self._claims: dict[str, str] = {}
        self._held: Counter[str] = Counter()
        self._busy: Counter[Queue | None] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        self._wake = asyncio.Event()
        self._waves = Waves(dispatcher.poll_seconds, self._wake.set)
        self._done = Dispatched()

    async def work(self) -> Dispatched:
        renewing = asyncio.create_task(self._keep_leases())
        try:
            while await self._step():
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._given.poll_seconds):
                        await self._wake.wait()
            return self._done
        finally:
            try:
                if self._tasks:
                    await asyncio.wait(self._tasks, timeout=GRACE_SECONDS)
            finally:
                for task in (tasks := [renewing, *self._tasks]):
                    task.cancel()
                await asyncio.wait(tasks)

    async def _step(self) -> bool:
        """False when a single pass is over."""
        self._wake.clear()
        idle = not self._tasks
        try:
            return await self._start_what_is_due() or not (self._once and idle)
        except TurnledgerError as error:
            if self._once and idle:
                raise
            log.info("The dispatcher waits: %s", error)
            await asyncio.sleep(self._given.poll_seconds)
            return True

    async def _start_what_is_due(self) -> bool:
        if self._started is None:
            self._faults = self._faults or await self._hosts.faults()
        queues: list[Queue] = []
        for destination, sender in self._given.senders.items():
            queues += [("dispatching", destination), ("pending", destination)]
            queues += [("outcome_unknown", destination)] if hasattr(sender, "look_up") else []
        due = await self._hosts.due([q for q in queues if self._busy[q] < CLAIM_SIZE], self._before)
        self._started = self._started or due.now
        starts = {
            "dispatching": self._expire,
            "pending": self._claim,
            "outcome_unknown": self._claim_look_ups,
        }
        # A claim whose answer was lost is asked again first, before its unsent rows could expire.
        work = [*(("pending", destination) for destination in self._claims), *due.queues]
        for status, destination in dict.fromkeys(work):
            await starts[status](destination)
        if due.deliveries:
            await self._claim_deliveries()
        return bool(work or due.deliveries)

    @property
    def _before(self) -> datetime | None:
        return self._started if self._once else None

    def _new_claim(self, id: str, queue: Queue, seconds: float) -> Claim:
        deduplicates = getattr(self._given.senders[queue[1]], "deduplicates", False) is True
        free = CLAIM_SIZE - self._busy[queue]
        return Claim(id, self._worker, queue[1], deduplicates, free, seconds, self._before)

    async def _expire(self, destination: str) -> None:
        if expired := await self._hosts.expire(destination, list(self._held), self._given.backoff):
            self._done.expired += expired
            self._started = None  # What went back to pending is due in this pass too.
            self._wake.set()

    async def _claim(self, destination: str) -> None:
        self._fault("before_outbox_dispatch")
        queue: Queue = ("pending", destination)
        asked_at = float("-inf") if destination in self._claims else monotonic()
        id = self._claims.setdefault(destination, str(uuid4()))
        claim = self._new_claim(id, queue, self._given.lease_seconds)
        sends = await self._hosts.claim(claim)
        del self._claims[destination]
        if len(sends) == claim.limit:
            self._waves.note_backlog()
        for send in sends:
            self._held[send.id] += 1
            self._start(queue, self._send(send, asked_at))

    async def _claim_look_ups(self, destination: str) -> None:
        queue: Queue = ("outcome_unknown", destination)
        claim = self._new_claim(str(uuid4()), queue, self._given.send_seconds)
        for send in await self._hosts.claim_look_ups(claim):
            self._start(queue, self._look_up(send))

    async def _claim_deliveries(self) -> None:
        free = DELIVERIES_AT_ONCE - self._busy[None]
        if free and self._waves.may_start(sending=bool(self._held)):
            cases = await self._hosts.claim_deliveries(free, self._given.lease_seconds)
            self._waves.start(
                [self._start(None, self._enter(*one)) for one in cases], full=len(cases) == free
            )

    async def _send(self, send: StoredSend, asked_at: float) -> None:
        given, hosts = self._given, self._hosts
        try:
            if monotonic() - asked_at > given.lease_seconds / 2:
                # After a stall the send may be someone else's by now.
                held = await self._insist(lambda: hosts.renew(self._worker, [send.id], given.lease_seconds))
                if held.get(send.id) != send.attempts:
                    return
            if send.payload is None:
                verdict: Verdict = Unknown("erased") if send.in_doubt else Permanent("erased")
            else:
                self._done.attempts += 1
                verdict = await ask(given.senders[send.destination].send, send, given.send_seconds)
                self._fault("after_outbox_dispatch")
            if not await self._insist(lambda: hosts.settle(send, verdict, given.backoff)):
                log.info("Send %s was settled by another, so its verdict does not count", send.id)
        finally:
            self._held -= Counter([send.id])

    async def _look_up(self, send: StoredSend) -> None:
        sender: Any = self._given.senders[send.destination]
        verdict = await ask(sender.look_up, send, self._given.send_seconds)
        settled = await self._insist(lambda: self._hosts.reconcile(send, verdict, self._given.backoff))
        self._done.reconciled += settled

    async def _enter(self, account: str, case: CaseKey) -> None:
        delivery = await self._insist(lambda: self._hosts.enter(account, case))
        self._done.delivered += bool(delivery and delivery.status == "applied")

    async def _insist(self, call: Callable[[], Awaitable[Any]]) -> Any:
        """A verdict exists only here until it is stored, so it is kept through an outage."""
        deadline = monotonic() + self._given.lease_seconds
        while True:
            try:
                return await call()
            except TurnledgerError as error:
                if error.code not in ("unavailable", "busy") or (self._once and monotonic() > deadline):
                    raise
            await asyncio.sleep(self._given.poll_seconds)

    async def _keep_leases(self) -> None:
        while True:
            await asyncio.sleep(self._given.lease_seconds / 4)
            if self._held:
                with suppress(TurnledgerError):
                    await self._hosts.renew(self._worker, list(self._held), self._given.lease_seconds)

    def _start(self, queue: Queue | None, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            self._busy[queue] -= 1
            if queue:
                self._wake.set()
            if not task.cancelled() and (error := task.exception()):
                log.error("The dispatcher left some work for later", exc_info=error)

        self._busy[queue] += 1
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(finished)
        return task

    def _fault(self, point: str) -> None:
        if self._faults:
            self._faults(point)
