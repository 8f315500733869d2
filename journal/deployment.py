"""What the database remembers of its deployment, under a lock that lets one process deploy at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from turnledger.domain.errors import Unavailable
from turnledger.journal.session import Connection, connect


class Deployment:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.id: str
        self.hosts: int | None
        self.id, self.hosts = connection.execute(
            "SELECT id::text, hosts FROM turnledger.deployment"
        ).fetchall()[0]

    def remember(self, hosts: int) -> None:
        self._connection.execute("UPDATE turnledger.deployment SET hosts = %s", [hosts])


@contextmanager
def deploying(url: str) -> Iterator[Deployment]:
    try:
        with connect(url) as connection:
            connection.execute("SELECT pg_advisory_lock(hashtextextended('turnledger.deployment', 0))")
            yield Deployment(connection)
    except psycopg.OperationalError as error:
        raise Unavailable("The database was lost while the hosts were being started.") from error
