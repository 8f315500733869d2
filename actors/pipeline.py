"""One attempt at one turn: understand, reduce, admit, commit, read back, compose, deliver."""

import logging
from collections.abc import Awaitable, Sequence
from functools import partial
from time import monotonic
from typing import NamedTuple, TypeVar

from turnledger.actors.channel import Listener
from turnledger.actors.services import Services
from turnledger.actors.turn_signals import Spent, time_stages, turn_ended
from turnledger.domain.acts import Understanding
from turnledger.domain.batch import Batch, Lease
from turnledger.domain.blocks import Card, Reply, notice
from turnledger.domain.calls import BudgetExhausted
from turnledger.domain.cards import CardBody, StoredCard
from turnledger.domain.commands import Command
from turnledger.domain.compose import compose, narrated
from turnledger.domain.errors import Conflict, Defect, Unavailable
from turnledger.domain.events import RecordedEvent
from turnledger.domain.follow_up import FollowUp, follow_up
from turnledger.domain.plan import Ending, Memory, Plan
from turnledger.domain.receipts import check_claims
from turnledger.domain.reduce import reduce
from turnledger.domain.reply_codes import code_sent, with_codes
from turnledger.domain.scene import Outcome, Scene
from turnledger.domain.turns import Phase
from turnledger.journal.reader import Reader
from turnledger.journal.turn_steps import Admission, Delivering, Raising
from turnledger.language.understand import structured, understand

T = TypeVar("T")

log = logging.getLogger("turnledger")


class Progress(NamedTuple):
    """A phase that the turn has reached, or a `step` in reading its message. Neither states an outcome."""

    phase: Phase
    step: str | None = None


