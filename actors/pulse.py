"""A host's heartbeat and watchdog, on a thread of their own: a busy host beats, and a wedged one does not."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic

from turnledger.actors.watchdog import LOOK_SECONDS, Watchdog
from turnledger.domain.errors import TurnledgerError
from turnledger.journal.heartbeats import PATIENCE_SECONDS, Heartbeats

log = logging.getLogger("turnledger")


class Pulse:
    def __init__(self, url: str, life: str, name: str, lease_seconds: float) -> None:
        self._heartbeats = Heartbeats(url)
        self._life = life
        self._name = name
        self._lease_seconds = lease_seconds
        self._timeouts = 0
        self._stop: Future[None] = Future()
        self._thread: threading.Thread | None = None

    @property
    def database_is_silent(self) -> bool:
        """It neither answers nor refuses, so whatever is sent to it would only queue up."""
        return self._timeouts >= 2

    async def start(self, watchdog: Watchdog, on_silence: Callable[[], object]) -> None:
        """`on_silence` is called on the pulse's thread. With the database away, the host still starts."""
        await self._beat()
        self._thread = threading.Thread(
            target=asyncio.run, args=(self._run(watchdog, on_silence),), name="turnledger-pulse", daemon=True
        )
        self._thread.start()

    async def stop(self) -> None:
        if self._thread:
            thread, self._thread = self._thread, None
            self._stop.set_result(None)
            await asyncio.to_thread(thread.join)
            with suppress(TurnledgerError):
                await self._heartbeats.retire(self._life)
            await self._heartbeats.close()

    async def _run(self, watchdog: Watchdog, on_silence: Callable[[], object]) -> None:
        async def keep_beating() -> None:
            while True:
                await asyncio.sleep(LOOK_SECONDS if self._timeouts else self._lease_seconds / 5)
                if not watchdog.wedged:
                    await self._beat()
                    if self.database_is_silent:
                        on_silence()

        beating, stop = asyncio.create_task(keep_beating()), asyncio.wrap_future(self._stop)
        # The loop is closed only if its owner left without stopping the host.
        with suppress(RuntimeError):
            while not stop.done():
                watchdog.look()
                await asyncio.wait([stop], timeout=LOOK_SECONDS)
        beating.cancel()

    async def _beat(self) -> None:
        began, timed_out = monotonic(), False
        try:
            await self._heartbeats.beat(self._life, self._name, self._lease_seconds)
        except Exception as error:
            log.info("The heartbeat of %s failed: %s", self._name, error)
            timed_out = monotonic() - began > PATIENCE_SECONDS / 2
        self._timeouts = self._timeouts + 1 if timed_out else 0
