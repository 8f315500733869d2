"""A database that exists only for one test or one benchmark."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from psycopg.conninfo import make_conninfo

from turnledger.journal.session import connect


@contextmanager
def scratch_database(server_url: str) -> Iterator[str]:
    name = f"turnledger_{uuid4().hex}"
    with connect(server_url) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'UTF8'".encode())
    try:
        yield make_conninfo(server_url, dbname=name)
    finally:
        with connect(server_url) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)".encode())
