"""A whole runtime in this process, on real PostgreSQL and with no Ray."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from turnledger.actors.client import Client
from turnledger.actors.local_hosts import local_hosts
from turnledger.actors.settings import Settings
from turnledger.async_with import async_with
from turnledger.domain.app import App
from turnledger.domain.errors import SetupError
from turnledger.journal.migrate import migrate


@async_with
async def run_in_process(
    app: App, database_url: str, *, hosts: int = 1, **settings: Any
) -> AsyncIterator[Client]:
    if not isinstance(app, App):
        raise SetupError("The first argument must be an App, as in App(orders).")
    await asyncio.to_thread(migrate, database_url, app.workflows.values())
    async with local_hosts(app, Settings.given(database_url=database_url, hosts=hosts, **settings)) as router:
        yield await Client.over(router)
