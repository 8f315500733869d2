"""A host's count of its signals. Every turn passes through here, so all other work waits for a report."""

import asyncio
import logging
from bisect import bisect_left
from functools import partial
from uuid import uuid4

from pydantic_core import to_json

from turnledger.domain.application_code import consult
from turnledger.domain.errors import Defect
from turnledger.domain.signals import SIGNALS, Observer, Signal, labels_of
from turnledger.journal.signals import Report, add_report
from turnledger.journal.writer import Writer

log = logging.getLogger("turnledger")

REPORT_SECONDS = 10
BOUNDS = (0.0001, 0.00025, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
"""The upper bounds of a timing's buckets, in seconds."""
PARTS = (*map(str, BOUNDS), "+Inf", "sum")

Key = tuple[str, *tuple[str | None, ...]]
"""A signal's name, then a value for each label that it declares."""


class Tally:
    def __init__(self, observer: Observer | None, writer: Writer) -> None:
        self._observer = observer
        self._observer_failed = False
        self._writer = writer
        self._counts: dict[Key, int] = {}
        self._timings: dict[Key, list[float]] = {}
        self._report = Report(str(uuid4()), 0, {})
        self._reporting = asyncio.Lock()

    def count(self, key: Key) -> None:
        self._counts[key] = self._counts.get(key, 0) + 1
        if self._observer is not None:
            self._tell(self._observer, key, 1)

    def time(self, key: Key, seconds: float) -> None:
        parts = self._timings.get(key) or self._timings.setdefault(key, [0] * len(PARTS))
        parts[bisect_left(BOUNDS, seconds)] += 1
        parts[-1] += seconds
        if self._observer is not None:
            self._tell(self._observer, key, seconds * (1e3 if key[0].endswith("_ms") else 1e6))

    async def report(self) -> None:
        """Adds what was counted to the database's totals. A report in doubt goes again, unchanged."""
        async with self._reporting:
            await self._send()
            if self._counts or self._timings:
                self._report = Report(self._report.host, self._report.number + 1, self._take())
                await self._send()

    async def _send(self) -> None:
        if self._report.amounts:
            await self._writer.transact(partial(add_report, self._report))
            self._report = self._report._replace(amounts={})

    def _take(self) -> dict[str, float]:
        found: list[tuple[Key, str, float]] = [(key, "", count) for key, count in self._counts.items()]
        for key, parts in self._timings.items():
            found += [(key, part, amount) for part, amount in zip(PARTS, parts, strict=True) if amount]
        self._counts, self._timings = {}, {}
        amounts: dict[str, float] = {}
        for key, part, amount in found:
            series = to_json([key[0], labels_of(key[0], key[1:]), part]).decode()
            amounts[series] = amounts.get(series, 0) + amount
        return amounts

    def _tell(self, observer: Observer, key: Key, value: float) -> None:
        name = key[0]
        signal = Signal(name, value, labels_of(name, key[1:]), SIGNALS[name].safety)
        try:
            consult("The observer", observer.observe, signal)
        except (Defect, asyncio.CancelledError):
            if not self._observer_failed:
                log.exception("The observer failed on %s. Its further failures are not logged.", name)
            self._observer_failed = True
