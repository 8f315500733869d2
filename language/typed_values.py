"""Turns the user's words into the value that an argument's type asks for."""

from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, get_args, get_origin

from pydantic import AwareDatetime, FutureDate, FutureDatetime, PastDate, PastDatetime
from pydantic_core import to_jsonable_python

from turnledger.domain.cases import same_words
from turnledger.domain.scene import Scene
from turnledger.domain.signature import Signature, parts
from turnledger.domain.values import Money
from turnledger.domain.wording import Say, words
from turnledger.language.amounts import read_integer, read_money, read_number
from turnledger.language.dates import read_date, read_datetime, read_time
from turnledger.language.phrase_patterns import pieces, unquoted
from turnledger.language.unclear import Unclear, only

_COMPUTED = (Money, datetime, date, time, Decimal, float, int, bool)
STANDS_FOR: dict[Any, type] = {
    **dict.fromkeys((AwareDatetime, FutureDatetime, PastDatetime), datetime),
    **dict.fromkeys((FutureDate, PastDate), date),
}


def alternatives(scene: Scene, key: str) -> tuple[str, ...]:
    """In the turn's language and in English, in which an application's phrases may have been left."""
    return _either(scene.say(f"phrases_{key}"), scene.app.say()(f"phrases_{key}"))


@lru_cache(maxsize=256)
def _either(*lists: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, "|".join(lists).split("|"))))


def kind_of(signature: Signature, name: str) -> type:
    """The type of the argument, or of its items. Whatever code does not compute is text."""
    found = [] if name in signature.choices else list(parts(signature.fields[name].annotation))
    found += [kind for special, kind in STANDS_FOR.items() if special in found]
    return next((kind for kind in _COMPUTED if kind in found), str)


def is_free_text(signature: Signature, name: str) -> bool:
    return kind_of(signature, name) is str and not signature.fixed_options(name)


def read_value(scene: Scene, signature: Signature, name: str, text: str) -> Any:
    """The value as JSON. Raises `Unclear` rather than guess."""
    if not signature.takes_list(name):
        return to_jsonable_python(_read_one(scene, signature, name, text))
    items = [unquoted(item) or item for item in list_items(scene, text)]
    return to_jsonable_python([_read_one(scene, signature, name, item) for item in items])


def list_items(scene: Scene, text: str) -> list[str]:
    return [text[start:end] for start, end in pieces(text, alternatives(scene, "joining"))]


def _read_one(scene: Scene, signature: Signature, name: str, text: str) -> object:
    say, locale = scene.say, scene.turn.input.locale
    now = scene.turn.now.astimezone(say.zone)
    if known := signature.fixed_options(name):
        fits = [
            v
            for v, label in known.items()
            if any(same_words(text, n) for n in (label, say.own(label), str(v)))
        ]
        return only(fits, if_none="unreadable")
    for part in parts(signature.fields[name].annotation):
        # A word beside an open type, as in `Money | Literal["all"]`.
        for word in get_args(part) if get_origin(part) is Literal else ():
            if same_words(text, str(word)) or same_words(text, say.own(words(str(word)))):
                return word
    kind = kind_of(signature, name)
    if kind is bool:
        fits = [
            key == "yes"
            for key in ("yes", "no")
            for said in alternatives(scene, key)
            if same_words(text, said)
        ]
        return only(fits, if_none="unreadable")
    if kind is Money:
        return read_money(text, locale=locale)
    if kind is datetime:
        return read_datetime(text, now=now, locale=locale)
    if kind is date:
        return read_date(text, now=now, locale=locale)
    if kind is time:
        return read_time(text, locale=locale)
    if kind in (Decimal, float):
        return read_number(text, locale=locale)
    return read_integer(text, locale=locale) if kind is int else text


def question_about(say: Say, name: str, text: str, unclear: Unclear) -> str:
    key = "unclear_between" if len(unclear.candidates) > 1 else "unclear_value"
    return say(key, argument=say.own(words(name)), text=text, values=unclear.candidates)
