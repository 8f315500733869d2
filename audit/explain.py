"""Why something happened: from the user's words to the receipt, out of what the turn stored."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import count
from typing import Any

from pydantic import Field
from pydantic_core import from_json

from turnledger.audit.revisions import MALFORMED, Revisions, damaged, read_event
from turnledger.audit.timeline import CommandRecord, Commit, command_records, commit_of, revisions_of
from turnledger.domain.acts import Span, Understanding
from turnledger.domain.blocks import Block, Card, CardStatus, Receipt
from turnledger.domain.calls import ModelCall
from turnledger.domain.cards import StoredCard
from turnledger.domain.errors import NotFound
from turnledger.domain.plan import ActResult, Plan
from turnledger.domain.turns import Authority, Phase, TurnInput
from turnledger.domain.values import CaseKey, Value, derive_id, digest, stream_id
from turnledger.journal.history import History
from turnledger.journal.queries import as_uuid, uuid_array
from turnledger.journal.reader import NO_CONVERSATION, StoredTurn
from turnledger.journal.rows import read_card
from turnledger.language.understand import structured

_EARLIER_TURNS = 8
_SENDS_AT_ONCE = 8


class Loaded(Value):
    case: CaseKey
    revision: int
    workflow_version: int


class Quote(Value):
    """The words behind an act, or behind one `argument` of it. `text` is None once they are erased."""

    operation: str
    argument: str | None
    turn: str
    span: Span
    text: str | None


class Cost(Value):
    """Tokens count only the calls whose provider reported them."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class CardRecord(Value):
    """`card` is as it was shown, or None once erased. `status` is today's."""

    id: str
    status: CardStatus
    card: Card | None


class SendRecord(Value):
    id: str
    command: str
    destination: str
    status: str
    attempts: int
    unsettled_attempt: str | None
    settled_by: str | None
    payload: Any


class ClickRecord(Value):
    by: str
    option: str
    label: str | None
    accepted: bool
    typed: bool
    card_id: str
    card: Card | None
    asked_in: "Explanation | None"
    """The turn that raised the card."""


class Explanation(Value):
    """A turn. For a case that the application created itself there is none, and only the command is set."""

    account: str
    user: str
    at: datetime
    conversation: str | None = None
    turn: str | None = None
    phase: Phase | None = None
    attempts: int = 1
    failure: str | None = None
    milliseconds: dict[str, int] = Field(default_factory=dict)
    erased: bool = False
    authority: Authority | None = None
    input: TurnInput | None = None
    loaded: tuple[Loaded, ...] = ()
    understanding: Understanding | None = None
    understanding_hash: str | None = None
    words: tuple[Quote, ...] = ()
    calls: tuple[ModelCall, ...] = ()
    cost: Cost = Cost()
    results: tuple[ActResult, ...] = ()
    plan_hash: str | None = None
    click: ClickRecord | None = None
    commands: tuple[CommandRecord, ...] = ()
    commits: tuple[Commit, ...] = ()
    cards: tuple[CardRecord, ...] = ()
    sends: tuple[SendRecord, ...] = ()
    receipts: tuple[Receipt, ...] = ()
    blocks: tuple[Block, ...] = ()


def stored_cards(history: History, ids: Sequence[str]) -> dict[str, tuple[StoredCard, str]]:
    """Each with the turn that raised it."""
    rows = history.rows("audit_cards", ids=uuid_array(filter(as_uuid, ids))) if ids else []
    cards = [(read_card(text), raised_in) for text, raised_in in rows]
    return {card.id: (card, raised_in) for card, raised_in in cards}


def account_of_conversation(history: History, account: str | None, conversation: str) -> str:
    found = history.rows("audit_account_of_conversation", id=as_uuid(conversation))
    if not found or account not in (None, found[0][0]):
        raise NotFound(NO_CONVERSATION)
    return str(found[0][0])


def understanding_of(stored: StoredTurn, plan: Plan) -> Understanding | None:
    """None if the turn ended before its text was read."""
    given = stored.turn.input
    return plan.understanding or (None if stored.erased or given.text.strip() else structured(given))


def send_records(history: History, command: str) -> Iterator[SendRecord]:
    """A send's id derives from its command and its number, so it is found without an index."""
    for first in count(1, _SENDS_AT_ONCE):
        ids = [derive_id("send", command, number) for number in range(first, first + _SENDS_AT_ONCE)]
        rows = sorted(history.rows("audit_sends", ids=uuid_array(ids)), key=lambda row: ids.index(row[0]))
        for send, destination, status, attempts, settled_by, payload in rows:
            unsettled = status in ("dispatching", "outcome_unknown")
            yield SendRecord(
                id=send,
                command=command,
                destination=destination,
                status=status,
                attempts=attempts,
                unsettled_attempt=derive_id("attempt", send, attempts) if unsettled else None,
                settled_by=settled_by,
                payload=from_json(payload or "null"),
            )
        if len(rows) < _SENDS_AT_ONCE:
            return


