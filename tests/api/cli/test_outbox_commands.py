import json

import pytest
from typer.testing import CliRunner

from tests.recovery.parcels import ACCOUNT, Remote, app, shipping, told
from turnledger import InvalidInput, NotFound, OutboxDispatcher, SetupError, Unknown
from turnledger.cli import build


@pytest.fixture
def outbox(database_url):
    def run(*arguments):
        given = ["outbox", *arguments, "--database-url", database_url]
        result = CliRunner().invoke(build(), given, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.output) if "--json" in arguments else result.output

    return run


async def test_an_operator_finds_an_unknown_outcome_and_a_refused_answer_and_settles_both(run_app, outbox):
    client = await run_app(app)
    chat = await shipping(client)
    dispatcher = OutboxDispatcher(client, {"post": Remote(Unknown("\x1b[2J[red]\nsilence"))})
    await dispatcher.run_once()
    [send] = outbox("list", "--json")["sends"]
    [line] = outbox("list").splitlines()
    assert line.startswith(f"{send['id']}  outcome_unknown") and line.endswith("\ufffd[2J[red] silence")
    assert outbox("list", "--account", "other", "--json")["sends"] == []

    settle = ["settle", send["id"], "completed", "--operator", "olga", "--json", "--account"]
    with pytest.raises(NotFound):
        outbox(*settle, "other")
    with pytest.raises(InvalidInput, match="not JSON"):
        outbox(*settle, ACCOUNT, "--answer", "{code")
    assert outbox(*settle, ACCOUNT, "--answer", '{"code": "bad"}')["status"] == "completed"
    await dispatcher.run_once()
    [refused] = outbox("list", "--json")["deliveries"]
    assert (refused["reason"], await told(chat)) == ("That is no tracking code.", ["outcome_unknown"])
    outbox("settle", refused["id"], "discard", "--account", ACCOUNT, "--operator", "olga")
    assert outbox("list") == "There is nothing to list.\n"


async def test_a_cut_list_says_so_and_an_unknown_status_is_refused(run_app, outbox):
    with pytest.raises(SetupError):
        outbox("list")
    await shipping(await run_app(app), copies=3)
    assert [outbox("list", "--limit", limit, "--json")["more"] for limit in "23"] == [True, False]
    with pytest.raises(InvalidInput, match="outcome_unknown"):
        outbox("list", "--status", "unknown")
