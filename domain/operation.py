"""An operation and a query, as a workflow declares them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from string import Formatter
from typing import Any, Generic, Literal

from pydantic import BaseModel

from turnledger.domain.cases import S
from turnledger.domain.errors import DefinitionError
from turnledger.domain.events import Event
from turnledger.domain.policy import Claim, Confirmation, Policy, Risk
from turnledger.domain.signature import Signature
from turnledger.domain.wording import Say, words

Via = Literal["user", "card", "outside"]


@dataclass(frozen=True)
class Preview(Generic[S]):
    """What a dry run found, for an application that words its own card."""

    case_id: str
    before: S | None
    after: S
    arguments: Mapping[str, Any]
    facts: Mapping[str, Any]
    events: Sequence[Event]
    say: Say


@dataclass(frozen=True)
class CardText:
    title: str
    lines: Sequence[str] = ()
    confirm: str = "confirm"
    decline: str = "decline"


@dataclass(frozen=True)
class Row:
    """One result of a query. Its values fill an operation's arguments when the user picks it."""

    label: str
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True, eq=False)
class Declared:
    """What operations and queries share: a function whose signature is its schema."""

    workflow: str
    name: str
    function: Callable[..., Any]
    state: type[BaseModel] | None
    description: str
    says: Sequence[str] = ()
    arguments: type[BaseModel] | None = None

    @cached_property
    def key(self) -> str:
        return f"{self.workflow}.{self.name}"

    @cached_property
    def title(self) -> str:
        return self.description.partition("\n")[0].rstrip(".") or words(self.name).capitalize()

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function, self.state, self.arguments)

    def __getstate__(self) -> dict[str, Any]:
        """A host builds the schema again, which is cheaper than sending it."""
        return {name: value for name, value in self.__dict__.items() if name != "signature"}

    def check(self) -> None:
        blanks = {*self.signature.fields, *(["case"] if self.state else [])}
        if isinstance(self.says, str):
            raise DefinitionError("says must be a list of phrases")
        for phrase in self.says:
            try:
                pieces = list(Formatter().parse(phrase))
            except ValueError as error:
                raise DefinitionError(f"the phrase {phrase!r} is malformed: {error}") from None
            named = [name for _, name, _, _ in pieces if name is not None]
            if unknown := set(named) - blanks:
                raise DefinitionError(f"the phrase {phrase!r} has an unknown argument {unknown.pop()!r}")
            if len(named) != len(set(named)) or not any(text.strip() for text, *_ in pieces):
                raise DefinitionError(f"the phrase {phrase!r} needs words of its own, and each argument once")


@dataclass(kw_only=True, eq=False)
class Operation(Declared):
    version: int = 1
    risk: Risk | None = None
    confirmation: Confirmation | None = None
    claim: Claim = Claim.SERVER_RECEIPT_ONLY
    via: Via = "user"
    when: Callable[[Any], bool] | None = None
    card: Callable[[Preview[Any]], CardText] | None = None
    asks: Mapping[str, str] = field(default_factory=dict)
    emits: Sequence[type[Event]] = ()

    @cached_property
    def creates(self) -> bool:
        return self.state is None

    @cached_property
    def policy(self) -> Policy:
        unclassified = self.risk is None and self.via != "outside"
        return Policy(
            risk=self.risk or Risk.IRREVERSIBLE,
            confirmation=self.confirmation
            or (Confirmation.EXPLICIT_CLICK if unclassified else Confirmation.NONE),
            claim=self.claim,
        )

    @property
    def events(self) -> list[type[Event]]:
        return [event for event in (*self.signature.events, *self.emits) if event is not Event]

    def check(self) -> None:
        if inspect.iscoroutinefunction(self.function) or inspect.isgeneratorfunction(self.function):
            raise DefinitionError("it must be a plain function; load outside data with Facts")
        super().check()
        for what, value, known in [
            ("risk", self.risk, [*Risk, None]),
            ("confirmation", self.confirmation, [*Confirmation, None]),
            ("claim", self.claim, [*Claim]),
            ("via", self.via, ["user", "card", "outside"]),
        ]:
            if value not in known:
                raise DefinitionError(f"{what} must be one of {', '.join(str(k) for k in known if k)}")
        for what, function in [("when", self.when), ("card", self.card)]:
            if function is not None and (not callable(function) or inspect.iscoroutinefunction(function)):
                raise DefinitionError(f"{what}= must be a plain function")
        if not all(inspect.isclass(event) and issubclass(event, Event) for event in self.emits):
            raise DefinitionError("emits= must list Event classes")
        if not self.events:
            raise DefinitionError("its return annotation, or emits=, must name its Event classes")
        if not isinstance(self.asks, Mapping):
            raise DefinitionError("asks must map each argument to its question")
        if unknown := self.asks.keys() - self.signature.fields.keys():
            raise DefinitionError(f"asks names an unknown argument {unknown.pop()!r}")
        if self.creates and (self.when or self.signature.choices):
            raise DefinitionError("it creates its case, so it has no state for when= or a Choice")


@dataclass(kw_only=True, eq=False)
class Query(Declared):
    offers: str | None = None

    def check(self) -> None:
        super().check()
        if self.signature.facts or self.signature.further:
            raise DefinitionError("a query reads what it needs itself, and takes no Facts or Further")
