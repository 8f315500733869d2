"""Looks at a host's event loop from another thread, and interrupts application code that does not return."""

import asyncio
import ctypes
import sys
import threading
from types import FrameType

from turnledger.domain.application_code import Overrun, call

LOOK_SECONDS = 0.1
_GRACE_LOOKS = 5


class Watchdog:
    """Made on the loop's thread. It counts looks, not time, so a paused process is not taken for a loop."""

    def __init__(self, seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._allowed = max(1, round(seconds / LOOK_SECONDS))
        self._moved = threading.Event()
        self._moved.set()
        self._place: object = None
        self._looks = 0

    @property
    def wedged(self) -> bool:
        """The loop stands still in code that cannot be interrupted. One that is merely busy moves on."""
        return self._looks > self._allowed + _GRACE_LOOKS

    def look(self) -> None:
        frame = self._application_call()
        place = (asyncio.current_task(self._loop), frame)
        self._looks = self._looks + 1 if place == self._place and not self._moved.is_set() else 0
        self._place = place
        if self._moved.is_set():
            self._moved.clear()
            self._loop.call_soon_threadsafe(self._moved.set)
        if frame and self._looks >= self._allowed:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread), ctypes.py_object(Overrun)
            )

    def _application_call(self) -> FrameType | None:
        frame, outermost = sys._current_frames().get(self._thread), None
        while frame:
            if frame.f_code is call.__code__:
                outermost = frame
            frame = frame.f_back
        return outermost
