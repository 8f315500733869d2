"""How a send ends. Its row and the deliveries that tell its case change in one transaction."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from turnledger.domain.built_in import END_SEND
from turnledger.domain.errors import Conflict, InvalidInput
from turnledger.domain.sends import (
    Completed,
    Delivery,
    OutboxStatus,
    Permanent,
    Retryable,
    StoredSend,
    Unknown,
    Verdict,
)
from turnledger.domain.turns import storable
from turnledger.domain.values import derive_id
from turnledger.journal.inbox import Arrival, Inbox
from turnledger.journal.outbox import Outbox
from turnledger.journal.session import Connection

Finding = Literal["completed", "failed", "resend"]

BACKOFF = (1.0, 4.0, 16.0, 60.0)
AWAITING_ANSWER = "awaiting_answer"
LONGEST_WAIT = 3600
REASON_CHARACTERS = 500


def growing_wait(failures: int, first: float = 1) -> float:
    return float(min(first * 4 ** min(failures, 16), LONGEST_WAIT))


class Attempted(NamedTuple):
    """`backoff` holds the waits between attempts, so a send has one attempt more than it has waits."""

    send: StoredSend
    verdict: Verdict
    backoff: Sequence[float]


class _Move(NamedTuple):
    """A send as it is to be left, when it is next due, and what its case is to be told."""

    send: StoredSend
    due_in: float = 0
    arrivals: Sequence[Arrival] = ()


def by_senders(connection: Connection, attempts: Sequence[Attempted]) -> list[bool]:
    """False for each whose lease was lost. Its answer then still enters, as any late answer does."""
    counted, moves, late = [], [], []
    with connection.transaction():
        sends = Outbox(connection).lock(one.send.id for one in attempts)
        for claimed, verdict, backoff in attempts:
            send = sends[claimed.id]
            counted.append(held := (send.status, send.attempts) == ("dispatching", claimed.attempts))
            if held:
                moves.append(_judge(send, verdict, backoff))
                sends[send.id] = moves[-1].send
            elif isinstance(verdict, Completed) and verdict.answer is not None and send.answer_operation:
                late.append(_arrival(claimed, send.answer_operation, verdict.answer))
        _write(connection, moves)
        for arrival in late:
            by_webhook(connection, arrival)
    return counted


def by_expiry(connection: Connection, destination: str, held: Sequence[str], backoff: Sequence[float]) -> int:
    """`held` are the caller's own sends, which it is about to settle."""
    moves = [
        _Move(send.but(status="pending", in_doubt=True, reason="lease_expired"))
        if send.deduplicates and send.attempts <= len(backoff)
        else _judge(send, Unknown("lease_expired"), backoff)
        for send in Outbox(connection).lock_expired(destination, held)
    ]
    _write(connection, moves)
    return len(moves)


def by_look_up(connection: Connection, asked: StoredSend, verdict: Verdict, backoff: Sequence[float]) -> bool:
    """False if the outcome is still unknown, or was settled in the meantime."""
    send = Outbox(connection).get(asked.account, asked.id, lock=True)
    if (send.status, send.attempts) != ("outcome_unknown", asked.attempts):
        return False
    if isinstance(verdict, Unknown):
        _write(connection, [_Move(send, growing_wait(send.look_ups, _first_wait(backoff) or 1))])
        return False
    _write(connection, [_judge(send.but(in_doubt=False), verdict, backoff)])
    return True


def by_operator(
    connection: Connection,
    account: str,
    send_id: str,
    finding: Finding,
    operator: str,
    answer: Mapping[str, Any] | None,
    reason: str | None,
) -> StoredSend:
    """The same finding again succeeds and changes nothing."""
    outbox = Outbox(connection)
    send = outbox.get(account, send_id, lock=True)
    if answer is not None and not (finding == "completed" and send.answer_operation):
        raise InvalidInput("An answer goes only with a completed send that names an operation for it.")
    if send.status != "outcome_unknown":
        if send.status == ("pending" if finding == "resend" else finding) and send.settled_by:
            return send
        raise Conflict(f"The send is {send.status}. Only an unknown outcome can be settled.")
    send = send.but(settled_by=operator, in_doubt=False)
    if finding == "resend":
        move = _Move(send.but(status="pending", reason=reason and _short(reason)))
    else:
        move = _judge(
            send, Completed(answer) if finding == "completed" else Permanent(reason or "failed"), BACKOFF
        )
    _write(connection, [move])
    return outbox.get(account, send_id)


def by_webhook(connection: Connection, arrival: Arrival, due_in: float = 0) -> Delivery:
    """One that runs a send's answer or failure operation also ends that send, if it is still open."""
    outbox, inbox = Outbox(connection), Inbox(connection)
    send = outbox.get(arrival.account, arrival.send, lock=True) if arrival.send else None
    inbox.add([arrival], due_in=due_in)
    stored = inbox.get(arrival.account, arrival.id)
    same = (stored.case, stored.operation, stored.send) == (arrival.case, arrival.operation, arrival.send)
    if not same or stored.arguments not in (None, arrival.arguments):
        raise Conflict("Another delivery from this source has this key.", code="idempotency_mismatch")
    if send and arrival.once and send.status not in ("completed", "failed"):
        answered = arrival.operation == send.answer_operation
        outbox.save([(send.but(status="completed" if answered else "failed", reason=None), 0)])
    return stored


def _write(connection: Connection, moves: Sequence[_Move]) -> None:
    if arrivals := [arrival for move in moves for arrival in move.arrivals]:
        Inbox(connection).add(arrivals)
    Outbox(connection).save((move.send, move.due_in) for move in moves)


def _judge(send: StoredSend, verdict: Verdict, backoff: Sequence[float]) -> _Move:
    undelivered: OutboxStatus = "outcome_unknown" if send.in_doubt else "failed"
    match verdict:
        case Completed(answer) if answer is not None and send.answer_operation:
            # The answer may be a no, so only its own events say what happened.
            told = _arrival(send, send.answer_operation, answer)
            return _Move(send.but(status="completed", reason=None), arrivals=[told])
        case Completed():
            return _end(send, "completed", AWAITING_ANSWER if send.answer_operation else None, backoff)
        case Retryable(reason) if send.attempts <= len(backoff):
            return _Move(send.but(status="pending", reason=_short(reason)), backoff[send.attempts - 1])
        case Retryable():
            return _end(send, undelivered, "attempts_exhausted", backoff)
        case Permanent(reason):
            return _end(send, undelivered, _short(reason), backoff)
        case Unknown(reason):
            return _end(send, "outcome_unknown", _short(reason), backoff)


def _end(send: StoredSend, status: OutboxStatus, reason: str | None, backoff: Sequence[float]) -> _Move:
    facts = {"send": send.id, "reason": reason}
    ending = facts | {"status": status, "destination": send.destination, "attempt": send.attempt}
    told = [_arrival(send, f"{send.case.workflow}.{END_SEND}", ending, status)]
    if status == "failed" and send.failure_operation:
        told.append(_arrival(send, send.failure_operation, (send.payload or {}) | facts))
    return _Move(send.but(status=status, reason=reason), _first_wait(backoff), told)


def _first_wait(backoff: Sequence[float]) -> float:
    return (backoff or BACKOFF)[0]


def _arrival(
    send: StoredSend, operation: str, arguments: Mapping[str, Any], status: str | None = None
) -> Arrival:
    id = derive_id("outcome", send.attempt, operation, status)
    return Arrival(
        id, send.account, send.case, send.destination, operation, arguments, send.id, once=status is None
    )


def _short(reason: str) -> str:
    return str(storable(str(reason)[:REASON_CHARACTERS]))
