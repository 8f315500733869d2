"""An operator's routes, within the operator's own account: reviews, cards, sends and deliveries."""

from collections.abc import Sequence
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Header, Query, Response
from pydantic import StrictBool

from turnledger.actors.client import Client
from turnledger.domain.blocks import Card, Reply
from turnledger.domain.sends import Delivery, InboxStatus, OutboxStatus, StoredSend
from turnledger.domain.values import Value
from turnledger.gateway.identity import Operator
from turnledger.gateway.problems import WRITING, documented
from turnledger.recovery.deliveries import Remedy
from turnledger.recovery.settlement import Finding

T = TypeVar("T")


class Page(Value, Generic[T]):
    items: Sequence[T]


class OpenReview(Value):
    card: Card
    conversation: str
    user: str


class ReviewAnswer(Value):
    approve: StrictBool


class SendFinding(Value):
    outcome: Finding
    answer: dict[str, Any] | None = None
    reason: str | None = None


class DeliveryRemedy(Value):
    action: Remedy


def routes(client: Client) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["operators"], responses=documented(403, *WRITING))
    limits = Query(ge=1, le=client.limits.page)
    usual = min(50, client.limits.page)

    @router.get("/reviews")
    async def list_reviews(who: Operator, limit: Annotated[int, limits] = usual) -> Page[OpenReview]:
        """The requests that wait for a professional's review, oldest first."""
        reviews = await client.reviews(account=who.account, limit=limit)
        return Page(items=[OpenReview(**review._asdict()) for review in reviews])

    @router.post("/reviews/{card}", response_model_exclude_defaults=True)
    async def answer_review(
        who: Operator, card: str, body: ReviewAnswer, idempotency_key: Annotated[str | None, Header()] = None
    ) -> Reply:
        """The reply also goes to the conversation that asked. Nobody reviews their own request."""
        return await client.review(
            card, account=who.account, operator=who.user, approve=body.approve, key=idempotency_key
        )

    @router.delete("/cards/{card}", status_code=204, response_class=Response)
    async def invalidate_card(who: Operator, card: str) -> None:
        """Withdraws an active card."""
        await client.invalidate_card(card, account=who.account)

    @router.get("/sends")
    async def list_sends(
        who: Operator,
        status: OutboxStatus | None = None,
        limit: Annotated[int, limits] = usual,
        after: str | None = None,
    ) -> Page[StoredSend]:
        """Messages to outside systems, oldest first. `after` is the last id of the page before."""
        return Page(items=await client.sends(account=who.account, status=status, limit=limit, after=after))

    @router.post("/sends/{send}")
    async def settle_send(who: Operator, send: str, body: SendFinding) -> StoredSend:
        """Settles an unknown outcome. `resend` is only for a message that certainly never arrived."""
        return await client.settle_send(send, account=who.account, operator=who.user, **dict(body))

    @router.get("/deliveries")
    async def list_deliveries(
        who: Operator,
        status: InboxStatus | None = None,
        limit: Annotated[int, limits] = usual,
        after: str | None = None,
    ) -> Page[Delivery]:
        """What came in from outside systems, oldest first."""
        return Page(
            items=await client.deliveries(account=who.account, status=status, limit=limit, after=after)
        )

    @router.post("/deliveries/{delivery}")
    async def settle_delivery(who: Operator, delivery: str, body: DeliveryRemedy) -> Delivery:
        """Runs a refused or stuck delivery again, or lets its case go on without it."""
        return await client.settle_delivery(delivery, body.action, account=who.account, operator=who.user)

    return router
