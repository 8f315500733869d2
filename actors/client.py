"""The client: the same whether the hosts are embedded, on a cluster or in this process."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple, overload

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, from_json, to_json

from turnledger.actors.chat import Chat, Link, id_of
from turnledger.actors.outside_effects import OutsideEffects
from turnledger.actors.placement import Router
from turnledger.domain.blocks import Card, Reply
from turnledger.domain.cases import Case, S, Snapshot
from turnledger.domain.errors import InvalidInput, NotAllowed, NotFound
from turnledger.domain.turns import Authority, check_values, storable
from turnledger.domain.values import Caller, CaseKey
from turnledger.domain.workflow import Workflow
from turnledger.journal.queries import as_uuid
from turnledger.journal.reader import NO_CONVERSATION


class Review(NamedTuple):
    card: Card
    conversation: str
    user: str


class Client(OutsideEffects):
    def __init__(self, link: Link) -> None:
        self.link = link
        self.limits = link.limits

    @classmethod
    async def over(cls, router: Router) -> "Client":
        return cls(Link(router, await router.call(0, "limits"), traced=await router.call(0, "traced")))

    async def conversation(
        self,
        *,
        account: str,
        user: str,
        key: str | None = None,
        id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Chat:
        """The user's conversation under this `key`, made if it is new; or an existing one by its `id`."""
        if id is not None:
            if key is not None or metadata is not None:
                raise InvalidInput("Give a conversation's id, or its key and metadata, but not both.")
            chat = self.chat(account, user, id)
            _, stored = await self.link.call(account, id, "find_conversation", account, id, user)
            return Chat(self.link, chat.caller, id, stored)
        caller = self._caller(account, user)
        if key is not None:
            self.limits.check_id("key", key)
        if not isinstance(metadata, Mapping | None):
            raise InvalidInput("The metadata must be a mapping.")
        check_values(dict(metadata or {}), self.limits.nesting)
        data = _as_json("metadata", storable(dict(metadata or {})))
        self.limits.check_count("bytes of metadata", len(data), self.limits.request_bytes)
        opened = await self.link.call(account, user, "open_conversation", caller, key, data.decode())
        return Chat(self.link, caller, *opened)

    async def user_of(self, conversation: str, *, account: str) -> str:
        """Whose conversation this is, for an operator of its account."""
        self.limits.check_id("account", account)
        user: str = (await self.link.call(account, "", "find_conversation", account, conversation, None))[0]
        return user

    async def ping(self) -> None:
        """Returns once every host has read from the database."""
        router = self.link.router
        await asyncio.gather(*(router.call(host, "ping") for host in range(len(router.channels))))

    def chat(self, account: str, user: str, id: str) -> Chat:
        """A handle made with no round trip. Each use checks that the conversation is this user's."""
        caller = self._caller(account, user)
        if not as_uuid(id):
            raise NotFound(NO_CONVERSATION)
        return Chat(self.link, caller, id)

    @overload
    async def create_case(
        self, workflow: Workflow[S], case_id: str, state: S, *, account: str, owner: str | None = None
    ) -> Case[S]: ...

    @overload
    async def create_case(
        self, workflow: str, case_id: str, state: Mapping[str, Any], *, account: str, owner: str | None = None
    ) -> Case[Any]: ...

    async def create_case(
        self,
        workflow: Workflow[Any] | str,
        case_id: str,
        state: Any,
        *,
        account: str,
        owner: str | None = None,
    ) -> Case[Any]:
        """The same call again changes nothing, and returns the case as it is now."""
        key = self._key(workflow, case_id, account)
        if owner is not None:
            self.limits.check_id("owner", owner)
        data = _as_json("state", state)
        self.limits.check_count("bytes in the state", len(data), self.limits.snapshot_bytes)
        return _case(
            workflow, await self.link.call(account, "\0".join(key), "create_case", account, key, data, owner)
        )

    @overload
    async def load_case(self, workflow: Workflow[S], case_id: str, *, account: str) -> Case[S]: ...

    @overload
    async def load_case(self, workflow: str, case_id: str, *, account: str) -> Case[Any]: ...

    async def load_case(self, workflow: Workflow[Any] | str, case_id: str, *, account: str) -> Case[Any]:
        """Given a workflow's name instead of the workflow, the state is plain JSON data."""
        key = self._key(workflow, case_id, account)
        return _case(workflow, await self.link.call(account, "\0".join(key), "load_case", account, key))

    async def reviews(self, *, account: str, limit: int = 50) -> list[Review]:
        """The requests that wait for a professional's review, oldest first."""
        self.limits.check_id("account", account)
        self.link.check_page(limit)
        return [Review(*found) for found in await self.link.call(account, "", "reviews", account, limit)]

    async def review(
        self, card: Card | str, *, account: str, operator: str, approve: bool, key: str | None = None
    ) -> Reply:
        """Answers a review. The reply is also added to the conversation that asked."""
        card_id = id_of(card)
        self._caller(account, operator)
        conversation, user = await self.link.call(account, "", "review_of", account, card_id)
        if operator == user:
            raise NotAllowed("A request cannot be reviewed by the user who made it.", code="self_review")
        click = {"card": card_id, "option": "confirm" if approve else "decline"}
        chat = self.chat(account, user, conversation)
        return Reply.model_validate_json(
            await chat.take({"click": click}, key=key, authority=Authority(operator=operator))
        )

    async def invalidate_card(self, card: Card | str, *, account: str) -> None:
        """An operator's way to withdraw any active card."""
        self.limits.check_id("account", account)
        await self.link.call(account, "", "invalidate_card", account, id_of(card))

    def _caller(self, account: str, user: str) -> Caller:
        self.limits.check_id("account", account)
        self.limits.check_id("user", user)
        return Caller(account, user)

    def _key(self, workflow: Workflow[Any] | str, case_id: str, account: str) -> CaseKey:
        if not isinstance(workflow, Workflow | str):
            raise InvalidInput("Give the Workflow or its name, not the class of its state.")
        key = CaseKey(workflow if isinstance(workflow, str) else workflow.name, case_id)
        for what, value in (("account", account), ("workflow", key.workflow), ("case id", case_id)):
            self.limits.check_id(what, value)
        return key


def _as_json(what: str, value: object) -> bytes:
    try:
        if isinstance(value, BaseModel):
            return value.model_dump_json(round_trip=True, by_alias=False).encode()
        return to_json(value, inf_nan_mode="null")
    except (PydanticSerializationError, ValueError) as error:
        raise InvalidInput(f"The {what} cannot be written as JSON: {error}.") from None


def _case(workflow: Workflow[Any] | str, snapshot: Snapshot) -> Case[Any]:
    if not isinstance(workflow, str):
        return workflow.case(snapshot)
    return Case(
        workflow, snapshot.case.id, snapshot.revision, snapshot.owner, from_json(snapshot.data or b"")
    )
