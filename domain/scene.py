"""What one turn can see. It remembers each answer, so that the turn can be decided again without I/O."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from turnledger.domain.acts import Understanding
from turnledger.domain.app import App
from turnledger.domain.application_code import wait_for
from turnledger.domain.blocks import Notice, Reply
from turnledger.domain.calls import ModelCall
from turnledger.domain.cards import Settlement, StoredCard
from turnledger.domain.cases import Binding, Directory, Snapshot
from turnledger.domain.commands import Effect
from turnledger.domain.errors import Defect, Refused
from turnledger.domain.plan import Memory, Plan, Seen
from turnledger.domain.policy import Claim
from turnledger.domain.turns import Turn, TurnInput
from turnledger.domain.values import CaseKey


@dataclass(frozen=True)
class PastTurn:
    """`input` is None once erased, and `reply` while the turn is unfinished. `cursor` counts from 1."""

    id: str
    cursor: int
    input: TurnInput | None
    reply: Reply | None
    by_user: bool = True
    cards: dict[str, str] = field(default_factory=dict)
    """The current status of each card in the reply."""


class World(Protocol):
    """Stored state, as the turn's account sees it."""

    async def cases(self, keys: Sequence[CaseKey]) -> Sequence[Snapshot]: ...

    async def owned(self, workflow: str, name: str | None, limit: int, *, whole: bool) -> Sequence[str]:
        """The user's cases whose id or label has the name's words, or whose label is the `whole` name."""

    async def cards_at(self, binding: Binding) -> Sequence[StoredCard]: ...

    async def history(self, count: int) -> Sequence[PastTurn]: ...


@dataclass(frozen=True)
class CaseInView:
    token: str
    label: str
    snapshot: Snapshot


