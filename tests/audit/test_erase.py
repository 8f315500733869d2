import asyncio
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from examples import retail
from tests.audit.clinic import MARKER, Echo, app, charts, dump, patient, settle, traces, visit
from turnledger import Act, Audit, Conflict, InvalidInput, NotAllowed, NotFound, Question, erase, redact
from turnledger.journal.migrate import migrations

ERASED = "This content was erased."


@pytest.fixture
def forget(database_url):
    """Erases, and proves each time that a seal made before still holds."""

    async def run(**subject):
        seal = await Audit(database_url).seal()
        result = await erase(database_url, account="clinic", **{"authority": "dpo: request 17"} | subject)
        await assert_sound(database_url, subject.get("app", app), seal)
        return result

    return run


async def assert_sound(url, app, seal=None):
    audit = Audit(url, app)
    assert (await audit.verify(seal)).findings == ()
    assert (await audit.rerun()).differences == ()


def rows(url):
    return {line for line in dump(url).splitlines() if not line.startswith(("\\", "SELECT", "--"))}


def without_heartbeats(sql, url):
    hosts = tuple(id for (id,) in sql("SELECT id::text FROM turnledger.hosts"))
    return {row for row in rows(url) if not row.startswith(hosts)}


async def test_an_erased_user_is_nowhere_in_a_dump_and_everyone_else_is_untouched(
    run_app, database_url, sql, forget
):
    client = await run_app(app)
    await visit(await patient(client, "bob", "2", word="Bobword"), "2", "Bobword")
    await visit(await patient(client, "ada", "1", account="elsewhere", word="Otherword"), "1", "Otherword")
    settle(sql)
    others = without_heartbeats(sql, database_url)
    await visit(await patient(client, "ada", "1"), "1")
    await client.conversation(account="clinic", user="ada", key=MARKER, metadata={"name": MARKER})
    settle(sql)
    envelopes = "SELECT notification_id, topic, split_part(convert_from(state, 'UTF8'), E'\\n', 1) "
    envelopes += "FROM turnledger.events ORDER BY 1"
    before = sql(envelopes)
    assert any(MARKER.encode().hex() in line for line in traces(database_url))

    result = await forget(user="ada")

    assert traces(database_url) == []
    assert others <= rows(database_url)
    assert sql(envelopes) == before
    assert result.counts == {
        "conversations": 2,
        "cases": 1,
        "turns": 6,
        "cards": 2,
        "commands": 4,
        "events": 3,
        "sends": 1,
        "deliveries": 1,
    }
    assert sql("SELECT authority, kind, subject FROM turnledger.erasures") == [
        ("dpo: request 17", "user", "ada")
    ]
    again = await patient(client, "ada", "3", word="New")
    assert await again.turns() == [] and (await again.send("note hello on 3")).receipts


async def test_every_column_marked_erasable_is_filled_by_a_visit_and_emptied_by_erasure(
    run_app, database_url, sql, forget
):
    client = await run_app(app)
    await visit(chat := await patient(client, "ada", "1", "2"), "1")
    [receipt] = (await chat.send("note wrong on 2")).receipts
    await redact(database_url, receipt.event_ids[0], account="clinic", authority="dpo")
    settle(sql)
    columns = [
        (table, column)
        for text in migrations().values()
        for table, body in re.findall(
            r"(?:CREATE|ALTER) TABLE (\S+)(.*?;(?:  -- erasable)?)$", text, flags=re.S | re.M
        )
        for column in re.findall(r"^ +(?:ADD COLUMN )?(\w+) .*-- erasable", body, flags=re.M)
    ]

    def filled():
        return {f"{t}.{c}" for t, c in columns if sql(f"SELECT 1 FROM {t} WHERE {c} IS NOT NULL")}

    assert len(filled()) == len(columns) == sum(text.count("-- erasable") for text in migrations().values())
    await forget(user="ada")
    # These two keep the ids that tie receipts to events.
    assert filled() == {"turnledger.turns.reply", "turnledger.turns.ending"}


