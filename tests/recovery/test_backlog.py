"""What a backlog costs, counted in rows read and in transactions."""

import asyncio

import pytest

from tests.recovery.parcels import ACCOUNT, AT_ONCE, Remote, app, shipping, told, until
from tests.recovery.test_dispatcher import claim
from turnledger import Completed, OutboxDispatcher, Retryable
from turnledger.journal.outbox import transaction
from turnledger.recovery.overview import overview
from turnledger.recovery.waves import Waves
from turnledger.testing.in_process import run_in_process

# Far more than a drain reads of its own rows, which varies with how its work falls into groups.
HISTORY = 20_000
SETTLED = """
    INSERT INTO turnledger.outbox (id, command_id, account, workflow, case_id, destination, status)
    SELECT gen_random_uuid(), command_id, account, workflow, case_id, destination, 'completed'
    FROM (SELECT * FROM turnledger.outbox LIMIT 1) one, generate_series(1, {0});
    INSERT INTO turnledger.inbox
        (id, stream, send_id, once, account, source, workflow, case_id, operation, status)
    SELECT gen_random_uuid(), stream, s.id, true, c.account, 'post', c.workflow, c.id, 'shipped', 'applied'
    FROM turnledger.outbox s, turnledger.cases c WHERE s.status = 'completed'"""
ROWS_READ = """SELECT sum(pg_stat_get{0}_tuples_returned(oid))::int FROM pg_class
    WHERE oid IN (SELECT unnest(ARRAY[indrelid, indexrelid]) FROM pg_index
        WHERE indrelid IN ('turnledger.outbox'::regclass, 'turnledger.inbox'::regclass))"""


async def test_a_drain_reads_no_settled_send_and_no_applied_delivery(database_url, sql):
    async with run_in_process(app, database_url) as client:
        await shipping(client, copies=20)
        sql(SETTLED.format(HISTORY))
        sql("SELECT pg_stat_force_next_flush()")
        [(before,)] = sql(ROWS_READ.format(""))
        assert (await OutboxDispatcher(client, {"post": Remote()}).run_once()).delivered == 20
    # A connection reports its counts as it ends.
    ours = "datname = current_database() AND application_name ^@ 'turnledger'"
    await until(lambda: sql(f"SELECT pid FROM pg_stat_activity WHERE {ours}"), [])
    assert 20 < sql(ROWS_READ.format(""))[0][0] - before < HISTORY / 2


async def test_listing_what_is_open_reads_no_settled_send(run_app, database_url, sql):
    await shipping(await run_app(app), copies=2)
    sql(SETTLED.format(HISTORY) + "; ANALYZE turnledger.outbox, turnledger.inbox")
    with transaction(database_url) as connection:
        sends, _ = overview(connection, None, (), 50)
        [(read,)] = connection.execute(ROWS_READ.format("_xact")).fetchall()
    assert len(sends) == 2 and 2 <= read < 50


async def test_verdicts_that_wait_together_are_stored_together_in_order_and_each_once(run_app, sql):
    client = await run_app(app)
    chat = await shipping(client, copies=8)
    first, *others = await client.outbox.claim(claim(seconds=60))
    verdicts = [(first, Retryable()), (first, Retryable())]
    verdicts += [(send, Completed({"code": str(n)})) for n, send in enumerate(others)]
    counted = await asyncio.gather(*(client.outbox.settle(*one, AT_ONCE) for one in verdicts))
    assert counted == [True, False, *[True] * 7]
    assert sql("SELECT count(DISTINCT xmin::text), count(due_at) FROM turnledger.inbox") == [(1, 1)]
    await client.outbox.drain(ACCOUNT, first.case)
    assert await told(chat) == [f"shipped {n}" for n in range(7)]


async def test_a_backlog_of_sends_drains_with_no_poll_to_wake_it(run_app):
    client = await run_app(app)
    for case in range(8):
        await shipping(client, str(case), copies=12)
    dispatcher = OutboxDispatcher(client, {"post": Remote()}, poll_seconds=600)
    assert (await asyncio.wait_for(dispatcher.run_once(), 60)).delivered == 96


@pytest.mark.parametrize(
    ("backlog", "full", "sending", "starts"),
    [
        (True, False, True, False),
        (False, False, True, True),
        (True, True, True, True),
        (True, False, False, True),
    ],
)
async def test_outcomes_gather_only_after_a_small_wave_behind_a_backlog_of_sends(
    backlog, full, sending, starts
):
    over = asyncio.Event()
    waves = Waves(600, over.set)
    if backlog:
        waves.note_backlog()
    waves.start([asyncio.create_task(asyncio.sleep(0))], full=full)
    assert not waves.may_start(sending=sending)
    await over.wait()
    assert waves.may_start(sending=sending) is starts
