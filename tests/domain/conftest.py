from contextlib import AsyncExitStack
from uuid import uuid4

import pytest
import pytest_asyncio

from tests.domain.travel import PRICES, Desk, Reads, app
from turnledger.journal.scratch import scratch_database
from turnledger.testing.clock import Clock
from turnledger.testing.in_process import run_in_process


@pytest.fixture(scope="session")
def shared_url(postgres_url):
    """Accounts keep these tests apart, so one database serves them all."""
    with scratch_database(postgres_url) as url:
        yield url


@pytest.fixture(scope="session")
def clock():
    return Clock()


@pytest_asyncio.fixture(scope="module")
async def deployment(shared_url, clock):
    reads = Reads()
    async with run_in_process(app.but(interpreter=reads, clock=clock), shared_url) as client:
        yield client, reads


@pytest_asyncio.fixture
async def desk(deployment):
    client, reads = deployment
    account = uuid4().hex
    PRICES[account] = 84
    return Desk(client, account, await client.conversation(account=account, user="ada"), reads)


@pytest_asyncio.fixture
async def redeploy(desk, shared_url, clock):
    """The same conversation, served by another application or under other options."""
    async with AsyncExitStack() as stack:

        async def deploy(other=app, **options):
            changed = other.but(clock=clock, **{"interpreter": desk.reads} | options)
            client = await stack.enter_async_context(run_in_process(changed, shared_url))
            return Desk(client, desk.account, client.chat(desk.account, "ada", desk.chat.id), desk.reads)

        yield deploy
