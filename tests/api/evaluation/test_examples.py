"""Run `python -m tests.api.evaluation.test_examples` to play every case under its correct reading."""

import asyncio
import json

from tests.api.evaluation.readings import EXAMPLES, read_correctly, units_of
from turnledger.evaluation.results import totals
from turnledger.evaluation.run import evaluate


def test_the_examples_corpora_are_valid_and_each_message_has_a_reading():
    cases = [case for example in EXAMPLES for case in read_correctly(example)[1]]
    assert len(cases) >= 40
    assert {case.locale[:2] for case in cases} == {"en", "it"}
    for message in (turn.say for case in cases for turn in case.turns if turn.say):
        assert " ".join(one["text"] for one in units_of(message)) == message


async def main():
    summary = totals([one for name in EXAMPLES for one in await evaluate(*read_correctly(name), parallel=1)])
    print(json.dumps(summary))
    calls = summary["calls"]
    return summary["passed"] < summary["cases"] or calls["mean_per_message"] > 6 or calls["on_clicks"] > 0


if __name__ == "__main__":
    raise SystemExit(asyncio.run(main()))
