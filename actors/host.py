"""A host: many conversation and case actors in one process. Plain asyncio, so it needs no cluster."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from turnledger.actors.case import CaseActor
from turnledger.actors.channel import NO_ROOM, Exchange, HostBusy, Listener, Switchboard
from turnledger.actors.conversation import ConversationActor
from turnledger.actors.mailbox import Mailboxes
from turnledger.actors.placement import Router
from turnledger.actors.pulse import Pulse
from turnledger.actors.requests import Requests
from turnledger.actors.services import Services
from turnledger.actors.settings import Settings
from turnledger.actors.tally import REPORT_SECONDS
from turnledger.actors.watchdog import Watchdog
from turnledger.domain.app import App
from turnledger.domain.batch import Batch
from turnledger.domain.errors import TurnledgerError, Unavailable
from turnledger.domain.turns import USER, Authority, Turn, TurnInput
from turnledger.domain.values import Caller, CaseKey
from turnledger.journal.commit import Committed
from turnledger.journal.store import Store
from turnledger.journal.unfinished import OpenTurn
from turnledger.journal.writer import Writer
from turnledger.recovery.chores import repeat
from turnledger.recovery.sweep import Sweep

log = logging.getLogger("turnledger")

DRAIN_SECONDS = 10
LAST_REPORT_SECONDS = 2
SILENT = "The database does not answer. Sending again under the same key is safe."


class Host:
    def __init__(
        self,
        app: App,
        settings: Settings,
        index: int,
        reach: Callable[[int], Exchange],
        name: str | None = None,
    ) -> None:
        """`name` goes with its heartbeat, and is how a supervisor knows it."""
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
        self._pulse = Pulse(url, services.writer.owner, name or f"host-{index}", settings.lease_seconds)
        self._sweep = Sweep(services.store, services.writer, self, app.options.clock)
        last_attempts = asyncio.Lock()
        # The user is part of the key, so a stranger's requests never wait in, or learn of, this mailbox.
        self.conversations: Mailboxes[tuple[Caller, str], ConversationActor] = Mailboxes(
            lambda key: ConversationActor(services, key[0].account, last_attempts),
            waiting=app.limits.waiting_turns,
        )
        self.cases: Mailboxes[tuple[str, CaseKey], CaseActor] = Mailboxes(lambda key: CaseActor(services))
        self._requests = Requests(services)
        self._switchboard = Switchboard(self._handle)
        self.exchange = self._switchboard.exchange
        self._chores: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        for check in self._of_the_model("check"):
            await asyncio.to_thread(check)
        dismiss = partial(loop.call_soon_threadsafe, self._switchboard.dismiss_callers, Unavailable(SILENT))
        await self._pulse.start(Watchdog(self.services.app.limits.code_seconds), dismiss)
        self._chores = [
            asyncio.create_task(self._sweep.run(self._settings.lease_seconds / 5)),
            asyncio.create_task(repeat(self._forget_silent_callers, self._settings.lease_seconds)),
            asyncio.create_task(repeat(self.services.tally.report, REPORT_SECONDS)),
        ]

    async def stop(self) -> None:
        """Lets running turns finish, then frees the rest for other hosts."""
        if running := set(self._switchboard.running):
            await asyncio.wait(running, timeout=DRAIN_SECONDS)
        tasks = [*self._chores, *self._switchboard.running]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._router.close()
        with suppress(TurnledgerError, TimeoutError):
            await asyncio.wait_for(self.services.tally.report(), LAST_REPORT_SECONDS)
        await self._pulse.stop()
        await asyncio.gather(self.services.store.close(), self.services.writer.close())
        for close in self._of_the_model("close"):
            try:
                await close()
            except Exception:
                log.exception("The model's client did not close")

    def is_asleep(self, turn: OpenTurn) -> bool:
        """A conversation that is at work settles its own turn."""
        here = self._router.host_of(turn.caller.account, turn.conversation) == self.index
        return here and (turn.caller, turn.conversation) not in self.conversations

    async def settle(self, turn: OpenTurn) -> bool:
        return await self.conversations.ask((turn.caller, turn.conversation), lambda a: a.settle(turn.id))

    def _handle(self, method: str, args: tuple[Any, ...], listener: Listener | None) -> Awaitable[Any]:
        # Refusing a commit would use up an attempt of a turn whose own host has the database back.
        if self._pulse.database_is_silent and method not in ("commit", "pid"):
            raise Unavailable(SILENT)
        if method == "turn":
            return self._turn(listener, *args)
        own: dict[str, Callable[..., Awaitable[Any]]] = {
            "commit": self._commit,
            "pid": self._pid,
            "expire_cards": self._sweep.expire_cards,
        }
        return (own.get(method) or getattr(self._requests, method))(*args)

    def _turn(
        self,
        listener: Listener | None,
        caller: Caller,
        conversation: str,
        turn_id: str,
        stored_input: str,
        authority: Authority | None = None,
        trace: dict[str, str] | None = None,
    ) -> Awaitable[str]:
        settings, running = self._settings, len(self._switchboard.running)
        if running > settings.host_turns or self.services.writer.backlog >= settings.host_backlog:
            raise HostBusy(NO_ROOM)
        given, clock = TurnInput.model_validate_json(stored_input), self.services.app.options.clock

        def take(actor: ConversationActor) -> Awaitable[str]:
            return actor.take(
                Turn(turn_id, conversation, caller, given, clock(), authority or USER), stored_input, listener
            )

        if spans := self.services.spans:
            ask = partial(self.conversations.ask, (caller, conversation), take)
            return spans.around("conversation", trace or {}, ask, turn=turn_id, host=self.index)
        return self.conversations.ask((caller, conversation), take)

    def _execute(self, batch: Batch) -> Awaitable[Committed]:
        # A case's actor lives beside the conversation that last wrote it, or is the first to.
        first = batch.seen[min(batch.seen)]
        beside = first.last_conversation or batch.conversation or "\0".join(first.case)
        host = self._router.host_of(batch.account, beside)
        if host == self.index:
            return self._commit(batch)
        # Effects hold the application's own objects, which do not travel.
        return self._router.call(host, "commit", batch._replace(dry_runs=None))

    def _commit(self, batch: Batch) -> Awaitable[Committed]:
        return self.cases.ask((batch.account, min(batch.seen)), lambda actor: actor.commit(batch))

    async def _pid(self) -> int:
        return os.getpid()

    async def _forget_silent_callers(self) -> None:
        self._switchboard.forget_silent_callers()

    def _of_the_model(self, method: str) -> list[Callable[[], Any]]:
        """The interpreter's and the narrator's method of this name, once if they are one object."""
        options = self.services.app.options
        parts = {id(part): part for part in (options.interpreter, options.narrator)}
        return [getattr(part, method) for part in parts.values() if hasattr(part, method)]
