import pytest

from tests.api.gateway import desk
from tests.api.gateway.site import SECRET, TOKENS, Customer, served
from turnledger.audit.audit import Audit
from turnledger.gateway.app import create_gateway
from turnledger.gateway.webhooks import SignedWebhook
from turnledger.journal.scratch import scratch_database
from turnledger.testing.in_process import run_in_process


@pytest.fixture(scope="package")
def gateway_database(postgres_url):
    with scratch_database(postgres_url) as url:
        yield url


@pytest.fixture(scope="module")
async def client(gateway_database):
    """Tests share a deployment, and each has an account of its own."""
    async with run_in_process(desk.app, gateway_database) as client:
        yield client


@pytest.fixture(scope="module")
def gateway(client, gateway_database):
    bank = SignedWebhook(SECRET, account="shop")
    return create_gateway(client, TOKENS, Audit(gateway_database), webhooks={"bank": bank})


@pytest.fixture(scope="module")
async def http(gateway):
    async with served(gateway) as http:
        yield http


@pytest.fixture
async def ada(client, http):
    return await Customer.of(client, http)
