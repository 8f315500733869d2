import asyncio
from contextlib import AsyncExitStack

import pytest
from fastapi import FastAPI

from tests.api.gateway import desk
from tests.api.gateway.site import STREAM, TOKENS, Customer, bearer, events, problem, receipts, served, until
from turnledger.actors.chat import Chat
from turnledger.domain.errors import SetupError
from turnledger.gateway.app import create_gateway
from turnledger.gateway.identity import Identity
from turnledger.gateway.shares import GatewayLimits
from turnledger.testing.in_process import run_in_process


async def half_sent(http, ada, framing, body):
    """The status line that answers a request whose body never ends."""
    reader, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
    head = (
        f"POST {ada.turns} HTTP/1.1\r\nHost: x\r\nAuthorization: {ada.headers['Authorization']}\r\n{framing}"
    )
    writer.write(f"{head}\r\n\r\n".encode() + body)
    try:
        return await asyncio.wait_for(reader.readline(), 20)
    finally:
        writer.close()


async def test_a_body_over_the_limit_is_refused_before_it_ends(http, ada):
    assert b"413" in await half_sent(http, ada, "Content-Length: 1000001", b"")
    chunks = (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 16
    assert b"413" in await half_sent(http, ada, "Transfer-Encoding: chunked", chunks)
    assert problem(await ada.post({"text": "x" * 32_001})) == (413, "limit_exceeded")


async def test_a_body_that_never_comes_gives_up_its_place(client):
    async with served(create_gateway(client, TOKENS, limits=GatewayLimits(body_seconds=0.1))) as http:
        assert b"408" in await half_sent(http, await Customer.of(client, http), "Content-Length: 10", b"{")


async def test_one_account_cannot_starve_another_nor_one_user_the_account(client):
    gate = desk.gates["crowd"] = asyncio.Event()
    async with served(create_gateway(client, TOKENS, limits=GatewayLimits(writes=2, waiting=0))) as http:
        ada, elsewhere = await Customer.of(client, http), await Customer.of(client, http)

        def opened_by(user):
            return http.post("/v1/conversations", headers=bearer(ada.account, user))

        async def hang_up_on_a_slow_turn(user):
            await client.create_case(desk.orders, f"of-{user}", desk.Order(), account=ada.account, owner=user)
            turns = f"/v1/conversations/{(await opened_by(user)).json()['id']}/turns"
            headers = bearer(ada.account, user) | STREAM
            async with http.stream(
                "POST", turns, json={"text": "wait for crowd"}, headers=headers
            ) as response:
                await anext(events(response))

        await hang_up_on_a_slow_turn("bob")
        assert problem(await opened_by("bob")) == (429, "busy")
        await hang_up_on_a_slow_turn("cyd")
        refused = await ada.post({"text": "note mine"})
        assert (problem(refused), refused.headers["retry-after"]) == ((429, "busy"), "1")
        assert receipts(await elsewhere.say("note theirs")) == ["Noted: theirs"]
        gate.set()

        async def admitted():
            return (await ada.post({"text": "note mine"})).is_success

        await until(admitted)


async def test_requests_beyond_the_share_wait_and_all_are_answered(client):
    async with served(create_gateway(client, TOKENS, limits=GatewayLimits(writes=2))) as http:
        ada = await Customer.of(client, http)
        replies = await asyncio.gather(*(ada.say(f"note {number}") for number in range(40)))
    assert [receipts(reply) for reply in replies] == [[f"Noted: {number}"] for number in range(40)]


async def test_feeds_have_a_share_of_their_own_and_end_when_the_gateway_drains(client):
    closing = asyncio.Event()
    gateway = create_gateway(client, TOKENS, limits=GatewayLimits(feeds=2, reads=1), closing=closing)
    async with served(gateway, closing) as http, AsyncExitStack() as stack:
        ada = await Customer.of(client, http)
        feed = await stack.enter_async_context(http.stream("GET", ada.feed, headers=ada.headers))
        assert problem(await http.get(ada.feed, headers=ada.headers)) == (429, "busy")
        assert (await ada.page())["items"] == []
        assert (await http.get("/readyz")).json() == {"status": "ok"}
        closing.set()
        assert [event async for event in events(feed)] == []
        assert problem(await http.get("/readyz")) == (503, "draining")


async def test_an_accounts_feeds_take_turns_to_read(client, http, ada, monkeypatch):
    await ada.say("note shared")
    read, at_once = Chat.turns, [0]

    async def counted(chat, **page):
        at_once.append(at_once[-1] + 1)
        try:
            return await read(chat, **page)
        finally:
            at_once.append(at_once[-1] - 1)

    async def first_event():
        async with http.stream("GET", ada.feed, headers=ada.headers) as response:
            return (await anext(events(response)))["id"]

    monkeypatch.setattr(Chat, "turns", counted)
    assert await asyncio.gather(*(first_event() for _ in range(10))) == ["1"] * 10
    assert max(at_once) == 1


async def test_with_the_hosts_away_it_is_alive_but_not_ready_and_says_when_to_retry(gateway_database):
    async with run_in_process(desk.app, gateway_database) as client:
        ada = await Customer.of(client, None)
    async with served(create_gateway(client, TOKENS)) as ada.http:
        assert (await ada.http.get("/healthz")).status_code == 200
        for response in (await ada.http.get("/readyz"), await ada.post({"text": "note x"})):
            assert (problem(response)[0], response.headers["retry-after"]) == (503, "2")


async def test_mounted_under_a_prefix_it_takes_the_applications_own_authenticator(client):
    async def by_cookie(request):
        if request.cookies.get("session") == "broken":
            raise RuntimeError("a secret from the stack")
        return Identity(ada.account, "ada") if request.cookies.get("session") == "ada" else None

    site = FastAPI()
    site.mount("/console/assistant", create_gateway(client, by_cookie))
    async with served(site, prefix="/console/assistant") as http:
        ada = await Customer.of(client, http)
        assert problem(await ada.post({"text": "note x"})) == (401, "unauthenticated")
        ada.headers = {"Cookie": "session=ada"}
        assert receipts(await ada.say("note x")) == ["Noted: x"]
        form = await http.post(ada.turns, content='{"text":"note y"}', headers=ada.headers)
        assert problem(form) == (415, "unsupported_media_type")
        assert (await http.get("/", follow_redirects=True)).url.path == "/console/assistant/console/"
        assert (await http.get("/openapi.json")).json()["servers"] == [{"url": "/console/assistant"}]
        broken = await http.get("/v1/me", headers={"Cookie": "session=broken"})
        assert problem(broken) == (500, "internal_error")
        assert "secret" not in broken.text


async def test_there_is_no_gateway_without_an_authenticator(client):
    with pytest.raises(SetupError, match="needs an authenticator"):
        create_gateway(client, None)


async def test_unknown_routes_and_methods_are_problems_too(http, ada):
    assert problem(await http.get("/v1/nothing", headers=ada.headers)) == (404, "not_found")
    assert problem(await http.put(ada.turns, headers=ada.headers)) == (405, "method_not_allowed")
    assert problem(await http.get("/console/..%2Fdoor.py")) == (404, "not_found")


async def test_the_console_allows_only_its_own_scripts_and_no_markup_from_strings(http):
    policy = (await http.get("/console/")).headers["content-security-policy"]
    assert {"default-src 'none'", "script-src 'self'", "trusted-types 'none'"} <= set(policy.split("; "))
    assert (await http.get("/console/main.js")).headers["content-type"].startswith("text/javascript")
