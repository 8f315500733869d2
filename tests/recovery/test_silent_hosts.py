import asyncio

import pytest

from turnledger.actors import channel


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setattr(channel, "SILENCE_SECONDS", 0.05)


async def slow_host(_, requests):
    await asyncio.sleep(0.3)
    return "life", [(number, "result", None) for number, *_ in requests]


async def test_a_silent_host_is_given_up():
    with pytest.raises(channel.HostLost, match="did not answer"):
        await channel.Channel(lambda *_: asyncio.Future()).call("ping", ())


async def test_a_host_with_a_backlog_is_waited_for_and_not_sent_everything_again():
    line = channel.Channel(slow_host)
    assert await asyncio.gather(*(line.call("ping", ()) for _ in range(10_000))) == [None] * 10_000
