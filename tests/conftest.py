import psycopg
import pytest

pytest_plugins = ["turnledger.testing.fixtures"]


@pytest.fixture
def sql(database_url):
    """Runs a statement on the test's database, as an outsider would, and returns its rows."""
    with psycopg.connect(database_url, autocommit=True) as connection:

        def run(statement, *parameters):
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else []

        yield run
