"""A turn as it is received, and the limits that it must keep."""

import re
from collections.abc import Sequence
from datetime import datetime
from math import isfinite
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import PositiveFloat, PositiveInt, ValidationError, field_validator
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python

from turnledger.domain.acts import Act, Constraint, Question, Retraction
from turnledger.domain.calls import Effort
from turnledger.domain.errors import InvalidInput, LimitExceeded, explain
from turnledger.domain.events import Attachment
from turnledger.domain.policy import Origin
from turnledger.domain.values import Caller, CaseKey, Value, derive_id
from turnledger.domain.wording import parse_locale

Phase = Literal[
    "received", "interpreted", "reduced", "executing", "committed", "composed", "delivered", "failed"
]

_INTEGER_BITS = 14_000  # JSON reads back no more than 4,300 digits.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class Limits(Value):
    message_characters: PositiveInt = 32_000
    attachments: PositiveInt = 16
    request_bytes: PositiveInt = 1_000_000
    id_characters: PositiveInt = 200
    commands: PositiveInt = 32
    questions: PositiveInt = 16
    waiting_turns: PositiveInt = 32
    snapshot_bytes: PositiveInt = 1_000_000
    candidates: PositiveInt = 8
    cases_in_view: PositiveInt = 12
    page: PositiveInt = 200
    card_seconds: PositiveFloat = 24 * 3600
    commit_seconds: PositiveFloat = 30
    load_seconds: PositiveFloat = 10
    code_seconds: PositiveFloat = 3
    language_seconds: PositiveFloat = 300
    nesting: PositiveInt = 32
    attempts: PositiveInt = 3

    def check_id(self, what: str, value: object) -> None:
        if not isinstance(value, str) or not value:
            raise InvalidInput(f"The {what} must be a string that is not empty.")
        self.check_count(f"characters in the {what}", len(value), self.id_characters)
        if _UNSTORABLE.search(value):
            raise InvalidInput(f"The {what} holds a NUL or a lone surrogate, which cannot be stored.")

    @staticmethod
    def check_count(what: str, count: int, limit: int) -> None:
        if count > limit:
            raise LimitExceeded(f"There are {count:,} {what}; the limit is {limit:,}.")


class Click(Value):
    """Only ids: what the option does is stored with the card."""

    card: str
    option: str
    revision: int | None = None
    text: str | None = None
    selected: tuple[str, ...] = ()


