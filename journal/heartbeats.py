"""The hosts' heartbeats, on a connection of their own so that no other work delays them."""

from typing import Any

import psycopg

from turnledger.domain.errors import Unavailable
from turnledger.journal.queries import sql
from turnledger.journal.session import Connection, Session

PATIENCE_SECONDS = 3


class Heartbeats:
    def __init__(self, url: str) -> None:
        self._session = Session(url, read_only=False, seconds=PATIENCE_SECONDS)

    async def beat(self, life: str, name: str, lease_seconds: float) -> None:
        await self._session.run(_run, "heartbeat", {"id": life, "name": name, "lease": lease_seconds})

    async def retire(self, life: str) -> None:
        """Frees the unfinished turns of this life at once."""
        await self._session.run(_run, "retire", {"id": life})

    async def is_beating(self, name: str) -> bool:
        return bool(await self._session.run(_run, "host_is_beating", {"name": name}))

    async def close(self) -> None:
        await self._session.close()


def _run(connection: Connection, statement: str, parameters: dict[str, Any]) -> Any:
    try:
        cursor = connection.execute(sql(statement), parameters)
        return cursor.fetchall()[0][0] if cursor.description else None
    except psycopg.Error as error:
        raise Unavailable(f"The database refused a heartbeat: {type(error).__name__}") from error