class Explainer:
    def __init__(self, history: History, account: str | None) -> None:
        self._history = history
        self._account = account
        self._revisions = Revisions(history)

    def explain(self, subject: str) -> Explanation:
        """The subject is the id of a turn, a command, an event or a receipt."""
        subject = subject.strip().lower()
        found = self._history.rows("audit_account_of_turn", id=as_uuid(subject))
        if found and self._account in (None, found[0][0]):
            return self._turn(found[0][0], subject)
        event = subject.removeprefix("r")
        for command in command_records(self._history, [event.partition(".")[0]]).values():
            if self._account in (None, command.account) and (
                subject == command.id or event in command.events
            ):
                return self._command(command)
        raise NotFound("There is no such turn, event or receipt.")

    def conversation(self, conversation: str) -> Iterator[Explanation]:
        account = account_of_conversation(self._history, self._account, conversation)
        for (turn,) in self._history.scan("audit_turns_of_conversation", id=conversation):
            yield self._turn(account, turn, earlier=0)

    def case(self, case: CaseKey) -> Iterator[Explanation]:
        for revision in revisions_of(self._history, self._account, case):
            for command in command_records(self._history, [revision.events[0].command]).values():
                yield self._command(command)

    def _command(self, command: CommandRecord) -> Explanation:
        if command.turn:
            return self._turn(command.account, command.turn)
        return Explanation(
            account=command.account,
            user=command.user,
            at=command.at,
            erased=command.arguments is None,
            commands=(command,),
            commits=self._commits([command]),
        )

    def _stored(self, account: str, turn_id: str) -> StoredTurn:
        try:
            return self._history.turn(account, turn_id)
        except MALFORMED:
            raise damaged(f"Turn {turn_id}") from None

    def _turn(self, account: str, turn_id: str, earlier: int = _EARLIER_TURNS) -> Explanation:
        stored = self._stored(account, turn_id)
        turn, plan, ending, reply = stored.turn, stored.plan or Plan(), stored.ending, stored.reply
        understanding = understanding_of(stored, plan)
        calls = (*plan.calls, *(ending.calls if ending else ()))
        waiting = [command.id for body in plan.cards for command in body.awaiting]
        commands = command_records(self._history, [*stored.command_ids, *waiting]).values()
        own = [c for c in commands if c.turn == turn_id and c.status == "committed"]
        shown = [
            *(body.card.id for body in plan.cards),
            *(card.id for card in (reply.cards if reply else ())),
        ]
        return Explanation(
            account=account,
            user=turn.caller.user,
            at=turn.now,
            conversation=turn.conversation,
            turn=turn_id,
            phase=stored.phase,
            attempts=stored.attempt,
            failure=ending.failure if ending else None,
            milliseconds=ending.phases if ending else {},
            erased=stored.erased or bool(ending and not stored.plan),
            authority=turn.authority,
            input=None if stored.erased else turn.input,
            loaded=tuple(
                Loaded(
                    case=case, revision=revision, workflow_version=plan.seen.versions.get(case.workflow, 1)
                )
                for case, revision, _ in plan.seen.cases
            ),
            understanding=understanding,
            understanding_hash=digest(understanding.stored().encode()) if understanding else None,
            words=tuple(self._words(stored, understanding or Understanding(), plan)),
            calls=calls,
            cost=Cost(
                calls=len(calls),
                input_tokens=sum(call.input_tokens or 0 for call in calls),
                output_tokens=sum(call.output_tokens or 0 for call in calls),
            ),
            results=plan.results,
            plan_hash=plan.hash if stored.plan else None,
            click=self._click(stored, own, earlier),
            commands=tuple(commands),
            commits=self._commits(own),
            cards=tuple(
                CardRecord(id=card.id, status=card.status, card=card.body.card if card.body else None)
                for card, _ in stored_cards(self._history, shown).values()
            ),
            sends=tuple(send for command in own for send in send_records(self._history, command.id)),
            receipts=tuple(reply.receipts) if reply else (),
            blocks=reply.blocks if reply else (),
        )

    def _words(self, stored: StoredTurn, understanding: Understanding, plan: Plan) -> Iterator[Quote]:
        turn = stored.turn
        spans: list[tuple[str, str | None, str, Span | None]]
        spans = [(act.operation, None, turn.id, act.words) for act in understanding.acts]
        sourced = [(one.operation, one.sources) for one in understanding.acts]
        for operation, sources in [*sourced, *((one.operation, one.sources) for one in plan.results)]:
            spans += [(operation, name, s.turn or turn.id, s.words) for name, s in sources.items()]
        for operation, argument, said_in, span in dict.fromkeys(spans):
            if span:
                source = stored if said_in == turn.id else self._stored(turn.caller.account, said_in)
                text = None if source.erased else source.turn.input.text[span[0] : span[1]]
                yield Quote(operation=operation, argument=argument, turn=said_in, span=span, text=text)

    def _click(self, stored: StoredTurn, own: Sequence[CommandRecord], earlier: int) -> ClickRecord | None:
        turn, settled = stored.turn, stored.plan.click if stored.plan else None
        # After an erasure, only the commands' origins still tell of the click.
        origin = next((command.origin for command in own if command.origin.card), None)
        answer = turn.input.click or settled or origin
        if answer is None or answer.card is None:
            return None
        card, raised_in = stored_cards(self._history, [answer.card]).get(answer.card, (None, ""))
        if card and card.conversation != turn.conversation:
            card = None
        body = card.body if card else None
        return ClickRecord(
            by=turn.authority.operator or turn.caller.user,
            option=answer.option or "",
            label=body.label(answer.option) if body else None,
            accepted=bool(settled or origin),
            typed=turn.input.click is None and not stored.erased,
            card_id=answer.card,
            card=body.card if body else None,
            asked_in=self._turn(turn.caller.account, raised_in, earlier - 1) if card and earlier else None,
        )

    def _commits(self, commands: Sequence[CommandRecord]) -> tuple[Commit, ...]:
        rows = self._history.rows("audit_events_of_commands", ids=uuid_array(c.id for c in commands))
        events = [read_event(*row) for row in rows]
        written = dict.fromkeys((stream_id(event.account, event.case), event.revision) for event in events)
        found = [self._revisions.get(stream, number) for stream, number in written]
        return tuple(commit_of(self._history, revision) for revision in found if revision)
