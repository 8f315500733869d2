"""A client's way to the outbox and the inbox. It needs no database of its own: the hosts do the work."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any
from weakref import WeakValueDictionary

from turnledger.actors.chat import Chat, Link
from turnledger.domain.acts import Act
from turnledger.domain.errors import Conflict, InvalidInput, LimitExceeded, NotFound
from turnledger.domain.sends import Delivery, StoredSend, Verdict
from turnledger.domain.values import Caller, CaseKey
from turnledger.journal.outbox import Claim, Due, Queue
from turnledger.recovery.deliveries import LOST_RACE, authority

_RACES_IN_A_ROW = 8


class OutboxLink:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._turn_taking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def call(self, account: str, case: CaseKey | None, method: str, *args: Any) -> Any:
        """A case's rows go through one host, whose writes then never wait for another's."""
        return await self._link.call(account, "\0".join(case or ()), "outbox", method, *args)

    async def faults(self) -> Callable[[str], None] | None:
        faults: Callable[[str], None] | None = await self.call("", None, "faults")
        return faults

    async def due(self, queues: Sequence[Queue], before: datetime | None) -> Due:
        return Due(*await self.call("", None, "due", queues, before))

    async def claim(self, claim: Claim) -> list[StoredSend]:
        return list(await self.call("", None, "claim", claim))

    async def claim_look_ups(self, claim: Claim) -> list[StoredSend]:
        return list(await self.call("", None, "claim_look_ups", claim))

    async def claim_deliveries(self, limit: int, seconds: float) -> list[tuple[str, CaseKey]]:
        return list(await self.call("", None, "claim_deliveries", limit, seconds))

    async def renew(self, worker: str, ids: Sequence[str], seconds: float) -> dict[str, int]:
        return dict(await self.call("", None, "renew", worker, ids, seconds))

    async def expire(self, destination: str, held: Sequence[str], backoff: Sequence[float]) -> int:
        return int(await self.call("", None, "expire", destination, held, backoff))

    async def settle(self, send: StoredSend, verdict: Verdict, backoff: Sequence[float]) -> bool:
        return bool(await self.call(send.account, send.case, "settle", send, verdict, backoff))

    async def reconcile(self, send: StoredSend, verdict: Verdict, backoff: Sequence[float]) -> bool:
        return bool(await self.call(send.account, send.case, "reconcile", send, verdict, backoff))

    async def enter(self, account: str, case: CaseKey) -> Delivery | None:
        """Tries the case's first pending delivery, and returns it as that left it."""
        for _ in range(_RACES_IN_A_ROW):
            delivery: Delivery | None = await self.call(account, case, "next_try", account, case)
            if delivery is None or delivery.status != "pending":
                break
            delivery = await self._try(delivery)
            if delivery.status != "pending" or (delivery.conversation and delivery.code != LOST_RACE):
                break
        return delivery

    async def drain(self, account: str, case: CaseKey, until: str | None = None) -> Delivery | None:
        """Has the case's deliveries enter in order, up to this one, or to the first that must wait."""
        while (ended := await self.enter(account, case)) and ended.status != "pending" and ended.id != until:
            pass
        return ended

    async def _try(self, delivery: Delivery) -> Delivery:
        assert delivery.conversation and delivery.user
        chat = Chat(self._link, Caller(delivery.account, delivery.user), delivery.conversation)
        act = Act(delivery.operation, delivery.case.id, delivery.arguments or {})
        fields = {"acts": [act], "locale": delivery.locale, "timezone": delivery.timezone}
        refusal = None
        # One at a time, so that deliveries never fill the mailbox that the user's own turns need.
        async with self._turn_taking.setdefault(chat.id, asyncio.Lock()):
            try:
                await chat.take(fields, key=delivery.turn_key, authority=authority(delivery))
            except (InvalidInput, LimitExceeded) as error:
                refusal = (error.code, str(error))
            except (NotFound, Conflict):
                pass  # The conversation was erased, or another version made this try. The journal says which.
        ended: Delivery = await self.call(delivery.account, delivery.case, "record_try", delivery, refusal)
        return ended
