"""Commits whose host froze, or whose COMMIT or its answer went astray."""

import asyncio
import signal
from contextlib import AsyncExitStack

import pytest

from benchmarks.proxy import proxied
from tests.recovery.rig import DEADLINE, answered, events, process, texts, unfinished, until
from tests.shop import app, customer, noting, orders
from turnledger import Limits, Reply, Unavailable
from turnledger.testing.faults import Faults
from turnledger.testing.in_process import run_in_process

ADVISORY_LOCKS = """SELECT granted FROM pg_locks
WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


@pytest.fixture
async def proxy(database_url):
    async with proxied(database_url) as proxy:
        yield proxy


@pytest.fixture
async def behind_proxy(proxy):
    async with AsyncExitStack() as stack:
        yield lambda app: stack.enter_async_context(run_in_process(app, proxy.url, lease_seconds=1))


async def notes(client, case="381"):
    return (await client.load_case(orders, case, account="shop")).state.notes


async def test_a_host_frozen_before_its_commit_and_thawed_after_a_takeover_is_refused(
    run_app, database_url, sql, tmp_path
):
    client = await run_app(app, lease_seconds=1)
    chat = await customer(client, "381")
    trap = Faults(tmp_path).arm("after_journal_insert_before_commit", "freeze")
    async with process("tests.recovery.lone_host", database_url, tmp_path) as host, asyncio.timeout(DEADLINE):
        assert await trap.fired() == host.pid
        await until(lambda: not unfinished(sql))
        host.send_signal(signal.SIGCONT)
        printed, log = await host.communicate()
    assert b"Another attempt has taken this turn over." in log
    assert [turn.reply for turn in await chat.turns()] == [Reply.model_validate_json(printed)]
    assert (await notes(client), events(sql)) == (["once"], 1)


async def test_a_host_frozen_with_the_journal_lock_is_evicted_and_the_others_go_on(
    run_app, proxy, sql, tmp_path
):
    client = await run_app(app, lease_seconds=1)
    await customer(client, "381")
    other = await customer(client, "402", user="bo")
    ambush = proxy.ambush("hold")
    async with process("tests.recovery.lone_host", proxy.url, tmp_path) as host, asyncio.timeout(DEADLINE):
        await ambush.sprung.wait()
        host.send_signal(signal.SIGSTOP)
        await until(lambda: sql(ADVISORY_LOCKS) == [(True,)])
        assert texts(await other.send(acts=noting("past", "402"))) == ["Noted: past"]
        # Had it waited out the commit's own time limit, it would have needed another attempt.
        assert sql("SELECT attempt FROM turnledger.turns WHERE conversation_id = %s", other.id) == [(1,)]
        ambush.verdict.set_result(True)
        host.send_signal(signal.SIGCONT)
        printed, _ = await host.communicate()
    assert texts(Reply.model_validate_json(printed)) == ["Noted: once"]
    assert await notes(client) == ["once"]


async def test_a_commit_whose_answer_is_dropped_has_one_effect_and_a_success_receipt(
    behind_proxy, proxy, sql
):
    client = await behind_proxy(app)
    chat = await customer(client, "381")
    ambush = proxy.ambush("drop_answer")
    reply = await chat.send(acts=noting("once"))
    assert ambush.sprung.is_set()
    assert (texts(reply), reply.notices) == (["Noted: once"], [])
    assert (await notes(client), events(sql)) == (["once"], 1)


@pytest.mark.parametrize("arrives", [True, False], ids=["arrives_late", "never_arrives"])
async def test_a_commit_that_times_out_is_fenced_and_read_again_before_anything_is_said(
    behind_proxy, proxy, sql, arrives
):
    client = await behind_proxy(app.but(limits=Limits(commit_seconds=1.5)))
    chat = await answered(lambda: customer(client, "381"))
    ambush = proxy.ambush("hold")
    sending = asyncio.create_task(answered(lambda: chat.send(acts=noting("once"), key="k")))
    await ambush.sprung.wait()
    fence = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%%attempt + 1%%'"
    await until(lambda: sql(fence) or sending.done())
    assert (sending.done(), events(sql)) == (False, 0)
    ambush.verdict.set_result(arrives)
    reply = await sending
    assert (texts(reply), reply.notices) == (["Noted: once"], [])
    assert (await notes(client), events(sql)) == (["once"], 1)


async def test_a_silent_database_gets_callers_unavailable_and_nothing_queues_up(behind_proxy, proxy, sql):
    # No other time limit can answer within the test's deadline.
    client = await behind_proxy(app.but(limits=Limits(commit_seconds=10 * DEADLINE)))
    chat = await customer(client, "381")
    proxy.flowing.clear()
    async with asyncio.timeout(DEADLINE):
        for key in ["waiting", *map(str, range(100))]:
            with pytest.raises(Unavailable, match="database does not answer"):
                await chat.send(acts=noting(key), key=key)
    proxy.flowing.set()
    assert texts(await answered(lambda: chat.send(acts=noting("back"), key="back"))) == ["Noted: back"]
    assert await notes(client) == ["waiting", "back"]
