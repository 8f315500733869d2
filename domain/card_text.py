"""Writes the card for acts that wait: what the user sees, and what each button does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from turnledger.domain.acts import Act, Source
from turnledger.domain.application_code import call
from turnledger.domain.arguments import options
from turnledger.domain.blocks import Button, Card, Change
from turnledger.domain.cards import Action, CardBody, CardOption
from turnledger.domain.cases import Binding
from turnledger.domain.draft import Draft, DryRun, Wait
from turnledger.domain.errors import Defect
from turnledger.domain.operation import CardText, Preview
from turnledger.domain.policy import CardKind
from turnledger.domain.resolve import told_apart
from turnledger.domain.scene import Scene
from turnledger.domain.values import CaseKey, Money, derive_id
from turnledger.domain.wording import shown_fields, words

CHANGES_SHOWN = 40
FROM_CARD = Source(kind="card")

Entry = tuple[str, CardOption]
"""A button's label, and what it does."""


def new_card(scene: Scene, id: str, kind: CardKind, entries: Sequence[Entry], **shown: Any) -> Card:
    buttons = tuple(
        Button(id=option.id, label=label, takes_text=bool(option.argument) and kind != "multi_select")
        for label, option in entries
    )
    expires_at = scene.turn.now + timedelta(seconds=scene.app.limits.card_seconds)
    return Card(type="card", id=id, kind=kind, options=buttons, expires_at=expires_at, **shown)


def card_for(draft: Draft, wait: Wait, number: int) -> CardBody:
    card_id = derive_id("card", draft.scene.turn.id, number)
    return _confirmation(draft, wait, card_id) if wait.runs else _question(draft, wait, card_id)


def _question(draft: Draft, wait: Wait, card_id: str) -> CardBody:
    say, step, (act, *rest) = draft.say, wait.steps[0], wait.acts()
    action = draft.title(act)

    def resume(id: str, act: Act, action: Action = "resolve_clarification") -> CardOption:
        return CardOption(id=id, action=action, acts=(act, *rest))

    way_out = (say("never_mind"), CardOption(id="dismiss", action="dismiss"))
    choices: list[Button] = []
    values: dict[str, Any] = {}
    title = wait.ask.text if wait.ask else action
    if wait.kind == "select_target":
        title = say("which_case", action=action)
        way_out = (say("none_of_these"), way_out[1])
        labels = told_apart(step.candidates, [draft.label(key) for key in step.candidates])
        entries = [
            (label, resume(str(n), replace(act, case=key.id, name=None), "select_target"))
            for n, (key, label) in enumerate(labels.items(), 1)
        ]
    elif wait.kind == "boolean":
        title, values = say("only_if", action=action, condition=act.only_if), {"only_if": act.only_if}
        entries = [(say("yes"), resume("yes", replace(act, only_if=None)))]
        way_out = (say("no"), CardOption(id="no", action="decline_commands"))
    elif wait.kind == "multi_select" and wait.ask and (name := wait.ask.argument):
        for n, (label, given) in enumerate(wait.choices, 1):
            choices.append(Button(id=str(n), label=label))
            values[str(n)] = given[name]
        entries = [(say("submit"), resume("submit", _with(act, {name: []})).but(argument=name))]
    else:
        entries = [
            (label, resume(str(n), _with(act, given))) for n, (label, given) in enumerate(wait.choices, 1)
        ]
    entries.append(way_out)
    assert wait.kind is not None
    on_case = step.case if step.operation and not step.operation.creates else None
    card = new_card(draft.scene, card_id, wait.kind, entries, title=title, choices=choices, case=on_case)
    return CardBody(card=card, options=tuple(option for _, option in entries), values=values)


def _with(act: Act, values: dict[str, object]) -> Act:
    return replace(
        act,
        arguments=act.arguments | to_jsonable_python(values),
        sources=act.sources | dict.fromkeys(values, FROM_CARD),
        unclear={name: text for name, text in act.unclear.items() if name not in values},
    )


