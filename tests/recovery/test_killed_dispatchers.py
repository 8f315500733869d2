import asyncio
import signal

import pytest

from tests.recovery.lone_dispatcher import Warehouse
from tests.recovery.rig import events, process, unfinished, until
from tests.shop import app, codes, customer
from turnledger import OutboxDispatcher
from turnledger.testing.faults import Faults


@pytest.mark.parametrize(
    ("boundary", "deduplicates", "left_behind", "sent", "event"),
    [
        ("before_outbox_dispatch", False, "pending", 1, "send_completed"),
        ("after_outbox_dispatch", False, "dispatching", 1, "outcome_unknown"),
        ("after_outbox_dispatch", True, "dispatching", 2, "send_completed"),
    ],
)
async def test_a_killed_dispatchers_send_goes_again_only_if_it_never_left_or_the_remote_deduplicates(
    run_app, database_url, sql, tmp_path, boundary, deduplicates, left_behind, sent, event
):
    client = await run_app(app)
    chat = await customer(client, "381")
    await chat.click((await chat.send("cancel my order")).card, "confirm")
    traps, ledger = tmp_path / "traps", tmp_path / "ledger"
    trap = Faults(traps).arm(boundary)
    async with process("tests.recovery.lone_dispatcher", database_url, traps, ledger, deduplicates) as first:
        assert (await first.wait(), trap.pid) == (-signal.SIGKILL, first.pid)
    [(key, status)] = sql("SELECT id::text, status FROM turnledger.outbox")
    assert status == left_behind

    second = OutboxDispatcher(client, {"warehouse": Warehouse(ledger, deduplicates)}, backoff=(0, 0))
    running = asyncio.create_task(second.run())
    try:
        await until(lambda: events(sql, f"order.{event}") and not unfinished(sql))
    finally:
        running.cancel()
        await asyncio.wait([running])
    assert ledger.read_text().split() == [key] * sent
    told = [turn.reply for turn in (await chat.turns())[2:]]
    assert [receipt.event for reply in told for receipt in reply.receipts] == [event]
    assert ("verification_in_progress" in codes(told[-1])) == (event == "outcome_unknown")
