import pytest

from tests.audit.counter import a_day, counter
from turnledger import Audit


@pytest.fixture
async def day(run_app):
    return await a_day(await run_app(counter()))


@pytest.fixture
def audit(database_url):
    return Audit(database_url)


@pytest.fixture
def tamper(sql):
    """Runs statements as the database's owner could, with the guards switched off."""

    def run(statements):
        sql(f"SET session_replication_role = replica; SET search_path = turnledger, public; {statements}")

    return run
