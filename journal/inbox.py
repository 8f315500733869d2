"""The inbox's rows, on one connection. Each case's deliveries are a queue, and only its first is due."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from turnledger.domain.errors import NotFound
from turnledger.domain.plan import Ending, Plan
from turnledger.domain.sends import Delivery
from turnledger.domain.turns import Phase
from turnledger.domain.values import CaseKey, stream_id
from turnledger.journal.outbox import FIRST_PAGE
from turnledger.journal.queries import as_uuid, sql
from turnledger.journal.reader import Reader
from turnledger.journal.session import Connection

_SAVED = {"id", "status", "tries", "failures", "code", "once", "reason", "conversation", "turn", "settled_by"}


class Arrival(NamedTuple):
    id: str
    account: str
    case: CaseKey
    source: str
    operation: str
    arguments: Mapping[str, Any]
    send: str | None = None
    once: bool = False
    due_in: float = 0


class Tried(NamedTuple):
    """The turn of one try, as the journal has it."""

    phase: Phase
    command_status: str | None
    plan: Plan | None
    ending: Ending | None


class Address(NamedTuple):
    conversation: str
    user: str
    locale: str | None = None
    timezone: str | None = None


class Inbox:
    def __init__(self, connection: Connection) -> None:
        self._execute = connection.execute
        self._rows = Reader(connection).rows

    def lock(self, account: str, case: CaseKey) -> None:
        """Without it, a delivery added while the one before it ends would never become due."""
        self._rows("hold_key", key=stream_id(account, case))

    def add(self, arrival: Arrival) -> Delivery:
        """The row under this id, which may be an earlier one. One for a send goes to its conversation."""
        account, case = arrival.account, arrival.case
        self.lock(account, case)
        row = arrival._asdict() | {"arguments": to_json(arrival.arguments).decode()}
        added = self._deliveries(
            "add_delivery", **row, stream=stream_id(account, case), workflow=case.workflow, case_id=case.id
        )
        return added[0] if added else self.get(account, arrival.id)

    def get(self, account: str, delivery: str) -> Delivery:
        found = self._deliveries("delivery", account=account, id=as_uuid(delivery))
        if not found:
            raise NotFound("There is no such delivery.")
        return found[0]

    def first(self, account: str, case: CaseKey) -> Delivery | None:
        return next(iter(self._deliveries("first_delivery", stream=stream_id(account, case))), None)

    def applied_before(self, delivery: Delivery) -> Delivery | None:
        """The delivery that has already run this operation for this send."""
        found = self._deliveries("applied_for_send", send=delivery.send, operation=delivery.operation)
        return next(iter(found), None)

    def claim(self, limit: int, seconds: float) -> list[tuple[str, CaseKey]]:
        """Cases with a delivery due. The claim only saves work: two drivers of one try share its turn."""
        rows = self._rows("claim_deliveries", limit=limit, seconds=seconds)
        return [(account, CaseKey(workflow, case_id)) for account, workflow, case_id in rows]

    def pin(self, delivery: Delivery, address: Address) -> Delivery:
        """The first address wins."""
        self._execute(sql("pin_delivery"), address._asdict() | {"id": delivery.id})
        return self.get(delivery.account, delivery.id)

    def save(self, delivery: Delivery, *, due_in: float = 0) -> Delivery:
        """The caller holds the case's lock. One that becomes pending again goes to the back of the queue."""
        self._execute(sql("save_delivery"), delivery.model_dump(include=_SAVED) | {"seconds": due_in})
        self._execute(sql("promote_delivery"), {"stream": stream_id(delivery.account, delivery.case)})
        return delivery

    def page(self, account: str, statuses: Sequence[str], limit: int, after: str | None) -> list[Delivery]:
        after = self.get(account, after).id if after else FIRST_PAGE
        return self._deliveries(
            "deliveries", account=account, statuses=list(statuses), limit=limit, after=after
        )

    def tried(self, turn: str) -> Tried | None:
        for phase, command_status, plan, ending in self._rows("turn_of_delivery", id=turn):
            return Tried(
                phase,
                command_status,
                Plan.model_validate_json(plan) if plan else None,
                Ending.model_validate_json(ending) if ending else None,
            )
        return None

    def last_address(self, account: str, case: CaseKey) -> Address | None:
        """The conversation that last wrote the case, with the locale and time zone of its latest turn."""
        for conversation, user, text in self._rows(
            "last_conversation_of_case", stream=stream_id(account, case)
        ):
            given = from_json(text or "{}")
            return Address(conversation, user, given.get("locale"), given.get("timezone"))
        return None

    def _deliveries(self, statement: str, /, **parameters: Any) -> list[Delivery]:
        return [Delivery.model_validate_json(text) for (text,) in self._rows(statement, **parameters)]