def _confirmation(draft: Draft, wait: Wait, card_id: str) -> CardBody:
    say, first = draft.say, wait.runs[0].command
    own_words = all(draft.scene.app.operations[tried.command.operation].card for tried in wait.runs)
    changes = [] if own_words and wait.kind != "review_changes" else _changes(draft, wait.runs)
    # With several acts, only their own lines say which value is whose.
    told = {f"{c.field}: {c.after}" for c in changes[:CHANGES_SHOWN]} if len(wait.runs) == 1 else set()
    texts = [_text(draft, tried, told) for tried in wait.runs]
    text = texts[0]
    if len(texts) > 1:
        lines = [line for one in texts for line in (one.title, *(f"  {line}" for line in one.lines))]
        text = CardText(say("card_title_many", count=len(texts)), lines)
    more = len(changes) - CHANGES_SHOWN
    kind = "confirm_command" if wait.kind == "review_changes" and not changes else wait.kind
    assert kind is not None
    confirm = CardOption(
        id="confirm",
        action="confirm_commands",
        acts=wait.acts(),
        previewed=tuple(tried.previewed() for tried in wait.runs),
    )
    entries = [
        (say.own("approve" if kind == "professional_review" else text.confirm), confirm),
        (say.own(text.decline), CardOption(id="decline", action="decline_commands")),
    ]
    cases = dict.fromkeys(case for tried in wait.runs for case in tried.command.cases)
    bindings = tuple(_binding(draft, case) for case in cases)
    card = new_card(
        draft.scene,
        card_id,
        kind,
        entries,
        title=text.title,
        lines=(
            *text.lines,
            *([say("more_changes", count=more)] if more > 0 else []),
            *(say("card_then", action=draft.title(step.act)) for step in wait.steps[len(wait.runs) :]),
        ),
        changes=changes[:CHANGES_SHOWN],
        case=first.case,
        revision=bindings[0].revision,
    )
    if kind == "professional_review":
        draft.tell("awaiting_review", action=draft.title(wait.steps[0].act))
    return CardBody(card=card, options=tuple(option for _, option in entries), bindings=bindings)


def _binding(draft: Draft, case: CaseKey) -> Binding:
    """The digest of a case that this turn writes is filled in after the commit."""
    seen = draft.scene.snapshots[case].binding
    return Binding(case, seen.revision + 1, "") if case in draft.written else seen


def _text(draft: Draft, tried: DryRun, told: set[str]) -> CardText:
    say, app, command = draft.say, draft.scene.app, tried.command
    operation, workflow = app.operations[command.operation], app.workflows[command.case.workflow]
    signature, data = operation.signature, tried.before[command.case]
    before = workflow.parse(data) if data else None
    arguments = signature.codec.parse(to_json(command.arguments))
    if operation.card:
        preview = Preview(
            case_id=command.case.id,
            before=before,
            after=workflow.parse(tried.effect.states.get(command.case) or data or b""),
            arguments=dict(arguments),
            facts={n: f.codec.parse(to_json(command.facts[n])) for n, f in signature.facts.items()},
            events=[new.event for new in tried.effect.events],
            say=say,
        )
        text = call(f"The card of {operation.key}", operation.card, preview)
        if not isinstance(text, CardText):
            raise Defect(f"The card= of {operation.key} must return a CardText")
        return replace(text, title=say.own(text.title))
    lines = []
    for name, value in shown_fields(arguments).items():
        if name in signature.choices and value is not None:
            labels = options(operation, name, before)
            value = [labels.get(v, v) for v in value] if isinstance(value, list) else labels.get(value, value)
        if value is not None and (line := f"{say.own(words(name))}: {say.value(value)}") not in told:
            lines.append(line)
    return CardText(say("card_title", action=say.own(operation.title), case=draft.label(command.case)), lines)


def _changes(draft: Draft, runs: Sequence[DryRun]) -> list[Change]:
    """Before and after, for the cases that the user may see."""
    spans: dict[CaseKey, tuple[bytes | None, bytes]] = {}
    for tried in runs:
        further = draft.scene.app.operations[tried.command.operation].signature.further
        hidden = {tried.command.further[name] for name, other in further.items() if other.shared}
        for case, data in tried.effect.states.items():
            if case not in hidden:
                spans[case] = (spans[case][0] if case in spans else tried.before[case], data)
    say, changes = draft.say, []
    for case, (before, after) in spans.items():
        workflow, label = draft.scene.app.workflows[case.workflow], draft.label(case)
        changes += [
            Change(
                case=label, field=" / ".join(map(say.own, path)), before=say.value(old), after=say.value(new)
            )
            for path, old, new in _differences(
                workflow.parse(before) if before else {}, workflow.parse(after)
            )
        ]
    return changes


def _differences(
    old: Any, new: Any, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    if old == new:
        return
    parts = [_parts(old), _parts(new)]
    if parts[0] is None or parts[1] is None:
        yield path, old, new
        return
    for name in parts[0] | parts[1]:
        yield from _differences(parts[0].get(name), parts[1].get(name), (*path, name))


def _parts(value: Any) -> dict[str, Any] | None:
    if isinstance(value, BaseModel) and not isinstance(value, Money):
        return {words(name): part for name, part in shown_fields(value).items()}
    if isinstance(value, dict):
        return {str(name): part for name, part in value.items()}
    if isinstance(value, list) and all(isinstance(part, BaseModel | dict) for part in value):
        return {str(number): part for number, part in enumerate(value, 1)}
    return None
