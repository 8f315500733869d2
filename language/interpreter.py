"""Understands one message with a model: read, extract for each act, then verify them all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from turnledger.domain.acts import CardAnswer, Constraint, Question, Retraction, Understanding, Unread
from turnledger.domain.values import Value
from turnledger.language.briefing import Briefing
from turnledger.language.budget import EFFORTS
from turnledger.language.extraction import Extraction
from turnledger.language.phrases import UNREADABLE
from turnledger.language.proposals import (
    Proposal,
    leave_unread,
    name_further_cases,
    name_in,
    propose,
    refusal,
    settled_case,
)
from turnledger.language.reading import Unit, read_task, units_of
from turnledger.language.runner import TaskRunner
from turnledger.language.tasks import A, Result, Task, side_by_side
from turnledger.language.verification import CLICK, Verification


class StepLine(Value):
    text: str


class _Unreadable(Exception):
    """A task failed without which no part of the message can be trusted."""


class Interpretation:
    def __init__(self, briefing: Briefing, runner: TaskRunner, *, step_prose: bool) -> None:
        self._briefing = briefing
        self._scene = briefing.scene
        self._runner = runner
        self._step_prose = step_prose
        self._effort = EFFORTS[briefing.scene.turn.input.effort]
        self._results: list[Result[Any]] = []

    async def run(self) -> Understanding:
        """What the first reading overlooked earns one more."""
        try:
            understanding, missed = await self._reading(())
            if missed:
                understanding, missed = await self._reading(missed)
        except _Unreadable:
            return UNREADABLE
        if any(found["kind"] in ("constraint", "cancel") for found in missed):
            return UNREADABLE
        texts = [self._briefing.message.between(found["first"], found["last"]) for found in missed]
        return understanding.but(unread=(*understanding.unread, *(Unread(text=text) for text in texts)))

    async def _stage(self, tasks: Sequence[Task[A]]) -> list[A | None]:
        """Runs tasks side by side, one level deeper than all before them."""
        results = await side_by_side(self._runner.run(task, after=self._results) for task in tasks)
        self._results = results or self._results
        return [result.answer for result in results]

    async def _reading(self, missed: Sequence[object]) -> tuple[Understanding, list[dict[str, Any]]]:
        scene, briefing = self._scene, self._briefing
        scene.step(scene.say("step_reading"))
        [answer] = await self._stage([read_task(briefing, votes=self._effort.votes, missed=missed)])
        if answer is None:
            raise _Unreadable
        units = units_of(answer)
        self._runner.meter.read(sum(unit.kind in ("request", "question") for unit in units))
        proposals = await propose(briefing, units)
        if len(proposals) > scene.app.limits.commands:
            # The reducer refuses these whole, and says why.
            return Understanding(acts=tuple(one.bare for one in proposals)), []
        for proposal in proposals:
            scene.step(scene.say("step_request", action=scene.say.own(proposal.operation.title)))
        questions, unread = await self._extract(units, proposals, again=bool(missed))
        typed = next((briefing.buttons[unit.button] for unit in units if unit.button), None)
        leave_unread(briefing, proposals)
        verification = Verification(briefing, units, proposals, typed)
        verdicts, touched = await self._verify(verification, units, typed)
        if verdicts.get("card_answer", {}).get("act", "confirmed") != "confirmed":
            typed = None
            unread += [Unread(text=self._words(unit)) for unit in units if unit.button]
        unread += leave_unread(briefing, proposals)
        understanding = self._assemble(units, proposals, touched)
        unread = [*understanding.unread, *unread]
        return (
            understanding.but(questions=tuple(questions), card_answer=typed, unread=tuple(unread)),
            verdicts.get("missed", []),
        )

    async def _extract(
        self, units: list[Unit], proposals: list[Proposal], *, again: bool
    ) -> tuple[list[Question], list[Unread]]:
        briefing = self._briefing
        asking = [one for one in proposals if one.operation.signature.fields and not one.retracted]
        for one in asking:
            span = briefing.message.span(one.unit.first, one.unit.last)
            one.extraction = Extraction(briefing, one.operation, one.case, span)
        asked = [(self._question(unit), unit) for unit in units if unit.kind == "question"]
        lookups = {n: found for n, pair in enumerate(asked) if (found := await self._lookup(*pair))}
        tasks: list[Task[Any]] = [_extract_task(one, proposals) for one in asking]
        tasks += [lookup.task({}) for lookup in lookups.values()]
        prose = self._step_prose and bool(proposals) and not again
        if prose:
            titles = [self._scene.say.own(one.operation.title) for one in proposals]
            tasks.append(Task("step", {"locale": str(self._scene.say.locale), "requests": titles}, StepLine))
        answers = await self._stage(tasks)
        if prose and (line := answers.pop()):
            self._scene.step(" ".join(line.text.split())[:200])
        for one, answer in zip(asking, answers, strict=False):
            one.answer, one.unread = answer, answer is None
        await self._compute(proposals)
        if not again:
            await self._reread_refused(proposals)
        return self._questions(
            [q for q, _ in asked], lookups, dict(zip(lookups, answers[len(asking) :], strict=True))
        )

    async def _compute(self, proposals: list[Proposal]) -> None:
        for one in proposals:
            one.compute()
            await name_further_cases(self._briefing, one)

    async def _reread_refused(self, proposals: list[Proposal]) -> None:
        """If the second reading is refused too, the reducer puts the refusal to the user."""
        refused = {
            one: why for one in proposals if one.stands and (why := await refusal(self._briefing, one))
        }
        tasks = [
            _extract_task(one, proposals, refused={"words": one.said.quotes, "reason": why})
            for one, why in refused.items()
        ]
        for one, answer in zip(refused, await self._stage(tasks), strict=True):
            # Dropping a refused value would let a default stand in for what the user said.
            if answer and one.extraction and one.answer:
                before, now = (one.extraction.values(a, one.inherited).quotes for a in (one.answer, answer))
                one.answer = answer if before.keys() <= now.keys() else one.answer
        if refused:
            await self._compute(proposals)

    def _question(self, unit: Unit) -> Question:
        frame = {
            name: getattr(unit, name)
            for name in ("topic", "workflow", "subject", "operation", "query", "basis")
        }
        return Question(text=self._words(unit), token=unit.case, name=name_in(self._briefing, unit), **frame)

    async def _lookup(self, question: Question, unit: Unit) -> Extraction | None:
        query = self._scene.app.queries.get(question.query or "")
        if question.topic != "query" or query is None or not query.signature.fields:
            return None
        case = await settled_case(self._briefing, query.workflow, question) if query.state else None
        return Extraction(self._briefing, query, case, self._briefing.message.span(unit.first, unit.last))

    def _questions(
        self,
        asked: list[Question],
        lookups: Mapping[int, Extraction],
        answers: Mapping[int, BaseModel | None],
    ) -> tuple[list[Question], list[Unread]]:
        questions, unread = [], []
        for number, question in enumerate(asked):
            if number not in lookups:
                questions.append(question)
                continue
            values = lookups[number].values(answer, {}) if (answer := answers[number]) else None
            # A required value that is unclear gets asked for. An optional one would fall to its default.
            if values and values.unclear.keys() <= {
                *self._scene.app.queries[question.query or ""].signature.required
            }:
                questions.append(question.but(arguments=values.arguments))
            else:
                unread.append(Unread(text=question.text, case=self._scene.tokens.get(question.token or "")))
        return questions, unread

    async def _verify(
        self, verification: Verification, units: list[Unit], typed: CardAnswer | None
    ) -> tuple[dict[str, Any], set[str]]:
        """The verdicts, already applied, and the acts that touch what must stay unchanged."""
        given, effort = self._scene.turn.input, self._effort
        tasks: list[Task[BaseModel]] = []
        if effort.verify and (verification.acts or typed or given.click or given.acts):
            self._scene.step(self._scene.say("step_checking"))
            room = self._runner.meter.budget.depth - max(result.depth for result in self._results)
            second = await self._stage(
                [verification.cross_check()] if effort.cross_check and room > 1 else []
            )
            doubts = [found for answer in second if answer for found in answer.model_dump()["findings"]]
            tasks.append(verification.verify(votes=effort.votes, doubts=doubts))
        kept = [self._words(unit) for unit in units if unit.constraint == "keep_unchanged"]
        if respects := verification.respects(kept):
            tasks.append(respects)
        found: dict[str, dict[str, Any]] = {}
        for task, answer in zip(tasks, await self._stage(tasks), strict=True):
            if answer is None:
                raise _Unreadable
            found[task.name] = answer.model_dump()
        if "verify" in found:
            verification.apply(found["verify"])
        touched = {token for token, verdict in found.get("respects", {}).items() if verdict == "touches"}
        return found.get("verify", {}), touched

    def _assemble(self, units: list[Unit], proposals: list[Proposal], touched: set[str]) -> Understanding:
        # What an unread correction replaces must not come back to life.
        gone = {one for one in proposals if one.unread}
        for one in reversed(proposals):
            gone |= {one.corrects} if one in gone and one.corrects else set()
        for one in proposals:
            gone |= {one} if one.after in gone or one.corrects in gone else set()
        places: dict[Proposal | None, int] = {
            one: n for n, one in enumerate(p for p in proposals if p not in gone)
        }
        kept = [one for one in proposals if one in places]
        acts = [
            replace(one.act(), after=places.get(one.after), corrects=places.get(one.corrects)) for one in kept
        ]
        retractions = [Retraction(act=places[one]) for one in kept if one.retracted]
        retractions += [one.replaces for one in kept if one.stands and one.replaces]
        for unit in units:
            if unit.kind == "cancel" and unit.request is None:
                act = self._briefing.waiting[unit.waiting].act if unit.waiting else None
                retractions.append(
                    Retraction(operation=act.operation, case=act.case) if act else Retraction()
                )
        breaking = [places[one] for one in kept if f"a{one.unit.id}" in touched]
        broken = {"acts": tuple(breaking), "binds_click": CLICK in touched}
        constraints = [
            Constraint(kind=unit.constraint, text=self._words(unit)).but(
                **(broken if unit.constraint == "keep_unchanged" else {})
            )
            for unit in units
            if unit.constraint
        ]
        if any(token.startswith("f") for token in touched):
            # The text contradicts the form that came with it, so the user decides on a card.
            constraints.append(Constraint(kind="ask_before_applying"))
        unread = [
            Unread(text=self._words(unit), case=self._scene.tokens.get(unit.case or ""))
            for unit in units
            if unit.kind == "unclear"
        ]
        unread += [
            Unread(text=self._words(one.unit), case=one.case)
            for one in proposals
            if one in gone and one.stands
        ]
        return Understanding(
            acts=tuple(acts),
            constraints=tuple(constraints),
            retractions=tuple(dict.fromkeys(retractions)),
            disputes=tuple(self._words(unit) for unit in units if unit.kind == "dispute"),
            unread=tuple(unread),
        )

    def _words(self, unit: Unit) -> str:
        return self._briefing.message.between(unit.first, unit.last)


def _extract_task(proposal: Proposal, proposals: list[Proposal], **notes: object) -> Task[BaseModel]:
    assert proposal.extraction is not None
    twins = [p for p in proposals if (p.bare.words, p.operation) == (proposal.bare.words, proposal.operation)]
    if len(twins) > 1:
        notes["which"] = f"number {twins.index(proposal) + 1} of {len(twins)} in these words"
    return proposal.extraction.task(
        proposal.inherited, name=proposal.bare.name, filled_by_code=proposal.linked, **notes
    )
