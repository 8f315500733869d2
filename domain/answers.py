"""Answers each question from stored state, a query or the knowledge source, and says on what basis."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import from_json, to_json, to_jsonable_python

from turnledger.domain.acts import Basis, Question
from turnledger.domain.application_code import call, contain
from turnledger.domain.arguments import InvalidArgument, MissingArgument, complete, options
from turnledger.domain.blocks import Answer, AnswerStatus, Offer
from turnledger.domain.delta import patch
from turnledger.domain.draft import Draft
from turnledger.domain.dry_run import is_offered
from turnledger.domain.errors import Defect, Refused
from turnledger.domain.offers import checked_offer
from turnledger.domain.operation import Query, Row
from turnledger.domain.parameters import Context
from turnledger.domain.resolve import Resolution, names_a_case, resolve, told_apart
from turnledger.domain.scene import Scene
from turnledger.domain.values import CaseKey
from turnledger.domain.wording import shown_fields, words

ROWS_SHOWN = 20
PASSAGES_SHOWN = 3


class _Unanswered(Exception):
    def __init__(self, status: AnswerStatus, text: str, **more: object) -> None:
        self.found = {"status": status, "text": text, **more}


async def answers_before_commit(draft: Draft) -> dict[int, Answer]:
    """The answers about a state that will be gone, or not yet there, once the turn has committed."""
    answers = {}
    for number, question in enumerate(draft.understanding.questions):
        if question.topic == "record_state" and question.basis != "committed_state_after_turn":
            states = await _proposed(draft) if question.basis == "proposed_state" else {}
            found, _ = await answer(draft.scene, question, proposed=states)
            # With nothing proposed for its case, the question is about what the turn leaves.
            if question.basis != "proposed_state" or found.basis == "proposed_state":
                answers[number] = found
    return answers


async def _proposed(draft: Draft) -> dict[CaseKey, bytes | None]:
    """Where the cards would leave their cases: those that are still open, and this turn's."""
    states: dict[CaseKey, bytes | None] = {}
    for _, body in draft.open_cards():
        cases = [b.case for b in body.bindings if b.case.workflow in draft.scene.app.workflows]
        current = [(await draft.scene.snapshot(case)).binding for case in cases if case not in draft.written]
        if body.projected or tuple(current) != body.bindings:
            continue
        for previewed in body.options[0].previewed:
            for workflow, case_id, delta in previewed.effect["changes"]:
                case = CaseKey(workflow, case_id)
                before = states.get(case) or draft.scene.snapshots[case].data or b"{}"
                states[case] = to_json(patch(from_json(before), delta))
    waiting = {case for wait in draft.waits for case in wait.cases}
    return states | {case: data for case, data in draft.states.items() if case in waiting}


async def answer(
    scene: Scene,
    question: Question,
    *,
    proposed: Mapping[CaseKey, bytes | None] = {},
    written: Sequence[CaseKey] = (),
) -> tuple[Answer, list[Offer]]:
    found: dict[str, Any]
    offers: list[Offer] = []
    basis: Basis = "general_domain_knowledge" if question.topic == "knowledge" else "current_committed_state"
    try:
        match question.topic:
            case "record_state":
                found = await _state(scene, question, proposed, written)
            case "accepted_values":
                found = await _accepted_values(scene, question, written)
            case "capabilities":
                found = await _capabilities(scene, question)
            case "knowledge":
                found = await _knowledge(scene, question)
            case "query":
                found, offers = await _query(scene, question, written)
    except _Unanswered as why:
        found = why.found
    except Refused as refusal:
        found = {"status": "withheld", "text": scene.say.own(str(refusal)) or scene.say("refused")}
    except Exception as error:
        contain(scene.turn.id, error)
        found = {"status": "source_unavailable", "text": scene.say("source_unavailable")}
    if found.get("case") in proposed:
        basis = "proposed_state"
    elif found.get("case") in written:
        basis = "committed_state_after_turn"
    defaults = {"type": "answer", "status": "answered", "basis": basis, "question": question.text}
    return Answer.model_validate(defaults | found), offers


async def _case(
    scene: Scene, question: Question, workflow: str | None, written: Sequence[CaseKey]
) -> CaseKey:
    """A question that names no case is about the one that this turn wrote, if that is one."""
    known = scene.app.workflows
    if question.token in scene.tokens:
        workflow = workflow or scene.tokens[question.token].workflow
    if workflow is not None and workflow not in known:
        raise _Unanswered("unsupported", scene.say("unsupported"))
    just_written = [key for key in written if workflow in (None, key.workflow)]
    origin = scene.turn.input.origin
    if not names_a_case(question):
        if len(just_written) == 1 and await scene.allows(just_written[0]):
            return just_written[0]
        workflow = workflow or (origin.workflow if origin and origin.workflow in known else None)
    found: list[Resolution] = [
        await resolve(scene, name, question) for name in ([workflow] if workflow else known)
    ]
    candidates = [key for one in found for key in one.candidates]
    if any(one.target == "ambiguous" and not one.candidates for one in found):
        raise _Unanswered("clarification_requested", scene.say("too_many_matches"))
    if len(candidates) > 1:
        labels = told_apart(candidates, [_label(scene, key) for key in candidates])
        rows = [{"label": label, "values": {"id": key.id}} for key, label in labels.items()]
        raise _Unanswered(
            "clarification_requested", scene.say("ask_which", cases=[*labels.values()]), rows=rows
        )
    if not candidates:
        raise _Unanswered("withheld", scene.say("not_found"))
    return candidates[0]


def _label(scene: Scene, key: CaseKey) -> str:
    return scene.app.workflows[key.workflow].label(key.id, scene.snapshots[key].data, scene.say)


