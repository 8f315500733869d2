"""The `read` task: a message's units, their links, operations and targets, with no word left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

from pydantic import BaseModel

from turnledger.domain.acts import Basis, Question
from turnledger.domain.policy import ConstraintKind
from turnledger.language.briefing import Briefing
from turnledger.language.schemas import by_kind, list_of, one_of, one_or_none, record
from turnledger.language.tasks import Task, WrongAnswer


@dataclass(frozen=True)
class Unit:
    """The fields of every kind of unit. `id`, `corrects`, `after` and `request` count requests from 1."""

    kind: str
    first: int
    last: int
    id: int = 0
    operation: str | None = None
    case: str | None = None
    name: str | None = None
    offer: str | None = None
    continues: str | None = None
    corrects: int | None = None
    after: int | None = None
    only_if: str | None = None
    topic: str | None = None
    workflow: str | None = None
    subject: str | None = None
    query: str | None = None
    basis: str | None = None
    constraint: ConstraintKind | None = None
    request: int | None = None
    waiting: str | None = None
    button: str | None = None


def units_of(answer: BaseModel) -> list[Unit]:
    units = answer.model_dump()["units"]
    for unit in units:
        if isinstance(unit.get("case"), dict):
            unit["name"] = unit.pop("case")["words"]
    return [Unit(**unit) for unit in units]


def read_task(briefing: Briefing, *, votes: int, missed: Sequence[object] = ()) -> Task[BaseModel]:
    # What is the same in every turn comes first, where a provider can cache it.
    material = briefing.catalogue() | {"cases": briefing.shown_cases()} | briefing.conversation()
    material |= {"missed_before": missed} if missed else {}
    material |= {"message": briefing.message.numbered(), "word_count": len(briefing.message.words)}
    return Task("read", material, _schema(briefing), partial(_check, briefing), votes=votes, vote_on=_meaning)


def _schema(briefing: Briefing) -> type[BaseModel]:
    app, case, waiting = briefing.scene.app, one_or_none(briefing.cases), one_or_none(briefing.waiting)
    # One field, so that a token and a name cannot both be written.
    listed_or_named = case | record("Named", {"words": str})
    kinds: dict[str, dict[str, Any]] = {}
    if briefing.operations:
        kinds["request"] = {
            "id": int,
            "operation": one_of(briefing.operations),
            "case": listed_or_named,
            "offer": one_or_none(briefing.offers),
            "continues": waiting,
            "corrects": int | None,
            "after": int | None,
            "only_if": str | None,
        }
    kinds["question"] = {
        "topic": Question.model_fields["topic"].annotation,
        "workflow": one_or_none(app.workflows),
        "case": listed_or_named,
        "query": one_or_none(app.queries),
        "operation": one_or_none(briefing.operations),
        "subject": str | None,
        "basis": one_of(get_args(Basis)),
    }
    kinds["constraint"] = {"constraint": ConstraintKind}
    kinds["cancel"] = {"request": int | None, "waiting": waiting}
    if briefing.buttons:
        kinds["card_answer"] = {"button": one_of(briefing.buttons)}
    kinds |= {"dispute": {}, "chitchat": {}, "unclear": {"case": case}}
    units = (
        record(kind, {"kind": one_of([kind]), "first": int, "last": int, **fields})
        for kind, fields in kinds.items()
    )
    return record("Reading", {"units": list_of(by_kind(units))})


def _meaning(answer: BaseModel) -> object:
    """Votes may cut the words differently, and still mean the same."""
    return [
        vars(unit) | {"first": 0, "last": 0, "only_if": bool(unit.only_if)}
        for unit in units_of(answer)
        if unit.kind != "chitchat"
    ]


def _check(briefing: Briefing, answer: BaseModel) -> None:
    units = units_of(answer)
    _check_ranges(briefing, units)
    requests: list[Unit] = []
    for unit in units:
        try:
            for quote in (unit.name, unit.only_if):
                if quote is not None:
                    briefing.message.cite(quote, briefing.message.span(unit.first, unit.last))
            _check_links(unit, requests)
            if unit.kind == "request":
                _check_request(briefing, unit)
                requests.append(unit)
            elif unit.kind == "question":
                _check_question(briefing, unit)
        except WrongAnswer as wrong:
            raise WrongAnswer(f"The {unit.kind} at words {unit.first} to {unit.last}: {wrong}") from None
    if len({unit.button for unit in units if unit.button}) > 1:
        raise WrongAnswer("A message answers one card with one button. Mark the other answers unclear.")


def _check_ranges(briefing: Briefing, units: list[Unit]) -> None:
    message = briefing.message
    if not units:
        raise WrongAnswer("There is no unit. Every word belongs to one.")
    left: list[int] = []
    previous = Unit("", 0, 0)
    for unit in units:
        message.span(unit.first, unit.last)
        same_words = (unit.kind, unit.first, unit.last) == (previous.kind, previous.first, previous.last)
        if unit.first <= previous.last and not same_words:
            raise WrongAnswer(
                f"The unit at words {unit.first} to {unit.last} must start after word {previous.last}. "
                "Units stand in order, and only units of one kind with exactly the same range share words."
            )
        left += range(previous.last + 1, unit.first)
        previous = unit
    left += range(previous.last + 1, len(message.words) + 1)
    if unread := [str(number) for number in left if message.has_letters(number)]:
        raise WrongAnswer(f"These words are in no unit: {', '.join(unread[:40])}. Every word belongs to one.")


def _check_links(unit: Unit, requests: list[Unit]) -> None:
    if unit.kind == "request" and unit.id != len(requests) + 1:
        raise WrongAnswer(f"Its id must be {len(requests) + 1}: requests count from 1, in order.")
    for link in ("corrects", "after", "request"):
        if (number := getattr(unit, link)) is not None and not 1 <= number <= len(requests):
            raise WrongAnswer(f"{link} must be the id of an earlier request of this message, or null.")
    if unit.request and unit.waiting:
        raise WrongAnswer("One cancel takes back one thing. Write two, with the same range.")
    if unit.corrects and any(other.corrects == unit.corrects for other in requests):
        raise WrongAnswer(f"Request {unit.corrects} is already corrected. Correct its correction.")


def _check_request(briefing: Briefing, unit: Unit) -> None:
    operation = briefing.operations[unit.operation or ""]
    if operation.creates and (unit.case or unit.name):
        raise WrongAnswer(f"{operation.key} creates its case, so case must be null.")
    _check_case(briefing, unit, operation.workflow)
    if unit.offer and (offered := briefing.offers[unit.offer].operation) not in (None, operation.key):
        raise WrongAnswer(f"The offer {unit.offer} is for {offered}.")


def _check_question(briefing: Briefing, unit: Unit) -> None:
    app, workflow = briefing.scene.app, unit.workflow
    if unit.topic == "query":
        if unit.query is None:
            raise WrongAnswer("The topic query needs one of the queries.")
        workflow = app.queries[unit.query].workflow if app.queries[unit.query].state else None
    elif unit.topic == "accepted_values":
        operation = briefing.operations.get(unit.operation or "")
        if operation is None or unit.subject not in operation.signature.fields:
            raise WrongAnswer("accepted_values needs an operation, and one of its arguments as the subject.")
        workflow = operation.workflow
    elif unit.topic == "record_state" and unit.subject is not None:
        about = briefing.cases[unit.case].snapshot.case.workflow if unit.case else workflow
        listed = briefing.catalogue()["workflows"]
        if not any(unit.subject in fields for name, fields in listed.items() if about in (None, name)):
            raise WrongAnswer("The subject must be a listed field of the workflow, or null.")
    _check_case(briefing, unit, workflow)


def _check_case(briefing: Briefing, unit: Unit, workflow: str | None) -> None:
    if unit.case and workflow not in (None, briefing.cases[unit.case].snapshot.case.workflow):
        raise WrongAnswer(f"The case {unit.case} is not of the workflow {workflow}.")
    if len(unit.name or "") > briefing.scene.app.limits.id_characters:
        raise WrongAnswer("The name is too long. Copy only the words that name the record.")
