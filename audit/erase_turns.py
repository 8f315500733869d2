"""Decides what goes from one conversation's turns and cards. Pure, and on plain JSON.

The turns are read twice, one at a time. Only ids and digests are kept from one to the next.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from pydantic_core import from_json, to_json

from turnledger.domain.values import CaseKey, digest
from turnledger.journal.erasure import CardRow, TurnRow

Json = dict[str, Any]
Copied = Callable[[Any], bool]


@dataclass
class Target:
    """What is being erased. `cards` and `copies` grow as they are found."""

    erased_text: Callable[[str | None], str]
    """The word for erased content, by locale."""
    cases: set[CaseKey] = field(default_factory=set)
    commands: set[str] = field(default_factory=set)
    events: set[str] = field(default_factory=set)
    cards: set[str] = field(default_factory=set)
    copies: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By conversation, digests of the pending acts, offers and questions that an erased turn made."""
    fresh: bool = False
    """Whether the cases still had data, which prose that names no case may have repeated."""

    @cached_property
    def workflows(self) -> set[str]:
        return {case.workflow for case in self.cases}

    def named_in(self, value: Any) -> bool:
        return any(case in self.cases for case in _cases_in(value))

    def copied_in(self, conversation: str, item: Any) -> bool:
        return self.named_in(item) or digest(to_json(item)) in self.copies[conversation]


def _cases_in(value: Any) -> Iterator[tuple[str, str]]:
    """A case is stored as [workflow, id], or as the id of an act or a question."""
    if isinstance(value, list):
        if len(value) == 2 and all(isinstance(part, str) for part in value):
            yield value[0], value[1]
        for item in value:
            yield from _cases_in(item)
    elif isinstance(value, dict):
        subject = value.get("operation") or value.get("query") or value.get("workflow")
        if isinstance(subject, str) and isinstance(value.get("case"), str):
            yield subject.partition(".")[0], value["case"]
        for item in value.values():
            yield from _cases_in(item)


class _Turn:
    def __init__(self, row: TurnRow) -> None:
        self.row = row
        self.input, self.plan, self.reply, self.memory = (
            from_json(text or "{}") for text in (row.input, row.plan, row.reply, row.memory)
        )
        self.seen: Json = self.plan.get("seen", {})
        self.blocks: list[Json] = self.reply.get("blocks", [])
        self.clicked = (self.input.get("click") or self.plan.get("click") or {}).get("card")

    def is_about(self, target: Target) -> bool:
        """A stranger who was refused a case keeps their own words."""
        denied = {tuple(case) for case in self.seen.get("denied", ())}
        answers = [block.get("case") for block in self.blocks if block["type"] == "answer"]
        named = {*_cases_in([self.input, self.plan.get("results"), self.plan.get("understanding"), answers])}
        return bool((named - denied) & target.cases or target.commands.intersection(self.row.commands))

    def has_read(self, target: Target) -> bool:
        denied = {tuple(case) for case in self.seen.get("denied", ())}
        return bool(({*_cases_in(self.seen.get("cases"))} - denied) & target.cases)

    def leads_to(self, target: Target) -> bool:
        """It left an act waiting that had no case yet, and that the next turn may have finished."""
        return any(
            "case" not in pending["ask"]
            and pending["acts"][0]["operation"].partition(".")[0] in target.workflows
            for pending in self.memory.get("pending", ())
        )


def _carried(memory: Json) -> list[Any]:
    return [*memory.get("pending", ()), *memory.get("offers", ()), *filter(None, [memory.get("ask")])]


def turns_about(target: Target, rows: Iterable[TurnRow], cards: Iterable[CardRow]) -> set[str]:
    """The turns whose own words concern the cases. Adds their cards to the target."""
    found: list[str] = []
    takes_along: defaultdict[str, list[str]] = defaultdict(list)
    card_ids, unbound = set(), set()
    for card in cards:
        card_ids.add(card.id)
        if card.id in target.cards or target.named_in(from_json(card.body)):
            found.append(card.id)
        if not card.bound:
            unbound.add(card.id)
            takes_along[card.id].append(card.raised_in)
            takes_along[card.raised_in].append(card.id)
    leading = None
    for turn in map(_Turn, rows):
        if turn.is_about(target) or turn.clicked in target.cards:
            found.append(turn.row.id)
        if turn.clicked in card_ids:
            takes_along[turn.clicked].append(turn.row.id)
        if turn.clicked in unbound:
            takes_along[turn.row.id].append(turn.clicked)
        if leading:
            takes_along[turn.row.id].append(leading)
        leading = turn.row.id if turn.leads_to(target) else None
    reached = set()
    while found:
        reached.add(one := found.pop())
        found += takes_along.pop(one, ())
    target.cards |= reached & card_ids
    return reached - card_ids


