"""Routes for a load balancer and for Prometheus."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from turnledger.actors.client import Client
from turnledger.domain.errors import TurnledgerError, Unavailable
from turnledger.domain.values import Value
from turnledger.gateway.identity import identity_of, require
from turnledger.gateway.problems import documented

Metrics = Callable[[], Awaitable[str]]
"""Returns Prometheus text."""

_PING_SECONDS = 5


class Health(Value):
    status: Literal["ok"]


class _Readiness:
    """Anyone may ask, so all who ask within a second share one ping."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._ping: asyncio.Task[bool] | None = None
        self._stale_at = 0.0

    async def ready(self) -> bool:
        if self._ping is None or (self._ping.done() and monotonic() > self._stale_at):
            self._ping, self._stale_at = asyncio.create_task(self._answers()), monotonic() + 1
        return await asyncio.shield(self._ping)

    async def _answers(self) -> bool:
        try:
            await asyncio.wait_for(self._client.ping(), _PING_SECONDS)
        except (TurnledgerError, TimeoutError):
            return False
        return True


def add_routes(app: FastAPI, client: Client, closing: asyncio.Event, metrics: Metrics) -> None:
    readiness = _Readiness(client)

    @app.get("/healthz", tags=["health"], openapi_extra={"security": []})
    async def health() -> Health:
        """The process answers."""
        return Health(status="ok")

    @app.get("/readyz", tags=["health"], responses=documented(503), openapi_extra={"security": []})
    async def ready() -> Health:
        """Every host answers and reaches the database, and the gateway is not draining."""
        if closing.is_set():
            raise Unavailable("The gateway is draining.", code="draining")
        if not await readiness.ready():
            raise Unavailable("A host or the database does not answer.")
        return Health(status="ok")

    @app.get(
        "/metrics",
        tags=["health"],
        response_class=PlainTextResponse,
        responses=documented(401, 403, 429, 503),
    )
    async def read_metrics(request: Request) -> Response:
        """Prometheus text. It spans accounts, so it needs the monitor role."""
        require(identity_of(request).monitor, "monitor")
        return Response(await metrics(), media_type="text/plain; version=0.0.4")
