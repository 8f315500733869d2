"""The work of an audit or an erasure grows no faster than what it is asked about."""

import tracemalloc

import pytest

from tests.audit import clinic
from tests.audit.counter import counter, customer, listed
from tests.recovery import parcels
from turnledger import Act, Audit, OutboxDispatcher, Unknown, erase
from turnledger.audit import revisions
from turnledger.domain.values import CaseKey, stream_id
from turnledger.journal.erasure import open_records
from turnledger.journal.history import History

WHO = {"account": "clinic", "authority": "dpo"}


async def test_a_rerun_reads_each_event_a_few_times_however_cases_interleave(
    run_app, database_url, monkeypatch
):
    chat = await customer(await run_app(counter()), "long", "short")
    for turn in range(60):
        await chat.send(acts=[Act("order.note", "short" if turn % 6 == 0 else "long", {"text": "x"})])
    read, rows = [], History.rows

    def counting(self, statement, /, **parameters):
        found = rows(self, statement, **parameters)
        read.extend(found if statement == "audit_stream" else ())
        return found

    monkeypatch.setattr(History, "rows", counting)
    monkeypatch.setattr(revisions, "_RECENT_BYTES", 5_000)
    report = await Audit(database_url, counter()).rerun()
    assert (report.turns, report.differences) == (60, ())
    assert len(read) <= 4 * 62


async def test_erasure_finds_a_commands_event_without_reading_its_whole_case(run_app, database_url, sql):
    chat = await clinic.patient(await run_app(clinic.app), "ada", "1")
    for _ in range(4):
        await chat.send(acts=[Act("chart.note", "1", {"text": str(n)}) for n in range(25)])
    commands = {id for (id,) in sql("SELECT id::text FROM turnledger.commands")}
    other = [stream_id("clinic", CaseKey("chart", "2"))]
    with (
        open_records(database_url, "clinic", {}, read_only=True) as records,
        records._connection.transaction(),
    ):
        records._connection.execute("SET enable_seqscan = off")
        assert len(records.run("erasure_events", streams=other, commands=commands)) == 101
        read = "SELECT pg_stat_get_xact_tuples_returned('turnledger.events_pkey'::regclass)"
        assert records._connection.execute(read).fetchall() == [(101,)]


@pytest.mark.parametrize("whole", [True, False], ids=["the conversation", "a case in it"])
async def test_erasure_holds_only_a_few_turns_of_a_conversation_at_a_time(run_app, database_url, sql, whole):
    chat = await clinic.patient(await run_app(clinic.app), "ada", "1")
    await chat.send(acts=[Act("chart.prescribe", "1", {"drug": "x" * 4_000, "dose": 1})])
    sql(
        """INSERT INTO turnledger.turns
               (id, conversation_id, owner, seq, received_at, finished_at, phase, input, reply)
           SELECT gen_random_uuid(), conversation_id, owner, n, now(), now(), phase, input, reply
           FROM turnledger.turns, generate_series(2, 1000) AS n"""
    )
    [(stored,)] = sql("SELECT sum(length(input::text) + length(reply::text)) FROM turnledger.turns")
    subject = {"conversation": chat.id} if whole else {"case": ("chart", "1")}
    tracemalloc.start()
    try:
        result = await erase(database_url, preview=True, **subject, **WHO)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.counts["turns"] == 1000 and peak < stored / 4


@pytest.mark.parametrize("cases", [1, 40])
async def test_a_strangers_copy_is_found_among_few_ids_and_among_many(run_app, database_url, cases):
    client = await run_app(clinic.app)
    await clinic.patient(client, "ada", 'a"1', *map(str, range(1, cases)))
    asker, other = await clinic.patient(client, "eve"), await clinic.patient(client, "bob")
    await asker.send(acts=[Act("chart.note", 'a"1', {"text": "x"})])
    await other.send(acts=[Act("chart.note", "b", {"text": "x"})])
    told = []
    await erase(database_url, user="ada", preview=True, progress=lambda *step: told.append(step), **WHO)
    assert told[-1] == ("conversations", 2)


async def test_explain_lists_thousands_of_sends_and_names_an_attempt_as_its_event_does(run_app, database_url):
    client, audit = await run_app(parcels.app), Audit(database_url)
    await parcels.shipping(client, "many", to="nowhere", copies=8_200)
    await parcels.shipping(client, "one")
    await OutboxDispatcher(client, {"post": parcels.Remote(Unknown())}).run_once()
    assert len((await listed(audit.explain_case("parcel", "many")))[1].sends) == 8_200
    _, shipped, ended = await listed(audit.explain_case("parcel", "one"))
    assert shipped.sends[0].unsettled_attempt == ended.commits[0].events[0].payload["attempt"]
