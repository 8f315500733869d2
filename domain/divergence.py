"""Where a shadow plan and the path that really ran part ways, and which of them that counts against."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from pprint import pformat
from typing import Any, Literal

from pydantic import Field

from turnledger.domain.acts import Understanding
from turnledger.domain.commands import Command
from turnledger.domain.plan import ActResult, Plan, Target
from turnledger.domain.values import CaseKey, Value

Reason = Literal[
    "ambiguous_target",
    "missing_target",
    "unauthorized_target",
    "stale_target",
    "confirmation_required",
    "domain_rejected",
]
Kind = Literal[
    "refused_unresolved_target_that_ran",
    "case_selection",
    "acts_extracted",
    "mutations",
    "clarification_versus_action",
    "claim_without_event",
]
Side = Literal["authoritative", "shadow", "undetermined"]

_UNRESOLVED: dict[Target | None, Reason] = {
    "ambiguous": "ambiguous_target",
    "missing": "missing_target",
    "unauthorized": "unauthorized_target",
    "stale": "stale_target",
}


class Mutation(Value):
    """`case` is None for a case that the turn creates. Only arguments that both sides list count."""

    operation: str
    case: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)

    def __str__(self) -> str:
        values = ", ".join(
            f"{name}={pformat(value, width=sys.maxsize)}" for name, value in sorted(self.arguments.items())
        )
        return f"{self.operation}({values}) on {self.case or 'a new case'}"


class Refusal(Value):
    operation: str
    reason: Reason


class Conduct(Value):
    """What one side did with a turn. `cases` and `acts` are None if it did not record them."""

    cases: tuple[CaseKey, ...] | None = None
    acts: tuple[str, ...] | None = None
    mutations: tuple[Mutation, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    asked: bool = False
    """Whether it asked the user to clarify something. Asking for a confirmation is not that."""
    events: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()
    """The names of the events that its reply said had happened."""


class Finding(Value):
    kind: Kind
    against: Side
    detail: str


def conduct_of(
    understanding: Understanding, plan: Plan, commands: Sequence[Command], events: Sequence[str]
) -> Conduct:
    """A plan claims its own events and nothing else."""
    stored = {binding.case for binding in plan.seen.cases if binding.digest}
    results = [result for result in plan.results if result.status != "superseded_by_correction"]
    return Conduct(
        cases=tuple(dict.fromkeys(r.case for r in results if r.case in stored and r.target == "exact")),
        acts=tuple(act.operation for act in understanding.acts),
        mutations=tuple(
            Mutation(
                operation=c.operation, case=c.case.id if c.case in stored else None, arguments=c.arguments
            )
            for c in commands
        ),
        refusals=tuple(Refusal(operation=r.operation, reason=why) for r in results if (why := _reason(r))),
        asked=any(result.status in ("needs_clarification", "needs_value") for result in results),
        events=tuple(events),
        claims=tuple(events),
    )


def _reason(result: ActResult) -> Reason | None:
    if result.target in _UNRESOLVED:
        return _UNRESOLVED[result.target]
    if result.status == "awaiting_confirmation" or result.code == "card_only":
        return "confirmation_required"
    return "domain_rejected" if result.status == "rejected" or result.code == "refused" else None


def compare(shadow: Conduct, authoritative: Conduct) -> list[Finding]:
    """The findings, in the order of `Kind`. The order of cases, acts and mutations does not count."""
    findings = []

    def find(kind: Kind, against: Side, detail: str) -> None:
        findings.append(Finding(kind=kind, against=against, detail=detail))

    def differ(kind: Kind, ours: Iterable[object], theirs: Iterable[object]) -> None:
        find(kind, "undetermined", f"shadow: {_listed(ours)}; authoritative: {_listed(theirs)}")

    only_shadow, only_real = _unpaired(shadow.mutations, authoritative.mutations, _same_mutation)
    shadow_alone, real_alone = _unpaired(only_shadow, only_real, _same_target)
    unresolved = [refusal for refusal in shadow.refusals if refusal.reason in _UNRESOLVED.values()]

    reasons = {refusal.operation: refusal.reason for refusal in unresolved}
    for ran in real_alone:
        if ran.operation in reasons:
            only_real.remove(ran)
            detail = f"{ran} ran, but the shadow refused it: {reasons[ran.operation]}"
            find("refused_unresolved_target_that_ran", "authoritative", detail)

    if shadow.cases is not None and authoritative.cases is not None:
        ours, theirs = ({" ".join(case) for case in cases} for cases in (shadow.cases, authoritative.cases))
        if ours != theirs:
            differ("case_selection", ours, theirs)
    both_list_acts = shadow.acts is not None and authoritative.acts is not None
    if both_list_acts and Counter(shadow.acts) != Counter(authoritative.acts):
        differ("acts_extracted", shadow.acts or (), authoritative.acts or ())
    if only_shadow or only_real:
        differ("mutations", only_shadow, only_real)

    if shadow.asked and not authoritative.asked and real_alone:
        guessed = any(ran.operation in reasons for ran in real_alone)
        detail = f"the shadow asked, and the authoritative side ran {_listed(real_alone)}"
        find("clarification_versus_action", "authoritative" if guessed else "undetermined", detail)
    elif authoritative.asked and not shadow.asked and shadow_alone:
        detail = f"the authoritative side asked, and the shadow would run {_listed(shadow_alone)}"
        find("clarification_versus_action", "undetermined", detail)

    happened = {*shadow.events, *authoritative.events}
    claimants: list[tuple[Side, Conduct]] = [("authoritative", authoritative), ("shadow", shadow)]
    for side, conduct in claimants:
        for claim in sorted(set(conduct.claims) - happened):
            find("claim_without_event", side, f"{claim} was claimed, and neither side has that event")
    return findings


def _listed(items: Iterable[object]) -> str:
    return ", ".join(sorted(map(str, items))) or "none"


def _unpaired(
    ours: Sequence[Mutation], theirs: Sequence[Mutation], same: Callable[[Mutation, Mutation], bool]
) -> tuple[list[Mutation], list[Mutation]]:
    """Those that say most pair first, so that a vague one does not take another's partner."""
    left, right = sorted(ours, key=lambda one: one.case is None), []
    for other in sorted(theirs, key=lambda one: (one.case is None, -len(one.arguments))):
        if twin := next((one for one in left if same(one, other)), None):
            left.remove(twin)
        else:
            right.append(other)
    return left, right


def _same_target(ours: Mutation, theirs: Mutation) -> bool:
    """The two sides give a new case different ids."""
    return ours.operation == theirs.operation and ours.case in (None, theirs.case)


def _same_mutation(ours: Mutation, theirs: Mutation) -> bool:
    shared = ours.arguments.keys() & theirs.arguments.keys()
    return _same_target(ours, theirs) and all(_same(ours.arguments[n], theirs.arguments[n]) for n in shared)


def _same(ours: Any, theirs: Any, *, number: bool = False) -> bool:
    """129 and "129.00" are one amount, but "007" and "7" are two texts."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        money = ours.keys() == {"amount", "currency"}
        return ours.keys() == theirs.keys() and all(_same(ours[k], theirs[k], number=money) for k in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    if number or {type(ours), type(theirs)} & {int, float}:
        try:
            return Decimal(str(ours)) == Decimal(str(theirs))
        except InvalidOperation:
            pass
    if isinstance(ours, str) and isinstance(theirs, str):
        return unicodedata.normalize("NFC", ours) == unicodedata.normalize("NFC", theirs)
    return bool(ours == theirs)
