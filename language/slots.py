"""For each type of argument: what a model must write, and how code makes the value out of it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from turnledger.domain.acts import Span
from turnledger.domain.values import Money
from turnledger.language.amounts import read_integer, read_money, read_number
from turnledger.language.citations import Cited, Message
from turnledger.language.date_parts import DateParts, TimeParts, date_from, datetime_from, time_from
from turnledger.language.dates import read_date, read_datetime, read_time
from turnledger.language.schemas import list_of, one_of, record
from turnledger.language.tasks import WrongAnswer
from turnledger.language.unclear import Unclear, only


@dataclass
class Evidence:
    """The words that one argument may cite, and those that it has."""

    message: Message
    near: Span
    now: datetime
    locale: str | None
    currency: str | None
    """The one currency of the case, for an amount that names none."""
    cited: list[Cited] = field(default_factory=list)

    def cite(self, said: Mapping[str, Any], *, number: bool = False) -> Cited:
        cited = self.message.cite(said["words"], self.near)
        if number and cited.cuts_a_number:
            others = self.message.quotes(said["words"], self.near)
            if (whole := next((one for one in others if not one.cuts_a_number), None)) is None:
                raise WrongAnswer(f"{cited.text!r} is only part of a number. Copy all of it.")
            cited = whole
        self.cited.append(cited)
        return cited


class Slot(NamedTuple):
    schema: Any
    value: Callable[[Any, Evidence, Any], Any]
    """Of what the model wrote, the evidence, and the JSON value that this one corrects, if any."""


def choice(values: Mapping[str, Any]) -> Slot:
    def value(said: Any, evidence: Evidence, earlier: Any) -> Any:
        evidence.cite(said)
        return values[said["choice"]]

    return Slot(record("Choice", {"words": str, "choice": one_of(values)}), value)


def many(item: Slot) -> Slot:
    def value(said: Any, evidence: Evidence, earlier: Any) -> Any:
        return _all([partial(item.value, one, evidence, None) for one in said])

    return Slot(list_of(item.schema), value)


def pairs(key: Slot, item: Slot) -> Slot:
    entries = many(nested("Entry", {"key": key, "value": item}, required={"key", "value"}))
    return Slot(entries.schema, lambda *given: {one["key"]: one["value"] for one in entries.value(*given)})


def nested(name: str, fields: Mapping[str, Slot], *, required: set[str]) -> Slot:
    def value(said: Any, evidence: Evidence, earlier: Any) -> Any:
        before = earlier if isinstance(earlier, dict) else {}
        given = [key for key in fields if said[key] not in (None, [])]
        values = _all([partial(fields[key].value, said[key], evidence, before.get(key)) for key in given])
        if not required <= {*before, *given}:
            raise Unclear("unreadable")
        return before | dict(zip(given, values, strict=True))

    return Slot(record(name, {key: slot.schema | None for key, slot in fields.items()}), value)


def clearable(slot: Slot) -> Slot:
    """For an argument that takes None, which differs from leaving it unsaid."""

    def value(said: Any, evidence: Evidence, earlier: Any) -> Any:
        if isinstance(said, dict) and said.keys() == {"words", "cleared"}:
            evidence.cite(said)
            return None
        return slot.value(said, evidence, earlier)

    return Slot(slot.schema | _CLEARED, value)


def _all(parts: list[Callable[[], Any]]) -> list[Any]:
    """Every part's quote is checked, even after one that is unclear."""
    values, unclear = [], False
    for part in parts:
        try:
            values.append(part())
        except Unclear:
            unclear = True
    if unclear:
        raise Unclear("ambiguous")
    return values


def _text(said: Any, evidence: Evidence, earlier: Any) -> str:
    return evidence.cite(said).text


def _flag(said: Any, evidence: Evidence, earlier: Any) -> bool:
    evidence.cite(said)
    return bool(said["value"])


def _number(read: Callable[..., Any], said: Any, evidence: Evidence, earlier: Any) -> Any:
    return read(evidence.cite(said, number=True).text, locale=evidence.locale)


