"""Every figure in docs/performance.md, and the peers' too if their folder is given. One JSON line each."""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from html import escape
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import meters

ROOT = Path(__file__).parent.parent
OURS = {"turnledger": "benchmarks.turns", "turnledger over HTTP": "benchmarks.http_turns"}
PEERS = {
    "eventsourcing": ["bench_eventsourcing.py", "--pool", "2"],
    "LangGraph, no history": ["bench_langgraph.py", "--state", "last"],
    "LangGraph, message state": ["bench_langgraph.py"],
    "DBOS": ["bench_dbos.py", "--pool", "3"],
} | ({"Temporal": ["bench_temporal.py"]} if "TEMPORAL_CLI" in os.environ else {})
ALONE = ("turn_10_ms", "turn_200_ms", "bytes_per_turn")
PARTS = ["compare", "growth", "load", "shapes", "distance", "audit", "outbox", "recovery"]


def last_line(*command: str, cwd: Path = ROOT) -> dict[str, Any]:
    printed = subprocess.check_output(
        command, cwd=cwd, env=os.environ | {"LANGSMITH_TRACING": "false"}, text=True
    )
    result: dict[str, Any] = json.loads(printed.splitlines()[-1])
    return result


def compare(args: argparse.Namespace, url: str) -> dict[str, float]:
    """All take turns for a few rounds, so that a slow minute of the machine falls on none alone."""
    commands = {name: ([sys.executable, "-m", module], ROOT) for name, module in OURS.items()}
    if args.peers:
        commands |= {name: ([args.peers_python, *script], args.peers) for name, script in PEERS.items()}

    def run(name: str, *options: str) -> dict[str, Any]:
        command, folder = commands[name]
        result = last_line(*command, "--dsn", url, *options, cwd=folder)
        print(json.dumps(result), flush=True)
        return result

    runs: dict[tuple[str, str], list[float]] = defaultdict(list)
    alone: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for _, name in product(range(args.rounds), commands):
        # turnledger runs with its defaults, and each peer gets the better of one and two processes.
        for processes in ("1",) if name in OURS else ("1", "2"):
            busy = run(
                name, "--conversations", "64", "--seconds", str(args.seconds), "--processes", processes
            )
            runs[name, processes].append(busy["turns_per_s"])
        alone[name].append(run(name, "--conversations", "3", "--turns", "200"))
    rates = {name: max(median(rates) for (who, _), rates in runs.items() if who == name) for name in commands}
    for name, rate in rates.items():
        medians = {key: median(one[key] for one in alone[name]) for key in ALONE}
        print(json.dumps({"median": name, "turns_per_s": rate} | medians), flush=True)
    return rates


def chart(rates: dict[str, float]) -> str:
    rows = []
    for number, (name, rate) in enumerate(sorted(rates.items(), key=lambda item: -item[1])):
        y, width = 44 + 30 * number, round(380 * rate / max(rates.values()))
        colour = "#2563eb" if name in OURS else "#94a3b8"
        rows.append(
            f'<text x="190" y="{y + 15}" text-anchor="end">{escape(name)}</text>'
            f'<rect x="200" y="{y}" width="{width}" height="20" fill="{colour}"/>'
            f'<text x="{208 + width}" y="{y + 15}">{rate:,.0f}</text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="650" height="{54 + 30 * len(rates)}" '
        'font-family="sans-serif" font-size="14"><rect width="100%" height="100%" fill="white"/>'
        '<text x="12" y="26" font-weight="bold">Durable turns a second, 64 conversations</text>\n'
        + "\n".join(rows)
        + "\n</svg>\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dsn", help="a PostgreSQL server; embedded by default, but peers need a TCP URL")
    parser.add_argument("--peers", type=Path, help="the folder that holds the peers' bench_*.py")
    parser.add_argument(
        "--peers-python", default=sys.executable, help="a Python that has the peers installed"
    )
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--chart", type=Path, help="write the comparison to this SVG file")
    args = parser.parse_args()
    if args.peers and not args.dsn:
        parser.error("the peers need --dsn, the URL of a server on TCP")
    print(json.dumps({"hardware": meters.hardware(), "python": sys.version.split()[0]}), flush=True)
    with meters.server(args.dsn) as url:
        for part in args.only:
            if part == "compare":
                rates = compare(args, url)
                if args.chart:
                    args.chart.write_text(chart(rates))
            else:
                # These two always use an embedded server.
                server = [] if part in ("outbox", "recovery") else ["--dsn", url]
                subprocess.run([sys.executable, "-m", f"benchmarks.{part}", *server], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
