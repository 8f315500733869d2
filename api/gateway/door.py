"""What every request passes before its route: authentication, its account's share, and the size limit."""

import asyncio
import json
from typing import Any, NoReturn

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from turnledger.domain.errors import InvalidInput, LimitExceeded, TurnledgerError
from turnledger.domain.turns import Limits
from turnledger.gateway.identity import IDENTITY, Authenticator, Identity, Unauthenticated
from turnledger.gateway.problems import NotJson, TooSlow, refusal
from turnledger.gateway.shares import Allowance, GatewayLimits

# Everything else needs an identity. A webhook's route checks its signature instead.
_OPEN_PATHS = frozenset(("", "/", "/healthz", "/readyz", "/openapi.json", "/console"))
_OPEN_FOLDERS = ("/console/", "/v1/webhooks/")
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Door:
    def __init__(
        self, app: ASGIApp, authenticator: Authenticator, limits: Limits, own: GatewayLimits
    ) -> None:
        self._app = app
        self._authenticator = authenticator
        self._limits = limits
        self._body_seconds = own.body_seconds
        # A read can cost a hundred times what a turn does, and a feed stays for minutes.
        self._writes = Allowance("requests", own.writes, own.waiting)
        self._reads = Allowance("reads", own.reads, own.waiting)
        self._feeds = Allowance("feeds open", own.feeds)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = False

        async def answer(message: Message) -> None:
            nonlocal started
            if not started:
                started = True
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        try:
            await self._pass(Request(scope), receive, answer)
        except ClientDisconnect:
            pass
        except Exception as error:
            if started:
                raise
            await refusal(error)(scope, receive, answer)

    async def _pass(self, request: Request, receive: Receive, send: Send) -> None:
        scope = request.scope
        path, root = scope["path"], scope.get("root_path", "")
        if path == root or path.startswith(f"{root}/"):
            path = path[len(root) :]
        if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            await self._app(scope, _again(await self._body(request, receive), receive), send)
            return
        who = scope[IDENTITY] = await self._identify(request)
        allowance = self._feeds if path.endswith("/feed") else self._reads
        if scope["method"] not in ("GET", "HEAD"):
            allowance = self._writes
        await allowance.enter(who.account, who.user)
        try:
            body = await self._body(request, receive)
            # A form on another site cannot send this type, so an authenticator may rely on a cookie.
            if body and not request.headers.get("content-type", "").lower().startswith("application/json"):
                raise NotJson("Send the body as JSON, with the header Content-Type: application/json.")
            await self._app(scope, _again(body, receive), send)
        finally:
            allowance.leave(who.account, who.user)

    async def _identify(self, request: Request) -> Identity:
        who = await self._authenticator(request)
        if who is None:
            raise Unauthenticated("Sign in, or send a token in the header Authorization: Bearer TOKEN.")
        try:
            self._limits.check_id("account", who.account)
            self._limits.check_id("user", who.user)
        except TurnledgerError as error:
            raise Unauthenticated(str(error), code="token_invalid") from None
        return who

    async def _body(self, request: Request, receive: Receive) -> bytes:
        limit = self._limits.request_bytes
        stated = request.headers.get("content-length", "")
        if stated.isdecimal():
            self._limits.check_count("bytes in the request", int(stated), limit)
        body = bytearray()
        try:
            async with asyncio.timeout(self._body_seconds):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    if len(body) > limit:
                        raise LimitExceeded(f"The request is over the limit of {limit:,} bytes.")
                    if not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            raise TooSlow(f"The body did not arrive within {self._body_seconds:g} seconds.") from None
        raise ClientDisconnect


def _again(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


def _not_a_number(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a number")


_DECODER = json.JSONDecoder(parse_constant=_not_a_number)


def json_object(body: bytes) -> dict[str, Any]:
    """The standard parser, since the faster ones refuse the half of an emoji that a browser may send."""
    try:
        fields = _DECODER.decode(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The body is not valid JSON in UTF-8: {error}.") from None
    if not isinstance(fields, dict):
        raise InvalidInput("The body must be a JSON object.")
    return fields
