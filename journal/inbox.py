"""The inbox's rows, on one connection. Each case's deliveries are a queue, and only its first is due."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from turnledger.domain.errors import NotFound
from turnledger.domain.plan import Ending, Plan
from turnledger.domain.sends import Delivery
from turnledger.domain.turns import Phase
from turnledger.domain.values import CaseKey, stream_id
from turnledger.journal.outbox import FIRST_PAGE
from turnledger.journal.queries import as_json, as_uuid, sql, uuid_array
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


class NextInLine(NamedTuple):
    """A case's first pending delivery, and the one that has already run its operation for its send."""

    delivery: Delivery | None = None
    earlier: Delivery | None = None


class Inbox:
    def __init__(self, connection: Connection) -> None:
        self._execute = connection.execute
        self._rows = Reader(connection).rows

    def lock(self, rows: Iterable[Arrival | Delivery]) -> None:
        """Their cases. Without it, a delivery added while the one before it ends would never become due."""
        self._rows("hold_keys", keys=_streams(rows))

    def add(self, arrivals: Sequence[Arrival], *, due_in: float = 0) -> None:
        """An id that is taken keeps its row. One for a send goes to that send's conversation."""
        batch = [
            one._asdict()
            | {
                "n": n,
                "stream": stream_id(one.account, one.case),
                "arguments": to_json(one.arguments).decode(),
            }
            | {"workflow": one.case.workflow, "case_id": one.case.id, "case": None}
            for n, one in enumerate(arrivals)
        ]
        self.lock(arrivals)
        self._execute(sql("add_deliveries"), {"batch": as_json(batch)})
        self._execute(sql("promote_deliveries"), {"streams": _streams(arrivals), "seconds": due_in})

    def get(self, account: str, delivery: str) -> Delivery:
        found = self.by_id([delivery]).get(delivery)
        if found is None or found.account != account:
            raise NotFound("There is no such delivery.")
        return found

    def by_id(self, ids: Iterable[str]) -> dict[str, Delivery]:
        return {
            one.id: one for one in self._deliveries("deliveries_by_id", ids=uuid_array(filter(as_uuid, ids)))
        }

    def claim(self, limit: int, seconds: float) -> list[tuple[str, CaseKey]]:
        """Cases with a delivery due. The claim only saves work: two drivers of one try share its turn."""
        rows = self._rows("claim_deliveries", limit=limit, seconds=seconds)
        return [(account, CaseKey(workflow, case_id)) for account, workflow, case_id in rows]

    def pin(self, delivery: Delivery, address: Address) -> Delivery:
        """The first address wins."""
        self._execute(sql("pin_delivery"), address._asdict() | {"id": delivery.id})
        return self.get(delivery.account, delivery.id)

    def save(self, deliveries: Collection[tuple[Delivery, float]]) -> None:
        """Each with the seconds until it is due. The caller holds the cases' locks.

        One that becomes pending again goes to the back of its queue.
        """
        batch = [one.model_dump(include=_SAVED) | {"due_in": due_in} for one, due_in in deliveries]
        self._execute(sql("save_deliveries"), {"batch": as_json(batch)})
        self._execute(
            sql("promote_deliveries"), {"streams": _streams(d for d, _ in deliveries), "seconds": 0}
        )

    def page(self, account: str, statuses: Sequence[str], limit: int, after: str | None) -> list[Delivery]:
        after = self.get(account, after).id if after else FIRST_PAGE
        return self._deliveries(
            "deliveries", account=account, statuses=list(statuses), limit=limit, after=after
        )

    def tried(self, turns: Iterable[str]) -> dict[str, Tried]:
        rows = self._rows("turns_of_deliveries", ids=uuid_array(turns))
        return {
            turn: Tried(
                phase,
                command_status,
                Plan.model_validate_json(plan) if plan else None,
                Ending.model_validate_json(ending) if ending else None,
            )
            for turn, phase, command_status, plan, ending in rows
        }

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


def next_in_line(connection: Connection, cases: Sequence[tuple[str, CaseKey]]) -> list[NextInLine]:
    found = {}
    for first, earlier in Reader(connection).rows(
        "first_deliveries", streams=uuid_array(stream_id(*c) for c in cases)
    ):
        delivery = Delivery.model_validate_json(first)
        found[delivery.account, delivery.case] = NextInLine(
            delivery, Delivery.model_validate_json(earlier) if earlier else None
        )
    return [found.get(case, NextInLine()) for case in cases]


def _streams(rows: Iterable[Arrival | Delivery]) -> str:
    """In one order, so that two hosts cannot deadlock."""
    return uuid_array(sorted({stream_id(row.account, row.case) for row in rows}))
