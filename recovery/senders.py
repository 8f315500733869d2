"""Calls an application's sender, and turns whatever it does into a verdict."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_core import from_json, to_json, to_jsonable_python

from turnledger.domain.errors import InvalidInput
from turnledger.domain.sends import Completed, Message, StoredSend, Unknown, Verdict
from turnledger.domain.turns import storable

log = logging.getLogger("turnledger")


async def ask(call: Callable[[Message], Awaitable[Verdict]], send: StoredSend, seconds: float) -> Verdict:
    try:
        async with asyncio.timeout(seconds):
            verdict = await call(send.message())
        if isinstance(verdict, Completed):
            return Completed(None if verdict.answer is None else as_arguments(verdict.answer))
        if not isinstance(verdict, Verdict):
            raise TypeError(f"a sender returns a verdict, not {type(verdict).__name__}")
        return type(verdict)(str(verdict.reason))
    except TimeoutError:
        return Unknown("timeout")
    except Exception as error:
        log.error("The sender for %r failed on send %s", send.destination, send.id, exc_info=error)
        return Unknown(type(error).__name__)


def as_arguments(value: object) -> dict[str, Any]:
    """Plain JSON data, as it will read back from the inbox."""
    try:
        data = from_json(to_json(storable(to_jsonable_python(storable(value))), inf_nan_mode="null"))
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"The arguments cannot be written as JSON: {error}.") from None
    if not isinstance(data, dict):
        raise InvalidInput("The arguments must be an object, with a value for each name.")
    return data
