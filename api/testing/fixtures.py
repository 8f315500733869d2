"""pytest fixtures. Set TURNLEDGER_TEST_DATABASE_URL to make their databases on a server of your own."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack
from typing import Any

import pytest
import pytest_asyncio

from turnledger.actors.client import Client
from turnledger.domain.app import App
from turnledger.journal.embedded import embedded_postgres
from turnledger.journal.scratch import scratch_database
from turnledger.testing.in_process import run_in_process


@pytest.fixture(scope="session")
def postgres_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    if url := os.environ.get("TURNLEDGER_TEST_DATABASE_URL"):
        yield url
    else:
        with embedded_postgres(tmp_path_factory.mktemp("turnledger")) as url:
            yield url


@pytest.fixture
def database_url(postgres_url: str) -> Iterator[str]:
    """An empty database, dropped after the test."""
    with scratch_database(postgres_url) as url:
        yield url


@pytest_asyncio.fixture
async def run_app(database_url: str) -> AsyncIterator[Callable[..., Awaitable[Client]]]:
    """`client = await run_app(app)`. Each call is another deployment on the test's one database."""
    async with AsyncExitStack() as stack:

        async def run(app: App, **settings: Any) -> Client:
            return await stack.enter_async_context(run_in_process(app, database_url, **settings))

        yield run
