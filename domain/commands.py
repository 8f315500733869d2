"""A command, and the effect of running it. The dry run, the preview and the execution all come here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json, to_json

from turnledger.domain.acts import Act
from turnledger.domain.app import App
from turnledger.domain.application_code import call
from turnledger.domain.codec import Codec
from turnledger.domain.delta import diff
from turnledger.domain.errors import Defect, explain
from turnledger.domain.events import Event, Propose, Send
from turnledger.domain.operation import Operation
from turnledger.domain.parameters import Context
from turnledger.domain.policy import DIRECT, Origin, Policy
from turnledger.domain.values import CaseKey, Value

States = Mapping[CaseKey, bytes | None]

_WRAPPING = 16
_ALWAYS_READABLE_BYTES = 300


class Command(Value):
    """Holds all that its operation may read, so running it again needs no I/O. Its id is its key."""

    id: str
    operation: str
    case: CaseKey
    policy: Policy
    user: str
    now: datetime
    origin: Origin = DIRECT
    version: int = 1
    arguments: dict[str, Any] = Field(default_factory=dict)
    facts: dict[str, Any] = Field(default_factory=dict)
    further: dict[str, CaseKey] = Field(default_factory=dict)
    locale: str | None = None
    timezone: str | None = None

    @property
    def cases(self) -> list[CaseKey]:
        return list(dict.fromkeys((self.case, *self.further.values()))) if self.further else [self.case]

    def context(self, app: App, account: str) -> Context:
        say = app.say(self.locale, self.timezone)
        return Context(account, self.user, self.case.id, self.now.astimezone(say.zone), say, self.id)


class NewEvent(NamedTuple):
    case: CaseKey
    event: Event
    payload: bytes


class NewSend(NamedTuple):
    destination: str
    payload: str
    answer: str | None
    failure: str | None


@dataclass
class Effect:
    """`states` holds the new state of each case that has an event, and `before` all that it ran on."""

    before: States = field(default_factory=dict)
    states: dict[CaseKey, bytes] = field(default_factory=dict)
    events: list[NewEvent] = field(default_factory=list)
    sends: list[NewSend] = field(default_factory=list)
    proposals: list[Act] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """What a card previewed, as JSON, to compare with what a click would do."""
        return {
            "events": [
                [*new.case, new.event.event_name, new.event.event_version, from_json(new.payload)]
                for new in self.events
            ],
            "changes": [
                [*case, diff(from_json(self.before[case] or b"{}"), from_json(data))]
                for case, data in self.states.items()
            ],
            "sends": [[send.destination, from_json(send.payload), send.answer] for send in self.sends],
        }


def run(app: App, account: str, command: Command, states: States) -> Effect:
    """Raises `Refused` if the operation says no, and `Defect` if it misbehaves."""
    operation = app.operations[command.operation]
    signature = operation.signature
    effect = Effect({case: states[case] for case in command.cases})
    drafts = {case: app.workflows[case.workflow].parse(data) for case, data in effect.before.items() if data}
    arguments = _parse(operation, "arguments", signature.codec, to_json(command.arguments))
    keywords = signature.keywords(arguments, lambda: command.context(app, account))
    for name, loader in signature.facts.items():
        keywords[name] = _parse(operation, name, loader.codec, to_json(command.facts.get(name)))
    for name, case in command.further.items():
        keywords[name] = drafts[case]
    state = () if operation.creates else (drafts[command.case],)
    results = call(operation.key, operation.function, *state, **keywords)

    for result in _flatten(results):
        if isinstance(result, Event):
            effect.events.append(_new_event(app, operation, command, drafts, result))
        elif isinstance(result, Send):
            effect.sends.append(_new_send(app, operation, result))
        elif isinstance(result, Propose):
            key = _sibling(app, operation, result.operation, outside=False)
            effect.proposals.append(Act(key, command.case.id, from_json(_json(operation, result.arguments))))
        elif operation.creates and isinstance(result, app.workflows[operation.workflow].state):
            drafts[command.case] = result
        else:
            raise Defect(f"{operation.key} returned a {type(result).__name__}, which is no Event or Send")
    if not effect.events and (effect.sends or effect.proposals):
        raise Defect(f"{operation.key} returned a send or a proposal with no event")
    if effect.events and command.case not in drafts:
        raise Defect(f"{operation.key} must return the state of the case that it creates")
    recorded = {new.case for new in effect.events}
    for case, draft in drafts.items():
        workflow, before = app.workflows[case.workflow], states[case]
        data = call(f"Storing the state after {operation.key}", workflow.codec.dump, draft)
        if case in recorded:
            _parse(operation, "state", workflow.codec, _readable(operation, data))
            if len(data) > app.limits.snapshot_bytes:
                raise Defect(f"{operation.key} left a state of {len(data):,} bytes", code="state_too_large")
            effect.states[case] = data
        elif data != before and (before is None or data != workflow.codec.dump(workflow.parse(before))):
            hint = "" if case == command.case else "; return one with event.on(that_case)"
            raise Defect(f"{operation.key} changed a case of {case.workflow} with no event{hint}")
    return effect


def _flatten(results: Any) -> Iterator[Any]:
    if isinstance(results, list | tuple):
        for result in results:
            yield from _flatten(result)
    elif results is not None:
        yield results


def _parse(operation: Operation, what: str, codec: Codec[Any], data: bytes) -> Any:
    try:
        return codec.parse(data)
    except ValidationError as error:
        raise Defect(f"{operation.key}: its {what} would not be valid: {explain(error)}") from None
    except Exception as error:
        raise Defect(f"{operation.key}: a validator of its {what} raised {type(error).__name__}") from error


def _json(operation: Operation, value: Any) -> bytes:
    data = call(f"Storing a result of {operation.key}", to_json, value, inf_nan_mode="null")
    return _readable(operation, data)


def _readable(operation: Operation, data: bytes) -> bytes:
    """JSON can be written that cannot be read back, least of all inside the records that will wrap it."""
    if len(data) > _ALWAYS_READABLE_BYTES:
        try:
            from_json(b"[" * _WRAPPING + data + b"]" * _WRAPPING)
        except ValueError:
            raise Defect(f"{operation.key} gave a number too long or a value too deep to store") from None
    return data


def _new_event(
    app: App, operation: Operation, command: Command, drafts: dict[CaseKey, BaseModel], event: Event
) -> NewEvent:
    target = getattr(event, "_draft", None)
    case = command.case if target is None else next((c for c, d in drafts.items() if d is target), None)
    if case is None:
        raise Defect(f"{operation.key} put an event on something that is not one of its cases")
    kind, codec = app.events.get((case.workflow, event.event_name), (None, None))
    if codec is None or kind is not type(event):
        raise Defect(f"{operation.key} returned {type(event).__name__}, which its annotation does not name")
    payload = call(f"Storing an event of {operation.key}", codec.dump, event)
    return NewEvent(case, event, _readable(operation, payload))


def _new_send(app: App, operation: Operation, send: Send) -> NewSend:
    if not (isinstance(send.destination, str) and send.destination and send.destination.isprintable()):
        raise Defect(f"{operation.key} returned a send with no usable destination")
    if app.destinations and send.destination not in app.destinations:
        known = ", ".join(sorted(app.destinations))
        raise Defect(f"{operation.key} sends to {send.destination!r}, and the App's senders are: {known}")
    answer, failure = (
        name and _sibling(app, operation, name, outside=True) for name in (send.answer, send.failure)
    )
    payload = _json(operation, send.payload).decode()
    if not payload.startswith("{"):
        raise Defect(f"{operation.key} returned a send whose payload is not a mapping or a model")
    return NewSend(send.destination, payload, answer, failure)


def _sibling(app: App, operation: Operation, name: str, *, outside: bool) -> str:
    sibling = app.operations.get(f"{operation.workflow}.{name}")
    if sibling is None or (sibling.via == "outside") != outside:
        wanted = 'one with via="outside"' if outside else "one that a user may confirm"
        raise Defect(f"{operation.key} names {name!r}, which must be an operation of its workflow, {wanted}")
    return sibling.key
