import json

import pytest

from tests.recovery.rig import abandon_turns, events, process, unfinished
from tests.shop import app, customer
from turnledger import InvalidInput, NotAllowed, SetupError
from turnledger.journal.migrate import migrate
from turnledger.journal.outbox import Outbox, transaction
from turnledger.testing.faults import Faults


async def cli(*arguments):
    async with process("turnledger.cli", *arguments) as command:
        printed, errors = await command.communicate()
    return command.returncode, printed.decode(), errors.decode()


async def test_status_shows_what_a_crash_left_and_recover_settles_it(database_url, sql):
    await abandon_turns(database_url, 3)
    code, printed, _ = await cli("status", "--database-url", database_url)
    assert (code, "Unfinished turns  3 (3 with no live host" in printed) == (0, True)

    code, printed, _ = await cli("recover", "--app", "tests.shop", "--database-url", database_url, "--json")
    assert (code, json.loads(printed)) == (0, {"settled": 3, "remaining": 0})
    assert (unfinished(sql), events(sql)) == (0, 3)


async def test_status_counts_the_outbox_and_the_live_hosts(run_app, database_url):
    chat = await customer(await run_app(app, hosts=2, lease_seconds=60), "381")
    await chat.click((await chat.send("cancel my order")).card, "confirm")
    found = json.loads((await cli("status", "--database-url", database_url, "--json"))[1])
    assert (found["unfinished_turns"], found["outbox_backlog"], found["unknown_outcomes"]) == (0, 1, 0)
    assert [(host["name"], host["alive"]) for host in found["hosts"]] == [("host-0", True), ("host-1", True)]


async def test_status_says_when_the_database_is_not_one_of_ours(database_url):
    code, _, errors = await cli("status", "--database-url", database_url)
    assert (code, "No turnledger application has run" in errors) == (2, True)


def test_a_trap_needs_a_known_boundary_and_spares_the_process_that_armed_it(tmp_path):
    faults = Faults(tmp_path)
    with pytest.raises(InvalidInput, match="before_journal_insert"):
        faults.arm("before_journal")
    faults.arm("before_journal_insert", "kill")
    with pytest.raises(SetupError, match="armed it"):
        faults("before_journal_insert")
    faults("before_journal_insert")


def test_an_operators_command_says_why_the_database_will_not_serve_it(database_url, sql):
    with pytest.raises(SetupError, match="holds no journal"), transaction(database_url):
        pass
    migrate(database_url)
    with pytest.raises(NotAllowed, match="read-only"), transaction(database_url) as connection:
        connection.execute("SET TRANSACTION READ ONLY")
        Outbox(connection).lock([])
    sql("DELETE FROM turnledger.migrations WHERE version = 2")
    with pytest.raises(SetupError, match="Run turnledger migrate"), transaction(database_url):
        pass