def without_target(
    target: Target, conversation: str, rows: Iterable[TurnRow], about: set[str] | None, *, owners: bool
) -> Iterator[tuple[TurnRow, TurnRow]]:
    """Each turn that changes, as it is and as it should be left.

    With `about` None, the whole conversation goes. `owners` says that it is a case owner's.
    """
    copied = partial(target.copied_in, conversation)
    exposed, before = False, _Turn(TurnRow("", 0, "", [], None, None, None, None, None))
    for turn in map(_Turn, rows):
        is_about, has_read = about is None or turn.row.id in about, turn.has_read(target)
        exposed = exposed or (target.fresh and (is_about or has_read))
        if about and is_about and turn.row.input:
            asks = [block for block in turn.blocks if block["type"] == "ask" and "operation" in block]
            made = [*_carried(turn.memory), *asks]
            new = [item for item in made if item not in _carried(before.memory)]
            target.copies[conversation] |= {digest(to_json(item)) for item in new}
        # A plan holds digests of what it read, and cannot be replayed without what it started from.
        plan_goes = (
            is_about
            or target.named_in(turn.plan | {"focus": None})
            or any(map(copied, _carried(before.memory)))
            or any(card["card"] in target.cards for card in turn.seen.get("cards", ()))
        )
        prose = {"transition"} if exposed else set()
        if is_about or has_read:
            prose |= {"transition", "answer", "notice", "ask"}
        reply = _reply(target, copied, turn, prose, caseless=exposed or (owners and target.fresh))
        remembered = (turn if turn.row.finished else before).memory
        row = turn.row._replace(
            input=None if is_about else turn.row.input, plan=None if plan_goes else turn.row.plan, reply=reply
        )
        if row != turn.row and row.ending:
            row = row._replace(ending=_keeping(row.ending, {"calls": None}))
        if row.finished or row != turn.row:
            row = row._replace(memory=None if about is None else _memory(copied, remembered, row.memory))
        if row != turn.row:
            yield turn.row, row
        before = turn


def _keeping(text: str, changes: Json) -> str:
    """The same text, unless a value changes. None takes a key out."""
    value = from_json(text)
    changed = {key: item for key, item in (value | changes).items() if item or key not in changes}
    return text if changed == value else to_json(changed).decode()


def _memory(copied: Copied, memory: Json, text: str | None) -> str | None:
    if not memory:
        return text
    changes: Json = {
        key: [item for item in memory.get(key, ()) if not copied(item)] for key in ("pending", "offers")
    }
    changes["ask"] = None if copied(memory.get("ask")) else memory.get("ask")
    return _keeping(text or to_json(memory).decode(), changes)


def _reply(target: Target, copied: Copied, turn: _Turn, prose: set[str], *, caseless: bool) -> str | None:
    erased = target.erased_text(turn.input.get("locale"))
    cites = [block for block in turn.blocks if target.events.intersection(block.get("event_ids", ()))]
    prose = prose | {"transition"} if cites else prose

    def goes(block: Json) -> bool:
        match block["type"]:
            case "receipt":
                return False
            case "artifact":
                return block in cites
            case "card":
                return block["id"] in target.cards
            case "notice" if block["code"] == "redacted":
                return False
            case "answer" if caseless and "case" not in block:
                return block["basis"] != "general_domain_knowledge" or "answer" in prose
            case "ask" if any(map(copied, [block, *block.get("offers", ())])):
                return True
        return block["type"] in prose

    kept = [
        block | {"text": erased, "redacted": True} if block in cites and not block.get("redacted") else block
        for block in turn.blocks
        if not goes(block)
    ]
    if kept == turn.blocks:
        return turn.row.reply
    if not any(block.get("redacted") or block.get("code") == "redacted" for block in kept):
        kept.append({"type": "notice", "code": "redacted", "text": erased})
    kept.sort(key=lambda block: block["type"] in ("card", "ask"))
    return to_json(turn.reply | {"blocks": kept}).decode()
