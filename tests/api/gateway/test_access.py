"""Every route that the OpenAPI document lists, asked by everyone who must not get in."""

from uuid import uuid4

import pytest

from tests.api.gateway.site import Customer, bearer, blocks, problem

OPEN = {"GET /healthz", "GET /readyz"}
# Each takes the id of something of Ada's, and a body that would be valid.
ON_HERS = {
    "POST /v1/conversations/{id}/turns": ("conversation", {"text": "note x"}),
    "GET /v1/conversations/{id}/turns": ("conversation", None),
    "GET /v1/conversations/{id}/feed": ("conversation", None),
}
OPERATING_ON_HERS = {
    "GET /v1/audit/cases/{workflow}/{id}": ("case", None),
    "GET /v1/audit/turns/{id}": ("turn", None),
    "POST /v1/reviews/{card}": ("review", {"approve": True}),
    "DELETE /v1/cards/{card}": ("card", None),
    "POST /v1/sends/{send}": ("send", {"outcome": "failed"}),
    "POST /v1/deliveries/{delivery}": ("delivery", {"action": "discard"}),
}
LISTS = {"GET /v1/reviews", "GET /v1/sends", "GET /v1/deliveries"}
OWN = {"GET /v1/me", "POST /v1/conversations"}
TOKEN_IS_NOT_ENOUGH = {
    "GET /metrics": (403, "not_allowed"),
    "POST /v1/webhooks/bank": (401, "webhook_unverified"),
}
WITH_IDS = ON_HERS | OPERATING_ON_HERS
GUARDED = sorted({*WITH_IDS, *LISTS, *OWN, *TOKEN_IS_NOT_ENOUGH})


@pytest.fixture(scope="module")
async def ada(client, http):
    ada = await Customer.of(client, http)
    send = await ada.refund(13)
    asked = await ada.say("refund 5")
    await ada.say("double it")
    ada.ids = {
        "conversation": ada.id,
        "turn": asked["turn_id"],
        "case": "381",
        "card": blocks(asked, "card")[0]["id"],
        "review": (await client.reviews(account=ada.account))[0].card.id,
        "send": send,
        "delivery": (await client.deliveries(account=ada.account))[0].id,
    }
    return ada


def ask(ada, route, headers, id=None):
    method, path = route.replace("{workflow}", "order").split()
    what, body = WITH_IDS.get(route, (None, None))
    path = "/".join((id or ada.ids[what]) if part.startswith("{") else part for part in path.split("/"))
    return ada.http.request(method, path, json=body, headers=headers)


def test_these_tables_hold_every_route(gateway):
    paths = gateway.openapi()["paths"]
    listed = {
        f"{method.upper()} {path}".replace("{source}", "bank") for path in paths for method in paths[path]
    }
    assert listed == {*GUARDED, *OPEN}


@pytest.mark.parametrize("route", GUARDED)
async def test_no_token_and_an_expired_one_are_refused(ada, route):
    expired = bearer(ada.account, "ada", "operator", "monitor", seconds=-1)
    codes = ["webhook_unverified"] * 2 if "webhooks" in route else ["unauthenticated", "token_expired"]
    assert [problem(await ask(ada, route, headers)) for headers in ({}, expired)] == [(401, c) for c in codes]


@pytest.mark.parametrize("route", WITH_IDS)
async def test_what_is_someone_elses_reads_exactly_as_what_never_existed(ada, route):
    made_up = str(uuid4())
    strangers = [bearer("elsewhere", "ada", "operator")]
    strangers += [bearer(ada.account, "bob"), bearer("elsewhere", "ada")] if route in ON_HERS else []
    for headers in strangers:
        hers, invented, malformed = [await ask(ada, route, headers, id) for id in (None, made_up, "x-x")]
        assert problem(hers) == (404, "not_found")
        # A message may repeat the id that was asked for.
        assert hers.text == invented.text.replace(made_up, "381") == malformed.text.replace("x-x", "381")


@pytest.mark.parametrize("route", sorted({*OPERATING_ON_HERS, *LISTS}))
async def test_an_operators_route_refuses_the_user_herself_and_any_other(ada, route):
    for headers in (ada.headers, bearer(ada.account, "bob", "monitor")):
        assert problem(await ask(ada, route, headers)) == (403, "not_allowed")


@pytest.mark.parametrize("route", sorted(LISTS))
async def test_a_list_holds_only_the_operators_own_account(ada, route):
    assert (await ask(ada, route, ada.operator)).json()["items"]
    assert (await ask(ada, route, bearer("elsewhere", "olga", "operator"))).json() == {"items": []}


async def test_a_query_or_a_header_never_changes_who_asks(http, ada):
    for account, user in ((ada.account, "bob"), ("elsewhere", "ada")):
        headers = bearer(account, user) | {"X-Account": ada.account, "X-User": "ada"}
        query = {"account": ada.account, "user": "ada", "operator": "true"}
        me = await http.get("/v1/me", params=query, headers=headers)
        assert me.json() == {"account": account, "user": user, "operator": False}
        opened = await http.post("/v1/conversations", params=query, json={"key": "web"}, headers=headers)
        assert opened.json()["id"] != ada.id


@pytest.mark.parametrize("route", TOKEN_IS_NOT_ENOUGH)
async def test_no_accounts_token_reads_metrics_or_sends_a_webhook(ada, route):
    for headers in (ada.operator, bearer(ada.account, "bob"), bearer("elsewhere", "ada", "operator")):
        assert problem(await ask(ada, route, headers)) == TOKEN_IS_NOT_ENOUGH[route]


async def test_a_monitor_reads_the_metrics(ada):
    assert "# TYPE " in (await ask(ada, "GET /metrics", bearer("any", "prometheus", "monitor"))).text
