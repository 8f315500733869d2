"""An application: its workflows and its rules, checked once."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol, get_args

from pydantic import BaseModel

from turnledger.domain.blocks import Card
from turnledger.domain.built_in import built_in_operations
from turnledger.domain.cases import Directory
from turnledger.domain.codec import Codec
from turnledger.domain.errors import DefinitionError, InvalidInput, NotFound
from turnledger.domain.events import Event
from turnledger.domain.operation import Declared, Operation, Query
from turnledger.domain.policy import NEEDS_PROOF, Mode, ReplyCodes
from turnledger.domain.sends import Sender
from turnledger.domain.signals import Observer
from turnledger.domain.turns import Limits, TurnInput
from turnledger.domain.values import Caller
from turnledger.domain.wording import Texts, Wording
from turnledger.domain.workflow import Workflow

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from turnledger.domain.scene import Interpreter, Narrator

# A workflow's name becomes part of a table's, and PostgreSQL cuts those at 63 bytes.
_WORKFLOW_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,47}")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")


class Knowledge(Protocol):
    """Passages that answer a general question, best first."""

    async def search(self, caller: Caller, question: str, /) -> Sequence[str]: ...


Verifier = Callable[[Caller, Card, str], Awaitable[bool]]
"""Checks the proof that comes with a click on a reauthenticate or external_signature card."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """Everything that `App` takes by keyword."""

    directory: Directory = field(default_factory=Directory)
    limits: Limits = field(default_factory=Limits)
    mode: Mode = "deterministic"
    acknowledge_autonomy: bool = False
    wording: Mapping[str, Texts] = field(default_factory=dict)
    knowledge: Knowledge | None = None
    verifier: Verifier | None = None
    reply_codes: ReplyCodes | None = None
    senders: Mapping[str, Sender] = field(default_factory=dict)
    interpreter: "Interpreter | None" = None
    narrator: "Narrator | None" = None
    observer: Observer | None = None
    tracing: "Callable[[], TracerProvider] | None" = None
    """Each host calls it once, for the provider of its spans."""
    clock: Callable[[], datetime] = partial(datetime.now, UTC)  # noqa: RUF009
    faults: Callable[[str], None] | None = None


_State = tuple[tuple[Workflow[Any], ...], Options, frozenset[str]]


@contextmanager
def _blame(what: str) -> Iterator[None]:
    try:
        yield
    except DefinitionError as error:
        raise DefinitionError(f"{what}: {error}.") from None


def _check_method(what: str, given: object, method: str, parameters: str) -> None:
    if inspect.isclass(given) or not inspect.iscoroutinefunction(getattr(given, method, None)):
        raise DefinitionError(f"{what} must be an object with async def {method}({parameters}).")


def _check_options(options: Options) -> None:
    if not isinstance(options.limits, Limits):
        raise DefinitionError("limits takes a Limits, as in limits=Limits(card_seconds=600).")
    if not isinstance(options.senders, Mapping):
        raise DefinitionError('senders takes a sender for each destination, as in {"bank": HttpSender(url)}.')
    for name, sender in options.senders.items():
        _check_method(f"The sender {name!r}", sender, "send", "message")
    if options.knowledge is not None:
        _check_method("knowledge", options.knowledge, "search", "caller, question")
    if not isinstance(options.directory, Directory):
        raise DefinitionError("directory takes an instance of a subclass of Directory.")
    if not isinstance(options.wording, Mapping):
        raise DefinitionError('wording takes texts by language, as in {"it": {...}}.')
    for name in ("verifier", "clock", "faults", "tracing"):
        if (function := getattr(options, name)) is not None and not callable(function):
            raise DefinitionError(f"{name} takes a function.")
    if not isinstance(options.reply_codes, ReplyCodes | None):
        raise DefinitionError("reply_codes takes ReplyCodes(), or ReplyCodes(ceiling=a_risk).")
    observe = getattr(options.observer, "observe", None)
    heard = callable(observe) and not (
        inspect.isclass(options.observer) or inspect.iscoroutinefunction(observe)
    )
    if options.observer is not None and not heard:
        raise DefinitionError(
            "An observer must be an object with a method observe(signal) that is not async."
        )
    if options.tracing and not find_spec("opentelemetry"):
        raise DefinitionError("tracing needs OpenTelemetry: pip install 'turnledger[tracing]'.")


class App:
    """Takes workflows, and the fields of `Options` by keyword."""

    def __init__(self, *workflows: Workflow[Any], **options: Any) -> None:
        known = [option.name for option in fields(Options)]
        if unknown := options.keys() - known:
            raise DefinitionError(
                f"App has no option {min(unknown)!r}. It has: {', '.join(known)}. "
                "Settings, such as model and database_url, go to start()."
            )
        self._build(workflows, Options(**options))

    def but(self, **options: Any) -> "App":
        """The same workflows under other options."""
        return App(*self.workflows.values(), **vars(self.options) | options)

    def __getstate__(self) -> _State:
        """Senders hold secrets and sockets, and a host needs only their names."""
        return tuple(self.workflows.values()), replace(self.options, senders={}), self.destinations

    def __setstate__(self, state: _State) -> None:
        self._build(*state[:2])
        self.destinations: frozenset[str] = state[2]

    def workflow(self, name: str) -> Workflow[Any]:
        if name not in self.workflows:
            raise NotFound(f"There is no workflow {name!r}; there are: {', '.join(self.workflows)}.")
        return self.workflows[name]

    def check_channel(self, given: TurnInput) -> None:
        if not (given.buttons or self.options.reply_codes):
            raise InvalidInput("A turn with no buttons needs App(reply_codes=ReplyCodes()).")

    def _build(self, workflows: Sequence[Workflow[Any]], options: Options) -> None:
        _check_options(options)
        self.options = options
        self.destinations = frozenset(options.senders)
        self.limits = options.limits
        self.say = Wording(options.wording).say
        self.workflows: dict[str, Workflow[Any]] = {}
        self.operations: dict[str, Operation] = {}
        self.queries: dict[str, Query] = {}
        self.events: dict[tuple[str, str], tuple[type[Event], Codec[Event]]] = {}
        """By the workflow of the operation that returns the event, or of a further case, and its name."""
        if not workflows or not all(isinstance(workflow, Workflow) for workflow in workflows):
            raise DefinitionError("App takes one or more workflows, as in App(orders, customers).")
        if options.mode not in get_args(Mode):
            raise DefinitionError(f"mode must be one of {', '.join(get_args(Mode))}.")
        if options.mode == "sandboxed_autonomous" and not options.acknowledge_autonomy:
            raise DefinitionError("The sandboxed_autonomous mode needs acknowledge_autonomy=True.")
        for workflow in workflows:
            with _blame(f"Workflow {workflow.name!r}"):
                self._add_workflow(workflow)
        for workflow in workflows:
            for operation in (*workflow.operations, *built_in_operations(workflow)):
                with _blame(f"Operation {operation.key}"):
                    self._add_operation(operation, declared=operation in workflow.operations)
            for query in workflow.queries:
                with _blame(f"Query {query.key}"):
                    self._add_query(query)

    def _add_workflow(self, workflow: Workflow[Any]) -> None:
        if not isinstance(workflow.name, str) or not _WORKFLOW_NAME.fullmatch(workflow.name):
            raise DefinitionError("its name must be a letter and up to 47 more letters, digits or _")
        if workflow.name in self.workflows:
            raise DefinitionError("two workflows have this name")
        if not (inspect.isclass(workflow.state) and issubclass(workflow.state, BaseModel)):
            raise DefinitionError("its state must be a pydantic model class")
        if workflow.state.model_config.get("frozen"):
            raise DefinitionError("its state cannot be frozen, since operations edit a draft of it")
        workflow.codec  # noqa: B018  Building it finds a state that JSON cannot hold.
        self.workflows[workflow.name] = workflow

    def _check_name(self, declared: Declared) -> None:
        if not _NAME.fullmatch(declared.name):
            raise DefinitionError("its name must be a letter, then letters, digits or _")
        if declared.key in self.operations or declared.key in self.queries:
            raise DefinitionError("this name is declared twice")

    def _add_operation(self, operation: Operation, *, declared: bool) -> None:
        if declared:
            self._check_name(operation)
        operation.check()
        if operation.policy.card_kind in NEEDS_PROOF and not self.options.verifier:
            raise DefinitionError(
                f"{operation.policy.confirmation} needs App(verifier=...) to check the proof"
            )
        touched = {operation.workflow, *(f.workflow.name for f in operation.signature.further.values())}
        if missing := touched - self.workflows.keys():
            raise DefinitionError(f"it takes a case of {missing.pop()!r}, which is not in this App")
        for event in operation.events:
            if not _NAME.fullmatch(event.event_name):
                raise DefinitionError(f'write class {event.__name__}(Event, name="some_name")')
            for workflow in touched:
                key = (workflow, event.event_name)
                if key not in self.events:
                    self.events[key] = (event, Codec(event))
                elif self.events[key][0] is not event:
                    raise DefinitionError(f"two event classes are named {event.event_name!r}")
        self.operations[operation.key] = operation

    def _add_query(self, query: Query) -> None:
        self._check_name(query)
        query.check()
        if query.offers and f"{query.workflow}.{query.offers}" not in self.operations:
            raise DefinitionError(f"it offers an unknown operation {query.offers!r}")
        self.queries[query.key] = query
