"""One timer for many waits behaves like a timer for each."""

import asyncio

import pytest

from turnledger.domain.timeout import Timeout


async def wait(timeout, event):
    try:
        with timeout:
            await event.wait()
    except TimeoutError:
        await asyncio.sleep(0)
        return "timed out", asyncio.current_task().cancelling()
    return "finished", asyncio.current_task().cancelling()


async def test_only_the_waits_that_outlast_it_end_and_their_tasks_go_on():
    timeout, at_once, never = Timeout(0.02), asyncio.Event(), asyncio.Event()
    at_once.set()
    waits = []
    for event in (at_once, never, never, at_once, never):
        waits.append(asyncio.create_task(wait(timeout, event)))
        await asyncio.sleep(0.015)
    async with asyncio.timeout(30):
        ends = await asyncio.gather(*waits)
    assert ends == [(end, 0) for end in ("finished", "timed out", "timed out", "finished", "timed out")]


async def test_a_later_wait_gets_its_own_full_time(monkeypatch):
    now, timeout, event = [0], Timeout(0.01), asyncio.Event()
    monkeypatch.setattr("turnledger.domain.timeout.monotonic", lambda: now[0])
    first = asyncio.create_task(wait(timeout, event))
    await asyncio.sleep(0)
    now[0] = 0.011
    second = asyncio.create_task(wait(timeout, event))
    assert await first == ("timed out", 0)
    event.set()
    assert await second == ("finished", 0)


@pytest.mark.parametrize("also_due", [False, True])
async def test_a_cancellation_from_outside_is_not_taken_for_a_timeout(also_due):
    timeout = Timeout(600)
    waiting = asyncio.create_task(wait(timeout, asyncio.Event()))
    await asyncio.sleep(0)
    waiting.cancel()
    if also_due:
        timeout._due[waiting] = 0
        timeout._expire()
    with pytest.raises(asyncio.CancelledError):
        await waiting
