"""Finds the parts of a clock time in English and Italian words, which dateparser mostly cannot read."""

import re

from turnledger.language.date_parts import DayPart, TimeParts
from turnledger.language.value_words import CARDINALS, with_digits

_DAY_PARTS: dict[DayPart, str] = {
    "am": r"a\.? ?m\b\.?",
    "pm": r"p\.? ?m\b\.?",
    "morning": r"morning|mattin[ao]",
    "afternoon": r"afternoon|pomeriggio",
    "evening": r"evening|sera",
    "night": r"night|notte",
}
_AGREEING = ("am morning", "pm afternoon", "pm evening", "pm night")
_REWRITES = (
    (r" ?\bo'? ?clock\b", ""),
    # The "h" keeps this 12 from being read as the minutes of a number beside it.
    (r"\b(?:12(?::00)? )?(?:noon|mid[- ]?day|mezzogiorno)\b", "12h pm"),
    (r"\b(?:12(?::00)? )?(?:mid[- ]?night|mezzanotte)\b", "12h am"),
    (r"\b(?:3 quarters|3 quarti)\b", "45 min"),
    (r"\b(?:(?:a |1 )?quarter|1 quarto)\b", "15 min"),
    (r"\b(?:half(?: an hour)?|mezz[ao])\b", "30 min"),
    (r"\b(?:minutes?|mins|minut[oi])\b", "min"),
    (r"(?<=\d) (?:oh|o|0) (?=\d\b)", ":0"),
    (r"\b(?:sharp|in punto|at|in the|the|alle|le|ore|a(?= 12)|di|del|della)\b", " "),
    (r"\b(?:al)?l'|[@,]", " "),
)
_CLOCK = r"(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?::(?P<second>\d\d))?| ?h)?"
_FORMS = (
    _CLOCK,
    r"(?P<hour>\d\d?) (?P<minute>\d\d)",
    r"(?P<hour>\d\d?)h? e (?P<minute>\d\d?)(?: min)?",
    r"(?P<minute>\d\d?)(?: min)? (?:past|after) (?P<hour>\d\d?)h?",
    r"(?P<hour>\d\d?)h? meno (?P<before>\d\d?)(?: min)?",
    r"(?P<before>\d\d?) min (?:to|before) (?P<hour>\d\d?)h?",
    # "10 to 11" is left out: it is just as much a span of hours.
    r"(?P<before>20|25) to (?P<hour>\d|1[0-2])h?",
)
# With no am or pm, "2030" could be a year.
_RUN_TOGETHER = r"(?P<hour>\d\d?)(?P<minute>\d\d)"


def clock_parts(text: str) -> TimeParts | None:
    """The parts, if all of the tidied `text` is one clock time."""
    text = with_digits(text, CARDINALS["en"] | CARDINALS["it"])
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    said: list[DayPart] = []
    for name, pattern in _DAY_PARTS.items():
        text, count = re.subn(rf"(?<![a-z])(?:{pattern})(?![a-z])", " ", text)
        said += [name] * count
    if len(said) > 1 and " ".join(said) not in _AGREEING:
        return None
    text = " ".join(text.split())
    for form in (*_FORMS, _RUN_TOGETHER) if said else _FORMS:
        if found := re.fullmatch(form, text):
            numbers = {name: int(digits) for name, digits in found.groupdict().items() if digits}
            return TimeParts(
                hour=numbers["hour"],
                minute=-numbers["before"] if "before" in numbers else numbers.get("minute"),
                second=numbers.get("second"),
                meridiem=said[0] if said else None,
                leading_zero=found["hour"].startswith("0"),
            )
    return None
