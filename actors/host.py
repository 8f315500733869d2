"""A host: many conversation and case actors in one process. Plain asyncio, so it needs no cluster."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from turnledger.actors.case import CaseActor
from turnledger.actors.channel import Exchange, Listener, Switchboard
from turnledger.actors.conversation import ConversationActor
from turnledger.actors.mailbox import Mailboxes
from turnledger.actors.placement import Router
from turnledger.actors.requests import Requests
from turnledger.actors.services import Services
from turnledger.actors.settings import Settings
from turnledger.domain.app import App
from turnledger.domain.batch import Batch
from turnledger.domain.errors import Busy, TurnledgerError
from turnledger.domain.turns import USER, Authority, Turn, TurnInput
from turnledger.domain.values import Caller, CaseKey
from turnledger.journal.commit import Committed
from turnledger.journal.store import Store
from turnledger.journal.writer import Writer

log = logging.getLogger("turnledger")

DRAIN_SECONDS = 10


class Host:
    def __init__(self, app: App, settings: Settings, index: int, reach: Callable[[int], Exchange]) -> None:
        assert settings.database_url is not None
        url, seconds = settings.database_url, app.limits.commit_seconds
        self.index = index
        self._settings = settings
        self._router = Router(settings.hosts, reach, resend_seconds=seconds)
        self.services = services = Services(
            app,
            Store(url, app.workflows, seconds=seconds),
            Writer(url, app.workflows, seconds=seconds),
            self._execute,
        )
        # The user is part of the key, so a stranger's requests never wait in, or learn of, this mailbox.
        self.conversations: Mailboxes[tuple[Caller, str], ConversationActor] = Mailboxes(
            lambda key: ConversationActor(services, key[0].account), waiting=app.limits.waiting_turns
        )
        self.cases: Mailboxes[tuple[str, CaseKey], CaseActor] = Mailboxes(lambda key: CaseActor(services))
        self._requests = Requests(services)
        self._switchboard = Switchboard(self._handle)
        self.exchange = self._switchboard.exchange
        self._chores: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        pace = self._settings.lease_seconds / 5
        self._chores = [
            asyncio.create_task(_repeat(self._beat, pace)),
            asyncio.create_task(_repeat(self._pick_up_dropped_turns, 2 * pace)),
        ]
        await self._beat()

    async def stop(self) -> None:
        """Lets running turns finish, then frees the rest for other hosts."""
        if running := set(self._switchboard.running):
            await asyncio.wait(running, timeout=DRAIN_SECONDS)
        tasks = [*self._chores, *self._switchboard.running]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._router.close()
        with suppress(TurnledgerError):
            await self.services.writer.retire()
        await asyncio.gather(self.services.store.close(), self.services.writer.close())

    def _handle(self, method: str, args: tuple[Any, ...], listener: Listener | None) -> Awaitable[Any]:
        if method == "turn":
            return self._turn(listener, *args)
        own: dict[str, Callable[..., Awaitable[Any]]] = {"commit": self._commit, "settle": self._settle}
        return (own.get(method) or getattr(self._requests, method))(*args)

    async def _turn(
        self,
        listener: Listener | None,
        caller: Caller,
        conversation: str,
        turn_id: str,
        stored_input: str,
        authority: Authority | None = None,
    ) -> str:
        if len(self._switchboard.running) > self._settings.host_turns:
            raise Busy("The host has as many turns as it takes. Try again shortly.")
        given, clock = TurnInput.model_validate_json(stored_input), self.services.app.options.clock

        def take(actor: ConversationActor) -> Awaitable[str]:
            return actor.take(
                Turn(turn_id, conversation, caller, given, clock(), authority or USER), stored_input, listener
            )

        return await self.conversations.ask((caller, conversation), take)

    async def _settle(self, caller: Caller, conversation: str, turn_id: str) -> bool:
        """True if this call finished the turn. A conversation that is at work settles its own."""
        if (caller, conversation) in self.conversations:
            return False
        return await self.conversations.ask((caller, conversation), lambda actor: actor.settle(turn_id))

    async def _execute(self, batch: Batch) -> Committed:
        host = self._router.host_of(batch.account, "\0".join(min(batch.seen)))
        if host == self.index:
            return await self._commit(batch)
        written: Committed = await self._router.call(host, "commit", batch)
        return written

    def _commit(self, batch: Batch) -> Awaitable[Committed]:
        return self.cases.ask((batch.account, min(batch.seen)), lambda actor: actor.commit(batch))

    async def _beat(self) -> None:
        self._switchboard.forget_silent_callers()
        await self.services.writer.heartbeat(f"host-{self.index}", self._settings.lease_seconds)

    async def _pick_up_dropped_turns(self) -> None:
        """A turn left behind while the database was away is still this host's, so no other may take it."""
        services = self.services
        before, owner = services.app.options.clock() + timedelta(minutes=1), services.writer.owner
        turns = await services.store.read(
            lambda reader: reader.unfinished_turns(before, owner=owner, limit=500)
        )
        await asyncio.gather(
            *(self._settle(Caller(t.account, t.user), t.conversation, t.id) for t in turns),
            return_exceptions=True,
        )


async def _repeat(chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except TurnledgerError as error:
            log.info("%s: %s", chore.__name__, error)
        except Exception:
            log.exception("%s failed", chore.__name__)
