"""The parts of a date or time that a user said, and the rules that turn them into one value.

Models and the phrase reader both report parts, so both are asked about the same ambiguities.
"""

import re
from calendar import monthrange
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, get_args

from pydantic import Field

from turnledger.domain.values import Value
from turnledger.language.conventions import date_orders, writes_24_hours
from turnledger.language.unclear import T, Unclear, only
from turnledger.language.value_words import tidy

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
DayPart = Literal["am", "pm", "morning", "afternoon", "evening", "night"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)

# A day and month this recently past may well mean that day, not the one a year later.
RECENT = timedelta(days=31)
# A year written with two digits may lie this far back or ahead. Where the two overlap, it is asked.
YEARS_BACK, YEARS_AHEAD = 90, 30

_STEP = {"last": -1, "this": 0, "next": 1}
_HOURS: dict[DayPart | None, Iterable[int]] = {
    None: range(24),
    "am": range(12),
    "pm": range(12, 24),
    "morning": range(1, 12),
    "afternoon": range(12, 20),
    "evening": range(16, 24),
    "night": (*range(19, 24), *range(5)),
}


class DateParts(Value):
    """Only what the user said about a date. Compute nothing, and leave the rest null."""

    numeric: str | None = Field(default=None, description="A date in digits alone, copied as written: 03/04.")
    day: int | None = Field(default=None, description="Day of the month.")
    month: int | None = Field(default=None, description="1 to 12, when the month was named.")
    year: int | None = Field(default=None, description="With as many digits as were said.")
    weekday: Weekday | None = None
    which: Literal["this", "next", "last"] | None = Field(
        default=None, description="Said of the period if there is one, otherwise of the weekday or date."
    )
    period: Literal["week", "month", "year"] | None = Field(
        default=None, description="The word after this, next or last, as in 'Friday next week'."
    )
    offset_days: int | None = Field(default=None, description="Today 0, tomorrow 1, 'three days ago' -3.")
    offset_weeks: int | None = Field(default=None, description="A counted number: 'in two weeks' 2.")
    offset_months: int | None = Field(default=None, description="A counted number: 'a month ago' -1.")
    offset_years: int | None = Field(default=None, description="A counted number: 'in a year' 1.")


class TimeParts(Value):
    """Only what the user said about a clock time. Compute nothing, and leave the rest null."""

    hour: int | None = Field(
        default=None, description="As said: 7 for '7 pm'. Noon is 12 pm, midnight 12 am."
    )
    minute: int | None = Field(default=None, description="Negative before the hour: -15 for 'a quarter to'.")
    second: int | None = None
    meridiem: DayPart | None = Field(default=None, description="Am, pm or the part of the day, if said.")
    leading_zero: bool | None = Field(default=None, description="True if the hour was written as in 07:30.")


def date_from(parts: DateParts, *, now: datetime, locale: str | None, earlier: date | None = None) -> date:
    """A correction takes what it leaves unsaid from `earlier`. Offsets always count from today."""
    try:
        readings = _dates(parts, now.date(), locale, earlier)
    except (OverflowError, ValueError):
        raise Unclear("nonexistent") from None
    return only(sorted(readings))


def time_from(parts: TimeParts, *, locale: str | None = None) -> time:
    return only(_times(parts, locale))


def datetime_from(
    day: DateParts,
    clock: TimeParts,
    *,
    now: datetime,
    locale: str | None,
    earlier: datetime | None = None,
) -> datetime:
    """The moment in the zone of `now`. A correction may leave out the whole day or the whole time."""
    before = earlier and earlier.astimezone(now.tzinfo)
    if before and day == DateParts() and clock != TimeParts():
        days, day_settled = [before.date()], True
    else:
        days, day_settled = _choices(
            lambda: date_from(day, now=now, locale=locale, earlier=before and before.date())
        )
    if before and clock == TimeParts():
        times, time_settled = [before.time()], True
    else:
        times, time_settled = _choices(lambda: time_from(clock, locale=locale))
    walls = [datetime.combine(on, at) for on in days for at in times]
    if _follows_the_evening(clock):
        walls += [wall + timedelta(days=1) for wall in walls if wall.hour < 12 and wall.date() < date.max]
    moment = in_zone(walls, now)
    if not (day_settled and time_settled):
        raise Unclear("ambiguous", [moment])
    return moment


