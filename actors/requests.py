"""What a client can ask a host for, besides a turn."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from turnledger.actors.outbox_signals import CountedOutboxRequests
from turnledger.actors.services import Services
from turnledger.domain.application_code import wait_for
from turnledger.domain.batch import Batch
from turnledger.domain.blocks import Card
from turnledger.domain.built_in import CREATE
from turnledger.domain.cases import Snapshot
from turnledger.domain.commands import Command
from turnledger.domain.errors import Conflict, InvalidInput, NotFound, Refused, explain
from turnledger.domain.policy import NEEDS_PROOF, Origin
from turnledger.domain.scene import PastTurn
from turnledger.domain.turns import Limits
from turnledger.domain.values import Caller, CaseKey, derive_id
from turnledger.journal.reader import Reader
from turnledger.journal.signals import totals
from turnledger.journal.turn_steps import Opening


class Requests:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._app = services.app
        self._read = services.store.read
        self._outbox = CountedOutboxRequests(services)

    async def outbox(self, method: str, *args: Any) -> Any:
        return await getattr(self._outbox, method)(*args)

    async def limits(self) -> Limits:
        return self._app.limits

    async def traced(self) -> bool:
        return self._services.spans is not None

    async def signal_totals(self) -> dict[str, float]:
        await self._services.tally.report()
        return await self._read(totals)

    async def ping(self) -> None:
        await self._read(lambda reader: reader.rows("ping"))

    async def open_conversation(
        self, caller: Caller, key: str | None, metadata: str
    ) -> tuple[str, dict[str, Any]]:
        return await self._services.writer.open_conversation(Opening(caller, key, metadata))

    async def find_conversation(
        self, account: str, conversation: str, user: str | None
    ) -> tuple[str, dict[str, Any]]:
        return await self._read(lambda reader: reader.conversation(account, conversation, user))

    async def turns(
        self, caller: Caller, conversation: str, limit: int, before: int | None, after: int | None
    ) -> list[PastTurn]:
        def read(reader: Reader) -> list[PastTurn]:
            reader.conversation(caller.account, conversation, caller.user)
            return reader.turns(
                conversation, self._app.options.clock(), limit=limit, before=before, after=after
            )

        return await self._read(read)

    async def load_case(self, account: str, case: CaseKey) -> Snapshot:
        self._app.workflow(case.workflow)
        [snapshot] = await self._services.store.cases(account, [case])
        if snapshot.data is None:
            raise NotFound("There is no such case.")
        return snapshot

    async def create_case(self, account: str, case: CaseKey, state: bytes, owner: str | None) -> Snapshot:
        workflow = self._app.workflow(case.workflow)
        try:
            state = workflow.codec.dump(workflow.codec.parse(state))
        except ValidationError as error:
            raise InvalidInput(
                f"The state is not a valid {workflow.state.__name__}: {explain(error)}."
            ) from None
        named = workflow.own_owner(state)
        if owner and named and owner != named:
            raise InvalidInput("The owner given is not the one that the state names.")
        operation = self._app.operations[f"{workflow.name}.{CREATE}"]
        command = Command(
            id=derive_id("create", account, *case),
            operation=operation.key,
            case=case,
            policy=operation.policy,
            user=owner or named or "",
            now=self._app.options.clock(),
            origin=Origin(kind="internal_policy"),
            arguments={"state": from_json(state)},
        )
        exists = Conflict(
            f"The {workflow.name} already exists, with another state or owner.", code="case_exists"
        )
        try:
            written = await self._services.execute(
                Batch(account, [command], {case: Snapshot(case)}, owner=owner)
            )
        except Conflict:
            raise exists from None
        if written:
            return written[0]
        [(first, _)] = await self._read(lambda reader: reader.commands(account, [command.id]))
        if first.user != command.user:
            raise exists
        return await self.load_case(account, case)

    async def verify(self, caller: Caller, conversation: str, card_id: str, proof: str) -> bool:
        """The proof goes no further than this, and is never stored."""
        verifier = self._app.options.verifier

        def read(reader: Reader) -> list[Card]:
            reader.conversation(caller.account, conversation, caller.user)
            return [c.body.card for c in reader.cards(conversation, card_id) if c.id == card_id and c.body]

        cards = await self._read(read)
        if not (verifier and cards and cards[0].kind in NEEDS_PROOF):
            return False
        try:
            seconds = self._app.limits.load_seconds
            return await wait_for("The verifier", seconds, lambda: verifier(caller, cards[0], proof)) is True
        except Refused:
            return False

    async def reviews(self, account: str, limit: int) -> list[tuple[Card, str, str]]:
        """Each card with its conversation and the user who asked."""
        now = self._app.options.clock()
        found = await self._read(lambda reader: reader.open_reviews(account, now, limit))
        return [(card.body.card, card.conversation, user) for card, user in found if card.body]

    async def review_of(self, account: str, card_id: str) -> tuple[str, str]:
        """The conversation and the user that a review came from."""

        def read(reader: Reader) -> tuple[str, str]:
            card = reader.card(account, card_id)
            if not (card.body and card.body.for_operator):
                raise NotFound("There is no such card.")
            return card.conversation, reader.conversation(account, card.conversation, None)[0]

        return await self._read(read)

    async def invalidate_card(self, account: str, card_id: str) -> None:
        await self._services.writer.invalidate_card(account, card_id)
