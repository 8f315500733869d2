"""The outbox's rows, on one connection. A send of another account reads as not found."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

import psycopg

from turnledger.domain.errors import NotAllowed, NotFound, Unavailable
from turnledger.domain.sends import OutboxStatus, StoredSend
from turnledger.journal.history import check_schema
from turnledger.journal.queries import as_json, as_uuid, sql, uuid_array
from turnledger.journal.reader import Reader
from turnledger.journal.session import Connection, connect

FIRST_PAGE = str(UUID(int=0))
_SAVED = {"id", "status", "reason", "in_doubt", "settled_by"}

Queue = tuple[OutboxStatus, str]
"""The rows of one status for one destination."""


class Due(NamedTuple):
    now: datetime
    queues: list[Queue]
    deliveries: bool


class Claim(NamedTuple):
    """Asked again under the same `claim` id, it gives the same rows, so a lost answer strands none."""

    claim: str
    worker: str
    destination: str
    deduplicates: bool
    limit: int
    seconds: float
    before: datetime | None = None


class Outbox:
    def __init__(self, connection: Connection) -> None:
        self._execute = connection.execute
        self._rows = Reader(connection).rows

    def due(self, queues: Sequence[Queue], before: datetime | None) -> Due:
        statuses, destinations = [status for status, _ in queues], [name for _, name in queues]
        [(now, found, deliveries)] = self._rows(
            "due_sends", statuses=statuses, destinations=destinations, before=before
        )
        return Due(now, [(status, name) for status, name in found], deliveries)

    def claim(self, claim: Claim) -> list[StoredSend]:
        self._rows("hold_keys", keys=uuid_array([claim.claim]))
        asked = claim._asdict()
        sends = self._sends("sends_of_claim", **asked) or self._sends("claim_sends", **asked)
        return sorted(sends, key=lambda send: send.created_at)

    def claim_look_ups(self, claim: Claim) -> list[StoredSend]:
        return self._sends("claim_look_ups", **claim._asdict())

    def renew(self, worker: str, ids: Sequence[str], seconds: float) -> dict[str, int]:
        """The attempt number of each send that the worker still holds."""
        return dict(self._rows("renew_leases", worker=worker, ids=uuid_array(ids), seconds=seconds))

    def lock_expired(self, destination: str, held: Sequence[str]) -> list[StoredSend]:
        return self._sends("lock_expired_sends", destination=destination, held=uuid_array(held))

    def get(self, account: str, send: str, *, lock: bool = False) -> StoredSend:
        found = self._sends("lock_send" if lock else "send", account=account, id=as_uuid(send))
        if not found:
            raise NotFound("There is no such send.")
        return found[0]

    def lock(self, ids: Iterable[str]) -> dict[str, StoredSend]:
        return {send.id: send for send in self._sends("lock_sends", ids=uuid_array(ids))}

    def save(self, sends: Iterable[tuple[StoredSend, float]]) -> None:
        """Each with the seconds until it is due. The caller holds the rows' locks."""
        batch = [send.model_dump(include=_SAVED) | {"due_in": due_in} for send, due_in in sends]
        self._execute(sql("move_sends"), {"batch": as_json(batch)})

    def page(self, account: str, statuses: Sequence[str], limit: int, after: str | None) -> list[StoredSend]:
        after = self.get(account, after).id if after else FIRST_PAGE
        return self._sends("sends", account=account, statuses=list(statuses), limit=limit, after=after)

    def accounts(self) -> list[str]:
        return [account for (account,) in self._rows("accounts_with_sends")]

    def _sends(self, statement: str, /, **parameters: Any) -> list[StoredSend]:
        return [StoredSend.model_validate_json(text) for (text,) in self._rows(statement, **parameters)]


@contextmanager
def transaction(url: str) -> Iterator[Connection]:
    """For an operator's command, which needs no running host."""
    try:
        with connect(url) as connection, connection.transaction():
            check_schema(connection)
            yield connection
    except psycopg.Error as error:
        # The server's detail quotes row values, so only its first line goes on.
        kind = Unavailable if isinstance(error, psycopg.OperationalError) else NotAllowed
        raise kind(f"The database refused: {error.diag.message_primary or type(error).__name__}.") from None
