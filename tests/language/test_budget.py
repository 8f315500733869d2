import asyncio
import pickle

import pytest

from tests.language.picking import RED, pick, runner_for, verdicts
from turnledger.domain.calls import BudgetExhausted
from turnledger.language.budget import UNDERSTANDING
from turnledger.language.model import Completion, Usage
from turnledger.language.providers import Models
from turnledger.language.tasks import side_by_side
from turnledger.testing.scripted_model import Delayed, ScriptedModel


def always(answer):
    return ScriptedModel(lambda _: answer)


async def bound_that_stops(work):
    with pytest.raises(BudgetExhausted) as raised:
        await work
    assert raised.value.bound in str(raised.value)
    return raised.value.bound


async def test_fallbacks_repairs_and_escalations_all_count_as_calls():
    strong = always("?")
    runner = runner_for(Models(always(OSError), always("?"), stronger=strong), calls=4)
    assert await bound_that_stops(runner.run(pick())) == "calls"
    assert verdicts(runner) == ["unavailable", "invalid", "invalid", "invalid"]
    assert len(strong.requests) == 1


async def test_calls_side_by_side_cannot_overspend_and_none_is_left_running():
    model = always(Delayed(60, RED))
    runner = runner_for(Models(model), calls=3)
    assert await bound_that_stops(side_by_side(runner.run(pick()) for _ in range(20))) == "calls"
    assert len(model.requests) == 3
    assert verdicts(runner) == ["cancelled"] * 3


async def test_depth_counts_tasks_that_wait_on_each_other():
    runner = runner_for(Models(always(RED)), depth=2)
    first = await runner.run(pick())
    seconds = [await runner.run(pick(), after=[first]) for _ in range(5)]
    assert await bound_that_stops(runner.run(pick(), after=[first, *seconds])) == "depth"
    assert len(runner.calls) == 6


async def test_calls_past_the_parallel_bound_wait_their_turn():
    running, counts = [], []

    async def answer(request):
        running.append(request)
        counts.append(len(running))
        await asyncio.sleep(0)
        running.pop()
        return RED

    runner = runner_for(Models(ScriptedModel(answer)), parallel=2)
    results = await side_by_side(runner.run(pick(votes=3)) for _ in range(3))
    assert [result.answer for result in results] == [RED] * 3
    assert max(counts) == 2


async def test_a_prompt_past_the_token_bound_is_never_sent():
    model = always(RED)
    runner = runner_for(Models(model), prompt_tokens=1000)
    assert await bound_that_stops(runner.run(pick("word " * 1000))) == "prompt_tokens"
    assert model.requests == []


@pytest.mark.parametrize(("reported", "calls"), [(900, 2), (None, 1), (1, 32)])
async def test_the_providers_token_count_replaces_the_estimate(reported, calls):
    runner = runner_for(
        Models(always(Completion(RED.model_dump_json(), Usage(reported)))), prompt_tokens=2400
    )
    with pytest.raises(BudgetExhausted):
        while True:
            await runner.run(pick("word " * 900))
    assert len(runner.calls) == calls


async def test_the_wall_clock_ends_an_open_call_and_admits_no_other():
    second = always(RED)
    runner = runner_for(Models(always(Delayed(60, RED)), second), seconds=0.3)
    assert await bound_that_stops(runner.run(pick())) == "wall_clock"
    await asyncio.sleep(0.01)
    assert await bound_that_stops(runner.run(pick())) == "wall_clock"
    assert verdicts(runner) == ["cancelled"]
    assert second.requests == []


async def test_a_slow_call_fails_alone():
    runner = runner_for(Models(ScriptedModel({"pick": [Delayed(60, RED), RED]})), call_seconds=0.02)
    slow, quick = await side_by_side([runner.run(pick()), runner.run(pick())])
    assert (slow.failure, slow.error) == ("timeout", "scripted:model gave no answer in 0.02 s.")
    assert quick.answer == RED


def test_high_effort_triples_calls_and_tokens_and_doubles_time():
    assert UNDERSTANDING.at("low") == UNDERSTANDING.at("medium") == UNDERSTANDING
    high = UNDERSTANDING.but(calls=96, prompt_tokens=300_000, seconds=60, call_seconds=40)
    assert UNDERSTANDING.at("high") == high


def test_exhaustion_keeps_its_bound_between_processes():
    error = BudgetExhausted("depth")
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.bound, copy.code, str(copy)) == ("depth", "budget_exhausted", str(error))
