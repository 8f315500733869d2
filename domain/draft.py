"""The reducer's working notes: the steps of one turn, and the states that they leave."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from turnledger.domain.acts import Act, Source, Understanding
from turnledger.domain.application_code import contain
from turnledger.domain.blocks import Ask, Notice, notice
from turnledger.domain.cards import CardBody, Previewed, Settlement, StoredCard
from turnledger.domain.commands import Command, Effect, States
from turnledger.domain.operation import Operation
from turnledger.domain.plan import ActResult, ActStatus, Pending, Target
from turnledger.domain.policy import DIRECT, CardKind, Origin
from turnledger.domain.scene import Scene
from turnledger.domain.values import CaseKey, derive_id


@dataclass(eq=False, slots=True)
class Step:
    """One act on its way through the reducer. Its id becomes its command's."""

    act: Act
    id: str
    index: int | None = None
    origin: Origin = DIRECT
    after: "Step | None" = None
    from_card: bool = False
    insist: bool = False
    """Needs a card whatever its policy says."""
    shown: Command | None = None
    """What the clicked card previewed for it."""
    continues: Pending | None = None
    operation: Operation | None = None
    case: CaseKey | None = None
    target: Target | None = None
    candidates: tuple[CaseKey, ...] = ()
    status: ActStatus | None = None
    code: str | None = None
    sources: dict[str, Source] = field(default_factory=dict)
    waits: "Wait | None" = None

    def result(self) -> ActResult:
        assert self.status is not None
        runs = self.status in ("ready_to_execute", "awaiting_confirmation")
        return ActResult(
            operation=self.act.operation[:200],
            status=self.status,
            act=self.index,
            code=self.code,
            case=self.case,
            target=self.target,
            command=self.id if runs else None,
            sources=self.sources,
        )


class DryRun(NamedTuple):
    command: Command
    effect: Effect

    @property
    def before(self) -> States:
        return self.effect.before

    def previewed(self) -> Previewed:
        return Previewed(command=self.command, effect=self.effect.summary())


@dataclass(eq=False)
class Wait:
    """Steps that wait together for one answer. The first have dry `runs`, if the answer is a confirmation."""

    steps: list[Step]
    kind: CardKind | None = None
    ask: Ask | None = None
    runs: list[DryRun] = field(default_factory=list)
    cases: set[CaseKey] = field(default_factory=set)
    choices: Sequence[tuple[str, dict[str, object]]] = ()
    """Labelled argument values to offer on the card."""

    def acts(self) -> tuple[Act, ...]:
        """The steps as acts that a later turn can resume."""
        return tuple(self._resumable(step) for step in self.steps)

    def _resumable(self, step: Step) -> Act:
        act, after = replace(step.act, corrects=None, amends=False, offer=None, token=None), step.after
        act = replace(act, version=step.operation.version) if step.operation else act
        if step.case and step.operation and not step.operation.creates:
            act = replace(act, case=step.case.id, name=None)
        if after is None:
            return replace(act, after=None)
        if after in self.steps:
            # A case that is yet to be created gets another id when its act is resumed.
            inherited = any(s.case == step.case and s.operation and s.operation.creates for s in self.steps)
            return replace(act, after=self.steps.index(after), case=None if inherited else act.case)
        return replace(act, after=None, case_argument=None)


class Draft:
    def __init__(self, scene: Scene, understanding: Understanding) -> None:
        self.scene = scene
        self.understanding = understanding
        self.say = scene.say
        self.asks_first = "ask_before_applying" in [c.kind for c in understanding.constraints]
        self.steps: list[Step] = []
        self.states: dict[CaseKey, bytes | None] = {}
        """Where the acts so far leave each case, those behind a card included."""
        self.written: dict[CaseKey, bytes] = {}
        """The states that this turn will commit."""
        self.commands: list[Command] = []
        self.waits: list[Wait] = []
        self.pending = list(scene.memory.pending)
        self.notices: list[Notice] = []
        self.click: Settlement | None = None
        self.clicked: CardBody | None = None
        self.closes: dict[str, Settlement] = {}
        self.repeats: tuple[str, ...] = ()
        self.focus: list[CaseKey] = []
        self._minted = 0

    def new_step(self, act: Act, *, id: str | None = None) -> Step:
        self._minted += 1
        return Step(act, id or derive_id("command", self.scene.turn.id, self._minted))

    def chain(self, acts: Sequence[Act], ids: Sequence[str] = ()) -> list[Step]:
        """Steps for acts whose `after` counts within the same list."""
        steps = [self.new_step(act, id=ids[n] if n < len(ids) else None) for n, act in enumerate(acts)]
        for number, step in enumerate(steps):
            if step.act.after is not None and 0 <= step.act.after < number:
                step.after = steps[step.act.after]
        return steps

    async def state(self, key: CaseKey) -> bytes | None:
        if key not in self.states:
            self.states[key] = (await self.scene.snapshot(key)).data
        return self.states[key]

    def label(self, key: CaseKey) -> str:
        """A case's name as the user knows it, before this turn."""
        snapshot = self.scene.snapshots.get(key)
        data = (snapshot and snapshot.data) or self.states.get(key)
        return self.scene.app.workflows[key.workflow].label(key.id, data, self.say)

    def title(self, act: Act) -> str:
        operation = self.scene.app.operations.get(act.operation)
        return self.say.own(operation.title) if operation else act.operation[:200]

    def tell(self, code: str, text: str | None = None, /, **values: object) -> None:
        told = notice(code, text or self.say(code, **values))
        if told not in self.notices:
            self.notices.append(told)

    def end(
        self, step: Step, status: ActStatus, code: str, text: str | None = None, **values: object
    ) -> None:
        step.status, step.code = status, code
        self.tell(code, text, action=self.title(step.act), **values)

    def fail(self, step: Step, error: Exception) -> None:
        defect = contain(self.scene.turn.id, error)
        known = defect.code in ("source_unavailable", "state_too_large")
        self.end(step, "rejected", defect.code if known else "command_failed")

    def wait(self, step: Step, status: ActStatus, wait: Wait) -> None:
        step.status, step.waits = status, wait
        if step not in wait.steps:
            wait.steps.append(step)
        if wait not in self.waits:
            self.waits.append(wait)

    def open_cards(self) -> list[tuple[StoredCard, CardBody]]:
        """The cards that this turn has neither answered nor closed, a reviewer's included."""
        done = {*self.closes, self.click.card if self.click else None}
        active = [c for c in self.scene.cards if c.status == "active" and c.expires_at > self.scene.turn.now]
        return [(card, card.body) for card in active if card.body and card.id not in done]

    def drop(self, pending: Pending) -> None:
        self.pending.remove(pending)
        self.tell("request_dropped", action=self.title(pending.acts[0]))

    def close(self, card: str) -> None:
        self.closes[card] = Settlement(card=card, status="invalidated", reason="replaced")
