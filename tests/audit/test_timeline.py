import asyncio
from contextlib import aclosing
from datetime import datetime, timedelta

import pytest

from tests.audit.counter import OPENING, a_day, listed
from turnledger import Audit, InvalidInput, NotFound, erase, redact


async def test_a_timeline_gives_each_commit_with_its_change_and_state(day, audit):
    commits = await listed(audit.timeline("order", "381"))
    assert [[event.name for event in commit.events] for commit in commits] == [
        ["case_created"],
        ["noted"],
        ["refunded"],
        ["noted"],
    ]
    assert [(c.path, c.before, c.after) for c in commits[2].changes] == [(("balance",), 100, 68)]
    assert commits[3].state == {"balance": 68, "notes": ["fragile", "thanks"]}
    assert await listed(audit.timeline("order", "381", after=1, limit=2)) == commits[1:3]
    assert await audit.state("order", "381", revision=2) == commits[1]
    assert await audit.state("order", "381", at=commits[2].at - timedelta(seconds=1)) == commits[1]
    assert await audit.state("order", "381", at=commits[2].at) == commits[2]
    for missing in ({"revision": 5}, {"at": OPENING - timedelta(days=1)}):
        with pytest.raises(NotFound):
            await audit.state("order", "381", **missing)
    with pytest.raises(InvalidInput, match="time zone"):
        await audit.state("order", "381", at=datetime.fromisoformat("2030-01-01"))


async def test_a_state_is_never_guessed_across_a_redaction_or_an_edit(day, audit, database_url, tamper):
    await redact(database_url, day.noted.receipts[0].event_ids[0], account="shop", authority="dpo")
    await day.chat.send("note after on 381")
    commits = await listed(audit.timeline("order", "381"))
    assert [commit.gap for commit in commits] == [None, "erased", "erased", "erased", None]
    assert commits[1].events[0].redaction.authority == "dpo"
    assert (commits[2].state, commits[4].state["balance"]) == (None, 68)
    tamper("UPDATE events SET state = state || ' ' WHERE originator_version = 5")
    assert (await audit.state("order", "381")).gap == "damaged"


async def test_a_receipt_is_explained_down_to_the_words_the_click_and_the_card(day, audit):
    receipt = day.refunded.receipts[0]
    why = await audit.explain(receipt.id)
    assert why == await audit.explain(receipt.event_ids[0]) == await audit.explain(day.refunded.turn_id)
    assert (why.account, why.conversation, why.user) == ("shop", day.chat.id, "ada")
    assert [(one.case, one.revision) for one in why.loaded] == [(("order", "381"), 2)]
    assert (why.click.by, why.click.label, why.click.card) == ("ada", "Confirm", day.asked.card)
    asked = why.click.asked_in
    assert {quote.argument: quote.text for quote in asked.words} == {None: "refund 30 of 381", "amount": "30"}
    assert [card.status for card in asked.cards] == ["resolved"] and not asked.commits
    [command] = why.commands
    assert (command.authorized, command.facts, command.events) == (True, {"charge": 2}, receipt.event_ids)
    assert [(send.destination, send.status) for send in why.sends] == [("bank", "pending")]
    assert why.blocks == day.refunded.blocks and why.commits[0].revision == 3


async def test_a_case_and_a_conversation_are_explained_turn_by_turn(day, audit):
    created, noted, refunded, thanked = await listed(audit.explain_case("order", "381"))
    assert (created.turn, created.commands[0].origin.kind) == (None, "internal_policy")
    turns = [one.turn for one in await listed(audit.conversation(day.chat.id))]
    assert turns == [noted.turn, day.asked.turn_id, refunded.turn, thanked.turn]


async def test_an_erased_turn_still_says_who_clicked_and_nothing_more(day, audit, database_url, sql):
    sql("UPDATE turnledger.outbox SET status = 'failed'")
    await erase(database_url, account="shop", user="ada", authority="dpo")
    why = await audit.explain(day.refunded.receipts[0].id)
    assert (why.erased, why.input, why.click.by, why.click.card) == (True, None, "ada", None)
    assert why.commands[0].arguments is None and why.commits[0].gap == "erased"


async def test_another_accounts_records_read_as_not_found(day, audit, database_url):
    other = Audit(database_url, account="other")
    receipt = day.refunded.receipts[0]
    for subject in (day.refunded.turn_id, receipt.id, receipt.event_ids[0], "", "r'; --", "\x00"):
        with pytest.raises(NotFound):
            await other.explain(subject)
    for stream in (other.timeline("order", "381"), other.conversation(day.chat.id)):
        with pytest.raises(NotFound):
            await listed(stream)
    assert await listed(other.export()) == [] and (await other.events()).events == ()
    await a_day(day.client, account="other")
    with pytest.raises(InvalidInput, match="Several accounts"):
        await audit.state("order", "381")


async def test_a_reader_who_leaves_early_frees_its_connection(day, audit, sql):
    for number in range(40):
        await day.chat.send(f"note {number} on 381")
    open_ones = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name = %s"
    async with aclosing(audit.conversation(day.chat.id)) as turns:
        await anext(turns)
        assert sql(open_ones, "turnledger-audit")
    async with asyncio.timeout(30):
        while sql(open_ones, "turnledger-audit"):
            await asyncio.sleep(0.02)
