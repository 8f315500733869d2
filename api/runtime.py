"""The one place that wires a running system together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from turnledger.actors.client import Client
from turnledger.actors.settings import Settings
from turnledger.actors.threads import on_a_thread
from turnledger.async_with import async_with
from turnledger.domain.app import App
from turnledger.domain.errors import SetupError
from turnledger.journal.embedded import embedded_postgres
from turnledger.journal.migrate import migrate


@asynccontextmanager
async def database(settings: Settings) -> AsyncIterator[str]:
    """The URL of the database that the settings name, or of the embedded one, started if need be."""
    if settings.database_url:
        yield settings.database_url
    else:
        async with on_a_thread(embedded_postgres(settings.data_dir)) as url:
            yield url


@async_with
async def start(app: App, **settings: Any) -> AsyncIterator[Client]:
    """Runs the application, on embedded Ray and PostgreSQL unless the settings name real servers."""
    from turnledger.actors.ray_deployment import deployed
    from turnledger.actors.ray_session import ray_session

    if not isinstance(app, App):
        raise SetupError("start() takes an App, as in start(App(orders)).")
    given = Settings.given(**settings)
    if given.model:
        from turnledger.language.assistant import with_model

        app = with_model(app, given.model)
    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(database(given))
        await asyncio.to_thread(migrate, url, app.workflows.values())
        await stack.enter_async_context(on_a_thread(ray_session(given.ray_address)))
        router = await stack.enter_async_context(deployed(app, given, url))
        yield await Client.over(router)


@async_with
async def connect(address: str | None = None, **settings: Any) -> AsyncIterator[Client]:
    """A client for the deployment on the Ray cluster at this address. It needs no application code."""
    from turnledger.actors.ray_deployment import joined
    from turnledger.actors.ray_session import ray_session

    if isinstance(address, App):
        raise SetupError("connect() takes a Ray cluster's address. To run an App, use start(app).")
    given = Settings.given(**{"ray_address": address} | settings)
    async with on_a_thread(ray_session(given.ray_address or "auto")), joined(given) as router:
        yield await Client.over(router)


async def stop(address: str | None = None, **settings: Any) -> int:
    """Drains and ends a deployment's hosts, and returns their number. Ray and the data stay."""
    from turnledger.actors.ray_deployment import retire
    from turnledger.actors.ray_session import ray_session

    given = Settings.given(ray_address=address, **settings)
    async with on_a_thread(ray_session(given.ray_address or "auto")):
        return await retire(given.name)
