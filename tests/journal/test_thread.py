"""Whatever a job raises reaches its caller, and the thread goes on."""

import asyncio

import pytest

from turnledger.journal.thread import OneThread


@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
async def test_a_job_that_fails_is_answered_and_the_next_one_runs(raised, seen):
    def fail():
        raise raised

    thread = OneThread()
    with pytest.raises(seen):
        await asyncio.wait_for(thread.run(fail), 30)
    assert await thread.run(max, 1, 2) == 2
    thread.end()
