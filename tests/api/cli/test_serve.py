import asyncio

import httpx
import jwt
import pytest
from typer.testing import CliRunner

from tests.api.gateway.site import SECRET, STREAM, blocks, events, receipts, serve_command
from turnledger.cli import build
from turnledger.domain.errors import InvalidInput, SetupError
from turnledger.gateway.server import bind

APP = "tests.api.gateway.desk:app"


def run(*arguments):
    return CliRunner().invoke(build(), [str(argument) for argument in arguments], catch_exceptions=False)


async def test_serve_prints_a_link_that_works_runs_the_outbox_and_drains_on_sigterm(database_url, tmp_path):
    token = run("token", "--account", "local", "--user", "me", "--data-dir", tmp_path).stdout.strip()
    environment = {"TURNLEDGER_DATABASE_URL": database_url, "TURNLEDGER_DATA_DIR": str(tmp_path)}
    with serve_command(APP, environment) as server:
        page, linked = server.stdout.readline().split()[-1].split("#token=")
        assert page == f"{server.url}/console/"
        assert page.startswith("http://127.0.0.1:")
        headers = {"Authorization": f"Bearer {token}"}
        async with httpx.AsyncClient(base_url=server.url, headers=headers, timeout=60) as http:
            me = await http.get("/v1/me", headers={"Authorization": f"Bearer {linked}"})
            assert me.json() == {"account": "local", "user": "me", "operator": True}
            chat = f"/v1/conversations/{(await http.post('/v1/conversations')).json()['id']}"
            [card] = blocks((await http.post(f"{chat}/turns", json={"text": "refund 30"})).json(), "card")
            await http.post(f"{chat}/turns", json={"click": {"card": card["id"], "option": "confirm"}})
            async with http.stream("GET", f"{chat}/feed?after=2") as feed:
                late = events(feed)
                assert receipts((await anext(late))["data"]["reply"]) == ["The bank paid: R-1"]
                async with http.stream(
                    "POST", f"{chat}/turns", json={"text": "wait for it"}, headers=STREAM
                ) as slow:
                    steps = events(slow)
                    await anext(steps)
                    server.terminate()
                    assert receipts([step async for step in steps][-1]["data"]) == ["Passed it"]
                assert await asyncio.to_thread(server.wait, 25) == 0


def test_with_no_authentication_configured_it_listens_only_on_loopback(tmp_path):
    with pytest.raises(SetupError, match="TURNLEDGER_JWT_SECRET"):
        run("serve", "--app", APP, "--host", "0.0.0.0", "--data-dir", tmp_path)


def test_a_port_in_use_is_found_before_anything_starts(tmp_path):
    with bind("127.0.0.1", 0) as taken, pytest.raises(SetupError, match="Try another --port"):
        run("serve", "--app", APP, "--port", taken.getsockname()[1], "--data-dir", tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_token_signs_with_the_configured_secret_and_gives_only_the_roles_asked_for(monkeypatch):
    monkeypatch.setenv("TURNLEDGER_JWT_SECRET", SECRET)

    def claims(*more):
        return jwt.decode(
            run("token", "--account", "shop", "--user", "ada", *more).stdout.strip(), SECRET, ["HS256"]
        )

    assert claims().keys() == {"sub", "account", "exp"}
    assert claims("--operator")["roles"] == ["operator"]
    with pytest.raises(InvalidInput, match="--hours"):
        claims("--hours", "nan")
