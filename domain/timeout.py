"""`asyncio.timeout` for many waits of one length. A timer for each would add a twentieth to a turn."""

import asyncio
from time import monotonic
from typing import Any


class Timeout:
    """Many tasks may be inside `with timeout:` at once. They fall due in order, so one timer does."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due: dict[Any, float] = {}
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> None:
        self._due[asyncio.current_task()] = monotonic() + self._seconds
        if self._timer is None:
            self._expire()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        task: Any = asyncio.current_task()
        # A task that someone else has cancelled too stays cancelled.
        if self._due.pop(task, None) is None and task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise TimeoutError

    def _expire(self) -> None:
        self._timer = None
        while self._due:
            task, due = next(iter(self._due.items()))
            if (left := due - monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(left, self._expire)
                return
            del self._due[task]
            task.cancel()
