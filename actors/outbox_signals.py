"""The signals of sends, which end between turns."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from turnledger.actors.outbox_requests import OutboxRequests, Webhook
from turnledger.domain.sends import Delivery, StoredSend, Verdict

T = TypeVar("T")


class CountedOutboxRequests(OutboxRequests):
    async def settle(self, send: StoredSend, verdict: Verdict, backoff: Sequence[float]) -> bool:
        now = datetime.now(UTC)
        counted = await super().settle(send, verdict, backoff)
        if counted and send.claimed_at:
            # The claim's time is the database's, whose clock may be ahead of this one.
            seconds = max(0.0, (now - send.claimed_at).total_seconds())
            self._services.tally.time(("external.latency_ms", send.case.workflow), seconds)
        return counted

    async def reconcile(self, send: StoredSend, verdict: Verdict, backoff: Sequence[float]) -> bool:
        if settled := await super().reconcile(send, verdict, backoff):
            self._services.tally.count(("external.reconciled", send.case.workflow))
        return settled

    async def settle_send(self, account: str, send_id: str, *finding: Any) -> StoredSend:
        return await self._may_settle(
            account, send_id, partial(super().settle_send, account, send_id, *finding)
        )

    async def receive(self, webhook: Webhook) -> Delivery:
        return await self._may_settle(webhook.account, webhook.send, partial(super().receive, webhook))

    async def _may_settle(self, account: str, send_id: str | None, work: Callable[[], Awaitable[T]]) -> T:
        before = await self._send(account, send_id) if send_id else None
        result = await work()
        was_unknown = before and before.status == "outcome_unknown"
        if before and was_unknown and (await self._send(account, before.id)).status != "outcome_unknown":
            self._services.tally.count(("external.reconciled", before.case.workflow))
        return result
