"""Tells an effect that has changed from one that only carries a later reading of the clock."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

_STAMP = re.compile(
    r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?|\d?\d:\d\d:\d\d(?:\.\d+)?)"
)
_ROUNDING = 2
_DAY = 86_400
_EPOCHS = (1e9, 5e9)


def same_but_later(then: Any, now: Any, elapsed: timedelta, *, days: int = 0) -> bool:
    """Equal JSON, except that times may have moved by `elapsed`, and dates by `days`."""
    if then == now:
        return True
    if isinstance(then, Mapping) and isinstance(now, Mapping):
        if then.keys() != now.keys():
            return False
        then, now = list(then.values()), [now[key] for key in then]
    if isinstance(then, list) and isinstance(now, list):
        return len(then) == len(now) and all(
            same_but_later(a, b, elapsed, days=days) for a, b in zip(then, now, strict=True)
        )
    seconds = elapsed.total_seconds()
    if isinstance(then, int | float) and isinstance(now, int | float):
        return any(
            _EPOCHS[0] < then / unit < _EPOCHS[1] and abs((now - then) / unit - seconds) < _ROUNDING
            for unit in (1, 1000)
        )
    if not (isinstance(then, str) and isinstance(now, str)):
        return False
    before, after = _STAMP.split(then), _STAMP.split(now)
    return before[::2] == after[::2] and all(
        a == b or _moved(a, b, seconds, days) for a, b in zip(before[1::2], after[1::2], strict=True)
    )


def dates_in(value: Any) -> set[date]:
    """The dates in a JSON value that stand without a time."""
    found = set()
    for stamp in _STAMP.findall(str(value)):
        with suppress(ValueError):
            found.add(date.fromisoformat(stamp))
    return found


def _moved(then: str, now: str, seconds: float, days: int) -> bool:
    try:
        if ":" not in then:
            return (date.fromisoformat(now) - date.fromisoformat(then)).days == days
        gap = (_instant(now) - _instant(then)).total_seconds() - seconds
    except (ValueError, TypeError):
        return False
    if bare := "-" not in then:
        gap = (gap + _DAY / 2) % _DAY - _DAY / 2
    return abs(gap) < (_ROUNDING if bare or then[16:17] == ":" else 60)


def _instant(stamp: str) -> datetime:
    hour, _, rest = stamp.partition(":")
    return datetime.fromisoformat(stamp if "-" in stamp else f"2000-01-01 {hour:0>2}:{rest}")