def in_zone(walls: Iterable[datetime], now: datetime) -> datetime:
    """The one moment at which the clocks of `now`'s zone show one of these times."""
    moments: dict[datetime, datetime] = {}
    for wall in walls:
        for fold in (0, 1):
            with suppress(OverflowError):
                # Keyed by UTC, since the two passes of a repeated hour compare equal in their own zone.
                instant = wall.replace(tzinfo=now.tzinfo, fold=fold).astimezone(UTC)
                local = instant.astimezone(now.tzinfo)
                if local.replace(tzinfo=None) == wall:
                    moments[instant] = local
    if len(moments) != 1:
        raise Unclear("ambiguous" if moments else "nonexistent", moments.values())
    return moments.popitem()[1]


def shifted(start: date, parts: DateParts) -> date:
    """`start` moved by the offsets. A month too short for the day ends it, as people count."""
    try:
        first = _month_start(start, 12 * (parts.offset_years or 0) + (parts.offset_months or 0))
        moved = first.replace(day=min(start.day, monthrange(first.year, first.month)[1]))
        return moved + timedelta(weeks=parts.offset_weeks or 0, days=parts.offset_days or 0)
    except (OverflowError, ValueError):
        raise Unclear("nonexistent") from None


def _choices(read: Callable[[], T]) -> tuple[list[T], bool]:
    """The value or its candidates, and whether it is settled, so that a question offers whole moments."""
    try:
        return [read()], True
    except Unclear as unclear:
        if not unclear.candidates:
            raise
        return list(unclear.candidates), False


def _follows_the_evening(clock: TimeParts) -> bool:
    """Friday at midnight, or Friday night at 2, often means Saturday."""
    return clock.meridiem == "night" or (clock.meridiem == "am" and clock.hour == 12 and not clock.minute)


def _times(parts: TimeParts, locale: str | None) -> list[time]:
    hour, minute, second = parts.hour, parts.minute or 0, parts.second or 0
    if hour is None:
        raise Unclear("unreadable")
    if not (0 <= hour < 24 and -60 < minute < 60 and 0 <= second < 60):
        raise Unclear("nonexistent")
    hours = [hour % 12, hour % 12 + 12] if 1 <= hour <= 12 else [hour]
    if parts.meridiem is None and (
        parts.leading_zero
        or parts.second is not None
        or (hour >= 10 and parts.minute is not None and writes_24_hours(locale))
    ):
        hours = [hour]
    fitting = [each for each in hours if each in _HOURS[parts.meridiem]]
    readings = [time(*divmod((60 * each + minute) % 1440, 60), second) for each in fitting or hours]
    if not fitting:
        raise Unclear("ambiguous", readings)
    return readings


def _dates(parts: DateParts, today: date, locale: str | None, earlier: date | None) -> list[date]:
    if parts.period:
        if parts.which is None or getattr(parts, f"offset_{parts.period}s") is not None:
            raise Unclear("unreadable")
        if parts.day is None and parts.numeric is None and not (parts.weekday and parts.period == "week"):
            raise Unclear("ambiguous")
        parts = parts.but(which=None, period=None, **{f"offset_{parts.period}s": _STEP[parts.which]})
    if parts.numeric is not None:
        readings = _numeric(parts, today, locale, earlier)
        named = [
            each for each in readings if parts.day in (None, each.day) and parts.month in (None, each.month)
        ]
        return _on_weekday(named, parts)
    if (parts.day, parts.month, parts.year) != (None, None, None):
        return _on_weekday(_on_calendar(parts, today, earlier), parts)
    if _offsets(parts) == {"weeks"} and parts.weekday:
        return [_in_week(shifted(today, parts), parts.weekday)]
    if _offsets(parts):
        return _on_weekday([shifted(today, parts)], parts)
    if parts.weekday:
        return _named_weekday(parts.weekday, parts.which, today, earlier)
    raise Unclear("unreadable")


def _offsets(parts: DateParts) -> set[str]:
    units = ("days", "weeks", "months", "years")
    return {unit for unit in units if getattr(parts, f"offset_{unit}") is not None}


def _on_weekday(readings: list[date], parts: DateParts) -> list[date]:
    """A weekday that contradicts the date means that one of the two is a slip."""
    fitting = [each for each in readings if parts.weekday in (None, WEEKDAYS[each.weekday()])]
    if readings and not fitting:
        raise Unclear("ambiguous", sorted(set(readings)))
    return fitting


