"""The `extract` task: one act's arguments, each made by code from words that the user wrote."""

import inspect
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from typing_extensions import is_typeddict

from turnledger.domain.acts import Source, Span
from turnledger.domain.arguments import options
from turnledger.domain.operation import Declared
from turnledger.domain.values import CaseKey, Money
from turnledger.domain.wording import member_words
from turnledger.language import slots
from turnledger.language.briefing import Briefing
from turnledger.language.citations import source_of
from turnledger.language.schemas import record
from turnledger.language.slots import Evidence, Slot
from turnledger.language.stored_text import LABEL_CHARACTERS, cut
from turnledger.language.tasks import Task, WrongAnswer
from turnledger.language.typed_values import STANDS_FOR, question_about
from turnledger.language.unclear import Unclear

# Each act of a long message sees this much on either side of its own words, and not the whole.
CONTEXT_CHARACTERS = 1200
# A longer list of options is matched by code against the quoted label.
OPTIONS_SHOWN = 200
NESTING = 4


@dataclass
class Values:
    arguments: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    unclear: dict[str, str] = field(default_factory=dict)
    quotes: dict[str, str] = field(default_factory=dict)


class Extraction:
    """`case` is None if it is new or not yet settled."""

    def __init__(self, briefing: Briefing, declared: Declared, case: CaseKey | None, near: Span) -> None:
        self._briefing = briefing
        self._declared = declared
        self._case = case
        self._near = near
        self._state = briefing.state(case)
        self._about: dict[str, dict[str, Any]] = {}
        self._slots = {name: self._argument(name) for name in declared.signature.fields}

    def task(self, known: Mapping[str, Any], **notes: object) -> Task[BaseModel]:
        """`known` holds the values that an offer or an earlier act already gives."""
        briefing, declared, (start, end) = self._briefing, self._declared, self._near
        text, token = briefing.message.text, briefing.token(self._case)
        conversation = briefing.conversation()
        material = {
            "operation": declared.key,
            "description": declared.description,
            "arguments": self._about,
            "case": briefing.stored.shown(briefing.cases[token].label, LABEL_CHARACTERS) if token else None,
            "history": conversation.get("history"),
            "last_question": conversation.get("last_question"),
            "already_known": briefing.stored_values(declared, known, self._case),
            **notes,
            "before": text[max(0, start - CONTEXT_CHARACTERS) : start],
            "request": text[start:end],
            "after": text[end : end + CONTEXT_CHARACTERS],
        }
        schema = record("Arguments", {name: slot.schema | None for name, slot in self._slots.items()})
        return Task(
            "extract", {k: v for k, v in material.items() if v}, schema, lambda a: self.values(a, known)
        )

    def values(self, answer: BaseModel, earlier: Mapping[str, Any]) -> Values:
        scene, found = self._briefing.scene, Values()
        currencies = set(_currencies(self._state))
        currency = currencies.pop() if len(currencies) == 1 else None
        now = scene.turn.now.astimezone(scene.say.zone)
        for name, said in answer.model_dump().items():
            evidence = Evidence(self._briefing.message, self._near, now, scene.turn.input.locale, currency)
            unclear = None
            try:
                value = None if said is None else self._slots[name].value(said, evidence, earlier.get(name))
            except Unclear as why:
                unclear = why
            except WrongAnswer as wrong:
                raise WrongAnswer(f"{name}: {wrong}") from None
            if not evidence.cited:
                continue
            found.quotes[name] = ", ".join(cited.text for cited in evidence.cited)
            if unclear:
                found.unclear[name] = question_about(scene.say, name, cut(found.quotes[name]), unclear)
            else:
                found.arguments[name] = to_jsonable_python(value)
                found.sources[name] = source_of(evidence.cited)
        return found

    def _argument(self, name: str) -> Slot:
        signature, briefing = self._declared.signature, self._briefing
        info = signature.fields[name]
        about: dict[str, Any] = {"description": info.description} if info.description else {}
        if name in signature.stored or not info.is_required():
            about["optional"] = True
        self._about[name] = about
        other = next((one.workflow.name for one in signature.further.values() if one.key == name), None)
        known: Mapping[Any, str] = {}
        if other:
            in_view = [case for case in briefing.cases.values() if case.snapshot.case.workflow == other]
            known = {case.snapshot.case.id: case.label for case in in_view}
        elif name in signature.choices:
            known = options(self._declared, name, self._state)
        if not 0 < len(known) <= OPTIONS_SHOWN:
            slot = _slot(info.annotation, NESTING)
            return slots.clearable(slot) if NoneType in get_args(info.annotation) else slot
        tokens = {f"v{n}": value for n, value in enumerate(known, 1)}
        about["options"] = {
            token: briefing.stored.shown(str(known[value]), LABEL_CHARACTERS)
            for token, value in tokens.items()
        }
        slot = _listed_or_named(slots.choice(tokens))
        return slots.many(slot) if signature.takes_list(name) else slot


def _listed_or_named(listed: Slot) -> Slot:
    """What fits no option, or several, goes to the domain as the user wrote it."""
    return Slot(
        listed.schema | slots.TEXT.schema,
        lambda said, *rest: (listed if "choice" in said else slots.TEXT).value(said, *rest),
    )


def _slot(annotation: Any, depth: int) -> Slot:
    annotation = getattr(annotation, "__value__", getattr(annotation, "__supertype__", annotation))
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _slot(inner[0], depth)
    if origin in (Union, UnionType):
        kinds = [kind for kind in inner if kind is not NoneType]
        if all(get_origin(kind) is Literal for kind in kinds):
            return slots.choice({str(value): value for kind in kinds for value in get_args(kind)})
        found = [_slot(kind, depth) for kind in kinds]
        return found[0] if all(slot.schema is found[0].schema for slot in found) else slots.TEXT
    if origin is Literal:
        return slots.choice({str(value): value for value in inner})
    kind = origin or STANDS_FOR.get(annotation, annotation)
    if not inspect.isclass(kind):
        return slots.TEXT
    if issubclass(kind, Enum):
        return slots.choice({member_words(member): member.value for member in kind})
    if kind in slots.SCALARS or not depth or issubclass(kind, str | bytes):
        return slots.SCALARS.get(kind, slots.TEXT)
    if members := _members(kind):
        inside = {name: _slot(hint, depth - 1) for name, (hint, _) in members.items()}
        return slots.nested(
            kind.__name__, inside, required={n for n, (_, needed) in members.items() if needed}
        )
    if issubclass(kind, Mapping):
        key, item = inner or (str, str)
        return slots.pairs(_slot(key, 0), _slot(item, depth - 1))
    if issubclass(kind, Sequence | Set):
        return slots.many(_slot(inner[0] if inner else str, depth - 1))
    return slots.TEXT


def _members(kind: Any) -> dict[str, tuple[Any, bool]]:
    """A structured type's fields, each with its type and whether it is required."""
    if issubclass(kind, BaseModel):
        return {name: (info.annotation, info.is_required()) for name, info in kind.model_fields.items()}
    if is_typeddict(kind):
        return {name: (hint, name in kind.__required_keys__) for name, hint in get_type_hints(kind).items()}
    if is_dataclass(kind):
        hints = get_type_hints(kind)
        return {f.name: (hints[f.name], f.default is f.default_factory is MISSING) for f in fields(kind)}
    return {}


def _currencies(value: object) -> Iterator[str]:
    if isinstance(value, Money):
        yield value.currency
    elif isinstance(value, BaseModel | Mapping | list | tuple):
        items = value if isinstance(value, list | tuple) else dict(value).values()
        for item in items:
            yield from _currencies(item)
