"""A workflow: one kind of case, and what can be done to it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel, ValidationError

from turnledger.domain.application_code import consult, log
from turnledger.domain.cases import Case, S, Snapshot, Snapshots
from turnledger.domain.codec import Codec
from turnledger.domain.errors import Defect, DefinitionError, explain
from turnledger.domain.events import Event
from turnledger.domain.operation import CardText, Operation, Preview, Query, Via
from turnledger.domain.policy import Claim, Confirmation, Risk
from turnledger.domain.projection import OPEN, View
from turnledger.domain.wording import Say, words

F = TypeVar("F", bound=Callable[..., Any])
Projector = TypeVar("Projector", bound=Callable[..., View])


class OperationOptions(TypedDict, total=False):
    name: str
    description: str
    creates: bool
    version: int
    risk: Risk
    confirmation: Confirmation
    claim: Claim
    says: Sequence[str]
    via: Via
    when: Callable[[Any], bool]
    card: Callable[[Preview[Any]], CardText]
    asks: Mapping[str, str]
    arguments: type[BaseModel]
    emits: Sequence[type[Event]]


class QueryOptions(TypedDict, total=False):
    name: str
    description: str
    says: Sequence[str]
    on_case: bool
    offers: str | None
    arguments: type[BaseModel] | None


def _decorator(
    kind: str, declare: Callable[[Any], None], bare: object, options: Mapping[str, Any], known: Sequence[str]
) -> Any:
    """Serves `@workflow.kind` and `@workflow.kind(...)` alike."""
    if unknown := options.keys() - known:
        raise DefinitionError(f"@workflow.{kind} has no option {min(unknown)!r}. It has: {', '.join(known)}.")

    def decorate(function: object) -> object:
        if not callable(function):
            raise DefinitionError(f"@workflow.{kind} goes on a function, and takes its options by keyword.")
        declare(function)
        return function

    return decorate if bare is None else decorate(bare)


class Workflow(Generic[S]):
    """`label` names a case for people and for lookup. `owner` reads the owning user from the state.

    `upcast(version, state)` turns a state stored at `version` into one of `version + 1`.
    """

    def __init__(
        self,
        name: str,
        state: type[S],
        *,
        version: int = 1,
        label: Callable[[S], str | None] | None = None,
        owner: Callable[[S], str] | None = None,
        snapshots: Snapshots[S] | None = None,
        upcast: Callable[[int, dict[str, Any]], dict[str, Any]] | None = None,
    ) -> None:
        for option, function in {"label": label, "owner": owner, "upcast": upcast}.items():
            if function is not None and (not callable(function) or inspect.iscoroutinefunction(function)):
                raise DefinitionError(f"Workflow {name!r}: {option}= must be a plain function of the state.")
        self.name = name
        self.state = state
        self.version = version
        self.snapshots = snapshots
        self.operations: list[Operation] = []
        self.queries: list[Query] = []
        self._label = label
        self._owner = owner
        self._upcast = upcast
        self._project: Callable[..., View] | None = None
        self._project_takes_say = False

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "codec"}

    @overload
    def operation(self, bare: F, /) -> F: ...

    @overload
    def operation(self, /, **options: Unpack[OperationOptions]) -> Callable[[F], F]: ...

    def operation(self, bare: object = None, /, **options: Any) -> Any:
        """Declares a pure function that edits a draft of the state and returns events.

        One that `creates` its case takes no state, and returns the new one with its events.
        """
        state = None if options.pop("creates", False) else self.state

        def declare(function: Callable[..., Any]) -> None:
            self.operations.append(Operation(state=state, **self._declared(function, options)))

        return _decorator("operation", declare, bare, options, list(OperationOptions.__annotations__))

    @overload
    def query(self, bare: F, /) -> F: ...

    @overload
    def query(self, /, **options: Unpack[QueryOptions]) -> Callable[[F], F]: ...

    def query(self, bare: object = None, /, **options: Any) -> Any:
        """Declares a read-only lookup that returns text or rows. Rows can be picked for `offers`."""
        state = self.state if options.pop("on_case", True) else None

        def declare(function: Callable[..., Any]) -> None:
            self.queries.append(Query(state=state, **self._declared(function, options)))

        return _decorator("query", declare, bare, options, list(QueryOptions.__annotations__))

    @overload
    def projection(self, bare: Projector, /) -> Projector: ...

    @overload
    def projection(self, /) -> Callable[[Projector], Projector]: ...

    def projection(self, bare: object = None, /) -> Any:
        """Declares where a case stands: a function of the state, and optionally a `Say`, to a `View`."""

        def declare(function: Callable[..., View]) -> None:
            parameters = inspect.signature(function).parameters
            if inspect.iscoroutinefunction(function) or not parameters:
                raise DefinitionError(f"The projection of {self.name} must be a plain function of the state.")
            self._project, self._project_takes_say = function, len(parameters) > 1

        return _decorator("projection", declare, bare, {}, [])

    def _declared(self, function: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
        return options | {
            "workflow": self.name,
            "function": function,
            "name": options.get("name") or function.__name__,
            "description": options.get("description") or inspect.getdoc(function) or "",
        }

    @property
    def has_projection(self) -> bool:
        return self._project is not None

    @property
    def has_owner(self) -> bool:
        return self._owner is not None

    @property
    def has_label(self) -> bool:
        return self._label is not None

    @cached_property
    def codec(self) -> Codec[S]:
        return Codec(self.state)

    def parse(self, data: bytes) -> S:
        try:
            return self.codec.parse(data)
        except ValidationError as error:
            raise Defect(
                f"A state of {self.name} does not fit its model: {explain(error)}. "
                "Give a new field a default, or raise the workflow's version and give upcast="
            ) from None
        except Exception as error:
            raise Defect(f"A validator of {self.name} raised {type(error).__name__}") from error

    def case(self, snapshot: Snapshot) -> Case[S]:
        assert snapshot.data is not None
        return Case(self.name, snapshot.case.id, snapshot.revision, snapshot.owner, self.parse(snapshot.data))

    def own_label(self, data: bytes) -> str | None:
        return self._ask("label", self._label, data)

    def own_owner(self, data: bytes) -> str | None:
        return self._ask("owner", self._owner, data)

    def upcast(self, version: int, state: dict[str, Any]) -> dict[str, Any]:
        """Brings a state that was stored under an older version of the workflow up to date."""
        for step in range(version, self.version if self._upcast else 0):
            assert self._upcast is not None
            state = consult(f"The upcaster of {self.name}", self._upcast, step, state)
        return state

    def _ask(self, what: str, function: Callable[[S], str | None] | None, data: bytes) -> str | None:
        value = function and consult(f"The {what} of {self.name}", function, self.parse(data))
        return str(value) if value else None

    def label(self, case_id: str, data: bytes | None, say: Say) -> str:
        kind = say.own(words(self.name))
        try:
            return (self.own_label(data) or f"{kind} {case_id}") if data else kind
        except Defect as defect:
            log.error("%s", defect, exc_info=defect.__cause__)
            return f"{kind} {case_id}"

    def view(self, data: bytes | None, say: Say) -> View:
        if self._project is None or data is None:
            return OPEN
        arguments = (self.parse(data), say) if self._project_takes_say else (self.parse(data),)
        view = consult(f"The projection of {self.name}", self._project, *arguments)
        if not isinstance(view, View):
            raise Defect(f"The projection of {self.name} must return a View", code="invariant_violation")
        unknown = view.operations() - {operation.name for operation in self.operations}
        if faults := view.faults() + [f"there is no operation {name!r}" for name in sorted(unknown)]:
            raise Defect(f"{self.name} in phase {view.phase!r}: {faults[0]}", code="invariant_violation")
        return view
