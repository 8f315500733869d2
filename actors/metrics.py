"""The signals of a whole deployment, as Prometheus text."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from pydantic_core import from_json

from turnledger.actors.client import Client
from turnledger.actors.tally import PARTS
from turnledger.domain.errors import TurnledgerError, Unavailable
from turnledger.domain.signals import COUNTERS, TIMINGS

ANSWER_SECONDS = 4

Labels = tuple[tuple[str, str], ...]


async def prometheus_text(client: Client) -> str:
    """Totals since the database was made. A host that does not answer counts as of its last report."""
    router = client.link.router

    async def ask(host: int) -> dict[str, float] | None:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                found: dict[str, float] = await router.call(host, "signal_totals")
        except (TurnledgerError, TimeoutError):
            return None
        return found

    answers = [a for a in await asyncio.gather(*map(ask, range(len(router.channels)))) if a is not None]
    if not answers:
        raise Unavailable("No host could read the metrics from the database.")
    # Each host reports and then reads. Totals only rise, so the last read has the most, and every report.
    registry = CollectorRegistry()
    registry.register(_Totals(max(answers, key=lambda totals: sum(totals.values()))))
    return generate_latest(registry).decode()


class _Totals:
    def __init__(self, totals: Mapping[str, float]) -> None:
        self._series: dict[str, dict[Labels, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        for series, total in totals.items():
            name, labels, part = from_json(series)
            self._series[name][tuple(labels.items())][part] = total

    def collect(self) -> Iterator[Metric]:
        for name, declared in COUNTERS.items():
            metric = Metric(f"turnledger_{name.replace('.', '_')}", declared.meaning, "counter")
            # An unlabelled zero is always there, so that an alert on the sum sees the very first rise.
            for labels, parts in ({(): {"": 0.0}} | self._series[name]).items():
                metric.add_sample(f"{metric.name}_total", dict(labels), parts[""])
            yield metric
        for name, declared in TIMINGS.items():
            stem = name.rpartition("_")[0].replace(".", "_")
            metric = Metric(f"turnledger_{stem}_seconds", declared.meaning, "histogram")
            for labels, parts in self._series[name].items():
                counts = list(accumulate(parts.get(bound, 0) for bound in PARTS[:-1]))
                for bound, count in zip(PARTS, counts, strict=False):
                    metric.add_sample(f"{metric.name}_bucket", dict(labels, le=bound), count)
                metric.add_sample(f"{metric.name}_count", dict(labels), counts[-1])
                metric.add_sample(f"{metric.name}_sum", dict(labels), parts.get("sum", 0))
            yield metric
