"""What a model is told about the conversation. Whatever has an id stands under a token of this turn."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel

from turnledger.domain.acts import Act, CardAnswer
from turnledger.domain.arguments import options
from turnledger.domain.blocks import Reply
from turnledger.domain.cards import CardBody
from turnledger.domain.corrections import unanswered
from turnledger.domain.errors import Defect
from turnledger.domain.operation import Declared, Operation
from turnledger.domain.scene import CaseInView, PastTurn, Scene
from turnledger.domain.values import CaseKey, Money
from turnledger.domain.wording import shown_fields
from turnledger.language.budget import EFFORTS
from turnledger.language.citations import Message
from turnledger.language.stored_text import ID_FIELD, LABEL_CHARACTERS, StoredText, cut


@dataclass(frozen=True)
class Waiting:
    """An act of an earlier turn that lacks a value or a click, or the one that the last ask invites."""

    act: Act
    waits_for: str
    kept: bool = True
    """False for an ask with no stored act behind it."""
    case_open: bool = False
    """The act names only the first of several candidates."""


class Briefing:
    def __init__(self, scene: Scene, cases: list[CaseInView], past: list[PastTurn]) -> None:
        self.scene = scene
        self.cases = {case.token: case for case in cases}
        earlier = [(turn.id, turn.input.text) for turn in reversed(past) if turn.input and turn.by_user]
        self.message = Message(scene.turn.id, scene.turn.input.text, earlier)
        typed = [scene.turn.input.text, *(text for _, text in earlier)]
        self.stored = StoredText(scene, typed, [turn.reply for turn in past if turn.reply])
        self.history = [line for turn in past for line in self._lines(turn)]
        self.operations = {key: one for key, one in scene.app.operations.items() if one.via != "outside"}
        self.offers = {f"o{n}": offer for n, offer in enumerate(scene.memory.offers, 1)}
        self.cards = [card.body for card in scene.open_cards if card.body]
        self.buttons = {
            f"b{n}.{m}": CardAnswer(card=body.card.id, option=button.id)
            for n, body in enumerate(self.cards, 1)
            for m, button in enumerate(body.card.options, 1)
        }
        waiting = [one for one in self._waiting() if one.act.operation in self.operations]
        self.waiting = {f"w{n}": one for n, one in enumerate(waiting, 1)}

    @classmethod
    async def of(cls, scene: Scene) -> Self:
        turns = EFFORTS[scene.turn.input.effort].history_messages // 2
        past = [turn for turn in await scene.world.history(turns + 1) if turn.id != scene.turn.id]
        return cls(scene, await scene.cases_in_view(), past[-turns:])

    def _lines(self, turn: PastTurn) -> list[dict[str, str]]:
        said = cut(turn.input.text) if turn.input and turn.by_user else ""
        lines = {"user": said, "assistant": self.stored.shown(_recalled(turn.reply)) if turn.reply else ""}
        return [{speaker: text} for speaker, text in lines.items() if text]

    def _waiting(self) -> list[Waiting]:
        memory, ask = self.scene.memory, self.scene.memory.ask
        found = [Waiting(pending.acts[0], pending.ask.text) for pending in memory.pending]
        asked = {(one.act.operation, one.act.case) for one in found}
        for body in self.cards:
            picks = body.card.kind == "select_target"
            acts = zip(unanswered(body), body.acts, strict=True) if body.acts else ()
            found += [
                Waiting(replace(act, case=stored.case), f"a click on: {body.card.title}", case_open=picks)
                for act, stored in acts
                if (act.operation, stored.case) not in asked
            ]
        if ask and ask.operation and all(pending.ask != ask for pending in memory.pending):
            act = Act(ask.operation, ask.case.id if ask.case else None, dict(ask.arguments))
            found.append(Waiting(act, ask.text, kept=False))
        return found

    def conversation(self) -> dict[str, Any]:
        """What every task needs in order to make sense of a short message."""
        ask = self.scene.memory.ask
        told = {
            "history": self.history,
            "last_question": ask and {"text": self.stored.shown(ask.text), "case": self.token(ask.case)},
            "waiting": [self._show_waiting(token, one) for token, one in self.waiting.items()],
            "offers": [
                {
                    "offer": token,
                    "label": self.stored.shown(o.label),
                    "operation": o.operation,
                    "case": self.token(o.case),
                }
                for token, o in self.offers.items()
            ],
            "cards": [self._show_card(body) for body in self.cards],
            "clicked_with_this_message": self.clicked(),
        }
        return {name: value for name, value in told.items() if value}

    def catalogue(self) -> dict[str, Any]:
        """One short line for each operation: only `extract` sees an operation's whole schema."""
        app = self.scene.app
        return {
            "workflows": {
                name: [field for field, info in workflow.state.model_fields.items() if info.repr]
                for name, workflow in app.workflows.items()
            },
            "operations": {key: _summary(one) for key, one in self.operations.items()},
            "queries": {key: _summary(one) for key, one in app.queries.items()},
        }

    def shown_cases(self) -> list[dict[str, Any]]:
        scene, shown = self.scene, []
        for token, case in self.cases.items():
            key = case.snapshot.case
            one = {
                "case": token,
                "workflow": key.workflow,
                "label": self.stored.shown(case.label, LABEL_CHARACTERS),
            }
            with suppress(Defect):  # One broken record must not make every message unreadable.
                one["details"] = self.stored.shown(scene.say.value(_without_ids(self.state(key), key.id)))
            marks = {
                "on_screen": key == scene.turn.input.origin,
                "last_discussed": key in scene.memory.focus[:1],
            }
            shown.append(one | {name: True for name, holds in marks.items() if holds})
        return shown

    def token(self, key: CaseKey | None) -> str | None:
        return next((token for token, case in self.cases.items() if case.snapshot.case == key), None)

    def state(self, key: CaseKey | None) -> BaseModel | None:
        snapshot = self.scene.snapshots.get(key) if key else None
        if snapshot is None or snapshot.data is None:
            return None
        return self.scene.app.workflows[snapshot.case.workflow].parse(snapshot.data)  # type: ignore[no-any-return]

    def key_of(self, act: Act) -> CaseKey | None:
        return CaseKey(act.operation.partition(".")[0], act.case) if act.case else None

    def values(self, declared: Declared, arguments: Mapping[str, Any], key: CaseKey | None) -> dict[str, Any]:
        """Arguments with labels and tokens in place of ids."""
        signature, shown = declared.signature, {}
        cases = {one.key: one.workflow.name for one in signature.further.values()}
        for name, value in arguments.items():
            if name not in signature.fields:
                continue
            if not signature.fields[name].repr:
                value = "(hidden)"
            elif name in cases:
                value = self.token(CaseKey(cases[name], str(value))) or "(a record that is not in view)"
            elif name in signature.choices and (labels := options(declared, name, self.state(key))):
                items = value if isinstance(value, list) else [value]
                value = [
                    self.stored.shown(str(labels[item]))
                    if isinstance(item, str | int) and item in labels
                    else item
                    for item in items
                ]
            shown[name] = value
        return shown

    def stored_values(
        self, declared: Declared, arguments: Mapping[str, Any], key: CaseKey | None
    ) -> dict[str, str]:
        """Arguments that come from an offer, a form or an earlier turn."""
        return {
            name: self.stored.value(name, self.scene.say.value(value))
            for name, value in self.values(declared, arguments, key).items()
        }

    def show(self, act: Act) -> dict[str, Any]:
        key, operation = self.key_of(act), self.operations[act.operation]
        # A form may name a case that is not the user's, whose choices must not be labelled.
        values = self.stored_values(operation, act.arguments, key if self.token(key) else None)
        return {"operation": act.operation, "case": self.token(key), "values": values}

    def clicked(self, typed: CardAnswer | None = None) -> dict[str, Any] | None:
        click = self.scene.turn.input.click or typed
        for body in self.cards:
            if click and body.card.id == click.card and (option := body.option(click.option)):
                acts = [self.show(act) for act in option.acts if act.operation in self.operations]
                title, button = self.stored.shown(body.card.title), self.stored.shown(body.label(option.id))
                return {"card": title, "button": button, "does": acts}
        return None

    def _show_waiting(self, token: str, one: Waiting) -> dict[str, Any]:
        act = replace(one.act, case=None) if one.case_open else one.act
        return {"waiting": token, **self.show(act), "waits_for": self.stored.shown(one.waits_for)}

    def _show_card(self, body: CardBody) -> dict[str, Any]:
        card = body.card
        buttons = {
            token: self.stored.shown(body.label(b.option))
            for token, b in self.buttons.items()
            if b.card == card.id
        }
        title, lines = self.stored.shown(card.title), self.stored.shown("\n".join(card.lines))
        return {"title": title, "lines": lines, "case": self.token(card.case), "buttons": buttons}


