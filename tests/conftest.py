import signal

import psycopg
import pytest

pytest_plugins = ["turnledger.testing.fixtures"]


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and the processes under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def sql(database_url):
    """Runs a statement on the test's database, as an outsider would, and returns its rows."""
    with psycopg.connect(database_url, autocommit=True) as connection:

        def run(statement, *parameters):
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else []

        yield run
