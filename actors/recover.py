"""Runs hosts just long enough for their sweeps to finish what a crash left behind."""

import asyncio
from contextlib import AbstractAsyncContextManager
from time import monotonic

from turnledger.actors.client import Client
from turnledger.journal.unfinished import read_unfinished_ids

POLL_SECONDS = 0.2
SECONDS_A_TURN = 0.0002
"""Each look reads every unfinished turn, so the more there are, the longer it waits."""


async def recover_turns(
    url: str, running: AbstractAsyncContextManager[Client], *, patience: float
) -> tuple[int, int]:
    """Of the turns that were unfinished at the start, how many are now finished and how many are not."""
    found = remaining = await asyncio.to_thread(read_unfinished_ids, url)
    async with running as client:
        await client.link.router.call(0, "expire_cards")
        deadline = monotonic() + patience
        while remaining and monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS + SECONDS_A_TURN * len(remaining))
            before, remaining = remaining, remaining & await asyncio.to_thread(read_unfinished_ids, url)
            if remaining != before:
                deadline = monotonic() + patience
    return len(found) - len(remaining), len(remaining)
