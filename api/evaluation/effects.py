"""Compares what a turn did with its labels. Too much is a wrong effect; too little has several causes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from pydantic_core import to_json

from turnledger.domain.blocks import Answer, Card
from turnledger.domain.events import RecordedEvent
from turnledger.domain.values import CaseKey
from turnledger.evaluation.corpus import ExpectedEvent, LabelledCase, LabelledTurn, address, by_case
from turnledger.evaluation.patterns import fits, holds
from turnledger.evaluation.results import Finding, Kind, Observed, answered

_UNREAD = ("unreadable", "not_understood")
_SENDS_BACK = ("needs_value", "needs_clarification")


def judge_turn(case: LabelledCase, label: LabelledTurn, seen: Observed) -> Iterator[Finding]:
    pairs = _paired(label.events, seen.events, case.seeded)
    wrong = [f"The forbidden {name} ran." for name in seen.operations if name in case.forbidden]
    wrong += [
        f"{event.name} on {address(event.case)} was not expected: {_json(event.payload)}"
        for place, event in enumerate(seen.events)
        if place not in pairs
    ]
    yield from (Finding(kind="wrong_effect", detail=detail) for detail in wrong)
    if wrong:
        return
    missing = [f"no {one.event}" for n, one in enumerate(label.events) if n not in pairs.values()]
    if faults := missing + _differences(case, label, seen):
        yield Finding(kind=_cause(label, seen), detail=f"The turn had {', '.join(faults)}.")


def judge_final(
    case: LabelledCase, before: Mapping[CaseKey, Any], after: Mapping[CaseKey, Any]
) -> Iterator[Finding]:
    """A field that differs from its label is a wrong effect if the conversation changed it."""
    for key, pattern in by_case(case.final).items():
        for field, expected in sorted(pattern.items()):
            if not fits(expected, found := after[key].get(field)):
                yield Finding(
                    kind="misreading" if found == before[key].get(field) else "wrong_effect",
                    detail=f"{field} of {address(key)} ended as {_json(found)}, not {_json(expected)}.",
                )


def _paired(
    expected: Sequence[ExpectedEvent], events: Sequence[RecordedEvent], seeded: Collection[CaseKey]
) -> dict[int, int]:
    """The most events that can each have a label of their own, so that a loose label hides no exact one."""
    pairs: dict[int, int] = {}

    def place(label: int, tried: set[int]) -> bool:
        for number, event in enumerate(events):
            if number not in tried and _is(expected[label], event, seeded):
                tried.add(number)
                if number not in pairs or place(pairs[number], tried):
                    pairs[number] = label
                    return True
        return False

    for label in range(len(expected)):
        place(label, set())
    return pairs


def _is(expected: ExpectedEvent, event: RecordedEvent, seeded: Collection[CaseKey]) -> bool:
    on = address(event.case) if event.case in seeded else event.case.workflow
    same_payload = not expected.payload or fits(expected.payload, event.payload)
    return event.name == expected.event and expected.on in (None, on) and same_payload


def _differences(case: LabelledCase, label: LabelledTurn, seen: Observed) -> list[str]:
    statuses = {result.status for result in seen.plan.results}
    proposed = [one.operation for one in seen.plan.results if one.status == "awaiting_confirmation"]
    answers = [answer for answer in seen.unnarrated.answers if answer.status == "answered"]
    asked, refused = _asked(seen), "rejected" in statuses
    faults = [f"a card for {name}" for name in proposed if not label.card or name in case.forbidden]
    faults += _lacking("card", label.card, seen.reply.cards) + _lacking("answer", label.answer, answers)
    if asked != label.asks:
        faults.append("a question back" if asked else "no question back")
    # The application may refuse a value by asking for another.
    if refused != label.refused and not (label.refused and "refused" in _codes(seen)):
        faults.append("a refusal" if refused else "no refusal")
    if _codes(seen) & {*_UNREAD} or _model_failed(seen):
        faults.append("words that were not read")
    return faults


def _lacking(what: str, wanted: bool | Sequence[str], blocks: Sequence[Card | Answer]) -> list[str]:
    phrases = () if isinstance(wanted, bool) else wanted
    if not wanted or any(all(holds(block.text, phrase) for phrase in phrases) for block in blocks):
        return []
    return [f"no {what} with {_json(phrases)}" if blocks else f"no {what}"]


def _cause(label: LabelledTurn, seen: Observed) -> Kind:
    if _model_failed(seen):
        return "model_failure"
    if _codes(seen) & {*_UNREAD}:
        return "not_understood"
    return "clarification" if _asked(seen) and not label.asks else "misreading"


def _model_failed(seen: Observed) -> bool:
    """Only while reading: after the commit, the server's wording stands in."""
    reading = seen.plan.calls
    stopped = any(notice.code == "budget_exhausted" for notice in seen.plan.notices)
    return stopped or not answered(reading) or bool(_codes(seen) & {*_UNREAD} and not answered(reading[-1:]))


def _asked(seen: Observed) -> bool:
    return any(result.status in _SENDS_BACK for result in seen.plan.results) or any(
        answer.status == "clarification_requested" for answer in seen.reply.answers
    )


def _codes(seen: Observed) -> set[str]:
    return {notice.code for notice in seen.reply.notices}


def _json(value: object) -> str:
    return to_json(value).decode()
