"""Brings the words of a value to one spelling, with small numbers as digits."""

import re
import unicodedata

from turnledger.language.unclear import Unclear

MAX_CHARACTERS = 100


def _counted(words: str, start: int, step: int = 1) -> dict[str, int]:
    return {word: start + step * place for place, word in enumerate(words.split())}


def _english() -> dict[str, int]:
    units = _counted("one two three four five six seven eight nine", 1)
    teens = _counted("ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen", 10)
    tens = _counted("twenty thirty forty fifty sixty seventy eighty ninety", 20, 10)
    joined = {f"{ten} {unit}": tens[ten] + units[unit] for ten in tens for unit in units}
    return {"zero": 0, "a hundred": 100, "one hundred": 100} | units | teens | tens | joined


def _english_ordinals() -> dict[str, int]:
    units = _counted("first second third fourth fifth sixth seventh eighth ninth", 1)
    teens = _counted("tenth eleventh twelfth thirteenth fourteenth fifteenth sixteenth seventeenth", 10)
    rest = {"eighteenth": 18, "nineteenth": 19, "twentieth": 20, "thirtieth": 30, "thirty first": 31}
    return units | teens | rest | {f"twenty {unit}": 20 + units[unit] for unit in units}


def _italian() -> dict[str, int]:
    units = _counted("uno due tre quattro cinque sei sette otto nove", 1)
    teens = _counted("dieci undici dodici tredici quattordici quindici sedici diciassette diciotto", 10)
    tens = _counted("venti trenta quaranta cinquanta sessanta settanta ottanta novanta", 20, 10)
    joined = {
        (ten[:-1] if unit[0] in "uo" else ten) + unit: tens[ten] + units[unit]
        for ten in tens
        for unit in units
    }
    accented = {f"{ten}tré": tens[ten] + 3 for ten in tens}
    rest = {"zero": 0, "un": 1, "una": 1, "diciannove": 19, "cento": 100}
    return units | teens | tens | joined | accented | rest


CARDINALS = {"en": _english(), "it": _italian()}
ORDINALS = {"en": _english_ordinals(), "it": {"primo": 1}}


def tidy(text: str) -> str:
    """Lower case with plain spaces, digits, dashes and apostrophes, and no closing punctuation."""
    if len(text) > MAX_CHARACTERS:
        raise Unclear("unreadable")
    # Normalising would turn a raised or fractional digit into part of the number beside it.
    if any(unicodedata.category(letter) == "No" for letter in text):
        raise Unclear("unreadable")
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).lower()
    text = "".join(str(unicodedata.decimal(c, c)) for c in text if unicodedata.category(c) != "Cf")
    text = re.sub("[\u2010-\u2015\u2212]", "-", re.sub("[\u2018\u2019\u02bc]", "'", text))
    return " ".join(text.split()).rstrip(".,!? ")


def with_digits(text: str, numbers: dict[str, int]) -> str:
    def digits(found: re.Match[str]) -> str:
        return str(numbers[found[0].replace("-", " ")])

    names = sorted(numbers, key=len, reverse=True)
    pattern = "|".join(name.replace(" ", "[ -]") for name in names)
    return re.sub(rf"\b(?:{pattern})\b", digits, text) if numbers else text