def _summary(declared: Declared) -> str:
    about = cut(" ".join((declared.description or declared.title).split()), LABEL_CHARACTERS)
    notes = [f"takes {', '.join(declared.signature.fields)}"] if declared.signature.fields else []
    if isinstance(declared, Operation):
        notes += ["creates its case"] * declared.creates + ["card only"] * (declared.via == "card")
    return f"{about} ({'; '.join(notes)})" if notes else about


def _without_ids(value: object, case_id: str) -> object:
    if isinstance(value, BaseModel) and not isinstance(value, Money):
        value = shown_fields(value)
    if isinstance(value, Mapping):
        return {
            name: _without_ids(item, case_id)
            for name, item in value.items()
            if item != case_id and not ID_FIELD.fullmatch(str(name))
        }
    return [_without_ids(item, case_id) for item in value] if isinstance(value, list | tuple) else value


def _recalled(reply: Reply) -> str:
    """Without buttons, which only an open card has, and without what a knowledge source wrote.

    Retrieved text must never reach a task that proposes acts.
    """
    return "\n".join(
        "\n".join([block.title, *block.details]) if block.type == "card" else block.text
        for block in reply.blocks
        if block.type != "artifact"
        and not (block.type == "answer" and block.basis == "general_domain_knowledge")
    )
