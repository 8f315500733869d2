"""When a dispatcher starts more deliveries.

Turns that start together share their transactions, and one alone costs several times as much. So deliveries
start in waves. None is held back for longer than two pauses.
"""

import asyncio
from collections.abc import Callable, Sequence
from time import monotonic


class Waves:
    def __init__(self, pause: float, over: Callable[[], None]) -> None:
        self._pause = pause
        self._over = over
        self._running: set[asyncio.Task[None]] = set()
        self._full = True
        self._started_at = self._ended_at = self._backlog_at = float("-inf")

    def note_backlog(self) -> None:
        """A claim got all the sends that it asked for."""
        self._backlog_at = monotonic()

    def may_start(self, *, sending: bool) -> bool:
        if self._running:
            return monotonic() > self._started_at + self._pause
        # A case's sends leave side by side, but its outcomes enter one by one. So behind a backlog
        # few cases are ready at any moment, unless the sends get ahead.
        return self._full or not sending or monotonic() > min(self._ended_at, self._backlog_at) + self._pause

    def start(self, tasks: Sequence[asyncio.Task[None]], *, full: bool) -> None:
        self._running, self._full, self._started_at = set(tasks), full, monotonic()
        for task in tasks:
            task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        if task in self._running:
            self._running.remove(task)
            self._ended_at = monotonic()
        if not self._running:
            self._over()
