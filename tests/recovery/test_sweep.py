import asyncio
from datetime import UTC, datetime, timedelta

import psycopg

from tests.recovery.rig import abandon_turns, answered, crash_postgres, events, texts, unfinished, until
from tests.shop import app, codes, customer, noting, orders
from turnledger import Unavailable, Understanding
from turnledger.journal.embedded import embedded_postgres
from turnledger.recovery.sweep import TURNS_AT_ONCE
from turnledger.testing.in_process import run_in_process


async def assert_settled_once(client, count):
    for name in map(str, range(count)):
        chat = await client.conversation(account="shop", user=name, key="web")
        assert [texts(turn.reply) for turn in await chat.turns()] == [["Noted: left"]]
        assert (await client.load_case(orders, name, account="shop")).state.notes == ["left"]


async def test_two_sweeps_at_once_settle_each_turn_once(run_app, database_url, sql):
    await abandon_turns(database_url, 60)
    client, _ = await asyncio.gather(run_app(app, lease_seconds=5), run_app(app, lease_seconds=5, hosts=2))
    await until(lambda: not unfinished(sql))
    await assert_settled_once(client, 60)
    assert sql("SELECT DISTINCT attempt FROM turnledger.turns") == [(2,)]


async def test_postgres_crashing_during_a_sweep_of_50_turns_settles_each_once(tmp_path):
    resumed = []

    def crash_at_the_tenth(point):
        if point == "after_journal_insert_before_commit":
            resumed.append(point)
            if len(resumed) == 10:
                crash_postgres(tmp_path)

    def all_finished():
        try:
            with psycopg.connect(url) as connection:
                query = "SELECT count(*) FROM turnledger.turns WHERE finished_at > pg_postmaster_start_time()"
                after_restart = connection.execute(query).fetchone()[0] if len(resumed) >= 10 else 0
                open_turns = "SELECT 1 FROM turnledger.turns WHERE finished_at IS NULL"
                return after_restart and not connection.execute(open_turns).fetchall()
        except psycopg.OperationalError:
            return False

    with embedded_postgres(tmp_path) as url:
        await abandon_turns(url, 50)
        async with run_in_process(app.but(faults=crash_at_the_tenth), url, lease_seconds=1) as client:
            await until(all_finished)
            await answered(lambda: assert_settled_once(client, 50))


async def test_callers_get_unavailable_while_the_database_refuses_and_are_served_after(
    run_app, postgres_url, sql
):
    chat = await customer(await run_app(app), "381")
    [(name,)] = sql("SELECT current_database()")
    with psycopg.connect(postgres_url, autocommit=True) as server:
        server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        sql(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        [refused] = await asyncio.gather(chat.send(acts=noting("once"), key="k"), return_exceptions=True)
        server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert isinstance(refused, Unavailable)
    assert (texts(await chat.send(acts=noting("once"), key="k")), events(sql)) == (["Noted: once"], 1)


async def test_older_live_turns_do_not_starve_an_abandoned_one(run_app, database_url, sql):
    go_on, count = asyncio.Event(), TURNS_AT_ONCE + 10

    class Slow:
        async def understand(self, scene):
            await go_on.wait()
            return Understanding()

    client = await run_app(app.but(interpreter=Slow()))
    chats = await asyncio.gather(*(customer(client, key=str(n)) for n in range(count)))
    live = asyncio.gather(*(chat.send("wait") for chat in chats))
    await until(lambda: unfinished(sql) == count)
    await abandon_turns(database_url, 1)
    await until(lambda: events(sql) == 1 and unfinished(sql) == count)
    go_on.set()
    await live
    assert sql("SELECT count(*) FROM turnledger.turns WHERE attempt > 1") == [(1,)]


async def test_a_card_expires_once_and_only_when_its_time_has_come(run_app, sql):
    now = [datetime.now(UTC)]
    client = await run_app(app.but(clock=lambda: now[0]))
    chat = await customer(client, "381")
    card = (await chat.send("cancel my order")).card
    assert await client.link.router.call(0, "expire_cards") == 0
    now[0] += timedelta(hours=25)
    other = await run_app(app.but(clock=lambda: now[0]))
    counts = await asyncio.gather(*(c.link.router.call(0, "expire_cards") for c in (client, other, client)))
    assert sorted(counts) == [0, 0, 1]
    assert sql("SELECT status FROM turnledger.commands WHERE turn_id IS NOT NULL") == [("failed",)]
    late = await chat.click(card, "confirm")
    assert ("expired" in codes(late), late.receipts) == (True, [])