async def test_an_erased_case_leaves_no_copy_and_its_conversation_goes_on(run_app, database_url, sql, forget):
    client = await run_app(app)
    await patient(client, "ada", "2", word="Kept")
    chat = await patient(client, "ada", "1")
    await chat.send("note first on 2")
    noted = await visit(chat, "1")
    card = (await chat.turns())[-1].reply.card
    await chat.send(acts=[Act("chart.link", "2", {"to": "1"})])
    await chat.send("note second on 2")
    assert MARKER in (await chat.send(acts=[Act("chart.note", arguments={"text": "which?"})])).as_text()
    other = await client.conversation(account="clinic", user="ada")
    assert MARKER in (await other.send(questions=[Question(workflow="chart")])).as_text()
    stranger = await patient(client, "eve")
    refused = await stranger.send("note hello on 1")
    settle(sql)

    await forget(case=("chart", "1"), app=app)

    assert traces(database_url) == []
    with pytest.raises(NotFound):
        await client.load_case(charts, "1", account="clinic")
    turns = await chat.turns()
    assert [turn.input.text for turn in turns if turn.input] == ["note first on 2", "note second on 2"]
    assert [r.text for r in turns[-3].reply.receipts] == ["Noted: linked", ERASED]
    resent = await chat.send(f"note {MARKER} on 1", key="note-1")
    assert resent == turns[1].reply
    assert resent.blocks == (noted.receipts[0].but(text=ERASED, redacted=True),)
    [kept] = await stranger.turns()
    assert (kept.input.text, kept.reply) == ("note hello on 1", refused)
    assert not (await chat.click(card, "confirm")).receipts
    assert (await chat.send(acts=[Act("chart.note", arguments={"text": "third"})])).receipts
    assert (await client.load_case(charts, "2", account="clinic")).state.notes == ["first", "second", "third"]
    await assert_sound(database_url, app)
    assert traces(database_url) == []


async def test_values_given_before_a_case_existed_go_with_it(run_app, database_url, forget):
    chat = await patient(await run_app(app), "ada")
    await chat.send(acts=[Act("chart.open_chart", arguments={"name": MARKER})])
    [receipt] = (await chat.send(acts=[Act("chart.open_chart", arguments={"note": "new"})])).receipts
    await forget(case=receipt.case)
    assert traces(database_url) == []


async def test_an_erased_conversation_leaves_the_case_as_it_is(run_app, database_url, forget):
    client = await run_app(app)
    chat = await patient(client, "ada", "1", word="Kept")
    await chat.send("note stays on 1")
    await chat.send(MARKER, acts=[Act("chart.prescribe", "1", {"drug": MARKER, "dose": 1})])
    await chat.send(acts=[Act("chart.prescribe", "1", {"drug": MARKER, "dose": 2})])

    await forget(conversation=chat.id)

    assert traces(database_url) == []
    with pytest.raises(NotFound):
        await chat.send("note more on 1")
    await (await patient(client, "ada")).send("note more on 1")
    assert (await client.load_case(charts, "1", account="clinic")).state.notes == ["stays", "more"]
    await assert_sound(database_url, app)


async def test_redaction_takes_one_body_and_the_words_of_its_receipts(run_app, database_url, sql):
    chat = await patient(await run_app(app), "ada", "1", word="Kept")
    acts = [Act("chart.note", "1", {"text": "one"}), Act("chart.prescribe", "1", {"drug": "two", "dose": 2})]
    first, second = (await chat.send(acts=acts, key="k")).receipts
    for _ in range(2):
        await redact(database_url, second.event_ids[0], account="clinic", authority="court order")

    reply = await chat.send(acts=acts, key="k")
    assert reply.receipts == [first, second.but(text=ERASED, redacted=True)]
    assert "two" not in reply.stored()
    assert sql("SELECT position, authority FROM turnledger.redactions") == [(3, "court order")]
    assert len(sql("SELECT 1 FROM turnledger.erasures")) == 1
    await chat.send("note three on 1")
    states = [
        bytes(state) for (state,) in sql("SELECT state FROM turnledger.events ORDER BY notification_id")
    ]
    assert [state.endswith(b"\n") for state in states] == [False, False, True, False]
    assert b'"rebased":"erased"' in states[3]
    await assert_sound(database_url, app)