class TurnInput(Value):
    text: str = ""
    acts: tuple[Act, ...] = ()
    questions: tuple[Question, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    retractions: tuple[Retraction, ...] = ()
    click: Click | None = None
    attachments: tuple[Attachment, ...] = ()
    locale: str | None = None
    timezone: str | None = None
    origin: CaseKey | None = None
    """The case on the user's screen. An act that names no case is on this one."""
    effort: Effort = "medium"
    buttons: bool = True
    """False on a channel such as SMS: cards come as text, and a message can be one of their codes."""

    @field_validator("locale")
    @classmethod
    def _known_locale(cls, name: str | None) -> str | None:
        if name is not None:
            parse_locale(name)
        return name

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name if name is None else ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError("not a known time zone; write it like Europe/Rome") from None


def storable(value: Any) -> Any:
    """Free text with what PostgreSQL cannot hold replaced by U+FFFD."""
    match value:
        case str() if value.isascii():
            return value.replace("\0", "\ufffd")
        case str():
            return _UNSTORABLE.sub("\ufffd", value)
        case dict():
            return {storable(key): storable(item) for key, item in value.items()}
        case list() | tuple():
            return [storable(item) for item in value]
        case _:
            return value


def admit_input(fields: dict[str, Any], limits: Limits) -> str:
    """The door: checks a turn against the limits, and returns it as the JSON that will be stored."""
    try:
        if isinstance(text := fields.get("text"), str):
            limits.check_count("characters in the message", len(text), limits.message_characters)
            fields = fields | {"text": storable(text)}
        if isinstance(click := fields.get("click"), dict) and isinstance(click.get("text"), str):
            fields = fields | {"click": click | {"text": storable(click["text"])}}
        given = TurnInput.model_validate(fields)
        _check_parts(given, limits)
        try:
            stored = given.stored()
        except PydanticSerializationError:
            stored = None
        if stored is None or "\\u0000" in stored:
            data = to_jsonable_python(storable(given.model_dump(exclude_defaults=True)))
            stored = to_json(storable(data)).decode()
    except ValidationError as error:
        raise InvalidInput(f"The turn is not valid: {explain(error)}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"The turn cannot be written as JSON: {error}.") from None
    limits.check_count("bytes in the request", len(stored.encode()), limits.request_bytes)
    return stored


def _check_parts(given: TurnInput, limits: Limits) -> None:
    if given.acts or given.questions or given.constraints or given.retractions or given.attachments:
        _check_lists(given, limits)
    elif not (given.text.strip() or given.click):
        raise InvalidInput("The turn is empty. Send text, acts, questions or a click.")
    if given.origin:
        limits.check_id("case id", given.origin.id)
    if given.click:
        limits.check_id("card id", given.click.card)
        limits.check_id("option id", given.click.option)


def _check_lists(given: TurnInput, limits: Limits) -> None:
    limits.check_count("acts", len(given.acts), limits.commands)
    limits.check_count("retractions", len(given.retractions), limits.commands)
    limits.check_count("constraints", len(given.constraints), limits.commands)
    limits.check_count("questions", len(given.questions), limits.questions)
    limits.check_count("attachments", len(given.attachments), limits.attachments)
    for act in given.acts:
        limits.check_id("operation", act.operation)
        if act.token or act.words or act.sources or act.unclear:
            raise InvalidInput("An act's token, words, sources and unclear are set by the server.")
    if fault := broken_link(given.acts, given.retractions, given.constraints):
        raise InvalidInput(fault)
    targets: tuple[Act | Question, ...] = (*given.acts, *given.questions)
    for target in targets:
        check_values(target.arguments, limits.nesting)
        if target.case is not None:
            limits.check_id("case id", target.case)
        if target.name is not None:
            limits.check_count("characters in a case's name", len(target.name), limits.id_characters)


def broken_link(
    acts: Sequence[Act], retractions: Sequence[Retraction], constraints: Sequence[Constraint]
) -> str | None:
    for number, act in enumerate(acts):
        for link in (act.after, act.corrects):
            if link is not None and not 0 <= link < number:
                return f"Act {number} must refer to an earlier act of the same turn."
    if retractions or constraints:
        marked = [r.act for r in retractions if r.act is not None] + [n for c in constraints for n in c.acts]
        if any(not 0 <= number < len(acts) for number in marked):
            return "A retraction or a constraint refers to an act that this turn does not have."
    return None


def check_values(value: Any, levels: int) -> None:
    """JSON would turn NaN into null, and a value nested too deeply could be stored but not read back."""
    if levels < 0:
        raise LimitExceeded("A value is nested more deeply than the limit allows.")
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list | tuple):
            check_values(item, levels - 1)
        elif isinstance(item, int) and item.bit_length() > _INTEGER_BITS:
            raise LimitExceeded("A number has more digits than can be stored.")
        elif isinstance(item, float) and not isfinite(item):
            raise InvalidInput("A value is NaN or an infinity, which is not a number to act on.")


class Authority(Value):
    """What the server itself knows about who is behind a turn, beyond its being the user."""

    outside: Origin | None = None
    operator: str | None = None
    proved: bool = False


USER = Authority()


class Turn(NamedTuple):
    id: str
    conversation: str
    caller: Caller
    input: TurnInput
    now: datetime
    authority: Authority = USER


def turn_id(conversation: str, key: str, authority: Authority = USER) -> str:
    """A user's keys can never collide with those of an operator or an outside system."""
    return derive_id("turn", conversation, "outside" if authority.outside else "", authority.operator, key)
