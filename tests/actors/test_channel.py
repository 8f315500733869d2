"""The calling end: it spares a host that has no room, and outlives a listener that fails."""

import asyncio

import pytest

from tests.shop import app, customer, noting
from turnledger import Busy
from turnledger.actors import channel
from turnledger.actors.channel import Channel, HostBusy, Switchboard


@pytest.fixture
async def crowded(monkeypatch):
    """A host with room for two requests, each of which waits for its own release. Time stands still."""
    monkeypatch.setattr(channel, "monotonic", lambda: 0)
    releases = []

    def handle(method, args, listener):
        if sum(not release.done() for release in releases) == 2:
            raise HostBusy("No room.")
        releases.append(asyncio.get_running_loop().create_future())
        return releases[-1]

    line = Channel(Switchboard(handle).exchange)
    held = [line.call("turn", ()) for _ in range(2)]
    assert not line.is_full
    yield line, held, releases
    for release in releases:
        release.done() or release.set_result(None)
    await asyncio.gather(*held)


async def test_after_a_refusal_each_answer_makes_room_for_one_more(crowded):
    line, held, releases = crowded
    with pytest.raises(Busy):
        await line.call("turn", ())
    assert line.is_full
    releases[0].set_result(None)
    await held[0]
    assert not line.is_full
    held.append(line.call("turn", ()))
    assert line.is_full
    while len(releases) < 3:
        await asyncio.sleep(0.01)


@pytest.mark.parametrize(("growth", "seconds"), [(100, 0.011), (0, channel.FULL_SECONDS)])
async def test_room_grows_after_a_refusal_until_it_is_forgotten(crowded, monkeypatch, growth, seconds):
    monkeypatch.setattr(channel, "ROOM_A_SECOND", growth)
    line, _, _ = crowded
    with pytest.raises(Busy):
        await line.call("turn", ())
    assert line.is_full
    monkeypatch.setattr(channel, "monotonic", lambda: seconds)
    assert not line.is_full


async def test_a_turn_for_a_full_host_is_refused_before_it_is_sent(run_app, sql, monkeypatch):
    chat = await customer(await run_app(app), "381")
    monkeypatch.setattr(Channel, "is_full", True)
    with pytest.raises(Busy) as refusal:
        await chat.send(acts=noting("x"))
    assert refusal.value.code == "busy"
    assert sql("SELECT count(*) FROM turnledger.turns") == [(0,)]


async def test_a_listener_that_fails_keeps_no_answer_from_anyone():
    async def handle(method, args, listener):
        if listener:
            listener("working")
        return method

    asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)
    line = Channel(Switchboard(handle).exchange)
    answers = asyncio.gather(line.call("first", (), lambda _: 1 / 0), line.call("second", ()))
    assert await asyncio.wait_for(answers, 30) == ["first", "second"]
    asyncio.get_running_loop().set_exception_handler(None)
