"""A thread that an event loop hands work to. An executor's locks and futures cost as much as a statement."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")


class OneThread:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[asyncio.Future[Any], Callable[..., Any], tuple[Any, ...]] | None]
        self._jobs = SimpleQueue()
        self._thread = Thread(target=self._serve, name="turnledger-sql", daemon=True)
        self._ended = False

    def run(self, work: Callable[..., T], *args: Any) -> asyncio.Future[T]:
        if self._ended:
            raise RuntimeError("The thread has ended.")
        if self._thread.ident is None:
            self._thread.start()
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((done, work, args))
        return done

    def end(self) -> None:
        self._ended = True
        self._jobs.put(None)

    def _serve(self) -> None:
        for done, work, args in iter(self._jobs.get, None):
            outcome: tuple[Callable[[Any], None], Any]
            try:
                outcome = (done.set_result, work(*args))
            except StopIteration as error:  # A future refuses this one.
                outcome = (done.set_exception, RuntimeError(repr(error)))
            except BaseException as error:
                outcome = (done.set_exception, error)
            with suppress(RuntimeError):  # The loop has closed, so nobody waits.
                done.get_loop().call_soon_threadsafe(_settle, done, *outcome)


def _settle(done: asyncio.Future[Any], settle: Callable[[Any], None], value: Any) -> None:
    if not done.cancelled():
        settle(value)
