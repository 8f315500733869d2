"""Coalesced calls to a host. One call carries every waiting request, and returns whatever has finished.

A Ray call costs more than a whole turn's SQL, and a slow turn must not hold up a fast one.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from math import inf
from time import monotonic
from typing import Any, Literal
from uuid import uuid4

from turnledger.domain.application_code import Overrun, is_being_cancelled
from turnledger.domain.errors import Busy, TurnledgerError, Unavailable

log = logging.getLogger("turnledger")

Request = tuple[int, str, tuple[Any, ...], bool]
"""A number, a method, its arguments, and whether the caller wants progress."""
Message = tuple[int, Literal["result", "error", "progress"], Any]
Exchange = Callable[[str, list[Request]], Awaitable[tuple[str, list[Message]]]]
Listener = Callable[[Any], None]

PARK_SECONDS = 1
SILENCE_SECONDS = 6
SILENCE_SECONDS_A_REQUEST = 0.003
FORGET_SECONDS = 60
GAP_SECONDS = 0.025
GAP_SECONDS_A_REQUEST = 0.0002
FULL_SECONDS = 10
ROOM_A_SECOND = 100
NO_ROOM = "The host has as many turns as it can take. Try again shortly."


class HostLost(Unavailable):
    """The request may or may not have run."""


class HostBusy(Busy):
    """The host has no room for a turn, in whichever conversation."""


class Channel:
    """The calling end."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._id = uuid4().hex
        self._life: str | None = None
        self._numbers = count()
        self._outgoing: list[Request] = []
        self._waiting: dict[int, tuple[asyncio.Future[Any], Listener | None]] = {}
        self._calls: set[asyncio.Task[None]] = set()
        self._flushing = False
        self._flushed_at = 0.0
        self._room, self._refused_at = 0, -inf

    @property
    def is_full(self) -> bool:
        """After a refusal, the host gets what it then had, and slowly more. Refusing would cost it time."""
        since = monotonic() - self._refused_at
        return since < FULL_SECONDS and len(self._waiting) >= self._room + int(ROOM_A_SECOND * since)

    def call(
        self, method: str, args: tuple[Any, ...], listener: Listener | None = None
    ) -> asyncio.Future[Any]:
        loop, number = asyncio.get_running_loop(), next(self._numbers)
        self._waiting[number] = (done := loop.create_future(), listener)
        if not self._flushing:
            self._flush_soon(loop)
        self._outgoing.append((number, method, args, listener is not None))
        return done

    def close(self) -> None:
        self._lose("The client was closed.")

    def _flush_soon(self, loop: asyncio.AbstractEventLoop) -> None:
        """The more requests are under way, the longer the gap between calls, so that each carries many."""
        gap = min(GAP_SECONDS, GAP_SECONDS_A_REQUEST * (len(self._waiting) - len(self._outgoing) - 1))
        self._flushing = True
        loop.call_later(max(0, self._flushed_at + gap - monotonic()), self._flush)

    def _flush(self) -> None:
        self._flushing = False
        if self._outgoing or (self._waiting and not self._calls):
            self._flushed_at = monotonic()
            requests, self._outgoing = self._outgoing, []
            self._calls.add(asyncio.create_task(self._round(requests)))

    async def _round(self, requests: list[Request]) -> None:
        loop = asyncio.get_running_loop()
        patient_until = loop.time() + SILENCE_SECONDS

        def allow_for_backlog() -> None:
            # A host with much to do is slow to answer, and sending it all again would bury it.
            limit.reschedule(patient_until + SILENCE_SECONDS_A_REQUEST * len(self._waiting))

        timer = loop.call_at(patient_until, allow_for_backlog)
        try:
            async with asyncio.timeout(None) as limit:
                life, messages = await self._exchange(self._id, requests)
        except Exception as error:
            self._lose(f"A host did not answer ({type(error).__name__}).")
            return
        finally:
            timer.cancel()
        if self._life not in (None, life):
            self._lose("A host restarted.")
            return
        self._life = life
        self._calls.discard(asyncio.current_task())
        for number, kind, value in messages:
            if number not in self._waiting:  # It was told earlier not to wait.
                continue
            done, listener = self._waiting[number] if kind == "progress" else self._waiting.pop(number)
            if kind == "progress" and listener:
                loop.call_soon(listener, value)
            elif not done.done():
                (done.set_result if kind == "result" else done.set_exception)(value)
            if type(value) is HostBusy:
                self._room, self._refused_at = max(1, len(self._waiting)), monotonic()
        # Queued behind the callers just woken, so that their next requests ride on the next call.
        if not self._flushing:
            self._flush_soon(loop)

    def _lose(self, why: str) -> None:
        waiting, calls = self._waiting, self._calls
        self._id, self._life, self._outgoing, self._waiting, self._calls = uuid4().hex, None, [], {}, set()
        for call in calls - {asyncio.current_task()}:
            call.cancel()
        for done, _ in waiting.values():
            if not done.done():
                done.set_exception(HostLost(f"{why} Sending again under the same key is safe."))