async def _state(
    scene: Scene, question: Question, proposed: Mapping[CaseKey, bytes | None], written: Sequence[CaseKey]
) -> dict[str, Any]:
    say, key = scene.say, await _case(scene, question, question.workflow, written)
    workflow, data = scene.app.workflows[key.workflow], proposed.get(key) or scene.snapshots[key].data
    fields = shown_fields(workflow.parse(data or b""))
    if question.subject is not None:
        if question.subject not in fields:
            raise _Unanswered("unsupported", say("unsupported"))
        fields = {question.subject: fields[question.subject]}
    elif (view := workflow.view(data, say)).phase != "open":
        fields = {"phase": say.own(words(view.phase)), **fields}
    named = {say.own(words(name)): value for name, value in fields.items()}
    facts = {name: say.value(value) for name, value in named.items()}
    text = say("answer_proposed" if key in proposed else "answer_state", case=_label(scene, key), facts=named)
    return {"text": text, "case": key, "facts": facts}


async def _accepted_values(scene: Scene, question: Question, written: Sequence[CaseKey]) -> dict[str, Any]:
    say, name = scene.say, question.subject or ""
    operation = scene.app.operations.get(question.operation or "")
    if operation is None or operation.via == "outside" or name not in operation.signature.fields:
        raise _Unanswered("unsupported", say("unsupported"))
    key = state = None
    if name in operation.signature.choices:
        key = await _case(scene, question, operation.workflow, written)
        state = scene.app.workflows[key.workflow].parse(scene.snapshots[key].data or b"")
    values = [say.own(str(label)) for label in options(operation, name, state).values()]
    described = operation.signature.fields[name].description
    if not (values or described):
        raise _Unanswered("unsupported", say("unsupported"))
    accepted = say.value(values) if values else say.own(described or "")
    text = say("answer_values", argument=say.own(words(name)), values=accepted)
    return {"text": text, "case": key, "facts": {say.own(words(name)): accepted}}


async def _capabilities(scene: Scene, question: Question) -> dict[str, Any]:
    key = await _case(scene, question, question.workflow, ()) if names_a_case(question) else None
    workflow = key.workflow if key else question.workflow
    actions = [
        scene.say.own(operation.title)
        for operation in scene.app.operations.values()
        if operation.via == "user" and workflow in (None, operation.workflow)
        if operation.policy.allowed_in(scene.app.options.mode)
        if key is None or (not operation.creates and is_offered(scene, operation, scene.snapshots[key].data))
    ]
    text = scene.say("answer_capabilities", actions=actions)
    return {"text": text, "case": key, "facts": {"actions": scene.say.value(actions)}}


async def _knowledge(scene: Scene, question: Question) -> dict[str, Any]:
    source = scene.app.options.knowledge
    if source is None:
        raise _Unanswered("unsupported", scene.say("unsupported"))
    found = await scene.wait_for(
        "The knowledge source", lambda: source.search(scene.turn.caller, question.text)
    )
    passages = [found] if isinstance(found, str) else [str(passage) for passage in found or ()]
    if not any(passages):
        raise _Unanswered("unsupported", scene.say("unsupported"))
    facts = {f"passage {n}": passage for n, passage in enumerate(passages[:PASSAGES_SHOWN], 1)}
    return {"text": passages[0], "facts": facts}


async def _query(
    scene: Scene, question: Question, written: Sequence[CaseKey]
) -> tuple[dict[str, Any], list[Offer]]:
    say, query = scene.say, scene.app.queries.get(question.query or "")
    if query is None:
        raise _Unanswered("unsupported", say("unsupported"))
    key = await _case(scene, question, query.workflow, written) if query.state else None
    result = await _run_query(scene, query, key, question.arguments)
    if isinstance(result, str):
        return {"text": say.own(result), "case": key, "facts": {"result": say.own(result)}}, []
    if not isinstance(result, list | tuple) or not all(isinstance(row, Row) for row in result):
        raise Defect(f"{query.key} must return a string or a list of Row")
    rows = [
        (str(row.label), call(query.key, to_jsonable_python, dict(row.values))) for row in result[:ROWS_SHOWN]
    ]
    operation = f"{query.workflow}.{query.offers}" if query.offers else None
    offers = [await checked_offer(scene, label, operation, key, values) for label, values in rows if values]
    found = {
        "text": "\n".join(label for label, _ in rows) or say("answer_no_rows"),
        "case": key,
        "rows": [{"label": label, "values": values} for label, values in rows],
    }
    return found, [offer for offer in offers if offer]


async def _run_query(scene: Scene, query: Query, key: CaseKey | None, given: Mapping[str, Any]) -> Any:
    say, turn, signature = scene.say, scene.turn, query.signature
    state = scene.app.workflows[query.workflow].parse(scene.snapshots[key].data or b"") if key else None
    try:
        arguments = signature.codec.parse(to_json(complete(query, given, state)[0]))
    except MissingArgument as missing:
        text = say("ask_value", action=say.own(query.title), argument=say.own(words(missing.name)))
        raise _Unanswered("clarification_requested", text) from None
    except InvalidArgument as fault:
        text = say("invalid_argument", action=say.own(query.title), fault=str(fault))
        raise _Unanswered("clarification_requested", text) from None
    context = Context(*turn.caller, key.id if key else "", turn.now.astimezone(say.zone), say)
    keywords = signature.keywords(arguments, lambda: context)
    result = call(query.key, query.function, *(() if state is None else (state,)), **keywords)
    return await scene.wait_for(query.key, lambda: result) if inspect.isawaitable(result) else result
