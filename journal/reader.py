"""Reads on one connection. Whatever belongs to another account reads as not found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from pydantic_core import from_json

from turnledger.domain.blocks import Reply
from turnledger.domain.cards import StoredCard
from turnledger.domain.cases import Binding
from turnledger.domain.commands import Command
from turnledger.domain.errors import NotFound
from turnledger.domain.events import RecordedEvent
from turnledger.domain.plan import Ending, Memory, Plan
from turnledger.domain.scene import PastTurn
from turnledger.domain.turns import USER, Authority, Phase, Turn, TurnInput
from turnledger.domain.values import Caller, CaseKey, stream_id
from turnledger.journal import events
from turnledger.journal.queries import as_uuid, sql, uuid_array
from turnledger.journal.rows import read_card, read_cards, read_command, read_memory
from turnledger.journal.session import Connection

NO_CONVERSATION = "There is no such conversation."
_PAGE = 500


@dataclass(frozen=True)
class StoredTurn:
    """`memory` is what the turn before left. An erased turn has an empty input."""

    turn: Turn
    cursor: int
    phase: Phase
    attempt: int
    command_ids: Sequence[str]
    plan: Plan | None
    ending: Ending | None
    reply: Reply | None
    memory: Memory
    erased: bool


class UnfinishedTurn(NamedTuple):
    id: str
    conversation: str
    account: str
    user: str
    phase: Phase
    attempt: int
    received_at: datetime
    owned: bool
    """Whether its owner's heartbeat is fresh."""


class Reader:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def rows(self, statement: str, /, **parameters: Any) -> list[Any]:
        return self.connection.execute(sql(statement), parameters).fetchall()

    def conversation(self, account: str, conversation: str, user: str | None) -> tuple[str, dict[str, Any]]:
        """Its user and metadata. With no `user` given, it is an operator of the account who asks."""
        found = self.rows("conversation", id=as_uuid(conversation), account=account)
        if not found or user not in (None, found[0][0]):
            raise NotFound(NO_CONVERSATION)
        return found[0][0], from_json(found[0][1] or "{}")

    def turn(self, account: str, turn_id: str, *, bare: bool = False) -> StoredTurn:
        """A `bare` turn leaves out all that could fail to parse, so that it can always be ended."""
        found = self.rows("turn", id=as_uuid(turn_id))
        if not found or found[0][1] != account:
            raise NotFound("There is no such turn.")
        (
            conversation,
            _,
            user,
            seq,
            phase,
            attempt,
            now,
            authority,
            given,
            plan,
            ending,
            reply,
            ids,
            memory,
        ) = found[0]
        if bare:
            given = plan = ending = reply = memory = None
        turn_input = TurnInput.model_validate_json(given or "{}")
        return StoredTurn(
            turn=Turn(turn_id, conversation, Caller(account, user), turn_input, now, _authority(authority)),
            cursor=seq,
            phase=phase,
            attempt=attempt,
            command_ids=ids or (),
            plan=Plan.model_validate_json(plan) if plan else None,
            ending=Ending.model_validate_json(ending) if ending else None,
            reply=Reply.model_validate_json(reply) if reply else None,
            memory=read_memory(memory),
            erased=given is None,
        )

    def memory(self, conversation: str) -> Memory:
        found = self.rows("latest_memory", conversation=conversation)
        return read_memory(found[0][0] if found else None)

    def turns(
        self,
        conversation: str,
        now: datetime,
        *,
        limit: int,
        before: int | None = None,
        after: int | None = None,
    ) -> list[PastTurn]:
        """Oldest first: the turns that follow `after`, or else the latest that precede `before`."""
        statement, cursor = ("turns_before", before or 2**62) if after is None else ("turns_after", after)
        rows = sorted(
            self.rows(statement, conversation=conversation, cursor=cursor, limit=limit), key=lambda r: r[1]
        )
        replies = [Reply.model_validate_json(reply) if reply else None for *_, reply in rows]
        ids = [card.id for reply in replies if reply for card in reply.cards]
        statuses = dict(self.rows("card_statuses", ids=uuid_array(ids), now=now)) if ids else {}
        turns = []
        for (turn_id, seq, stored_authority, given, _), reply in zip(rows, replies, strict=True):
            authority = _authority(stored_authority)
            by_user = not (authority.outside or authority.operator)
            turn_input = TurnInput.model_validate_json(given) if given and by_user else None
            cards = {card.id: statuses[card.id] for card in reply.cards} if reply else {}
            turns.append(PastTurn(turn_id, seq, turn_input, reply, by_user, cards))
        return turns

    def unfinished_turns(
        self, before: datetime, *, limit: int, account: str | None = None, owner: str | None = None
    ) -> list[UnfinishedTurn]:
        """Oldest first, for one account or all, and for one host or all."""
        rows = self.rows("unfinished_turns", before=before, account=account, owner=owner, limit=limit)
        return [UnfinishedTurn(*row) for row in rows]

    def card(self, account: str, card_id: str) -> StoredCard:
        found = self.rows("card", id=as_uuid(card_id), account=account)
        if not found:
            raise NotFound("There is no such card.")
        return read_card(found[0][0])

    def cards(
        self, conversation: str, clicked: str | None = None, ignoring: str | None = None
    ) -> list[StoredCard]:
        """The active cards and the clicked one. A turn that is tried again is `ignoring` those it raised."""
        rows = self.rows(
            "cards_of_conversation", conversation=conversation, card=as_uuid(clicked), turn=ignoring
        )
        return read_cards(text for (text,) in rows)

    def cards_at(self, account: str, binding: Binding) -> list[StoredCard]:
        rows = self.rows("cards_at", stream=stream_id(account, binding.case), revision=binding.revision)
        return read_cards(text for (text,) in rows)

    def open_reviews(self, account: str, now: datetime, limit: int) -> list[tuple[StoredCard, str]]:
        """Each with the user who asked."""
        rows = self.rows("open_reviews", account=account, now=now, limit=limit)
        return [(read_card(text), user) for text, user in rows]

    def commands(self, account: str, ids: Sequence[str]) -> list[tuple[Command, str]]:
        """Each with its status, in the order asked."""
        rows = self.rows("commands", ids=uuid_array(filter(as_uuid, ids)), account=account)
        found = {id: (read_command(id, header, body), status) for id, status, header, body in rows}
        return [found[command_id] for command_id in ids if command_id in found]

    def case_events(self, account: str, case: CaseKey) -> Iterator[RecordedEvent]:
        after, stream = 0, stream_id(account, case)
        while rows := self.rows("events_of_stream", stream=stream, after=after, limit=_PAGE):
            yield from (events.decode(position, state) for position, _, state in rows)
            after = rows[-1][1]


def _authority(text: str | None) -> Authority:
    return Authority.model_validate_json(text) if text else USER
