"""The one place that wires a running system together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

from turnledger.actors.client import Client
from turnledger.actors.settings import Settings
from turnledger.domain.app import App
from turnledger.domain.errors import SetupError
from turnledger.journal.embedded import embedded_postgres
from turnledger.journal.migrate import migrate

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


@asynccontextmanager
async def database(settings: Settings) -> AsyncIterator[str]:
    """The URL of the database that the settings name, or of the embedded one, started if need be."""
    if settings.database_url:
        yield settings.database_url
    else:
        async with on_a_thread(embedded_postgres(settings.data_dir)) as url:
            yield url


@asynccontextmanager
async def start(app: App, **settings: Any) -> AsyncIterator[Client]:
    """Runs the application, on embedded Ray and PostgreSQL unless the settings name real servers."""
    from turnledger.actors.ray_hosts import ray_hosts
    from turnledger.actors.ray_session import ray_session

    if not isinstance(app, App):
        raise SetupError("start() takes an App, as in start(App(orders)).")
    given = Settings.given(**settings)
    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(database(given))
        await asyncio.to_thread(migrate, url, app.workflows.values())
        await stack.enter_async_context(on_a_thread(ray_session(given.ray_address)))
        router = await stack.enter_async_context(
            ray_hosts(app, given.model_copy(update={"database_url": url}))
        )
        yield await Client.over(router)