def _money(said: Any, evidence: Evidence, earlier: Any) -> Money:
    cited, before = evidence.cite(said, number=True), _as(Money, earlier)
    read = partial(
        read_money, locale=evidence.locale, currency=before.currency if before else evidence.currency
    )
    money, (start, end) = read(cited.text), cited.span
    # A quote of "30" out of "$30" or "30 dollars" must not take the case's currency.
    ahead = re.search(r"[^\s\d]*[^\s\w]$|\b[A-Z]{3} $|[^\s\w] $", cited.message[max(0, start - 8) : start])
    behind = re.match(r" ?[^\s\d.,]+", cited.message[end:])
    for wider in (ahead and ahead[0] + cited.text, behind and cited.text + behind[0]):
        try:
            other = read(wider) if wider and not re.search(r"[^\d.,' ]", cited.text) else money
        except Unclear as why:
            if why.reason != "unreadable":
                raise
        else:
            only([money, other])
    return money


def _moment(kind: type, said: Any, evidence: Evidence, earlier: Any) -> Any:
    """The model's parts and code's own reading of the words must agree, where both give one."""
    cited, now, locale = evidence.cite(said, number=True), evidence.now, evidence.locale
    day, clock = DateParts(**said.get("date", {})), TimeParts(**said.get("time", {}))
    _check_parts(day, cited, evidence)
    before = _as(kind, earlier)
    if kind is time:
        computed: Callable[[], Any] = partial(time_from, clock, locale=locale)
        read: Callable[[], Any] = partial(read_time, cited.text, locale=locale)
    elif kind is date:
        computed = partial(date_from, day, now=now, locale=locale, earlier=before)
        read = partial(read_date, cited.text, now=now, locale=locale)
    else:
        computed = partial(datetime_from, day, clock, now=now, locale=locale, earlier=before)
        read = partial(read_datetime, cited.text, now=now, locale=locale)
    if (day, clock) == (DateParts(), TimeParts()):
        return read()
    value = computed()
    if before and kind is not time:
        return value
    try:
        own = read()
    except Unclear as why:
        if len(why.candidates) > 1 or why.reason == "nonexistent":
            raise
        return value
    return only([own, value])


def _check_parts(day: DateParts, cited: Cited, evidence: Evidence) -> None:
    if day.numeric is not None and day.numeric not in cited.text:
        raise WrongAnswer(f"numeric must be copied from the words {cited.text!r}, or be null.")
    if day.year is not None and str(day.year) not in cited.text:
        raise WrongAnswer(f"The words {cited.text!r} do not hold the year {day.year}. Leave it null.")
    if cited.turn != evidence.message.turn and None in (day.numeric or day.day, day.numeric or day.month):
        # "Tomorrow" in an earlier message counts from a day that may have passed.
        raise Unclear("ambiguous")


def _as(kind: type, earlier: Any) -> Any:
    try:
        return TypeAdapter(kind).validate_python(earlier) if earlier is not None else None
    except ValidationError:
        return None


_CLEARED = record("Cleared", {"words": str, "cleared": one_of(["yes"])})
TEXT = Slot(record("Text", {"words": str}), _text)
_DIGITS = record("Number", {"words": str})
SCALARS: Mapping[type, Slot] = {
    bool: Slot(record("Flag", {"words": str, "value": bool}), _flag),
    int: Slot(_DIGITS, partial(_number, read_integer)),
    float: Slot(_DIGITS, partial(_number, read_number)),
    Decimal: Slot(_DIGITS, partial(_number, read_number)),
    Money: Slot(record("Money", {"words": str}), _money),
    date: Slot(record("Date", {"words": str, "date": DateParts}), partial(_moment, date)),
    time: Slot(record("Time", {"words": str, "time": TimeParts}), partial(_moment, time)),
    datetime: Slot(
        record("Moment", {"words": str, "date": DateParts, "time": TimeParts}), partial(_moment, datetime)
    ),
}
