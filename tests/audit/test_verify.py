import asyncio

import pytest

from examples import retail
from tests.audit.counter import a_day, counter, customer, listed, odd_turns
from turnledger import Audit, Confirmation, InvalidInput, erase, redact
from turnledger.domain.values import CaseKey
from turnledger.journal.events import body_digest
from turnledger.journal.names import terms_of


def replaced(old, new, version):
    text = f"replace(convert_from(state, 'UTF8'), '{old}', '{new}')"
    return f"UPDATE events SET state = convert_to({text}, 'UTF8') WHERE originator_version = {version}"


def rewritten(table, column, old, new):
    return f"UPDATE {table} SET {column} = replace({column}::text, '{old}', '{new}')::json"


def swapped(column):
    return f"""UPDATE events SET {column} = -{column} WHERE {column} IN (2, 3);
        UPDATE events SET {column} = 5 + {column} WHERE {column} < 0"""


RECEIPT_FOR_A_CARD = """UPDATE turns t SET reply = other.reply, ending = other.ending
    FROM turns other WHERE t.seq = 2 AND other.seq = 3;
    UPDATE turns SET reply = replace(reply::text, '.1"', '.2"')::json,
        ending = replace(ending::text, '.1"', '.2"')::json WHERE seq = 2"""
TAMPERING = {
    "a payload is edited": (replaced('"amount":30', '"amount":3', 3), {"event_edited"}),
    "an envelope is garbled": (replaced('"revision"', "revision", 3), {"event_edited", "receipt_forged"}),
    "a revision is renumbered": (
        replaced('"revision":3', '"revision":7', 3),
        {"revision_broken", "receipt_forged"},
    ),
    "a middle event is deleted": (
        "DELETE FROM events WHERE originator_version = 2",
        {"event_missing", "receipt_forged"},
    ),
    "the last event is deleted with its command and turn": (
        """DELETE FROM events WHERE originator_version = 4; DELETE FROM commands WHERE versions = '{4}';
           DELETE FROM turns WHERE seq = 4""",
        {"event_missing"},
    ),
    "two events swap places": (swapped("originator_version"), {"event_reordered"}),
    "two events swap positions": (swapped("notification_id"), {"event_reordered"}),
    "a body is removed": (
        r"UPDATE events SET state = substring(state FOR position('\x0a' IN state)) WHERE notification_id = 2",
        {"body_removed"},
    ),
    "a redacted body is put back": ("INSERT INTO redactions VALUES (2, now(), 'x')", {"redaction_undone"}),
    "a command is deleted": (
        "DELETE FROM commands WHERE versions = '{3}'",
        {"event_without_command", "receipt_forged"},
    ),
    "a click becomes a plain request": (
        rewritten("commands", "header", "confirmed_interaction", "direct_safe_user_act"),
        {"command_unauthorized"},
    ),
    "another user is said to have clicked": (
        rewritten("commands", "header", '"by":"ada"', '"by":"bob"'),
        {"command_unauthorized"},
    ),
    "the card was declined": ("UPDATE cards SET option = 'decline'", {"command_unauthorized"}),
    "a header is emptied": ("UPDATE commands SET header = '[]'", {"command_damaged"}),
    "a receipt is forged": (RECEIPT_FOR_A_CARD, {"receipt_forged"}),
    "a receipt names another event": (
        rewritten("turns", "reply", '"event":"noted"', '"event":"refunded"'),
        {"receipt_forged"},
    ),
    "a receipt was not read back": ("UPDATE turns SET ending = '{}'", {"receipt_forged"}),
    "a snapshot is updated": (rewritten("order_snapshots", "state", "68", "99"), {"outside_write"}),
    "a snapshot is deleted": ("DELETE FROM order_snapshots", {"outside_write"}),
    "a snapshot is inserted": ("INSERT INTO order_snapshots VALUES ('shop', '9', '{}')", {"outside_write"}),
    "a case's row is deleted": ("DELETE FROM cases", {"case_missing"}),
    "a case's owner is changed": ("UPDATE cases SET owner = 'eve'", {"case_edited"}),
    "a case is made to look erased": (
        "UPDATE cases SET owner = NULL, label = NULL, terms = NULL, digest = NULL",
        {"case_edited"},
    ),
    "a snapshot is updated, and its digest emptied": (
        rewritten("order_snapshots", "state", "68", "99") + "; UPDATE cases SET digest = NULL",
        {"case_edited"},
    ),
    "a case's revision is raised": ("UPDATE cases SET revision = 9", {"revision_broken"}),
}
TABLES = ("events", "commands", "turns", "cards", "cases", "redactions", "order_snapshots")


