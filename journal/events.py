"""Events in eventsourcing's store: our mapper, and its recorder on our own transaction.

A stored event's state is two lines of JSON. The first is the envelope. The second is the body, which
redaction removes: a salt, the payload and, on a case's last event in a commit, the change to its state.
The envelope holds the body's digest, which the salt makes useless for guessing an erased body.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, Literal, NamedTuple

import orjson
from eventsourcing.persistence import StoredEvent
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from psycopg.sql import SQL, Composed
from pydantic_core import from_json, to_json

from turnledger.domain.commands import Command, NewEvent
from turnledger.domain.delta import Delta
from turnledger.domain.events import RecordedEvent
from turnledger.journal.queries import sql
from turnledger.journal.session import Connection

SCHEMA, TABLE = "turnledger", "events"

Rebased = Literal["adopted", "outside_write", "erased"]


class StateChange(NamedTuple):
    """`base` is the whole state before, given when the journal had not seen it. `rebased` says why."""

    delta: Delta
    base: bytes | None = None
    rebased: Rebased | None = None
    versions: tuple[int, int] = (1, 1)
    """The workflow versions that wrote the state before and after."""


def body_digest(body: bytes) -> str:
    return sha256(body).hexdigest()[:32]


def encode(
    account: str, command: Command, new: NewEvent, *, id: str, revision: int, change: StateChange | None
) -> bytes:
    # The serializer escapes line breaks, so only a base that was written by hand can hold one.
    body = b'{"salt":"%s","payload":%s' % (os.urandom(12).hex().encode(), new.payload)
    if change:
        body += b',"change":' + to_json(change.delta)
        if change.base is not None:
            body += b',"base":' + to_json(from_json(change.base))
        if change.versions != (1, 1):
            body += b',"versions":[%d,%d]' % change.versions
    body += b"}"
    envelope = {
        "id": id,
        "account": account,
        "case": tuple(new.case),
        "revision": revision,
        "command": command.id,
        "name": new.event.event_name,
        "version": new.event.event_version,
        "at": command.now,
        "digest": body_digest(body),
    }
    if change and change.rebased:
        envelope["rebased"] = change.rebased
    return orjson.dumps(envelope) + b"\n" + body


def split(state: bytes) -> tuple[dict[str, Any], bytes]:
    """The envelope, and the body's bytes, which are empty once redacted."""
    envelope, _, body = state.partition(b"\n")
    return orjson.loads(envelope), body


def decode(position: int, state: bytes) -> RecordedEvent:
    envelope, body = split(state)
    del envelope["digest"]
    envelope.pop("rebased", None)
    return RecordedEvent(**envelope, position=position, payload=from_json(body)["payload"] if body else None)


class _OneConnection(PostgresDatastore):
    """Hands the recorder our connection. Its own pool never opens, and its hidden retries never fire."""

    def __init__(self, connection: Connection) -> None:
        super().__init__("", "", "", "", "", schema=SCHEMA, originator_id_type="text", lock_timeout=1)
        self._connection = connection

    @contextmanager
    def get_connection(self) -> Iterator[Connection]:
        yield self._connection


class Recorder(PostgresApplicationRecorder):
    def __init__(self, connection: Connection) -> None:
        super().__init__(_OneConnection(connection), events_table_name=TABLE)
        self.connection = connection
        # Appends still go one at a time, in commit order. The stock table lock would also stall vacuum.
        self.lock_table_statements = [sql("lock_journal")]
        # As text, psycopg would escape every event three times over, in Python.
        stock = self.insert_events_statement.as_string()
        self.insert_events_statement = Composed([SQL(stock.replace("%s", "%b"))])

    def append(self, events: Sequence[StoredEvent]) -> None:
        """Queues the lock and the insert on the open pipeline, so COMMIT follows with no round trip."""
        self._insert_stored_events(self.connection.cursor(), events)