@dataclass
class _Line:
    messages: list[Message] = field(default_factory=list)
    parked: deque[asyncio.Future[None]] = field(default_factory=deque)
    heard_at: float = 0

    def post(self, number: int, kind: Literal["result", "error", "progress"], value: Any) -> None:
        if not self.messages and self.parked:
            _wake(self.parked.popleft())
        self.messages.append((number, kind, value))


def _wake(parked: asyncio.Future[None]) -> None:
    if not parked.done():
        parked.set_result(None)


class Switchboard:
    """The host's end. A request runs to its end whether or not its caller stays."""

    def __init__(self, handle: Callable[[str, tuple[Any, ...], Listener | None], Awaitable[Any]]) -> None:
        self._handle = handle
        self._life = uuid4().hex
        self._lines: dict[str, _Line] = {}
        self.running: dict[asyncio.Task[None], tuple[_Line, int]] = {}

    async def exchange(self, channel: str, requests: list[Request]) -> tuple[str, list[Message]]:
        line = self._lines.get(channel) or self._lines.setdefault(channel, _Line())
        line.heard_at = monotonic()
        for request in requests:
            task = asyncio.create_task(self._serve(line, *request))
            self.running[task] = (line, request[0])
            task.add_done_callback(self.running.pop)
        if not line.messages:
            await self._park(line)
        messages, line.messages = line.messages, []
        return self._life, messages

    def dismiss_callers(self, error: TurnledgerError) -> None:
        """Answers all who wait. Their requests still run to their end."""
        for line, number in self.running.values():
            line.post(number, "error", type(error)(str(error)))

    def forget_silent_callers(self) -> None:
        horizon = monotonic() - FORGET_SECONDS
        self._lines = {channel: line for channel, line in self._lines.items() if line.heard_at > horizon}

    async def _park(self, line: _Line) -> None:
        loop = asyncio.get_running_loop()
        if len(line.parked) >= 4:
            _wake(line.parked.popleft())
        line.parked.append(parked := loop.create_future())
        timer = loop.call_later(PARK_SECONDS, _wake, parked)
        try:
            await parked
        finally:
            timer.cancel()
            if parked in line.parked:
                line.parked.remove(parked)

    async def _serve(
        self, line: _Line, number: int, method: str, args: tuple[Any, ...], listens: bool
    ) -> None:
        try:
            result = await self._handle(
                method, args, partial(line.post, number, "progress") if listens else None
            )
        except TurnledgerError as error:
            line.post(number, "error", error)
        except (Exception, Overrun, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
                raise
            log.exception("A %s request failed", method)
            line.post(
                number, "error", TurnledgerError(f"The host failed with {type(error).__name__}; see its log.")
            )
        else:
            line.post(number, "result", result)
