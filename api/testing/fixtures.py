"""pytest fixtures. Set TURNLEDGER_TEST_DATABASE_URL to make their databases on a server of your own."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from turnledger.actors.client import Client
from turnledger.domain.app import App
from turnledger.journal.embedded import embedded_postgres
from turnledger.journal.scratch import scratch_database
from turnledger.testing.clock import Clock
from turnledger.testing.in_process import run_in_process


class RunApp:
    """Each deployment lives in a task on the test's own event loop, whichever plugin and scope gave it."""

    def __init__(self, database_url: str, cleanup: ExitStack) -> None:
        self._database_url = database_url
        self._cleanup = cleanup

    async def __call__(self, app: App, **settings: Any) -> Client:
        ready: asyncio.Future[Client] = asyncio.Future()

        async def deploy() -> None:
            async with run_in_process(app, self._database_url, **settings) as client:
                ready.set_result(client)
                await asyncio.Future()

        task = asyncio.create_task(deploy())
        self._cleanup.callback(_stop, task)
        either: list[asyncio.Future[Any]] = [ready, task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
        return ready.result()


def _stop(task: "asyncio.Task[None]") -> None:
    """A loop that ended with the test has cancelled the task itself."""
    if task.cancel():
        task.get_loop().run_until_complete(asyncio.wait([task]))
        if not task.cancelled():
            task.result()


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


@pytest.fixture
def run_app(database_url: str) -> Iterator[RunApp]:
    """`client = await run_app(app)`. Each call is another deployment on the test's one database."""
    with ExitStack() as cleanup:
        yield RunApp(database_url, cleanup)


@pytest.fixture
def clock() -> Clock:
    """For `app.but(clock=clock)`."""
    return Clock()
