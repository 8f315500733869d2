"""Where a case stands. A view depends on the state alone: no clock and no I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from turnledger.domain.policy import CONFIRMS, CardKind


@dataclass(frozen=True)
class Obligation:
    """Something that the case still needs. `operation` supplies it, with `arguments` already known."""

    name: str
    ask: str
    operation: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    entity: str | None = None


@dataclass(frozen=True)
class Option:
    """A button that runs an operation of the same workflow, or with none just closes the card.

    An option that `declines` authorizes nothing. `text` names the argument that takes the user's words.
    """

    id: str
    label: str
    operation: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    declines: bool = False
    text: str | None = None


@dataclass(frozen=True)
class Decision:
    """The blocking card of a phase that waits on the user."""

    title: str
    options: Sequence[Option]
    lines: Sequence[str] = ()
    kind: CardKind = "confirm_command"
    typed_answers: bool = False
    """Lets a typed "yes" stand for a click, if the card confirms nothing and the option is low risk."""


@dataclass(frozen=True)
class Suggestion:
    """A next step, offered only if its dry run passes."""

    label: str
    operation: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class View:
    phase: str
    owner: Literal["user", "system", "external", "terminal"] = "system"
    obligations: Sequence[Obligation] = ()
    card: Decision | None = None
    outcome: str | None = None
    offers: Sequence[Suggestion] = ()

    def faults(self) -> list[str]:
        rules = [
            (self.owner == "user" and not self.card, "a phase that waits on the user needs a card"),
            (self.owner != "user" and self.card, "only a phase that waits on the user has a card"),
            (self.owner == "terminal" and not self.outcome, "a terminal phase needs an outcome"),
            (self.owner != "terminal" and self.outcome, "only a terminal phase has an outcome"),
            (self.owner == "terminal" and self.obligations, "a terminal phase has no obligations"),
        ]
        if self.card:
            options = self.card.options
            way_out = any(option.declines or option.operation is None for option in options)
            rules += [
                (not options, "a card needs options"),
                (len({option.id for option in options}) < len(options), "two options share an id"),
                (self.card.kind in CONFIRMS and not way_out, "a card that confirms must offer a decline"),
                (
                    self.card.kind not in (*CONFIRMS, "boolean", "single_select", "freeform"),
                    f"only the runtime raises a {self.card.kind} card",
                ),
            ]
        return [fault for broken, fault in rules if broken]

    def operations(self) -> set[str]:
        steps: list[Obligation | Suggestion | Option] = [*self.obligations, *self.offers]
        steps += self.card.options if self.card else ()
        return {step.operation for step in steps if step.operation}


OPEN = View("open")
