"""A client's handle on one conversation."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from secrets import token_hex
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from turnledger.actors.channel import NO_ROOM, HostBusy, Listener
from turnledger.actors.mailbox import Mailboxes
from turnledger.actors.pipeline import Progress
from turnledger.actors.placement import Router
from turnledger.domain.acts import Act, Constraint, Question, Retraction
from turnledger.domain.blocks import Card, Reply
from turnledger.domain.calls import Effort
from turnledger.domain.errors import InvalidInput
from turnledger.domain.events import Attachment
from turnledger.domain.scene import PastTurn
from turnledger.domain.turns import USER, Authority, Click, Limits, admit_input, turn_id
from turnledger.domain.values import Caller

if TYPE_CHECKING:
    from turnledger.actors.spans import Spans


class Parts(TypedDict, total=False):
    """What a turn may carry besides its text."""

    acts: Sequence[Act]
    questions: Sequence[Question]
    constraints: Sequence[Constraint]
    retractions: Sequence[Retraction]
    click: Click | None
    attachments: Sequence[Attachment]
    locale: str | None
    timezone: str | None
    origin: tuple[str, str] | None
    effort: Effort
    buttons: bool


class Link:
    """What a client's handles share."""

    def __init__(self, router: Router, limits: Limits, *, traced: bool = False) -> None:
        self.router = router
        self.limits = limits
        self.spans: Spans | None = None
        if traced and find_spec("opentelemetry"):
            from turnledger.actors import spans

            self.spans = spans.Spans()
        # Ray reorders calls, so a conversation's next turn leaves only once its last one has returned.
        self.order: Mailboxes[tuple[Caller, str], None] = Mailboxes(
            lambda key: None, waiting=limits.waiting_turns
        )
        self.background: set[asyncio.Task[Any]] = set()

    def call(
        self, account: str, id: str, method: str, *args: Any, listener: Listener | None = None
    ) -> Awaitable[Any]:
        return self.router.call(self.router.host_of(account, id), method, *args, listener=listener)

    def check_page(self, limit: int) -> None:
        if not isinstance(limit, int) or limit < 1:
            raise InvalidInput("The limit must be at least 1, and a whole number.")
        self.limits.check_count("items asked for", limit, self.limits.page)


@dataclass(frozen=True)
class Chat:
    link: Link = field(repr=False)
    caller: Caller
    id: str
    metadata: dict[str, Any] = field(default_factory=dict)

    async def send(
        self, text: str = "", *, key: str | None = None, proof: str | None = None, **parts: Unpack[Parts]
    ) -> Reply:
        """The same `key` again returns the same reply, and has no second effect."""
        return Reply.model_validate_json(await self.take({"text": text, **parts}, key=key, proof=proof))

    async def click(
        self,
        card: Card | str | None,
        option: str,
        *,
        text: str | None = None,
        selected: Sequence[str] = (),
        key: str | None = None,
        proof: str | None = None,
        locale: str | None = None,
        timezone: str | None = None,
    ) -> Reply:
        """`text` is for an option that takes some, and `proof` for a card that needs verifying."""
        seen = {"card": id_of(card), "revision": card.revision if isinstance(card, Card) else None}
        click = seen | {"option": option, "text": text, "selected": selected}
        fields = {"click": click, "locale": locale, "timezone": timezone}
        return Reply.model_validate_json(await self.take(fields, key=key, proof=proof))

    async def stream(
        self, text: str = "", *, key: str | None = None, proof: str | None = None, **parts: Unpack[Parts]
    ) -> AsyncIterator[Progress | Reply]:
        """Phases and steps as they happen, then the reply. Leaving early does not cancel the turn."""
        queue: asyncio.Queue[Progress | None] = asyncio.Queue()
        turn = asyncio.create_task(
            self.take({"text": text, **parts}, key=key, proof=proof, listener=queue.put_nowait)
        )
        self.link.background.add(turn)
        turn.add_done_callback(_finished(self.link, queue))
        while progress := await queue.get():
            yield progress
        yield Reply.model_validate_json(turn.result())

    async def turns(
        self, *, limit: int | None = None, before: int | None = None, after: int | None = None
    ) -> list[PastTurn]:
        """One page, oldest first: the latest turns, those `before` a cursor, or those `after` one."""
        limit = self.link.limits.page if limit is None else limit
        self.link.check_page(limit)
        if not all(c is None or (isinstance(c, int) and 0 <= c < 2**62) for c in (before, after)):
            raise InvalidInput("A cursor is the .cursor of a turn, or 0 for the start.")
        page: list[PastTurn] = await self._call("turns", self.caller, self.id, limit, before, after)
        return page

    async def follow(self, *, after: int = 0, poll_seconds: float = 0.25) -> AsyncIterator[PastTurn]:
        """Each finished turn after the cursor, once and in order, for as long as the caller listens."""
        while True:
            turns = await self.turns(after=after)
            # Only the latest turn can still be running. An erased one may have no reply either.
            finished = turns[:-1] if turns and turns[-1].reply is None else turns
            for turn in finished:
                after = turn.cursor
                yield turn
            if not finished:
                await asyncio.sleep(poll_seconds)

    async def take(
        self,
        fields: dict[str, Any],
        *,
        key: str | None,
        proof: str | None = None,
        authority: Authority = USER,
        listener: Listener | None = None,
    ) -> str:
        """A turn from the fields of a `TurnInput`, and its reply as the stored JSON."""
        limits, spans, router = self.link.limits, self.link.spans, self.link.router
        if router.is_full(router.host_of(self.caller.account, self.id)):
            raise HostBusy(NO_ROOM)
        if key is not None:
            limits.check_id("key", key)
        stored_input = admit_input(fields, limits)
        turn = turn_id(self.id, key or token_hex(16), authority)

        def send(known: Authority) -> Awaitable[str]:
            extra = (known, spans.carrier()) if spans else () if known is USER else (known,)
            return self._call("turn", self.caller, self.id, turn, stored_input, *extra, listener=listener)

        async def send_proved(card: str) -> str:
            proved = await self._call("verify", self.caller, self.id, card, proof)
            return await send(authority.but(proved=proved))

        def in_order(_: None) -> Awaitable[str]:
            if proof is not None and (click := fields.get("click")):
                return send_proved(Click.model_validate(click).card)
            return send(authority)

        if spans:
            ask = partial(self.link.order.ask, (self.caller, self.id), in_order)
            return await spans.around("turn", None, ask, turn=turn)
        return await self.link.order.ask((self.caller, self.id), in_order)

    def _call(self, method: str, *args: Any, listener: Listener | None = None) -> Awaitable[Any]:
        return self.link.call(self.caller.account, self.id, method, *args, listener=listener)


def id_of(card: Card | str | None) -> str:
    if card is None:
        raise InvalidInput("There is no card to click. The reply's notices say why it has none.")
    if not isinstance(card, Card | str):
        raise InvalidInput(f"Give a card, such as reply.card, or its id. This is a {type(card).__name__}.")
    return card if isinstance(card, str) else card.id


def _finished(link: Link, queue: asyncio.Queue[Progress | None]) -> Callable[[asyncio.Task[str]], None]:
    def finished(turn: asyncio.Task[str]) -> None:
        link.background.discard(turn)
        queue.put_nowait(None)
        if not turn.cancelled():
            turn.exception()  # Marks it as seen, in case the caller has left.

    return finished
