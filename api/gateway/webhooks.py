"""The entry for outside systems. Nothing enters unless its source's verifier vouches for it."""

import hmac
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Collection, Mapping
from time import time
from typing import Any

from fastapi import FastAPI, Request
from pydantic import Field, ValidationError

from turnledger.actors.client import Client
from turnledger.domain.errors import InvalidInput, NotAllowed, NotFound, SetupError, explain
from turnledger.domain.sends import InboxStatus
from turnledger.domain.values import Value
from turnledger.gateway.door import json_object
from turnledger.gateway.identity import Unauthenticated
from turnledger.gateway.openapi import json_body
from turnledger.gateway.problems import WRITING, documented
from turnledger.gateway.shares import Allowance

_SECRET_BYTES = 24


class CallbackBody(Value):
    """The answer to a `send`, or else an `operation` on a `case`."""

    send: str | None = None
    operation: str | None = None
    case: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)


class Callback(CallbackBody):
    """What a verifier vouches for. It enters once for each `key`."""

    account: str
    key: str


class CallbackResult(Value):
    id: str
    status: InboxStatus = Field(description="It is stored, whatever the status. Do not send it again.")
    code: str | None


WebhookVerifier = Callable[[Request, bytes], Awaitable[Callback | None]]
"""Takes the request and its raw body. None means that it cannot be verified."""


class SignedWebhook:
    """Verifies a Standard Webhooks signature: HMAC-SHA256 over the id, the timestamp and the raw body.

    The source speaks for one account. It may answer the sends that went to it, and run these `operations`.
    """

    def __init__(
        self, secret: str, *, account: str, operations: Collection[str] = (), seconds: float = 300
    ) -> None:
        try:
            self._key = b64decode(secret[6:]) if secret.startswith("whsec_") else secret.encode()
        except ValueError:
            raise SetupError("A webhook secret that starts with whsec_ must go on in base64.") from None
        if len(self._key) < _SECRET_BYTES:
            raise SetupError(f"A webhook secret needs {_SECRET_BYTES} bytes or more.")
        self._account, self._seconds = account, seconds
        self._operations = {operations} if isinstance(operations, str) else set(operations)

    def sign(self, key: str, body: bytes, timestamp: int | None = None) -> dict[str, str]:
        """The headers that a sender puts on this body."""
        sent = str(int(time()) if timestamp is None else timestamp)
        signature = self._signature(key, sent, body).decode()
        return {"webhook-id": key, "webhook-timestamp": sent, "webhook-signature": signature}

    async def __call__(self, request: Request, body: bytes) -> Callback | None:
        key, sent, signatures = (
            request.headers.get(f"webhook-{name}", "") for name in ("id", "timestamp", "signature")
        )
        expected = self._signature(key, sent, body)
        # A sender lists several signatures while it changes its secret.
        signed = any(hmac.compare_digest(expected, one) for one in signatures.encode("latin-1").split())
        if not (signed and sent.isdecimal()):
            return None
        if abs(time() - float(sent)) > self._seconds:
            raise Unauthenticated(
                f"The timestamp is more than {self._seconds:g} seconds off. Sign it again.",
                code="webhook_expired",
            )
        try:
            said = CallbackBody.model_validate(json_object(body))
        except ValidationError as error:
            raise InvalidInput(f"The body is not valid: {explain(error)}.") from None
        if said.operation is not None and said.operation not in self._operations:
            raise NotAllowed("This source may not run this operation.")
        return Callback(account=self._account, key=key, **dict(said))

    def _signature(self, key: str, sent: str, body: bytes) -> bytes:
        return b"v1," + b64encode(hmac.digest(self._key, f"{key}.{sent}.".encode("latin-1") + body, "sha256"))


def add_routes(
    app: FastAPI, client: Client, verifiers: Mapping[str, WebhookVerifier], allowance: Allowance
) -> None:
    @app.post(
        "/v1/webhooks/{source}",
        tags=["webhooks"],
        responses=documented(403, *WRITING),
        openapi_extra={"security": [], "requestBody": json_body(CallbackBody)},
    )
    async def take_webhook(request: Request, source: str) -> CallbackResult:
        """Signed as Standard Webhooks are, unless the application has its own verifier for this source."""
        if source not in verifiers:
            raise NotFound("There is no such webhook source.")
        callback = await verifiers[source](request, await request.body())
        if callback is None:
            raise Unauthenticated("The signature is missing or wrong.", code="webhook_unverified")
        async with allowance.place(callback.account, source):
            delivery = await client.deliver(source=source, **dict(callback))
        return CallbackResult(id=delivery.id, status=delivery.status, code=delivery.code)