async def test_each_kind_of_tampering_is_named(day, audit, tamper, database_url):
    tamper(";".join(f"CREATE TEMP TABLE kept_{name} AS TABLE {name}" for name in TABLES))
    found = {}
    for name, (statements, _) in TAMPERING.items():
        tamper(statements)
        found[name] = set((await audit.verify()).counts)
        tamper(";".join(f"DELETE FROM {name}; INSERT INTO {name} TABLE kept_{name}" for name in TABLES))
    assert found == {name: kinds for name, (_, kinds) in TAMPERING.items()}
    assert (await audit.verify()).clean


async def test_an_honest_journal_is_clean_and_all_of_it_is_counted(day, audit):
    await odd_turns(day)
    report = await audit.verify(await audit.seal())
    assert report.findings == () and report.clean
    assert (report.cases, report.events, report.commands, report.snapshots, report.sealed) == (
        2,
        11,
        9,
        2,
        11,
    )
    assert report.receipts == 10


async def test_a_finding_names_its_event_and_repeats_no_value(day, audit, tamper):
    tamper(replaced("fragile", "secret", 2))
    [finding] = (await audit.verify()).findings
    assert (finding.account, finding.case) == ("shop", ("order", "381"))
    assert finding.subject == day.noted.receipts[0].event_ids[0]
    assert "secret" not in finding.model_dump_json()


async def test_an_edit_with_a_fresh_digest_is_caught_by_the_snapshot_and_the_seal(day, audit, sql, tamper):
    seal = await audit.seal()
    [(state,)] = sql("SELECT state FROM turnledger.events WHERE originator_version = 3")
    body = state.partition(b"\n")[2]
    edited = body.replace(b"68]", b"99]")
    tamper(f"{replaced('68]', '99]', 3)}; {replaced(body_digest(body), body_digest(edited), 3)}")
    assert set((await audit.verify(str(seal))).counts) == {"snapshot_mismatch", "seal_broken"}


@pytest.mark.parametrize(
    "statements",
    [
        "DELETE FROM events WHERE notification_id = 1; DELETE FROM commands WHERE streams = '{{{0}}}';"
        "DELETE FROM cases WHERE id = 'a'; DELETE FROM order_snapshots WHERE id = 'a'",
        swapped("notification_id"),
        replaced("2030-01-01", "2029-01-01", 1),
        rewritten("commands", "header", '"ada"', '"bob"'),
    ],
    ids=["a whole case is deleted", "two cases swap", "a time is edited", "a command's user is edited"],
)
async def test_only_the_seal_catches_an_owner_who_covers_the_tracks(run_app, audit, sql, tamper, statements):
    await customer(await run_app(counter()), "a", "b", "c")
    seal = await audit.seal()
    tamper(statements.format(*sql("SELECT stream FROM turnledger.cases WHERE id = 'a'")[0]))
    assert (await audit.verify()).clean
    assert (await audit.verify(seal)).counts == {"seal_broken": 1}


async def test_a_seal_holds_through_later_turns_a_redaction_and_an_erasure(day, audit, sql, database_url):
    seal, of_account = await audit.seal(), await Audit(database_url, account="shop").seal()
    await odd_turns(day)
    sql("UPDATE turnledger.outbox SET status = 'failed'")
    await redact(database_url, day.noted.receipts[0].event_ids[0], account="shop", authority="dpo")
    assert (await day.chat.send("note after on 381")).receipts
    report = await audit.verify(f"\ufeff{seal}\r\n")
    assert (report.findings, report.redacted, report.sealed) == ((), 1, 4)
    await erase(database_url, account="shop", user="ada", authority="dpo")
    report = await audit.verify(str(of_account))
    assert (report.findings, report.redacted) == ((), report.events)
    assert await audit.seal(seal.position) == seal


async def test_a_seal_that_cannot_be_checked_is_refused(day, audit, database_url):
    seal = await audit.seal()
    for attempt in (audit.verify(str(seal)[:-1]), audit.verify(""), audit.seal(seal.position + 1)):
        with pytest.raises(InvalidInput):
            await attempt
    with pytest.raises(InvalidInput, match="not of this account"):
        await Audit(database_url, account="shop").verify(seal)


async def test_an_outside_write_is_reported_before_and_after_a_commit_notices_it(day, audit, tamper):
    tamper("UPDATE order_snapshots SET state = state::jsonb::json")
    assert (await audit.verify()).clean, "the same state, spelled otherwise"
    tamper("""UPDATE order_snapshots SET state = (state::jsonb || '{"balance": 7}')::json""")
    [waiting] = (await audit.verify()).findings
    await day.chat.send("note again on 381")
    [noticed] = (await audit.verify()).findings
    assert waiting.kind == noticed.kind == "outside_write"
    assert "after revision 4, changed balance" in waiting.detail
    assert "before revision 5, changed balance" in noticed.detail
    [change] = (await listed(audit.timeline("order", "381")))[-1].outside_changes
    assert (change.path, change.before, change.after) == (("balance",), 68, 7)