@dataclass
class Scene:
    """`cards` holds the conversation's active cards, newest first, and the clicked one in any status."""

    app: App
    turn: Turn
    world: World
    memory: Memory = field(default_factory=Memory)
    cards: Sequence[StoredCard] = ()
    snapshots: dict[CaseKey, Snapshot] = field(default_factory=dict)
    replay: Seen | None = None
    step: Callable[[str], None] = lambda text: None
    """Streams one line about the reading of the message."""
    calls: list[ModelCall] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.say = self.app.say(self.turn.input.locale, self.turn.input.timezone)
        self.tokens: dict[str, CaseKey] = dict(self.replay.tokens) if self.replay else {}
        self.dry_runs: dict[str, Effect] = {}
        """The effect of each command that is ready to run, by its id."""
        self._read: dict[CaseKey, Binding] = {}
        self._allowed: dict[CaseKey, bool] = {}
        self._lookups: dict[str, list[str] | None] = {}
        self._facts: dict[str, Any] = {}
        self._refusals: dict[str, str | None] = {}

    @property
    def open_cards(self) -> list[StoredCard]:
        return [
            card
            for card in self.cards
            if card.status == "active" and card.expires_at > self.turn.now
            if card.body and not card.body.for_operator
        ]

    def start_over(self, cards: Sequence[StoredCard]) -> None:
        self.cards = cards
        self.move_on(None)
        self._read.clear()

    def move_on(self, snapshots: Sequence[Snapshot] | None) -> None:
        """Takes the cases as a commit left them. With None, everything is read again."""
        if snapshots is None:
            self.snapshots.clear()
        self.snapshots.update((snapshot.case, snapshot) for snapshot in snapshots or ())
        self._allowed.clear()

    async def load(self, keys: Sequence[CaseKey]) -> None:
        if wanted := [key for key in keys if key not in self.snapshots]:
            self.snapshots.update(zip(wanted, await self.world.cases(wanted), strict=True))

    async def snapshot(self, key: CaseKey) -> Snapshot:
        if key not in self.snapshots:
            await self.load([key])
        if key not in self._read:
            self._read[key] = self.snapshots[key].binding
        return self.snapshots[key]

    async def allows(self, key: CaseKey) -> bool:
        """Whether the case exists and the user may address it."""
        snapshot = await self.snapshot(key)
        if key not in self._allowed:
            self._allowed[key] = await self._ask_directory(snapshot)
        return self._allowed[key]

    async def _ask_directory(self, snapshot: Snapshot) -> bool:
        directory = self.app.options.directory
        if snapshot.data is None:
            return False
        if self.replay:
            self._fail_as_before(":".join(snapshot.case))
            return snapshot.case not in self.replay.denied
        if type(directory) is Directory:
            return snapshot.owner == self.turn.caller.user
        case = self.app.workflows[snapshot.case.workflow].case(snapshot)
        allows = partial(directory.allows, self.turn.caller, case)
        return await self._consult_directory(":".join(snapshot.case), allows) is True

    async def _consult_directory(self, about: str, load: Callable[[], Awaitable[Any]]) -> Any:
        """A refusal is a no. A failure stands for the whole turn, and is kept for its replay."""
        self._fail_as_before(about)
        try:
            return await self.wait_for("The directory", load)
        except Refused:
            return None
        except Defect:
            self._refusals[about] = None
            raise

    def _fail_as_before(self, about: str) -> None:
        if about in (self.replay.refusals if self.replay else self._refusals):
            self._refusals[about] = None
            raise Defect("The directory did not answer", code="source_unavailable")

    async def find(self, workflow: str, name: str | None, *, whole: bool = False) -> list[CaseKey] | None:
        """Every case that fits, or None if there are too many to list: a cut list could look unique."""
        lookup = f"{workflow}{'=' if whole else '~'}{name or ''}"
        if self.replay:
            self._fail_as_before(f"{workflow}?{name or ''}")
            self._lookups[lookup] = self.replay.lookups.get(lookup)
        elif lookup not in self._lookups:
            limit = self.app.limits.candidates
            found = await self._search(workflow, name, limit + 1, whole=whole)
            self._lookups[lookup] = sorted(found) if len(found) <= limit else None
        if (ids := self._lookups[lookup]) is None:
            return None
        keys = [CaseKey(workflow, case_id) for case_id in ids]
        await self.load(keys)
        return [key for key in keys if await self.allows(key)]

    async def _search(self, workflow: str, name: str | None, limit: int, *, whole: bool) -> list[str]:
        directory = self.app.options.directory
        found = list(await self.world.owned(workflow, name, limit, whole=whole))
        if type(directory) is not Directory:

            async def others() -> list[str]:
                return [str(id) for id in await directory.find(self.turn.caller, workflow, name, limit)]

            found += await self._consult_directory(f"{workflow}?{name or ''}", others) or ()
        return list(dict.fromkeys(found))

    async def facts(self, key: str, name: str, load: Callable[[], Awaitable[Any]]) -> Any:
        if self.replay:
            self._facts, self._refusals = dict(self.replay.facts), dict(self.replay.refusals)
        elif key not in self._facts and key not in self._refusals:
            try:
                self._facts[key] = await self.wait_for(name, load)
            except (Refused, Defect) as error:
                self._refusals[key] = str(error) if isinstance(error, Refused) else None
                if isinstance(error, Defect):
                    raise
        if key in self._facts:
            return self._facts[key]
        if refusal := self._refusals.get(key):
            raise Refused(refusal)
        raise Defect(f"{name} did not answer", code="source_unavailable")

    async def wait_for(self, name: str, load: Callable[[], Awaitable[Any]]) -> Any:
        return await wait_for(name, self.app.limits.load_seconds, load)

    async def cases_in_view(self) -> list[CaseInView]:
        """What a model may be shown: the cases under discussion, then others, under this turn's tokens."""
        limit, origin = self.app.limits.cases_in_view, self.turn.input.origin
        keys = [origin] if origin else []
        keys += [card.body.card.case for card in self.open_cards if card.body and card.body.card.case]
        keys += self.memory.focus
        share = max(2, limit // len(self.app.workflows))
        for name in self.app.workflows:
            if len(set(keys)) < limit:
                keys += [CaseKey(name, id) for id in await self._search(name, None, share, whole=False)]
        keys = [key for key in dict.fromkeys(keys) if key.workflow in self.app.workflows][:limit]
        await self.load(keys)
        cases: list[CaseInView] = []
        for snapshot in [self.snapshots[key] for key in keys]:
            if await self._ask_directory(snapshot):
                # Counted, so that turns share a schema, which a provider can then cache.
                token = f"c{len(cases) + 1}"
                self.tokens[token] = snapshot.case
                workflow = self.app.workflows[snapshot.case.workflow]
                cases.append(
                    CaseInView(token, workflow.label(snapshot.case.id, snapshot.data, self.say), snapshot)
                )
        return cases

    def seen(self, understanding: Understanding) -> Seen:
        used = {a.token for a in understanding.acts} | {q.token for q in understanding.questions}
        versions = {key.workflow: self.app.workflows[key.workflow].version for key in self._read}
        return Seen(
            cases=tuple(self._read.values()),
            denied=tuple(key for key, allowed in self._allowed.items() if not allowed),
            lookups=self._lookups,
            facts=self._facts,
            refusals=self._refusals,
            tokens={token: key for token, key in self.tokens.items() if token in used},
            versions={name: version for name, version in versions.items() if version != 1},
            cards=tuple(
                Settlement(card=card.id, status=card.status, option=card.option, reason=card.reason)
                for card in self.cards
            ),
        )


class Interpreter(Protocol):
    """Reads a message's text. What it returns is a proposal, checked like any other."""

    async def understand(self, scene: Scene, /) -> Understanding: ...


@dataclass(frozen=True)
class Outcome:
    """A finished turn in the server's own words. `claims` gives each receipt's claim mode, by its id."""

    understanding: Understanding
    plan: Plan
    reply: Reply
    claims: dict[str, Claim]


@dataclass(frozen=True)
class Narration:
    """All that a narrator can change. `answers` is keyed by the question's place in the message."""

    transition: str | None = None
    answers: dict[int, str] = field(default_factory=dict)
    notices: Sequence[Notice] = ()


class Narrator(Protocol):
    async def narrate(self, scene: Scene, outcome: Outcome, /) -> Narration: ...
