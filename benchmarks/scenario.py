"""Runs named measurements, each on a fresh database, and prints one JSON line for each."""

import argparse
import json
import statistics
from collections.abc import Awaitable, Callable, Coroutine
from time import perf_counter
from typing import Any

import uvloop

from benchmarks import meters

Scenario = Callable[[str], Coroutine[Any, Any, dict[str, Any]]]


async def median_ms(work: Callable[[], Awaitable[object]], times: int) -> float:
    samples = []
    for _ in range(times):
        began = perf_counter()
        await work()
        samples.append(1000 * (perf_counter() - began))
    return round(statistics.median(samples), 2)


async def taking_turns(rounds: int, **works: Callable[[], Awaitable[object]]) -> dict[str, float]:
    """Medians in ms. The works alternate, so that a slow moment of the machine falls on all alike."""
    runs = [{name: await median_ms(work, 5) for name, work in works.items()} for _ in range(rounds)]
    return {name: round(statistics.median(run[name] for run in runs), 2) for name in works}


def main(description: str | None, *scenarios: Scenario) -> None:
    known = {scenario.__name__: scenario for scenario in scenarios}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=known, default=known)
    parser.add_argument("--dsn", help="a server on which to make scratch databases; embedded by default")
    args = parser.parse_args()
    for name in args.only:
        with meters.database(args.dsn) as url:
            print(json.dumps({"scenario": name} | uvloop.run(known[name](url))), flush=True)
