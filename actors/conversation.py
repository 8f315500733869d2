"""The conversation actor: one turn at a time, and no new turn until the unfinished one is settled."""

import asyncio
import logging
from contextlib import nullcontext
from functools import partial
from time import monotonic

from turnledger.actors.channel import Listener
from turnledger.actors.pipeline import Attempt
from turnledger.actors.services import Services
from turnledger.actors.turn_signals import turn_repeated
from turnledger.domain.batch import Lease
from turnledger.domain.cards import StoredCard
from turnledger.domain.commands import Command
from turnledger.domain.errors import Busy, Fenced, Unavailable
from turnledger.domain.scene import Scene
from turnledger.domain.turns import Turn
from turnledger.domain.values import CaseKey
from turnledger.journal.reader import Reader, StoredTurn
from turnledger.journal.store import StoredWorld
from turnledger.journal.turn_steps import Accepted, Answered, Arrival
from turnledger.journal.unfinished import attempts_so_far
from turnledger.recovery.decision import decide

log = logging.getLogger("turnledger")

POLL_SECONDS = 0.1
RETRY_SECONDS = 0.5


class ConversationActor:
    def __init__(self, services: Services, account: str, last_attempts: asyncio.Lock) -> None:
        self._services = services
        self._account = account
        self._last_attempts = last_attempts

    async def take(self, turn: Turn, stored_input: str, listener: Listener | None = None) -> str:
        """Returns the reply as it is stored, whether this attempt, an earlier one or another host made it."""
        services, deadline, first_look = self._services, None, True
        arrival = Arrival(turn, stored_input, self._named_cases(turn))
        services.app.check_channel(turn.input)
        while True:
            found = await services.writer.accept(arrival)
            if isinstance(found, Answered):
                if first_look:
                    turn_repeated(services.tally, found.reply)
                return found.reply
            first_look = False
            if isinstance(found, Accepted):
                services.tally.count(("turn.received", turn.input.effort))
                snapshots = {snapshot.case: snapshot for snapshot in found.snapshots}
                scene = Scene(
                    services.app,
                    turn,
                    StoredWorld(services.store, turn),
                    found.memory,
                    found.cards,
                    snapshots,
                )
                try:
                    return await Attempt(services, scene, Lease(turn.id, 1), listener).run()
                except Exception as error:
                    _note(turn.id, error)
            elif found.turn and not await self.settle(found.turn):
                deadline = deadline or monotonic() + services.app.limits.commit_seconds
                if monotonic() > deadline and found.turn == turn.id:
                    raise Unavailable("The turn is not finished yet. Send it again under the same key.")
                if monotonic() > deadline:
                    raise Busy("The conversation's previous turn is not finished yet. Try again shortly.")
                await asyncio.sleep(POLL_SECONDS)

    async def settle(self, turn_id: str) -> bool:
        """One attempt to finish a turn. False if it failed, or if the turn is not this host's to take."""
        services = self._services
        used = await services.store.read(partial(attempts_so_far, turn=turn_id, owner=services.writer.owner))
        if used is None:
            return False
        # A turn that brings its host down uses up its neighbours' attempts too. So a host makes last
        # attempts one at a time, and counts each only when it starts.
        async with self._last_attempts if used + 1 == services.app.limits.attempts else nullcontext():
            lease = await services.writer.take_over(turn_id)
            if lease is None:
                return False
            try:
                await self._recover(lease, used + 1)
            except Exception as error:
                _note(turn_id, error)
            else:
                return True
        # Otherwise one short outage would use up every attempt.
        await asyncio.sleep(RETRY_SECONDS)
        return False

    async def _recover(self, lease: Lease, number: int) -> None:
        services = self._services
        allowed = services.app.limits.attempts

        def load(reader: Reader) -> tuple[StoredTurn, list[Command], list[StoredCard]]:
            stored = reader.turn(self._account, lease.turn, bare=number > allowed)
            if number > allowed:
                return stored, [], []
            click = stored.turn.input.click
            commands = [command for command, _ in reader.commands(self._account, stored.command_ids)]
            cards = reader.cards(stored.turn.conversation, click.card if click else None, ignoring=lease.turn)
            return stored, commands, cards

        stored, commands, cards = await services.store.read(load)
        scene = Scene(
            services.app, stored.turn, StoredWorld(services.store, stored.turn), stored.memory, cards
        )
        attempt = Attempt(services, scene, lease)
        match decide(stored.phase, number, allowed):
            case "give_up":
                await attempt.give_up(stored.command_ids if stored.phase == "committed" else ())
            case "restart_interpretation":
                await attempt.run()
            case "resume_commands" | "regenerate_response" as decision:
                assert stored.plan is not None
                scene.tokens.update(stored.plan.seen.tokens)
                await attempt.resume(stored.plan, commands, pending=decision == "resume_commands")

    def _named_cases(self, turn: Turn) -> list[CaseKey]:
        named = [CaseKey(act.operation.partition(".")[0], act.case) for act in turn.input.acts if act.case]
        named += [turn.input.origin] if turn.input.origin else []
        return [case for case in dict.fromkeys(named) if case.workflow in self._services.app.workflows]


def _note(turn_id: str, error: Exception) -> None:
    """Whatever ended an attempt, the next one finds out from the journal how far it got."""
    if isinstance(error, Fenced | Unavailable):
        log.info("Turn %s: %s", turn_id, error)
    else:
        log.error("Turn %s: an attempt failed", turn_id, exc_info=error)
