"""The tasks that look at a whole reading again. They can take something away, and never add."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel

from turnledger.domain.acts import CardAnswer
from turnledger.language.briefing import Briefing
from turnledger.language.proposals import Proposal
from turnledger.language.reading import Unit
from turnledger.language.schemas import list_of, one_of, one_or_none, record
from turnledger.language.stored_text import cut
from turnledger.language.tasks import Task, WrongAnswer
from turnledger.language.typed_values import question_about
from turnledger.language.unclear import Unclear

ActVerdict = Literal["confirmed", "not_requested", "wrong_record"]
ValueVerdict = Literal["stated", "not_stated", "different", "incomplete", "too_much"]
CLICK = "click"

_MISSED = record(
    "Missed", {"kind": one_of(["constraint", "cancel", "request", "question"]), "first": int, "last": int}
)


class Verification:
    def __init__(
        self, briefing: Briefing, units: list[Unit], proposals: list[Proposal], typed: CardAnswer | None
    ) -> None:
        self._briefing = briefing
        self._units = units
        self._typed = typed
        self.acts = {f"a{one.unit.id}": one for one in proposals if one.stands}
        self._replaced = {one.unit.id for one in proposals if not one.stands}

    def _material(self) -> dict[str, Any]:
        briefing = self._briefing
        acts = {token: self._show(one) for token, one in self.acts.items()}
        if self._typed:
            acts["card_answer"] = {"answers_card": briefing.clicked(self._typed)}
        others = [
            {"kind": "request, not carried out" if unit.kind == "request" else unit.kind}
            | {"first": unit.first, "last": unit.last}
            | ({"constraint": unit.constraint} if unit.constraint else {})
            for unit in self._units
            if unit.kind != "request" or unit.id in self._replaced
        ]
        today = briefing.scene.turn.now.astimezone(briefing.scene.say.zone)
        return (
            {"today": f"{today:%A %Y-%m-%d %H:%M %Z}", "cases": briefing.shown_cases()}
            | briefing.conversation()
            | {"message": briefing.message.numbered(), "acts": acts, "other_units": others}
        )

    def _show(self, proposal: Proposal) -> dict[str, Any]:
        briefing, operation, unit = self._briefing, proposal.operation, proposal.unit
        values = briefing.values(operation, proposal.said.arguments, proposal.case)
        # A hidden argument is no secret here: it was made from the message that this task reads.
        values |= {n: v for n, v in proposal.said.arguments.items() if not operation.signature.fields[n].repr}
        shown = {
            "first": unit.first,
            "last": unit.last,
            "operation": operation.key,
            "description": cut(operation.description),
            "case": briefing.token(proposal.case) or proposal.bare.token,
            "name": proposal.bare.name,
            "takes_offer": unit.offer,
            "continues": unit.continues,
            "after": proposal.after and f"a{proposal.after.unit.id}",
            "only_if": proposal.bare.only_if,
            "arguments": {
                name: {"words": proposal.said.quotes[name], "value": v} for name, v in values.items()
            },
        }
        return {name: value for name, value in shown.items() if value}

    def cross_check(self) -> Task[BaseModel]:
        finding = record(
            "Finding", {"act": one_or_none(self.acts), "first": int, "last": int, "problem": str}
        )

        def check(answer: BaseModel) -> None:
            for found in answer.model_dump()["findings"]:
                self._briefing.message.span(found["first"], found["last"])
                if found["act"] is None:
                    self._check_unclaimed(found)

        return Task(
            "cross_check", self._material(), record("CrossCheck", {"findings": list_of(finding)}), check
        )

    def verify(self, *, votes: int, doubts: Sequence[object] = ()) -> Task[BaseModel]:
        verdicts: dict[str, Any] = {}
        for token, proposal in self.acts.items():
            values = record(f"Arguments_{token}", dict.fromkeys(proposal.said.arguments, ValueVerdict))
            verdicts[token] = record(
                f"Act_{token}",
                ({"arguments": values} if proposal.said.arguments else {}) | {"act": ActVerdict},
            )
        if self._typed:
            verdicts["card_answer"] = record("CardAnswer", {"act": ActVerdict})
        schema = record("Verification", verdicts | {"missed": list_of(_MISSED)})

        def check(answer: BaseModel) -> None:
            for found in answer.model_dump()["missed"]:
                self._briefing.message.span(found["first"], found["last"])
                if found["kind"] in ("request", "question"):
                    self._check_unclaimed(found)

        def meaning(answer: BaseModel) -> object:
            return answer.model_dump() | {
                "missed": {found["kind"] for found in answer.model_dump()["missed"]}
            }

        material = self._material() | ({"doubts": doubts} if doubts else {})
        return Task("verify", material, schema, check, votes=votes, vote_on=meaning)

    def _check_unclaimed(self, found: Mapping[str, Any]) -> None:
        """A unit may have swallowed a second request, but one that is read as a whole was not missed."""
        for unit in self._units:
            if (
                unit.kind not in ("chitchat", "dispute")
                and found["first"] <= unit.first <= unit.last <= found["last"]
            ):
                raise WrongAnswer(
                    f"Words {unit.first} to {unit.last} are already read as a {unit.kind}. "
                    "Give only the words that the reading overlooks."
                )

    def apply(self, verdicts: Mapping[str, Any]) -> None:
        say = self._briefing.scene.say
        for token, proposal in self.acts.items():
            proposal.unread = verdicts[token]["act"] != "confirmed"
            if verdicts[token]["act"] == "wrong_record":
                proposal.case = None
            said = proposal.said
            for name, verdict in verdicts[token].get("arguments", {}).items():
                if verdict != "stated":
                    del said.arguments[name], said.sources[name]
                if verdict not in ("stated", "not_stated"):
                    said.unclear[name] = question_about(
                        say, name, cut(said.quotes[name]), Unclear("ambiguous")
                    )

    def respects(self, kept: Sequence[str]) -> Task[BaseModel] | None:
        """Covers all that the turn could run: acts from the text, from a form (`f1`...) and the click."""
        briefing = self._briefing
        acts = {token: self._show(one) for token, one in self.acts.items()}
        for token, one in self.acts.items():
            acts[token]["other_values"] = briefing.stored_values(one.operation, one.inherited, one.case)
        for number, act in enumerate(briefing.scene.turn.input.acts, 1):
            if act.operation in briefing.operations:
                acts[f"f{number}"] = briefing.show(act)
        if clicked := briefing.clicked(self._typed):
            acts[CLICK] = clicked
        if not (acts and kept):
            return None
        material = {"cases": briefing.shown_cases(), "must_stay": kept, "acts": acts}
        return Task(
            "respects", material, record("Respects", dict.fromkeys(acts, one_of(["leaves", "touches"])))
        )
