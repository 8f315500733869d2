"""Errors as problem+json (RFC 9457)."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from turnledger.domain.errors import (
    Busy,
    Conflict,
    Fenced,
    InvalidInput,
    LimitExceeded,
    NotAllowed,
    NotFound,
    TurnledgerError,
    Unavailable,
    explain,
)
from turnledger.domain.turns import storable
from turnledger.gateway.identity import Unauthenticated

log = logging.getLogger("turnledger")

MEDIA_TYPE = "application/problem+json"


class TooSlow(TurnledgerError):
    code = "request_timeout"


class NotJson(TurnledgerError):
    code = "unsupported_media_type"


class Problem(BaseModel):
    title: str
    status: int
    code: str = Field(description="Stable: branch on this.")
    detail: str = Field(description="The cause, and what to do.")


_STATUSES: Mapping[type, int] = {
    Unauthenticated: 401,
    NotAllowed: 403,
    NotFound: 404,
    TooSlow: 408,
    Conflict: 409,
    LimitExceeded: 413,
    NotJson: 415,
    InvalidInput: 422,
    Busy: 429,
    Unavailable: 503,
    Fenced: 503,
}
_HEADERS: Mapping[int, Mapping[str, str]] = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}
_MEANINGS = {
    401: "No valid credentials.",
    403: "The caller lacks the role.",
    404: "It does not exist, or it is someone else's.",
    408: "The body did not arrive in time.",
    409: "It clashes with what is stored, as when a key is used again for other content.",
    413: "Over a limit.",
    415: "The body is not application/json.",
    422: "The request is not valid.",
    429: "Nothing was accepted. Try again later.",
    503: "The outcome is unknown. Sending again under the same Idempotency-Key is safe.",
}


def describe(error: Exception) -> Problem:
    if isinstance(error, RequestValidationError):
        error = InvalidInput(f"The request is not valid: {explain(list(error.errors()))}.")
    if isinstance(error, HTTPException):
        if error.status_code == 405:
            return _problem(405, "method_not_allowed", "This route does not take this method.")
        error = (
            NotFound("There is no such route.") if error.status_code == 404 else InvalidInput(error.detail)
        )
    status = next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), None)
    if status and isinstance(error, TurnledgerError):
        return _problem(status, error.code, str(error))
    log.error("A request failed", exc_info=error)
    return _problem(500, "internal_error", "The request failed. The server's log has the cause.")


def refusal(error: Exception) -> Response:
    problem = describe(error)
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(problem.status)
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


async def refuse(request: Request, error: Exception) -> Response:
    return refusal(error)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The problems that a route may answer with, for the OpenAPI document."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {
            "description": _MEANINGS[status],
            "content": content,
            "headers": {name: {"schema": {"type": "string"}} for name in _HEADERS.get(status, ())},
        }
        for status in sorted(statuses)
    }


def _problem(status: int, code: str, detail: str) -> Problem:
    return Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=storable(detail[:1000]))


READING = (401, 404, 413, 422, 429, 503)
WRITING = (*READING, 408, 409, 415)