async def test_a_preview_changes_nothing_and_a_second_erasure_finds_nothing(
    run_app, database_url, sql, forget
):
    await visit(await patient(await run_app(app), "ada", "1"), "1")
    settle(sql)
    before = without_heartbeats(sql, database_url)
    preview = await forget(case=("chart", "1"), preview=True)
    assert without_heartbeats(sql, database_url) == before and preview.erased_at is None

    first = await forget(case=("chart", "1"))
    after = without_heartbeats(sql, database_url)
    second = await forget(case=("chart", "1"))
    assert first.counts == preview.counts and not any(second.counts.values())
    assert without_heartbeats(sql, database_url) == after and second.erased_at == first.erased_at


async def test_an_unsettled_send_is_named_and_nothing_is_erased(run_app, sql, forget):
    await visit(await patient(await run_app(app), "ada", "1"), "1")
    [(send,)] = sql("SELECT id::text FROM turnledger.outbox")
    for status in ("pending", "dispatching", "outcome_unknown"):
        sql("UPDATE turnledger.outbox SET status = %s", status)
        assert [(one.id, one.status) for one in (await forget(user="ada", preview=True)).unsettled] == [
            (send, status)
        ]
        with pytest.raises(Conflict, match=send) as refusal:
            await forget(user="ada")
        assert refusal.value.code == "unsettled_sends"
    assert sql("SELECT payload ->> 'why' FROM turnledger.outbox") == [(MARKER,)]
    assert sql("SELECT 1 FROM turnledger.redactions") == []


@pytest.mark.parametrize(
    ("text", "subject", "committed"),
    [
        (f"note {MARKER} on 1", {"user": "ada"}, True),
        (f"note {MARKER} on 1", {"case": ("chart", "1")}, True),
        ("status", {"case": ("chart", "1")}, False),
    ],
    ids=["its user", "its case", "a case that it only read"],
)
async def test_a_turn_in_flight_cannot_write_the_data_back(
    run_app, database_url, sql, forget, text, subject, committed
):
    narrator = Echo(hold=asyncio.Event())
    chat = await patient(await run_app(app.but(narrator=narrator)), "ada", "1")
    turn = asyncio.create_task(chat.send(text))
    await narrator.holding.wait()

    await forget(**subject, app=app)
    narrator.hold.set()
    [reply] = await asyncio.gather(turn, return_exceptions=True)

    assert traces(database_url) == []
    assert sql("SELECT phase, attempt > 1 FROM turnledger.turns") == [("delivered", True)]
    if "user" in subject:
        assert isinstance(reply, NotFound)
    else:
        assert [receipt.text for receipt in reply.receipts] == [ERASED] * committed


async def test_a_turn_that_was_admitted_before_the_erasure_commits_nothing(
    run_app, database_url, sql, forget
):
    def erase_now(point):
        if point == "after_journal_insert_before_commit":
            with ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, forget(case=("chart", "1"))).result()

    chat = await patient(await run_app(app.but(faults=erase_now)), "ada", "1")
    reply = await chat.send(f"note {MARKER} on 1")
    assert reply.as_text() == ERASED and traces(database_url) == []
    assert sql("SELECT status FROM turnledger.commands WHERE turn_id IS NOT NULL") == [("failed",)]


