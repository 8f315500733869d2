"""How a send ends. Its row and the deliveries that tell its case change in the caller's one transaction."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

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


class Settlement:
    """`backoff` holds the waits between attempts, so a send has one attempt more than it has waits."""

    def __init__(self, connection: Connection, backoff: Sequence[float] = BACKOFF) -> None:
        self._outbox = Outbox(connection)
        self._inbox = Inbox(connection)
        self._backoff = backoff

    def by_sender(self, claimed: StoredSend, verdict: Verdict) -> bool:
        """False if the lease was lost. An answer then still enters, as any late answer does."""
        send = self._outbox.get(claimed.account, claimed.id, lock=True)
        if (send.status, send.attempts) == ("dispatching", claimed.attempts):
            self._apply(send, verdict)
            return True
        if isinstance(verdict, Completed) and verdict.answer is not None and send.answer_operation:
            self.by_webhook(self._arrival(claimed, send.answer_operation, verdict.answer))
        return False

    def by_expiry(self, destination: str, held: Sequence[str]) -> int:
        """`held` are the caller's own sends, which it is about to settle."""
        expired = self._outbox.lock_expired(destination, held)
        for send in expired:
            if send.deduplicates and send.attempts <= len(self._backoff):
                self._outbox.save(send.but(status="pending", in_doubt=True, reason="lease_expired"))
            else:
                self._apply(send, Unknown("lease_expired"))
        return len(expired)

    def by_look_up(self, asked: StoredSend, verdict: Verdict) -> bool:
        """False if the outcome is still unknown, or was settled in the meantime."""
        send = self._outbox.get(asked.account, asked.id, lock=True)
        if (send.status, send.attempts) != ("outcome_unknown", asked.attempts):
            return False
        if isinstance(verdict, Unknown):
            self._outbox.save(send, due_in=growing_wait(send.look_ups, self._first_wait or 1))
            return False
        self._apply(send.but(in_doubt=False), verdict)
        return True

    def by_operator(
        self,
        account: str,
        send_id: str,
        finding: Finding,
        operator: str,
        answer: Mapping[str, Any] | None = None,
        reason: str | None = None,
    ) -> StoredSend:
        """The same finding again succeeds and changes nothing."""
        send = self._outbox.get(account, send_id, lock=True)
        if answer is not None and not (finding == "completed" and send.answer_operation):
            raise InvalidInput("An answer goes only with a completed send that names an operation for it.")
        if send.status != "outcome_unknown":
            if send.status == ("pending" if finding == "resend" else finding) and send.settled_by:
                return send
            raise Conflict(f"The send is {send.status}. Only an unknown outcome can be settled.")
        send = send.but(settled_by=operator, in_doubt=False)
        if finding == "resend":
            return self._outbox.save(send.but(status="pending", reason=reason and _short(reason)))
        return self._apply(
            send, Completed(answer) if finding == "completed" else Permanent(reason or "failed")
        )

    def by_webhook(self, arrival: Arrival) -> Delivery:
        """One that runs a send's answer or failure operation also ends that send, if it is still open."""
        send = self._outbox.get(arrival.account, arrival.send, lock=True) if arrival.send else None
        delivery = self._inbox.add(arrival)
        same = (delivery.case, delivery.operation, delivery.send) == (
            arrival.case,
            arrival.operation,
            arrival.send,
        )
        if not same or delivery.arguments not in (None, arrival.arguments):
            raise Conflict("Another delivery from this source has this key.", code="idempotency_mismatch")
        if send and arrival.once and send.status not in ("completed", "failed"):
            answered = arrival.operation == send.answer_operation
            self._outbox.save(send.but(status="completed" if answered else "failed", reason=None))
        return delivery

    @property
    def _first_wait(self) -> float:
        return self._backoff[0] if self._backoff else BACKOFF[0]

    def _apply(self, send: StoredSend, verdict: Verdict) -> StoredSend:
        match verdict:
            case Completed(answer):
                if answer is not None and send.answer_operation:
                    # The answer may be a no, so only its own events say what happened.
                    self._inbox.add(self._arrival(send, send.answer_operation, answer))
                    return self._outbox.save(send.but(status="completed", reason=None))
                return self._end(send, "completed", AWAITING_ANSWER if send.answer_operation else None)
            case Retryable(reason) if send.attempts <= len(self._backoff):
                waiting = send.but(status="pending", reason=_short(reason))
                return self._outbox.save(waiting, due_in=self._backoff[send.attempts - 1])
            case Retryable():
                return self._end(send, "outcome_unknown" if send.in_doubt else "failed", "attempts_exhausted")
            case Permanent(reason):
                return self._end(send, "outcome_unknown" if send.in_doubt else "failed", _short(reason))
            case Unknown(reason):
                return self._end(send, "outcome_unknown", _short(reason))

    def _end(self, send: StoredSend, status: OutboxStatus, reason: str | None) -> StoredSend:
        facts = {"send": send.id, "reason": reason}
        ending = facts | {"status": status, "destination": send.destination, "attempt": send.attempt}
        self._inbox.add(self._arrival(send, f"{send.case.workflow}.{END_SEND}", ending, status))
        if status == "failed" and send.failure_operation:
            self._inbox.add(self._arrival(send, send.failure_operation, (send.payload or {}) | facts))
        return self._outbox.save(send.but(status=status, reason=reason), due_in=self._first_wait)

    @staticmethod
    def _arrival(
        send: StoredSend, operation: str, arguments: Mapping[str, Any], status: str | None = None
    ) -> Arrival:
        id = derive_id("outcome", send.attempt, operation, status)
        return Arrival(
            id, send.account, send.case, send.destination, operation, arguments, send.id, once=status is None
        )


def _short(reason: str) -> str:
    return str(storable(str(reason)[:REASON_CHARACTERS]))
