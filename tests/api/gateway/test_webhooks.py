import json
from time import time

import pytest

from tests.api.gateway.site import SECRET, TOKENS, Customer, problem, receipts
from turnledger.gateway.app import create_gateway
from turnledger.gateway.webhooks import Callback, SignedWebhook

BANK = SignedWebhook(SECRET, account="banked")
SHIPPED = b'{"operation": "order.shipped", "case": "381"}'
CARRIER = SignedWebhook("c" * 32, account="carried", operations=["order.shipped"])


async def by_password(request, body):
    if request.headers.get("x-password") != "open":
        return None
    return Callback(account="posted", key=body.decode(), operation="order.shipped", case="381")


@pytest.fixture(scope="module")
def gateway(client):
    return create_gateway(client, TOKENS, webhooks={"bank": BANK, "carrier": CARRIER, "post": by_password})


def test_the_signature_is_that_of_standard_webhooks():
    # The test vector that the Standard Webhooks project publishes.
    signer = SignedWebhook("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", account="shop")
    signed = signer.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", b'{"test": 2432232314}', 1614265330)
    assert signed["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


async def test_a_late_answer_enters_once_and_only_for_the_sources_own_account(client, http, ada):
    def answer(send, reference="R-9"):
        body = json.dumps({"send": send, "arguments": {"reference": reference}}).encode()
        return http.post("/v1/webhooks/bank", content=body, headers=BANK.sign("one", body))

    assert problem(await answer(await ada.refund(13))) == (404, "not_found")
    banked = await Customer.of(client, http, "banked")
    send = await banked.refund(13)
    first, second = await answer(send), await answer(send)
    assert first.json() == second.json()
    assert first.json()["status"] == "applied"
    assert problem(await answer(send, "R-10")) == (409, "idempotency_mismatch")
    told = [text for item in (await banked.page())["items"] for text in receipts(item["reply"])]
    assert told.count("The bank paid: R-9") == 1


async def test_nothing_enters_without_a_fresh_signature_over_these_very_bytes(client, http):
    ada, good = await Customer.of(client, http, "carried"), CARRIER.sign("k", SHIPPED)

    def post(headers, body=SHIPPED, source="carrier"):
        return http.post(f"/v1/webhooks/{source}", content=body, headers=headers)

    unverified = [
        await post({}),
        await post(ada.operator),
        await post(good, SHIPPED + b" "),
        await post(good | {"webhook-id": "other"}),
        await post(good | {"webhook-timestamp": str(int(time()) + 5)}),
        await post(good | {"webhook-signature": b"v1,\xff"}),
        await post(BANK.sign("k", SHIPPED)),
    ]
    assert {problem(response) for response in unverified} == {(401, "webhook_unverified")}
    for off in (-400, 400):
        assert problem(await post(CARRIER.sign("k", SHIPPED, int(time()) + off))) == (401, "webhook_expired")
    assert problem(await post(BANK.sign("k", SHIPPED), source="bank")) == (403, "not_allowed")
    assert problem(await post(good, source="nobody")) == (404, "not_found")
    other = b'{"operation": "order.shipped", "case": "381", "account": "other"}'
    assert problem(await post(CARRIER.sign("k", other), other)) == (422, "invalid_input")
    assert (await ada.order()).note == ""
    rotating = good | {"webhook-signature": f"v1,b2xk {good['webhook-signature']}"}
    assert (await post(rotating)).json()["status"] == "applied"
    assert (await ada.order()).note == "shipped"


async def test_an_applications_own_verifier_reads_any_format(client, http):
    ada = await Customer.of(client, http, "posted")
    assert problem(await http.post("/v1/webhooks/post", content="id=7")) == (401, "webhook_unverified")
    await http.post("/v1/webhooks/post", content="id=7", headers={"X-Password": "open"})
    assert (await ada.order()).note == "shipped"