async def test_an_applications_own_tables_are_checked_only_with_the_application(run_app, database_url, sql):
    client = await run_app(retail.app)
    await retail.seed(client, "shop", "ada")
    chat = await client.conversation(account="shop", user="ada")
    await chat.click((await chat.send("cancel order 1002 because it is no longer needed")).card, "confirm")
    audit = Audit(database_url, retail.app)
    report, again = await audit.verify(), await audit.rerun()
    assert report.clean and report.snapshots == report.cases > 0 and not report.snapshots_not_checked
    assert (again.turns, again.differences) == (2, ())
    sql("UPDATE retail.payment_methods SET balance = balance + 1")
    assert (await audit.verify()).counts == {"outside_write": 1}
    blind = await Audit(database_url).verify()
    assert blind.snapshots == 0 and blind.snapshots_not_checked.keys() == retail.app.workflows.keys()


async def test_one_account_is_told_nothing_of_anothers_findings(day, database_url, tamper):
    await a_day(day.client, account="other")
    tamper("DELETE FROM events WHERE notification_id = 6")
    ours, theirs = [await Audit(database_url, account=name).verify() for name in ("shop", "other")]
    assert (ours.clean, ours.events, ours.commands, ours.receipts) == (True, 4, 4, 3)
    assert {finding.account for finding in theirs.findings} == {"other"}


async def test_verify_beside_live_turns_finds_nothing(run_app, audit):
    client, done = await run_app(counter()), asyncio.Event()

    async def talk(user):
        chat = await customer(client, user, user=user)
        while not done.is_set():
            await chat.click((await chat.send(f"refund 1 of {user}")).card, "confirm")

    talking, sizes = asyncio.gather(*(talk(f"u{n}") for n in range(4))), set()
    try:
        async with asyncio.timeout(120):
            while len(sizes) < 6:
                report = await audit.verify(await audit.seal())
                assert report.findings == ()
                sizes.add(report.events)
    finally:
        done.set()
        await talking


async def test_a_review_is_borne_out_only_by_the_operator_who_gave_it(run_app, database_url, tamper):
    app = counter(confirmation=Confirmation.HUMAN_PROFESSIONAL_REVIEW)
    client, audit = await run_app(app), Audit(database_url, app)
    asked = await (await customer(client, "381")).send("refund 30 of 381")
    [review] = (await audit.explain(asked.turn_id)).cards
    reply = await client.review(review.id, account="shop", operator="eve", approve=True)
    assert reply.receipts and (await audit.explain(reply.turn_id)).click.by == "eve"
    assert (await audit.verify()).clean and (await audit.rerun()).differences == ()
    tamper("UPDATE turns SET authority = NULL")
    assert (await audit.verify()).counts == {"command_unauthorized": 1}


@pytest.mark.parametrize("named", [{}, {"owner": lambda order: "ada"}], ids=["its creator", "its state"])
async def test_an_owner_is_borne_out_by_the_journal_even_if_the_row_agrees_with_itself(
    run_app, database_url, sql, named
):
    await customer(await run_app(app := counter(**named)), "381")
    assert (await Audit(database_url, app).verify()).clean
    terms = terms_of("shop", "eve", CaseKey("order", "381"), None)
    sql("UPDATE turnledger.cases SET owner = 'eve', terms = %s", terms)
    assert (await Audit(database_url, app).verify()).counts == {"case_edited": 1}


async def test_a_snapshot_is_still_checked_after_a_redaction_and_after_an_erasure(
    day, audit, sql, tamper, database_url
):
    sql("UPDATE turnledger.outbox SET status = 'failed'")
    await redact(database_url, day.noted.receipts[0].event_ids[0], account="shop", authority="dpo")
    await erase(database_url, account="shop", conversation=day.chat.id, authority="dpo")
    report = await audit.verify()
    assert (report.findings, report.snapshots, report.snapshots_not_checked) == ((), 1, {})
    tamper(rewritten("order_snapshots", "state", "68", "99"))
    assert (await audit.verify()).counts == {"outside_write": 1}
    await erase(database_url, account="shop", case=("order", "381"), authority="dpo")
    assert (await audit.verify()).clean
    tamper("INSERT INTO order_snapshots VALUES ('shop', '381', '{}')")
    [finding] = (await audit.verify()).findings
    assert finding.detail == "It was erased, and has a snapshot again."
