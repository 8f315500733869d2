"""Prose for a finished turn. Whatever is not written, or fails its review, stays in the server's words."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from turnledger.domain.blocks import Answer
from turnledger.domain.policy import Claim
from turnledger.domain.scene import Narration, Outcome, Scene
from turnledger.domain.values import Value
from turnledger.language.budget import EFFORTS
from turnledger.language.runner import TaskRunner
from turnledger.language.schemas import record
from turnledger.language.stored_text import StoredText, cut
from turnledger.language.tasks import Result, Task, WrongAnswer, side_by_side

ACKNOWLEDGEMENT = "acknowledgement"
ACKNOWLEDGEMENT_CHARACTERS = 600
ANSWER_CHARACTERS = 4000
# Facts past this size are shown in the server's words: an answer from a part of them could be wrong.
FACT_CHARACTERS = 12_000


class Acknowledgement(Value):
    text: str
    receipts: list[str]


class WrittenAnswer(Value):
    text: str


class Checks(Value):
    """One text's review. The problem comes first, so that the verdicts follow from it."""

    problem: str
    claims_supported: bool
    ask_respected: bool
    agrees_with_card: bool
    nothing_omitted: bool

    @property
    def passed(self) -> bool:
        return self.claims_supported and self.ask_respected and self.agrees_with_card and self.nothing_omitted


async def narrate(scene: Scene, outcome: Outcome, runner: TaskRunner) -> Narration:
    reviewed = EFFORTS[scene.turn.input.effort].review_reply
    reply, stored = outcome.reply, StoredText(scene, [scene.turn.input.text], [outcome.reply])
    facts = _facts(scene, outcome, stored)
    tasks: dict[str, Task[Any]] = {
        f"answer{number}": _answer(scene, found, stored)
        for number, found in enumerate(reply.answers)
        if found.status == "answered" and len(found.text + str(found.facts)) <= FACT_CHARACTERS
    }
    runner.meter.read(len(tasks))
    if _needs_an_opening(outcome, reviewed=reviewed):
        tasks[ACKNOWLEDGEMENT] = _acknowledge(facts, stored)
    written = await _write(runner, tasks, facts if reviewed else None)
    texts = {key: stored.restore(text) for key, text in written.items()}
    answers = {n: texts[f"answer{n}"] for n in range(len(reply.answers)) if f"answer{n}" in texts}
    return Narration(transition=texts.get(ACKNOWLEDGEMENT), answers=answers)


def _needs_an_opening(outcome: Outcome, *, reviewed: bool) -> bool:
    reply, plan = outcome.reply, outcome.plan
    if reply.receipts:
        # With no review, nothing would catch a claim about what was left undone.
        return reviewed or not (reply.notices or reply.cards or plan.pending)
    only_answers = reply.answers and not (reply.notices or plan.results)
    # A refusal explains itself, and has already cost a second reading of its values.
    refused = any(result.code in ("refused", "invalid_argument") for result in plan.results)
    return reviewed and not (only_answers or refused)


async def _write(
    runner: TaskRunner, tasks: Mapping[str, Task[Any]], facts: Mapping[str, Any] | None
) -> dict[str, str]:
    """Each text is written, reviewed against `facts`, and rewritten once if it fails."""
    passed: dict[str, str] = {}
    before: list[Result[Any]] = []
    for _ in range(2):
        written = await side_by_side(runner.run(task, after=before) for task in tasks.values())
        texts = {key: one.answer.text.strip() for key, one in zip(tasks, written, strict=True) if one.answer}
        texts = {key: text for key, text in texts.items() if text}
        if facts is None or not texts:
            return passed | texts
        review = await runner.run(_review(facts, texts, tasks), after=written)
        if review.answer is None:
            break
        checks = {key: Checks(**found) for key, found in review.answer.model_dump().items()}
        passed |= {key: text for key, text in texts.items() if checks[key].passed}
        tasks = {key: _again(tasks[key], texts[key], checks[key]) for key in texts if key not in passed}
        before = [review]
    return passed


def _facts(scene: Scene, outcome: Outcome, stored: StoredText) -> dict[str, Any]:
    """The outcome alone. The user's message is left out, so a wish cannot be mistaken for a result."""
    reply, ask, last = outcome.reply, outcome.reply.ask, scene.memory.ask
    done = []
    for number, receipt in enumerate(reply.receipts, 1):
        claim = outcome.claims.get(receipt.id, Claim.SERVER_RECEIPT_ONLY)
        # What the model is never shown, it cannot reword.
        text = {} if claim == Claim.SERVER_RECEIPT_ONLY else {"text": stored.shown(receipt.text)}
        done.append({"receipt": f"r{number}", "claim": claim, **text})
    return {
        "locale": str(scene.say.locale),
        "done": done,
        "not_done": [stored.shown(notice.text) for notice in reply.notices],
        "disputes": [cut(text) for text in outcome.understanding.disputes],
        "cards": [stored.shown(card.text) for card in reply.cards],
        "questions_answered": len(reply.answers),
        "ask": ask and {"text": stored.shown(ask.text), "repeated": bool(last and last.text == ask.text)},
        "next_steps": [stored.shown(offer.label) for offer in reply.offers],
    }


def _acknowledge(facts: dict[str, Any], stored: StoredText) -> Task[Acknowledgement]:
    shown = [one["receipt"] for one in facts["done"] if "text" in one]

    def check(answer: Acknowledgement) -> None:
        _check_length(stored.restore(answer.text), ACKNOWLEDGEMENT_CHARACTERS)
        if not set(answer.receipts) <= set(shown):
            raise WrongAnswer(f"The text may speak of these receipts only: {', '.join(shown) or 'none'}.")

    return Task("acknowledge", facts, Acknowledgement, check)


def _answer(scene: Scene, found: Answer, stored: StoredText) -> Task[WrittenAnswer]:
    facts = {
        "facts": {name: stored.value(name, text, FACT_CHARACTERS) for name, text in found.facts.items()},
        "rows": [stored.shown(row["label"], FACT_CHARACTERS) for row in found.rows],
        "plain_answer": stored.shown(found.text, FACT_CHARACTERS),
    }
    material = {"locale": str(scene.say.locale), "question": cut(found.question, 2000), "basis": found.basis}
    return Task(
        "answer",
        material | {name: value for name, value in facts.items() if value},
        WrittenAnswer,
        lambda answer: _check_length(stored.restore(answer.text), ANSWER_CHARACTERS),
    )


def _check_length(text: str, limit: int) -> None:
    if len(text) > limit:
        raise WrongAnswer(f"The text has {len(text)} characters. Write at most {limit}.")


def _review(
    facts: Mapping[str, Any], texts: Mapping[str, str], tasks: Mapping[str, Task[Any]]
) -> Task[BaseModel]:
    shown = {
        key: {"text": text} | ({} if key == ACKNOWLEDGEMENT else {"written_from": tasks[key].input})
        for key, text in texts.items()
    }
    return Task("review", {"outcome": facts, "texts": shown}, record("Review", dict.fromkeys(texts, Checks)))


def _again(task: Task[Any], text: str, checks: Checks) -> Task[Any]:
    assert isinstance(task.input, dict)
    return Task(
        task.name, task.input | {"failed_review": {"text": text, "review": checks}}, task.schema, task.check
    )
