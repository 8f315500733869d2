import asyncio
import json
from uuid import uuid4

import pytest
from psycopg.conninfo import make_conninfo
from typer.testing import CliRunner

from tests.audit.counter import counter
from turnledger import Act, Audit, SetupError
from turnledger.cli import build

app, stricter = counter(), counter(most=20)


@pytest.fixture
def reader_url(day, database_url, sql):
    role = f"auditor_{uuid4().hex}"
    sql(f"CREATE ROLE {role}; GRANT pg_read_all_data TO {role}")
    yield make_conninfo(database_url, options=f"-c role={role}")
    sql(f"DROP ROLE {role}")


@pytest.fixture
def cli(reader_url, monkeypatch):
    # Only the main thread may handle signals, and there the test's own loop is running.
    monkeypatch.setattr("turnledger.cli.audit_commands.run", asyncio.run)
    commands = build()

    async def run(*arguments, status=0):
        given = ["audit", *arguments, "--database-url", reader_url]
        result = await asyncio.to_thread(CliRunner().invoke, commands, given, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout

    return run


async def test_every_command_works_with_a_role_that_can_only_read(day, cli):
    assert "balance: 100 → 68" in await cli("replay", "order/381")
    assert json.loads(await cli("replay", "order/381", "--at", "2031-01-01", "--json"))["revision"] == 4
    assert len((await cli("replay", day.chat.id, "--json")).splitlines()) == 4
    why = await cli("explain", day.refunded.receipts[0].id)
    assert why.index('said "refund 30 of 381"') < why.index('ada clicked "Confirm"')
    assert "The seal holds" in await cli("verify", "--seal", await cli("seal"))
    assert len((await cli("export", "--format", "csv", "--case", "order/381")).splitlines()) == 5
    rerun = ("replay", "--rerun", "--app")
    assert "4 turns: no difference" in await cli(*rerun, "tests.audit.test_audit_commands:app")
    assert "rejected" in await cli(*rerun, "tests.audit.test_audit_commands:stricter", status=1)


async def test_a_finding_fails_verify_and_outside_writes_can_be_allowed(cli, tamper):
    tamper("DELETE FROM order_snapshots")
    assert "outside_write: shop order/381" in await cli("verify", status=1)
    assert json.loads(await cli("verify", "--json", "--allow-outside-writes"))["counts"] == {
        "outside_write": 1
    }
    tamper("DELETE FROM events WHERE originator_version = 1")
    assert "event_missing" in await cli("verify", "--allow-outside-writes", status=1)


async def test_stored_text_cannot_drive_the_terminal_or_fake_a_line(day, cli):
    await day.chat.send(acts=[Act("order.note", "381", {"text": "\x1b[2J\x9b\norder 381, revision 99"})])
    for shown in (await cli("replay", "order/381"), await cli("explain", "order/381", "--json")):
        assert not {"\x1b", "\x9b"} & set(shown) and "\norder 381, revision 99" not in shown


async def test_a_database_with_no_journal_is_not_reported_clean(database_url):
    with pytest.raises(SetupError, match="no journal"):
        await Audit(database_url).verify()