class Attempt:
    def __init__(
        self, services: Services, scene: Scene, lease: Lease, listener: Listener | None = None
    ) -> None:
        self._services = services
        self._scene = scene
        self._lease = lease
        self._listener = listener
        self._started = monotonic()
        self._phases: dict[str, int] = {}
        self._admitted = False
        self._spent = Spent()
        self._saved: Sequence[Card] = ()
        if listener:
            listener(Progress("received"))
            scene.step = lambda text: listener(Progress("received", text))

    async def run(self) -> str:
        """Returns the reply as it is stored."""
        try:
            understanding = await understand(self._scene, self._services.language_timeout)
        except BudgetExhausted as spent:
            told = notice(spent.code, self._scene.say(spent.code, bound=spent.bound))
            plan = Plan(notices=(told,), pending=self._scene.memory.pending, calls=tuple(self._scene.calls))
            return await self._end(plan, "turn_failed")
        self._reach("interpreted")
        if (answer := understanding.card_answer) and code_sent(self._scene.turn):
            # As for a click, the card is read whatever its status.
            self._scene.cards = await self._cards_with(answer.card)
        plan, commands = await self._decide(understanding)
        failure = await self._execute(plan, commands) if commands else None
        return await self._respond(understanding, plan, commands, failure)

    async def resume(self, plan: Plan, commands: Sequence[Command], *, pending: bool) -> str:
        """Carries on from the admitted plan, and never plans again."""
        self._admitted = True
        failure = (
            (await self._no_longer_possible(plan, commands) or await self._execute(plan, commands))
            if pending
            else None
        )
        return await self._respond(
            plan.understanding or structured(self._scene.turn.input), plan, commands, failure
        )

    async def give_up(self, committed: Sequence[str]) -> str:
        """Ends the turn without any of the application's code, which may be what kept it from ending."""
        plan = Plan(commands=tuple(committed), pending=self._scene.memory.pending)
        return await self._end(plan, None if committed else "turn_failed")

    async def _decide(self, understanding: Understanding) -> tuple[Plan, list[Command]]:
        scene, turn = self._scene, self._scene.turn
        while True:
            began = monotonic()
            plan, commands = await reduce(scene, understanding)
            self._spent.reduction = monotonic() - began
            self._reach("reduced")
            if not plan.writes:
                return plan, commands
            self._services.fault("before_journal_insert")
            self._admitted = await self._write(
                self._services.writer.admit(Admission(self._lease, turn.caller.account, plan, commands))
            )
            if self._admitted:
                return plan, commands
            # The card closed between the click and now. Nothing was written, so the turn is decided again.
            scene.start_over(await self._cards_with(plan.click.card if plan.click else None))

    async def _cards_with(self, clicked: str | None) -> list[StoredCard]:
        turn = self._scene.turn
        read = partial(Reader.cards, conversation=turn.conversation, clicked=clicked, ignoring=turn.id)
        return await self._services.store.read(read)

    async def _no_longer_possible(self, plan: Plan, commands: Sequence[Command]) -> str | None:
        scene = self._scene
        for command in commands:
            operation = scene.app.operations.get(command.operation)
            if operation is None or (operation.version, operation.policy) != (
                command.version,
                command.policy,
            ):
                return "operation_changed"
        cases = {case for command in commands for case in command.cases}
        for binding in plan.seen.cases:
            if binding.case not in cases:
                continue
            if (await scene.snapshot(binding.case)).binding != binding:
                return "revision_conflict"
            was_allowed = binding.digest and binding.case not in plan.seen.denied
            if was_allowed and not scene.turn.authority.outside and not await scene.allows(binding.case):
                return "not_authorized"
        return None

    async def _execute(self, plan: Plan, commands: Sequence[Command]) -> str | None:
        """Returns why nothing was written, or None once everything is. Raises if that is unknown."""
        scene, turn = self._scene, self._scene.turn
        self._reach("executing")
        self._services.fault("after_journal_insert_before_commit")
        batch = Batch(
            account=turn.caller.account,
            commands=commands,
            seen={case: scene.snapshots[case] for command in commands for case in command.cases},
            lease=self._lease,
            conversation=turn.conversation,
            card_status=plan.click.status if plan.click else None,
            owner=turn.caller.user,
            trace=self._services.spans.carrier() if self._services.spans else None,
            dry_runs=scene.dry_runs,
        )
        try:
            with self._services.commit_timeout:
                scene.move_on(await self._write(self._services.execute(batch)))
        except TimeoutError:
            raise Unavailable("The commit took too long, and its outcome is unknown.") from None
        except Conflict:
            scene.move_on(None)
            return "revision_conflict"
        except Defect as defect:
            log.error("Turn %s: %s", turn.id, defect, exc_info=defect.__cause__)
            return "command_failed"
        self._reach("committed")
        self._services.fault("after_commit_before_event_readback")
        return None

    async def _respond(
        self, understanding: Understanding, plan: Plan, commands: Sequence[Command], failure: str | None
    ) -> str:
        scene = self._scene
        events, repeated = await self._read_back(plan, failure)
        if not failure and {event.command for event in events} != set(plan.commands):
            raise Unavailable("The journal does not show the events of a commit.")
        if scene.turn.authority.outside and (failure or not plan.writes):
            # Nobody will see this try, so it raises no card and leaves the memory alone.
            reply, _ = compose(scene, understanding, plan, FollowUp(), events=(), failure=failure)
            return await self._deliver(plan, reply, scene.memory, (), failure, len(scene.calls))
        written = list(dict.fromkeys(event.case for event in events))
        began = monotonic()
        after = await follow_up(scene, understanding, plan, written)
        self._spent.projection = monotonic() - began
        saved = self._saved = await self._raise_cards(after.new_cards) if after.new_cards else []
        reply, memory = compose(
            scene, understanding, plan, after, events=[*repeated, *events], saved=saved, failure=failure
        )
        calls = len(scene.calls)
        if (narrator := scene.app.options.narrator) and not code_sent(scene.turn):
            modes = {command.id: command.policy.claim for command in commands}
            claims = {f"r{event.id}": modes[event.command] for event in events}
            began = monotonic()
            try:
                with self._services.language_timeout:
                    reply = narrated(
                        reply, await narrator.narrate(scene, Outcome(understanding, plan, reply, claims))
                    )
            except Exception:
                log.exception("Turn %s: the narrator failed, so the server's wording stands", scene.turn.id)
            self._spent.narration = monotonic() - began if len(scene.calls) > calls else None
        if scene.app.options.reply_codes:
            reply = await with_codes(scene, reply, after.new_cards)
        return await self._deliver(plan, reply, memory, [*repeated, *events], failure, calls)

    async def _end(self, plan: Plan, failure: str | None) -> str:
        events, _ = await self._read_back(plan, failure)
        reply, memory = compose(
            self._scene, Understanding(), plan, FollowUp(), events=events, failure=failure, plain=True
        )
        return await self._deliver(plan, reply, memory, events, failure, len(self._scene.calls))

    async def _read_back(
        self, plan: Plan, failure: str | None
    ) -> tuple[list[RecordedEvent], list[RecordedEvent]]:
        """This turn's events, and those of an earlier click that it repeats."""
        own = () if failure else plan.commands
        if not (own or plan.repeats):
            return [], []
        found = await self._services.store.events(self._scene.turn.caller.account, (*plan.repeats, *own))
        events = [event for event in found if event.command in own]
        return events, [event for event in found if event.command not in own]

    async def _raise_cards(self, cards: Sequence[CardBody]) -> list[Card]:
        try:
            saved = await self._write(
                self._services.writer.raise_cards(Raising(self._lease, self._scene.turn, cards))
            )
        except Defect as defect:
            log.error("Turn %s: its cards were not saved: %s", self._scene.turn.id, defect)
            return []
        self._services.fault("after_interaction_persistence")
        return saved

    async def _deliver(
        self,
        plan: Plan,
        reply: Reply,
        memory: Memory,
        events: Sequence[RecordedEvent],
        failure: str | None,
        calls: int,
    ) -> str:
        ids = tuple(event.id for event in events)
        check_claims(reply, ids)
        self._reach("composed")
        self._services.fault("before_response_persistence")
        ending = Ending(
            events=ids, failure=failure, calls=tuple(self._scene.calls[calls:]), phases=self._phases
        )
        delivering = Delivering(self._lease, reply, memory, ending, None if self._admitted else plan)
        stored = await self._write(self._services.writer.deliver(delivering))
        tally, scene = self._services.tally, self._scene
        turn_ended(tally, scene, plan, reply, events, self._saved, failure)
        time_stages(tally, scene.turn.input.effort, monotonic() - self._started, self._spent)
        return stored

    async def _write(self, write: Awaitable[T]) -> T:
        began = monotonic()
        try:
            return await write
        finally:
            self._spent.persistence += monotonic() - began

    def _reach(self, phase: Phase) -> None:
        self._phases[phase] = int((monotonic() - self._started) * 1000)
        if self._services.spans:
            self._services.spans.mark(phase)
        if self._listener:
            self._listener(Progress(phase))
