"""What a dispatcher, a webhook or an operator can ask a host for."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from turnledger.actors.services import Services
from turnledger.domain.application_code import wait_for
from turnledger.domain.arguments import InvalidArgument, MissingArgument, parse
from turnledger.domain.errors import Defect, InvalidInput, NotFound, Refused
from turnledger.domain.operation import Operation
from turnledger.domain.sends import Completed, Delivery, StoredSend, Verdict
from turnledger.domain.values import Caller, CaseKey, derive_id, stream_id
from turnledger.journal.inbox import Address, Arrival, Inbox, next_in_line
from turnledger.journal.outbox import Claim, Due, Outbox, Queue
from turnledger.journal.turn_steps import Opening
from turnledger.recovery.deliveries import Remedy, Try, record_tries, remedy
from turnledger.recovery.settlement import (
    Attempted,
    Finding,
    by_expiry,
    by_look_up,
    by_operator,
    by_senders,
    by_webhook,
)

UPDATES = "updates"
"""The key of the conversation that is opened for an owner who has none that fits."""
HEAD_START_SECONDS = 2
"""A webhook's caller drives it itself, so a dispatcher steps in only after this long."""


class Webhook(NamedTuple):
    account: str
    source: str
    key: str
    send: str | None
    operation: str | None
    case: str | None
    arguments: dict[str, Any]


