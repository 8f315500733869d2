"""Scores the date and time readers on case files of Microsoft's Recognizers-Text (MIT).

Each labelled span is one case. A value is right if it is the labelled past or future one, and wrong
otherwise, also where the label says that no such date exists. Asking counts as neither.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from turnledger.language.dates import read_date, read_datetime, read_time
from turnledger.language.unclear import Unclear

# For cases that state no reference time, and so must not depend on one.
ANY_TIME = "2016-11-07T00:00:00"


class Case(NamedTuple):
    half: str
    kind: str
    text: str
    now: datetime
    right: set[str]


def cases(path: Path) -> Iterator[Case]:
    for place, entry in enumerate(json.loads(path.read_text(encoding="utf-8-sig"))):
        reference = (entry.get("Context") or {}).get("ReferenceDateTime", ANY_TIME)
        now = datetime.fromisoformat(reference).replace(tzinfo=UTC)
        for result in entry["Results"]:
            sides = (result["Value"].get(side) or {} for side in ("FutureResolution", "PastResolution"))
            right = {value for side in sides for value in side.values()}
            yield Case("odd" if place % 2 else "even", result["Type"], result["Text"], now, right)


def reading(case: Case, locale: str) -> str:
    if case.kind == "date":
        return read_date(case.text, now=case.now, locale=locale).isoformat()
    if case.kind == "time":
        return read_time(case.text, locale=locale).isoformat()
    if case.kind == "datetime":
        return f"{read_datetime(case.text, now=case.now, locale=locale):%Y-%m-%d %H:%M:%S}"
    raise SystemExit(f"Cases of type {case.kind!r} cannot be scored: only date, time and datetime can.")


def verdict(case: Case, locale: str) -> str:
    try:
        value = reading(case, locale)
    except Unclear:
        return "asked"
    if value in case.right:
        return "right"
    print(f"wrong: {case.text!r} on {case.now:%Y-%m-%d} read as {value}, labelled {sorted(case.right)}")
    return "wrong"


def totals(verdicts: Counter[str]) -> dict[str, int]:
    return {"cases": verdicts.total()} | {name: verdicts[name] for name in ("right", "asked", "wrong")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--locale", default="en-US", help="the cases' locale (default: %(default)s)")
    parser.add_argument("--half", choices=("even", "odd"), help="score every other entry of each file")
    options = parser.parse_args()
    overall: Counter[str] = Counter()
    for path in options.files:
        try:
            chosen = [case for case in cases(path) if options.half in (None, case.half)]
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            parser.error(f"{path} is not a readable file of Recognizers-Text parser cases: {error!r}")
        verdicts = Counter(verdict(case, options.locale) for case in chosen)
        print(path.name, totals(verdicts))
        overall += verdicts
    print(json.dumps(totals(overall)))


if __name__ == "__main__":
    main()
