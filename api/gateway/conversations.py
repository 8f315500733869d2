"""A user's routes: conversations, turns, history and the feed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from functools import partial
from time import time
from typing import Annotated, Any

from fastapi import FastAPI, Header, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.sse import format_sse_event
from pydantic import Field

from turnledger.actors.chat import Chat
from turnledger.actors.client import Client
from turnledger.domain.blocks import Reply
from turnledger.domain.errors import InvalidInput
from turnledger.domain.scene import PastTurn
from turnledger.domain.turns import Click, TurnInput
from turnledger.domain.values import Value
from turnledger.gateway import streams
from turnledger.gateway.door import json_object
from turnledger.gateway.identity import identity_of
from turnledger.gateway.openapi import json_body
from turnledger.gateway.problems import READING, WRITING, documented
from turnledger.gateway.shares import Allowance, GatewayLimits

_LAST_CURSOR = 2**53


class Me(Value):
    account: str
    user: str
    operator: bool


class NewConversation(Value):
    key: str | None = Field(
        default=None, description="The same key always gives this user's same conversation."
    )
    metadata: dict[str, Any] = Field(default_factory=dict)


class Conversation(Value):
    id: str
    metadata: dict[str, Any]


class ProvedClick(Click):
    """Only ids: what the option does is stored with the card."""

    proof: str | None = Field(
        default=None, description="For a card that needs verifying. It is never stored."
    )


class NewTurn(TurnInput):
    click: ProvedClick | None = None


class TurnItem(Value):
    turn_id: str
    cursor: int
    by_user: bool = Field(description="False for a turn that an outside system or an operator caused.")
    input: TurnInput | None = Field(description="Null if erased, or not by the user.")
    reply: Reply | None = Field(description="As it was first returned. Null while the turn is unfinished.")
    cards: dict[str, str] = Field(description="The current status of each card in the reply, by id.")

    @classmethod
    def of(cls, turn: PastTurn) -> "TurnItem":
        return cls(
            turn_id=turn.id,
            cursor=turn.cursor,
            by_user=turn.by_user,
            input=turn.input,
            reply=turn.reply,
            cards=turn.cards,
        )


class TurnPage(Value):
    items: list[TurnItem] = Field(description="Oldest first.")
    earlier: int | None = Field(
        description="Give it as `before` for the page before this one, if there is one."
    )


class _PacedChat(Chat):
    """A feed polls. However many an account has open, together they read 200 times a second at most."""

    def __init__(self, chat: Chat, allowance: Allowance) -> None:
        super().__init__(chat.link, chat.caller, chat.id)
        self._allowance = allowance

    async def turns(self, **page: int | None) -> list[PastTurn]:
        async with self._allowance.place(*self.caller):
            await asyncio.sleep(0.01)
            return await super().turns(**page)


class _Direct(APIRoute):
    """Calls the endpoint with the request. Solving parameters would cost more than all else that it does."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


_EVENTS: dict[int | str, dict[str, Any]] = {
    200: {"content": {streams.MEDIA_TYPE: {"schema": {"type": "string"}}}}
}
_TURN_REQUEST = {
    "parameters": [
        {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}},
        {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "The same key again returns the same reply, and has no second effect.",
            "schema": {"type": "string", "minLength": 1},
        },
    ],
    "requestBody": json_body(NewTurn),
}


def add_turn_route(app: FastAPI, client: Client) -> None:
    async def take_turn(request: Request) -> Response:
        """With `Accept: text/event-stream`: `progress` events, then one `reply` or `problem`."""
        who, headers = identity_of(request), request.headers
        chat = client.chat(who.account, who.user, request.path_params["id"])
        fields = json_object(await request.body())
        click = fields.get("click")
        proof = click.pop("proof", None) if isinstance(click, dict) else None
        if not (proof is None or isinstance(proof, str)):
            raise InvalidInput("The turn is not valid: click.proof: Input should be a valid string.")
        take = partial(chat.take, fields, key=headers.get("idempotency-key"), proof=proof)
        if streams.MEDIA_TYPE in headers.get("accept", ""):
            return await streams.streamed_turn(take)
        return Response(await take(), media_type="application/json")

    app.router.add_api_route(
        "/v1/conversations/{id}/turns",
        take_turn,
        methods=["POST"],
        tags=["conversations"],
        response_model=Reply,
        responses=_EVENTS | documented(*WRITING),
        openapi_extra=_TURN_REQUEST,
        route_class_override=_Direct,
    )


def add_routes(app: FastAPI, client: Client, closing: asyncio.Event, limits: GatewayLimits) -> None:
    polls, feed_seconds = Allowance("feeds open", 2, 2 * limits.feeds), limits.feed_seconds
    get = partial(app.get, tags=["conversations"], responses=documented(*READING))
    page = client.limits.page

    async def to_read(request: Request, id: str) -> Chat:
        """An operator reads any conversation of the account. Only its user ever writes to it."""
        who = identity_of(request)
        user = await client.user_of(id, account=who.account) if who.operator else who.user
        return client.chat(who.account, user, id)

    @get("/v1/me")
    async def me(request: Request) -> Me:
        """Who the credentials say that the caller is."""
        who = identity_of(request)
        return Me(account=who.account, user=who.user, operator=who.operator)

    @app.post("/v1/conversations", tags=["conversations"], responses=documented(*WRITING))
    async def open_conversation(request: Request, body: NewConversation | None = None) -> Conversation:
        """The caller's conversation under this key, made if it is new."""
        who, new = identity_of(request), body or NewConversation()
        chat = await client.conversation(
            account=who.account, user=who.user, key=new.key, metadata=new.metadata
        )
        return Conversation(id=chat.id, metadata=chat.metadata)

    @get("/v1/conversations/{id}/turns", response_model=TurnPage)
    async def list_turns(
        request: Request,
        id: str,
        limit: Annotated[int, Query(ge=1, le=page)] = min(50, page),
        before: Annotated[int | None, Query(ge=1, le=_LAST_CURSOR)] = None,
        after: Annotated[int | None, Query(ge=0, le=_LAST_CURSOR)] = None,
    ) -> Response:
        """The latest turns, those before a cursor, or those after one."""
        if before is not None and after is not None:
            raise InvalidInput("Give before or after, not both.")
        turns = await (await to_read(request, id)).turns(limit=limit, before=before, after=after)
        earlier = turns[0].cursor if turns and turns[0].cursor > 1 else None
        found = TurnPage(items=[TurnItem.of(turn) for turn in turns], earlier=earlier)
        return Response(found.stored(), media_type="application/json")

    @get("/v1/conversations/{id}/feed", response_class=Response, responses=_EVENTS | documented(*READING))
    async def follow_turns(
        request: Request,
        id: str,
        after: Annotated[int, Query(ge=0, le=_LAST_CURSOR)] = 0,
        last_event_id: Annotated[int | None, Header(ge=0, le=_LAST_CURSOR)] = None,
    ) -> Response:
        """A `turn` event for each finished turn after the cursor, late receipts included."""
        chat = _PacedChat(await to_read(request, id), polls)
        await chat.turns(limit=1)
        expires = identity_of(request).expires
        seconds = feed_seconds if expires is None else min(feed_seconds, expires - time())

        async def events() -> AsyncIterator[bytes]:
            yield format_sse_event(retry=1000)
            async for turn in chat.follow(after=after if last_event_id is None else last_event_id):
                yield format_sse_event(event="turn", id=str(turn.cursor), data_str=TurnItem.of(turn).stored())

        async def until() -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(closing.wait(), seconds)

        return streams.stream(events(), until=until)
