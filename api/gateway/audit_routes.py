"""An operator's view of the journal."""

import asyncio
from copy import copy
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from turnledger.audit.audit import Audit
from turnledger.audit.explain import Explanation
from turnledger.audit.timeline import Commit
from turnledger.domain.errors import NotAllowed
from turnledger.domain.values import Value
from turnledger.gateway.identity import Identity, Operator
from turnledger.gateway.problems import READING, documented

_CONNECTIONS = 4


class Timeline(Value):
    items: list[Commit] = Field(description="Oldest first.")
    later: int | None = Field(description="Give it as `after` for the next page, if there is one.")


def routes(audit: Audit, page: int) -> APIRouter:
    router = APIRouter(prefix="/v1/audit", tags=["operators"], responses=documented(403, *READING))
    # Each audit opens a connection of its own, and the hosts need the database's others.
    connections = asyncio.Semaphore(_CONNECTIONS)

    def confined(who: Identity) -> Audit:
        if audit.account not in (None, who.account):
            raise NotAllowed("This gateway does not audit your account.")
        own = copy(audit)
        own.account = who.account
        return own

    @router.get("/cases/{workflow}/{id:path}")
    async def case_timeline(
        who: Operator,
        workflow: str,
        id: str,
        after: Annotated[int, Query(ge=0, description="A revision.")] = 0,
        limit: Annotated[int, Query(ge=1, le=page)] = min(20, page),
    ) -> Timeline:
        """Each revision of a case, with its changes, events and commands."""
        async with connections:
            found = [one async for one in confined(who).timeline(workflow, id, after=after, limit=limit + 1)]
        return Timeline(items=found[:limit], later=found[limit - 1].revision if len(found) > limit else None)

    @router.get("/turns/{id}")
    async def explain_turn(who: Operator, id: str) -> Explanation:
        """The turn behind the id of a turn, a command, an event or a receipt."""
        async with connections:
            return await confined(who).explain(id)

    return router
