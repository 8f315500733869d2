"""Blocking context managers, entered from async code."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from typing import TypeVar

T = TypeVar("T")


@asynccontextmanager
async def on_a_thread(blocking: AbstractContextManager[T]) -> AsyncIterator[T]:
    """A cancelled caller still waits for the entry, so that what it started is stopped."""
    entering = asyncio.ensure_future(asyncio.to_thread(blocking.__enter__))
    try:
        yield await asyncio.shield(entering)
    finally:
        await asyncio.wait([entering])
        if entering.exception() is None:
            await asyncio.to_thread(blocking.__exit__, None, None, None)
