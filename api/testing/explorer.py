"""Walks the states that a workflow can reach, and checks its projection in each."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import product
from typing import Any, Literal

from turnledger.actors.given_world import state_data
from turnledger.domain.app import App
from turnledger.domain.arguments import InvalidArgument, MissingArgument, options, parse
from turnledger.domain.errors import Defect, InvalidInput, LimitExceeded
from turnledger.domain.events import Propose
from turnledger.domain.operation import Operation
from turnledger.domain.projection import View
from turnledger.domain.workflow import Workflow
from turnledger.testing.given_when_then import NOT_OFFERED, Result, given

Values = Mapping[str, Any]
FlawKind = Literal["invariant", "defect", "dead_end"]
FLAWS_SHOWN = 10


@dataclass(frozen=True)
class Flaw:
    """`path` is a shortest run of operations that leads to `state`."""

    kind: FlawKind
    text: str
    path: tuple[str, ...]
    state: Any

    def __str__(self) -> str:
        return f"{self.kind}: {self.text}, after {' > '.join(self.path) or 'the start'}"


@dataclass(frozen=True)
class Exploration:
    states: int
    phases: set[str]
    never_ran: set[str]
    """The operations that gave no event in any state."""
    flaws: list[Flaw] = field(repr=False)

    def check(self) -> "Exploration":
        if self.flaws:
            lines = [f"{len(self.flaws)} flaws in {self.states} states:", *self.flaws[:FLAWS_SHOWN]]
            raise AssertionError("\n  ".join(map(str, lines)))
        return self


def explore(
    app: App,
    workflow: Workflow[Any],
    *starts: Any,
    samples: Mapping[str, Sequence[Values]] = {},
    depth: int | None = None,
    limit: int = 20_000,
    now: datetime | None = None,
) -> Exploration:
    """Starts from the given states and from what the workflow creates, and goes `depth` operations deep.

    `samples` lists the values to try for each operation, as `when` takes them; an empty list leaves it
    out. Arguments with a closed set of values need none.
    """
    walk = _Walk(app, app.workflow(workflow.name), samples, now or app.options.clock(), limit)
    return walk.run(starts, depth)


class _Walk:
    def __init__(
        self,
        app: App,
        workflow: Workflow[Any],
        samples: Mapping[str, Sequence[Values]],
        now: datetime,
        limit: int,
    ) -> None:
        self.app, self.workflow, self.samples, self.now, self.limit = app, workflow, samples, now, limit
        self.operations = {operation.name: operation for operation in workflow.operations}
        if unknown := samples.keys() - self.operations.keys():
            raise InvalidInput(
                f"There are samples for {min(unknown)!r}, which {workflow.name} does not have."
            )
        self.paths: dict[bytes, tuple[str, ...]] = {}
        self.sources: dict[bytes, set[bytes]] = defaultdict(set)
        self.queue: deque[tuple[bytes, Propose | None]] = deque()
        self.proposed: set[tuple[bytes, str]] = set()
        self.ran: set[str] = set()
        self.flaws: dict[tuple[str, str], Flaw] = {}

    def run(self, starts: Sequence[Any], depth: int | None) -> Exploration:
        for state in starts:
            self._reach(state_data(self.workflow, state), ())
        for operation in self.operations.values():
            if operation.creates and operation.via != "card":
                self._try_all(None, operation, {})
        if not self.paths and not self.flaws:
            raise InvalidInput(f"Nothing creates a {self.workflow.name}, so give a state to start from.")
        views: dict[bytes, View] = {}
        unexplored = set()
        while self.queue:
            data, proposal = self.queue.popleft()
            if proposal:
                if data not in unexplored:
                    self._try_named(data, proposal.operation, proposal.arguments)
                continue
            if view := self._view(data):
                views[data] = view
            if view is None or (depth is not None and len(self.paths[data]) >= depth):
                unexplored.add(data)
            else:
                self._leave(data, view)
        self._find_dead_ends(views, unexplored)
        phases = {view.phase for view in views.values()}
        return Exploration(len(self.paths), phases, self.operations.keys() - self.ran, [*self.flaws.values()])

    def _reach(self, data: bytes, path: tuple[str, ...]) -> None:
        if data not in self.paths:
            if len(self.paths) == self.limit:
                raise LimitExceeded(f"There are over {self.limit:,} states. Give depth=, or fewer samples.")
            self.paths[data] = path
            self.queue.append((data, None))

    def _flaw(self, kind: FlawKind, text: str, data: bytes | None) -> None:
        if (kind, text) not in self.flaws:
            path, state = (self.paths[data], self.workflow.parse(data)) if data else ((), None)
            self.flaws[kind, text] = Flaw(kind, text, path, state)

    def _view(self, data: bytes) -> View | None:
        say = self.app.say()
        try:
            view = self.workflow.view(data, say)
            if view != self.workflow.view(data, say):
                self._flaw("invariant", "the view of one state differs from call to call", data)
        except Defect as defect:
            self._flaw("invariant", _described(defect), data)
            return None
        return view

    def _leave(self, data: bytes, view: View) -> None:
        for operation in self.operations.values():
            if not operation.creates and operation.via != "card":
                self._try_all(data, operation, {})
        for offer in view.offers:
            if self.operations[offer.operation].via == "user":
                self._try_named(data, offer.operation, offer.arguments)
        for obligation in view.obligations:
            if name := obligation.operation:
                results = self._try_named(data, name, obligation.arguments)
                if self.operations[name].via == "card" or any(r.refusal == NOT_OFFERED for r in results):
                    self._flaw("invariant", f"{view.phase!r} asks for {name}, which is not on offer", data)
        if view.card:
            buttons = [
                self._try_named(data, option.operation, option.arguments, text=option.text)
                for option in view.card.options
                if option.operation
            ]
            refused = [results and all(r.refusal is not None for r in results) for results in buttons]
            if len(refused) == len(view.card.options) and all(refused):
                self._flaw("invariant", f"every option on the card of {view.phase!r} is refused", data)

    def _try_named(self, data: bytes, name: str, known: Values, *, text: str | None = None) -> list[Result]:
        """An operation that a view or a proposal names, with the arguments that it gives."""
        operation = self.operations[name]
        try:
            parse(operation, known)
        except InvalidArgument as fault:
            self._flaw("invariant", f"the arguments given for {name} are wrong: {fault}", data)
            return []
        except MissingArgument:
            pass
        typed = {text: "some words"} if text and name not in self.samples else {}
        return self._try_all(None if operation.creates else data, operation, {**typed, **known})

    def _try_all(self, data: bytes | None, operation: Operation, known: Values) -> list[Result]:
        state = self.workflow.parse(data) if data else None
        results = []
        try:
            for values in self._values(operation, state, known):
                results.append(given(self.app, state, now=self.now).when(operation.key, **values))
                if results[-1].refusal is None and results[-1].events:
                    self._follow(data, operation, results[-1])
        except Defect as defect:
            self._flaw("defect", _described(defect), data)
        return results

    def _follow(self, data: bytes | None, operation: Operation, result: Result) -> None:
        after = self.workflow.codec.dump(result.state)
        self.ran.add(operation.name)
        self._reach(after, (*(self.paths[data] if data else ()), operation.name))
        if data and data != after:
            self.sources[after].add(data)
        for proposal in result.proposals:
            if (key := (after, repr(proposal))) not in self.proposed:
                self.proposed.add(key)
                self.queue.append((after, proposal))

    def _values(self, operation: Operation, state: Any, known: Values) -> Iterator[Values]:
        signature = operation.signature
        for sample in self.samples.get(operation.name, [{}]):
            values = {**sample, **known}
            closed: dict[str, list[Any]] = {}
            for name in [*signature.required, *signature.facts, *signature.further]:
                if name in values or (name in signature.stored and name not in signature.choices):
                    continue
                if name in signature.fields and signature.fields[name].annotation is bool:
                    closed[name] = [True, False]
                elif name in signature.choices or (
                    name in signature.fields and signature.fixed_options(name)
                ):
                    many = signature.takes_list(name)
                    closed[name] = [[value] if many else value for value in options(operation, name, state)]
                else:
                    raise InvalidInput(
                        f"Give samples={{{operation.name!r}: [{{{name!r}: ...}}]}} to explore it."
                    )
            for picked in product(*closed.values()):
                yield values | dict(zip(closed, picked, strict=True))

    def _find_dead_ends(self, views: Mapping[bytes, View], unexplored: set[bytes]) -> None:
        """A workflow that never ends is at fault only where nothing changes any more."""
        ends = {data for data, view in views.items() if view.owner == "terminal"}
        moving = set().union(*self.sources.values())
        hopeful = ends | unexplored
        waiting = list(hopeful)
        while waiting:
            found = self.sources[waiting.pop()] - hopeful
            hopeful |= found
            waiting += found
        for data, view in views.items():
            if data not in hopeful and data not in moving:
                self._flaw("dead_end", f"nothing leads out of {view.phase!r}, which is not terminal", data)
            elif data not in hopeful and ends:
                self._flaw("dead_end", f"no terminal phase can be reached from {view.phase!r}", data)


def _described(defect: Defect) -> str:
    return f"{defect} ({defect.__cause__})" if defect.__cause__ else str(defect)
