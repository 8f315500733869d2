"""The gateway: an ASGI application that serves alone, or mounted in another under any prefix."""

import asyncio
from collections.abc import Mapping
from functools import cache, partial

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from turnledger.actors.client import Client
from turnledger.actors.metrics import prometheus_text
from turnledger.audit.audit import Audit
from turnledger.domain.errors import SetupError
from turnledger.gateway import audit_routes, conversations, health, operators, pages
from turnledger.gateway import webhooks as webhook_entry
from turnledger.gateway.door import Door
from turnledger.gateway.identity import Authenticator
from turnledger.gateway.openapi import document
from turnledger.gateway.problems import Problem, refuse
from turnledger.gateway.shares import Allowance, GatewayLimits
from turnledger.gateway.webhooks import CallbackBody, WebhookVerifier


def create_gateway(
    client: Client,
    authenticator: Authenticator,
    audit: Audit | None = None,
    *,
    webhooks: Mapping[str, WebhookVerifier] | None = None,
    metrics: health.Metrics | None = None,
    limits: GatewayLimits | None = None,
    closing: asyncio.Event | None = None,
) -> FastAPI:
    """Set `closing` when the server starts to drain: feeds end, and /readyz answers 503."""
    if not callable(authenticator):
        raise SetupError("The gateway needs an authenticator, such as Tokens(secret=...).")
    limits, closing = limits or GatewayLimits(), closing or asyncio.Event()
    app = FastAPI(
        title="turnledger",
        version="1",
        # Both pages would load scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: refuse, RequestValidationError: refuse},
        generate_unique_id_function=lambda route: route.name,
    )
    app.add_middleware(Door, authenticator, client.limits, limits)
    # Routes are tried in order, so the busiest goes first.
    conversations.add_turn_route(app, client)
    conversations.add_routes(app, client, closing, limits)
    webhook_entry.add_routes(
        app, client, webhooks or {}, Allowance("webhooks", limits.writes, limits.waiting)
    )
    app.include_router(operators.routes(client))
    if audit:
        app.include_router(audit_routes.routes(audit, client.limits.page))
    health.add_routes(app, client, closing, metrics or partial(prometheus_text, client))
    pages.add_routes(app)
    app.openapi = cache(partial(document, app, Problem, conversations.NewTurn, CallbackBody))  # type: ignore[method-assign]
    return app
