"""Runs one operation exactly as a commit would, with no database and no event loop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import from_json, to_jsonable_python

from turnledger.actors.given_world import state_data
from turnledger.domain.app import App
from turnledger.domain.application_code import call
from turnledger.domain.arguments import InvalidArgument, MissingArgument, complete
from turnledger.domain.commands import Command, Effect, run
from turnledger.domain.errors import InvalidInput, Refused
from turnledger.domain.events import Event, Propose, Send
from turnledger.domain.operation import Operation
from turnledger.domain.values import CaseKey, derive_id, digest

NOT_OFFERED = "The operation is not on offer in this state."


def given(
    app: App,
    state: BaseModel | Mapping[str, Any] | None = None,
    *,
    case_id: str = "1",
    account: str = "account",
    user: str = "user",
    now: datetime | None = None,
    locale: str | None = None,
    timezone: str | None = None,
) -> "Given":
    """Leave the state out for an operation that creates its case. `now` defaults to the App's clock."""
    if not isinstance(app, App):
        raise InvalidInput("given() takes the App first, as in given(App(orders), Order(...)).")
    return Given(app, state, case_id, account, user, now or app.options.clock(), locale, timezone)


@dataclass(frozen=True)
class Given:
    app: App
    state: Any
    case_id: str
    account: str
    user: str
    now: datetime
    locale: str | None
    timezone: str | None

    def when(self, operation: Callable[..., Any] | str, /, **values: Any) -> "Result":
        """`values` are by parameter name: arguments, facts, and the states of further cases."""
        found = self._find(operation)
        try:
            return self._run(found, values)
        except MissingArgument as missing:
            raise InvalidInput(f"{found.key} needs a value for {missing.name!r}.") from None
        except (Refused, InvalidArgument) as refusal:
            return Result(self, refusal=self.app.say(self.locale, self.timezone).own(str(refusal)))

    def _find(self, wanted: Callable[..., Any] | str) -> Operation:
        found = [one for one in self.app.operations.values() if wanted in (one.key, one.function)]
        if len(found) != 1:
            name = getattr(wanted, "__name__", wanted)
            raise InvalidInput(f"{name!r} is not one operation of this App. Name it like 'order.cancel'.")
        if found[0].creates != (self.state is None):
            raise InvalidInput(f"{found[0].key} {'takes no' if found[0].creates else 'needs a'} given state.")
        return found[0]

    def _run(self, operation: Operation, values: dict[str, Any]) -> "Result":
        signature, workflow = operation.signature, self.app.workflows[operation.workflow]
        handed = signature.facts.keys() | signature.further.keys()
        if unknown := values.keys() - handed - signature.fields.keys():
            raise InvalidInput(f"{operation.key} has no parameter {min(unknown)!r}.")
        if missing := handed - values.keys():
            raise MissingArgument(min(missing))
        case = CaseKey(workflow.name, self.case_id)
        data = None if operation.creates else state_data(workflow, self.state)
        state = workflow.parse(data) if data else None
        if operation.when and not call(f"The when= of {operation.key}", operation.when, state):
            raise Refused(NOT_OFFERED)
        said = {name: value for name, value in values.items() if name not in handed}
        arguments, _ = complete(operation, to_jsonable_python(said), state)
        states, further = {case: data}, {}
        for name, other in signature.further.items():
            other_id = arguments[other.key] if isinstance(other.key, str) else other.key(state)
            further[name] = key = CaseKey(other.workflow.name, str(other_id))
            states.setdefault(key, state_data(self.app.workflows[key.workflow], values[name]))
        command = Command(
            id=derive_id("given", operation.key, digest(data or b"")),
            operation=operation.key,
            case=case,
            policy=operation.policy,
            user=self.user,
            now=self.now,
            arguments=arguments,
            facts={name: to_jsonable_python(values[name]) for name in signature.facts},
            further=further,
            locale=self.locale,
            timezone=self.timezone,
        )
        effect = run(self.app, self.account, command, states)
        after = {
            key: self.app.workflows[key.workflow].parse(left)
            for key, left in (states | effect.states).items()
            if left
        }
        others = {name: after[key] for name, key in further.items()}
        return Result(replace(self, state=after.get(case)), effect, others)


@dataclass(frozen=True)
class Result:
    """What an operation did. If it was refused, anything but `then_refused` fails the test."""

    _next: Given
    _effect: Effect = field(default_factory=Effect)
    _further: dict[str, Any] = field(default_factory=dict)
    refusal: str | None = None

    def _accepted(self) -> Self:
        if self.refusal is not None:
            raise AssertionError(f"The operation was refused: {self.refusal}")
        return self

    @property
    def state(self) -> Any:
        return self._accepted()._next.state

    @property
    def further(self) -> dict[str, Any]:
        """The states of the further cases, by parameter name."""
        return self._accepted()._further

    @property
    def events(self) -> list[Event]:
        return [new.event for new in self._accepted()._effect.events]

    @property
    def sends(self) -> list[Send]:
        return [
            Send(destination, from_json(payload), answer and _short(answer), failure and _short(failure))
            for destination, payload, answer, failure in self._accepted()._effect.sends
        ]

    @property
    def proposals(self) -> list[Propose]:
        return [Propose(_short(act.operation), act.arguments) for act in self._accepted()._effect.proposals]

    def then(self, *events: Event) -> Self:
        """Exactly these events, in this order. With none, nothing changed."""
        if self.events != list(events):
            raise AssertionError(f"Expected {list(events)!r}, but the operation gave {self.events!r}.")
        return self

    def then_refused(self, words: str = "") -> None:
        """It was refused, in a message that has these words."""
        if self.refusal is None:
            raise AssertionError(f"Expected a refusal, but the operation gave {self.events!r}.")
        if words not in self.refusal:
            raise AssertionError(f"Expected a refusal with {words!r}, but it says: {self.refusal}")

    def when(self, operation: Callable[..., Any] | str, /, **values: Any) -> "Result":
        """Carries on from the state that this operation left."""
        return self._accepted()._next.when(operation, **values)


def _short(operation: str) -> str:
    return operation.partition(".")[2]