async def test_the_applications_own_tables_are_erased_by_its_hook_or_else_named(
    run_app, database_url, sql, forget
):
    client = await run_app(retail.app)
    for user in ("ada", "bob"):
        await retail.seed(client, "clinic", user)
    sql("INSERT INTO retail.orders SELECT account, '9', 'ada', status, address FROM retail.orders LIMIT 1")

    assert (await forget(case=("order", "1001"))).kept == (("order", "1001"),)
    sql("UPDATE retail.orders SET user_id = 'bob' WHERE id = '1003'")
    assert (
        await erase(database_url, account="clinic", authority="dpo", user="ada", app=retail.app)
    ).kept == ()
    assert sql("SELECT id FROM retail.orders ORDER BY id") == [("1003",), ("1004",), ("1005",), ("1006",)]
    assert sql("SELECT DISTINCT user_id FROM retail.payment_methods") == [("bob",)]


async def test_a_wrong_subject_is_refused(run_app, database_url, forget):
    chat = await patient(await run_app(app), "ada", "1", account="elsewhere")
    [receipt] = (await chat.send("note hello on 1")).receipts
    for subject in (
        {"user": "ada"},
        {"case": ("chart", "1")},
        {"conversation": chat.id},
        {"conversation": "x"},
    ):
        with pytest.raises(NotFound):
            await forget(**subject)
    with pytest.raises(NotFound):
        await redact(database_url, receipt.event_ids[0], account="clinic", authority="dpo")
    for subject in ({}, {"user": "a", "conversation": "b"}, {"case": "1"}, {"user": "a", "authority": " "}):
        with pytest.raises(InvalidInput):
            await forget(**subject)


async def test_the_command_acts_only_when_told_to(run_app, database_url):
    await patient(await run_app(app), "ada", "1")

    async def command(*more):
        given = ["erase", "--database-url", database_url, "--account", "clinic", "--authority", "dpo", *more]
        line = [sys.executable, "-m", "turnledger.cli", *given]
        return await asyncio.to_thread(subprocess.run, line, input="", capture_output=True, text=True)

    unasked = await command("--case", "chart/1")
    assert unasked.returncode == 1 and "Would erase case chart/1" in unasked.stdout and traces(database_url)
    done = await command("--case", "chart/1", "--yes", "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["counts"]["events"] == 1
    assert traces(database_url) == []


async def test_a_hook_that_fails_leaves_everything_as_it_was(run_app, database_url, sql, forget):
    await retail.seed(await run_app(retail.app), "clinic", "ada")
    sql("CREATE TABLE invoices (account text, id text, FOREIGN KEY (account, id) REFERENCES retail.orders)")
    sql("INSERT INTO invoices VALUES ('clinic', '1003')")
    before = without_heartbeats(sql, database_url)
    with pytest.raises(NotAllowed, match="invoices"):
        await forget(user="ada", app=retail.app)
    assert without_heartbeats(sql, database_url) == before


async def test_erasure_amid_traffic_leaves_no_trace_and_costs_other_users_no_turn(
    run_app, database_url, forget
):
    client = await run_app(app)
    await patient(client, "ada", "1")
    bob = await patient(client, "bob", "2", word="Kept")
    busy, replies = asyncio.Event(), []

    async def keep_sending(chat, text):
        while not erasing.done():
            replies.append((chat, await chat.send(text)))
            if len(replies) > 20:
                busy.set()

    async def erase_when_busy():
        await busy.wait()
        await forget(case=("chart", "1"), app=app)

    chats = [await client.conversation(account="clinic", user="ada") for _ in range(6)]
    texts = ["status", "list the notes of 1", "note more on 1"] * 2
    erasing = asyncio.create_task(erase_when_busy())
    await asyncio.gather(erasing, keep_sending(bob, "note more on 2"), *map(keep_sending, chats, texts))

    assert traces(database_url) == []
    assert {reply.receipts[0].text for chat, reply in replies if chat is bob} == {"Noted: more"}
