"""How long work tells of its progress, and keeps what it finds within bounds."""

from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

Progress = Callable[[str, int], None]
"""Called from one of the audit's threads with what is being read, and how many so far."""

KEPT = 1_000


def counted(items: Iterable[T], what: str, progress: Progress | None, every: int = 5_000) -> Iterator[T]:
    for number, item in enumerate(items, 1):
        yield item
        if progress and number % every == 0:
            progress(what, number)


class Tally(Generic[T]):
    """Counts everything, keeps the first few, and hands each to `each`."""

    def __init__(self, each: Callable[[T], None] | None) -> None:
        self._each = each
        self.kept: list[T] = []
        self.count = 0

    def add(self, item: T) -> None:
        self.count += 1
        if len(self.kept) < KEPT:
            self.kept.append(item)
        if self._each:
            self._each(item)
