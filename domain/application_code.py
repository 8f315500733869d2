"""The one door to the application's own functions, so that their faults stay theirs."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from turnledger.domain.errors import Defect, Refused

T = TypeVar("T")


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


async def wait_for(name: str, seconds: float, load: Callable[[], Awaitable[T]]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await load()
    except Refused:
        raise
    except Exception as error:
        raise Defect(f"{name} raised {type(error).__name__}", code="source_unavailable") from error
