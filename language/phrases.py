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
from turnledger.domain.cases import same_words
from turnledger.domain.corrections import wants_a_name
from turnledger.domain.operation import Declared, Operation
from turnledger.domain.resolve import resolve
from turnledger.domain.scene import Scene
from turnledger.domain.wording import words as spaced
from turnledger.language.phrase_patterns import (
    CLAUSE_CHARACTERS,
    follows_a_word,
    masked,
    phrase,
    pieces,
    trim,
    unquoted,
    without_courtesy,
)
from turnledger.language.typed_values import (
    alternatives,
    is_free_text,
    list_items,
    question_about,
    read_value,
)
from turnledger.language.unclear import Unclear

Unit = Act | Question | Constraint | Retraction | CardAnswer

UNREADABLE = Understanding(unreadable=True)
SHOW_FIRST = Constraint(kind="ask_before_applying")
"""Where the words may mean something else, the user sees the reading on a card before it runs."""
PIECES_A_CLAUSE = 8

_QUESTION_MARK = re.compile(r"[\s.!]*\?")


class PhraseReader:
    async def understand(self, scene: Scene, /) -> Understanding:
        reading = _Reading(scene)
        units = reading.clauses()
        if units is None:
            return await reading.bare_answer()
        read = _gather(scene, units)
        # A name fits any words, so a question about no known case may be a clause that was not understood.
        for question in read.questions if read.acts or scene.turn.input.click else ():
            if question.name and not await _names_a_case(scene, question):
                return UNREADABLE
        return read


async def _names_a_case(scene: Scene, question: Question) -> bool:
    found = [await resolve(scene, workflow, question) for workflow in scene.app.workflows]
    return any(one.target in ("exact", "ambiguous") for one in found)


