"""The durable steps that a conversation takes for a turn, each for a whole group of turns at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import uuid4

from psycopg import Error, errors
from pydantic_core import from_json

from turnledger.domain.batch import Lease
from turnledger.domain.blocks import Card, Reply
from turnledger.domain.cards import CardBody, StoredCard
from turnledger.domain.cases import Snapshot
from turnledger.domain.commands import Command
from turnledger.domain.errors import Conflict, Fenced, NotFound, TurnledgerError
from turnledger.domain.plan import Ending, Memory, Plan
from turnledger.domain.turns import USER, Turn
from turnledger.domain.values import Caller, CaseKey, stream_id
from turnledger.journal.lookups import load_cases
from turnledger.journal.queries import as_json, as_uuid, sql, uuid_array
from turnledger.journal.reader import NO_CONVERSATION
from turnledger.journal.rows import command_row, read_cards, read_memory, same_json
from turnledger.journal.session import Connection
from turnledger.journal.snapshots import Tables

FENCED = "Another attempt has taken this turn over."


class Opening(NamedTuple):
    caller: Caller
    key: str | None
    metadata: str


def open_conversations(connection: Connection, units: Sequence[Opening]) -> list[tuple[str, dict[str, Any]]]:
    rows = [
        {"n": n, "id": str(uuid4()), "account": account, "user_id": user, "key": key, "metadata": metadata}
        for n, ((account, user), key, metadata) in enumerate(units)
    ]
    batch = {"batch": as_json(rows)}
    connection.execute(sql("open_conversations"), batch)
    opened = connection.execute(sql("opened_conversations"), batch).fetchall()
    return [(conversation, from_json(metadata or "{}")) for conversation, metadata in opened]


class Arrival(NamedTuple):
    turn: Turn
    stored_input: str
    cases: Sequence[CaseKey]
    """Cases that the turn is known to need, to save it a trip."""


class Accepted(NamedTuple):
    memory: Memory
    cards: list[StoredCard]
    snapshots: list[Snapshot]


class Answered(NamedTuple):
    reply: str


class Blocked(NamedTuple):
    """The conversation must first settle this turn. None if a rival accepted one at the same moment."""

    turn: str | None


Acceptance = Accepted | Answered | Blocked


def accept(
    tables: Tables, owner: str, connection: Connection, units: Sequence[Arrival]
) -> list[Acceptance | TurnledgerError]:
    batch = [
        {
            "n": n,
            "id": turn.id,
            "conversation": turn.conversation,
            "account": turn.caller.account,
            "user_id": turn.caller.user,
            "input": stored_input,
            "authority": None if turn.authority is USER else turn.authority.stored(),
            "now": turn.now,
            "card": turn.input.click and as_uuid(turn.input.click.card),
        }
        for n, (turn, stored_input, _) in enumerate(units)
    ]
    results: dict[int, Acceptance | TurnledgerError] = {}
    rows = connection.execute(sql("accept"), {"batch": as_json(batch), "owner": owner}).fetchall()
    # Read only now, so that an erasure finds the row of every turn that saw what it erased.
    try:
        loaded = load_cases(tables, connection, [(unit.turn.caller.account, unit.cases) for unit in units])
    except (Error, TurnledgerError):
        loaded = [[] for _ in units]  # The turns are in, and each reads its own cases instead.
    for n, accepted, answered, first_input, reply, unfinished, memory, cards in rows:
        if accepted:
            snapshots = loaded[n]
            usable = snapshots if isinstance(snapshots, list) else []
            results[n] = Accepted(read_memory(memory), read_cards(cards or ()), usable)
        elif first_input is not None and not same_json(first_input, units[n].stored_input):
            results[n] = Conflict("This key was used for another message. Use a new key.", code="key_reused")
        elif answered:
            results[n] = Answered(reply or Reply(turn_id=units[n].turn.id, blocks=()).stored())
        else:
            results[n] = Blocked(unfinished)
    return [results.get(n) or NotFound(NO_CONVERSATION) for n in range(len(units))]


def take_over(owner: str, connection: Connection, turns: Sequence[str]) -> list[Lease | None]:
    """None if the turn is finished, or if its owner is another host that still lives."""
    with connection.pipeline(), connection.transaction():
        cursors = {
            t: connection.execute(sql("take_over"), {"id": t, "owner": owner}) for t in sorted(set(turns))
        }
    attempts = {turn: cursor.fetchone() for turn, cursor in cursors.items()}
    return [Lease(turn, row[0]) if (row := attempts.pop(turn, None)) else None for turn in turns]


class Admission(NamedTuple):
    lease: Lease
    account: str
    plan: Plan
    commands: Sequence[Command]


def admit(connection: Connection, units: Sequence[Admission]) -> list[bool | TurnledgerError]:
    """False if the clicked card is no longer active. Nothing is written then."""
    batch, commands, closes = [], [], []
    for (turn, attempt), account, plan, pending in units:
        row = {"id": turn, "attempt": attempt, "account": account, "plan": plan.stored()}
        if pending:
            row["commands"] = plan.commands
            commands += [command_row(command) | {"turn": turn, "account": account} for command in pending]
        if click := plan.click:
            row |= {
                "card": click.card,
                "option": click.option,
                "status": "resolving" if pending else click.status,
            }
        closes += [
            {"card": c.card, "turn": turn, "status": c.status, "reason": c.reason} for c in plan.closes
        ]
        batch.append(row)
    parameters = {
        "batch": as_json(batch),
        "commands": as_json(commands),
        "closes": as_json(closes),
        "closed": uuid_array(str(close["card"]) for close in closes),
    }
    try:
        admitted = dict(connection.execute(sql("admit"), parameters).fetchall())
    except errors.NotNullViolation:
        raise Conflict("Another command was admitted under this key.", code="idempotency_mismatch") from None
    return [
        admitted[u.lease.turn] if u.lease.turn in admitted else _admitted_before(connection, u) for u in units
    ]


def _admitted_before(connection: Connection, unit: Admission) -> bool | TurnledgerError:
    held = _hold(connection, unit.lease)
    if held is None:
        return Fenced(FENCED)
    if held[1] == unit.plan.stored():
        return True
    return Conflict("Another plan was admitted for this turn.", code="idempotency_mismatch")


def _hold(connection: Connection, lease: Lease) -> Any:
    return connection.execute(sql("hold_turn"), {"id": lease.turn, "attempt": lease.attempt}).fetchone()


class Raising(NamedTuple):
    lease: Lease
    turn: Turn
    cards: Sequence[CardBody]


def raise_cards(connection: Connection, units: Sequence[Raising]) -> list[list[Card] | TurnledgerError]:
    """Returns the cards as they are stored. One whose case has a card that is resolving is left out."""
    with connection.pipeline(), connection.transaction():
        holds = [
            connection.execute(sql("hold_turn"), {"id": u.lease.turn, "attempt": u.lease.attempt})
            for u in units
        ]
        held = [cursor.fetchone() is not None for cursor in holds]
        cursors = [
            [_raise(connection, unit.turn, body) for body in unit.cards] if mine else None
            for unit, mine in zip(units, held, strict=True)
        ]
    results: list[list[Card] | TurnledgerError] = []
    for unit, raised in zip(units, cursors, strict=True):
        if raised is None:
            results.append(Fenced(FENCED))
            continue
        rows = [(body, cursor.fetchone()) for body, cursor in zip(unit.cards, raised, strict=True)]
        results.append([CardBody.model_validate_json(r[0]).card if r[0] else b.card for b, r in rows if r])
    return results


def _raise(connection: Connection, turn: Turn, body: CardBody) -> Any:
    card, account = body.card, turn.caller.account
    streams = [stream_id(account, binding.case) for binding in body.bindings]
    row = {
        "id": card.id,
        "conversation": turn.conversation,
        "turn": turn.id,
        "stream": streams[0] if streams else None,
        "revision": card.revision,
        "expires_at": card.expires_at,
        "blocking": body.blocking,
        "account": account,
        "kind": card.kind,
        # A review stays in the operators' list when its case changes, and is planned again at their click.
        "bound": uuid_array(streams) if body.blocking else None,
        "body": body.stored(),
        "commands": as_json([command_row(command) for command in body.awaiting]),
    }
    if body.blocking:
        connection.execute(sql("replace_blocking_card"), row)
    return connection.execute(sql("raise_card"), row)


class Delivering(NamedTuple):
    """`plan` is given if it was not admitted."""

    lease: Lease
    reply: Reply
    memory: Memory
    ending: Ending
    plan: Plan | None = None


def deliver(connection: Connection, units: Sequence[Delivering]) -> list[str | TurnledgerError]:
    """Returns each reply exactly as it is stored."""
    replies = [unit.reply.stored() for unit in units]
    batch = [
        {
            "id": lease.turn,
            "attempt": lease.attempt,
            "phase": "failed" if ending.failure == "turn_failed" else "delivered",
            "failure": ending.failure,
            "plan": plan and plan.stored(),
            "ending": ending.stored(),
            "reply": stored,
            "memory": memory.stored(),
        }
        for (lease, reply, memory, ending, plan), stored in zip(units, replies, strict=True)
        if reply.turn_id == lease.turn
    ]
    delivered = {turn for (turn,) in connection.execute(sql("deliver"), {"batch": as_json(batch)}).fetchall()}
    return [
        Conflict("The reply belongs to another turn.", code="identity_mismatch")
        if unit.reply.turn_id != unit.lease.turn
        else stored
        if unit.lease.turn in delivered
        else Fenced(FENCED)
        for unit, stored in zip(units, replies, strict=True)
    ]
