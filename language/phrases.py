"""The phrase reader: every clause must match a declared phrase whole, or nothing runs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from turnledger.domain.acts import (
    Act,
    CardAnswer,
    Constraint,
    Question,
    Retraction,
    Source,
    Span,
    Understanding,
)
from turnledger.domain.cases import search_words
from turnledger.domain.operation import Declared, Operation
from turnledger.domain.scene import Scene
from turnledger.language.phrase_patterns import (
    CLAUSE_CHARACTERS,
    QUOTED,
    phrase,
    pieces,
    trim,
    without_courtesy,
)
from turnledger.language.typed_values import alternatives, is_free_text, question_about, read_value
from turnledger.language.unclear import Unclear

Unit = Act | Question | Constraint | Retraction | CardAnswer

UNREADABLE = Understanding(unreadable=True)
PIECES_A_CLAUSE = 8


class PhraseReader:
    async def understand(self, scene: Scene, /) -> Understanding:
        reading = _Reading(scene)
        units = reading.clauses()
        return reading.bare_value() if units is None else _gather(scene, units)


class _Reading:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.text = scene.turn.input.text
        self.joining = alternatives(scene.say, "joining")

    def clauses(self) -> list[Unit] | None:
        """A clause is as short as it can be: it crosses a break only if its phrase or a typed value does."""
        spans = pieces(self.text, self.joining)
        if not spans or len(spans) > 4 * self.scene.app.limits.commands:
            return None
        rest: dict[int, list[Unit]] = {len(spans): []}
        for first in reversed(range(len(spans))):
            for last in range(first, min(first + PIECES_A_CLAUSE, len(spans))):
                if (
                    last + 1 in rest
                    and (units := self._clause((spans[first][0], spans[last][1]))) is not None
                ):
                    rest[first] = units + rest[last + 1]
                    break
        return rest.get(0)

    def _clause(self, span: Span) -> list[Unit] | None:
        if span[1] - span[0] > CLAUSE_CHARACTERS:
            return None
        start, end = without_courtesy(self.text, span, alternatives(self.scene.say, "courtesy"))
        if start == end:
            return []
        # The word may be the phrase's own, as in "say thanks".
        readings = list(self._readings((start, end))) or list(self._readings(span))
        best = max((weight for weight, _ in readings), default=0)
        units = [unit for weight, unit in readings if weight == best]
        return units[:1] if units and all(unit == units[0] for unit in units) else None

    def _readings(self, span: Span) -> Iterator[tuple[int, Unit]]:
        app = self.scene.app
        for declared in (*app.operations.values(), *app.queries.values()):
            for said in declared.says:
                for blanks in phrase(said).matches(self.text, span):
                    if unit := self._declared(declared, span, blanks):
                        yield phrase(said).weight, unit
        # The application's own phrases outweigh those that every application has.
        yield from ((0, unit) for unit in self._standard(span))

    def _declared(self, declared: Declared, span: Span, blanks: dict[str, Span]) -> Unit | None:
        signature, name = declared.signature, None
        arguments: dict[str, Any] = {}
        unclear: dict[str, str] = {}
        sources = {}
        for argument, words in blanks.items():
            is_argument = argument in signature.fields
            free = not is_argument or (
                is_free_text(signature, argument) and not signature.takes_list(argument)
            )
            if (text := self._value_text(words, free=free)) is None:
                return None
            if not is_argument:
                name = text
                continue
            try:
                arguments[argument] = read_value(self.scene, signature, argument, text)
                sources[argument] = Source(kind="words", turn=self.scene.turn.id, words=words)
            except Unclear as why:
                if why.reason == "unreadable":
                    return None
                unclear[argument] = question_about(self.scene.say, argument, text, why)
        if isinstance(declared, Operation):
            return Act(declared.key, None, arguments, name=name, words=span, sources=sources, unclear=unclear)
        asked = self.text[slice(*span)]
        return (
            None
            if unclear
            else Question(topic="query", query=declared.key, text=asked, name=name, arguments=arguments)
        )

    def _value_text(self, words: Span, *, free: bool) -> str | None:
        """Unquoted free text stops at a break, or it could swallow a clause that was not understood."""
        text = self.text[slice(*words)]
        if re.fullmatch(QUOTED, text):
            return text[1:-1]
        return None if free and len(pieces(text, self.joining)) != 1 else text

    def _standard(self, span: Span) -> Iterator[Unit]:
        scene, text = self.scene, self.text[slice(*span)]

        def found(key: str) -> list[dict[str, Span]]:
            return [b for said in alternatives(scene.say, key) for b in phrase(said).matches(self.text, span)]

        if found("retract"):
            yield Retraction()
            return
        if found("help"):
            yield Question(topic="capabilities", text=text)
        for blanks in found("state"):
            name = self._value_text(blanks["case"], free=True) if blanks else None
            if name or not blanks:
                yield Question(text=text, name=name)
        for kind in ("do_not_submit", "ask_before_applying"):
            if found(kind):
                yield Constraint(kind=kind, text=text)
        for offer in scene.memory.offers:
            if offer.operation and search_words(offer.label) == search_words(text):
                yield replace(offer.act(), words=span)
        shown = [card.body for card in scene.open_cards if card.body and card.id in scene.memory.cards]
        for body in shown[:1]:
            options = [o.id for o in body.card.options if search_words(o.label) == search_words(text)]
            if options or found("yes") or found("no"):
                # Unless a button has these very words, this is no option, and the card asks for a click.
                yield CardAnswer(card=body.card.id, option=options[0] if len(options) == 1 else "")

    def bare_value(self) -> Understanding:
        """The whole message may answer the last question."""
        scene, ask = self.scene, self.scene.memory.ask
        waiting = scene.memory.pending[-1].ask if scene.memory.pending else None
        ask = ask or (waiting if scene.memory.cards else None)
        operation = scene.app.operations.get(ask.operation or "") if ask else None
        span = trim(self.text, 0, len(self.text))
        if not (ask and operation and ask.argument in operation.signature.fields and ask.argument):
            return UNREADABLE
        if not 0 < span[1] - span[0] <= CLAUSE_CHARACTERS or self.text.rstrip().endswith("?"):
            return UNREADABLE
        act = self._declared(operation, span, {ask.argument: span})
        if not isinstance(act, Act):
            return UNREADABLE
        act = replace(act, case=ask.case.id if ask.case else None, arguments=ask.arguments | act.arguments)
        # Any words at all fit free text, so the user sees them on a card before they are stored.
        signature, quoted = operation.signature, re.fullmatch(QUOTED, self.text[slice(*span)])
        guess = is_free_text(signature, ask.argument) and ask.argument not in signature.choices and not quoted
        return Understanding(
            acts=(act,), constraints=(Constraint(kind="ask_before_applying"),) if guess else ()
        )


def _gather(scene: Scene, units: list[Unit]) -> Understanding:
    acts: list[Act] = []
    retractions: list[Retraction] = []
    created: dict[str, int] = {}
    for unit in units:
        if isinstance(unit, Act):
            operation = scene.app.operations[unit.operation]
            follows = None if operation.creates or unit.name else created.get(operation.workflow)
            if operation.creates:
                created[operation.workflow] = len(acts)
            acts.append(replace(unit, after=follows))
        elif isinstance(unit, Retraction):
            retractions.append(Retraction(act=len(acts) - 1) if acts else unit)
    answers = {unit for unit in units if isinstance(unit, CardAnswer)}
    if len(answers) > 1:
        return UNREADABLE
    return Understanding(
        acts=tuple(acts),
        questions=tuple(unit for unit in units if isinstance(unit, Question)),
        constraints=tuple(unit for unit in units if isinstance(unit, Constraint)),
        retractions=tuple(retractions),
        card_answer=next(iter(answers), None),
    )
