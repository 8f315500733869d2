"""Turns the user's words into the value that an argument's type asks for."""

import re
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from turnledger.domain.cases import search_words
from turnledger.domain.scene import Scene
from turnledger.domain.signature import Signature, parts
from turnledger.domain.values import Money
from turnledger.domain.wording import Say, words
from turnledger.language.amounts import read_integer, read_money, read_number
from turnledger.language.dates import read_date, read_datetime, read_time
from turnledger.language.unclear import Unclear, only

_COMPUTED = (Money, datetime, date, time, Decimal, float, int, bool)


def alternatives(say: Say, key: str) -> list[str]:
    return say(f"phrases_{key}").split("|")


def kind_of(signature: Signature, name: str) -> type:
    """The type of the argument, or of its items. Whatever code does not compute is text."""
    found = list(parts(signature.fields[name].annotation))
    return next((kind for kind in _COMPUTED if kind in found), str)


def is_free_text(signature: Signature, name: str) -> bool:
    return kind_of(signature, name) is str and not signature.fixed_options(name)


def read_value(scene: Scene, signature: Signature, name: str, text: str) -> Any:
    """The value as JSON. Raises `Unclear` rather than guess."""
    if not signature.takes_list(name):
        return to_jsonable_python(_read_one(scene, signature, name, text))
    joining = "|".join(map(re.escape, alternatives(scene.say, "joining")))
    items = re.split(rf",?\s+(?:{joining})\s+|,\s+", text, flags=re.IGNORECASE)
    return to_jsonable_python([_read_one(scene, signature, name, item.strip()) for item in items])


def _read_one(scene: Scene, signature: Signature, name: str, text: str) -> object:
    say, locale = scene.say, scene.turn.input.locale
    now, said = scene.turn.now.astimezone(say.zone), search_words(text)
    if known := signature.fixed_options(name):
        fits = [v for v, label in known.items() if said in (search_words(label), search_words(say(label)))]
        return only(fits, if_none="unreadable")
    kind = kind_of(signature, name)
    if kind is bool:
        fits = [key == "yes" for key in ("yes", "no") if said in map(search_words, alternatives(say, key))]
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
    return say(key, argument=say(words(name)), text=text, values=unclear.candidates)
