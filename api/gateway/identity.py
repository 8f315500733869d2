"""Who is asking. Only an authenticator says so, never the request's path, query or body."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from fastapi import Depends, Request

from turnledger.domain.errors import NotAllowed, TurnledgerError

IDENTITY = "turnledger.identity"
"""Where the door leaves the identity in the request's scope."""


@dataclass(frozen=True, slots=True)
class Identity:
    account: str
    user: str
    _: KW_ONLY
    operator: bool = False
    """May read the account's conversations and audit, and answer its reviews."""
    monitor: bool = False
    """May read the metrics, which are summed over all accounts."""
    expires: float | None = None
    """A Unix time, at which an open feed ends."""


Authenticator = Callable[[Request], Awaitable[Identity | None]]
"""Reads the request's headers, not its body. None means that nobody is signed in."""


class Unauthenticated(TurnledgerError):
    code = "unauthenticated"


def identity_of(request: Request) -> Identity:
    identity: Identity = request.scope[IDENTITY]
    return identity


def require(held: bool, role: str) -> None:
    if not held:
        raise NotAllowed(f"This needs the {role} role, as `turnledger token --{role}` gives it.")


async def _operator(request: Request) -> Identity:
    who = identity_of(request)
    require(who.operator, "operator")
    return who


Operator = Annotated[Identity, Depends(_operator)]
