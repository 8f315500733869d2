"""Replaces a host that is frozen or wedged. Ray restarts one that has died."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from turnledger.journal.heartbeats import Heartbeats
from turnledger.recovery.chores import repeat

log = logging.getLogger("turnledger")

ANSWER_SECONDS = 2
ENDING_SECONDS = 15


class Supervised(Protocol):
    @property
    def name(self) -> str:
        """The name that its heartbeat carries."""

    async def ping(self) -> None:
        """Returns once the host answers, or is known to be starting."""

    async def replace(self) -> None: ...


async def supervise(url: str, hosts: Sequence[Supervised], lease_seconds: float) -> None:
    """Until it is cancelled.

    It takes two signs to condemn a host. After a database outage every heartbeat is stale, but the hosts
    answer. Under load a host is slow to answer, but its heartbeat is fresh.
    """
    heartbeats, one_at_a_time = Heartbeats(url), asyncio.Lock()

    async def is_beating(host: Supervised) -> bool:
        async with one_at_a_time:
            return await heartbeats.is_beating(host.name)

    async def watch(host: Supervised) -> None:
        async def check_host() -> None:
            if not (await is_beating(host) or await _answers(host, ANSWER_SECONDS) or await is_beating(host)):
                log.warning("%s has no heartbeat and does not answer, so it is replaced", host.name)
                await host.replace()
                await _answers(host, ENDING_SECONDS)

        await repeat(check_host, lease_seconds / 10)

    try:
        await asyncio.gather(*map(watch, hosts))
    finally:
        await heartbeats.close()


async def _answers(host: Supervised, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await host.ping()
        return True
    return False
