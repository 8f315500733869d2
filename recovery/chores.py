"""Background work that outlives any one failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from turnledger.domain.errors import TurnledgerError

log = logging.getLogger("turnledger")


async def repeat(chore: Callable[[], Awaitable[object]], seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except TurnledgerError as error:
            log.info("%s: %s", chore.__name__, error)
        except Exception:
            log.exception("%s failed", chore.__name__)
