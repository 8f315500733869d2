"""Reads dates and times from a user's words, and asks where a parser would guess.

dateparser supplies each language's vocabulary. Its parser is not used, because it fills in whatever
the words leave open. Its English rendering must match one form whole, and `date_parts` does the rest.
"""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from turnledger.language.clock_words import clock_parts
from turnledger.language.conventions import languages
from turnledger.language.date_parts import (
    WEEKDAYS,
    DateParts,
    TimeParts,
    date_from,
    datetime_from,
    in_zone,
    shifted,
    time_from,
)
from turnledger.language.unclear import Unclear
from turnledger.language.value_words import CARDINALS, ORDINALS, tidy, with_digits

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_ISO_MOMENT = r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:z|[+-]\d\d(?::?\d\d)?)?"
_NUMERIC = r"\d+ ?[-/.] ?\d+(?: ?[-/.] ?\d+)?"

_GIORNO = r"(\w+d[iì]|sabato|domenica)"

# Everyday wording that dateparser's vocabulary lacks.
_REWRITES = {
    "en": (
        (r"\ban?(?= (?:day|week|month|year|hour|minute)\b)", "1"),
        (r"^(.+) (?:later|from now)$", r"in \1"),
        (r"\bday after tomorrow\b", "in 2 days"),
        (r"\bday before yesterday\b", "2 days ago"),
        (r"\b(\d+) day of\b", r"\1 of"),
        # dateparser would read any other article as the 1st.
        (r"\ban?\b", "some"),
        (r"\bthis coming\b", "this"),
        (r"^(?:on )?(?:the )?", ""),
    ),
    "it": (
        (r"\b(?:il|lo|la|di|del|della)\b|\b(?:del)?l'", " "),
        (r"(?<=d)i'", "i"),
        (r"\bdopo ?domani\b", "tra 2 giorni"),
        (r"\b(?:ieri +altro|altroieri|avantieri)\b", "2 giorni fa"),
        (r"\b1'", "1 "),
        (r"^fra\b", "tra"),
        (r"\b(prossim[oa]|scors[oa]) (settimana|mese|anno)\b", r"\2 \1"),
        (rf"^ *(?:prossim[oa] {_GIORNO}|{_GIORNO} prossim[oa])$", r"next \1\2"),
        (rf"^ *(?:scors[oa] {_GIORNO}|{_GIORNO} scors[oa])$", r"last \1\2"),
        (rf"^quest[oa] {_GIORNO}$", r"this \1"),
        # Before the day, "mar" is martedì rather than marzo.
        (r"^mar\b", "martedì"),
    ),
    "es": ((r"^mar\b", "martes"),),
    "fr": ((r"^mar\b", "mardi"),),
}
_PARTS_OF_TODAY = (
    (r"\btonight\b", "today night"),
    (r"\bthis (morning|afternoon|evening)\b", r"today \1"),
    (r"\b(?:sta|quest[oa] )(sera|notte|mattina|pomeriggio)\b", r"oggi \1"),
    (r"\bdomattina\b", "domani mattina"),
)
# dateparser drops these, and with them the sense: "after 3 May" is not 3 May.
_DROPPED = (
    r"\b(?:about|circa|cerca|after|before|from|till|at|alle|ore|and|e)\b|@"
    r"|(?<!\w)-\d+ [a-z]|\d ?[-/.,] ?\d\d? [a-z]"
)
_BETWEEN_COUNTS = r"(?<=[a-z]) (?:and|e)(?= \d+ (?:month|week|day|min|mes[ei]|settiman|giorn))"

_WEEKDAY = f"(?P<weekday>{'|'.join(WEEKDAYS)})"
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})"
_DAY = r"(?P<day>\d\d?)"
_YEAR = r"(?P<year>\d{4})"
_SPAN = r"\d+ (?:day|week|month|year)(?: \d+ (?:day|week|month|year))*"
_OFFSET = rf"(?:in (?P<ahead>{_SPAN})|(?P<back>{_SPAN}) ago)"
_FORMS = (
    rf"(?:(?P<which>this|next|last) )?{_WEEKDAY}",
    rf"(?:{_WEEKDAY} )?{_DAY}(?: {_MONTH}(?: (?P<year>\d{{4}}|\d\d))?)?",
    rf"(?:{_WEEKDAY} )?{_MONTH} {_DAY}(?: {_YEAR})?",
    rf"{_YEAR} {_MONTH} {_DAY}",
    rf"(?:{_WEEKDAY} |{_DAY} (?:{_MONTH} )?)?{_OFFSET}",
    rf"{_MONTH} {_DAY} {_OFFSET}",
    rf"{_OFFSET} {_WEEKDAY}",
)


def read_date(text: str, *, now: datetime, locale: str | None) -> date:
    text = tidy(text)
    if counted := _counted_from(text):
        span, start = counted
        try:
            return shifted(read_date(start, now=now, locale=locale), span)
        except Unclear as unclear:
            raise Unclear(unclear.reason, [shifted(each, span) for each in unclear.candidates]) from None
    parts = _date_parts(text, locale)
    if parts is None:
        raise Unclear("unreadable")
    return date_from(parts, now=now, locale=locale)


def read_time(text: str, *, locale: str | None) -> time:
    parts = clock_parts(tidy(text))
    if parts is None:
        raise Unclear("unreadable")
    return time_from(parts, locale=locale)


