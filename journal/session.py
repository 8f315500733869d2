"""One PostgreSQL connection on a thread of its own, which reconnects by itself and never hangs its caller."""

import asyncio
import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from turnledger.domain.errors import SetupError, Unavailable
from turnledger.journal.queries import sql
from turnledger.journal.thread import OneThread

T = TypeVar("T")
Connection: TypeAlias = psycopg.Connection[Any]

WRITER_NAME = "turnledger-writer"
_DEFAULTS = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


def connect(url: str, *, name: str = "turnledger") -> Connection:
    """A plain connection in autocommit. No error repeats the URL, which may hold a password."""
    try:
        options: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url)}
    except psycopg.ProgrammingError:
        raise SetupError(
            "The database URL is malformed. Write it like postgresql://user@host/name."
        ) from None
    try:
        options |= {"application_name": name, "client_encoding": "UTF8"}
        return psycopg.connect(autocommit=True, prepare_threshold=1, **options)
    except psycopg.OperationalError as error:
        raise Unavailable(f"The database cannot be reached: {str(error).splitlines()[0]}") from None


def refuse_transaction_pooling(url: str) -> None:
    """Settings, prepared statements and the deployment's lock all belong to a session."""

    def backend(connection: Connection) -> object:
        return connection.execute("SELECT pg_backend_pid()", prepare=False).fetchone()

    with connect(url) as one, connect(url) as other:
        first = backend(one)
        with other.transaction():
            if backend(other) == first or backend(one) != first:
                raise SetupError(
                    "The database URL leads to a pooler that shares sessions between clients. "
                    "Connect directly, or set its pool_mode to session."
                )


class Session:
    """Runs one piece of work at a time. The caller sees to that."""

    def __init__(self, url: str, *, read_only: bool, seconds: float, hasty: bool = False) -> None:
        self._hasty = hasty
        self._url = url
        self._read_only = read_only
        self._seconds = seconds
        self._thread = OneThread()
        self._connection: Connection | None = None

    async def run(self, work: Callable[..., T], *args: Any) -> T:
        deadline = asyncio.get_running_loop().call_later(self._seconds, self._sever)
        try:
            return await self._thread.run(self._run, work, args)
        finally:
            deadline.cancel()

    async def close(self) -> None:
        self._sever()
        await self._thread.run(self._drop)
        self._thread.end()

    def _run(self, work: Callable[..., T], args: tuple[Any, ...]) -> T:
        try:
            connection = self._connect()
            try:
                return work(connection, *args)
            finally:
                if not connection.closed and connection.info.transaction_status != TransactionStatus.IDLE:
                    connection.rollback()
        except Exception as error:
            if self._connection and self._connection.closed:
                self._drop()
                raise Unavailable("The connection to the database was lost.") from error
            raise

    def _connect(self) -> Connection:
        if self._connection and _has_hung_up(self._connection):
            self._drop()
        if self._connection is None:
            self._connection = connect(
                self._url, name="turnledger-reader" if self._read_only else WRITER_NAME
            )
            self._connection.execute(sql("configure"), {"read_only": "on" if self._read_only else "off"})
            if self._hasty:
                self._connection.execute(sql("be_hasty"))
        return self._connection

    def _drop(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _sever(self) -> None:
        """Wakes a thread that waits on a server which will never answer."""
        if connection := self._connection:
            with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as link:
                link.shutdown(socket.SHUT_RDWR)


def _has_hung_up(connection: Connection) -> bool:
    """An idle connection has nothing to read, unless the server has said goodbye."""
    if connection.closed:
        return True
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))