class _Reading:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.text = scene.turn.input.text
        self.masked = masked(self.text)
        self.joining = alternatives(scene, "joining")
        self.courtesy = alternatives(scene, "please") + alternatives(scene, "courtesy")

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
        plain = without_courtesy(self.masked, span, self.courtesy, self.courtesy)
        if plain[0] == plain[1]:
            return []
        # The word may be the phrase's own, as in "say thanks".
        readings = list(self._readings(plain)) or (list(self._readings(span)) if plain != span else [])
        best = max((weight for weight, _ in readings), default=0)
        units = [unit for weight, unit in readings if weight == best]
        if not units or any(unit != units[0] for unit in units):
            return None
        doubt = isinstance(units[0], Act) and self._in_doubt(units[0], span)
        return [units[0], SHOW_FIRST] if doubt else [units[0]]

    def _in_doubt(self, act: Act, span: Span) -> bool:
        """Whether the words could also be a question, or hold a longer value or a clause that is unknown."""
        if _QUESTION_MARK.match(self.text, span[1]):
            return True
        signature = self.scene.app.operations[act.operation].signature
        end = without_courtesy(self.masked, span, self.courtesy, alternatives(self.scene, "please"))[1]
        for name, source in act.sources.items():
            if source.words and is_free_text(signature, name) and name not in signature.choices:
                text = self.text[slice(*source.words)]
                items = list_items(self.scene, text) if signature.takes_list(name) else [text]
                cut_short = act.words and source.words[1] == act.words[1] < end and not unquoted(items[-1])
                if (
                    cut_short
                    or self._hedged(source.words)
                    or any(len(item.split()) > 1 and not unquoted(item) for item in items[1:])
                ):
                    return True
        return False

    def _hedged(self, value: Span) -> bool:
        """Whether unquoted free text goes on into a condition, a correction or a constraint."""
        keys = ("hedges", "retract", "do_not_submit", "ask_before_applying")
        return follows_a_word(self.masked, value, sum((alternatives(self.scene, key) for key in keys), ()))

    def _readings(self, span: Span) -> Iterator[tuple[int, Unit]]:
        app = self.scene.app
        for declared in (*app.operations.values(), *app.queries.values()):
            for said in dict.fromkeys((*declared.says, *map(self.scene.say.own, declared.says))):
                for blanks in phrase(said).matches(self.masked, span):
                    if unit := self._declared(declared, span, blanks):
                        yield phrase(said).weight, unit
        # The application's own phrases outweigh those that every application has.
        yield from ((0, unit) for unit in self._standard(span))

    def _declared(self, declared: Declared, span: Span, blanks: dict[str, Span]) -> Unit | None:
        signature, name, pointed = declared.signature, None, False
        arguments: dict[str, Any] = {}
        unclear: dict[str, str] = {}
        sources = {}
        for argument, words in blanks.items():
            is_argument = argument in signature.fields
            if is_argument and signature.takes_list(argument):
                text: str | None = self.text[slice(*words)]
            else:
                # A choice that is the whole message has no other clause to swallow.
                whole_choice = words == span and argument in signature.choices
                free = not is_argument or (is_free_text(signature, argument) and not whole_choice)
                text = self._value_text(words, free=free)
            if text is None:
                return None
            if not is_argument:
                said = self.text[slice(*words)]
                if said.casefold() in alternatives(self.scene, "several"):
                    return None
                name = text if said != text else self._name(declared.workflow, text)
                pointed = name is None
                continue
            try:
                arguments[argument] = read_value(self.scene, signature, argument, text)
                sources[argument] = Source(kind="words", turn=self.scene.turn.id, words=words)
            except Unclear as why:
                if why.reason == "unreadable":
                    return None
                unclear[argument] = question_about(self.scene.say, argument, text, why)
        if isinstance(declared, Operation):
            act = Act(declared.key, None, arguments, name=name, words=span, sources=sources, unclear=unclear)
            # The only case that fits need not be the one that "it" stood for.
            return replace(act, show_first=pointed)
        asked = self.text[slice(*span)]
        return (
            None
            if unclear
            else Question(topic="query", query=declared.key, text=asked, name=name, arguments=arguments)
        )

    def _name(self, workflow: str, text: str) -> str | None:
        """None for "it" or "my order", which would otherwise be looked for among the words of labels."""
        scene, (first, _, rest) = self.scene, " ".join(text.split()).partition(" ")
        if text.casefold() in alternatives(scene, "it"):
            return None
        if first.casefold() in alternatives(scene, "the"):
            for kind in (spaced(workflow), scene.say.own(spaced(workflow))):
                if f"{rest} ".casefold().startswith(f"{kind} ".casefold()):
                    return rest if rest[len(kind) :] else None
        return text

    def _value_text(self, words: Span, *, free: bool) -> str | None:
        """Unquoted free text stops at a break, or it could swallow a clause that was not understood."""
        text = self.text[slice(*words)]
        if (inside := unquoted(text)) is not None:
            return inside
        return None if free and len(pieces(text, self.joining)) != 1 else text

    def _standard(self, span: Span) -> Iterator[Unit]:
        scene, text = self.scene, self.text[slice(*span)]

        def found(key: str) -> list[dict[str, Span]]:
            return [b for said in alternatives(scene, key) for b in phrase(said).matches(self.masked, span)]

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
            if offer.operation and same_words(text, offer.label):
                yield replace(offer.act(), words=span)
        shown = [card.body for card in scene.open_cards if card.body and card.id in scene.memory.cards]
        for body in shown[:1]:
            if body.card.kind in ("single_select", "multi_select") and not body.projected:
                # It only lists the values of a waiting act, and those can be typed.
                return
            meant = [key for key in ("yes", "no") if found(key)]
            options = [o.id for o in body.card.options if same_words(text, o.label) or o.id in meant]
            if options or meant:
                # Unless one button is so named, this is no option, and the card asks for a click.
                yield CardAnswer(card=body.card.id, option=options[0] if len(options) == 1 else "")

    async def bare_answer(self) -> Understanding:
        """The whole message may answer the last question."""
        scene, ask = self.scene, self.scene.memory.ask
        waiting = scene.memory.pending[-1].ask if scene.memory.pending else None
        ask = ask or (waiting if scene.memory.cards else None)
        operation = scene.app.operations.get(ask.operation or "") if ask else None
        span = trim(self.text, 0, len(self.text))
        if not (
            ask and operation and 0 < span[1] - span[0] <= CLAUSE_CHARACTERS
        ) or self.text.rstrip().endswith("?"):
            return UNREADABLE
        if wants_a_name(ask):
            return await self._bare_name(operation, span)
        signature = operation.signature
        if not ask.argument or ask.argument not in signature.fields:
            return UNREADABLE
        free = is_free_text(signature, ask.argument) and ask.argument not in signature.choices
        if not free:
            start, end = without_courtesy(self.masked, span, self.courtesy, self.courtesy)
            span = trim(self.text, start, end)
        act = self._declared(operation, span, {ask.argument: span})
        if not isinstance(act, Act):
            return UNREADABLE
        act = replace(act, case=ask.case.id if ask.case else None, arguments=ask.arguments | act.arguments)
        # Any words at all fit free text, so the user sees them on a card before they are stored.
        guess = free and unquoted(self.text[slice(*span)]) is None
        return Understanding(acts=(act,), constraints=(SHOW_FIRST,) if guess else ())

    async def _bare_name(self, operation: Operation, span: Span) -> Understanding:
        span = trim(self.text, *without_courtesy(self.masked, span, self.courtesy, self.courtesy))
        act = self._declared(operation, span, {"case": span})
        if not isinstance(act, Act) or not act.name:
            return UNREADABLE
        found = await resolve(self.scene, operation.workflow, act)
        return Understanding(acts=(act,)) if found.target in ("exact", "ambiguous") else UNREADABLE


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
            acts.append(unit if follows is None else replace(unit, after=follows))
        elif isinstance(unit, Retraction):
            # It does not say how much it takes back, so nothing before it runs.
            retractions += [Retraction(act=number) for number in range(len(acts))] or [unit]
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