class OutboxRequests:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._app = services.app
        self._read = services.store.read
        self._write = services.writer.transact_together
        self._in_groups = services.writer.in_groups

    async def faults(self) -> Callable[[str], None] | None:
        return self._app.options.faults

    async def due(self, queues: Sequence[Queue], before: datetime | None) -> Due:
        return await self._read(lambda reader: Outbox(reader.connection).due(queues, before))

    async def claim(self, claim: Claim) -> list[StoredSend]:
        return await self._write(lambda c: Outbox(c).claim(claim))

    async def claim_look_ups(self, claim: Claim) -> list[StoredSend]:
        return await self._write(lambda c: Outbox(c).claim_look_ups(claim))

    async def claim_deliveries(self, limit: int, seconds: float) -> list[tuple[str, CaseKey]]:
        return await self._write(lambda c: Inbox(c).claim(limit, seconds))

    async def renew(self, worker: str, ids: Sequence[str], seconds: float) -> dict[str, int]:
        return await self._write(lambda c: Outbox(c).renew(worker, ids, seconds))

    async def expire(self, destination: str, held: Sequence[str], backoff: Sequence[float]) -> int:
        return await self._write(lambda c: by_expiry(c, destination, held, backoff))

    async def settle(self, send: StoredSend, verdict: Verdict, backoff: Sequence[float]) -> bool:
        return await self._in_groups(by_senders, Attempted(send, self._kept(send, verdict), backoff))

    async def reconcile(self, send: StoredSend, verdict: Verdict, backoff: Sequence[float]) -> bool:
        return await self._write(lambda c: by_look_up(c, send, self._kept(send, verdict), backoff))

    async def sends(
        self, account: str, statuses: Sequence[str], limit: int, after: str | None
    ) -> list[StoredSend]:
        return await self._read(
            lambda reader: Outbox(reader.connection).page(account, statuses, limit, after)
        )

    async def settle_send(
        self,
        account: str,
        send_id: str,
        finding: Finding,
        operator: str,
        answer: dict[str, Any] | None,
        reason: str | None,
    ) -> StoredSend:
        send = await self._send(account, send_id)
        if answer is not None and send.answer_operation:
            _check(self._outside_operation(send.answer_operation), answer)
        return await self._write(
            lambda c: by_operator(c, account, send_id, finding, operator, answer, reason)
        )

    async def deliveries(
        self, account: str, statuses: Sequence[str], limit: int, after: str | None
    ) -> list[Delivery]:
        return await self._read(lambda reader: Inbox(reader.connection).page(account, statuses, limit, after))

    async def delivery(self, account: str, id: str) -> Delivery:
        return await self._read(lambda reader: Inbox(reader.connection).get(account, id))

    async def settle_delivery(self, account: str, id: str, action: Remedy, operator: str) -> Delivery:
        return await self._write(lambda c: remedy(c, account, id, action, operator))

    async def receive(self, webhook: Webhook) -> Delivery:
        """Stores it, unless it could never run."""
        account, source, key, send_id, name, case_id, arguments = webhook
        send = await self._send(account, send_id) if send_id else None
        if send and send.destination != source:
            raise NotFound("There is no such send.")
        name = name or (send.answer_operation if send else None)
        if name is None:
            raise InvalidInput("The send names no operation for its answer, so the delivery must name one.")
        operation = self._outside_operation(name)
        case = CaseKey(operation.workflow, case_id or (send.case.id if send else ""))
        if send and case != send.case:
            raise InvalidInput("The send belongs to another case.")
        if (await self._services.store.cases(account, [case]))[0].data is None:
            raise NotFound("There is no such case.")
        once = bool(send and name in (send.answer_operation, send.failure_operation))
        if send and name == send.answer_operation and self._says_nothing(name, arguments):
            raise InvalidInput(f"The answer has none of the arguments of {name}.")
        if send and once:
            known = (send.payload or {}) if name != send.answer_operation else {}
            arguments = self._taken_by(name, known | arguments | {"send": send.id})
        _check(operation, arguments)
        id = derive_id("delivery", account, source, key)
        arrival = Arrival(id, account, case, source, name, arguments, send_id, once)
        return await self._write(lambda c: by_webhook(c, arrival, HEAD_START_SECONDS))

    async def next_try(self, account: str, case: CaseKey) -> Delivery | None:
        """The case's first pending delivery, ready to be a turn, or as it ended if it needs none."""
        delivery, earlier = await self._in_groups(next_in_line, (account, case))
        if delivery is None:
            return None
        if delivery.arguments is None:
            return await self.record_try(delivery, ("erased", "Its arguments were erased."))
        arguments = self._arguments(delivery)
        if earlier and (earlier.arguments is None or self._arguments(earlier) == arguments):
            return await self.record_try(delivery, ("duplicate", "The send already has this answer."))
        if earlier:
            return await self.record_try(delivery, ("already_answered", "The send has another answer."))
        if delivery.conversation is None:
            unpinned, address = delivery, await self._address(account, case)
            delivery = await self._write(lambda c: Inbox(c).pin(unpinned, address))
        return delivery.but(arguments=arguments)

    async def record_try(self, tried: Delivery, refusal: tuple[str, str] | None) -> Delivery:
        return await self._in_groups(record_tries, Try(tried, refusal))

    async def _send(self, account: str, id: str) -> StoredSend:
        return await self._read(lambda reader: Outbox(reader.connection).get(account, id))

    def _outside_operation(self, name: str) -> Operation:
        operation = self._app.operations.get(name)
        if operation is None or operation.via != "outside" or operation.creates or operation.name[0] == "_":
            raise InvalidInput(f'{name!r} is not an operation on an existing case with via="outside".')
        return operation

    def _taken_by(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """A remote's answer holds fields of its own, which the operation need not know."""
        operation = self._app.operations.get(name)
        return {k: v for k, v in arguments.items() if not operation or k in operation.signature.fields}

    def _arguments(self, delivery: Delivery) -> dict[str, Any]:
        given = delivery.arguments or {}
        return self._taken_by(delivery.operation, given | {"send": delivery.send}) if delivery.once else given

    def _kept(self, send: StoredSend, verdict: Verdict) -> Verdict:
        if isinstance(verdict, Completed) and verdict.answer and send.answer_operation:
            name, answer = send.answer_operation, verdict.answer
            return Completed(None if self._says_nothing(name, answer) else self._taken_by(name, answer))
        return verdict

    def _says_nothing(self, name: str, answer: Mapping[str, Any]) -> bool:
        """An acknowledgement such as {"ok": true} must not run an answer operation on its defaults."""
        operation = self._app.operations.get(name)
        wanted = operation.signature.fields.keys() - {"send"} if operation else set()
        return bool(answer and wanted and wanted.isdisjoint(answer))

    async def _address(self, account: str, case: CaseKey) -> Address:
        """The conversation that last wrote the case, if its user may still address it, else the owner's."""
        [snapshot] = await self._services.store.cases(account, [case])
        last = await self._read(lambda reader: Inbox(reader.connection).last_address(account, case))
        if last and snapshot.data is not None:
            caller, directory = Caller(account, last.user), self._app.options.directory
            try:
                found = self._app.workflow(case.workflow).case(snapshot)
                seconds = self._app.limits.load_seconds
                if await wait_for("The directory", seconds, lambda: directory.allows(caller, found)) is True:
                    return last
            except (Refused, Defect):
                pass  # In doubt, only the owner is told.
        user = snapshot.owner or stream_id(account, case)
        conversation, _ = await self._services.writer.open_conversation(
            Opening(Caller(account, user), UPDATES, "{}")
        )
        return Address(conversation, user)


def _check(operation: Operation, arguments: Mapping[str, Any]) -> None:
    try:
        parse(operation, arguments)
    except MissingArgument as missing:
        if missing.name not in (*operation.signature.stored, "send"):
            raise InvalidInput(f"{operation.key} needs the argument {missing.name!r}.") from None
    except InvalidArgument as fault:
        raise InvalidInput(f"The arguments do not fit {operation.key}: {fault}.") from None
