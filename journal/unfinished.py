"""Work that is not finished, across all accounts: what the sweep takes up and an operator watches."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

import psycopg

from turnledger.domain.errors import SetupError, Unavailable
from turnledger.domain.values import Caller, Value
from turnledger.journal.queries import sql, uuid_array
from turnledger.journal.reader import Reader
from turnledger.journal.session import Connection, connect


class OpenTurn(NamedTuple):
    id: str
    conversation: str
    caller: Caller


def turns_to_settle(reader: Reader, owner: str | None) -> list[OpenTurn]:
    """Oldest first: the turns of hosts that are gone, and those of `owner`, which no other may take."""
    rows = reader.rows("turns_to_settle", owner=owner)
    return [OpenTurn(id, conversation, Caller(account, user)) for id, conversation, account, user in rows]


def attempts_so_far(reader: Reader, turn: str, owner: str) -> int | None:
    """None if the turn is finished, or is not `owner`'s to take."""
    found = reader.rows("attempts_so_far", id=turn, owner=owner)
    return found[0][0] if found else None


def cards_past_their_time(reader: Reader, now: datetime) -> list[str]:
    return [card for (card,) in reader.rows("cards_past_their_time", now=now)]


def expire_cards(connection: Connection, ids: Sequence[str]) -> int:
    return connection.execute(sql("expire_cards"), {"ids": uuid_array(ids)}).rowcount


class HostStatus(Value):
    name: str
    started_at: datetime
    heartbeat_at: datetime
    alive: bool


class Status(Value):
    unfinished_turns: int
    abandoned_turns: int
    """The unfinished turns whose host is gone."""
    oldest_turn_at: datetime | None
    outbox_backlog: int
    oldest_send_at: datetime | None
    unknown_outcomes: int
    hosts: tuple[HostStatus, ...]


def read_status(url: str) -> Status:
    with _reading(url) as reader:
        [(unfinished, abandoned, oldest_turn)] = reader.rows("count_unfinished_turns")
        [(backlog, unknown, oldest_send)] = reader.rows("count_open_sends")
        lives = reader.rows("latest_lives")
    return Status(
        unfinished_turns=unfinished,
        abandoned_turns=abandoned,
        oldest_turn_at=oldest_turn,
        outbox_backlog=backlog,
        oldest_send_at=oldest_send,
        unknown_outcomes=unknown,
        hosts=tuple(
            HostStatus(name=name, started_at=started, heartbeat_at=beat, alive=alive)
            for name, started, beat, alive in lives
        ),
    )


def read_unfinished_ids(url: str) -> set[str]:
    with _reading(url) as reader:
        return {turn for (turn,) in reader.rows("unfinished_ids")}


@contextmanager
def _reading(url: str) -> Iterator[Reader]:
    with connect(url) as connection:
        try:
            yield Reader(connection)
        except psycopg.errors.UndefinedTable:
            raise SetupError("No turnledger application has run on this database.") from None
        except psycopg.Error as error:
            raise Unavailable(f"The database cannot be read: {str(error).splitlines()[0]}") from None
