"""The client's methods for webhooks, and for operators who look after sends and deliveries."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, get_args

from pydantic_core import to_json

from turnledger.actors.chat import Link
from turnledger.actors.outbox_link import OutboxLink
from turnledger.actors.outbox_requests import Webhook
from turnledger.domain.errors import InvalidInput
from turnledger.domain.sends import Delivery, InboxStatus, OutboxStatus, StoredSend
from turnledger.recovery.deliveries import Remedy
from turnledger.recovery.senders import as_arguments
from turnledger.recovery.settlement import Finding


class OutsideEffects:
    link: Link

    @cached_property
    def outbox(self) -> OutboxLink:
        """What an `OutboxDispatcher` works through."""
        return OutboxLink(self.link)

    async def deliver(
        self,
        *,
        account: str,
        source: str,
        key: str,
        send: str | None = None,
        operation: str | None = None,
        case: str | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> Delivery:
        """Enters a webhook that the caller has verified, once for each `source` and `key`.

        It names a `send` to that source, whose answer it is, or else an `operation` and a `case`.
        It is stored before it runs, so one that comes back pending is finished by a dispatcher.
        """
        if send is None and (operation is None or case is None):
            raise InvalidInput("A delivery names a send, or an operation and a case.")
        self._check_ids(account=account, source=source, key=key)
        named = {"send": send, "operation": operation, "case": case}
        self._check_ids(**{what: value for what, value in named.items() if value is not None})
        given = self._arguments({} if arguments is None else arguments)
        webhook = Webhook(account, source, key, send, operation, case, given)
        return await self._entered(await self.outbox.call(account, None, "receive", webhook))

    async def sends(
        self, *, account: str, status: OutboxStatus | None = None, limit: int = 50, after: str | None = None
    ) -> list[StoredSend]:
        """One page, oldest first. `after` is the id of the last send of the page before."""
        return await self._page("sends", account, status, get_args(OutboxStatus), limit, after)

    async def settle_send(
        self,
        send: str,
        outcome: Finding,
        *,
        account: str,
        operator: str,
        answer: Mapping[str, Any] | None = None,
        reason: str | None = None,
    ) -> StoredSend:
        """Settles an unknown outcome: "completed", "failed", or "resend" if it certainly never arrived."""
        self._check_ids(account=account, operator=operator, send=send)
        _check_choice("outcome", outcome, get_args(Finding))
        given = None if answer is None else self._arguments(answer)
        settled: StoredSend = await self.outbox.call(
            account, None, "settle_send", account, send, outcome, operator, given, reason
        )
        await self.outbox.drain(account, settled.case)
        return settled

    async def deliveries(
        self, *, account: str, status: InboxStatus | None = None, limit: int = 50, after: str | None = None
    ) -> list[Delivery]:
        """One page, oldest first. One that is stuck is pending, with `failures` and a `code`."""
        return await self._page("deliveries", account, status, get_args(InboxStatus), limit, after)

    async def settle_delivery(
        self, delivery: str, action: Remedy, *, account: str, operator: str
    ) -> Delivery:
        """Runs a refused or stuck delivery again ("retry"), or lets the case go on without it ("discard")."""
        self._check_ids(account=account, operator=operator, delivery=delivery)
        _check_choice("action", action, get_args(Remedy))
        return await self._entered(
            await self.outbox.call(account, None, "settle_delivery", account, delivery, action, operator)
        )

    async def _entered(self, delivery: Delivery) -> Delivery:
        if delivery.status != "pending":
            return delivery
        account, case = delivery.account, delivery.case
        last = await self.outbox.drain(account, case, until=delivery.id)
        if last and last.id == delivery.id:
            return last
        now: Delivery = await self.outbox.call(account, case, "delivery", account, delivery.id)
        return now

    async def _page(
        self,
        method: str,
        account: str,
        status: str | None,
        known: tuple[str, ...],
        limit: int,
        after: str | None,
    ) -> list[Any]:
        self._check_ids(account=account)
        self.link.check_page(limit)
        if status is not None:
            _check_choice("status", status, known)
        statuses = [status] if status else known
        return list(await self.outbox.call(account, None, method, account, statuses, limit, after))

    def _check_ids(self, **ids: str) -> None:
        for what, value in ids.items():
            self.link.limits.check_id(what, value)

    def _arguments(self, value: object) -> dict[str, Any]:
        arguments, limits = as_arguments(value), self.link.limits
        limits.check_count("bytes in the arguments", len(to_json(arguments)), limits.request_bytes)
        return arguments


def _check_choice(what: str, value: str, known: tuple[str, ...]) -> None:
    if value not in known:
        raise InvalidInput(f"The {what} must be one of {', '.join(known)}.")
