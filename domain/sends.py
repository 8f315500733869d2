"""A send on its way out, what its sender can report, and a delivery on its way in."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol

from turnledger.domain.values import CaseKey, Value, derive_id

OutboxStatus = Literal["pending", "dispatching", "completed", "failed", "outcome_unknown"]
InboxStatus = Literal["pending", "applied", "duplicate", "refused", "discarded"]


@dataclass(frozen=True)
class Message:
    """What a sender gets. `key` is the idempotency key: the same on every attempt, and the send's id."""

    key: str
    attempt: str
    account: str
    case: CaseKey
    destination: str
    payload: Mapping[str, Any]


@dataclass(frozen=True)
class Completed:
    """The remote took it. `answer` holds arguments for the send's answer operation, if it gave any yet."""

    answer: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Permanent:
    """The remote refused it, and it had no effect."""

    reason: str = "refused"


@dataclass(frozen=True)
class Retryable:
    """It provably was not received."""

    reason: str = "not_received"


@dataclass(frozen=True)
class Unknown:
    """It may or may not have had its effect. Any doubt is this."""

    reason: str = "no_answer"


Verdict = Completed | Permanent | Retryable | Unknown


class Sender(Protocol):
    """Carries messages to one outside system. If it raises, the outcome is unknown.

    It may also have `deduplicates = True`, if the remote acts once for each key however often it gets it,
    and `async look_up(message) -> Verdict`, which asks the remote what became of an unknown outcome.
    """

    async def send(self, message: Message, /) -> Verdict: ...


class StoredSend(Value):
    """A row of the outbox. `payload` is None once erased."""

    id: str
    account: str
    case: CaseKey
    conversation: str | None
    destination: str
    payload: dict[str, Any] | None
    answer_operation: str | None
    failure_operation: str | None
    status: OutboxStatus
    attempts: int
    look_ups: int
    deduplicates: bool
    in_doubt: bool
    worker: str | None
    settled_by: str | None
    reason: str | None
    created_at: datetime
    claimed_at: datetime | None

    @property
    def attempt(self) -> str:
        """The id of the latest attempt."""
        return derive_id("attempt", self.id, self.attempts)

    def message(self) -> Message:
        return Message(self.id, self.attempt, self.account, self.case, self.destination, self.payload or {})


class Delivery(Value):
    """Something that came from outside, to run as one operation. `code` says why its last try did not."""

    id: str
    account: str
    case: CaseKey
    source: str
    operation: str
    arguments: dict[str, Any] | None
    send: str | None
    once: bool
    conversation: str | None
    user: str | None
    locale: str | None
    timezone: str | None
    turn: str | None
    status: InboxStatus
    tries: int
    failures: int
    code: str | None
    reason: str | None
    settled_by: str | None
    created_at: datetime

    @property
    def turn_key(self) -> str:
        """Whoever drives this try drives the same turn."""
        return f"{self.id}.{self.tries}"