def _named_weekday(weekday: Weekday, which: str | None, today: date, earlier: date | None) -> list[date]:
    """People count "next Friday" by the day or by the week, so it is settled only where both agree."""
    target = WEEKDAYS.index(weekday)
    coming = today + timedelta((target - today.weekday()) % 7)
    after = today + timedelta((target - today.weekday()) % 7 or 7)
    if which is None:
        return [coming, after, *([_in_week(earlier, weekday)] if earlier and earlier > today else [])]
    by_day = {"last": coming - timedelta(7), "this": coming, "next": after}[which]
    return [by_day, _in_week(today + timedelta(weeks=_STEP[which]), weekday)]


def _in_week(day: date, weekday: Weekday) -> date:
    return day + timedelta(WEEKDAYS.index(weekday) - day.weekday())


def _month_start(day: date, months_later: int) -> date:
    year, month = divmod(12 * day.year + day.month - 1 + months_later, 12)
    return date(year, month + 1, 1)


def _numeric(parts: DateParts, today: date, locale: str | None, earlier: date | None) -> list[date]:
    written = re.fullmatch(r"(\d+) ?([-/.]) ?(\d+)(?: ?\2 ?(\d+))?", tidy(parts.numeric or ""))
    if not written:
        raise Unclear("unreadable")
    numbers = [number for number in written.group(1, 3, 4) if number]
    if max(map(len, numbers[:2] if len(numbers) == 2 else numbers[1:2])) > 2:
        raise Unclear("unreadable")

    def read(orders: Iterable[str]) -> list[date]:
        readings = []
        for order in orders:
            said = dict(zip(order if len(numbers) == 3 else order.replace("y", ""), numbers, strict=True))
            if len(said["d"]) <= 2 and len(said.get("y", "00")) in (2, 4):
                year = int(said["y"]) if "y" in said else parts.year
                spelt = parts.but(day=int(said["d"]), month=int(said["m"]), year=year)
                readings += _on_calendar(spelt, today, earlier)
        return readings

    anywhere = read(("dmy", "mdy", "ymd"))
    if len(set(anywhere)) <= 1:
        return anywhere
    return read(date_orders(locale)) or anywhere


def _on_calendar(parts: DateParts, today: date, earlier: date | None) -> list[date]:
    day, month, year, offsets = parts.day, parts.month, parts.year, _offsets(parts)
    if offsets == {"months"} and month is None and year is None:
        first = _month_start(today, parts.offset_months or 0)
        month, year = first.month, first.year
    elif offsets == {"years"} and year is None:
        year = today.year + (parts.offset_years or 0)
    elif offsets:
        raise Unclear("unreadable")
    if earlier and parts.which is None:
        day = earlier.day if day is None else day
        month = earlier.month if month is None else month
        year = earlier.year if year is None else year
    if day is None or (month is None and year is not None):
        raise Unclear("ambiguous")
    if month is None:
        starts = (_month_start(today, step) for step in range(-2, 3))
        return _nearest(_existing((start.year, start.month, day) for start in starts), parts, today)
    if year is None:
        around = _existing((today.year + step, month, day) for step in range(-8, 9))
        return _nearest(around, parts, today)
    return _existing((each, month, day) for each in _full_years(year, today))


def _full_years(year: int, today: date) -> list[int]:
    if not 0 <= year < 100:
        return [year] if year >= 1000 else []
    span = range(today.year - YEARS_BACK, today.year + YEARS_AHEAD + 1)
    return [each for each in span if each % 100 == year]


def _existing(triples: Iterable[tuple[int, int, int]]) -> list[date]:
    found = []
    for triple in triples:
        with suppress(ValueError):
            found.append(date(*triple))
    return found


def _nearest(recurring: list[date], parts: DateParts, today: date) -> list[date]:
    """A date with no year is its next occurrence, unless the words or a recent one suggest otherwise."""
    past = [each for each in recurring if each < today][-1:]
    coming = [each for each in recurring if each >= today][:1]
    if parts.which == "last":
        return past
    if parts.which == "next":
        return [each for each in recurring if each > today][:1]
    if parts.month is None:
        return [each for each in past if each.month == today.month] + coming
    if parts.which == "this":
        return [each for each in past if each.year == today.year] + coming
    return [each for each in past if today - each <= RECENT] + coming
