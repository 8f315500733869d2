"""Each account, and each user in it, has only so many requests at work. The rest wait their own turn."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from turnledger.domain.errors import Busy
from turnledger.domain.values import Value


class GatewayLimits(Value):
    """Each count is for one account on one gateway. One user may hold half of it."""

    writes: PositiveInt = 512
    reads: PositiveInt = 8
    waiting: NonNegativeInt = 4096
    feeds: PositiveInt = 512
    body_seconds: PositiveFloat = 30
    feed_seconds: PositiveFloat = 300


class _Share(asyncio.Semaphore):
    wanted = 0


class _Shares:
    def __init__(self, refusal: str, running: int, waiting: int) -> None:
        self._refusal, self._running, self._most = refusal, running, running + waiting
        self._shares: dict[Hashable, _Share] = {}

    async def enter(self, key: Hashable) -> None:
        share = self._shares.get(key)
        if share is None:
            share = self._shares[key] = _Share(self._running)
        elif share.wanted >= self._most:
            raise Busy(self._refusal)
        share.wanted += 1
        try:
            await share.acquire()
        except BaseException:
            self._forget(key, share)
            raise

    def leave(self, key: Hashable) -> None:
        share = self._shares[key]
        share.release()
        self._forget(key, share)

    def _forget(self, key: Hashable, share: _Share) -> None:
        share.wanted -= 1
        if not share.wanted:
            del self._shares[key]


class Allowance:
    """How many requests of one kind each account and user may have."""

    def __init__(self, what: str, running: int, waiting: int = 0) -> None:
        refusal = f"has too many {what} at once. Try again shortly."
        self._accounts = _Shares(f"The account {refusal}", running, waiting)
        self._users = _Shares(f"The user {refusal}", max(1, running // 2), waiting // 2)

    async def enter(self, account: str, user: str) -> None:
        await self._users.enter((account, user))
        try:
            await self._accounts.enter(account)
        except BaseException:
            self._users.leave((account, user))
            raise

    def leave(self, account: str, user: str) -> None:
        self._accounts.leave(account)
        self._users.leave((account, user))

    @asynccontextmanager
    async def place(self, account: str, user: str) -> AsyncIterator[None]:
        await self.enter(account, user)
        try:
            yield
        finally:
            self.leave(account, user)
