"""Brings a turn's structured parts and its text together as one understanding."""

import logging
from dataclasses import replace

from turnledger.domain.acts import Understanding
from turnledger.domain.calls import BudgetExhausted
from turnledger.domain.errors import Unavailable
from turnledger.domain.reply_codes import code_sent, find_answer
from turnledger.domain.scene import Scene
from turnledger.domain.timeout import Timeout
from turnledger.domain.turns import TurnInput, broken_link
from turnledger.language.phrases import UNREADABLE, PhraseReader

log = logging.getLogger("turnledger")


def structured(given: TurnInput) -> Understanding:
    return Understanding(
        acts=given.acts,
        questions=given.questions,
        constraints=given.constraints,
        retractions=given.retractions,
    )


async def understand(scene: Scene, timeout: Timeout) -> Understanding:
    given = scene.turn.input
    if not given.text.strip():
        return structured(given)
    if code := code_sent(scene.turn):
        return structured(given).but(card_answer=await find_answer(scene, code))
    try:
        with timeout:
            read = await (scene.app.options.interpreter or PhraseReader()).understand(scene)
        if scene.app.options.interpreter:
            _check(read)
    except (Unavailable, BudgetExhausted):
        raise
    except Exception:
        log.exception("Turn %s: the interpreter failed", scene.turn.id)
        read = UNREADABLE
    if len(read.questions) > scene.app.limits.questions:
        read = UNREADABLE
    has_parts = given.acts or given.questions or given.constraints or given.retractions
    return _joined(structured(given), read) if has_parts else read


def _check(read: Understanding) -> None:
    """A reading is used whole or not at all: a link that leads nowhere would let a withdrawn act run."""
    if fault := broken_link(read.acts, read.retractions, read.constraints):
        raise ValueError(fault)
    read.stored()


def _joined(first: Understanding, read: Understanding) -> Understanding:
    """The acts read from text are numbered after the structured ones."""

    def moved(number: int | None) -> int | None:
        return None if number is None else number + len(first.acts)

    acts = [replace(act, after=moved(act.after), corrects=moved(act.corrects)) for act in read.acts]
    constraints = [c.but(acts=tuple(map(moved, c.acts))) for c in read.constraints]
    return read.but(
        acts=(*first.acts, *acts),
        questions=first.questions + read.questions,
        constraints=(*first.constraints, *constraints),
        retractions=(*first.retractions, *(r.but(act=moved(r.act)) for r in read.retractions)),
    )
