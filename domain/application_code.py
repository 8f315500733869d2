"""The one door to the application's own functions, so that their faults stay theirs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from turnledger.domain.errors import Defect, Refused, TurnledgerError

T = TypeVar("T")

log = logging.getLogger("turnledger")


class Overrun(BaseException):
    """Thrown into a function that does not return. Not an Exception, so the function cannot swallow it."""


def call(name: str, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    try:
        return function(*args, **kwargs)
    except Refused:
        raise
    except Overrun as error:
        raise Defect(f"{name} did not return in time") from error
    except (Exception, SystemExit) as error:
        raise Defect(f"{name} raised {type(error).__name__}") from error


def consult(name: str, function: Callable[..., T], /, *args: Any) -> T:
    """For a function that has no request to refuse, such as a label."""
    try:
        return call(name, function, *args)
    except Refused as error:
        raise Defect(f"{name} raised Refused") from error


def contain(turn_id: str, error: Exception) -> Defect:
    """Logs a fault that ends one act or answer. An error of the runtime's own ends the attempt instead."""
    if isinstance(error, TurnledgerError) and not isinstance(error, Defect):
        raise error
    defect = error if isinstance(error, Defect) else Defect(f"A value caused a {type(error).__name__}")
    log.error("Turn %s: %s", turn_id, defect, exc_info=error.__cause__ if error is defect else error)
    return defect


async def wait_for(name: str, seconds: float, load: Callable[[], Awaitable[T]]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await load()
    except Refused:
        raise
    except (Exception, asyncio.CancelledError) as error:
        if isinstance(error, asyncio.CancelledError) and is_being_cancelled():
            raise
        raise Defect(f"{name} raised {type(error).__name__}", code="source_unavailable") from error


def is_being_cancelled() -> bool:
    """False if a CancelledError only came from something that the application awaited."""
    task = asyncio.current_task()
    return bool(task and task.cancelling())
