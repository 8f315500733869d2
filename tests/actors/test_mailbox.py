"""An actor takes one message at a time, whatever becomes of those who wait."""

import asyncio

import pytest

from turnledger.actors.mailbox import Mailboxes


async def test_an_actor_exists_only_while_it_has_mail():
    mailboxes, release = Mailboxes(lambda key: object()), asyncio.Event()

    async def hold(actor):
        await release.wait()
        return actor

    asked = [asyncio.create_task(mailboxes.ask("a", hold)) for _ in range(2)]
    await asyncio.sleep(0)
    assert len(mailboxes) == 1
    release.set()
    first, second = await asyncio.gather(*asked)
    assert (first is second, len(mailboxes)) == (True, 0)


@pytest.mark.parametrize("ticks_after_release", [None, 0, 1, 2])
async def test_a_caller_that_leaves_at_any_moment_holds_nobody_up(ticks_after_release):
    mailboxes, release, seen = Mailboxes(lambda key: object()), asyncio.Event(), []

    def message(name):
        async def take(actor):
            seen.append(name)
            await (release.wait() if name == "first" else asyncio.sleep(0))

        return asyncio.create_task(mailboxes.ask("a", take))

    asked = [message(name) for name in ("first", "leaver", "third", "fourth")]
    await asyncio.sleep(0)
    if ticks_after_release is None:
        asked[1].cancel()
    release.set()
    for _ in range(ticks_after_release or 0):
        await asyncio.sleep(0)
    asked[1].cancel()
    await asyncio.wait(asked, timeout=10)
    assert [name for name in seen if name != "leaver"] == ["first", "third", "fourth"]
    assert len(mailboxes) == 0


async def test_a_caller_that_left_frees_its_place_in_a_full_mailbox():
    mailboxes, release = Mailboxes(lambda key: None, waiting=1), asyncio.Event()
    running, leaver = (asyncio.create_task(mailboxes.ask("a", lambda _: release.wait())) for _ in range(2))
    await asyncio.sleep(0)
    leaver.cancel()
    await asyncio.wait([leaver])
    following = asyncio.create_task(mailboxes.ask("a", lambda _: release.wait()))
    await asyncio.sleep(0)
    release.set()
    assert await asyncio.gather(running, following) == [True, True]