def read_datetime(text: str, *, now: datetime, locale: str | None) -> datetime:
    """The moment in the zone of `now`. It takes a day and a time, or hours and minutes from now."""
    text = tidy(text)
    try:
        if re.fullmatch(_ISO_MOMENT, text):
            moment = datetime.fromisoformat(text.upper())
            return moment.astimezone(now.tzinfo) if moment.tzinfo else in_zone([moment], now)
        if (elapsed := _elapsed(text, locale)) is not None:
            return (now.astimezone(UTC) + elapsed).astimezone(now.tzinfo)
    except (OverflowError, ValueError):
        raise Unclear("nonexistent") from None
    splits = _splits(text, locale)
    if len(splits) != 1:
        raise Unclear("ambiguous" if splits else "unreadable")
    day, clock = splits.pop()
    return datetime_from(day, clock, now=now, locale=locale)


def _splits(text: str, locale: str | None) -> set[tuple[DateParts, TimeParts]]:
    """Each way to cut the words into a whole date and a whole time, in either order."""
    for pattern, replacement in _PARTS_OF_TODAY:
        text = re.sub(pattern, replacement, text)
    words = text.split()
    found = set()
    for cut in range(1, len(words)):
        head, tail = " ".join(words[:cut]).rstrip(","), " ".join(words[cut:])
        for day, clock in ((head, tail), (tail, head)):
            # A bare number beside a date may be its day or year.
            if clock.isdigit():
                continue
            if (at := clock_parts(clock)) and (on := _date_parts(day, locale)):
                found.add((on, at))
    return found


def _elapsed(text: str, locale: str | None) -> timedelta | None:
    span = r"(?:(\d+) hour ?)?(?:(\d+) minute)?"
    for english in _renderings(text, locale):
        for form, sign in ((f"in {span}", 1), (f"{span} ?ago", -1)):
            if (found := re.fullmatch(form, english)) and any(found.groups()):
                # "This hour" is rendered as "0 hour ago".
                return sign * timedelta(hours=int(found[1] or 0), minutes=int(found[2] or 0)) or None
    return None


def _counted_from(text: str) -> tuple[DateParts, str] | None:
    """Cuts "two weeks from tomorrow" into its offset and its starting day."""
    if found := re.fullmatch(r"(?:the (?=day ))?(.+?) (from|after|before) (.+)", text):
        span = "1 day" if found[1] == "day" else found[1]
        parts = _date_parts(f"{span} ago" if found[2] == "before" else f"in {span}", "en")
        if parts and not (parts.day or parts.weekday):
            return parts, "today" if found[3] == "now" else found[3]
    return None


def _date_parts(text: str, locale: str | None) -> DateParts | None:
    if found := re.fullmatch(rf"(?:on |the |il |l')?({_NUMERIC})", text):
        return DateParts(numeric=found[1])
    if found := re.fullmatch(rf"(\D+?),? ({_NUMERIC})", text):
        named = _date_parts(found[1], locale)
        if named and named == DateParts(weekday=named.weekday):
            return named.but(numeric=found[2])
        return None
    for english in _renderings(text, locale):
        for form in _FORMS:
            if found := re.fullmatch(form, english):
                return _from_groups(found.groupdict(), text)
    return None


def _from_groups(said: dict[str, Any], text: str) -> DateParts | None:
    parts = {name: said.get(name) for name in ("day", "year", "weekday", "which")}
    # dateparser drops words such as "um", after which the number is an hour and no year.
    if len(said.get("year") or "") == 2 and not re.search(r"\d\w*\W+(?:of )?[^\W\d]+\W+\d\d$", text):
        return None
    if said.get("month"):
        parts["month"] = _MONTHS.index(said["month"]) + 1
    counts = re.findall(r"(\d+) (\w+)", said.get("ahead") or said.get("back") or "")
    offsets = {f"offset_{unit}s": int(count) * (-1 if said.get("back") else 1) for count, unit in counts}
    if len(offsets) < len(counts):
        return None
    # dateparser renders "next month" and "in a month" alike, but only the second names a day.
    if offsets and "offset_days" not in offsets and not any(parts.values()) and not _has_count(text):
        raise Unclear("ambiguous")
    return DateParts.model_validate(parts | offsets)


def _has_count(text: str) -> bool:
    return bool(re.search(r"\d|\ban?\b", with_digits(text, CARDINALS["en"] | CARDINALS["it"])))


def _renderings(text: str, locale: str | None) -> list[str]:
    """The words in dateparser's canonical English, once for each language that they may be in."""
    from dateparser.conf import settings
    from dateparser.languages.loader import default_loader

    found = []
    for language in languages(locale):
        words = with_digits(text, CARDINALS.get(language, {}) | ORDINALS.get(language, {}))
        for pattern, replacement in _REWRITES.get(language, ()):
            words = re.sub(pattern, replacement, words)
        if re.search(_DROPPED, re.sub(_BETWEEN_COUNTS, "", words)):
            continue
        try:
            vocabulary = default_loader.get_locale(language)
        except ValueError:
            # dateparser knows fewer languages than Babel does.
            continue
        # Foreign words pass through untranslated, which would read "due March" as Italian for 2 March.
        own = re.sub(r"^(?:this|next|last) ", "", words)
        if language != "en" and not vocabulary.is_applicable(own, settings=settings):
            continue
        english = vocabulary.translate(words, settings=settings)
        # A word for "after" is dropped unless a count of days or the like follows it.
        if "in " in english or not set(words.split()) & set(vocabulary.info.get("in", ())):
            found.append(" ".join(re.sub(r"[-/.,]", " ", english).split()))
    return found
