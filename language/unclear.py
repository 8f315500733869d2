"""What a reader of values raises instead of guessing."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal, TypeVar

Reason = Literal["unreadable", "ambiguous", "nonexistent"]
T = TypeVar("T", bound=Hashable)


class Unclear(Exception):
    """The words do not settle one value. `candidates` holds the possible ones, when there are a few."""

    def __init__(self, reason: Reason, candidates: Iterable[object] = ()) -> None:
        self.reason: Reason = reason
        self.candidates: tuple[Any, ...] = tuple(candidates)
        super().__init__(reason, self.candidates)

    def __str__(self) -> str:
        choices = " or ".join(map(str, self.candidates))
        return f"{self.reason}: {choices}" if choices else self.reason


def only(readings: Iterable[T], *, if_none: Reason = "nonexistent") -> T:
    """The one value on which all readings agree."""
    distinct = tuple(dict.fromkeys(readings))
    if len(distinct) != 1:
        raise Unclear("ambiguous" if distinct else if_none, distinct)
    return distinct[0]
